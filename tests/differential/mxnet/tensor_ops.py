"""Recipes for MXNet's tensor operators."""

import math

import numpy as np

from differential.draws import is_float
from differential.nnvm import shared_ops
from differential.nnvm.calls import Recipes
from differential.nnvm.shared_ops import castable, cut_points, regrouped, without_traps
from differential.verdicts import Invalid

recipes = Recipes()


@recipes.op("sin cos tan")
def _angle(c):
    """Far out, a float is too coarse to say where in its period it lies."""
    return [c.data(c.shape(), huge=False)]


@recipes.op("sigmoid")
def _sigmoid(c):
    """MXNet negates its input, which C++ leaves undefined for the smallest integer."""
    x = c.data(c.shape())
    return [np.asarray(np.maximum(x, np.iinfo(x.dtype).min + 1)) if x.dtype.kind == "i" else x]


@recipes.op("_div_scalar")
def _divide_by_scalar(c):
    c.set(scalar=c.scalar())
    x = c.data(c.shape())
    if is_float(x.dtype) or not c["is_int"]:
        return [x]
    with np.errstate(all="ignore"):
        divisor = np.array(float(c["scalar"])).astype("int64" if x.dtype == bool else x.dtype)
    if without_traps(x, divisor) != divisor:
        raise Invalid("the division would end MXNet's process")
    return [x]


@recipes.op("_arange")
def _arange(c):
    start, step = (
        c.draw.choice([0, 1, -3, 2.5, 120, 2**24 + 1]),
        c.draw.choice([1, 2, -1, 0.7, -2.5]),
    )
    c.set(start=start, stop=start + step * c.draw.choice([1, 2.5, 7, 300]), step=step)
    c.offer(repeat=c.draw.int(1, 3))
    if c.draw.chance(0.2):
        c.set(start=c["stop"] - start, stop=None, infer_range=False)
    c.scale = abs(start)
    return []


@recipes.op("norm")
def _norm(c):
    """On integers, the Euclidean norm can end MXNet's process."""
    x = c.data(shared_ops.reduced_shape(c))
    if c.draw.chance(0.8):
        c.omit("out_dtype")
    if not is_float(x.dtype):
        c.set(ord=1)
    elif is_float(c["out_dtype"] or x.dtype):
        c.precision = min(x.dtype.name, c["out_dtype"] or x.dtype.name)
    return [x]


@recipes.op("argmax argmin")
def _place(c):
    shape = c.shape()
    c.offer(axis=c.axis(len(shape)))
    c.version = c.draw.choice([904, 905, c.version])
    return [c.data(shape)]


@recipes.op("topk")
def _top(c):
    """MXNet's sort leaves the order of equal numbers open, so all differ."""
    shape = c.shape()
    axis = c.draw.choice([None, c.axis(len(shape))])
    c.set(axis=axis, k=c.draw.int(0, math.prod(shape) if axis is None else (shape or [1])[axis]))
    numbers = np.unique(c.data((4 * math.prod(shape) + 4,), nan=False))
    if len(numbers) < math.prod(shape):
        raise Invalid("too few numbers differ")
    return [c.draw.random.permutation(numbers)[: math.prod(shape)].reshape(shape)]


@recipes.op("Reshape")
def _reshape(c):
    shape = c.shape()
    if 0 in shape or c.draw.chance(0.8):
        c.set(shape=shared_ops.reshape_codes(c, shape))
        if c["reverse"]:
            c.set(shape=c["shape"][::-1])
            return [c.data(shape[::-1])]
    else:
        kept = c["keep_highest"]
        sizes = [*[7] * kept, *regrouped(c, shape[kept:])]
        sizes[c.draw.int(kept, len(sizes) - 1)] *= c.draw.chance()
        c.set(target_shape=tuple(sizes))
    return [c.data(shape)]


@recipes.op("reshape_like")
def _reshape_like(c):
    middle = c.shape(1, 3)
    shapes = []
    for side, sizes in (("lhs", middle), ("rhs", regrouped(c, middle))):
        before, after = (c.shape(1, 1) * c.draw.chance(0.4) for _ in "ba")
        shapes.append((*before, *sizes, *after))
        if before or c.draw.chance(0.3):
            c.set(**{f"{side}_begin": len(before) - len(shapes[-1]) * c.draw.chance()})
        if after:
            c.set(**{f"{side}_end": c.draw.choice([-1, len(shapes[-1]) - 1])})
    return [c.data(shapes[0]), c.data(shapes[1], 1)]


@recipes.op("SwapAxis")
def _swap(c):
    shape = c.shape()
    c.offer(dim1=c.axis(len(shape)), dim2=c.axis(len(shape)))
    return [c.data(shape)]


@recipes.op("reverse")
def _reverse(c):
    """MXNet does not check a negative axis, and reads outside the shape."""
    shape = c.draw.shape(1, 4, least=1)
    c.set(axis=tuple(c.draw.axes(len(shape), 1, negative=False)))
    return [c.data(shape)]


@recipes.op("Concat")
def _concat(c):
    parts = shared_ops.joined(c, "dim")
    c.set(num_args=len(parts))
    return parts


