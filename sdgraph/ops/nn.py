"""Vocabulary for rules that frameworks have in common: layouts, windows and slices."""

from collections.abc import Sequence
from typing import Any

from sdgraph.ops.builder import Builder
from sdgraph.ops.dims import are_known
from sdgraph.ops.refs import NeedsShape, Ref
from sdgraph.ops.rules import require

_END = (1 << 63) - 1


def channels_first(b: Builder, x: Ref, rank: int, is_last: object = True) -> Ref:
    return b.Transpose(x, perm=[0, rank - 1, *range(1, rank - 1)]) if is_last else x


def channels_last(b: Builder, x: Ref, rank: int, is_last: object = True) -> Ref:
    return b.Transpose(x, perm=[0, *range(2, rank), 1]) if is_last else x


def along(b: Builder, vector: Ref, axis: int, rank: int) -> Ref:
    """So that it broadcasts along one axis."""
    return b.Reshape(vector, [-1] + [1] * (rank - 1 - axis % rank))


def same_padding(
    x: Ref, kernel: Sequence[int], strides: Sequence[int], dilations: Sequence[int]
) -> dict[str, Any]:
    """TensorFlow's SAME, for channels first. Runtimes get auto_pad wrong with dilations."""
    totals = []
    for axis, (size, stride, dilation) in enumerate(
        zip(kernel, strides, dilations, strict=True), 2
    ):
        length: Any = 1 if stride == 1 else x.dims and x.dims[axis]
        if length is None or not are_known(length):
            if set(dilations) != {1} or any(k < s for k, s in zip(kernel, strides, strict=True)):
                raise NeedsShape
            return {"auto_pad": "SAME_UPPER"}
        totals.append(max(0, (size - 1) * dilation + 1 - (length % stride or stride)))
    return {"pads": [total // 2 for total in totals] + [total - total // 2 for total in totals]}


def strided_slice(
    b: Builder,
    x: Ref,
    begin: Sequence[int],
    end: Sequence[int],
    strides: Sequence[int],
    masks: Sequence[int],
) -> Ref:
    """The masks are begin, end, ellipsis, new axis and shrink."""
    flags = [[mask >> place & 1 for mask in masks] for place in range(len(begin))]
    require(sum(flag[2] for flag in flags) < 2, "it has two ellipses")
    cuts, shrunk, added = [], [], []
    axis = place = 0
    for index, (no_begin, no_end, is_ellipsis, is_new, shrinks) in enumerate(flags):
        if is_ellipsis:
            skipped = x.rank - axis - sum(not flag[3] for flag in flags[index + 1 :])
            axis, place = axis + skipped, place + skipped
        elif is_new:
            added.append(place)
            place += 1
        else:
            step = strides[index]
            first, last = (0, _END) if step > 0 else (-1, -_END)
            bounds = first if no_begin else begin[index], last if no_end else end[index]
            cut = (
                (begin[index], begin[index] + 1 or _END, axis, 1)
                if shrinks
                else (*bounds, axis, step)
            )
            cuts += [cut] if cut != (0, _END, axis, 1) else []
            shrunk += [axis] * shrinks
            axis, place = axis + 1, place + 1 - shrinks
    x = b.Slice(x, *zip(*cuts, strict=True)) if cuts else x
    x = b.Squeeze(x, shrunk) if shrunk else x
    return b.Unsqueeze(x, added) if added else x


def symmetric_pad(b: Builder, x: Ref, pairs: Sequence[Sequence[int]]) -> Ref:
    """Mirrored with the edge repeated, which ONNX's Pad lacks."""
    for axis, (before, after) in enumerate(pairs):
        head = [b.Slice(x, [before - 1], [-_END], [axis], [-1])] if before else []
        tail = [b.Slice(x, [-1], [-after - 1], [axis], [-1])] if after else []
        x = b.Concat(*head, x, *tail, axis=axis) if head or tail else x
    return x


def truncated(b: Builder, x: Ref) -> Ref:
    return b.Mul(b.Sign(x), b.Floor(b.Abs(x)))
