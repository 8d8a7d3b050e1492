"""Builds ONNX loops and conditionals from Python functions that add nodes.

If one part is tainted the other is still tried, so that all failures are reported at once.
"""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

import numpy as np

from sdgraph.ops.dims import OPEN
from sdgraph.translation.builder import BOOL, INT64, Builder
from sdgraph.translation.refs import Body, Ref
from sdgraph.translation.row_writes import collected_rows
from sdgraph.translation.rules import Tainted, require


def common_value(first: Ref, second: Ref) -> Ref:
    """Return a new Ref whose type covers both values, for a result that may be either."""
    require(
        (first.element, first.is_list) == (second.element, second.is_list),
        "a value has one dtype here and another there",
    )
    result = (second if first.is_blank else first).new_like()
    result.has_gaps = first.has_gaps or second.has_gaps
    if first.is_blank != second.is_blank:
        return result
    if first.dims is None or second.dims is None or first.rank != second.rank:
        result.dims = None
    else:
        pairs = zip(first.dims, second.dims, strict=True)
        result.dims = tuple(a if repr(a) == repr(b) else OPEN for a, b in pairs)
    return result


@contextmanager
def _in_body(b: Builder) -> Iterator[tuple[object, bool]]:
    """Put the steps of this block under a new condition, which makes them part of a body."""
    outside, condition = b.guard, (object(), True)
    b.guard = outside | {condition}
    try:
        yield condition
    finally:
        b.guard = outside


@contextmanager
def _also_on_taint(other_part: Callable[[], object]) -> Iterator[None]:
    """If the block is tainted, run the other part for the sake of its own failures."""
    try:
        yield
    except Tainted:
        with suppress(Tainted):
            other_part()
        raise


def while_loop(
    b: Builder,
    initial: Sequence[Ref],
    holds: Callable[..., Ref],
    step: Callable[..., Sequence[Ref]],
) -> list[Ref]:
    """Return the variables after `while holds(*variables): variables = step(*variables)`."""

    def predicate(values: Sequence[Ref]) -> Ref:
        return b.reshape(holds(*values), [])

    variables = [ref.new_like() for ref in initial]
    with _also_on_taint(lambda: step(*variables)):
        first = predicate(initial)
    while True:
        with _in_body(b) as condition:
            following = step(*variables)
            require(len(following) == len(variables), "its body does not renew each variable")
            again = predicate(following)
        # A variable's shape may change from round to round. Then the body is built again, for
        # the more general shape.
        widened = list(map(common_value, variables, following))
        if list(map(_type_key, widened)) == list(map(_type_key, variables)):
            break
        variables = widened
    body = Body(condition, [Ref(INT64, ()), Ref(BOOL, ()), *variables], [again, *following])
    starts = [_without_shape(b, ref) if ref.is_list else ref for ref in initial]
    # A loop that may have no round would leave its scan outputs without a shape.
    if first.tensor and first.value and (rows := collected_rows(body, initial)):
        return _loop_with_rows(b, body, starts, widened, rows)
    return b.step("Loop", [None, first, *starts], widened, {"body": body}).outputs


def _loop_with_rows(
    b: Builder, body: Body, starts: Sequence[Ref], finals: Sequence[Ref], rows: Mapping[int, Ref]
) -> list[Ref]:
    """Add a loop of at least one round, in which the variables that collect rows are scan outputs."""
    kept = [place for place in range(len(starts)) if place not in rows]
    body.inputs[2:] = [body.inputs[2 + place] for place in kept]
    body.results[1:] = [*(body.results[1 + place] for place in kept), *rows.values()]
    stacks = {place: Ref(row.element, (OPEN, *row.shape)) for place, row in rows.items()}
    inputs = [None, b.const(True), *(starts[place] for place in kept)]
    b.step("Loop", inputs, [*(finals[place] for place in kept), *stacks.values()], {"body": body})
    results = list(finals)
    for place, stack in stacks.items():
        unwritten = b.Slice(starts[place], b.dim(stack, 0), [np.iinfo(np.int64).max], [0])
        results[place] = b.Concat(b.Squeeze(stack, [1]), unwritten, axis=0)
    return results


