"""Recipes for elementwise ops, casts, reductions and products."""

import math

import numpy as np
from onnx import helper

from differential.draws import is_float
from differential.onnx_recipes.sketch import recipe
from differential.verdicts import Invalid, magnitude

_REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"


def elementwise(node, **awkward):
    """Every required input, in shapes that broadcast."""
    draw, shape = node.draw, node.draw.shape()
    counts = {"Single": 1, "Optional": 0, "Variadic": draw.int(1, 3)}
    names = [f.name for f in node.schema.inputs for _ in range(counts[f.option.name])]
    return [node.data(name, draw.broadcastable(shape), **awkward) for name in names]


@recipe("Sum Mean")
def summed(node):
    node.scale = magnitude(*elementwise(node, huge=False))


@recipe("Div Mod")
def division(node):
    _, divisor = elementwise(node)
    if not is_float(divisor.dtype):
        # Division by zero is undefined, and the lowest integer over -1 ends onnxruntime's process.
        divisor[divisor == 0] = 3
        if divisor.dtype.kind == "i" and node.draw.kind in ("huge", "special"):
            divisor[divisor == -1] = -2
    elif node.op == "Mod" and node.opset < 28:
        node.give("fmod", 1)


@recipe("Pow")
def power(node):
    if node.draw.chance(0.7):
        node.tie(1, node.dtype(0))
    base, exponent = elementwise(node)
    if not is_float(base.dtype):
        # An integer result that is a fraction, or is out of range, is unspecified.
        exponent[...] = node.draw.random.integers(0, 4, exponent.shape)
        base[abs(base.astype(float)) > 1000] = 7
    elif node.draw.chance(0.4):
        exponent[...] = node.draw.choice([0, 1, 2, 3, 0.5] + [-1] * (exponent.dtype.kind != "u"))


@recipe("BitShift")
def bit_shift(node):
    _, counts = elementwise(node)
    # Before opset 28, a shift by the whole width or more is unspecified.
    counts %= 8 * counts.itemsize + 9 * (node.opset >= 28)
    node.give("direction", node.draw.choice(["LEFT", "RIGHT"]))


@recipe("Cast CastLike")
def cast(node):
    x, to = node.data(0, node.draw.shape()), node.dtype("output")
    if is_float(x.dtype) and to.kind in "iu":
        # A float that the integer type cannot hold gives an undefined result.
        limits, wide = np.iinfo(to), x.astype(np.float64)
        x[~((wide > float(limits.min) - 1) & (wide < float(limits.max)))] = 1.5
    # It is for 8-bit floats alone.
    node.maybe("saturate", 1)
    if not node.give("to", helper.np_dtype_to_tensor_dtype(to)):
        node.data(1, node.draw.shape(0, 1))


@recipe("BitCast")
def bit_cast(node):
    x = node.data(0, node.draw.shape())
    kinds = "iu" if x.itemsize == 1 or not is_float(x.dtype) else "iuf"
    to = np.dtype(f"{node.draw.choice(kinds)}{x.itemsize}")
    node.give("to", helper.np_dtype_to_tensor_dtype(to))


@recipe("Clip")
def clip(node):
    node.data(0, node.draw.shape())
    # What a bound of NaN does is unspecified.
    bounds = node.draw.array((2,), node.dtype(), nan=False)
    low, high = np.sort(bounds) if node.draw.chance(0.85) else bounds
    node.maybe("min", low, probability=0.75)
    node.maybe("max", high, probability=0.75)


@recipe("PRelu")
def prelu(node):
    x = node.data(0, node.draw.shape())
    per_channel = x.shape[1:2] + (1,) * (x.ndim - 2)
    node.data(1, per_channel if node.draw.chance() else node.draw.broadcastable(x.shape))


@recipe("Gelu")
def gelu(node):
    node.scale = min(magnitude(*elementwise(node)), 10)
    node.maybe("approximate", node.draw.choice(["none", "tanh"]))


@recipe("Celu")
def celu(node):
    elementwise(node)
    node.maybe("alpha", node.draw.choice([0.5, 1.0, 2.0]))


@recipe("Dropout")
def dropout(node):
    elementwise(node)
    ratio = node.maybe("ratio", node.draw.choice([0.0, 0.3]), 0.5)
    # Training is random, unless nothing is dropped.
    node.maybe("training_mode", ratio == 0 and node.draw.chance())
    # Before opset 12, the mask is unspecified outside training.
    node.output_count = node.draw.int(1, 2) if node.opset >= 12 else 1


