"""ONNX models with one thing changed, and what onnx.checker and onnxruntime say of them."""

from collections.abc import Callable
from random import Random

import numpy as np
import onnx
import onnxruntime
from onnx import AttributeProto, TensorProto, helper, numpy_helper

MUTATIONS: dict[str, Callable] = {}
_DTYPES = [
    TensorProto.FLOAT,
    TensorProto.DOUBLE,
    TensorProto.FLOAT16,
    TensorProto.INT64,
    TensorProto.INT32,
    TensorProto.UINT8,
    TensorProto.INT16,
    TensorProto.BOOL,
]
# How onnxruntime says that it lacks something, rather than that the model is wrong.
_LIMITS = ("NOT_IMPLEMENTED", "official released onnx opset", "is not a registered function")


def mutation(function):
    MUTATIONS[function.__name__] = function
    return function


def mutant(model, name, seed):
    """A changed copy, or None if the model has nothing that this mutation changes."""
    copy, random = onnx.ModelProto.FromString(model.SerializeToString()), Random(seed)
    graphs = [copy.graph]
    for graph in graphs:
        graphs += [a.g for node in graph.node for a in node.attribute if a.HasField("g")]
    try:
        MUTATIONS[name](copy, random.choice(graphs), random)
    except IndexError:
        return None
    return None if copy == model else copy


def checker_verdict(model):
    """The reason for which onnx.checker rejects the model, or None."""
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError) as error:
        return str(error)
    return None


