"""Comparing what two graphs compute. Both run through their translation to ONNX."""

import logging
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, islice
from typing import NamedTuple, TypeVar

import numpy as np

from sdgraph.core.content import Content
from sdgraph.core.errors import Error, naming, some_of, warn
from sdgraph.core.graph import Graph, content_of, graph_from, origin_of
from sdgraph.core.order import ancestors, in_order
from sdgraph.core.payload import Array
from sdgraph.core.shapes import Shape, format_shape
from sdgraph.core.tensors import ArrayTensor
from sdgraph.core.value import Value
from sdgraph.frameworks.dialect import HUB
from sdgraph.tools.comparing.difference import Difference, Kind
from sdgraph.tools.comparing.seeded_inputs import common_types, draws, shape_choices, symbol_sizes
from sdgraph.tools.comparing.structure import unmatched
from sdgraph.tools.comparing.tensors import compare_tensors
from sdgraph.tools.input_types import value_named, with_input_types
from sdgraph.tools.running import run
from sdgraph.tools.translating import entry_graph, lowering_of, require_rules

# Without tolerances, values may differ by this much of their largest element, by their dtypes' width.
_ROUNDING = {2: 2e-2, 4: 1e-4, 8: 1e-9}
# A number this large that both models give exactly is a mask, and does not set the tolerance.
_MASK = 1e4

T = TypeVar("T")
R = TypeVar("R")


class _Side(NamedTuple):
    """One of the two models."""

    graph: Graph
    label: str
    # The inputs that must be fed.
    inputs: dict[str, Value]
    outputs: tuple[str, ...]

    @classmethod
    def of(cls, graph: Graph, label: str) -> "_Side":
        content, origin = content_of(graph), origin_of(graph)
        label = origin.path if origin else label
        if content.dialect == HUB:
            inputs = {name: content.type_of(name) for name in content.inputs}
            return cls(graph, label, inputs, content.outputs)
        with naming(label):
            require_rules(content.dialect, HUB)
            content = entry_graph(content)
            refs, outputs = lowering_of(content, HUB).ends()
            inputs = {ref.name: ref.type for ref in refs}
            return cls(graph_from(content, origin), label, inputs, outputs)

    def with_feeds(self, arrays: Mapping[str, Array]) -> tuple[Content, dict[str, Array]]:
        """Return the graph with the types of these arrays, and the feeds for it."""
        feeds = {name: _cast_floats(arrays[name], value) for name, value in self.inputs.items()}
        shapes, dtypes = ({n: getattr(a, f) for n, a in feeds.items()} for f in ("shape", "dtype"))
        content = content_of(self.graph)
        with naming(self.label):
            return content if content.dialect == HUB else with_input_types(
                content, shapes, dtypes
            ), feeds


def _cast_floats(array: Array, value: Value) -> Array:
    """Cast floats to the input's dtype: one model may take float16 and the other float32."""
    is_other_float = array.dtype.kind == "f" and "float" in (value.dtype_name or "")
    return array.astype(value.dtype) if is_other_float else array


class _Unrunnable(Exception):
    """Neither model takes these inputs. The argument is the first model's error."""


class _Outcome(NamedTuple):
    """The result of running both models on one set of inputs."""

    differences: list[Difference]
    # The outputs that have a finite number, or are no floats: the others prove nothing.
    comparable: set[str]
    incomparable: set[str]


def differences(
    first: Graph, second: Graph, feeds: Mapping[str, object], rtol: float | None, atol: float | None
) -> list[Difference]:
    """Run both graphs and list how their results differ. Inputs not in `feeds` are seeded."""
    sides = _Side.of(first, "the first graph"), _Side.of(second, "the second graph")
    if unfed := list(unmatched("input", sides[0].inputs, sides[1].inputs)):
        return unfed
    given = _feed_arrays(sides[0], feeds)
    types = common_types(*({n: v for n, v in s.inputs.items() if n not in given} for s in sides))
    known = types | {name: Value(None, array.shape) for name, array in given.items()}
    bound = symbol_sizes(sides[0].inputs, known) | symbol_sizes(sides[1].inputs, known)
    choices, errors = shape_choices(types, bound), []
    for shapes in choices:
        outcomes = []
        for arrays in draws(types, shapes):
            try:
                outcomes.append(_outcome(sides, given | arrays, rtol, atol))
            except _Unrunnable as failure:
                errors.append(failure.args[0])
            if outcomes and outcomes[-1].differences:
                break
        if outcomes:
            _log_open_dims(types, shapes)
            if not outcomes[-1].differences:
                _require_comparable(sides[0].outputs, outcomes, bool(types))
                if len(choices) > 1 and shapes is choices[-1]:
                    warn("neither model runs with open dims above 1; to try others, give --shape")
            return outcomes[-1].differences
    if guessed := [name for name, shape in choices[0].items() if types[name].shape != shape]:
        errors[0].details += (f"the open dims of {some_of(guessed)} were guessed; give --shape",)
    raise errors[0]


