"""The parts of neural-network rules that nnvm.top and MXNet share."""

from collections.abc import Callable, Sequence
from operator import add

from sdgraph.frameworks.nnvm.to_onnx.shared.shape import Ints
from sdgraph.ops.dims import Open
from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rewrites import inverse_of
from sdgraph.translation.rules import require
from sdgraph.translation.vocabulary.arithmetic import extreme, reduce_axes
from sdgraph.translation.vocabulary.nn import needs_nan_guard, with_rank


def dense(b: Builder, x: Ref, w: Ref, bias: Ref | None) -> Ref:
    if x.dims is not None and x.rank == 2 and x.is_float:
        return b.Gemm(x, w, bias, transB=1)
    y = b.MatMul(x, b.Transpose(w, perm=[1, 0]))
    return b.Add(y, bias) if bias else y


def to_layout(b: Builder, x: Ref, layout: str, target: str) -> Ref:
    """Transpose `x` from one layout to another of the same letters."""
    require(
        layout.isalpha() and sorted(layout) == sorted(target),
        f"layouts {layout} and {target} are not supported together",
    )
    return b.Transpose(
        with_rank(b, x, len(layout)), perm=[layout.index(letter) for letter in target]
    )


def on_second_axis(b: Builder, x: Ref, axis: int, work: Callable[[Ref], Ref]) -> Ref:
    """Apply `work` with `axis` moved to axis 1, where ONNX's normalisations take the channels."""
    if axis == 1:
        return work(x)
    if x.rank == 1:
        return b.Squeeze(work(b.Unsqueeze(x, [0])), [0])
    order = [n for n in range(x.rank) if n != axis % x.rank]
    order.insert(1, axis % x.rank)
    return b.Transpose(work(b.Transpose(x, perm=order)), perm=inverse_of(order))


def batch_norm(b: Builder, x: Ref, parameters: Sequence[Ref], axis: int, epsilon: float) -> Ref:
    wide = b.cast(x, parameters[0])
    return on_second_axis(
        b, wide, axis, lambda y: b.BatchNormalization(y, *parameters, epsilon=epsilon)
    )


def lrn(b: Builder, x: Ref, size: int, alpha: float, beta: float, bias: float) -> Ref:
    require(size % 2, "its size must be odd")
    require(x.dims is None or x.rank == 4, "its input must have four axes")
    return b.LRN(x, size=size, alpha=alpha, beta=beta, bias=bias)


def overhang(x: Ref, kernel: Ints, strides: Ints, pads: Ints) -> list[int]:
    """Return the padding to add at the end of each axis, so that the count of windows rounds up."""
    count = len(kernel)
    spans = (x.shape[2 + n] + pads[n] + pads[count + n] - kernel[n] for n in range(count))
    return [
        s - 1 if isinstance(span, Open) else -span % s
        for span, s in zip(spans, strides, strict=True)
    ]


def _padded(b: Builder, x: Ref, pads: Ints, value: float) -> Ref:
    half = len(pads) // 2
    return b.Pad(x, [0, 0, *pads[:half], 0, 0, *pads[half:]], value) if any(pads) else x


def _clamp_to_lowest(b: Builder, x: Ref) -> Ref:
    """Replace NaN and -inf by the lowest finite number, from which a max pool starts."""
    if not needs_nan_guard(b, x):
        return x
    lowest = extreme(x, -1, is_finite=True)
    return b.Where(b.Greater(x, lowest), x, lowest)


def global_max_pool(b: Builder, x: Ref) -> Ref:
    return (
        b.GlobalMaxPool(_clamp_to_lowest(b, x))
        if x.is_float
        else reduce_axes(b, "Max", x, range(2, x.rank), True)
    )


def max_pool(b: Builder, x: Ref, kernel: Ints, strides: Ints, pads: Ints) -> Ref:
    """Add a max pool. A window that lies wholly in the padding gives the lowest number."""
    x = _clamp_to_lowest(b, x)
    if any(pad >= size for pad, size in zip(pads, [*kernel] * 2, strict=True)):
        x, pads = _padded(b, x, pads, extreme(x, -1, is_finite=True)), [0] * len(pads)
    return b.MaxPool(x, kernel_shape=kernel, strides=strides, pads=pads)


def average_pool(
    b: Builder, x: Ref, kernel: Ints, strides: Ints, counted: Ints, uncounted: Ints
) -> Ref:
    """Add an average pool with two paddings: the zeros of `counted` are part of the average.

    The `uncounted` padding lies outside that. A window with nothing to average gives 0.
    """
    window = {"kernel_shape": kernel, "strides": strides}

    def fits(pads: Ints) -> bool:
        return all(pad < size for pad, size in zip(pads, [*kernel] * 2, strict=True))

    if any(counted) and not any(uncounted) and fits(counted):
        return b.AveragePool(x, pads=counted, count_include_pad=1, **window)
    if fits(uncounted):
        return b.AveragePool(_padded(b, x, counted, 0), pads=uncounted, **window)
    ones = b.fill(b.vector([1, 1, b.Shape(x, start=2)]), 1, x)
    shares = b.AveragePool(_padded(b, _padded(b, ones, counted, 1), uncounted, 0), **window)
    means = b.AveragePool(_padded(b, x, list(map(add, counted, uncounted)), 0), **window)
    return b.Div(means, b.Where(b.Equal(shares, 0), 1, shares))
