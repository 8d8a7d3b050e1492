"""Shapes whose sizes may be unknown, for shape rules and translation rules.

A dim is an int or an `Open`. Arithmetic works on both, so most rules need not tell them apart.
"""

from collections.abc import Iterable, Sequence
from itertools import zip_longest

from sdgraph.core.errors import Error
from sdgraph.core.shapes import Dim, Shape, format_shape


class Conflict(Error):
    """Shapes or dtypes that do not fit together."""


class Open:
    """A size that is not known. Copying it keeps its symbol, and most arithmetic loses it."""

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
        """Return False, so that a check such as `if size % parts` lets an open size pass."""
        return False

    def __repr__(self) -> str:
        return self.symbol or "?"


OPEN = Open()
Size = int | Open
Dims = tuple[Size, ...]


def dims_of(shape: Iterable[Dim]) -> Dims:
    """Convert a Value's shape, in which an open dim is a symbol or None, to Dims."""
    return tuple(dim if isinstance(dim, int) else Open(dim) if dim else OPEN for dim in shape)


def shape_of(dims: Dims) -> tuple[Dim, ...]:
    """Convert Dims to a Value's shape."""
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
    """Return whether both sizes are known, and are not equal."""
    return are_known(first, second) and first != second


def are_same(first: Size, second: Size) -> bool:
    """Return whether two sizes are sure to be equal: as numbers, or by their symbol."""
    if isinstance(first, Open) and isinstance(second, Open):
        return bool(first.symbol) and first.symbol == second.symbol
    return first == second


def require_fit(holds: object, message: str) -> None:
    """Raise Conflict with the message, unless the condition holds."""
    if not holds:
        raise Conflict(message)


def merged(first: Dims, second: Dims) -> Dims | None:
    """Combine what two descriptions say of one shape. Return None if they contradict each other."""
    if len(first) != len(second) or any(map(differ, first, second)):
        return None
    return tuple(b if a is OPEN or are_known(b) else a for a, b in zip(first, second, strict=True))


def broadcast(*shapes: Dims) -> Dims:
    """Return the shape that numpy's broadcasting gives, or raise Conflict."""
    result: list[Size] = []
    for column in zip_longest(*map(reversed, shapes), fillvalue=1):
        sizes = {dim for dim in column if are_known(dim) and dim != 1}
        require_fit(
            len(sizes) < 2, f"shapes {' and '.join(map(format_shape, shapes))} do not broadcast"
        )
        opens = {dim.symbol: dim for dim in column if isinstance(dim, Open)}
        if sizes:
            result.append(sizes.pop())
        else:
            result.append(OPEN if len(opens) > 1 else next(iter(opens.values()), 1))
    return tuple(reversed(result))


def axis_in(axis: int, rank: int) -> int:
    """Return the axis counted from the front, or raise Conflict if it is out of range."""
    require_fit(-rank <= axis < rank, f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def axes_in(axes: Sequence[int], rank: int) -> list[int]:
    """Return the axes counted from the front. Raise Conflict if one is out of range or repeats."""
    found = [axis_in(axis, rank) for axis in axes]
    require_fit(len(set(found)) == len(found), f"axes {tuple(axes)} name one axis twice")
    return found


def replaced(dims: Dims, axis: int, *new: Size) -> Dims:
    """Return the dims with any number of new ones in place of one axis."""
    axis = axis_in(axis, len(dims))
    return (*dims[:axis], *new, *dims[axis + 1 :])