def _feed_arrays(side: _Side, feeds: Mapping[str, object]) -> dict[str, Array]:
    """Convert the caller's feeds to arrays, under the names of the model's inputs."""
    arrays = {}
    for given_name, numbers in feeds.items():
        name = value_named(content_of(side.graph), given_name, side.inputs)
        if name not in side.inputs:
            raise Error(f"no input is named {name!r}")
        is_plain = isinstance(numbers, list | tuple | int | float)
        try:
            arrays[name] = np.asarray(numbers, side.inputs[name].dtype if is_plain else None)
        except (TypeError, ValueError, OverflowError) as error:
            raise Error(f"input {name!r}: its values cannot be made an array: {error}") from None
    return arrays


def _log_open_dims(types: Mapping[str, Value], shapes: Mapping[str, Shape]) -> None:
    if sized := [f"{n!r} as {format_shape(s)}" for n, s in shapes.items() if types[n].shape != s]:
        logging.getLogger(__name__).info("open dims were given sizes: %s", ", ".join(sized))


def _require_comparable(
    outputs: tuple[str, ...], outcomes: list[_Outcome], is_seeded: bool
) -> None:
    """Raise if no output can be compared, and warn of each one that cannot.

    Two results that are empty, or all NaN, are equal whatever the models compute.
    """
    if is_seeded and not any(outcome.comparable for outcome in outcomes):
        raise Error(
            "on seeded inputs, no output has a finite number to compare; give inputs with --feed"
        )
    incomparable = set.intersection(*(outcome.incomparable for outcome in outcomes))
    if names := [name for name in outputs if name in incomparable]:
        warn(f"output {some_of(names)} had no finite number to compare; try another --feed")


def _outcome(
    sides: tuple[_Side, _Side], arrays: Mapping[str, Array], rtol: float | None, atol: float | None
) -> _Outcome:
    old, new = _results(sides, arrays)

    def difference(kind: Kind, name: str) -> Difference | None:
        return _compare_results(kind, name, old.values[name], new.values[name], rtol, atol)

    found = list(islice(filter(None, (difference("value", name) for name in old.shared)), 1))
    new_outputs = dict.fromkeys(new.outputs)
    found += unmatched("output", dict.fromkeys(old.outputs), new_outputs)
    found += filter(None, (difference("result", n) for n in old.outputs if n in new_outputs))
    if not found and not old.outputs:
        raise Error("neither model has an output, so there is nothing to compare")
    comparable = {name for name in old.outputs if _is_comparable(old.values[name])}
    return _Outcome(found, comparable, set(old.outputs) - comparable)


def _is_comparable(result: object) -> bool:
    if isinstance(result, list):
        return any(map(_is_comparable, result))
    if not isinstance(result, np.ndarray):
        return result is not None
    return bool(np.isfinite(result).any() if result.dtype.kind in "fc" else result.size)


class _Results(NamedTuple):
    """What one model computed."""

    values: dict[str, Array]
    outputs: list[str]
    # The intermediate values that both models have.
    shared: list[str]


def _results(sides: tuple[_Side, _Side], arrays: Mapping[str, Array]) -> list[_Results]:
    """Run both models. If only one fails, its error is raised, since that is a difference too."""
    prepared = _on_both(lambda side: side.with_feeds(arrays), sides)
    ours, theirs = _on_both(_computed_values, [content for content, _ in prepared])
    # The outputs for state exist only in a translation, and so cannot be asked of its source.
    added = {name for side in sides for name in set(side.outputs) - set(side.graph.outputs)}
    shared = list(filter((set(theirs) - added).__contains__, ours))

    def results_of(index: int) -> _Results:
        graph, (content, feeds) = sides[index].graph, prepared[index]
        exposed = content.changed(outputs=tuple(dict.fromkeys((*content.outputs, *shared))))
        values = run(graph_from(exposed, origin_of(graph)), feeds) if exposed.outputs else {}
        return _Results(values, [name for name in sides[index].outputs if name in values], shared)

    return _on_both(results_of, (0, 1))


def _on_both(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Apply `work` to both items. Raise the error if one fails, and _Unrunnable if both do."""
    results, errors = [], []
    for item in items:
        try:
            results.append(work(item))
        except Error as error:
            errors.append(error)
    if errors:
        raise errors[0] if results else _Unrunnable(errors[0])
    return results


def _computed_values(content: Content) -> list[str]:
    """List the intermediate values that every run computes, in running order."""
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


def _compare_results(
    kind: Kind, name: str, a: object, b: object, rtol: float | None, atol: float | None
) -> Difference | None:
    if isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
        items = (_compare_results(kind, name, *pair, rtol, atol) for pair in zip(a, b, strict=True))
        return next(filter(None, items), None)
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
        is_same = (
            not isinstance(a, np.ndarray) and not isinstance(b, np.ndarray) and repr(a) == repr(b)
        )
        return None if is_same else Difference(kind, name, "changed", "they are not equal")
    if rtol is None and atol is None and a.dtype.kind == b.dtype.kind == "f":
        is_measure = np.isfinite(a) & ((abs(a) < _MASK) | (a != b if a.shape == b.shape else True))
        largest = float(abs(a[is_measure]).max(initial=0))
        atol = largest * _ROUNDING[min(a.itemsize, b.itemsize)]
    return compare_tensors(kind, name, ArrayTensor(a), ArrayTensor(b), rtol or 0, atol or 0)
