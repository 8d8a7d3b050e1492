"""How a Reshape acts on data whose axes are stored in another order."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from sdgraph.ops.dims import Dims, Open, static_shape


class Group(NamedTuple):
    """Axes of a Reshape's input, and the axes of its result that have the same elements."""

    before: list[int]
    after: list[int]


def _leading_groups(old: Dims, new: Dims, before: list[int], after: list[int]) -> list[Group]:
    """Take groups off the front of both lists of axes, up to the first open dim."""
    groups, counts = list[Group](), [1, 1]
    while True:
        sizes = [
            static_shape(tuple(dims[axis] for axis in axes[:count]))
            for dims, axes, count in zip((old, new), (before, after), counts, strict=True)
        ]
        if (
            sizes[0] is None
            or sizes[1] is None
            or counts[0] > len(before)
            or counts[1] > len(after)
        ):
            return groups
        first, second = math.prod(sizes[0]), math.prod(sizes[1])
        if first != second:
            counts[second < first] += 1
            continue
        groups.append(Group(before[: counts[0]], after[: counts[1]]))
        del before[: counts[0]], after[: counts[1]]
        counts = [1, 1]


def groups_of(old: Dims, new: Dims) -> list[Group] | None:
    """Return the smallest groups into which a Reshape falls, in order. Dims of 1 are in none.

    All open dims are in one group. The result is None if a constant shape cannot say the new dims.
    """
    if 0 in (*old, *new) or sum(isinstance(dim, Open) for dim in new) > 1:
        return None
    before, after = ([axis for axis, dim in enumerate(dims) if dim != 1] for dims in (old, new))
    front = _leading_groups(old, new, before, after)
    before, after = before[::-1], after[::-1]
    back = _leading_groups(old, new, before, after)
    if bool(before) != bool(after):
        return None
    rest = [*back, *[Group(before, after)] * bool(before)]
    return front + [Group(first[::-1], second[::-1]) for first, second in reversed(rest)]


def stored_orders(
    groups: list[Group], order: Sequence[int], rank: int
) -> tuple[list[int], list[int]]:
    """Return orders for the axes of the input and of the result, in which a plain Reshape works.

    They keep as close as they can to `order`, in which the input is stored. The result has `rank`.
    """
    ranked = sorted(groups, key=lambda group: min(map(order.index, group.before)))
    before, after = (
        [axis for group in ranked for axis in group[side]] for side in range(len(Group._fields))
    )
    slots = iter(before)
    before = [next(slots) if axis in before else axis for axis in order]
    # An axis of size 1 can be anywhere. It goes where a channels-last image has it.
    slots = iter(after)
    usual = [0, *range(2, rank), 1][:rank]
    return before, [next(slots) if axis in after else axis for axis in usual]