def runtime_verdict(model):
    """The reason for which onnxruntime does not load the model, or None."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False
        )
    except Exception as error:  # Its exceptions share no base class.
        return str(error)
    return None


def is_runtime_limit(reason):
    return any(words in reason for words in _LIMITS)


def _tensor_type(infos, random):
    return random.choice([i.type.tensor_type for i in infos if i.type.HasField("tensor_type")])


def _declared(graph):
    return [*graph.input, *graph.output, *graph.value_info]


def _attribute(graph, random, *kinds):
    found = [a for node in graph.node for a in node.attribute if not kinds or a.type in kinds]
    return random.choice(found)


@mutation
def another_dtype(model, graph, random):
    _tensor_type(_declared(graph), random).elem_type = random.choice(_DTYPES)


@mutation
def another_dtype_everywhere(model, graph, random):
    old, new = _tensor_type(graph.input, random).elem_type, random.choice(_DTYPES)
    for info in _declared(graph):
        if info.type.tensor_type.elem_type == old:
            info.type.tensor_type.elem_type = new


@mutation
def another_rank(model, graph, random):
    dims = _tensor_type(_declared(graph), random).shape.dim
    dims.pop() if dims and random.random() < 0.5 else dims.add(dim_value=2)


@mutation
def another_size(model, graph, random):
    random.choice(_tensor_type(_declared(graph), random).shape.dim).dim_value += 1


@mutation
def an_open_dim(model, graph, random):
    random.choice(_tensor_type(_declared(graph), random).shape.dim).dim_param = "n"


@mutation
def no_shape(model, graph, random):
    _tensor_type(_declared(graph), random).ClearField("shape")


@mutation
def no_dtype(model, graph, random):
    _tensor_type(_declared(graph), random).ClearField("elem_type")


@mutation
def no_type(model, graph, random):
    random.choice(_declared(graph)).ClearField("type")


@mutation
def a_sequence_for_a_tensor(model, graph, random):
    info = random.choice(_declared(graph))
    info.type.CopyFrom(helper.make_sequence_type_proto(info.type))


@mutation
def a_second_declaration(model, graph, random):
    graph.value_info.append(random.choice(_declared(graph)))
    _tensor_type(graph.value_info[-1:], random).elem_type = random.choice(_DTYPES)


@mutation
def another_number(model, graph, random):
    attribute = _attribute(graph, random, AttributeProto.INT, AttributeProto.INTS)
    number = random.choice([-9, -1, 0, 2, 9])
    if attribute.type == AttributeProto.INT:
        attribute.i = number
    else:
        attribute.ints[random.choice(range(len(attribute.ints)))] = number


@mutation
def another_length(model, graph, random):
    numbers = _attribute(graph, random, AttributeProto.INTS).ints
    numbers.pop() if numbers and random.random() < 0.5 else numbers.append(1)


@mutation
def another_word(model, graph, random):
    _attribute(graph, random, AttributeProto.STRING).s = b"other"


@mutation
def another_attribute_type(model, graph, random):
    attribute = _attribute(graph, random)
    value = random.choice([1, 1.0, "1", [1], [1.0]])
    attribute.CopyFrom(helper.make_attribute(attribute.name, value))


@mutation
def no_attribute_type(model, graph, random):
    _attribute(graph, random).ClearField("type")


@mutation
def one_attribute_less(model, graph, random):
    attributes = random.choice(graph.node).attribute
    attributes.remove(random.choice(attributes))


@mutation
def an_unknown_attribute(model, graph, random):
    name = random.choice(["other", "T", "__note"])
    random.choice(graph.node).attribute.append(helper.make_attribute(name, "float32"))


@mutation
def another_arity(model, graph, random):
    node = random.choice(graph.node)
    names = random.choice([node.input, node.output])
    new = "extra" if names is node.output else random.choice(graph.input).name
    names.pop() if names and random.random() < 0.5 else names.append(new)


@mutation
def an_omitted_value(model, graph, random):
    node = random.choice(graph.node)
    names = random.choice([node.input, node.output])
    names[random.choice(range(len(names)))] = ""


@mutation
def another_edge(model, graph, random):
    names = [i.name for i in graph.input] + [name for node in graph.node for name in node.output]
    inputs = random.choice(graph.node).input
    inputs[random.choice(range(len(inputs)))] = random.choice([*names, "nothing"])


@mutation
def a_value_named_twice(model, graph, random):
    taken = random.choice([i.name for i in (*model.graph.input, *graph.output)])
    graph.node.append(
        helper.make_node("Identity", [random.choice(model.graph.input).name], [taken])
    )


@mutation
def a_node_named_twice(model, graph, random):
    graph.node[0].name = graph.node[1].name = "twice"


@mutation
def an_end_listed_twice(model, graph, random):
    infos = random.choice([graph.input, graph.output])
    infos.append(random.choice(infos))


@mutation
def one_end_less(model, graph, random):
    infos = random.choice([graph.input, graph.output])
    infos.remove(random.choice(infos))


@mutation
def another_order(model, graph, random):
    graph.node.insert(0, graph.node.pop(random.choice(range(1, len(graph.node)))))


@mutation
def another_op(model, graph, random):
    random.choice(graph.node).op_type = random.choice(["Other", "", "Relu", "Add", "Upsample"])


@mutation
def another_domain(model, graph, random):
    random.choice(graph.node).domain = random.choice(["other", "ai.onnx", "ai.onnx.ml"])


@mutation
def another_opset(model, graph, random):
    opsets = random.choice([model, *model.functions]).opset_import
    random.choice(opsets).version = random.choice([0, 1, 6, 7, 9, 11, 13, 18, 21, 99])


@mutation
def another_ir_version(model, graph, random):
    model.ir_version = random.choice([0, 2, 3, 4, 7, 99])


@mutation
def no_graph_name(model, graph, random):
    graph.ClearField("name")


@mutation
def a_key_named_twice(model, graph, random):
    for text in "ab":
        model.metadata_props.add(key="key", value=text)


@mutation
def a_stored_input(model, graph, random):
    """Inference then sees the numbers, such as a Reshape's target."""
    info = random.choice(graph.input)
    kind = _tensor_type([info], random)
    dims = [dim.dim_value for dim in kind.shape.dim]
    numbers = np.reshape([random.choice([1, 2, 3]) for _ in range(int(np.prod(dims)))], dims)
    dtype = helper.tensor_dtype_to_np_dtype(random.choice([kind.elem_type] * 3 + [_DTYPES[1]]))
    if dtype.kind in "biuf":
        graph.initializer.append(numpy_helper.from_array(numbers.astype(dtype), info.name))
        if random.random() < 0.7:
            graph.input.remove(info)


@mutation
def another_weight(model, graph, random):
    tensor = random.choice(graph.initializer)
    array = numpy_helper.to_array(tensor)
    changes = [array[None], array.ravel()[1:], array.astype(np.float64), array + 1]
    tensor.CopyFrom(numpy_helper.from_array(np.asarray(random.choice(changes)), tensor.name))
