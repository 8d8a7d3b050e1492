"""SameDiff's operators that resize images and rearrange their pixels, in ONNX."""

from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary import shapes
from sdgraph.translation.vocabulary.images import resize_nearest
from sdgraph.translation.vocabulary.nn import channels_first, channels_last, upsample_nearest

Ints = tuple[int, ...]
Floats = tuple[float, ...]
rules = Rules()


@rules.op("upsampling2d upsampling3d")
def _upsample(b: Builder, x: Ref, *, ints: Ints) -> Ref:
    count = 2 if b.node_op.endswith("2d") else 3
    is_last = not (*ints, 0)[count]
    y = upsample_nearest(b, channels_first(b, x, count + 2, is_last), ints[:count])
    return channels_last(b, y, count + 2, is_last)


@rules.op("depth_to_space space_to_depth")
def _blocks(b: Builder, x: Ref, *, ints: Ints) -> Ref:
    (size, is_last), op = ints, "DepthToSpace" if b.node_op == "depth_to_space" else "SpaceToDepth"
    (y,) = b.add(op, [channels_first(b, x, 4, is_last)], {"blocksize": size})
    return channels_last(b, y, 4, is_last)


@rules.op("space_to_batch batch_to_space")
def _batched_blocks(b: Builder, x: Ref, pairs: Ref, *, ints: Ints) -> Ref:
    """Only the first integer counts, for both axes."""
    move = shapes.space_to_batch if b.node_op == "space_to_batch" else shapes.batch_to_space
    return move(b, x, b.ints(ints[:1] * 2), pairs)


def _bilinear(b: Builder, x: Ref, size: Ref, coordinates: str) -> Ref:
    image = channels_first(b, x if x.is_float else b.cast(x, "float32"), 4)
    sizes = b.vector([b.Shape(image, end=2), size])
    y = b.Resize(
        image, None, None, sizes, mode="linear", coordinate_transformation_mode=coordinates
    )
    return channels_last(b, y, 4)


@rules.op("resize_bilinear")
def _resize_bilinear(
    b: Builder, x: Ref, size: Ref | None = None, *, ints: Ints = (), bools: Ints = (False, False)
) -> Ref:
    is_aligned, is_centred = (*bools, False)[:2]
    require(not (is_aligned and is_centred), "it has both aligned corners and half-pixel centres")
    mode = "align_corners" if is_aligned else "half_pixel" if is_centred else "asymmetric"
    return _bilinear(b, x, size or b.ints(ints), mode)


@rules.op("image_resize")
def _resize(b: Builder, x: Ref, size: Ref, *, ints: Ints = (0,), bools: Ints = ()) -> Ref:
    require(not any(bools), "keeping the aspect ratio, and antialiasing, are not supported")
    require(ints in ((0,), (1,)), "only the bilinear and the nearest method are supported")
    if ints[0]:
        return resize_nearest(b, x, size, align_corners=False, half_pixel_centers=True)
    return _bilinear(b, x, size, "half_pixel")


@rules.op("adjust_contrast_v2")
def _contrast(b: Builder, x: Ref, *, floats: Floats) -> Ref:
    mean = b.ReduceMean(x, [-3, -2])
    return b.Add(b.Mul(b.Sub(x, mean), floats[0]), mean)
