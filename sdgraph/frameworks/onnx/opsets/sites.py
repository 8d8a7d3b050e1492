"""A model while its opset changes, and the view of one node that a step works on."""

from collections import ChainMap
from collections.abc import Container, Iterator, Mapping, MutableSequence, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from sdgraph.core.errors import UnsupportedError
from sdgraph.core.names import UniqueNames
from sdgraph.core.payload import Array
from sdgraph.frameworks.onnx.messages import DEFAULT_DOMAINS
from sdgraph.ops.ceil_mode import restated_for_inference
from sdgraph.translation.rules import require

# A size, a symbol, or "" for a dim of which nothing is known.
Dim = int | str
# For each nested graph on the way in: its node's place, and its attribute's name.
_Path = tuple[tuple[int, str], ...]
_CONSTANT_DTYPES = {"value_float": np.float32, "value_int": np.int64, "value_string": object}


def graphs_in(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """Yield the graph and all that are nested in it, each after those inside it."""
    for node in graph.node:
        for attribute in node.attribute:
            for inner in (attribute.g,) if attribute.HasField("g") else attribute.graphs:
                yield from graphs_in(inner)
    yield graph


def standard_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """Yield the nodes of ONNX's default domain, with those of nested graphs."""
    return (n for each in graphs_in(graph) for n in each.node if n.domain in DEFAULT_DOMAINS)


def names_defined(graph: onnx.GraphProto) -> list[str]:
    stored = (*graph.initializer, *(sparse.values for sparse in graph.sparse_initializer))
    outputs = (name for node in graph.node for name in node.output)
    return [*(info.name for info in graph.input), *(tensor.name for tensor in stored), *outputs]


def _names_read(graph: onnx.GraphProto) -> set[str]:
    graphs = list(graphs_in(graph))
    outputs = {info.name for each in graphs for info in each.output}
    return outputs.union(*(node.input for each in graphs for node in each.node))


def replace_nodes(graph: onnx.GraphProto, nodes: Sequence[onnx.NodeProto]) -> None:
    kept = onnx.GraphProto(node=nodes)
    del graph.node[:]
    graph.node.extend(kept.node)


def tensor_in(attribute: onnx.AttributeProto) -> onnx.TensorProto | None:
    """Return the tensor in a Constant's attribute, or None if it is sparse."""
    if dtype := _CONSTANT_DTYPES.get(attribute.name.removesuffix("s")):
        return numpy_helper.from_array(np.array(helper.get_attribute_value(attribute), dtype))
    return attribute.t if attribute.HasField("t") else None


def inferred(model: bytes) -> onnx.ModelProto:
    """Run onnx's shape inference on a serialised model."""
    return onnx.shape_inference.infer_shapes(restated_for_inference(model), data_prop=True)


class Conversion:
    """A model that is edited in place, from its present `opset` towards `target`."""

    def __init__(self, model: onnx.ModelProto, opset: int, target: int) -> None:
        self.model, self.opset, self.target = model, opset, target
        taken = (name for graph in graphs_in(model.graph) for name in names_defined(graph))
        self._names = UniqueNames()
        for name in set(taken):
            self._names.claim(name)
        # Constants that steps rely on, and values that they drop. Each goes unless it is still read.
        self.absorbed: set[str] = set()
        # Those of them that a caller could have overridden.
        self.fixed_inputs: list[str] = []
        # Before IR version 4, every initializer is listed as an input, and none can be fed.
        self._has_defaults, model.ir_version = model.ir_version >= 4, max(model.ir_version, 4)

    def fresh(self, name: str) -> str:
        """Return a new name like this one, which nothing in the model has."""
        return self._names.claim(name)

    def serialized(self) -> bytes:
        self._declare_opset()
        return self.model.SerializeToString()

    def _declare_opset(self) -> None:
        own = [entry for entry in self.model.opset_import if entry.domain in DEFAULT_DOMAINS]
        for entry in own or [self.model.opset_import.add(domain="")]:
            entry.version = self.opset

    def sites(self, ops: Container[str], opset: int) -> Iterator["Site"]:
        """Yield the nodes of these ops.

        What steps add is written for `opset`, and inserted later.
        """
        if any(node.op_type in ops for node in standard_nodes(self.model.graph)):
            yield from _Scope(self, _Types(self), self.model.graph, (), None).sites(ops, opset)

    def finish(self) -> None:
        """Declare the opset, and drop the constants that nothing reads any more."""
        self._declare_opset()
        main = self.model.graph
        fixed = self.absorbed & {tensor.name for tensor in main.initializer}
        if self._has_defaults:
            self.fixed_inputs = [info.name for info in main.input if info.name in fixed]
        _remove(main.input, fixed)
        unread = self.absorbed and self.absorbed - _names_read(main)
        for graph in list(graphs_in(main)) if unread else ():
            kept = [n for n in graph.node if n.op_type != "Constant" or unread.isdisjoint(n.output)]
            replace_nodes(graph, kept)
            _remove(graph.initializer, unread)
            _remove(graph.value_info, unread)


def _remove(
    items: MutableSequence[onnx.ValueInfoProto] | MutableSequence[onnx.TensorProto],
    names: Container[str],
) -> None:
    for place in reversed(range(len(items))):
        if items[place].name in names:
            del items[place]


class _Types:
    """The types of values as they were before a pass, inferred only if a step asks."""

    def __init__(self, conversion: Conversion) -> None:
        self._before = conversion.serialized()

    @cached_property
    def _model(self) -> onnx.ModelProto:
        return inferred(self._before)

    def of(self, path: _Path) -> dict[str, onnx.TypeProto]:
        """Return the types in the graph at this path."""
        graph = self._model.graph
        for place, name in path:
            graph = next(a.g for a in graph.node[place].attribute if a.name == name)
        stored = {
            t.name: helper.make_tensor_type_proto(t.data_type, t.dims) for t in graph.initializer
        }
        return stored | {i.name: i.type for i in (*graph.output, *graph.value_info, *graph.input)}


class _Scope:
    """One graph, with the types and the constants that its nodes can see."""

    def __init__(
        self,
        conversion: Conversion,
        types: _Types,
        graph: onnx.GraphProto,
        path: _Path,
        outer: "_Scope | None",
    ) -> None:
        self.conversion, self.graph = conversion, graph
        self._types, self._path, self._outer = types, path, outer

    @cached_property
    def types(self) -> ChainMap[str, onnx.TypeProto]:
        return ChainMap(self._types.of(self._path), *self._outer.types.maps if self._outer else ())

    @cached_property
    def read(self) -> set[str]:
        return _names_read(self.graph)

    @cached_property
    def constants(self) -> ChainMap[str, onnx.TensorProto | None]:
        """The constants by name. A name that is no constant here is None, whatever it is outside."""
        own: dict[str, onnx.TensorProto | None] = dict.fromkeys(names_defined(self.graph))
        fed = {info.name for info in self.graph.input} if self._outer else ()
        own |= {t.name: t for t in self.graph.initializer if t.name not in fed}
        for node in self.graph.node:
            if node.op_type == "Constant" and node.domain in DEFAULT_DOMAINS:
                own |= zip(node.output, map(tensor_in, node.attribute), strict=False)
        return ChainMap(own, *self._outer.constants.maps if self._outer else ())

    def sites(self, ops: Container[str], opset: int) -> Iterator["Site"]:
        nodes: list[onnx.NodeProto] = []
        is_rearranged = False
        for place, node in enumerate(self.graph.node):
            for attribute in node.attribute:
                if attribute.HasField("g"):
                    path = (*self._path, (place, attribute.name))
                    inner = _Scope(self.conversion, self._types, attribute.g, path, self)
                    yield from inner.sites(ops, opset)
            if node.op_type in ops and node.domain in DEFAULT_DOMAINS:
                yield (site := Site(self, node, opset))
                nodes += site.nodes
                is_rearranged |= len(site.nodes) != 1 or site.nodes[0] is not node
            else:
                nodes.append(node)
        if is_rearranged:
            replace_nodes(self.graph, nodes)


class Site:
    """A node that a step edits, with what is known of its values.

    An input of a new node may be a name or an array.
    """

    def __init__(self, scope: _Scope, node: onnx.NodeProto, opset: int) -> None:
        self.node, self._scope, self.conversion = node, scope, scope.conversion
        # The opset that the step leads to, and the one at which the conversion ends.
        self.opset, self.target = opset, scope.conversion.target
        # What stands in the node's place afterwards.
        self.nodes = [node]
        self._before, self._label = 0, "".join(node.output[:1])
        self.failure = (
            f"cannot bring {node.op_type} {node.name or self._label!r} to opset {self.target}"
        )

    def get(self, name: str, default: object = None) -> Any:
        """Return an attribute's value. Text is `str`."""
        for attribute in self.node.attribute:
            if attribute.name == name:
                value = helper.get_attribute_value(attribute)
                return value.decode() if isinstance(value, bytes) else value
        return default

    def pop(self, name: str, default: object = None) -> Any:
        """Remove an attribute, and return its value."""
        value = self.get(name, default)
        for place in reversed(range(len(self.node.attribute))):
            if self.node.attribute[place].name == name:
                del self.node.attribute[place]
        return value

    def set(self, **attrs: object) -> None:
        """Set attributes. None removes one, and an empty list is a list of integers."""
        for name, value in attrs.items():
            self.pop(name)
            if value is not None:
                kind = onnx.AttributeProto.INTS if value == [] else None
                self.node.attribute.append(helper.make_attribute(name, value, attr_type=kind))

    def input(self, place: int) -> str:
        """Return an input's name, or "" if it is left out."""
        return self.node.input[place] if place < len(self.node.input) else ""

    def set_inputs(self, *inputs: str | Array | None) -> None:
        names = list(map(self._named, inputs))
        while names and not names[-1]:
            names.pop()
        self.node.input[:] = names

    def type_proto(self, place: int) -> onnx.TypeProto:
        """Return an input's type, which is empty if nothing is known."""
        return self._scope.types.get(self.input(place), onnx.TypeProto())

    def dtype(self, place: int = 0) -> np.dtype[np.generic]:
        code = self.type_proto(place).tensor_type.elem_type
        require(code, f"the dtype of {self.input(place)!r} is not known")
        return helper.tensor_dtype_to_np_dtype(code)

    def shape_of(self, name: str) -> list[Dim] | None:
        kind = self._scope.types.get(name, onnx.TypeProto()).tensor_type
        dims = [d.dim_value if d.HasField("dim_value") else d.dim_param for d in kind.shape.dim]
        known = ["" if isinstance(dim, int) and dim < 0 else dim for dim in dims]
        return known if kind.HasField("shape") else None

    def dims(self, place: int = 0) -> list[Dim]:
        """Return an input's dims. An unknown rank is refused."""
        dims = self.shape_of(self.input(place))
        require(dims is not None, f"the rank of {self.input(place)!r} is not known; give --shape")
        return dims or []

    def static_dims(self, place: int) -> list[int]:
        sizes = [dim for dim in self.dims(place) if isinstance(dim, int)]
        require(sizes == self.dims(place), f"the shape of {self.input(place)!r} is not known")
        return sizes

    def from_front(self, axes: Sequence[int], added: int = 0) -> list[int]:
        """Make axes of the first input non-negative, counting `added` more axes than it has."""
        return [axis if axis >= 0 else axis + len(self.dims()) + added for axis in axes]

    def is_constant(self, place: int) -> bool:
        tensor = self._scope.constants.get(self.input(place))
        return tensor is not None and not tensor.external_data

    def constant(self, place: int) -> Array:
        """Return the value of an input that must be a constant.

        A caller can no longer override it.
        """
        name = self.input(place)
        tensor = self._scope.constants.get(name)
        if tensor is None or tensor.external_data:
            raise UnsupportedError(f"there it needs {name!r} to be a constant")
        self.conversion.absorbed.add(name)
        return numpy_helper.to_array(tensor)

    def is_read(self, name: str) -> bool:
        return name in self._scope.read

    def _named(self, item: str | Array | None) -> str:
        """Return an input's name. An array becomes a new initializer."""
        if item is None or isinstance(item, str):
            return item or ""
        name = self.conversion.fresh(f"{self._label}/constant")
        self._scope.graph.initializer.append(numpy_helper.from_array(item, name))
        return name

    def _new(
        self, op: str, inputs: Sequence[str | Array], attrs: Mapping[str, Any]
    ) -> onnx.NodeProto:
        output = self.conversion.fresh(f"{self._label}/{op}")
        return helper.make_node(op, list(map(self._named, inputs)), [output], **attrs)

    def before(self, op: str, *inputs: str | Array, **attrs: object) -> str:
        """Add a node in front, and return its output."""
        self.nodes.insert(self._before, node := self._new(op, inputs, attrs))
        self._before += 1
        return node.output[0]

    def after(self, op: str, *others: str | Array, **attrs: object) -> None:
        """Pass the first output through one more node."""
        last, node = self.nodes[-1], self._new(op, ["", *others], attrs)
        node.input[0], last.output[0], node.output[0] = (
            node.output[0],
            node.output[0],
            last.output[0],
        )
        self.nodes.append(node)

    def become(self, op: str, *inputs: str | Array, **attrs: object) -> None:
        """Give the node another op, with only these inputs and attributes."""
        self.node.op_type = op
        del self.node.attribute[:]
        self.set_inputs(*inputs)
        self.set(**attrs)

    def replace_by(self, *results: str) -> None:
        """Drop the node. Each result is of a node added before it, and takes an output's name."""
        names = {old: new for old, new in zip(results, self.node.output, strict=False) if new}
        del self.nodes[self._before]
        for node in self.nodes:
            node.input[:] = [names.get(name, name) for name in node.input]
            node.output[:] = [names.get(name, name) for name in node.output]

    @property
    def is_replaced(self) -> bool:
        return not any(node is self.node for node in self.nodes)

    def become_initializer(self, tensor: onnx.TensorProto) -> None:
        """Replace the node by an initializer with its output's name."""
        self._scope.graph.initializer.append(tensor)
        self._scope.graph.initializer[-1].name = self._label
        self.nodes.clear()


def ints(*values: int) -> Array:
    return np.array(values, np.int64)