@recipe("Range")
def count(node):
    draw, dtype = node.draw, node.dtype()
    steps = [1, 1, 2, 3, -1, -2] + [0.5, -0.25, 0.1, 0.3] * is_float(dtype)
    is_far = draw.kind in ("far", "huge") and dtype.name == "int64"
    start, step = draw.int(-5, 5) + is_far * draw.choice([2**31, 2**40]), draw.choice(steps)
    for name, value in (("start", start), ("limit", start + draw.int(-8, 8)), ("delta", step)):
        node.put(name, value)
    node.give("stash_type", None)
    node.scale = 10


@recipe(" ".join(f"Reduce{name}" for name in _REDUCTIONS.split()))
def reduction(node):
    draw, is_exact = node.draw, node.op in ("ReduceMax", "ReduceMin")
    x = node.data(0, draw.shape(), huge=is_exact)
    if node.op == "ReduceLogSumExp" and is_float(x.dtype) and np.isnan(x).any():
        # Of NaN and infinity together, onnxruntime gives one or the other, by the opset.
        x[np.isinf(x)] = 1
    if node.op == "ReduceLogSumExp" and node.opset >= 28:
        # onnxruntime's exponentials overflow and vanish at this opset, and at no other.
        x[np.isfinite(x) & (abs(x) > 30)] = 2
    if node.op == "ReduceProd" and is_float(x.dtype):
        # Whether a product overflows on the way depends on the order.
        is_far = np.isfinite(x) & (x != 0) & ((abs(x) > 2) | (abs(x) < 0.5))
        x[is_far & (x.size > 8)] = 1.25
    axes = draw.axes(x.ndim, least=int(x.ndim > 0 and draw.chance(0.85)))
    if axes or "axes" not in node.schema.attributes:
        node.maybe("axes", axes, probability=0.8)
    if node.op in ("ReduceSum", "ReduceMean", "ReduceLogSumExp", "ReduceLogSum"):
        node.scale = max(magnitude(x), 1) * math.sqrt(x.size)


@recipe("ArgMax ArgMin")
def index_reduction(node):
    # Where NaN ranks is unspecified.
    node.axis(node.data(0, node.draw.shape(1, least=1), nan=False).ndim, 0)


@recipe("TopK")
def top_k(node):
    x = node.data(0, node.draw.shape(1), nan=False)
    k = min(node.draw.size(), x.shape[node.axis(x.ndim, -1)])
    node.give("k", k)
    node.give("K", [k])
    # Otherwise the order is unspecified.
    node.maybe("sorted", 1)


@recipe("CumSum CumProd")
def cumulative(node):
    x = node.terms(0, node.draw.shape(1))
    node.give("axis", node.draw.axis(x.ndim))
    node.scale = magnitude(x) * (node.op == "CumSum")


def product_scale(first, second, count, *added):
    return magnitude(first) * magnitude(second) * math.sqrt(count) + magnitude(*added)


def _matrix_shapes(draw):
    rows, inner, columns = (draw.size() for _ in range(3))
    batch = draw.shape(0, 2) if draw.chance() else ()
    first = (inner,) if draw.chance(0.1) else (*draw.broadcastable(batch), rows, inner)
    second = (*draw.broadcastable(batch if draw.chance() else ()), inner, columns)
    return first, (inner,) if draw.chance(0.1) else second


@recipe("MatMul MatMulInteger")
def matmul(node):
    first, second = _matrix_shapes(node.draw)
    if node.op == "MatMulInteger" and len(second) > 1 and node.draw.chance(0.3):
        # Long enough for a sum that float32 does not hold.
        first, second = (*first[:-1], 700), (*second[:-2], 700, second[-1])
    node.scale = product_scale(node.terms(0, first), node.terms(1, second), first[-1])
    for name in ("a_zero_point", "b_zero_point"):
        if node.has(name):
            node.maybe(name, node.draw.int(0, 127))


