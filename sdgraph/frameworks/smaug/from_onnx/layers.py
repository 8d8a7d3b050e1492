"""Adding the nodes that SMV tiles: whole where it can tile them, and otherwise in pieces.

Images are in the backend's layout, and a convolution's weights in ONNX's.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import product

from sdgraph.frameworks.smaug.from_onnx.pieces import Axis, Span, fewest_pieces
from sdgraph.frameworks.smaug.from_onnx.target import Smaug
from sdgraph.frameworks.smaug.tiling import (
    FIRST_IMAGE_ONLY,
    LANES,
    LARGEST_WINDOW,
    Shape,
    convolution_fault,
    pool_fault,
    product_fault,
    window_count,
)
from sdgraph.translation.refs import Ref

Margins = Sequence[tuple[int, int]]
NO_MARGINS = ((0, 0), (0, 0))


def _cut(t: Smaug, x: Ref, *spans: Sequence[Span]) -> dict[Shape, Ref]:
    """Cut `x` by the spans of each axis. Return the pieces by their index along each axis."""
    pieces: dict[Shape, Ref] = {(): x}
    for axis, along in enumerate(spans):
        pieces = {
            (*place, index): section
            for place, piece in pieces.items()
            for index, section in enumerate(t.sections(piece, axis, along))
        }
    return pieces


def _join(t: Smaug, spans: Sequence[Sequence[Span]], piece_at: Callable[..., Ref]) -> Ref:
    """Concatenate the pieces that `piece_at` gives for each index along each axis."""
    pieces = [piece_at(*place) for place in product(*(range(len(along)) for along in spans))]
    for axis in reversed(range(len(spans))):
        count = len(spans[axis])
        pieces = [t.concat(pieces[n : n + count], axis) for n in range(0, len(pieces), count)]
    return pieces[0]


def _sum(t: Smaug, terms: Sequence[Ref]) -> Ref:
    return reduce(lambda a, b: t.node("EltwiseAdd", [a, b]), terms)


def _reach(count: int, kernel: int, stride: int) -> int:
    """Return the length that this many windows cover."""
    return (count - 1) * stride + kernel


def _covered(spans: Sequence[Span], kernel: int, stride: int) -> list[Span]:
    """Return the spans of the input that these spans of the result read."""
    return [(start * stride, _reach(count, kernel, stride)) for start, count in spans]


def _is_stored(weights: Ref) -> bool:
    return weights.tensor is not None or bool(weights.made_by("Data"))


def _with_whole_lanes(t: Smaug, x: Ref, w: Ref) -> tuple[Ref, Ref]:
    """Pad the last axis of data and weights with zeros, to a multiple of LANES, if that is needed.

    SMV multiplies the padding of that axis too, and ops that move data leave it unset.
    """
    return (x, w) if w.tensor is not None and t.has_finite_padding(x) else _padded_to_lanes(t, x, w)


def _padded_to_lanes(t: Smaug, x: Ref, w: Ref) -> tuple[Ref, Ref]:
    pairs = [*[(0, 0)] * (x.rank - 1), (0, -x.size(-1) % LANES)]
    return t.pad(x, pairs), t.pad(w, pairs)


def image_sizes(t: Smaug, x: Ref) -> Shape:
    """Return the rows and the columns of an image."""
    return tuple(map(x.size, t.spatial_axes))


def with_margins(t: Smaug, x: Ref, margins: Margins, filler: float = 0) -> Ref:
    """Pad the rows and the columns of an image."""
    pairs = dict(zip(t.spatial_axes, margins, strict=True))
    return t.pad(x, [pairs.get(axis, (0, 0)) for axis in range(4)], filler)


def window_op(
    t: Smaug,
    op: str,
    inputs: list[Ref],
    channels: int,
    kernel: Shape,
    stride: Shape,
    **attrs: object,
) -> Ref:
    """Add one convolution or pool, exactly as given."""
    x, is_same = inputs[0], attrs.get("padding") == "SamePadding"
    rows, columns = map(
        window_count,
        image_sizes(t, x),
        (1, 1) if is_same else kernel,
        stride,
    )
    dims = (rows, columns, channels) if t.is_smv else (channels, rows, columns)
    stored = [t.stored(each, t.image_layout) for each in inputs]
    return t.node(op, stored, (x.size(0), *dims), t.image_layout, None, stride=stride, **attrs)


def convolution(t: Smaug, x: Ref, w: Ref, strides: Shape, pads: Margins) -> Ref:
    """Add a convolution of one group, without a bias."""
    filters, _, *sizes = w.static
    kernel = tuple(sizes)
    is_same = list(pads) == [(k // 2, (k - 1) // 2) for k in kernel] and max(kernel) > 1
    if t.is_smv:
        x, w = _with_whole_lanes(t, x, t.transpose(w, (0, 2, 3, 1)))
        is_same = is_same and not convolution_fault(
            x.static, w.static, strides, True, _is_stored(w)
        )
        x = x if is_same else with_margins(t, x, pads)
        x, w = _with_whole_lanes(t, x, w)
        if convolution_fault(x.static, w.static, strides, is_same, _is_stored(w)):
            return _convolution_in_pieces(t, *_padded_to_lanes(t, x, w), strides)
    else:
        # Reference would swap the leading pads.
        is_same = is_same and kernel[0] // 2 == kernel[1] // 2
        x = x if is_same else with_margins(t, x, pads)
    padding = "SamePadding" if is_same else "ValidPadding"
    return window_op(t, "Convolution3d", [x, w], filters, kernel, strides, padding=padding)


def _convolution_in_pieces(t: Smaug, x: Ref, w: Ref, strides: Shape) -> Ref:
    """Add a convolution in pieces that SMV can tile. The images are NHWC and need no padding."""
    kernel, is_stored = w.static[1:3], w.tensor is not None

    def fault(batch: int, rows: int, columns: int, filters: int, depth: int) -> str:
        image = (1, *map(_reach, (rows, columns), kernel, strides), depth)
        weights = (filters, *kernel, depth)
        return (
            FIRST_IMAGE_ONLY
            if batch > 1
            else convolution_fault(image, weights, strides, False, is_stored)
        )

    axes = [Axis(x.size(0)), *map(Axis, map(window_count, x.static[1:3], kernel, strides))]
    # Eight filters of more than 64 pixels do not fit one scratchpad.
    axes += [Axis(w.size(0), LANES if math.prod(kernel) <= 64 else 1), Axis(x.size(3), LANES, True)]
    *spans, depths = fewest_pieces(axes, fault)
    images = _cut(t, x, spans[0], *map(_covered, spans[1:3], kernel, strides), depths)
    kernels = _cut(t, w, spans[3], *([(0, k)] for k in kernel), depths)

    def piece_at(image: int, row: int, column: int, group: int) -> Ref:
        pairs = (
            [images[image, row, column, n], kernels[group, 0, 0, n]] for n in range(len(depths))
        )
        count = spans[3][group][1]
        return _sum(
            t,
            [
                window_op(t, "Convolution3d", pair, count, kernel, strides, padding="ValidPadding")
                for pair in pairs
            ],
        )

    return _join(t, spans, piece_at)


def pool(
    t: Smaug,
    op: str,
    x: Ref,
    kernel: Shape,
    strides: Shape,
    margins: Margins = NO_MARGINS,
    filler: float = 0,
) -> Ref:
    """Add a pool, on an image that is first padded by `margins` of the value `filler`."""
    if not t.is_smv:
        # Reference aborts on the maximum of one value.
        op = "AveragePooling" if kernel == (1, 1) else op
        x = with_margins(t, x, margins, filler)
        return window_op(t, op, [x], x.size(1), kernel, strides, pool_size=kernel)
    batch, *sizes, channels = x.static
    # SMV pools only the first image, so the others become channels.
    x = t.reshape(t.transpose(x, (1, 2, 0, 3)), 1, *sizes, batch * channels) if batch > 1 else x
    x = with_margins(t, x, margins, filler)
    if math.prod(kernel) > LARGEST_WINDOW and min(kernel) > 1:
        x = smv_pool(t, op, x, (kernel[0], 1), (strides[0], 1))
        kernel, strides = (1, kernel[1]), (1, strides[1])
    y = smv_pool(t, op, x, kernel, strides)
    if batch == 1:
        return y
    return t.transpose(t.reshape(y, *image_sizes(t, y), batch, channels), (2, 0, 1, 3))


def smv_pool(t: Smaug, op: str, x: Ref, kernel: Shape, strides: Shape) -> Ref:
    """Add a pool of one NHWC image, in pieces if SMV cannot tile it."""

    def fault(_: int, rows: int, columns: int, channels: int) -> str:
        return pool_fault(
            (1, *map(_reach, (rows, columns), kernel, strides), channels), kernel, strides
        )

    def pooled(image: Ref) -> Ref:
        return window_op(t, op, [image], image.size(3), kernel, strides, pool_size=kernel)

    if not pool_fault(x.static, kernel, strides):
        return pooled(x)
    counts = map(window_count, x.static[1:3], kernel, strides)
    spans = fewest_pieces([Axis(1), *map(Axis, counts), Axis(x.size(3), LANES)], fault)
    images = _cut(t, x, spans[0], *map(_covered, spans[1:3], kernel, strides), spans[3])
    return _join(t, spans, lambda *place: pooled(images[place]))


def inner_product(t: Smaug, a: Ref, b: Ref, is_transposed: bool = False) -> Ref:
    """Multiply two matrices. If `b` `is_transposed`, it has a row for each column of the result."""
    if not t.is_smv:
        weights = t.stored(b, "NC" if is_transposed else "CN")
        return t.node("InnerProduct", [a, weights], (a.size(0), b.size(not is_transposed)))
    a, b = _padded_to_lanes(t, a, b if is_transposed else t.transpose(b, (1, 0)))
    axes = [Axis(a.size(0)), Axis(b.size(0), LANES), Axis(a.size(1), LANES, True)]

    def fault(rows: int, units: int, depth: int) -> str:
        is_stored = b.tensor is not None or (_is_stored(b) and (units, depth) == b.static)
        return product_fault(rows, units, depth, is_stored)

    rows, units, depths = fewest_pieces(axes, fault)
    data, weights_at = _cut(t, a, rows, depths), _cut(t, b, units, depths)

    def piece_at(row: int, unit: int) -> Ref:
        pairs = ([data[row, n], weights_at[unit, n]] for n in range(len(depths)))
        dims = rows[row][1], units[unit][1]
        return _sum(t, [t.node("InnerProduct", pair, dims) for pair in pairs])

    return _join(t, (rows, units), piece_at)
