"""Drawn nodes of SameDiff's operators.

Its arguments are positional, so an op's definition says little more than how many inputs it has.
A recipe gives the rest. An op without one gets floats of one shape.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from differential.draws import is_float
from differential.verdicts import magnitude
from sdgraph.fb.dtypes import ELEMENT_OF_DTYPE
from sdgraph.frameworks.samediff.ops import OPS

FLOATS = ("float32", "float32", "float64", "float16")
# Java does not load the other unsigned types and bfloat16 as it saves them.
NUMBERS = (*FLOATS, "int32", "int64", "int64", "int8", "int16", "uint8")
DTYPES = (*NUMBERS, "bool")
ALL_AXES = 2**31 - 1
RECIPES = {}


@dataclass
class Call:
    inputs: list
    ints: list = ()
    floats: list = ()
    bools: list = ()
    # Other slots, and the properties that Java needs to load the node.
    attrs: dict = field(default_factory=dict)
    # Of the results. It is the first input's unless given.
    dtype: str | None = None
    outputs: int = 1
    # The inputs from this place on are axes, shapes or bounds, which are mostly constants.
    data_count: int = 99
    # The size of the terms that can cancel.
    scale: float = 0.0
    # Other lists of inputs that mean the same, and take SameDiff down another path.
    variants: list = ()
    may_be_open: bool = True


def recipe(names):
    def register(function):
        RECIPES.update(dict.fromkeys(names.split(), function))
        return function

    return register


def drawn_call(op, draw):
    return RECIPES.get(op, _generic)(op, draw)


def _generic(op, draw):
    shape, dtype = draw.shape(), draw.choice(NUMBERS if draw.chance(0.3) else FLOATS)
    count = sum(arg.least for arg in OPS[op].inputs) if op in OPS else 1
    return Call([draw.array(shape, dtype) for _ in range(count)])


def _indices(draw, numbers):
    return np.array(numbers, draw.choice(["int32", "int64"]))


def _listed(draw, x, numbers, **more):
    """The numbers are among the integers, or they are a second input."""
    if draw.chance():
        return Call([x], numbers, **more)
    return Call([x, _indices(draw, numbers)], data_count=1, **more)


def _any(draw, lowest_rank=0, least=0):
    return draw.array(draw.shape(lowest_rank, least=least), draw.choice(DTYPES))


@recipe("identity")
def _identity(op, draw):
    return Call([_any(draw)])


@recipe("identity_n")
def _identity_n(op, draw):
    dtype, count = draw.choice(DTYPES), draw.int(1, 3)
    return Call([draw.array(draw.shape(), dtype) for _ in range(count)], outputs=count)


@recipe(" ".join(name for name, op in OPS.items() if "scalar" in op.attrs))
def _with_scalar(op, draw):
    x = draw.array(draw.shape(), draw.choice(NUMBERS))
    scalar = draw.choice([0, 0, 1, 2, 3, 7] + [0.5, -1, 0.01, -2.5] * is_float(x.dtype))
    if not is_float(x.dtype):
        x, scalar = _safe_integers(op, x, np.array(scalar, x.dtype))
    return Call([x], attrs={"scalar": np.array(scalar, x.dtype)}, dtype=OPS[op].outputs[0].type)


def _safe_integers(op, x, y):
    if op.lower() == "pow":
        # It goes through a float, and C leaves open what becomes of one that is out of range.
        return np.asarray(x % 5), np.asarray(y % 4)
    if op.startswith("rdiv"):
        return _safe_integers("div", y, x)[::-1]
    if "div" in op:
        # The processor traps on these, and takes the JVM with it.
        return x, np.where((y == 0) | (y.astype(int) == -1), y.dtype.type(3), y)
    return x, y


@recipe("elu")
def _elu(op, draw):
    x = draw.array(draw.shape(), draw.choice(FLOATS))
    return Call([x], floats=draw.choice([[], [1], [0.3], [-2], [0]]))


@recipe("add subtract multiply divide realdiv maximum minimum Pow")
@recipe("equals not_equals less less_equal greater greater_equal")
def _pairwise(op, draw):
    is_test = op in OPS and OPS[op].outputs[0].type == "bool"
    shape, dtype = draw.shape(), draw.choice(DTYPES if is_test else NUMBERS)
    shapes = [draw.broadcastable(shape) if draw.chance() else shape for _ in range(2)]
    x, y = draw.array(shapes[0], dtype), draw.array(shapes[1], dtype)
    if is_test and draw.chance(0.3):
        y = np.where(draw.array(x.shape, bool), x, draw.array(x.shape, dtype))
    if not is_float(dtype):
        x, y = _safe_integers(op, x, y)
    if not is_test and draw.chance(0.1):
        y = draw.array(y.shape, draw.choice(FLOATS))
    call = Call([x, y], dtype="bool" if is_test else _wider(x, y), may_be_open=_has_one_rank(x, y))
    if op in ("maximum", "minimum"):
        # Whether a NaN is kept depends on the order of the operands, and on their shapes.
        whole = np.broadcast_arrays(x.astype(call.dtype), y.astype(call.dtype))
        call.variants = [whole, whole[::-1]]
    return call


def _has_one_rank(x, y):
    """A matrix and a vector give a vector only if the matrix is 1x1, so open dims leave it open."""
    return (1, 1) not in (x.shape, y.shape) or x.ndim + y.ndim != 3


def _wider(*arrays):
    return max((a.dtype for a in arrays), key=lambda dtype: (is_float(dtype), dtype.itemsize)).name


@recipe("boolean_and boolean_or boolean_not")
def _logic(op, draw):
    shape = draw.shape()
    shapes = [shape, draw.broadcastable(shape)][: 1 if op == "boolean_not" else 2]
    inputs = [draw.array(each, bool) for each in shapes]
    return Call(inputs, may_be_open=_has_one_rank(inputs[0], inputs[-1]))


@recipe("select")
def _select(op, draw):
    x = _any(draw)
    condition = draw.array(x.shape[:1] if draw.chance(0.3) else x.shape, bool)
    return Call([condition, x, draw.array(x.shape, x.dtype)], dtype=x.dtype.name)


@recipe("cast")
def _cast(op, draw):
    x, dtype = _any(draw), np.dtype(draw.choice(DTYPES))
    if is_float(x.dtype) and dtype.kind in "iu":
        # C leaves open what becomes of a float that is out of range.
        info, wide = np.iinfo(dtype), x.astype(float)
        x = np.where((wide > info.min) & (wide < info.max), x, x.dtype.type(2.5))
    codes = {element.name: code for code, element in ELEMENT_OF_DTYPE.items()}
    return Call([x], [codes[dtype.name]], dtype=dtype.name)


@recipe("ClipByValue clipbyvalue")
def _clip(op, draw):
    x = draw.array(draw.shape(), draw.choice(NUMBERS))
    low = draw.choice([0, 1, 2.5] + [-1.5, -100] * (x.dtype != np.uint8))
    bounds = [low, low + draw.choice([1, 2.5, 100])]
    if draw.chance():
        return Call([x], floats=bounds)
    return Call([x, *(np.array(bound).astype(x.dtype) for bound in bounds)], floats=bounds)


@recipe("linspace lin_space")
def _linspace(op, draw):
    dtype = draw.choice(FLOATS)
    ends = [np.array(draw.int(-40, 40) / 4, dtype) for _ in range(2)]
    count = _indices(draw, draw.size(1))
    return Call([*ends, count], data_count=0, scale=magnitude(*ends))


@recipe("range")
def _range(op, draw):
    dtype = np.dtype(draw.choice(["int32", "int64", "float32", "float64"]))
    start, delta = draw.int(-9, 9), draw.choice([1, 1, 2, 3, -1, -2, -3])
    bounds = np.array([start, start + np.sign(delta) * draw.int(0, 9), delta], dtype)
    if is_float(dtype):
        bounds /= draw.choice([1, 2, 4])
    elif draw.kind == "huge":
        bounds[:2] += np.iinfo(dtype).max // 2
    return Call(list(map(np.asarray, bounds)))


def _along_axes(draw, x, axes, **more):
    """Java saves the axes as `dimensions`. An input overrides them."""
    keeps = draw.chance()
    attrs = {"dimensions": axes, "keepDims": keeps}
    if draw.chance(0.3):
        return Call([x, _indices(draw, axes)], bools=[keeps], attrs=attrs, data_count=1, **more)
    if keeps:
        # Axes that are negative or out of order would make the kernel read stray memory here.
        attrs["dimensions"] = sorted(axis + x.ndim * (axis < 0) for axis in axes)
    return Call([x], bools=[keeps], attrs=attrs, **more)


@recipe("reduce_mean reduce_sum reduce_max reduce_min reduce_prod all")
def _reduction(op, draw):
    dtype, is_sum = draw.choice(DTYPES if op == "all" else NUMBERS), op[-3:] in ("ean", "sum")
    # Whether a maximum keeps a NaN depends on where the NaN lies.
    is_extreme = op in ("reduce_max", "reduce_min")
    # Among integers it is at least minus the largest one, unless there is only one to choose from.
    is_search = op == "reduce_max" and not is_float(dtype)
    x = draw.array(draw.shape(least=int(is_search)), dtype, huge=is_extreme, nan=not is_extreme)
    axes = draw.axes(x.ndim) if x.ndim and draw.chance(0.8) else [ALL_AXES]
    if is_search:
        x = np.asarray(np.maximum(x, -np.array(np.iinfo(x.dtype).max, x.dtype)))
    call = _along_axes(draw, x, axes, scale=is_sum * magnitude(x) * math.sqrt(x.size))
    if op == "reduce_mean" and not is_float(dtype):
        # Over some axes a sum of integers wraps around, and over all of them it is taken in floats.
        floats = x.astype(np.float32)
        call.variants, call.scale = [[floats, *call.inputs[1:]]], magnitude(floats)
    return call


@recipe("argmax argmin")
def _arg(op, draw):
    # Whether a NaN wins depends on where it lies.
    x = draw.array(draw.shape(1, least=1), draw.choice(NUMBERS), nan=False)
    axes = [draw.axis(x.ndim)] if draw.chance(0.8) else draw.axes(x.ndim)
    call = _along_axes(draw, x, axes, dtype="int64")
    call.ints = axes * (len(call.inputs) == 1)
    return call


@recipe("shape_of")
def _shape_of(op, draw):
    dtype, ints = draw.choice([("int64", []), ("int64", [10]), ("int32", [9])])
    return Call([_any(draw)], ints, dtype=dtype)


@recipe("reshape")
def _reshape(op, draw):
    x = _any(draw)
    dims = [x.shape[axis] for axis in draw.permutation(x.ndim)] + [1] * draw.int(not x.ndim, 1)
    cut = draw.int(1, len(dims))
    dims = [math.prod(dims[:cut]), *dims[cut:]]
    if draw.chance():
        dims[draw.axis(len(dims))] = -1
    order = draw.choice([[], [-ord("c")], [-ord("c")], [-ord("f")]])
    if draw.chance():
        return Call([x], order + dims)
    return Call([x, _indices(draw, dims)], order, data_count=1)


@recipe("permute transpose")
def _permute(op, draw):
    x = _any(draw, 1)
    return Call([x]) if draw.chance(0.2) else _listed(draw, x, draw.permutation(x.ndim))


@recipe("expand_dims")
def _expand_dims(op, draw):
    x = _any(draw)
    # A 1x1 matrix alone keeps its rank, so open dims leave the result's rank open.
    return _listed(draw, x, [draw.axis(x.ndim + 1)], may_be_open=x.shape != (1, 1))


@recipe("squeeze")
def _squeeze(op, draw):
    shape = [1 if draw.chance() else size for size in draw.shape(1, least=1)]
    x = draw.array(shape, draw.choice(DTYPES))
    return _listed(draw, x, draw.axes(x.ndim))


@recipe("concat")
def _concat(op, draw):
    x = _any(draw)
    axis = draw.axis(max(1, x.ndim))
    shapes = [
        [draw.size() if n == axis % x.ndim else size for n, size in enumerate(x.shape)]
        for _ in range(draw.int(0, 3))
    ]
    parts = [x, *(draw.array(shape, x.dtype) for shape in shapes)]
    if draw.chance(0.7):
        return Call(parts, [axis])
    attrs = {"isDynamicAxis": True}
    return Call([*parts, _indices(draw, axis)], bools=[True], attrs=attrs, data_count=len(parts))


@recipe("stack")
def _stack(op, draw):
    x = _any(draw)
    parts = [x, *(draw.array(x.shape, x.dtype) for _ in range(draw.int(0, 2)))]
    return Call(parts, [draw.axis(x.ndim + 1)] * draw.chance(0.8))


@recipe("unstack")
def _unstack(op, draw):
    x = _any(draw, 1, least=1)
    axis = draw.axis(x.ndim)
    return Call([x], [axis], attrs={"num": x.shape[axis]}, outputs=x.shape[axis])


@recipe("split split_v")
def _split(op, draw):
    shape, count = list(draw.shape(1)), draw.int(1, 3)
    sizes = [draw.size()] * count if op == "split" else [draw.size() for _ in range(count)]
    axis = draw.axis(len(shape))
    shape[axis] = sum(sizes)
    x, attrs = draw.array(shape, draw.choice(NUMBERS)), {"numSplit": count, "splitDim": axis}
    inputs, ints = ([x], [count]) if op == "split" else ([x, _indices(draw, sizes)], [])
    if draw.chance():
        ints.append(axis)
    else:
        inputs.append(_indices(draw, axis))
    return Call(inputs, ints, attrs=attrs, outputs=count, data_count=1)


@recipe("gather")
def _gather(op, draw):
    x = draw.array(draw.shape(1, 3, least=1), draw.choice(NUMBERS))
    axis = draw.axis(x.ndim)
    # Into a vector, a matrix of indices corrupts memory, and so do several among the integers.
    shape = draw.shape(0, 1 if x.ndim == 1 else 2)
    places = _indices(draw, draw.random.integers(0, x.shape[axis], shape))
    listed = places.ravel().tolist()[: 1 if x.ndim == 1 else None] or [0]
    return draw.choice(
        [
            Call([x, places], [axis]),
            Call([x, places, _indices(draw, axis)], data_count=2),
            Call([x], [axis, *listed]),
        ]
    )


@recipe("strided_slice stridedslice")
def _strided_slice(op, draw):
    """Only the slices for which the kernel stays within its arrays.

    It leaves them going backwards, to a negative end, by steps on an axis that shrinks, and where
    the result is empty. An ellipsis over several axes overwrites the bounds that follow it.
    """
    x = _any(draw, 1, least=1)
    kinds = [draw.choice(["range", "range", "range", "shrink"]) for _ in x.shape]
    entries = [(kind, *_bounds(draw, kind, n)) for kind, n in zip(kinds, x.shape, strict=True)]
    if draw.chance(0.3):
        entries = entries[: draw.int(1, x.ndim)]
    if draw.chance(0.2):
        entries[draw.axis(len(entries))] = ("ellipsis", 0, 0, 1)
        entries += [("range", None, None, 1)] * (x.ndim - len(entries))
    if draw.chance(0.2):
        entries.insert(draw.int(0, len(entries)), ("new", 0, 0, 1))
    kinds, begin, end, strides = zip(*entries, strict=True)
    masks = [
        sum(1 << place for place, item in enumerate(items) if item == wanted)
        for items, wanted in zip(
            (begin, kinds, end, kinds, kinds),
            (None, "ellipsis", None, "new", "shrink"),
            strict=True,
        )
    ]
    begin, end = ([bound or 0 for bound in bounds] for bounds in (begin, end))
    if draw.chance():
        return Call([x], [*masks, *begin, *end, *strides])
    return Call([x, *_indices(draw, [begin, end, strides])], masks, data_count=1)


def _bounds(draw, kind, size):
    """A start, a stop and a step that take something. None is a bound that its mask leaves out."""
    first = draw.int(0, size - 1)
    start, stop = first - size * draw.chance(), draw.int(first + 1, size + 1)
    if kind == "shrink":
        return start, start + 1, 1
    return *(None if draw.chance(0.25) else n for n in (start, stop)), draw.choice([1, 1, 2, 3])


@recipe("slice")
def _slice(op, draw):
    x = _any(draw, 1, least=1)
    begin = [draw.int(0, size - 1) for size in x.shape]
    sizes = [
        draw.int(draw.kind != "empty", size - at) if draw.chance(0.7) else -1
        for size, at in zip(x.shape, begin, strict=True)
    ]
    if draw.chance():
        return Call([x], begin + sizes)
    return Call([x, *_indices(draw, [begin, sizes])], data_count=1)


@recipe("pad")
def _pad(op, draw):
    x, mode = _any(draw, 1, least=1), draw.int(0, 2)
    pairs = _indices(draw, [draw.ints(2, 0, (3, size - 1, size)[mode]) for size in x.shape])
    if draw.chance():
        return Call([x, pairs, draw.array((), x.dtype)], [mode], data_count=1)
    return Call([x, pairs], [mode], draw.choice([[], [0], [2.5]]), data_count=1)


@recipe("tile")
def _tile(op, draw):
    x = _any(draw, 1)
    return _listed(draw, x, draw.ints(x.ndim, 1, 3))


@recipe("broadcast_to")
def _broadcast_to(op, draw):
    shape = draw.shape(1)
    x = draw.array(draw.broadcastable(shape), draw.choice(DTYPES))
    return Call([x, _indices(draw, shape)], data_count=1)
