"""Loops and conditionals whose parts are Python functions that add nodes.

A part gives None for a value that it could not translate, and the result is then empty.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sdgraph.ops.builder import BOOL, INT64, Builder
from sdgraph.ops.dims import OPEN
from sdgraph.ops.refs import Body, Ref
from sdgraph.ops.rules import require


def either(first: Ref, second: Ref) -> Ref:
    """A new value that may be the one or the other."""
    require(
        (first.element, first.is_list) == (second.element, second.is_list),
        "a value has one dtype here and another there",
    )
    if first.is_blank != second.is_blank:
        return (second if first.is_blank else first).alike()
    result = first.alike()
    if first.dims is None or second.dims is None or first.rank != second.rank:
        result.dims = None
    else:
        pairs = zip(first.dims, second.dims, strict=True)
        result.dims = tuple(a if repr(a) == repr(b) else OPEN for a, b in pairs)
    return result


@contextmanager
def _inside(b: Builder) -> Iterator[tuple[object, bool]]:
    outside, condition = b.guard, (object(), True)
    b.guard = outside | {condition}
    try:
        yield condition
    finally:
        b.guard = outside


def repeat(
    b: Builder,
    initial: Sequence[Any],
    holds: Callable[..., Any],
    step: Callable[..., Sequence[Any]],
) -> list[Ref]:
    """The variables after `while holds(*variables): variables = step(*variables)`."""

    def predicate(values: Sequence[Ref]) -> Any:
        result = holds(*values)
        return result and b.reshape(result, [])

    first, variables = predicate(initial), [ref.alike() for ref in initial]
    while True:
        with _inside(b) as condition:
            following = step(*variables)
            again = len(following) == len(variables) and all(following) and predicate(following)
        if not (first and again):
            return []
        # A variable's shape may change from round to round. Then less can be assumed of it.
        loosened = list(map(either, variables, following))
        if [(r.dims, r.is_blank) for r in loosened] == [(r.dims, r.is_blank) for r in variables]:
            break
        variables = loosened
    body = Body(condition, [Ref(INT64, ()), Ref(BOOL, ()), *variables], [again, *following])
    starts = [_without_shape(b, ref) if ref.is_list else ref for ref in initial]
    return b.step("Loop", [None, first, *starts], loosened, {"body": body}).outputs


def _without_shape(b: Builder, items: Ref) -> Ref:
    """ONNX's inference takes a list to leave a loop with the shape that it entered with.

    It forgets that shape once items of two ranks have been in the list.
    """
    for dims in ((), (1,)):
        longer = b.step("SequenceInsert", [items, b.fill(dims, 0, items)], [items.alike()], {})
        (items,) = b.step("SequenceErase", longer.outputs, [items.alike()], {}).outputs
    return items


def count_up(
    b: Builder, count: Ref, initial: Sequence[Ref], step: Callable[..., Sequence[Ref]]
) -> list[Ref]:
    """The variables after `for index in range(count): variables = step(index, *variables)`."""
    end = b.reshape(b.cast(count, INT64), [])
    return repeat(
        b,
        [b.const(0, INT64), *initial],
        lambda index, *_: b.Less(index, end),
        lambda index, *values: [b.Add(index, 1), *step(index, *values)],
    )[1:]


def choose(
    b: Builder, predicate: Ref, if_true: Callable[[], list[Any]], if_false: Callable[[], list[Any]]
) -> list[Ref]:
    if predicate.tensor is not None:
        return if_true() if predicate.value.all() else if_false()
    bodies = {}
    for name, branch in (("then_branch", if_true), ("else_branch", if_false)):
        with _inside(b) as condition:
            bodies[name] = Body(condition, [], branch())
    first, second = (body.results for body in bodies.values())
    if not all((first, second, *first, *second)):
        return []
    results = [either(*pair) for pair in zip(first, second, strict=True)]
    return b.step("If", [predicate], results, dict(bodies)).outputs
