"""Moving the node of a drawn ONNX model into a branch, a loop's body or a local function."""

from dataclasses import replace

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from differential.verdicts import Invalid

_DOMAIN = "local"


def all_nodes(model):
    waiting = [node for body in (model.graph, *model.functions) for node in body.node]
    while waiting:
        yield (node := waiting.pop())
        waiting += (inner for attribute in node.attribute for inner in attribute.g.node)


def _copied(message):
    return type(message).FromString(message.SerializeToString())


def _taken_out(drawn, draw, inputs=()):
    """A copy of the model without its node, and a graph with it. Its constants are in either."""
    model = _copied(drawn.model)
    graph = model.graph
    body = helper.make_graph(graph.node, "body", inputs, graph.output)
    for info in body.output:
        info.name = f"inner_{info.name}"
    body.node[0].output[:] = [info.name for info in body.output]
    if draw.chance():
        body.initializer.extend(graph.initializer)
        del graph.initializer[:]
    del graph.node[:]
    return model, body


def _stored(graph, name, value):
    graph.initializer.append(numpy_helper.from_array(np.array(value), name))
    return name


def _stacked_outputs(graph):
    """The names of the outputs, which get a first axis for the iterations."""
    for info in graph.output:
        info.type.tensor_type.shape.dim.add()
    return [info.name for info in graph.output]


def in_branch(drawn, draw):
    model, body = _taken_out(drawn, draw)
    graph = model.graph
    graph.input.append(helper.make_tensor_value_info("choice", TensorProto.BOOL, []))
    outputs = [info.name for info in graph.output]
    graph.node.append(
        helper.make_node("If", ["choice"], outputs, then_branch=body, else_branch=body)
    )
    return replace(drawn, model=model, feeds=drawn.feeds | {"choice": np.array(draw.chance())})


def in_loop(drawn, draw):
    step, going, on = (
        helper.make_tensor_value_info(
            name, TensorProto.INT64 if name == "step" else TensorProto.BOOL, []
        )
        for name in ("step", "going", "on")
    )
    model, body = _taken_out(drawn, draw, [step, going])
    body.node.append(helper.make_node("Identity", ["going"], ["on"]))
    body.output.insert(0, on)
    # The oldest Loop wants a value to carry.
    body.input.append(helper.make_tensor_value_info("carried", TensorProto.FLOAT, []))
    body.node.append(helper.make_node("Neg", ["carried"], ["negated"]))
    body.output.insert(1, helper.make_tensor_value_info("negated", TensorProto.FLOAT, []))
    graph = model.graph
    given = {"count": np.int64(2), "true": True, "one": np.float32(1)}
    inputs = [_stored(graph, name, value) for name, value in given.items()]
    graph.node.append(
        helper.make_node("Loop", inputs, ["last", *_stacked_outputs(graph)], body=body)
    )
    return replace(drawn, model=model)


def in_scan(drawn, draw):
    if drawn.model.opset_import[0].version < 9:
        raise Invalid("the first Scan is another op")
    item = helper.make_tensor_value_info("item", TensorProto.FLOAT, [])
    model, body = _taken_out(drawn, draw, [item])
    graph = model.graph
    inputs = [_stored(graph, "items", np.float32([1, 2]))]
    axes = {"scan_input_axes": [-1]} if draw.chance(0.2) else {}
    graph.node.append(
        helper.make_node(
            "Scan", inputs, _stacked_outputs(graph), body=body, num_scan_inputs=1, **axes
        )
    )
    return replace(drawn, model=model)


def in_function(drawn, draw):
    """Its attributes are its own, the call's or the function's defaults. Other functions look alike."""
    model = _copied(drawn.model)
    (node,), opsets = model.graph.node, model.opset_import
    inner, given = _copied(node), [name for name in node.input if name]
    opsets.add(domain=_DOMAIN, version=1)
    function = helper.make_function(_DOMAIN, "F", given, node.output, [], opsets)
    call = helper.make_node("F", given, node.output, domain=_DOMAIN)
    for attribute in inner.attribute:
        if (holder := draw.choice([None, call.attribute, function.attribute_proto])) is not None:
            name, kind = attribute.name, attribute.type
            holder.append(attribute)
            holder[-1].name = f"its_{name}"
            function.attribute.extend([f"its_{name}"] * (holder is call.attribute))
            attribute.CopyFrom(
                onnx.AttributeProto(name=name, type=kind, ref_attr_name=f"its_{name}")
            )
    function.node.append(inner)
    decoy = _copied(function)
    del decoy.node[:]
    decoy.node.extend(
        helper.make_node("Constant", [], [name], value=helper.make_tensor("", 1, [], [7]))
        for name in node.output
    )
    if draw.chance():
        call.overload = function.overload = "second"
        decoy.overload = draw.choice(["", "first"])
    else:
        decoy.domain = "other"
    model.functions.extend([decoy, function][:: draw.choice([1, -1])])
    node.CopyFrom(call)
    model.ir_version = max(model.ir_version, 10)
    return replace(drawn, model=model)


WRAPPERS = {"If": in_branch, "Loop": in_loop, "Scan": in_scan, "function": in_function}
