"""Checks the arity and the attributes of nodes against their operators' definitions."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from sdgraph.core.attributes import EmptyList, NestedGraph
from sdgraph.core.errors import Error, counted, some_of
from sdgraph.core.node import NodeColumns, node_label
from sdgraph.core.problems import Report, Severity
from sdgraph.core.tensors import Tensor
from sdgraph.ops.definition import Attr, Attrs, OpDef, args_by_position, counts_of

Fault = tuple[str, Severity]

# The Python types that an attribute of each type may have. One that is not listed may have any.
PYTHON_TYPES: dict[str, tuple[type, ...]] = {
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
    """Return the attributes with `()` in place of each EmptyList."""
    return {name: () if isinstance(value, EmptyList) else value for name, value in attrs.items()}


def without_neutral(attrs: Attrs, neutral: Mapping[str, int]) -> dict[str, Any]:
    """Return the attributes without the lists that change nothing, such as strides of 1."""
    return {
        name: value
        for name, value in attrs.items()
        if not (
            name in neutral and isinstance(value, tuple) and all(n == neutral[name] for n in value)
        )
    }


def is_deferred(value: object) -> bool:
    """Return whether this attribute of a function's node gets its value from the caller."""
    return isinstance(value, dict) and ("ref_attr_name" in value or "placeholder" in value)


class Signatures(NamedTuple):
    """Checks one dialect's nodes against their definitions."""

    # Returns the definition for an op's name and domain.
    find: Callable[[str, str], OpDef | None]
    # Returns the attributes to check, as typed values.
    typed: Callable[[OpDef, Attrs], Attrs] = plain_attrs
    unknown_attrs: Severity | None = "error"
    # The graph's version, which decides whether a deprecated op is an error.
    version: int = 0

    def check(self, nodes: NodeColumns, report: Report) -> set[int]:
        """Report the faults of all nodes, and return the rows that have an error."""

        def keys() -> Iterator[tuple[str, str, int, int, int]]:
            inputs, outputs = map(len, nodes.inputs), map(len, nodes.outputs)
            return zip(nodes.ops, nodes.domains, inputs, outputs, map(id, nodes.attrs), strict=True)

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
        """Return the faults of one node, or None if its op is unknown."""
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


def attribute_errors(op: OpDef, attrs: Attrs) -> Iterator[str]:
    """Yield a message for each attribute that is missing, of the wrong type or out of range."""
    for name, attr in op.attrs.items():
        if name not in attrs:
            if attr.is_required:
                yield f"lacks the attribute {name!r}, which {op.name} needs"
        elif fault := _value_fault(attr, attrs[name]):
            yield f"attribute {name!r} is {attrs[name]!r:.80}, but {fault}"


def has_type(attr: Attr, value: object, types: Mapping[str, tuple[type, ...]]) -> bool:
    """Return whether the value is of the attribute's type, by a table such as PYTHON_TYPES."""
    items = value if attr.is_list else (value,)
    allowed = types.get(attr.item_type, object)
    return isinstance(items, tuple) and all(isinstance(item, allowed) for item in items)


def _value_fault(attr: Attr, value: object) -> str | None:
    if is_deferred(value) or (value is None and attr.allows_none):
        return None
    if not has_type(attr, value, PYTHON_TYPES):
        return f"must be of type {attr.type}"
    items = value if attr.is_list and isinstance(value, tuple) else (value,)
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
            arg.name for arg, _ in args_by_position(op.inputs, attrs, min(most or least, 99))
        )
        listed = f" ({', '.join(names)})" if names else ""
        yield f"has {counted(inputs, 'input')}, but {op.name} takes {_range(least, most)}{listed}"
    least, most = op.output_counts(attrs)
    least = min(least, op.visible_outputs or least)
    if outputs < least or (most is not None and outputs > most):
        yield f"has {counted(outputs, 'output')}, but {op.name} gives {_range(least, most)}"


def _range(least: int, most: int | None) -> str:
    if most is None:
        return f"{least} or more"
    return str(least) if least == most else f"{least} to {most}"
