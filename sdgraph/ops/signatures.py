"""Checking nodes against their operators' definitions: arity and attributes."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from sdgraph.core.attributes import EmptyList, NestedGraph
from sdgraph.core.errors import Error, counted, some_of
from sdgraph.core.node import NodeColumns, node_label
from sdgraph.core.problems import Report, Severity
from sdgraph.core.tensors import Tensor
from sdgraph.ops.definition import Attr, Attrs, OpDef, counts_of, spread

Fault = tuple[str, Severity]

_PYTHON_TYPES: dict[str, tuple[type, ...]] = {
    "int": (int,),
    "float": (float, int),
    "bool": (bool,),
    "string": (str, bytes),
    "type": (str, int),
    "shape": (tuple, type(None)),
    # TensorFlow's tensors that are no arrays stay bytes.
    "tensor": (Tensor, bytes),
    "func": (dict,),
    "graph": (NestedGraph,),
}


def plain_attrs(op: OpDef, attrs: Attrs) -> dict[str, Any]:
    return {name: () if isinstance(value, EmptyList) else value for name, value in attrs.items()}


def without_neutral(attrs: Attrs, neutral: Mapping[str, int]) -> dict[str, Any]:
    """Leaves out lists such as strides of 1, which say no more than leaving them out does."""
    return {
        name: value
        for name, value in attrs.items()
        if not (
            name in neutral and isinstance(value, tuple) and all(n == neutral[name] for n in value)
        )
    }


def is_deferred(value: object) -> bool:
    """In a function, whether the caller gives this attribute's value."""
    return isinstance(value, dict) and ("ref_attr_name" in value or "placeholder" in value)


class Signatures(NamedTuple):
    """How one dialect's nodes are held against their definitions."""

    # Gets an op's name and its domain.
    find: Callable[[str, str], OpDef | None]
    # Gives the attributes that count, as typed values.
    typed: Callable[[OpDef, Attrs], dict[str, Any]] = plain_attrs
    unknown_attrs: Severity | None = "error"
    # The graph's own, against which deprecation is held.
    version: int = 0

    def check(self, nodes: NodeColumns, report: Report) -> set[int]:
        """Gives the rows that have an error."""

        def keys() -> Iterator[tuple[Any, ...]]:
            counts = map(len, nodes.inputs), map(len, nodes.outputs)
            return zip(nodes.ops, nodes.domains, *counts, map(id, nodes.attrs), strict=True)

        distinct = dict(zip(keys(), nodes.attrs, strict=True))
        faults = {
            key: self.faults(key[0], key[1], attrs, key[2], key[3])
            for key, attrs in distinct.items()
        }
        report_unknown_ops([key[0] for key, found in faults.items() if found is None], report)
        faulty = set()
        for row, key in enumerate(keys()) if any(faults.values()) else ():
            for message, severity in faults[key] or ():
                report.add(node_label(nodes.names[row], key[0], row), message, severity)
                if severity == "error":
                    faulty.add(row)
        return faulty

    def faults(
        self, op: str, domain: str, attrs: Attrs, inputs: int, outputs: int
    ) -> list[Fault] | None:
        """None for an op that is unknown."""
        definition = self.find(op, domain)
        return list(self._faults(definition, attrs, inputs, outputs)) if definition else None

    def _faults(self, op: OpDef, given: Attrs, inputs: int, outputs: int) -> Iterator[Fault]:
        if op.deprecation:
            since, why = op.deprecation
            message = f"{op.name} is deprecated from version {since}: {why}".removesuffix(": ")
            yield message, "error" if self.version >= since else "warning"
        try:
            attrs = self.typed(op, given)
        except Error as error:
            yield str(error), "error"
            return
        if self.unknown_attrs and (unknown := [name for name in attrs if name not in op.attrs]):
            yield f"{op.name} has no attribute {some_of(unknown)}", self.unknown_attrs
        errors = list(attribute_errors(op, attrs))
        for message in errors or _arity_errors(op, op.with_defaults(attrs), inputs, outputs):
            yield message, "error"


def report_unknown_ops(ops: list[str], report: Report) -> None:
    if ops:
        report.add(
            "",
            f"has ops that are unknown, and so unchecked: {some_of(list(dict.fromkeys(ops)), 8)}",
            "note",
        )


def attribute_errors(op: OpDef, attrs: Mapping[str, Any]) -> Iterator[str]:
    for name, attr in op.attrs.items():
        if name not in attrs:
            if attr.is_required:
                yield f"lacks the attribute {name!r}, which {op.name} needs"
        elif fault := _value_fault(attr, attrs[name]):
            yield f"attribute {name!r} is {attrs[name]!r:.80}, but {fault}"


def _value_fault(attr: Attr, value: Any) -> str | None:
    if is_deferred(value) or (value is None and attr.allows_none):
        return None
    items = value if attr.is_list else (value,)
    types = _PYTHON_TYPES.get(attr.item_type)
    if not isinstance(items, tuple) or (types and not all(isinstance(i, types) for i in items)):
        return f"must be of type {attr.type}"
    size, noun = (len(items), "its length ") if attr.is_list else (value, "")
    if isinstance(size, int | float):
        if attr.minimum is not None and size < attr.minimum:
            return f"{noun}must be at least {attr.minimum}"
        if attr.maximum is not None and size > attr.maximum:
            return f"{noun}must be at most {attr.maximum}"
    if attr.allowed is not None and any(item not in attr.allowed for item in items):
        return f"must be one of {', '.join(map(str, attr.allowed))}"
    return None


def _arity_errors(op: OpDef, attrs: Attrs, inputs: int, outputs: int) -> Iterator[str]:
    least, most = counts_of(op.inputs, attrs)
    if inputs < least or (most is not None and inputs > most):
        names = dict.fromkeys(
            arg.name for arg, _ in spread(op.inputs, attrs, min(most or least, 99))
        )
        listed = f" ({', '.join(names)})" if names else ""
        yield f"has {counted(inputs, 'input')}, but {op.name} takes {_range(least, most)}{listed}"
    least, most = op.output_counts(attrs)
    least = min(least, op.visible_outputs or least)
    if outputs < least or (most is not None and outputs > most):
        yield f"has {counted(outputs, 'output')}, but {op.name} gives {_range(least, most)}"


def _range(least: int, most: int | None) -> str:
    return (
        str(least)
        if least == most
        else f"{least} or more"
        if most is None
        else f"{least} to {most}"
    )
