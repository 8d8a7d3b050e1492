"""One long residual network, as sdgraph, ONNX and flatbuffers.Builder each make it."""

from collections.abc import Iterator

import flatbuffers
import onnx
from onnx import helper

import sdgraph
from sdgraph.fb.generated import FlatGraph, FlatNode, FlatProperties, FlatVariable, IntPair
from sdgraph.frameworks.tensorflow.messages import pb as tensorflow

Spec = tuple[str, str, list[str], list[str], dict]


def node_specs(count: int) -> Iterator[Spec]:
    values = ["input", "input"]
    for index in range(count):
        op, inputs, attrs = (
            ("Add", values, {}),
            ("LeakyRelu", values[1:], {"alpha": 0.125}),
            ("Mul", values, {}),
            ("Transpose", values[1:], {"perm": [1, 0]}),
            ("Relu", values[1:], {}),
        )[index % 5]
        name = f"block{index // 5}/{op}"
        values = [values[1], f"{name}:0"]
        yield name, op, inputs, values[1:], attrs


def as_graph(count: int) -> sdgraph.Graph:
    nodes = [sdgraph.Node(*spec) for spec in node_specs(count)]
    ends = ["input", *nodes[-1].outputs]
    values = dict.fromkeys(ends, sdgraph.Value("float32", (8, 8)))
    return sdgraph.Graph(
        nodes, {}, ends[:1], ends[1:], values, name="net", dialect="onnx", opsets={"": 17}
    )


def as_onnx(count: int) -> onnx.ModelProto:
    nodes = [
        helper.make_node(op, ins, outs, name, **attrs)
        for name, op, ins, outs, attrs in node_specs(count)
    ]
    first, last = (
        helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, (8, 8))
        for n in ("input", nodes[-1].output[0])
    )
    return helper.make_model(
        helper.make_graph(nodes, "net", [first], [last]),
        opset_imports=[helper.make_opsetid("", 17)],
    )


def as_graph_def(count: int) -> bytes:
    """The same names and edges, with TensorFlow's usual attribute in place of ONNX's."""
    graph = tensorflow.GraphDef()
    for name, op, inputs, _, _ in node_specs(count):
        node = graph.node.add(name=name, op=op, input=[each.removesuffix(":0") for each in inputs])
        node.attr["T"].type = 1
    return graph.SerializeToString()


def with_builder(specs: list[Spec]) -> bytearray:
    """The same tables as sdgraph writes, sharing what it shares, but with no annex or checksum."""
    builder = flatbuffers.Builder(1 << 24)

    def vector(items: list, prepend=builder.PrependUOffsetTRelative, size: int = 4) -> int:
        builder.StartVector(size, len(items), size)
        for item in reversed(items):
            prepend(item)
        return builder.EndVector()

    def properties(attrs: dict) -> int:
        ((name, value),) = attrs.items()
        key = builder.CreateString(name)
        if isinstance(value, list):
            add, items = FlatProperties.AddL, vector(value, builder.PrependInt64, 8)
        else:
            add, items = FlatProperties.AddD, vector([value], builder.PrependFloat64, 8)
        FlatProperties.Start(builder)
        FlatProperties.AddName(builder, key)
        add(builder, items)
        return vector([FlatProperties.End(builder)])

    ids, names, variables = {}, {}, []
    for number, name in enumerate([*(spec[3][0] for spec in specs), "input"], 1):
        names[name] = builder.CreateString(name)
        IntPair.Start(builder)
        IntPair.AddFirst(builder, number)
        ids[name] = IntPair.End(builder)
        FlatVariable.Start(builder)
        FlatVariable.AddId(builder, ids[name])
        FlatVariable.AddName(builder, names[name])
        FlatVariable.AddVariabletype(builder, 2)
        variables.append(FlatVariable.End(builder))

    nodes, shared = [], {}
    for row, (name, op, inputs, outputs, attrs) in enumerate(specs):
        if op not in shared:
            shared[op] = builder.CreateString(f"onnx:{op}"), attrs and properties(attrs)
        text = builder.CreateString(name)
        paired = vector([ids[value] for value in inputs])
        positions = vector([row], builder.PrependInt32)
        output_names = vector([names[value] for value in outputs])
        FlatNode.Start(builder)
        FlatNode.AddId(builder, row + 1)
        FlatNode.AddName(builder, text)
        FlatNode.AddOpType(builder, sdgraph.OpType.CUSTOM)
        FlatNode.AddOpName(builder, shared[op][0])
        FlatNode.AddInputPaired(builder, paired)
        FlatNode.AddOutput(builder, positions)
        FlatNode.AddOutputNames(builder, output_names)
        if attrs:
            FlatNode.AddProperties(builder, shared[op][1])
        nodes.append(FlatNode.End(builder))

    variable_vector, node_vector = vector(variables), vector(nodes)
    FlatGraph.Start(builder)
    FlatGraph.AddVariables(builder, variable_vector)
    FlatGraph.AddNodes(builder, node_vector)
    builder.Finish(FlatGraph.End(builder))
    return builder.Output()
