"""Comparing what two graphs hold: inputs and outputs, nodes and weights."""

from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar
from zlib import crc32

from sdgraph.core.attributes import EmptyList, attribute_text, same_value
from sdgraph.core.content import Content, tensor_type
from sdgraph.core.errors import Error, naming
from sdgraph.core.graph import Graph, content_of
from sdgraph.core.node import NodeRecord, same_record
from sdgraph.core.payload import decode_text
from sdgraph.core.residue import format_of
from sdgraph.core.tensors import Tensor
from sdgraph.core.value import Value, quantization_in
from sdgraph.frameworks.dialect import HUB
from sdgraph.frameworks.registry import FORMATS, dialect_named
from sdgraph.tools.comparing.difference import Change, Difference, Kind
from sdgraph.tools.comparing.pairing import graph_pairs, keyed_nodes, named_tensors
from sdgraph.tools.comparing.tensors import compare_tensors, numbers_of

T = TypeVar("T")

_ABSENT = object()


def unmatched(
    kind: Kind,
    first: Mapping[str, T],
    second: Mapping[str, T],
    prefix: str = "",
    detail: Callable[[T], str] | None = None,
) -> Iterator[Difference]:
    """Yield a difference for each name that only one side has. `detail` describes its item."""
    changes: tuple[Change, Change] = "removed", "added"
    for change, ours, theirs in zip(changes, (first, second), (second, first), strict=True):
        for name in ours:
            if name not in theirs:
                text = detail(ours[name]) if detail else ""
                yield Difference(kind, prefix + name, change, text)


def differences(
    first: Graph, second: Graph, rtol: float, atol: float, ignores_dtype: bool = False
) -> Iterator[Difference]:
    """Yield each difference in the graphs' fields, inputs, outputs, nodes and weights."""
    mains = content_of(first), content_of(second)
    is_one_dialect = mains[0].dialect == mains[1].dialect
    if not is_one_dialect:
        names = " -> ".join(main.dialect or "weights alone" for main in mains)
        yield Difference("graph", "dialect", "changed", f"{names}; their nodes were not compared")
    for field in ("opsets", "metadata") if is_one_dialect else ():
        if changes := _changes(*(getattr(main, field) for main in mains)):
            yield Difference("graph", field, "changed", "; ".join(changes))
    for field, facts in (("signatures", _signatures), ("attachments", _attachments)):
        if is_one_dialect and (changes := _changes(*map(facts, mains))):
            yield Difference("graph", field, "changed", "; ".join(changes))
    formats = {FORMATS.own.get(format_of(main.residue) or "") for main in mains}
    if (
        len(formats) == 1
        and (own := formats.pop())
        and (changes := _changes(*map(own.other_values, mains)))
    ):
        yield Difference("graph", "other values", "changed", "; ".join(changes))
    pairs = graph_pairs(*mains)
    firsts, seconds = [(p.prefix, p.first) for p in pairs], [(p.prefix, p.second) for p in pairs]
    if is_one_dialect:
        ours, theirs = ({path: g for path, g in side if g} for side in (firsts, seconds))
        yield from unmatched("graph", ours, theirs)
    have_ends = is_one_dialect or all(main.dialect for main in mains)
    for prefix, a, b in pairs:
        if not (have_ends and a and b):
            continue
        if prefix and is_one_dialect and (changes := _nested_changes(a, b, mains)):
            yield Difference("graph", prefix, "changed", "; ".join(changes))
        yield from _compare_ends("input", prefix, a, b)
        yield from _compare_ends("output", prefix, a, b)
        if is_one_dialect:
            yield from _compare_nodes(prefix, a, b, mains)
    old, new = named_tensors(firsts), named_tensors(seconds)
    for prefix, a, b in pairs:
        for name, before, after in _requantized(a, b, is_one_dialect) if a and b else ():
            if not ignores_dtype:
                yield Difference("tensor", prefix + name, "changed", _type_change(before, after))
            if (path := prefix + name) in old and path in new:
                with naming(f"tensor {path!r}"):
                    old[path], new[path] = _as_numbers(
                        old[path], before, new[path], after, ignores_dtype
                    )
    yield from unmatched("tensor", old, new, "", lambda tensor: str(tensor_type(tensor)))
    for name in filter(new.__contains__, old):
        with naming(f"tensor {name!r}"):
            found = compare_tensors("tensor", name, old[name], new[name], rtol, atol, ignores_dtype)
        if found:
            yield found


