"""Recipes for the ops that nnvm.top and MXNet have in common, under either's names."""

import math

import numpy as np

from differential.draws import is_float
from differential.nnvm.calls import Recipes, Weight
from differential.verdicts import Invalid

recipes = Recipes()


def without_traps(x, y):
    """An integer divisor that does not end the process: not 0, nor -1 under the smallest number."""
    if is_float(y.dtype):
        return y
    traps = (y == 0) | ((y == -1) & (np.asarray(x) == np.iinfo(y.dtype).min).any())
    return np.where(traps, np.ones_like(y), y) if y.dtype != bool else y


def pair(c, **awkward):
    """The inputs of a pairwise or a broadcasting op."""
    shape = c.shape()
    broadcasts = c.name.startswith("broadcast_") or c.name.endswith("_symbol__")
    return [c.data(c.broadcastable(shape) if broadcasts else shape, **awkward) for _ in "xy"]


def castable(x, dtype):
    """C++ leaves open what becomes of a float that an integer type cannot hold."""
    if not is_float(x.dtype) or np.dtype(dtype).kind not in "iu":
        return x
    wide, limits = x.astype(np.float64), np.iinfo(dtype)
    return np.where((wide > limits.min - 1) & (wide < limits.max), x, np.zeros_like(x))


@recipes.op("elemwise_div broadcast_div __div_symbol__")
def division(c):
    x, y = pair(c)
    return [x, y | True if y.dtype == bool else without_traps(x, y)]


@recipes.op("clip")
def _clip(c):
    bounds = [c.scalar(), c.scalar()]
    low, high = bounds if c.draw.chance(0.15) else sorted(bounds)
    c.set(a_min=low, a_max=high)
    return [c.data(c.shape())]


@recipes.op("Cast cast")
def _cast(c):
    return [castable(c.data(c.shape()), c["dtype"])]


@recipes.op("add_n elemwise_sum")
def _add_many(c):
    shape = c.shape()
    c.set(num_args=c.draw.int(1, 5))
    return [c.terms(shape) for _ in range(c["num_args"])]


@recipes.op("_zeros _ones _full zeros ones full")
def _filled(c):
    c.set(shape=c.draw.shape(1, 3, least=1))
    c.set(**{name: c.scalar() for name in ("value", "fill_value") if name in c.op.attrs})
    return []


def reduced_shape(c):
    shape = c.shape()
    c.offer(axis=tuple(c.draw.axes(len(shape))))
    return shape


@recipes.op("sum mean")
def _sum(c):
    x = c.terms(reduced_shape(c))
    if c.name == "mean" and not x.size and not is_float(x.dtype):
        raise Invalid("dividing by a count of 0 would end the process")
    return [x]


@recipes.op("prod")
def _product(c):
    """Whether a long product of floats overflows or vanishes on the way depends on the order."""
    x = c.data(reduced_shape(c), huge=False)
    if not is_float(x.dtype):
        return [x]
    c.accumulates = True
    is_tame = ~np.isfinite(x) | (x == 0)
    return [np.where(is_tame, x, np.sign(x) * np.clip(abs(x), 0.9, 1.1)).astype(x.dtype)]


@recipes.op("max min")
def _extreme(c):
    return [c.data(reduced_shape(c))]


@recipes.op("where")
def _where(c):
    shape = c.shape()
    condition = c.data(shape[:1] if c.draw.chance(0.3) else shape)
    condition = np.where(c.draw.array(condition.shape, bool), condition, np.zeros_like(condition))
    return [condition, c.data(shape, 1), c.data(shape, 2)]


@recipes.op("squeeze")
def _squeeze(c):
    shape = [1 if c.draw.chance() else size for size in c.shape()]
    axes = [axis for axis in c.draw.axes(len(shape)) if shape[axis] == 1]
    c.set(**{"axis": tuple(axes)} if axes else {})
    return [c.data(shape)]


