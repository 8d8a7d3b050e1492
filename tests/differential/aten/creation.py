"""Recipes for new tensors and plain numbers."""

import numpy as np

from differential.aten.calls import FLOATS, INTEGERS, Data, recipe

_NUMBERS = (*FLOATS, *INTEGERS)


@recipe(
    "eye fill full full_like new_full new_ones new_zeros ones ones_like scalar_tensor zeros zeros_like"
)
def _filled(c):
    value = c.draw.choice([1, 0, 2.5, 100, True])
    value = Data(np.asarray(value)) if c.op.endswith(".Tensor") else value
    sizes = {"size": c.draw.shape(), "n": c.draw.size(), "m": c.draw.size()}
    return {
        "self": c.data(c.draw.shape()),
        **sizes,
        **dict.fromkeys(("fill_value", "value", "s"), value),
    }


@recipe("empty empty_like empty_permuted empty_strided new_empty")
def _empty(c):
    c.compared = lambda results: [np.zeros_like(y) for y in results]
    shape = c.draw.shape()
    return {
        "self": c.data(shape),
        "size": shape,
        "stride": [1] * len(shape),
        "physical_layout": c.draw.permutation(len(shape)),
    }


@recipe("rand rand_like randn randn_like randperm", ("float32", "float64"))
def _random(c):
    """Compared by the deciles, or as a set."""
    c.scale, c.precision = 20, "float16"
    deciles = np.arange(0.1, 1, 0.1)
    c.compared = lambda ys: [
        np.sort(y) if y.ndim == 1 else np.quantile(y, deciles).astype(y.dtype) for y in ys
    ]
    return {"self": c.data([300, 200]), "size": [300, 200], "n": c.draw.size()}


@recipe("arange linspace", _NUMBERS)
def _range(c):
    start, step = c.draw.choice([0, 2, -3, 0.5]), c.draw.choice([1, 2, -1, -1.0, 0.25, 0.1])
    c.scale = 10
    return {
        "start": start,
        "end": c.draw.choice([5, 9, -4, 2.5, 0]),
        "step": step,
        "steps": c.draw.size(),
    }


@recipe("hamming_window hann_window", FLOATS)
def _window(c):
    c.scale = 2
    return {0: c.draw.size(), "alpha": 0.6, "beta": 0.3}


@recipe("_local_scalar_dense item")
def _item(c):
    return [c.data([1] * c.draw.int(0, 2))]


@recipe("_assert_async _assert_scalar _assert_tensor_metadata", ("bool",))
def _assert(c):
    return {0: c.data(()), "assert_msg": "holds", "dtype": "bool"}


_OPERATORS = "add and_ eq floordiv ge gt le lt mod mul ne neg or_ pos pow sub truediv"


@recipe(" ".join(f"_operator:{op}" for op in _OPERATORS.split()))
@recipe("math:ceil math:floor math:trunc")
@recipe("torch:_sym_sqrt torch:sym_float torch:sym_int torch:sym_max torch:sym_min")
def _on_numbers(c):
    numbers = [
        c.draw.choice([c.draw.int(-9, 9), c.draw.int(0, 9), c.draw.int(-9, 9) / 4]) for _ in "ab"
    ]
    return [abs(n) for n in numbers] if c.op.endswith("pow") else numbers


@recipe("torch:sym_ite torch:sym_not")
def _on_flags(c):
    return [c.draw.chance(), *c.draw.ints(2, -9, 9)]
