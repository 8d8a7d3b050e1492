"""Comparing what two graphs hold: inputs and outputs, nodes and weights."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from sdgraph.core.attributes import EmptyList, attribute_text, same_value
from sdgraph.core.content import Content, tensor_type
from sdgraph.core.errors import Error, naming
from sdgraph.core.graph import Graph, content_of
from sdgraph.core.node import NodeRecord, same_record
from sdgraph.core.payload import decode_text
from sdgraph.frameworks.table import module_of
from sdgraph.tools.comparing.difference import Difference, Kind
from sdgraph.tools.comparing.tensors import compared

_ABSENT = object()


def unmatched(
    kind: Kind,
    first: Any,
    second: Any,
    prefix: str = "",
    detail: Callable[[Any], str] | None = None,
) -> Iterator[Difference]:
    """The names that only one side has. `detail` gets what a mapping holds under one."""
    for change, ours, theirs in (("removed", first, second), ("added", second, first)):
        for name in ours:
            if name not in theirs:
                text = detail(ours[name]) if detail else ""
                yield Difference(kind, prefix + name, change, text)  # type: ignore[arg-type]


def differences(first: Graph, second: Graph, rtol: float, atol: float) -> Iterator[Difference]:
    mains = content_of(first), content_of(second)
    is_one_dialect = mains[0].dialect == mains[1].dialect
    if not is_one_dialect:
        names = " -> ".join(main.dialect or "weights alone" for main in mains)
        yield Difference("graph", "dialect", "changed", f"{names}; their nodes were not compared")
    for field in ("opsets", "metadata") if is_one_dialect else ():
        if changes := _changes(*(getattr(main, field) for main in mains)):
            yield Difference("graph", field, "changed", "; ".join(changes))
    graphs = [
        {"": g} | {f"{path}/": nested for path, nested in g.subgraphs()} for g in (first, second)
    ]
    if is_one_dialect:
        yield from unmatched("graph", graphs[0], graphs[1])
    have_ends = is_one_dialect or all(main.dialect for main in mains)
    for prefix in (path for path in graphs[0] if have_ends and path in graphs[1]):
        a, b = (content_of(side[prefix]) for side in graphs)
        yield from _ends("input", prefix, a, b)
        yield from _ends("output", prefix, a, b)
        if is_one_dialect:
            yield from _nodes(prefix, a, b, mains)
    old, new = (
        {
            prefix + name: t
            for prefix, g in side.items()
            for name, t in content_of(g).tensors.items()
        }
        for side in graphs
    )
    yield from unmatched("tensor", old, new, "", lambda tensor: str(tensor_type(tensor)))
    for name in filter(new.__contains__, old):
        with naming(f"tensor {name!r}"):
            yield from filter(None, [compared("tensor", name, old[name], new[name], rtol, atol)])


def _ends(kind: Kind, prefix: str, first: Content, second: Content) -> Iterator[Difference]:
    old, new = ({name: c.type_of(name) for name in getattr(c, f"{kind}s")} for c in (first, second))
    yield from unmatched(kind, old, new, prefix, str)
    shared = tuple(filter(new.__contains__, old))
    for name in shared:
        if old[name] != new[name]:
            yield Difference(kind, prefix + name, "changed", f"{old[name]} -> {new[name]}")
    if changes := _changes({"order": shared}, {"order": tuple(filter(old.__contains__, new))}):
        yield Difference("graph", f"{prefix}{kind}s", "changed", changes[0])


def _keyed(sides: list[list[NodeRecord]]) -> Iterator[dict[str, NodeRecord]]:
    """By name. A node whose name does not tell it apart goes by its outputs."""
    counts = [Counter(node.name for node in nodes) for nodes in sides]
    for nodes in sides:
        keyed, seen = {}, Counter[str]()
        for node in nodes:
            is_named = node.name and all(count[node.name] < 2 for count in counts)
            key = node.name if is_named else f"{node.name}-> {', '.join(node.outputs)}"
            seen[key] += 1
            keyed[key if seen[key] == 1 else f"{key} #{seen[key]}"] = node
        yield keyed


def _nodes(
    prefix: str, first: Content, second: Content, mains: tuple[Content, Content]
) -> Iterator[Difference]:
    old, new = _keyed([list(content.nodes.records()) for content in (first, second)])
    yield from unmatched("node", old, new, prefix, lambda node: node.op)
    for key in filter(new.__contains__, old):
        a, b = old[key], new[key]
        if same_record(a._replace(attrs={}), b._replace(attrs={})) and _alike(a.attrs, b.attrs):
            continue
        if changes := _changes(_facts(a), _facts(b)) + _changes(*map(_settled, (a, b), mains)):
            yield Difference("node", prefix + key, "changed", "; ".join(changes))


def _facts(node: NodeRecord) -> dict[str, Any]:
    """An omitted input or output at the end is as good as none."""
    edges = {"inputs": list(node.inputs), "outputs": list(node.outputs)}
    for names in edges.values():
        while names and not names[-1]:
            names.pop()
    domain = "" if node.domain == "ai.onnx" else node.domain
    facts = {key: tuple(names) for key, names in edges.items()}
    return {"op": node.op, "domain": domain, **facts, "after": tuple(sorted(set(node.after)))}


def _settled(node: NodeRecord, main: Content) -> Mapping[str, Any]:
    """The attributes as the dialect understands them, with its defaults."""
    settle = getattr(module_of(main.dialect, "meaning"), "settled_attrs", None)
    try:
        attrs: Mapping[str, Any] = settle(node, main.opsets) if settle else node.attrs
    except Error:
        return node.attrs
    return {name: value for name, value in attrs.items() if value is not None}


def _changes(first: Mapping[str, Any], second: Mapping[str, Any]) -> list[str]:
    def text(side: Mapping[str, Any], name: str) -> str:
        return attribute_text(side[name]) if name in side else "none"

    return [
        f"{name or 'default'} {text(first, name)} -> {text(second, name)}"
        for name in {**first, **second}
        if not _alike(first.get(name, _ABSENT), second.get(name, _ABSENT))
    ]


def _alike(first: Any, second: Any) -> bool:
    """Whatever their spelling. Nested graphs are compared on their own."""
    first, second = (
        () if isinstance(v, EmptyList) else decode_text(v) if isinstance(v, bytes) else v
        for v in (first, second)
    )
    if isinstance(first, tuple) and isinstance(second, tuple):
        return len(first) == len(second) and all(map(_alike, first, second))
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_alike(first[k], second[k]) for k in first)
    if isinstance(first, Graph) and isinstance(second, Graph):
        return True
    if isinstance(first, int | float) and isinstance(second, int | float):
        return first == second or (first != first and second != second)
    return same_value(first, second)
