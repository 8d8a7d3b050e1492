"""Choosing the pieces into which to split a node that SMV cannot tile."""

import math
from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

from sdgraph.core.errors import UnsupportedError

# The start and the length of a piece along one axis.
Span = tuple[int, int]
MOST_PIECES = 2048


class Axis(NamedTuple):
    """An axis along which a node can be split."""

    size: int
    # Every piece but the last is a multiple of this.
    grain: int = 1
    # Its pieces give partial sums, each rounded to float16, so it is split only as a last resort.
    is_summed: bool = False


def _lengths(axis: Axis) -> list[int]:
    """Return the lengths of piece to try: the whole axis, its half, its quarter and so on."""
    grains = -(-axis.size // axis.grain)
    halved = (-(-grains >> shift) * axis.grain for shift in range(1, grains.bit_length() + 1))
    return list(dict.fromkeys(min(axis.size, length) for length in (axis.size, *halved)))


def fewest_pieces(axes: Sequence[Axis], fault_of: Callable[..., str]) -> list[list[Span]]:
    """Return the spans along each axis for the split with the fewest pieces that has no fault.

    `fault_of` gets the lengths of one piece.
    """
    if not (fault := fault_of(*(axis.size for axis in axes))):
        return [[(0, axis.size)] for axis in axes]

    def cost(lengths: Sequence[int]) -> tuple[int, int]:
        counts = [-(-axis.size // length) for axis, length in zip(axes, lengths, strict=True)]
        terms = (count for axis, count in zip(axes, counts, strict=True) if axis.is_summed)
        return math.prod(terms), math.prod(counts)

    choices = (each for each in product(*map(_lengths, axes)) if cost(each)[1] <= MOST_PIECES)
    for lengths in sorted(choices, key=cost):
        pairs = list(zip((axis.size for axis in axes), lengths, strict=True))
        shapes = product(*({length, size % length or length} for size, length in pairs))
        if not any(fault_of(*shape) for shape in shapes):
            return [
                [(start, min(length, size - start)) for start in range(0, size, length)]
                for size, length in pairs
            ]
    raise UnsupportedError(
        f"{fault}, and no split into {MOST_PIECES:,} pieces or fewer avoids that"
    )
