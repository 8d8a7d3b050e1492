"""Recipes for reductions."""

import math

from differential.aten.calls import FLOATS, INTEGERS, Data, recipe
from differential.draws import is_float


def _dims(c, rank):
    each = c.schema.parameters.get("dim")
    if each is None or (each.allows_none and c.draw.chance(0.2)):
        return None
    return c.draw.axes(max(rank, 1)) if each.is_list else c.draw.axis(max(rank, 1))


@recipe("all amax amin aminmax any argmax argmin argsort count_nonzero max min sort")
def _selection(c):
    x = c.data(shape := c.draw.shape())
    if c.op in ("argsort", "sort"):
        # Only a stable sort has a defined order of equal elements.
        x = Data(c.draw.random.permutation(x.array.size).reshape(shape).astype("float32"))
    return {
        0: x,
        "dim": _dims(c, len(shape)),
        "other": c.data(c.draw.broadcastable(shape)),
        "stable": True,
    }


@recipe("cumsum logsumexp mean nansum sum trace")
@recipe("linalg_norm linalg_vector_norm norm std std_mean var var_mean", FLOATS)
def _reduction(c):
    x = c.terms(shape := c.draw.shape(2, 2) if c.name == "trace" else c.draw.shape())
    order = c.draw.choice([2, 2, 1, 0, 3, 0.5, math.inf, -math.inf])
    order = "fro" if c.op.endswith("ord_str") else order
    correction = c.draw.choice([None, 0, 1, 2, 0.5])
    is_kept = is_float(x.array.dtype) or c.name not in ("cumsum", "nansum", "sum")
    dtype = c.draw.choice([None, c.draw.choice(FLOATS if is_kept else INTEGERS)])
    return {
        0: x,
        "dim": _dims(c, len(shape)),
        "ord": order,
        "p": order,
        "correction": correction,
        "dtype": dtype,
    }


@recipe("cumprod prod")
def _product(c):
    x = c.indices(shape := c.draw.shape(0, 2), 3, True)
    return {0: Data(x.array.astype(c.data(()).array.dtype)), "dim": _dims(c, len(shape))}


@recipe("topk")
def _topk(c):
    """Which of equal elements torch takes is not defined."""
    shape = c.draw.shape(1)
    axis, x = c.draw.axis(len(shape)), c.data(shape)
    if c.draw.chance():
        x = Data(c.draw.random.permutation(math.prod(shape)).reshape(shape).astype("float32"))
    else:
        c.count = 1
    return {0: x, 1: c.draw.int(0, shape[axis]), 2: axis, "sorted": True}


@recipe("diff")
def _diff(c):
    x = c.terms(shape := c.draw.shape(1))
    return [x, c.draw.int(0, 3), c.draw.axis(len(shape)), *(c.draw.choice([None, x]) for _ in "ab")]
