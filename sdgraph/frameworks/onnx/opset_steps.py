"""The changes of opset that onnx's converter lacks, or gets wrong.

A step is listed under the op and the opset at which that changed, and edits the node in place.
"""

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import onnx
from onnx import helper, numpy_helper

from sdgraph.ops.rules import require


class Site(NamedTuple):
    """A node, with what its graph and the outer ones say of values."""

    node: onnx.NodeProto
    graph: onnx.GraphProto
    types: Mapping[str, onnx.TypeProto]
    constants: Mapping[str, onnx.TensorProto]

    def attribute(self, name: str, default: Any = None) -> Any:
        found = [a for a in self.node.attribute if a.name == name]
        return helper.get_attribute_value(found[0]) if found else default

    def assign(self, name: str, value: Any) -> None:
        """None removes it."""
        kept = [a for a in self.node.attribute if a.name != name]
        kept += [] if value is None else [helper.make_attribute(name, value)]
        del self.node.attribute[:]
        self.node.attribute.extend(kept)

    def dims(self) -> list[int]:
        """Of the first input; 0 for an open one."""
        tensor = self.types.get(self.node.input[0], onnx.TypeProto()).tensor_type
        require(tensor.HasField("shape"), "the rank of its input is not known")
        return [dim.dim_value for dim in tensor.shape.dim]

    def constant(self, place: int) -> list[Any]:
        name = self.node.input[place]
        is_inline = name in self.constants and not self.constants[name].external_data
        require(is_inline, f"needs {name!r} to be a constant")
        return list(numpy_helper.to_array(self.constants[name]).ravel().tolist())


def sites(graph: onnx.GraphProto, outer: Site | None = None) -> Iterator[Site]:
    types = {info.name: info.type for info in (*graph.input, *graph.value_info, *graph.output)}
    constants = {tensor.name: tensor for tensor in graph.initializer}
    constants |= {
        node.output[0]: a.t
        for node in graph.node
        for a in node.attribute
        if node.op_type == "Constant" and a.HasField("t")
    }
    for node in graph.node:
        site = Site(
            node,
            graph,
            ChainMap(types, outer.types) if outer else types,  # type: ignore[arg-type]
            ChainMap(constants, outer.constants) if outer else constants,  # type: ignore[arg-type]
        )
        yield site
        for attribute in node.attribute:
            yield from sites(attribute.g, site) if attribute.HasField("g") else ()


# It gives the nodes that must go before and after it, if any.
Step = Callable[[Site], tuple[onnx.NodeProto, onnx.NodeProto] | None]


def _unchanged(site: Site) -> None:
    """The newer op only takes more types or attributes, which the checks afterwards find."""


def _along_one_axis(site: Site) -> tuple[onnx.NodeProto, onnx.NodeProto] | None:
    """The older Softmax works on all the axes from its own on."""
    node, order, axis = site.node, list(range(len(site.dims()))), site.attribute("axis", -1)
    require(-len(order) <= axis < len(order), f"it has no axis {axis}")
    site.assign("axis", order[-1])
    if order[axis] == order[-1]:
        return None
    order[axis], order[-1] = order[-1], order[axis]
    (x,), (y,) = node.input, node.output
    node.input[0], node.output[0] = f"{y}/transposed", f"{y}/normalised"
    return (
        helper.make_node("Transpose", [x], node.input, perm=order),
        helper.make_node("Transpose", node.output, [y], perm=order),
    )


def _into_equal_parts(site: Site) -> None:
    if count := site.attribute("num_outputs"):
        size = site.dims()[site.attribute("axis", 0)]
        require(size % count == 0, "its last part is smaller")
        site.assign("num_outputs", None)


def _with_sizes_as_attribute(site: Site) -> None:
    if any(site.node.input[1:]):
        site.assign("split", site.constant(1))
    del site.node.input[1:]


def _with_every_input(site: Site) -> None:
    """The older Resize takes empty tensors for the inputs that it does not use."""
    node = site.node
    for place in (place for place in (1, 2) if not node.input[place]):
        node.input[place] = f"{node.output[0]}/unused{place}"
        empty = helper.make_tensor(node.input[place], onnx.TensorProto.FLOAT, [0], [])
        site.graph.initializer.append(empty)


def _for_inference(site: Site) -> None:
    require(not site.attribute("training_mode"), "it is in training mode")
    site.assign("training_mode", None)


def _not_shrinking(site: Site) -> None:
    is_nearest = site.attribute("mode", b"nearest") == b"nearest"
    require(
        not is_nearest or min(site.constant(1)) >= 1,
        "when it shrinks, the newer op takes other neighbours",
    )


def _refused(site: Site) -> None:
    require(False, "its meaning changed")


# These take the converter's place.
DOWN: dict[tuple[str, int], Step] = {
    **dict.fromkeys([("Identity", since) for since in (13, 14, 16)], _unchanged),
    **dict.fromkeys([(op, 15) for op in ("BatchNormalization", "Pow", "Shape")], _unchanged),
    **dict.fromkeys([(op, 13) for op in ("Softmax", "LogSoftmax", "Hardmax")], _along_one_axis),
    **dict.fromkeys([("Pow", 12), ("Pow", 13), ("Transpose", 13)], _unchanged),
    ("BatchNormalization", 14): _for_inference,
    ("Split", 18): _into_equal_parts,
    ("Split", 13): _with_sizes_as_attribute,
    ("Resize", 13): _with_every_input,
}
# These only refuse, before the converter runs.
UP: dict[tuple[str, int], Step] = {
    ("Resize", 11): _not_shrinking,
    ("GroupNormalization", 21): _refused,
}
