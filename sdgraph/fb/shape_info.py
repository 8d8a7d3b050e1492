"""FlatArray.shape: rank, dims, strides, extras, element-wise stride, order."""

from functools import lru_cache
from typing import NamedTuple

from sdgraph.core.errors import FormatError
from sdgraph.core.shapes import Shape, c_strides, checked_shape, format_shape
from sdgraph.fb.dtypes import TYPE_BITS

_EMPTY = 8
_SPARSE_OR_COMPRESSED = 2 | 4
_C_ORDER = ord("c")


class ArrayLayout(NamedTuple):
    """What a shape vector says of an array. `size` is the number of elements."""

    shape: Shape
    size: int
    # In elements; None for C order.
    strides: Shape | None = None
    # SameDiff's rank-0 array of no elements, which is not a scalar.
    is_rank0_empty: bool = False


def parse_shape_info(info: tuple[int, ...] | None) -> ArrayLayout:
    """Decode a shape vector. Raise unless it describes a dense array."""
    if not info or info[0] < 0 or len(info) != 2 * info[0] + 4:
        raise FormatError("its shape vector does not fit its rank")
    return _parse(info)


@lru_cache(1024)
def _parse(info: tuple[int, ...]) -> ArrayLayout:
    rank = info[0]
    shape, strides, extras = checked_shape(info[1 : rank + 1]), info[rank + 1 : -3], info[-3]
    if extras & _SPARSE_OR_COMPRESSED:
        raise FormatError(
            "its shape vector marks it sparse or compressed, which SameDiff cannot load"
        )
    if extras & _EMPTY and not rank:
        return ArrayLayout((0,), 0, is_rank0_empty=True)
    if 0 in shape:
        return ArrayLayout(shape, 0)
    if extras & _EMPTY:
        raise FormatError(f"it is marked empty, but has shape {format_shape(shape)}")
    # An axis of size 1 may have any stride.
    axes = [(stride, dim) for stride, dim in zip(strides, shape, strict=True) if dim > 1]
    count = 1
    for stride, dim in sorted(axes):
        if stride != count:
            raise FormatError(f"strides {strides} are not dense for shape {format_shape(shape)}")
        count *= dim
    if axes == sorted(axes, reverse=True):
        return ArrayLayout(shape, count)
    return ArrayLayout(
        shape, count, tuple(s if d > 1 else 0 for s, d in zip(strides, shape, strict=True))
    )


@lru_cache(1024)
def make_shape_info(shape: Shape, dtype: int) -> tuple[int, ...]:
    """Return the shape vector of an array in C order."""
    extras = TYPE_BITS.get(dtype, 0) | (_EMPTY if 0 in shape else 0)
    return len(shape), *shape, *c_strides(shape), extras, 1, _C_ORDER
