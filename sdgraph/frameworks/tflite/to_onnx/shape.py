"""TFLite's ops that make tensors, or move their elements."""

from collections.abc import Sequence

from sdgraph.core.errors import UnsupportedError
from sdgraph.frameworks.tflite.to_onnx.quantized import (
    Stated,
    dequantized,
    quantized,
    scales_in,
    zero_of,
)
from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary import shapes
from sdgraph.translation.vocabulary.nn import flip, split, stacked, strided_slice

moving = Rules()

moving["BATCH_TO_SPACE_ND"], moving["SLICE"] = shapes.batch_to_space, shapes.slice_of_size
moving["MIRROR_PAD"], moving["TRANSPOSE"] = shapes.mirror_pad, shapes.transpose_by
moving["REVERSE_SEQUENCE"] = shapes.reverse_sequence
moving["BROADCAST_ARGS"] = lambda b, x, y: b.cast(shapes.broadcast_shapes(b, x, y), x)
moving["BROADCAST_TO"] = lambda b, x, shape: b.Expand(x, b.as_indices(shape))
# A sparse constant is dense by now.
moving["DENSIFY"] = lambda b, x: x
moving["EXPAND_DIMS"] = lambda b, x, axis: b.Unsqueeze(x, b.as_indices(axis))
moving["FILL"] = lambda b, shape, x: b.fill(b.as_indices(shape), b.reshape(x, []))
moving["PACK"] = lambda b, *parts, axis: stacked(b, parts, axis)
moving["RANGE"] = lambda b, *bounds: b.Range(*(b.reshape(bound, []) for bound in bounds))
moving["REVERSE_V2"] = lambda b, x, axes: flip(b, x, axes.ints)
moving["SHAPE"] = lambda b, x, *, stated: b.cast(b.Shape(x), stated.element)
moving["SPLIT"] = lambda b, axis, x, *, num_splits: split(b, x, b.output_count, axis.ints[0])
moving["SPLIT_V"] = lambda b, x, sizes, axis, *, num_splits: shapes.split_unevenly(
    b, x, sizes, axis
)
moving["TILE"] = lambda b, x, counts: x if x.dims == () else b.Tile(x, b.as_indices(counts))
moving["ZEROS_LIKE"] = lambda b, x: b.fill(b.Shape(x), 0, x)


@moving.op("RANK")
def _rank(b: Builder, x: Ref) -> Ref:
    return b.cast(b.Size(b.Shape(x)), "int32") if x.dims is None else b.const(x.rank, "int32")


@moving.op("RESHAPE")
def _reshape(
    b: Builder, x: Ref, shape: Ref | None = None, *, new_shape: Sequence[int] | None
) -> Ref:
    """A vector of int32 wins over the option. In that, old files say [0] for a scalar."""
    if shape and shape.element.name == "int32" and (shape.dims is None or shape.rank == 1):
        return b.reshape(x, [shape])
    if new_shape is None and not (x.is_static and set(x.static) <= {1}):
        raise UnsupportedError("it has neither a vector of int32 nor new_shape")
    return b.reshape(x, () if new_shape in (None, (0,)) else new_shape or ())


@moving.op("SQUEEZE")
def _squeeze(b: Builder, x: Ref, *, squeeze_dims: Sequence[int] | None) -> Ref:
    return b.Squeeze(x, sorted({axis % x.rank for axis in squeeze_dims or ()}) or None)


@moving.op("UNPACK")
def _unpack(b: Builder, x: Ref, *, num: int, axis: int) -> list[Ref]:
    require(
        not x.dims or type(x.dims[axis]) is not int or x.dims[axis] == num,
        f"its axis is not {num} long",
    )
    return [b.Gather(x, b.const(index), axis=axis) for index in range(b.output_count)]


@moving.op("CONCATENATION")
def _concat(
    b: Builder, *parts: Ref, axis: int, fused_activation_function: str, stated: Stated
) -> Ref:
    """A part with another scale than the result is quantised again."""
    if fused_activation_function != "NONE":
        b.warn("LiteRT skips its fused activation, and so does the translation")
    result = stated.outputs[0]
    alike = [
        quantized(b, dequantized(b, part, scales), result)
        if part.element.bits == 8 and scales and scales_in(result) not in (None, scales)
        else part
        for part, scales in zip(parts, map(scales_in, stated.inputs), strict=True)
    ]
    return shapes.concat(b, alike, axis)


@moving.op("STRIDED_SLICE")
def _strided_slice(
    b: Builder,
    x: Ref,
    begin: Ref,
    end: Ref,
    strides: Ref,
    *,
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
    offset: bool,
) -> Ref:
    """With `offset`, the ends count from the beginnings."""
    masks = begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    end = b.Add(begin, end) if offset else end
    steps, starts = b.entries(strides), list(b.entries(begin))
    for place, step in enumerate(steps):
        # Unlike TensorFlow, it heeds the mask on an axis of which it takes one element.
        if (begin_mask & shrink_axis_mask) >> place & 1:
            starts[place] = -1 if isinstance(step, int) and step < 0 else 0
    return strided_slice(b, x, starts, b.entries(end), steps, masks)


@moving.op("PAD PADV2")
def _pad(b: Builder, x: Ref, pairs: Ref, value: Ref | None = None, *, stated: Stated) -> Ref:
    filling = b.reshape(value, []) if value else zero_of(b, x, stated.outputs[0])
    return shapes.pad(b, x, pairs, filling)


@moving.op("SPACE_TO_BATCH_ND")
def _space_to_batch(b: Builder, x: Ref, block_shape: Ref, pairs: Ref, *, stated: Stated) -> Ref:
    return shapes.space_to_batch(b, x, block_shape, pairs, zero_of(b, x, stated.outputs[0]))
