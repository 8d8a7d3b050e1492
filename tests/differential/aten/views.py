"""Recipes for views and shapes."""

import math

import numpy as np

from differential.aten.calls import ALL, FLOATS, INTEGERS, Data, recipe
from differential.draws import is_float


def _factors(c, count):
    sizes = []
    while count > 1 and len(sizes) < 3:
        sizes.append(c.draw.choice([n for n in range(1, count + 1) if count % n == 0]))
        count //= sizes[-1]
    return [*sizes, count]


@recipe("_unsafe_view reshape reshape_as unflatten view view_as")
def _reshape(c):
    shape = c.draw.shape(int(c.name == "unflatten"))
    axis = c.draw.axis(max(len(shape), 1))
    sizes = _factors(c, shape[axis] if c.name == "unflatten" else math.prod(shape))
    other = c.data(sizes)
    if c.draw.chance():
        sizes[c.draw.axis(len(sizes))] = -1
    dtype = c.draw.choice(INTEGERS)
    return {
        0: c.data(shape),
        "other": other,
        "dim": axis,
        "dtype": dtype,
        **dict.fromkeys(("size", "sizes", "shape"), sizes),
    }


@recipe("alpha_dropout dropout feature_alpha_dropout feature_dropout native_dropout", FLOATS)
def _dropout(c):
    return [c.data(c.draw.shape(least=1)), 0.3, False]


@recipe("flatten moveaxis movedim swapaxes swapdims transpose unbind unsqueeze sym_size")
def _two_axes(c):
    x = c.data(shape := c.draw.shape())
    return [x, *(c.draw.axis(max(len(shape), 1)) for _ in "ab")]


@recipe("flip squeeze")
def _some_axes(c):
    x = c.data(shape := c.draw.shape())
    # An open dim is not squeezed, with a warning.
    x.is_constant = c.name == "squeeze"
    return [x, c.draw.axes(max(len(shape), 1), 1)]


@recipe("rot90")
def _rot90(c):
    return [c.data(shape := c.draw.shape(2)), c.draw.int(-5, 5), c.draw.axes(len(shape), 2)[:2]]


@recipe("tril_indices triu_indices", ("int32", "int64"))
def _triangle(c):
    return [c.draw.size(1), c.draw.size(1), c.draw.int(-3, 3)]


@recipe("rrelu", FLOATS)
def _rrelu(c):
    return [c.data(c.draw.shape()), 0.1, 0.4, False]


@recipe("t")
def _matrix(c):
    return [c.data(c.draw.shape(0, 2))]


@recipe("permute")
def _permute(c):
    return [c.data(shape := c.draw.shape()), c.draw.permutation(len(shape))]


@recipe("broadcast_tensors broadcast_to copy expand expand_as")
def _expand(c):
    shape = c.draw.shape()
    x, whole = c.data(c.draw.broadcastable(shape)), c.data(shape, c.draw.choice(ALL))
    sizes = [
        -1 if n >= len(shape) - x.array.ndim and c.draw.chance(0.2) else size
        for n, size in enumerate(shape)
    ]
    if c.name == "copy":
        return [c.data(shape, c.draw.choice([c.dtype, *FLOATS])), x]
    return {"self": x, "size": sizes, "other": whole, "tensors": [x, whole]}


@recipe("narrow select select_scatter slice slice_scatter")
def _slice(c):
    x = c.data(shape := c.draw.shape(1))
    axis, step = c.draw.axis(len(shape)), c.draw.choice([1, 1, 2, 3])
    start, end = (c.draw.choice([None, c.draw.int(-7, 7), c.draw.int(-3, 3)]) for _ in "ab")
    end, index = (
        c.draw.choice([end, end, 2**63 - 1]),
        c.draw.int(-shape[axis], max(shape[axis] - 1, 0)),
    )
    part = list(shape)
    part[axis] = len(range(shape[axis])[start:end:step])
    if c.name.startswith("select"):
        del part[axis]
    start = index if c.name == "narrow" else start
    return {
        0: x,
        "src": c.data(part),
        "dim": axis,
        "start": start,
        "end": end,
        "step": step,
        "index": index,
        "length": c.draw.int(0, 2),
    }