@recipes.op("stack")
def _stack(c):
    shape = c.shape()
    c.set(num_args=c.draw.int(1, 3))
    c.offer(axis=c.draw.axis(len(shape) + 1))
    return [c.data(shape) for _ in range(c["num_args"])]


@recipes.op("SliceChannel _split_v2")
def _split(c):
    shape = list(c.shape() or [1])
    c.set(axis=c.axis(len(shape)))
    c.output_count = count = c.draw.int(1, 3)
    shape[c["axis"]] = count * (1 if c["squeeze_axis"] else c.size(3))
    if c.name != "_split_v2":
        c.set(num_outputs=count)
    elif shape[c["axis"]] < 2 or c["squeeze_axis"] or c.draw.chance():
        c.set(sections=count, indices=())
    else:
        c.set(indices=(0, *cut_points(c, shape[c["axis"]])))
        c.output_count = len(c["indices"])
    return [c.data(shape)]


def _bound(c, size):
    return None if c.draw.chance(0.25) else c.draw.int(-size - 2, size + 2)


def _cut(c, size, step):
    """Bounds that mostly leave something."""
    while True:
        begin, end = _bound(c, size), _bound(c, size)
        if range(size)[begin:end:step] or c.draw.chance(0.05):
            return begin, end


@recipes.op("slice")
def _slice(c):
    shape = c.shape() or (1,)
    steps = [c.draw.choice([None, 1, 2, 3, -1, -2]) for _ in range(c.draw.int(1, len(shape)))]
    c.offer(step=tuple(steps))
    cuts = [_cut(c, n, step if c["step"] else 1) for n, step in zip(shape, steps, strict=False)]
    c.set(**dict(zip(("begin", "end"), zip(*cuts, strict=True), strict=True)))
    return [c.data(shape)]


@recipes.op("slice_axis")
def _slice_axis(c):
    shape = c.shape() or (1,)
    axis = c.axis(len(shape))
    begin, end = _cut(c, shape[axis], 1)
    c.set(axis=axis, begin=begin or 0, end=end)
    return [c.data(shape)]


@recipes.op("broadcast_axis")
def _broadcast_axis(c):
    shape = list(c.shape())
    axes = c.draw.axes(len(shape))
    for axis in axes:
        shape[axis] = 1
    c.set(axis=tuple(axes), size=tuple(c.size() for _ in axes))
    return [c.data(shape)]


@recipes.op("broadcast_like")
def _broadcast_like(c):
    like = c.shape() or (1,)
    shape = [1 if c.draw.chance() else size for size in like]
    if c.draw.chance():
        shape = list(c.shape() or [1])
        ours = c.draw.axes(len(shape), 1)
        for axis in ours:
            shape[axis] = 1
        c.set(lhs_axes=tuple(ours), rhs_axes=tuple(c.axis(len(like)) for _ in ours))
    return [c.data(shape), c.data(like, 1)]


@recipes.op("repeat")
def _repeat(c):
    shape = c.shape()
    c.set(repeats=c.draw.int(1, 3))
    c.offer(axis=c.axis(len(shape)))
    return [c.data(shape)]


@recipes.op("tile")
def _tile(c):
    c.set(reps=tuple(c.size(3) for _ in range(c.draw.int(0, 3))))
    return [c.data(c.shape(1, 3))]


@recipes.op("depth_to_space space_to_depth")
def _blocks(c):
    size, shape = c.draw.int(1, 3), np.array(c.draw.shape(4, 4, least=1))
    c.set(block_size=size)
    return [c.data(shape * ([1, size**2, 1, 1] if c.name[0] == "d" else [1, 1, size, size]))]


def far_indices(c, shape, size, place):
    """Also out of range, but within the int32 that MXNet casts them to."""
    indices = c.indices(shape, -2 * size, 2 * size, place)
    far = c.data(shape, place)
    fits = abs(far.astype(np.float64)) < 2**31 - 128
    return np.where(fits & c.draw.array(shape, bool), far, indices)


@recipes.op("take")
def _take(c):
    shape = c.draw.shape(1, 3, least=1)
    c.offer(axis=c.axis(len(shape)))
    size, count = shape[c["axis"]], c.shape(1, 2)
    if c["mode"] == "raise":
        return [c.data(shape), c.indices(count, -size * c.draw.chance(), size - 1)]
    return [c.data(shape), far_indices(c, count, size, 1)]


@recipes.op("one_hot")
def _one_hot(c):
    c.set(depth=c.size())
    c.offer(on_value=c.scalar(), off_value=c.scalar())
    return [castable(far_indices(c, c.shape(1, 3), c["depth"], 0), "int32")]


@recipes.op("dot")
def _dot(c):
    """An empty tensor would end MXNet's process."""
    c.only_floats()
    inner = c.draw.size(1)
    first, second = (c.draw.shape(0, 2, least=1) for _ in "ab")
    return c.factors(
        (inner, *first) if c["transpose_a"] else (*first, inner),
        (*second, inner) if c["transpose_b"] else (inner, *second),
    )


@recipes.op("batch_dot")
def _batch_dot(c):
    c.only_floats()
    batch, (rows, inner, columns) = c.shape(1, 2), c.shape(3, 3)
    return c.factors(
        batch + (rows, inner)[:: -1 if c["transpose_a"] else 1],
        batch + (inner, columns)[:: -1 if c["transpose_b"] else 1],
    )
