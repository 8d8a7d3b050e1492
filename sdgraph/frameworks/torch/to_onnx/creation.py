"""New tensors, and conversions of dtype."""

import math
from collections.abc import Callable

from sdgraph.core.elements import ELEMENTS, Element
from sdgraph.frameworks.torch.to_onnx.operands import (
    FLOAT32,
    FLOAT64,
    Number,
    Operand,
    Size,
    as_scalar,
    as_tensor,
    result_type,
)
from sdgraph.frameworks.torch.to_onnx.table import Table
from sdgraph.frameworks.torch.to_onnx.views import Sizes
from sdgraph.ops.onnx_types import type_code
from sdgraph.translation.builder import INT64, Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import require
from sdgraph.translation.vocabulary.complex_numbers import from_parts
from sdgraph.translation.vocabulary.indexing import diagonal_offsets

rules = Table()
DType = str | None


@rules.op("_to_copy to.device to.dtype to.dtype_layout")
def _to(b: Builder, x: Ref, *, dtype: DType) -> Ref:
    if dtype and "complex" in dtype:
        real = FLOAT32 if dtype == "complex64" else FLOAT64
        return from_parts(
            *(b.cast(part, real) for part in x.parts or (x, b.fill(b.Shape(x), 0, x)))
        )
    return b.cast(x, dtype or x)


rules.op("to.other type_as")(lambda b, x, other: b.cast(x, other))


@rules.op("full", is_dynamic=True)
def _full(b: Builder, sizes: Sizes, value: Operand, *, dtype: DType | Element) -> Ref:
    return b.fill(b.vector(sizes), as_tensor(b, value, dtype or result_type([value])))


@rules.op("new_full", is_dynamic=True)
def _new_full(b: Builder, x: Ref, sizes: Sizes, value: Number, *, dtype: DType) -> Ref:
    return _full(b, sizes, value, dtype=dtype or x.element)


@rules.op("fill full_like", is_dynamic=True)
def _full_like(b: Builder, x: Ref, value: Operand, *, dtype: DType = None) -> Ref:
    return _full(b, [b.Shape(x)], value, dtype=dtype or x.element)


def _register_filled(value: float, plain: str, new: str, like: str) -> None:
    rules.op(plain, is_dynamic=True)(lambda b, sizes, *, dtype: _full(b, sizes, value, dtype=dtype))
    rules.op(new, is_dynamic=True)(lambda b, x, n, *, dtype: _new_full(b, x, n, value, dtype=dtype))
    rules.op(like)(lambda b, x, *, dtype=None: _full_like(b, x, value, dtype=dtype))


# The elements of an empty tensor may be anything.
_register_filled(0.0, "empty zeros", "new_empty new_zeros", "empty_like zero zeros_like")
_register_filled(1.0, "ones", "new_ones", "ones_like")


@rules.op("empty_permuted empty_strided", is_dynamic=True)
def _empty_strided(b: Builder, sizes: Sizes, _: Sizes, *, dtype: DType) -> Ref:
    return _full(b, sizes, 0.0, dtype=dtype)


@rules.op("scalar_tensor", is_dynamic=True)
def _scalar_tensor(b: Builder, value: Number, *, dtype: DType) -> Ref:
    return as_tensor(b, value, dtype or FLOAT32)


@rules.op("arange", is_dynamic=True)
def _arange(b: Builder, *numbers: Number, dtype: DType) -> Ref:
    start, end, step = (0, *numbers, 1) if len(numbers) == 1 else (*numbers, 1)[:3]
    own = result_type([start, end, step])
    element = ELEMENTS[dtype] if dtype else FLOAT32 if own is FLOAT32 else INT64
    wide = FLOAT64 if own is FLOAT32 else INT64
    if own is FLOAT32 and "float" not in element.name:
        scalars = (as_scalar(b, number) for number in numbers)
        is_whole = all(
            not n.is_float or (n.tensor and n.value.item().is_integer()) for n in scalars
        )
        require(is_whole, "it counts integers by fractions")
    return b.cast(b.Range(*(as_tensor(b, number, wide) for number in (start, end, step))), element)


@rules.op("linspace.default", is_dynamic=True)
def _linspace(b: Builder, start: Number, end: Number, count: int, *, dtype: DType) -> Ref:
    require("float" in (dtype or "float"), "its steps are rounded to integers")
    first, last = (b.cast(as_tensor(b, n, dtype or FLOAT32), FLOAT64) for n in (start, end))
    share = b.Div(b.cast(b.count_to(b.ints([count])), FLOAT64), max(count - 1, 1))
    return b.cast(b.Add(b.Mul(first, b.Sub(1, share)), b.Mul(last, share)), dtype or FLOAT32)


@rules.op("eye", is_dynamic=True)
def _eye(b: Builder, rows: Size, columns: Size | None = None, *, dtype: DType) -> Ref:
    sizes = b.vector([rows]), b.vector([rows if columns is None else columns])
    return b.cast(b.Equal(diagonal_offsets(b, *sizes), 0), dtype or FLOAT32)


@rules.op("hamming_window")
def _hamming_window(
    b: Builder,
    size: int,
    is_periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    *,
    dtype: DType,
) -> Ref:
    if size == 1:
        return b.const([1], dtype or FLOAT32)
    angles = b.Mul(
        b.cast(b.ints(range(size)), FLOAT64), 2 * math.pi / max(1, size - (not is_periodic))
    )
    return b.cast(b.Sub(alpha, b.Mul(b.Cos(angles), beta)), dtype or FLOAT32)


@rules.op("hann_window")
def _hann_window(b: Builder, size: int, is_periodic: bool = True, *, dtype: DType) -> Ref:
    return _hamming_window(b, size, is_periodic, 0.5, 0.5, dtype=dtype)


def _random(b: Builder, op: str, shape: Ref, dtype: DType | Element) -> Ref:
    b.warn("its random numbers have torch's distribution, but are not torch's numbers")
    numbers = b.add(op, [b.fill(shape, 0, FLOAT32)], {"dtype": type_code(FLOAT32)})[0]
    return b.cast(numbers, dtype or FLOAT32)


def _register_random(name: str, op: str) -> None:
    rules.op(f"{name}.default", is_dynamic=True)(
        lambda b, sizes, *, dtype: _random(b, op, b.vector(sizes), dtype)
    )
    rules.op(f"{name}_like.default")(
        lambda b, x, *, dtype: _random(b, op, b.Shape(x), dtype or x.element)
    )


_register_random("rand", "RandomUniformLike")
_register_random("randn", "RandomNormalLike")


@rules.op("randperm.default", is_dynamic=True)
def _randperm(b: Builder, count: Size, *, dtype: DType) -> Ref:
    if count == 0:
        return b.const([], dtype or INT64)
    keys = _random(b, "RandomUniformLike", b.vector([count]), None)
    return b.cast(b.add("TopK", [keys, b.vector([count])], {}, 2)[1], dtype or INT64)


def _triangle_indices(is_upper: bool) -> Callable[..., Ref]:
    def rule(b: Builder, rows: int, columns: int, offset: int, *, dtype: DType) -> Ref:
        offsets = diagonal_offsets(b, b.ints([rows]), b.ints([columns]))
        is_inside = (b.GreaterOrEqual if is_upper else b.LessOrEqual)(offsets, offset)
        return b.cast(b.NonZero(is_inside), dtype or INT64)

    return rule


rules.op("triu_indices")(_triangle_indices(True))
rules.op("tril_indices")(_triangle_indices(False))