def loop_with_invariants(
    b: Builder,
    initial: Sequence[Ref],
    invariants: Container[int],
    holds: Callable[..., Ref],
    step: Callable[..., Sequence[Ref]],
) -> list[Ref]:
    """Do what `while_loop` does, for a body that only passes on the variables at some indices.

    Those stay outside the loop, so that a constant stays one.
    """
    changing = [place for place in range(len(initial)) if place not in invariants]

    def all_variables(values: Sequence[Ref]) -> list[Ref]:
        return list((dict(enumerate(initial)) | dict(zip(changing, values, strict=True))).values())

    def changed(*values: Ref) -> list[Ref]:
        following = step(*all_variables(values))
        return [following[place] for place in changing]

    require(changing, "its body changes nothing")
    starts = [initial[place] for place in changing]
    return all_variables(while_loop(b, starts, lambda *v: holds(*all_variables(v)), changed))


def scan_loop(
    b: Builder, count: Ref, initial: Sequence[Ref], step: Callable[..., Sequence[Ref]]
) -> list[Ref]:
    """Run `step(index, *variables)` `count` times, which must be above 0.

    It gives the variables, and then rows. Return the variables, which keep their types, and then each
    kind of row, stacked.
    """
    index, goes_on, variables = Ref(INT64, ()), Ref(BOOL, ()), [ref.new_like() for ref in initial]
    with _in_body(b) as condition:
        given = step(index, *variables)
    count = b.reshape(count, [])
    size = count.ints[0] if count.tensor else OPEN
    rows = [
        Ref(r.element, None if r.dims is None else (size, *r.dims)) for r in given[len(initial) :]
    ]
    body = Body(condition, [index, goes_on, *variables], [goes_on, *given])
    results = [*(ref.new_like() for ref in initial), *rows]
    return b.step("Loop", [count, b.const(True), *initial], results, {"body": body}).outputs


def _type_key(ref: Ref) -> object:
    return repr(ref.dims), ref.is_blank, ref.has_gaps


def _without_shape(b: Builder, items: Ref) -> Ref:
    """Return the same list, in a form whose items' shape ONNX's inference does not know.

    Inference assumes that a list leaves a loop with the shape that it entered with. It forgets that
    shape once items of two ranks have been in the list.
    """
    for dims in ((), (1,)):
        longer = b.step("SequenceInsert", [items, b.fill(dims, 0, items)], [items.new_like()], {})
        (items,) = b.step("SequenceErase", longer.outputs, [items.new_like()], {}).outputs
    return items


def for_loop(
    b: Builder, count: Ref, initial: Sequence[Ref], step: Callable[..., Sequence[Ref]]
) -> list[Ref]:
    """Return the variables after `for i in range(count): variables = step(i, *variables)`."""
    end = b.reshape(b.cast(count, INT64), [])
    return while_loop(
        b,
        [b.const(0, INT64), *initial],
        lambda index, *_: b.Less(index, end),
        lambda index, *values: [b.Add(index, 1), *step(index, *values)],
    )[1:]


def stack_loop(b: Builder, count: Ref, row: Callable[[Ref], Ref]) -> Ref:
    """Return `[row(index) for index in range(count)]`, stacked. The count must be above 0."""
    return scan_loop(b, count, [], lambda index: [row(index)])[0]


def if_else(
    b: Builder, predicate: Ref, if_true: Callable[[], list[Ref]], if_false: Callable[[], list[Ref]]
) -> list[Ref]:
    """Return the results of the chosen branch. It adds an If unless the predicate is constant."""
    if predicate.tensor is not None:
        return if_true() if predicate.value.all() else if_false()
    with _also_on_taint(if_false), _in_body(b) as condition:
        first = Body(condition, [], if_true())
    with _in_body(b) as condition:
        second = Body(condition, [], if_false())
    results = [common_value(*pair) for pair in zip(first.results, second.results, strict=True)]
    return b.step("If", [predicate], results, {"then_branch": first, "else_branch": second}).outputs
