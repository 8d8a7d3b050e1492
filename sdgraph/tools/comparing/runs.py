"""Comparing what two graphs compute. Both run through their translation to ONNX."""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from sdgraph.core import limits
from sdgraph.core.content import Content
from sdgraph.core.errors import Error, UnsupportedError, naming
from sdgraph.core.graph import Graph, content_of, graph_from, origin_of
from sdgraph.core.order import ancestors, in_order
from sdgraph.core.payload import Array
from sdgraph.core.tensors import ArrayTensor
from sdgraph.core.value import Value, refined
from sdgraph.tools.comparing.difference import Difference, Kind
from sdgraph.tools.comparing.structure import unmatched
from sdgraph.tools.comparing.tensors import compared
from sdgraph.tools.inferring import value_named, with_input_types
from sdgraph.tools.running import run
from sdgraph.tools.translating import HUB, lowering_of, require_rules

# Without tolerances, values may differ by this much of their largest element, by their dtypes' width.
_ROUNDING = {2: 2e-2, 4: 1e-4, 8: 1e-9}


class _Side(NamedTuple):
    graph: Graph
    label: str
    # Those that must be fed.
    inputs: dict[str, Value]

    @classmethod
    def of(cls, graph: Graph, label: str) -> "_Side":
        content, origin = content_of(graph), origin_of(graph)
        label = origin.path if origin else label
        if content.dialect == HUB:
            return cls(graph, label, {name: content.type_of(name) for name in content.inputs})
        with naming(label):
            require_rules(content.dialect, HUB)
            return cls(
                graph, label, {ref.name: ref.type for ref in lowering_of(content, HUB).inputs}
            )

    def fed(self, arrays: Mapping[str, Array]) -> tuple[Content, dict[str, Array]]:
        feeds = {name: _fitted(arrays[name], value) for name, value in self.inputs.items()}
        shapes, dtypes = ({n: getattr(a, f) for n, a in feeds.items()} for f in ("shape", "dtype"))
        content = content_of(self.graph)
        with naming(self.label):
            return content if content.dialect == HUB else with_input_types(
                content, shapes, dtypes
            ), feeds


def _fitted(array: Array, value: Value) -> Array:
    """One model may take float16 where the other takes float32."""
    is_other_float = array.dtype.kind == "f" and "float" in (value.dtype_name or "")
    return array.astype(value.dtype) if is_other_float else array


def differences(
    first: Graph, second: Graph, feeds: Mapping[str, Any], rtol: float | None, atol: float | None
) -> Iterator[Difference]:
    sides = _Side.of(first, "the first graph"), _Side.of(second, "the second graph")
    if unfed := list(unmatched("input", sides[0].inputs, sides[1].inputs)):
        yield from unfed
        return
    prepared = [side.fed(arrays) for arrays in [_inputs(*sides, feeds)] for side in sides]
    ours, theirs = (_computed(content) for content, _ in prepared)
    shared = list(filter(set(theirs).__contains__, ours))
    results = []
    for side, (content, arrays) in zip(sides, prepared, strict=True):
        exposed = content.changed(outputs=tuple(dict.fromkeys((*content.outputs, *shared))))
        results.append(run(graph_from(exposed, origin_of(side.graph)), arrays))
    old, new = results

    def difference(kind: Kind, name: str) -> Difference | None:
        return _compared(kind, name, old[name], new[name], rtol, atol)

    first_parting = next(filter(None, (difference("value", name) for name in shared)), None)
    yield from filter(None, [first_parting])
    outputs = [[n for n in g.outputs if n in found] for g, found in ((first, old), (second, new))]
    yield from unmatched("output", outputs[0], outputs[1])
    yield from filter(None, (difference("result", n) for n in outputs[0] if n in outputs[1]))


def _inputs(first: _Side, second: _Side, feeds: Mapping[str, Any]) -> dict[str, Array]:
    content = content_of(first.graph)
    given = {value_named(content, name, first.inputs): array for name, array in feeds.items()}
    if unknown := [name for name in given if name not in first.inputs]:
        raise Error(f"no input is named {unknown[0]!r}")
    random, arrays = np.random.default_rng(0), {}
    for name in sorted(first.inputs):
        a, b = first.inputs[name], second.inputs[name]
        value = refined(a, Value(None, b.shape))
        with naming(f"input {name!r}"):
            if name in given:
                is_plain = isinstance(given[name], list | tuple | int | float)
                arrays[name] = np.asarray(given[name], a.dtype if is_plain else None)
            elif value is None:
                raise Error(f"has shape {a.shape} in one model, and {b.shape} in the other")
            else:
                # Both sides get numbers that the narrower type holds.
                narrower = min((a, b), key=lambda v: v.dtype.itemsize if v.dtype else 99)
                arrays[name] = _seeded(random, Value(narrower.dtype, value.shape))
    return arrays


def _seeded(random: np.random.Generator, value: Value) -> Array:
    """Floats are normal, other numbers are 0 or 1, and an open dim is 1."""
    if value.shape is None or value.dtype is None or value.dtype == object:
        raise UnsupportedError("cannot be made up; give its --shape, or its values with --feed")
    shape = [dim if isinstance(dim, int) else 1 for dim in value.shape]
    limits.enforce_expansion(0, Value("float64", shape).nbytes or 0)
    is_float = "float" in (value.dtype_name or "")
    return np.asarray(
        random.standard_normal(shape) if is_float else random.integers(0, 2, shape), value.dtype
    )


def _computed(content: Content) -> list[str]:
    """The values on the way from the inputs to the outputs that every run has, in running order."""
    if content.dialect == HUB:
        given = {*content.inputs, *content.tensors}
        nodes = ancestors(list(content.nodes.records()), content.outputs, given)
        names = chain.from_iterable(node.outputs for node in in_order(nodes))
        return [name for name in names if name and name not in given]
    return [
        name
        for name, (ref, guard, *_) in lowering_of(content, HUB).needed_values().items()
        if ref and ref.step and not (guard or ref.is_list or name.startswith("^"))
    ]


def _compared(
    kind: Kind, name: str, a: Any, b: Any, rtol: float | None, atol: float | None
) -> Difference | None:
    if isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
        items = (_compared(kind, name, *pair, rtol, atol) for pair in zip(a, b, strict=True))
        return next(filter(None, items), None)
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
        is_same = (
            not isinstance(a, np.ndarray) and not isinstance(b, np.ndarray) and repr(a) == repr(b)
        )
        return None if is_same else Difference(kind, name, "changed", "they are not equal")
    if rtol is None and atol is None and a.dtype.kind == b.dtype.kind == "f":
        largest = float(abs(a[np.isfinite(a)]).max(initial=0))
        atol = largest * _ROUNDING[min(a.itemsize, b.itemsize)]
    return compared(kind, name, ArrayTensor(a), ArrayTensor(b), rtol or 0, atol or 0)
