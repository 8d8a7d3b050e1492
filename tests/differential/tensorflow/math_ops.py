"""Recipes for arithmetic, reductions and linear algebra."""

import math

import numpy as np

from differential.draws import is_float
from differential.tensorflow.calls import DTYPES, Several, recipe
from differential.tensorflow.signals import quantized_range
from differential.verdicts import Invalid, magnitude


@recipe("Div RealDiv FloorDiv TruncateDiv Mod FloorMod TruncateMod")
def _division(c):
    shape = c.draw.shape()
    x, y = (c.data(c.draw.broadcastable(shape)) for _ in "xy")
    if is_float(x.dtype):
        return [x, y]
    # TensorFlow stops at an integer 0.
    return [x, np.where(y == 0, np.ones_like(y), y)]


@recipe("Pow")
def _power(c):
    shape = c.draw.shape()
    x, y = (c.data(c.draw.broadcastable(shape)) for _ in "xy")
    return [x, y if is_float(y.dtype) else np.asarray(np.maximum(y, ~y))]


@recipe("Sin Cos Tan")
def _angle(c):
    """Far out, a float is too coarse to say where in its period it lies."""
    return [c.data(c.draw.shape(), huge=False)]


@recipe("ApproximateEqual")
def _approximate(c):
    c.attrs["tolerance"] = c.draw.choice([1e-5, 0.5, 1.0, 2.5])
    shape = c.draw.shape()
    return [c.data(shape), c.data(shape)]


@recipe("Equal NotEqual")
def _equal(c):
    shape = c.draw.shape()
    other = c.draw.shape() if c.draw.chance(0.2) else c.draw.broadcastable(shape)
    return [c.data(shape), c.data(other)]


@recipe("ClipByValue")
def _clip(c):
    shape = c.draw.shape()
    return [c.data(shape), *(c.data(c.draw.choice([(), shape]), nan=False) for _ in "lh")]


@recipe("AddN AccumulateNV2")
def _add_many(c):
    c.attrs["shape"] = shape = c.draw.shape()
    return [Several(c.terms(shape) for _ in range(c.draw.int(1, 4)))]


@recipe("Cast")
def _cast(c):
    c.attrs["Truncate"] = c.draw.chance(0.05)
    x, target = c.data(c.draw.shape()), np.dtype(c.attrs["DstT"])
    if is_float(x.dtype) and target.kind in "iu":
        # C++ leaves open what becomes of a float that the integer type cannot hold.
        wide, limits = x.astype(np.float64), np.iinfo(target)
        x = np.where((wide > limits.min - 1) & (wide < limits.max), x, np.zeros_like(x))
    return [x]


@recipe("Bitcast")
def _bitcast(c):
    ratio = np.dtype(c.attrs["type"]).itemsize // c.dtype().itemsize
    return [c.data(c.draw.shape(0, 3) + (ratio,) * (ratio > 1), nan=False)]


def _axes(c, rank):
    axes = c.draw.axes(rank)
    return axes[0] if len(axes) == 1 and c.draw.chance() else axes


@recipe("Sum Mean EuclideanNorm")
def _sum(c):
    shape = c.draw.shape()
    return [c.terms(shape), _axes(c, len(shape))]


@recipe("All Any Max Min")
def _extreme(c):
    shape = c.draw.shape()
    return [c.data(shape), _axes(c, len(shape))]


def tame_factors(c, shape):
    """Whether a product of floats overflows on the way depends on the order, so these never do."""
    x = c.data(shape, huge=False)
    if not is_float(x.dtype):
        return x
    size = abs(x.astype(np.float64))
    is_wild = np.isfinite(size) & (size > 0) & ((size > 1.25) | (size < 0.8))
    return np.where(is_wild, c.draw.random.choice([1, -1, 1.125, 0.875], shape), x).astype(x.dtype)


@recipe("Prod")
def _product(c):
    shape = c.draw.shape(0, 3)
    return [tame_factors(c, shape), _axes(c, len(shape))]


@recipe("Cumsum Cumprod")
def _scan(c):
    shape = c.draw.shape(1)
    x = c.terms(shape) if c.name == "Cumsum" else tame_factors(c, shape)
    return [x, c.draw.axis(len(shape))]


