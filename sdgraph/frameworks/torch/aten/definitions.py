"""ATen's schemas in the terms of the operator registry."""

from collections.abc import Mapping
from functools import cache

from sdgraph.core.attributes import EmptyList
from sdgraph.core.node import NodeRecord
from sdgraph.core.on_demand import OnDemand
from sdgraph.frameworks.torch.aten.schemas import Parameter, full_name, rows, schema_named
from sdgraph.ops.definition import Arg, Attr, OpDef

_ATTRIBUTE_TYPES = {
    **dict.fromkeys(("int", "SymInt", "DeviceIndex"), "int"),
    **dict.fromkeys(("float", "Scalar"), "float"),
    **dict.fromkeys(("bool", "SymBool"), "bool"),
    "ScalarType": "type",
    "Graph": "graph",
}


@cache
def definitions() -> Mapping[str, OpDef]:
    return OnDemand(rows(), _definition)


def _definition(name: str) -> OpDef:
    schema = schema_named(name)
    assert schema
    tensors = [each for each in schema.parameters.values() if each.type in ("Tensor", "Any")]
    inputs = (
        Arg(each.name, "any", least=int(not each.allows_none), most=None if each.is_list else 1)
        for each in tensors
    )
    outputs = (
        Arg(f"result{n}" if n else "result", "any", most=None if kind.endswith("[]") else 1)
        for n, kind in enumerate(schema.results)
    )
    written = tuple(position for position, each in enumerate(tensors) if each.is_written)
    return OpDef(
        name,
        tuple(inputs),
        tuple(outputs),
        {n: _attribute(each) for n, each in schema.parameters.items() if each not in tensors},
        mutated_inputs=written,
        in_place=((0, 0),) if schema.is_view or written == (0,) else (),
    )


def _attribute(parameter: Parameter) -> Attr:
    kind = _ATTRIBUTE_TYPES.get(parameter.type, "string")
    kind = f"list({kind})" if parameter.is_list else kind
    return Attr(parameter.name, kind, parameter.is_required, parameter.default)


def attrs_with_defaults(node: NodeRecord) -> Mapping[str, object]:
    """Return a node's attributes, without those that have their defaults."""
    schema = schema_named(full_name(node))
    known = schema.parameters if schema else {}
    return {
        name: value
        for name, value in node.attrs.items()
        if name not in known
        or known[name].is_required
        or (() if isinstance(value, EmptyList) else value) != known[name].default
    }