def _signatures(content: Content) -> dict[str, str]:
    """Return the value that each key of each signature names."""
    return {
        f"{name} {side} {key}": value
        for name, signature in dialect_named(content.dialect).signatures(content).items()
        for side, entries in (("input", signature.inputs), ("output", signature.outputs))
        for key, value in entries.items()
    }


def _attachments(content: Content) -> dict[str, str]:
    found = dialect_named(content.dialect).attachments(content)
    return {name: f"{len(data):,} bytes (CRC {crc32(data):08x})" for name, data in found.items()}


def _requantized(
    first: Content, second: Content, is_one_dialect: bool
) -> Iterator[tuple[str, Value, Value]]:
    """Yield each value of both graphs whose quantisation differs, but for inputs and outputs."""
    ends = {*first.inputs, *first.outputs} & {*second.inputs, *second.outputs}
    quantized = {
        name: None
        for content in (first, second)
        for name, value in (content.declared.items() if content.may_quantize else ())
        if quantization_in(value) and name not in ends
    }
    for name in quantized:
        if all(
            name in c.tensors or (is_one_dialect and name in c.declared) for c in (first, second)
        ):
            before, after = first.type_of(name), second.type_of(name)
            if quantization_in(before) != quantization_in(after):
                yield name, before, after


def _as_numbers(
    first: Tensor, before: Value, second: Tensor, after: Value, decodes: bool
) -> tuple[Tensor, Tensor]:
    """Return two tensors for comparing.

    Integers are what they stand for beside floats, and with `decodes` always.
    """
    if decodes:
        return numbers_of(first, before), numbers_of(second, after)
    if (scales := quantization_in(before)) and "float" in second.element.name:
        return scales.decoded(first), second
    if (scales := quantization_in(after)) and "float" in first.element.name:
        return first, scales.decoded(second)
    return first, second


def _nested_changes(first: Content, second: Content, mains: tuple[Content, Content]) -> list[str]:
    """Describe the changes in the own fields of a function or a nested graph."""
    changes = []
    if (first.dialect or mains[0].dialect) != (second.dialect or mains[1].dialect):
        changes.append(f"dialect {first.dialect} -> {second.dialect}")
    if first.opsets or second.opsets:
        opsets = first.opsets or mains[0].opsets, second.opsets or mains[1].opsets
        changes += [f"opset {change}" for change in _changes(*opsets)]
    if format_of(first.residue) == format_of(second.residue) == HUB:
        from sdgraph.frameworks.onnx import residue_facts

        changes += _changes(*map(residue_facts.of_function, (first, second)))
    return changes


def _compare_ends(kind: Kind, prefix: str, first: Content, second: Content) -> Iterator[Difference]:
    """Compare the inputs or the outputs of two graphs: their names, types and order."""
    lists = [getattr(content, f"{kind}s") for content in (first, second)]
    old, new = ({n: _type_of(c, n) for n in getattr(c, f"{kind}s")} for c in (first, second))
    yield from unmatched(kind, old, new, prefix, str)
    for name in filter(new.__contains__, old):
        if old[name] != new[name]:
            yield Difference(kind, prefix + name, "changed", _type_change(old[name], new[name]))
    # A name may be listed twice.
    orders = ({"order": tuple(n for n in names if n in old and n in new)} for names in lists)
    if changes := _changes(*orders):
        yield Difference("graph", f"{prefix}{kind}s", "changed", changes[0])