@recipe("ArgMax ArgMin")
def _index_of_extreme(c):
    """Where NaN ranks is unspecified."""
    shape = c.draw.shape(1)
    return [c.data(shape, nan=False), c.draw.axis(len(shape))]


@recipe("L2Loss")
def _squares(c):
    return [c.data(c.draw.shape(), huge=False)]


@recipe("MatMul BatchMatMul BatchMatMulV2 BatchMatMulV3")
def _matmul(c):
    rows, inner, columns = c.draw.shape(3, 3)
    if c.name == "BatchMatMulV3" and c.draw.chance(0.9):
        c.attrs["Tb"] = c.attrs["Tout"] = c.attrs["Ta"]
    batch = () if c.name == "MatMul" else c.draw.shape(0, 2)
    flags = ("transpose_a", "transpose_b") if c.name == "MatMul" else ("adj_x", "adj_y")
    shapes = [
        (batch if c.name == "BatchMatMul" else c.draw.broadcastable(batch))
        + (matrix[::-1] if c.attrs[flag] else matrix)
        for flag, matrix in zip(flags, [(rows, inner), (inner, columns)], strict=True)
    ]
    x, y = c.factors(*shapes)
    return [x, y if y.dtype == c.dtype(1) else c.data(y.shape, 1, huge=False)]


@recipe("Einsum")
def _einsum(c):
    draw = c.draw
    sizes, batch = {label: draw.size(most=4) for label in "abcd"}, draw.shape(0, 2)
    terms, shapes = [], []
    for _ in range(draw.choice([1, 2, 2])):
        labels = ["abcd"[n] for n in draw.permutation(4)[: draw.int(0, 3)]]
        labels += labels[:1] * draw.chance(0.1)
        dots = draw.chance(0.25)
        terms.append("..." * dots + "".join(labels))
        shapes.append(draw.broadcastable(batch) * dots + tuple(sizes[label] for label in labels))
    used = sorted(set("".join(terms)) - {"."})
    kept = "".join(used[n] for n in draw.permutation(len(used)) if draw.chance(0.6))
    c.attrs["equation"] = f"{','.join(terms)}->{'...' * ('.' in ''.join(terms))}{kept}"
    # A sum may be taken before or after the product, which an infinity would show.
    arrays = c.factors(*shapes, inf=False) if len(shapes) == 2 else [c.terms(shapes[0])]
    c.scale *= 4
    return [Several(arrays)]


@recipe("MatrixDeterminant")
def _determinant(c):
    """Elimination takes no fixed path through an infinity."""
    size = c.draw.size(most=4)
    x = c.data((*c.draw.shape(0, 2), size, size), huge=False, nan=False, inf=False)
    c.scale = magnitude(x) ** size * math.factorial(size)
    return [x]


@recipe("LinSpace")
def _linspace(c):
    return [c.terms(()), c.terms(()), c.draw.size(1)]