@recipe("Gemm")
def gemm(node):
    draw = node.draw
    rows, inner, columns = (draw.size() for _ in range(3))
    a = node.terms(0, (rows, inner)[:: -1 if node.maybe("transA", draw.int(0, 1)) else 1])
    b = node.terms(1, (inner, columns)[:: -1 if node.maybe("transB", draw.int(0, 1)) else 1])
    has_bias = node.opset < 11 or draw.chance(0.7)
    added = [node.terms(2, draw.broadcastable((rows, columns)))] if has_bias else []
    node.scale = 3 * product_scale(a, b, inner, *added)


@recipe("Einsum")
def einsum(node):
    draw = node.draw
    sizes = {letter: draw.size(most=4) for letter in "abcdB"}
    batch = draw.shape(0, 2) if draw.chance(0.25) else None
    texts, arrays = [], []
    for _ in range(draw.choice([1, 2, 2, 2, 2, 3])):
        letters = [list(sizes)[n] for n in draw.permutation(len(sizes))[: draw.int(1, 3)]]
        letters += letters[:1] * draw.chance(0.05)
        shape = [1 if draw.chance(0.03) else sizes[letter] for letter in letters]
        if batch is not None:
            place = draw.int(0, len(letters))
            letters.insert(place, "...")
            shape[place:place] = [1 if draw.chance(0.2) else size for size in batch]
        texts.append("".join(letters))
        # Whether infinity gives NaN depends on whether sums or products come first.
        arrays.append(node.data(0, shape, huge=False, inf=False))
    used = sorted(set("".join(texts)) - {"."})
    kept = [used[n] for n in draw.permutation(len(used))[: draw.int(0, len(used))]]
    kept.insert(draw.int(0, len(kept)), "" if batch is None else "...")
    result = f"->{''.join(kept)}" if draw.chance(0.8) else ""
    node.give("equation", draw.choice([",", ",", ",", ", "]).join(texts) + result)
    node.scale = math.prod(magnitude(array) * math.sqrt(array.size) for array in arrays)


@recipe("Det")
def determinant(node):
    size = node.draw.int(1, 3)
    node.plain(0, (*node.draw.shape(0, 2), size, size))
    node.scale = 8


@recipe("DFT")
def fourier(node):
    draw = node.draw
    x = node.plain(0, (*draw.shape(2, 3, least=1), draw.int(1, 2)))
    node.maybe("axis", draw.choice([1, x.ndim - 2, -2]))
    node.maybe("dft_length", draw.int(1, 6), probability=0.3)
    node.maybe("onesided", int(x.shape[-1] == 1 and not node.maybe("inverse", draw.int(0, 1))))
    node.scale = 20


@recipe("BlackmanWindow HammingWindow HannWindow")
def window_function(node):
    node.put(0, node.draw.int(2, 9))
    node.give("output_datatype", None)
    node.scale = 1


@recipe("QuantizeLinear DequantizeLinear")
def quantization(node):
    draw, is_in = node.draw, node.op == "QuantizeLinear"
    x = node.data(0, draw.shape(1, least=1), nan=False, inf=False, huge=False)
    shape = (x.shape[node.axis(x.ndim, 1)],) if node.has("axis") and draw.chance() else ()
    if shape and node.has("block_size") and draw.chance(0.3):
        shape = list(x.shape)
        shape[node.attrs.get("axis", 1)] = -(-shape[node.attrs.get("axis", 1)] // 2)
        node.give("block_size", 2)
    if is_in and node.opset >= 19:
        node.tie(1, x.dtype)
    node.put(1, draw.random.choice([0.25, 0.5, 1, 0.1], shape))
    if draw.chance(0.7) and node.dtype(2).name != "int32":
        node.data(2, shape)
    elif is_in:
        node.maybe("output_dtype", helper.np_dtype_to_tensor_dtype(node.dtype("y")))
    for name in ("axis", "block_size", "output_dtype", "precision"):
        node.give(name, None)


@recipe("QLinearMatMul")
def quantized_matmul(node):
    first, second = _matrix_shapes(node.draw)
    if 0 in first + second:
        raise Invalid("onnxruntime leaves the result of an empty product unset")
    node.data("a", first)
    node.data("b", second)
    for name in "aby":
        node.give(f"{name}_scale", node.draw.choice([0.25, 0.5, 1]))
        node.give(f"{name}_zero_point", node.draw.int(0, 5))


@recipe("DynamicQuantizeLinear")
def dynamic_quantization(node):
    node.data(0, node.draw.shape(1, least=1), nan=False, inf=False, huge=False)
