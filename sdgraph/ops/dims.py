"""Dims for shape rules. An open one takes part in arithmetic, so that rules need not test for it."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest

from sdgraph.core.errors import Error
from sdgraph.core.shapes import Dim, Shape, spell_shape


class Conflict(Error):
    """Shapes or types that cannot go together."""


class Open:
    """A size that is not known. It keeps its symbol for as long as it is only copied."""

    __slots__ = ("symbol",)

    def __init__(self, symbol: str | None = None) -> None:
        self.symbol = symbol

    def _unknown(self, other: object = None) -> "Open":
        return OPEN

    def _times(self, other: object) -> "Open":
        return self if other == 1 else OPEN

    __add__ = __radd__ = __sub__ = __rsub__ = __rfloordiv__ = __mod__ = __rmod__ = __neg__ = (
        _unknown
    )
    __mul__ = __rmul__ = __floordiv__ = _times

    def __bool__(self) -> bool:
        """So that `if size % parts` finds no fault with it."""
        return False

    def __repr__(self) -> str:
        return self.symbol or "?"


OPEN = Open()
Size = int | Open
Dims = tuple[Size, ...]


def dims_of(shape: Iterable[Dim]) -> Dims:
    return tuple(dim if isinstance(dim, int) else Open(dim) if dim else OPEN for dim in shape)


def shape_of(dims: Dims) -> tuple[Dim, ...]:
    return tuple(dim.symbol if isinstance(dim, Open) else dim for dim in dims)


def are_known(*dims: object) -> bool:
    return not any(isinstance(dim, Open) for dim in dims)


def static_shape(dims: Dims | None) -> Shape | None:
    """Return the dims as integers, or None if the rank or any of them is open."""
    if dims is None:
        return None
    sizes = tuple([dim for dim in dims if not isinstance(dim, Open)])
    return sizes if len(sizes) == len(dims) else None


def differ(first: Size, second: Size) -> bool:
    return are_known(first, second) and first != second


def require_fit(holds: object, message: str) -> None:
    if not holds:
        raise Conflict(message)


def merged(first: Dims, second: Dims) -> Dims | None:
    """All that is known of one shape from two accounts; None if they contradict each other."""
    if len(first) != len(second) or any(map(differ, first, second)):
        return None
    return tuple(b if a is OPEN or are_known(b) else a for a, b in zip(first, second, strict=True))


def broadcast(*shapes: Dims) -> Dims:
    result: list[Size] = []
    for column in zip_longest(*map(reversed, shapes), fillvalue=1):
        sizes = {dim for dim in column if are_known(dim) and dim != 1}
        require_fit(
            len(sizes) < 2, f"shapes {' and '.join(map(spell_shape, shapes))} do not broadcast"
        )
        opens = {dim.symbol: dim for dim in column if isinstance(dim, Open)}
        if sizes:
            result.append(sizes.pop())
        else:
            result.append(OPEN if len(opens) > 1 else next(iter(opens.values()), 1))
    return tuple(reversed(result))


def axis_in(axis: int, rank: int) -> int:
    require_fit(-rank <= axis < rank, f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def axes_in(axes: Sequence[int], rank: int) -> list[int]:
    found = [axis_in(axis, rank) for axis in axes]
    require_fit(len(set(found)) == len(found), f"axes {tuple(axes)} name one axis twice")
    return found


def replaced(dims: Dims, axis: int, *new: Size) -> Dims:
    axis = axis_in(axis, len(dims))
    return (*dims[:axis], *new, *dims[axis + 1 :])
