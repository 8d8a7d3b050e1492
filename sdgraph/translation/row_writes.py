"""Finds the loop variables that only collect one row each round, and makes them scan outputs.

TFLite has no lists. Its converter writes round `i`'s result as `concat(x[:i], row, x[i + 1:])`, which
copies the whole of `x` every round.
"""

from collections.abc import Sequence

from sdgraph.translation.refs import Body, Ref

_KEEPS_NUMBER = ("Cast", "Reshape", "Squeeze", "Unsqueeze")
_LARGEST_DIM = (1 << 31) - 1


def collected_rows(body: Body, initial: Sequence[Ref]) -> dict[int, Ref]:
    """Return, by the variable's index, the row that each round writes at the round's number.

    Such a variable is read by nothing else in the body.
    """
    variables, following = body.inputs[2:], body.results[1:]
    counters = [
        variable
        for variable, start, then in zip(variables, initial, following, strict=True)
        if _number(start) == 0 and _offset(then, [variable]) == 1
    ]
    rows = {
        place: row
        for place, (variable, then) in enumerate(zip(variables, following, strict=True))
        if (row := _written_row(variable, then, counters))
    }
    if not rows:
        return {}
    read = _reached(body, [body.results[0], *(dict(enumerate(following)) | rows).values()])
    return {} if any(variables[place] in read for place in rows) else rows


def _number(ref: Ref | None) -> int | None:
    """Return the value of a constant that is one integer of 32 or 64 bits."""
    return ref.ints[0] if ref and _is_index(ref) and ref.tensor else None


def _is_index(ref: Ref) -> bool:
    return ref.element.name in ("int32", "int64") and ref.dims in ((), (1,))


def _offset(ref: Ref, counters: Sequence[Ref]) -> int | None:
    """Return `k` if the value is a counter plus `k`, where `k` is not negative."""
    total = 0
    while _is_index(ref) and ref not in counters and (step := ref.step):
        if step.op in _KEEPS_NUMBER:
            ref = step.input(0)
        elif step.op == "Add" and (term := _number(step.inputs[1])) in (0, 1):
            ref, total = step.input(0), total + (term or 0)
        elif step.op == "Where" and _tests_for_minus_one(step.input(0), step.input(2)):
            ref = step.input(2)
        else:
            return None
    return total if _is_index(ref) and ref in counters else None


def _tests_for_minus_one(condition: Ref, otherwise: Ref) -> bool:
    """Return whether the condition is that `otherwise` is -1, which no count is."""
    test = condition.made_by("Equal")
    return test is not None and test.input(0) is otherwise and _number(test.inputs[1]) == -1


def _written_row(variable: Ref, following: Ref, counters: Sequence[Ref]) -> Ref | None:
    joined = following.made_by("Concat")
    if not (joined and joined.attrs["axis"] == 0 and len(joined.inputs) == 3):
        return None
    row = joined.input(1)
    before, after = (_bounds(joined.input(place), variable) for place in (0, 2))
    if not (before and after and row.is_static and row.shape[0] == 1):
        return None
    is_head = _number(before[0]) == 0 and _offset(before[1], counters) == 0
    is_tail = _offset(after[0], counters) == 1 and (_number(after[1]) or 0) >= _LARGEST_DIM
    return row if is_head and is_tail else None


def _bounds(part: Ref, whole: Ref) -> tuple[Ref, Ref] | None:
    """Return the start and the end, if the part is a run of the whole's rows."""
    cut = part.made_by("Slice")
    if not (cut and cut.input(0) is whole and list(map(_number, cut.inputs[3:])) == [0, 1]):
        return None
    return cut.input(1), cut.input(2)


def _reached(body: Body, results: Sequence[Ref]) -> set[Ref]:
    """Return the values that the results are computed from, inside the body."""
    reached, pending = set[Ref](), list(results)
    while pending:
        if (ref := pending.pop()) in reached:
            continue
        reached.add(ref)
        if ref.step and body.condition in ref.step.guard:
            pending += filter(None, ref.step.inputs)
            nested = (value for value in ref.step.attrs.values() if isinstance(value, Body))
            pending += (result for inner in nested for result in inner.results)
    return reached
