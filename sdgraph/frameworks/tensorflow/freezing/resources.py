"""The nodes that stand for variables and tables in a frozen graph."""

import re
from collections.abc import Collection, Sequence

from sdgraph.core.attributes import Attrs, AttrValue
from sdgraph.core.errors import FormatError
from sdgraph.core.node import NodeRecord
from sdgraph.core.tensors import Tensor
from sdgraph.core.value import Value, refined
from sdgraph.frameworks.tensorflow.freezing.body import Body, Bound
from sdgraph.frameworks.tensorflow.freezing.loading import Resource, Unknown
from sdgraph.frameworks.tensorflow.messages import element_named
from sdgraph.frameworks.tensorflow.naming import REFUSAL, TABLES, is_shape

_TABLE_READS = re.compile(r"LookupTable(Export|Find|Size)(V2)?")


def dtype_of(variable: Resource) -> AttrValue:
    return variable.node.attrs.get("dtype")


def is_reference(bound: Bound) -> bool:
    """Return whether a value is a reference variable, which ops can read without a ReadVariableOp."""
    return bound.variable is not None and bound.variable.node.op != "VarHandleOp"


def types_with_values(types: object, values: Sequence[Bound]) -> tuple[AttrValue, ...]:
    """Return a list of types, with each variable's own in place of that of its handle."""
    if not isinstance(types, tuple) or len(types) != len(values):
        raise FormatError("a list of types does not fit the values that it is for")
    return tuple(
        dtype_of(x.variable) if x.variable else t for t, x in zip(types, values, strict=True)
    )


def for_table(node: NodeRecord, inputs: Sequence[Bound]) -> NodeRecord:
    """Return an op that reads a table in its second version, since the frozen table is of that."""
    is_older = _TABLE_READS.fullmatch(node.op) and not node.op.endswith("V2")
    return node._replace(op=f"{node.op}V2") if is_older and inputs and inputs[0].resource else node


def refusal(node: NodeRecord, inputs: Sequence[Bound]) -> str | None:
    """Say why a node cannot be frozen, if it takes a handle that it may change something through."""
    for resource in (x.resource for x in inputs if x.resource):
        if not (resource.is_table and _TABLE_READS.fullmatch(node.op)):
            kind = "table" if resource.is_table else "variable"
            return f"sdgraph cannot freeze what it does to the {kind} {resource.node.name!r}"
    return None


def _fault(resource: Resource) -> str | None:
    """Say why a resource has no value that a frozen graph could hold."""
    value = resource.value
    if not isinstance(value, Tensor):
        return (
            f"its value {value.reason if isinstance(value, Unknown) else 'is the path of an asset'}"
        )
    attrs = resource.node.attrs
    element = element_named(attrs.get("value_dtype" if resource.is_table else "dtype"))
    if element is not value.element and not (element and element.is_text and value.element.is_text):
        return f"it is {element}, but is given {value.element} when the model is loaded"
    shape = attrs.get("shape")
    # Older graphs write an unknown shape as a scalar's.
    if shape and is_shape(shape) and not refined(Value(None, shape), Value(None, value.shape)):
        return f"it is {Value(element, shape)}, but is given {Value(element, value.shape)}"
    return None


class Handles:
    """Adds each variable and table once. A variable that is `assigned` becomes an input."""

    def __init__(self, assigned: Collection[Resource]) -> None:
        self._assigned, self._added = assigned, dict[Resource, str]()
        # The input and the type of each assigned variable that has a first value.
        self.state: dict[Resource, tuple[str, Value]] = {}

    def add(self, body: Body, node: NodeRecord, resource: Resource, is_main: bool) -> Bound:
        """Add what takes the place of a node that makes a handle."""
        fault = _fault(resource) if is_main else "it is made inside a function"
        if is_main and resource in self._added:
            kind = "resource" if resource.is_table else dtype_of(resource)
            return Bound(body.add(node.name, "Identity", [self._added[resource]], T=kind), resource)
        if fault or not isinstance(resource.value, Tensor):
            name = body.add(node.name, node.op, [], (), **_own_attrs(node), **{REFUSAL: fault})
        elif resource.is_table:
            name = _add_table(body, node, resource)
        elif resource in self._assigned:
            name = self._add_input(body, node, resource, resource.value)
        else:
            name = body.constant(node.name, resource.value, dtype_of(resource), node.after)
        if is_main:
            self._added[resource] = name
        if resource in self._assigned:
            body.current[resource] = name
        return Bound(name, resource)

    def _add_input(self, body: Body, node: NodeRecord, variable: Resource, first: Tensor) -> str:
        shape = node.attrs.get("shape")
        if shape == () or not (shape is None or is_shape(shape)):
            shape = first.shape
        attrs: Attrs = {"dtype": dtype_of(variable), "shape": shape}
        body.nodes.append(NodeRecord(node.name, "Placeholder", (), (node.name,), attrs))
        body.tensors[node.name] = first
        self.state[variable] = node.name, Value(first.element, shape if is_shape(shape) else None)
        return node.name


def _own_attrs(node: NodeRecord) -> Attrs:
    return {name: value for name, value in node.attrs.items() if name[:1] != "_"}


def _add_table(body: Body, node: NodeRecord, table: Resource) -> str:
    """Add a table that is filled before each use. TensorFlow skips that once it has been done."""
    attrs = _own_attrs(node) | {"shared_name": node.name}
    types = {"Tin": attrs.get("key_dtype"), "Tout": attrs.get("value_dtype")}
    inputs = [body.add(body.names.claim(f"{node.name}/table"), TABLES[node.op], [], (), **attrs)]
    for part, tensor, kind in zip(
        ("keys", "values"), (table.keys, table.value), types.values(), strict=True
    ):
        assert isinstance(tensor, Tensor)
        inputs.append(body.constant(body.names.claim(f"{node.name}/{part}"), tensor, kind))
    filling = body.names.claim(f"{node.name}/import")
    body.nodes.append(NodeRecord(filling, "LookupTableImportV2", tuple(inputs), (), types))
    return body.add(node.name, "Identity", inputs[:1], (filling, *node.after), T="resource")
