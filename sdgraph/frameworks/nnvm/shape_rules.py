"""Shape rules that serve both nnvm.top and MXNet."""

import math

from sdgraph.frameworks.nnvm import geometry
from sdgraph.frameworks.nnvm.geometry import IntTuple
from sdgraph.ops.dims import Dims, axis_in, broadcast, differ, replaced, require_fit
from sdgraph.ops.inference import Slot


def like_first(data: Slot, *_: Slot, **__: object) -> Dims:
    """Return the first input's shape."""
    return data.shape


def like_second(data: Slot, like: Slot, **_: object) -> Dims:
    """Return the second input's shape."""
    return like.shape


def from_attribute(*, shape: IntTuple | None, **_: object) -> Dims | None:
    """Return the attribute `shape`, unless it is empty or has open dims."""
    return shape if shape and min(shape) > 0 else None


def broadcasting(lhs: Slot, rhs: Slot) -> Dims:
    return broadcast(lhs.shape, rhs.shape)


def flatten(data: Slot) -> Dims:
    require_fit(data.rank, "a scalar cannot be flattened")
    return data.shape[0], math.prod(data.shape[1:])


def reshape_like(data: Slot, like: Slot) -> Dims:
    require_fit(
        not differ(math.prod(data.shape), math.prod(like.shape)),
        f"{data.shape} cannot become {like.shape}",
    )
    return like.shape


def reduce(
    data: Slot, *, axis: int | IntTuple | None, keepdims: bool, exclude: bool = False, **_: object
) -> Dims:
    axes = geometry.reduced_axes(data.rank, (axis,) if isinstance(axis, int) else axis, exclude)
    return geometry.reduced_shape(data.shape, axes, keepdims)


def squeeze(data: Slot, *, axis: IntTuple | None) -> Dims | None:
    return geometry.squeezed_shape(data.shape, axis)


def transpose(data: Slot, *, axes: IntTuple) -> Dims:
    return tuple(data.shape[axis] for axis in geometry.permutation(data.rank, axes))


def expand_dims(data: Slot, *, axis: int, num_newaxis: int = 1) -> Dims:
    axis = axis_in(axis, data.rank + 1)
    return (*data.shape[:axis], *(1,) * min(num_newaxis, 99), *data.shape[axis:])


def broadcast_to(data: Slot, *, shape: IntTuple) -> Dims:
    """Return the attribute `shape`, in which 0 keeps the input's size."""
    require_fit(len(shape) == data.rank, f"{data.shape} does not broadcast to {shape}")
    sizes = [new or old for old, new in zip(data.shape, shape, strict=True)]
    return geometry.broadcast_to(data.shape, sizes)


def take(data: Slot, indices: Slot, *, axis: int | None, **_: object) -> Dims:
    return indices.shape if axis is None else replaced(data.shape, axis, *indices.shape)


def along_axis(data: Slot, *_: Slot, axis: int | IntTuple, **__: object) -> Dims:
    """Return the input's shape, after checking that it has these axes."""
    for each in (axis,) if isinstance(axis, int) else axis:
        axis_in(each, data.rank)
    return data.shape


def where(condition: Slot, x: Slot, y: Slot) -> Dims:
    """Return the shape of `x` and `y`. The condition has that too, or one entry for each row."""
    y.expect(*x.shape)
    condition.expect(*(y.shape[:1] if condition.rank == 1 else y.shape))
    return y.shape


def gather_nd(data: Slot, indices: Slot) -> Dims | None:
    require_fit(indices.rank, "its indices cannot be a scalar")
    depth = indices.shape[0]
    return (
        geometry.at_least_1d(indices.shape[1:] + data.shape[depth:])
        if isinstance(depth, int)
        else None
    )


def per_channel(data: Slot, *parameters: Slot, axis: int = 1, **_: object) -> list[Dims]:
    """Return a normalisation's shapes: the data's, and two statistics for each channel."""
    channels = data.shape[axis_in(axis, data.rank)]
    for parameter in parameters:
        parameter.expect(channels)
    return [data.shape, (channels,), (channels,)]