@recipes.op("expand_dims")
def _expand_dims(c):
    shape = c.shape()
    c.set(axis=c.draw.axis(len(shape) + 1))
    if "num_newaxis" in c.op.attrs:
        c.offer(num_newaxis=c.draw.int(1, 3))
    return [c.data(shape)]


@recipes.op("transpose")
def _transpose(c):
    shape = c.shape(1, 5)
    c.offer(axes=tuple(c.draw.permutation(len(shape))))
    return [c.data(shape)]


@recipes.op("broadcast_to")
def _broadcast_to(c):
    shape = c.draw.shape(1, 4, least=1)
    given = [1 if c.draw.chance() else size for size in shape]
    c.set(shape=tuple(0 if c.draw.chance(0.3) else size for size in shape))
    return [c.data(given)]


@recipes.op("slice_like")
def _slice_like(c):
    shape = c.shape()
    like = [c.draw.int(min(size, 1), size) for size in shape] + [2]
    like = like[: len(shape) + c.draw.choice([0, 0, 0, 1, -1])] or [1]
    c.offer(**{"axes" if "axes" in c.op.attrs else "axis": tuple(c.draw.axes(len(shape)))})
    return [c.data(shape), c.data(like, 1)]


@recipes.op("gather_nd")
def _gather_nd(c):
    """Neither framework checks that an index is in range."""
    shape, count = c.draw.shape(1, 4, least=1), c.shape(1, 2)
    sizes = shape[: c.draw.int(1, len(shape))]
    return [c.data(shape), np.stack([c.indices(count, 0, n - 1) for n in sizes])]


def reshape_codes(c, shape):
    """0 copies a dim, -1 is what is left, -2 copies the rest, -3 joins two, and -4 splits one."""
    draw, rest, codes = c.draw, list(shape), []
    if all(shape) and draw.chance(0.3):
        return tuple(regrouped(c, shape))
    while rest:
        code = draw.choice([0, 1, -2, -3, -4] if len(rest) > 1 else [0, 1, -2, -4])
        size = rest[0]
        if code == -4:
            first = draw.choice([n for n in range(1, size + 1) if not size % n] or [1])
            codes += [-4, *draw.choice([(first, size // first), (-1, first), (first, -1)])]
        elif code == 1:
            # Both frameworks misplace a -1 that follows a -4, and beside a 0 it says nothing.
            is_free = all(shape) and not {-1, -4} & set(codes)
            codes.append(-1 if is_free and draw.chance() else size)
        else:
            codes.append(code)
        rest = rest[{-2: len(rest), -3: 2}.get(code, 1) :]
    return tuple(codes + [1] * (draw.chance(0.2) or not codes))


def regrouped(c, shape):
    """Another shape of as many elements."""
    sizes = [shape[axis] for axis in c.draw.permutation(len(shape))]
    cut = c.draw.int(0, len(sizes))
    return [math.prod(sizes[:cut]), *sizes[cut:]]


def joined(c, axis_name):
    """The inputs of a concatenation."""
    shape = list(c.shape())
    c.set(**{axis_name: c.axis(len(shape))})
    if len(shape) > 1:
        c.offer(**{axis_name: c[axis_name]})
    parts = []
    for _ in range(c.draw.int(1, 3)):
        sizes = [c.size() if n == c[axis_name] % len(shape) else s for n, s in enumerate(shape)]
        parts.append(c.data(sizes))
    return parts


def cut_points(c, size):
    return sorted({c.draw.int(1, size - 1) for _ in range(c.draw.int(1, 3))})


def statistics(c, shape, epsilon):
    """The inputs of a batch normalisation."""
    count = shape[c["axis"]]
    x = c.data(shape, huge=False)
    gamma, beta, mean, variance = (c.plain(count, place) for place in range(1, 5))
    variance = abs(variance) * c.draw.array((count,), bool).astype(variance.dtype)
    # Kernels may subtract the mean before they scale, or after.
    c.scale = 4 / math.sqrt(float(variance.min()) + epsilon)
    return [x, *map(Weight, (gamma, beta, mean, variance))]