def _type_change(before: Value | str, after: Value | str) -> str:
    """Describe a change of type. A type's text gives only the range of its scales."""
    is_hidden = str(before) == str(after)
    return f"{before} -> {'other scales or zero points' if is_hidden else after}"


def _type_of(content: Content, name: str) -> Value | str:
    if format_of(content.value_residues.get(name)) != HUB:
        return content.type_of(name)
    from sdgraph.frameworks.onnx import residue_facts

    return residue_facts.container_type(content, name) or content.type_of(name)


def _compare_nodes(
    prefix: str, first: Content, second: Content, mains: tuple[Content, Content]
) -> Iterator[Difference]:
    old, new = keyed_nodes([list(content.nodes.records()) for content in (first, second)])
    yield from unmatched("node", old, new, prefix, lambda node: node.op)
    # In a dialect such as SMAUG's, a node's result shape is one of its parameters, as in Reshape.
    has_typed_nodes = bool(dialect_named(mains[0].dialect).data_ops)
    for key in filter(new.__contains__, old):
        a, b, changes = old[key], new[key], list[str]()
        if not (
            same_record(a._replace(attrs={}), b._replace(attrs={}))
            and _equivalent(a.attrs, b.attrs)
        ):
            changes += _changes(_node_fields(a), _node_fields(b)) + _changes(
                *map(_attrs_with_defaults, (a, b), mains)
            )
        if HUB in (format_of(a.residue), format_of(b.residue)) and a.residue != b.residue:
            from sdgraph.frameworks.onnx import residue_facts

            changes += _changes(*map(residue_facts.of_node, (a.residue, b.residue)))
        if has_typed_nodes and a.outputs == b.outputs:
            changes += _changes(
                *({n: str(c.type_of(n)) for n in a.outputs} for c in (first, second))
            )
        if changes:
            yield Difference("node", prefix + key, "changed", "; ".join(changes))


def _node_fields(node: NodeRecord) -> dict[str, object]:
    """Return a node's fields for comparing, without the omitted inputs and outputs at the end."""
    edges = {"inputs": list(node.inputs), "outputs": list(node.outputs)}
    for names in edges.values():
        while names and not names[-1]:
            names.pop()
    domain = "" if node.domain == "ai.onnx" else node.domain
    facts = {key: tuple(names) for key, names in edges.items()}
    return {"op": node.op, "domain": domain, **facts, "after": tuple(sorted(set(node.after)))}


def _attrs_with_defaults(node: NodeRecord, main: Content) -> Mapping[str, object]:
    """Return the attributes as the dialect understands them, with its defaults."""
    try:
        attrs = dialect_named(main.dialect).attrs_with_defaults(node, main.opsets)
    except Error:
        return node.attrs
    return {name: value for name, value in attrs.items() if value is not None}


def _changes(first: Mapping[str, object], second: Mapping[str, object]) -> list[str]:
    """Describe each entry that differs between two mappings."""

    def text(side: Mapping[str, object], name: str) -> str:
        return attribute_text(side[name]) if name in side else "none"

    return [
        f"{name or 'default'} {text(first, name)} -> {text(second, name)}"
        for name in {**first, **second}
        if not _equivalent(first.get(name, _ABSENT), second.get(name, _ABSENT))
    ]


def _equivalent(first: object, second: object) -> bool:
    """Return whether two values mean the same, such as 1 and 1.0, or text and its bytes.

    Nested graphs count as equal here, since they are compared separately.
    """
    first, second = (
        () if isinstance(v, EmptyList) else decode_text(v) if isinstance(v, bytes) else v
        for v in (first, second)
    )
    if isinstance(first, tuple) and isinstance(second, tuple):
        return len(first) == len(second) and all(map(_equivalent, first, second))
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(
            _equivalent(first[k], second[k]) for k in first
        )
    if isinstance(first, Graph) and isinstance(second, Graph):
        return True
    if isinstance(first, int | float) and isinstance(second, int | float):
        return first == second or (first != first and second != second)
    return same_value(first, second)
