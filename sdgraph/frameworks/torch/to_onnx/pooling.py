"""Pools, with fixed windows and with adaptive ones."""

import math
from collections.abc import Callable

from sdgraph.frameworks.torch.to_onnx.convolution import batched
from sdgraph.frameworks.torch.to_onnx.operands import FLOAT32, Ints, Size
from sdgraph.frameworks.torch.to_onnx.table import Table
from sdgraph.frameworks.torch.to_onnx.views import Sizes, flatten
from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import require
from sdgraph.translation.vocabulary.arithmetic import reduce_axes
from sdgraph.translation.vocabulary.nn import along, needs_nan_guard

rules = Table()


def _end_pads(x: Ref, reach: Ints, strides: Ints, pads: Ints, ceil_mode: bool) -> list[int]:
    """Return the padding after each axis that gives torch's windows without ceil_mode.

    That mode adds a last window that sticks out, unless it would start in the padding.
    """
    ends = []
    for size, window, stride, pad in zip(x.shape[2:], reach, strides, pads, strict=True):
        end = min(pad + stride - 1, window - 1) if ceil_mode else pad
        unused = (size + pad + end - window) % stride if isinstance(size, int) else 0
        ends.append(max(pad, end - unused))
    return ends


@rules.op(" ".join(f"max_pool{n}d max_pool{n}d_with_indices" for n in "123"))
def _max_pool(
    b: Builder, x: Ref, kernel: Ints, stride: Ints, padding: Ints, dilation: Ints, ceil_mode: bool
) -> list[Ref]:
    require(x.is_float, "it pools integers")
    reach = [(size - 1) * gap + 1 for size, gap in zip(kernel, dilation, strict=True)]

    def pool(x: Ref) -> list[Ref]:
        pads = [*padding, *_end_pads(x, reach, stride or kernel, padding, ceil_mode)]
        # onnxruntime takes only pads that are smaller than the kernel.
        is_apart = any(pad >= size for pad, size in zip(pads, [*kernel] * 2, strict=True))
        attrs = {"kernel_shape": kernel, "strides": stride or kernel, "dilations": dilation}
        attrs |= {} if is_apart else {"pads": pads}

        def pooled(y: Ref, lowest: float, count: int = 1) -> Ref:
            if is_apart:
                y = b.Pad(y, [0, 0, *pads[: len(kernel)], 0, 0, *pads[len(kernel) :]], lowest)
            return b.add("MaxPool", [y], attrs, count)[-1]

        y = pooled(x, -math.inf)
        if needs_nan_guard(b, x):
            kinds = b.Add(
                b.cast(b.Greater(x, -math.inf), FLOAT32), b.Mul(b.cast(b.IsNaN(x), FLOAT32), 2)
            )
            found = pooled(kinds, -1)
            y = b.Where(b.Greater(found, 1), math.nan, b.Where(b.Less(found, 1), -math.inf, y))
        if is_apart or b.output_count == 1:
            return [y]
        return [y, b.Mod(pooled(x, 0, 2), b.ReduceProd(b.Shape(x, start=2)))]

    return batched(b, x, len(kernel) + 2, pool)


@rules.op("avg_pool1d avg_pool2d avg_pool3d", widens=True)
def _avg_pool(
    b: Builder,
    x: Ref,
    kernel: Ints,
    stride: Ints,
    padding: Ints,
    ceil_mode: bool,
    counts_pads: bool,
    divisor: int | None = None,
) -> list[Ref]:
    """What a window of ceil_mode has beyond the padding never counts."""
    require(x.is_float, "it pools integers")

    def pool(x: Ref) -> list[Ref]:
        ends = _end_pads(x, kernel, stride or kernel, padding, ceil_mode)

        def averaged(y: Ref, pads: Ints, with_pads: bool) -> Ref:
            attrs = {"kernel_shape": kernel, "strides": stride or kernel, "pads": pads}
            return b.AveragePool(y, count_include_pad=int(with_pads), **attrs)

        if not divisor and (not counts_pads or not any(padding) or ends == list(padding)):
            return [averaged(x, [*padding, *ends], counts_pads and ends == list(padding))]
        y = averaged(x, [*padding, *ends], True)
        if divisor:
            return [b.Mul(y, math.prod(kernel) / divisor)]
        padded = b.Add(b.Shape(x, start=2), [2 * pad for pad in padding])
        beyond = [*[0] * len(ends), *(end - pad for end, pad in zip(ends, padding, strict=True))]
        return [b.Div(y, averaged(b.fill(b.vector([1, 1, padded]), 1, x), beyond, True))]

    return batched(b, x, len(kernel) + 2, pool)


