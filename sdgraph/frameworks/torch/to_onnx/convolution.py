"""Convolutions, and the unfolding of images into patches."""

from collections.abc import Callable

from sdgraph.frameworks.torch.to_onnx.operands import Ints, moved_axes
from sdgraph.frameworks.torch.to_onnx.shapes import constant_pad
from sdgraph.frameworks.torch.to_onnx.table import Table
from sdgraph.frameworks.torch.to_onnx.views import Sizes, flatten
from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import require
from sdgraph.translation.vocabulary.images import conv_transposed

rules = Table()


def batched(b: Builder, x: Ref, rank: int, compute: Callable[[Ref], list[Ref]]) -> list[Ref]:
    """Apply an op for tensors of this rank, also to one without its batch axis."""
    if x.rank == rank:
        return compute(x)
    return [b.Squeeze(y, [0]) for y in compute(b.Unsqueeze(x, [0]))]


@rules.op(
    """_convolution.default conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d
    convolution"""
)
def _convolution(
    b: Builder,
    x: Ref,
    w: Ref,
    bias: Ref | None,
    *,
    stride: Ints,
    padding: Ints | str,
    dilation: Ints,
    groups: int,
    output_padding: Ints | None = None,
    transposed: bool | None = None,
) -> list[Ref]:
    require(x.is_float, "ONNX convolves only floats")
    count = w.rank - 2

    def for_each_axis(numbers: Ints) -> list[int]:
        return list(numbers) * (count if len(numbers) == 1 else 1)

    strides, dilations = for_each_axis(stride), for_each_axis(dilation)

    def reach() -> list[int]:
        return [(w.size(axis) - 1) * gap for axis, gap in enumerate(dilations, 2)]

    if isinstance(padding, str):
        totals = reach() if padding == "same" else [0] * count
        pads = [total // 2 for total in totals] + [total - total // 2 for total in totals]
    else:
        pads = for_each_axis(padding) * 2

    def convolve(x: Ref) -> list[Ref]:
        if transposed is False or output_padding is None:
            return [
                b.Conv(x, w, bias, strides=strides, pads=pads, dilations=dilations, group=groups)
            ]
        more = for_each_axis(output_padding)
        if all(n < step for n, step in zip(more, strides, strict=True)):
            attrs = {
                "strides": strides,
                "pads": pads,
                "dilations": dilations,
                "output_padding": more,
            }
            return [b.ConvTranspose(x, w, bias, group=groups, **attrs)]
        rest = [r + 1 + n - 2 * p for r, n, p in zip(reach(), more, pads, strict=False)]
        wanted = b.Add(b.Mul(b.Sub(b.Shape(x, start=2), 1), strides), rest)
        return [conv_transposed(b, x, w, [wanted], strides, dilations, pads[:count], groups, bias)]

    return batched(b, x, w.rank, convolve)


def _patch_places(b: Builder, size: Ref, kernel: int, dilation: int, stride: int) -> Ref:
    """Return the positions along one padded axis, by kernel element and by window."""
    require(stride > 0, "its stride is not positive")
    count = b.Add(b.Div(b.Sub(size, (kernel - 1) * dilation + 1), stride), 1)
    taps = b.Unsqueeze(b.Mul(b.ints(range(kernel)), dilation), [1])
    return b.Add(taps, b.Mul(b.count_to(count), stride))


@rules.op("im2col")
def _im2col(b: Builder, x: Ref, kernel: Ints, dilation: Ints, padding: Ints, stride: Ints) -> Ref:
    y = constant_pad(b, x, [padding[1], padding[1], padding[0], padding[0]], 0)
    for n in (1, 0):
        axis = x.rank - 2 + n
        y = b.Gather(
            y, _patch_places(b, b.dim(y, axis), kernel[n], dilation[n], stride[n]), axis=axis
        )
    return flatten(b, flatten(b, moved_axes(b, y, [-2], [-3]), -2, -1), -4, -2)


@rules.op("col2im", widens=True, is_dynamic=True)
def _col2im(
    b: Builder, x: Ref, size: Sizes, kernel: Ints, dilation: Ints, padding: Ints, stride: Ints
) -> list[Ref]:
    require(x.is_float, "it adds up integers")
    attrs = {"dilations": dilation, "pads": [*padding, *padding], "strides": stride}
    return batched(b, x, 3, lambda x: [b.Col2Im(x, b.vector(size), kernel, **attrs)])