@recipe("Range")
def _range(c):
    draw, dtype = c.draw, c.dtype()
    if is_float(dtype):
        step = draw.choice([0.1, 0.01, 0.7, 0.02, 1, 0.25, 3.3]) * draw.choice([1, -1])
        start, count = draw.choice([0, 0, 300, -1.5]), draw.choice([0, 1, 3, 7, 12, 100, 5000])
        bounds = [start, round(start + step * (count + draw.choice([0, 0, 0.5])), 6), step]
        c.scale = max(map(abs, bounds)) / 10
    else:
        start, step = int(c.data(())), draw.choice([1, 1, -1, 2, -3, 2**20, 2**55])
        bounds = [start, start + step * draw.size() + draw.int(0, 1) * step // 2, step]
        if not all(np.iinfo(dtype).min <= n <= np.iinfo(dtype).max for n in bounds):
            raise Invalid("a bound is past its type")
    return bounds


@recipe("RandomUniform RandomStandardNormal")
def _random(c):
    return [list(c.draw.choice([c.draw.shape(), (60, 50)]))]


@recipe("Select")
def _select(c):
    shape = c.draw.shape()
    return [c.data(c.draw.choice([shape, shape[:1], ()])), c.data(shape, 1), c.data(shape, 2)]


@recipe("IdentityN")
def _identities(c):
    count = c.draw.int(1, 3)
    return [Several(c.draw.array(c.draw.shape(), c.draw.choice(DTYPES)) for _ in range(count))]


@recipe("CheckNumerics EnsureShape PlaceholderWithDefault")
def _checked(c):
    x = c.data(c.draw.shape())
    c.attrs |= {"message": "", "shape": c.draw.declared(x.shape, open_rank=True)}
    return [x]


@recipe("Multinomial")
def _sample(c):
    shape = c.draw.size(most=3), c.draw.size(1)
    return [c.data(shape, huge=False), c.draw.choice([0, 1, 4000, 4000])]


@recipe("AsString")
def _as_text(c):
    c.attrs |= {"T": c.draw.choice(["int32", "int64"]), "scientific": False, "shortest": False}
    return [c.data(c.draw.shape())]


@recipe("Lgamma Digamma")
def _gamma(c):
    """TensorFlow's own error is relative to the terms that it sums."""
    c.scale = 1
    return [c.data(c.draw.shape())]


def _matrices(c, *sizes):
    """Far from singular, since rounding then decides the result."""
    x = c.draw.random.uniform(-1, 1, sizes)
    size = min(sizes[-2:])
    x[..., c.draw.permutation(size) if c.name[:8] != "MatrixTr" else range(size), range(size)] += (
        c.draw.choice([2, -2]) * max(sizes[-2:])
    )
    c.scale = 1
    return x.astype(c.dtype())


@recipe("Cholesky LogMatrixDeterminant Lu MatrixInverse")
def _factor(c):
    size = c.draw.size()
    x = _matrices(c, *c.draw.shape(0, 2), size, size)
    # Where Cholesky fails, TensorFlow leaves stray memory above the diagonal.
    if c.name == "Cholesky" and size > 1:
        x = x @ np.swapaxes(x, -1, -2) + np.triu(x, 1)
    if c.name == "LogMatrixDeterminant" and c.draw.chance(0.2):
        x[..., :1] = 0
    return [x]


@recipe("MatrixSolve MatrixSolveLs MatrixTriangularSolve")
def _solve(c):
    batch, rows = c.draw.shape(0, 2), c.draw.size()
    own = c.draw.broadcastable(batch) if c.name == "MatrixTriangularSolve" else batch
    x = _matrices(c, *own, rows, c.draw.size() if c.name == "MatrixSolveLs" else rows)
    y = c.terms((*batch, rows, c.draw.size()), nan=False, inf=False)
    return [x, y, c.draw.choice([0, 0.5])][: len(c.op.inputs)]


@recipe("QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4")
def _round_trip(c):
    shape, bits = c.draw.shape(least=1), c.draw.choice([2, 4, 8, 8, 16])
    axis = c.draw.int(-1, len(shape) - 1)
    c.attrs |= {"axis": axis} | ({} if c.name[-1] == "3" else {"num_bits": bits})
    low, high = quantized_range(c.draw, shape, axis)
    x = c.data(shape, huge=False, nan=False, inf=c.attrs["range_given"])
    return [x, low.astype(x.dtype), high.astype(x.dtype), bits][: len(c.op.inputs)]


@recipe("AudioSpectrogram")
def _spectrogram(c):
    c.attrs |= {"window_size": c.draw.choice([2, 5, 8, 30]), "stride": c.draw.int(1, 9)}
    x = c.terms((c.draw.int(0, 50), c.draw.size(1, 2)), nan=False, inf=False)
    return [x]


@recipe("Mfcc")
def _mfcc(c):
    draw, bands = c.draw, c.draw.choice([1, 5, 40])
    c.attrs |= {
        "lower_frequency_limit": draw.choice([0, 20, 300.5]),
        "upper_frequency_limit": draw.choice([1000, 3900.5, 4000, 8000]),
        "filterbank_channel_count": bands,
        "dct_coefficient_count": draw.int(1, bands),
    }
    c.scale = 1
    shape = draw.size(1, 2), draw.size(), draw.choice([9, 33, 257])
    return [abs(c.data(shape, huge=False, inf=False)), draw.choice([8000, 16000, 44100])]