def _adaptive_along(b: Builder, how: str, x: Ref, axis: int, count: Size) -> Ref:
    """Gather each window of one axis, at the length of the longest, and reduce it."""
    size, wanted = b.dim(x, axis), b.vector([count])
    windows = b.Unsqueeze(b.count_to(wanted), [1])
    starts = b.Div(b.Mul(windows, size), wanted)
    ends = b.Div(b.Add(b.Mul(b.Add(windows, 1), size), b.Sub(wanted, 1)), wanted)
    places = b.Add(starts, b.count_to(b.Min(b.Add(b.Div(size, wanted), 2), size)))
    taps = b.Gather(x, b.Min(places, b.Sub(ends, 1)), axis=axis)
    if how == "Max":
        return reduce_axes(b, how, taps, [axis + 1], False)
    is_inside, after = b.Less(places, ends), x.rank - 1 - axis
    is_inside = b.Unsqueeze(is_inside, range(-after, 0)) if after else is_inside
    total = reduce_axes(b, "Sum", b.Where(is_inside, taps, 0), [axis + 1], False)
    return b.Div(total, along(b, b.cast(b.Sub(ends, starts), x), axis, x.rank))


def _adaptive(how: str) -> Callable[[Builder, Ref, Sizes], Ref]:
    def rule(b: Builder, x: Ref, counts: Sizes) -> Ref:
        require(x.is_float and 0 not in counts, "it pools integers, or into nothing")
        axes = range(x.rank - len(counts), x.rank)
        if all(count == 1 for count in counts):
            if how == "Mean" and x.rank == len(counts) + 2 and x.element is FLOAT32:
                return b.GlobalAveragePool(x)
            return reduce_axes(b, how, x, axes, True)
        pairs = zip(x.shape[axes[0] :], counts, strict=True)
        kernel = [
            n // c for n, c in pairs if isinstance(n, int) and isinstance(c, int) and not n % c
        ]
        if kernel == [1] * len(counts):
            return x
        if how == "Mean" and len(kernel) == len(counts) and x.element is FLOAT32:
            return _avg_pool(b, x, kernel, kernel, [0] * len(kernel), False, True)[0]
        for axis, count in zip(axes, counts, strict=True):
            x = _adaptive_along(b, how, x, axis, count)
        return x

    return rule


for _rank in "123":
    _names = f"adaptive_avg_pool{_rank}d _adaptive_avg_pool{_rank}d"
    rules.op(_names, widens=True, is_dynamic=True)(_adaptive("Mean"))
    rules.op(f"adaptive_max_pool{_rank}d")(_adaptive("Max"))


@rules.op("max_unpool2d max_unpool3d", is_dynamic=True)
def _max_unpool(b: Builder, x: Ref, indices: Ref, sizes: Sizes, *_: Ints) -> Ref:
    front = b.Shape(x, end=-len(sizes))
    planes = b.fill(b.vector([front, b.ReduceProd(b.vector(sizes))]), 0, x)
    places, values = (flatten(b, each, -len(sizes), -1) for each in (indices, x))
    return b.reshape(b.ScatterElements(planes, places, values, axis=-1), [front, *sizes])
