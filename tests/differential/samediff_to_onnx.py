"""A drawn SameDiff graph in Java, against our translation of its file on onnxruntime."""

from dataclasses import replace

import numpy as np
from support.java_api import calls_of
from support.judge import JavaError

import sdgraph
from differential import samediff_layers  # noqa: F401 (it registers its recipes)
from differential.onnx_runs import results_of
from differential.samediff_calls import CALLS
from differential.samediff_nodes import drawn_call
from differential.samediff_programs import drawn_program
from differential.samediff_runs import java
from differential.verdicts import Invalid, require_equal
from sdgraph import Graph, Node, Value
from sdgraph.frameworks.samediff.to_onnx import ROLES, rules

RULES = {*rules, *ROLES}
# Java runs these, but cannot load them from a file.
_UNLOADABLE = ("lstmLayer", "softmax_cross_entropy_loss")


def attempt(rule, draw, folder):
    path = folder / "source.fb"
    path.unlink(missing_ok=True)
    try:
        drawn = _control_flow if rule in ROLES else _built if rule in CALLS else _one_node
        feeds, expected, scale, others = drawn(rule, draw, path)
    except JavaError as error:
        raise Invalid(str(error)[-200:]) from None
    assert rule in sdgraph.open(path).op_counts()
    (model,) = sdgraph.convert(path, folder / "result.onnx")
    found = results_of(model, feeds)
    ours = [found[name] for name in expected]
    # SameDiff does not keep the shapes of empty arrays.
    theirs = [
        array.reshape(mine.shape) if array.size == mine.size == 0 else array
        for mine, array in zip(ours, expected.values(), strict=True)
    ]
    require_equal(ours, theirs, scale, others=others)


def _built(op, draw, path):
    program, arrays, feeds = calls_of(draw.choice(CALLS[op]), draw)
    return feeds, java().build_and_run(path, program, arrays), 4.0, tuple


def _one_node(op, draw, path):
    call = drawn_call(op, draw)
    fed = {
        place: draw.declared(np.shape(array)) if call.may_be_open else np.shape(array)
        for place, array in enumerate(call.inputs)
        if draw.chance(0.85 if place < call.data_count else 0.15)
    }
    expected = _in_java(op, call, fed)
    # Java gives a variable the dtype that its op computes, as a mean of integers is a float.
    graph, feeds = _graph(op, replace(call, dtype=expected["out0"].dtype), fed)
    sdgraph.save(graph, path)

    def others():
        for inputs in call.variants:
            yield list(_in_java(op, replace(call, inputs=inputs), {}).values())
        if any(array.dtype == np.float16 for array in call.inputs):
            wide = _in_java(op, _widened(call), fed)
            yield [wide[name].astype(array.dtype) for name, array in expected.items()]

    return feeds, expected, call.scale, others


def _widened(call):
    """Some kernels for float16 work in float32. Others round each step, or tell 0 from -0."""

    def wide(item):
        return item.astype("f4") if getattr(item, "dtype", None) == np.float16 else item

    attrs = {name: wide(value) for name, value in call.attrs.items()}
    dtype = "float32" if call.dtype == "float16" else call.dtype
    return replace(call, inputs=list(map(wide, call.inputs)), attrs=attrs, dtype=dtype)


def _in_java(op, call, fed):
    return (java().run_op if op in _UNLOADABLE else java().run)(*_graph(op, call, fed))


def _graph(op, call, fed):
    """The graph and its feeds. `fed` has the declared shape of each true input, by its place."""
    arrays = {f"in{place}": np.asarray(array) for place, array in enumerate(call.inputs)}
    values = {f"in{n}": Value(arrays[f"in{n}"].dtype, shape) for n, shape in fed.items()}
    feeds = {name: arrays[name] for name in values}
    slots = {
        "extraInteger": list(map(int, call.ints)),
        "extraParams": list(map(float, call.floats)),
        "extraBools": list(map(bool, call.bools)),
    }
    attrs = {key: value for key, value in (slots | call.attrs).items() if np.size(value)}
    outputs = [f"out{place}" for place in range(call.outputs)]
    values |= dict.fromkeys(outputs, Value(call.dtype or arrays["in0"].dtype))
    tensors = {name: array for name, array in arrays.items() if name not in feeds}
    nodes = [Node("node", op, list(arrays), outputs, attrs)]
    return Graph(nodes, tensors, list(feeds), outputs, values, dialect="samediff"), feeds


def _control_flow(op, draw, path):
    kind = "if" if op in ("switch", "merge") and draw.chance(0.7) else "while"
    program, feeds = drawn_program(draw, kind)
    java().build(path, program, feeds)
    if op not in sdgraph.open(path).op_counts():
        sdgraph.save(_with_node(sdgraph.open(path), op), path)
    return feeds, java().run(path, feeds, ["y"]), 0.0, tuple


def _with_node(graph, op):
    """A node that Java's own builders do not write, and importers do."""
    if op == "loop_cond":
        left = {node.inputs[0] for node in graph.nodes if node.op == "exit"}
        test = next(node.inputs[1] for node in graph.nodes if node.outputs[0] in left)
        nodes = [
            node.replace(inputs=["go" if name == test else name for name in node.inputs])
            for node in graph.nodes
        ]
        nodes.append(Node("go", op, [test], ["go"]))
    else:
        nodes = [
            node.replace(after=["go"]) if node.outputs == ("y",) else node for node in graph.nodes
        ]
        nodes += [Node("holds", "equals", ["n", "n"], ["holds"]), Node("go", op, ["holds"], ["go"])]
    flags = dict.fromkeys(("go", "holds")[: 1 + (op != "loop_cond")], Value("bool"))
    return graph.replace(nodes=nodes, values={**graph.values, **flags})