@recipe(
    "chunk split split_with_sizes tensor_split unsafe_chunk unsafe_split unsafe_split_with_sizes"
)
def _split(c):
    x = c.data(shape := c.draw.shape(1))
    axis = c.draw.axis(len(shape))
    cuts = sorted(c.draw.ints(c.draw.int(0, 3), 0, shape[axis]))
    sizes = cuts if "indices" in c.op else np.diff([0, *cuts, shape[axis]]).tolist()
    return [x, sizes if list(c.schema.parameters.values())[1].is_list else c.draw.int(1, 4), axis]


@recipe("diag diag_embed diagonal diagonal_scatter linalg_diagonal tril triu")
def _diagonal(c):
    x = c.data(shape := c.draw.shape(1, 2 if c.name == "diag" else 4))
    offset, rank = c.draw.int(-3, 3), max(2, len(shape) + (c.name == "diag_embed"))
    first, second = c.draw.axes(rank, 2)[:2]
    part = x.array.diagonal(offset, first, second).shape if rank == len(shape) else ()
    return {
        0: x,
        "src": c.data(part),
        "offset": offset,
        "diagonal": offset,
        "dim1": first,
        "dim2": second,
    }


@recipe("unfold")
def _unfold(c):
    return [
        c.data(shape := c.draw.shape()),
        c.draw.axis(max(len(shape), 1)),
        c.draw.int(0, 3),
        c.draw.int(1, 3),
    ]


@recipe("cat concat concatenate hstack stack vstack")
def _join(c):
    shape = list(c.draw.shape(1))
    axis, parts = c.draw.axis(len(shape)), []
    for _ in range(c.draw.int(1, 3)):
        shape[axis] = c.draw.size() if "stack" not in c.name else shape[axis]
        parts.append(c.data(shape, c.draw.choice([c.dtype, c.dtype, c.draw.choice(ALL)])))
    if "cat" in c.name and c.draw.chance(0.2):
        parts.insert(0, Data(c.data([0]).array, is_constant=True))
    return [parts, axis]


@recipe("meshgrid")
def _meshgrid(c):
    return {
        0: [c.data(c.draw.shape(0, 1)) for _ in range(c.draw.int(1, 3))],
        "indexing": c.draw.choice(["ij", "xy"]),
    }


@recipe("repeat roll tile")
def _repeat(c):
    x = c.data(shape := c.draw.shape())
    dims = c.draw.axes(len(shape))
    counts = c.draw.ints(c.draw.int(0, 4), 0 if c.draw.kind == "empty" else 1, 3)
    return [x, c.draw.ints(max(len(dims), 1), -7, 7), dims] if c.name == "roll" else [x, counts]


@recipe("repeat_interleave")
def _repeat_interleave(c):
    x = c.data(shape := c.draw.shape(1))
    axis = c.draw.choice([None, c.draw.axis(len(shape))])
    counts = c.indices([c.draw.choice([1, x.array.size if axis is None else shape[axis]])], 4)
    return {
        "self": x,
        "repeats": c.draw.int(0, 3) if "int" in c.op.partition(".")[2] else counts,
        "dim": axis,
    }


@recipe(
    """constant_pad_nd pad reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d
    replication_pad2d replication_pad3d"""
)
def _pad(c):
    count = int(c.name[-2]) if c.name[-2].isdigit() else c.draw.int(1, 3)
    x = c.data(c.draw.shape(count + 1, count + 2, least=c.draw.choice([0, 2, 3])))
    mode = c.draw.choice(["constant", "reflect", "replicate", "circular"])
    value = c.draw.choice([0, 1.0]) if mode == "constant" or c.name != "pad" else None
    return {
        0: x,
        1: c.draw.ints(2 * count, c.draw.choice([0, 0, -1]), 2),
        "mode": mode,
        "value": value,
    }


@recipe("channel_shuffle pixel_shuffle pixel_unshuffle")
def _shuffle(c):
    factor, shape = c.draw.int(1, 3), list(c.draw.shape(3, 5, least=1))
    for axis in {"channel_shuffle": [1], "pixel_shuffle": [-3, -3]}.get(c.name, [-2, -1]):
        shape[axis] *= factor
    return [c.data(shape), factor]


@recipe("_to_copy to type_as")
def _convert(c):
    """A float beyond an integer type's range has no defined result."""
    x, dtype = c.data(c.draw.shape()), c.draw.choice(ALL)
    if is_float(x.array.dtype) and "int" in dtype:
        x.array = np.asarray(np.nan_to_num(abs(x.array.astype("float64"))).clip(0, 120)).astype(
            x.array.dtype
        )
    return {0: x, "dtype": dtype, "other": c.data((), dtype)}
