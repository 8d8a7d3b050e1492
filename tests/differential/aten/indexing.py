"""Recipes for indexing."""

import math

import numpy as np

from differential.aten.calls import FLOATS, INTEGERS, Data, recipe

_NUMBERS = (*FLOATS, *INTEGERS)


@recipe("_unsafe_index _unsafe_index_put index index_put")
def _index(c):
    shape, common = c.draw.shape(1, least=1), c.draw.shape(0, 2)
    indices, axis, accumulates = [], 0, c.draw.chance()
    while axis < len(shape) and (not any(indices) or c.draw.chance(0.7)):
        kind = c.draw.choice(["skip", "numbers", "numbers", "mask"])
        width = c.draw.int(1, len(shape) - axis) if kind == "mask" else 1
        numbers = c.indices(
            c.draw.broadcastable(common), shape[axis], True, c.draw.choice(["int64", "int32"])
        )
        indices.append(
            {"numbers": numbers, "mask": c.data(shape[axis : axis + width], "bool")}.get(kind)
        )
        axis += width
    key = tuple(slice(None) if each is None else each.array for each in indices)
    try:
        places = np.arange(math.prod(shape)).reshape(shape)[key]
    except IndexError:
        places = np.zeros(())
    # Which of several values for one place wins is not defined.
    is_unique = accumulates or len(np.unique(places)) == places.size
    values = c.terms(
        c.draw.broadcastable(np.shape(places)) if is_unique and c.draw.chance(0.8) else ()
    )
    return [c.terms(shape), indices if any(indices) else [Data(np.array([0]))], values, accumulates]


@recipe("gather scatter scatter_add scatter_reduce take take_along_dim")
def _scatter(c):
    shape = c.draw.shape(least=1)
    axis, part = (
        c.draw.axis(max(len(shape), 1)),
        [c.draw.int(c.draw.kind != "empty", n) for n in shape],
    )
    index = c.indices(shape if c.name == "take_along_dim" else part, (shape or [1])[axis])
    if c.name == "scatter" and "reduce" not in c.op and shape:
        index = Data(np.argsort(c.draw.random.random(part), axis))
    ways = (
        ["sum", "prod", "mean", "amax", "amin"]
        if c.name == "scatter_reduce"
        else ["add", "multiply"]
    )
    how = c.draw.choice(ways)
    make = c.data if how in ("amax", "amin") else c.terms
    return {
        0: make(shape),
        "dim": axis,
        "index": index,
        "indices": index,
        "src": make(shape),
        "value": 2,
        "reduce": how,
    }


@recipe("index_add index_copy index_fill index_select")
def _index_along(c):
    shape = c.draw.shape(1, least=1)
    axis = c.draw.axis(len(shape))
    index = Data(np.array(c.draw.permutation(shape[axis])[: c.draw.size()], "int64"))
    index = index if c.name == "index_copy" else c.indices(index.array.shape, shape[axis])
    source = c.terms(np.take(np.empty(shape), index.array, axis).shape)
    return {
        0: c.terms(shape),
        1: axis,
        2: index,
        "source": source,
        "value": c.terms(()),
        "alpha": c.draw.int(1, 2),
    }


@recipe("embedding")
def _embedding(c):
    table = c.data(shape := c.draw.shape(2, 2, least=1))
    return [
        table,
        c.indices(c.draw.shape(0, 3), shape[0], dtype=c.draw.choice(["int32", "int64"])),
        c.draw.int(-1, 0),
    ]


@recipe("_embedding_bag _embedding_bag_forward_only embedding_bag", FLOATS)
def _embedding_bag(c):
    table, count, mode = (
        c.terms(shape := c.draw.shape(2, 2, least=1)),
        c.draw.size(1),
        c.draw.int(0, 2),
    )
    has_last, c.count = c.draw.chance(), 1
    offsets = Data(
        np.array([0, *sorted(c.draw.ints(c.draw.int(0, 3), 0, count)), *[count] * has_last])
    )
    weights = c.terms([count]) if not mode and c.draw.chance() else None
    return [
        table,
        c.indices([count], shape[0]),
        offsets,
        False,
        mode,
        False,
        weights,
        has_last,
        c.draw.int(-1, 0),
    ]


@recipe("one_hot")
def _one_hot(c):
    return [c.indices(c.draw.shape(0, 3), 4), c.draw.choice([-1, 4, 6])]


@recipe("isin", _NUMBERS)
def _isin(c):
    return {0: c.data(c.draw.shape(0, 3)), 1: c.data(c.draw.shape(0, 2)), "assume_unique": False}


@recipe("bucketize searchsorted", _NUMBERS)
def _search(c):
    front = c.draw.shape(0, 2 * (c.op == "searchsorted.Tensor"))
    rows = Data(np.sort(c.data([*front, c.draw.size(1)], nan=False).array))
    return {"self": c.data([*front, c.draw.size()]), "sorted_sequence": rows, "boundaries": rows}
