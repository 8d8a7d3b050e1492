"""Resizing and rearranging pixels in TFLite. compositions.py leaves only the forms that it has."""

from sdgraph.frameworks.tflite.from_onnx.target import INT32, TFLite
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules

rules = Rules()


@rules.op("Resize")
def _resize(
    t: TFLite,
    x: Ref,
    roi: None,
    scales: None,
    sizes: Ref,
    *,
    mode: str,
    coordinate_transformation_mode: str,
    nearest_mode: str,
    axes: list[int],
) -> Ref:
    return t.op(
        "RESIZE_BILINEAR" if mode == "linear" else "RESIZE_NEAREST_NEIGHBOR",
        x,
        after=[t.cast(sizes, INT32)],
        dims=t.result.shape,
        align_corners=coordinate_transformation_mode == "align_corners",
        half_pixel_centers=coordinate_transformation_mode == "half_pixel",
    )


@rules.op("DepthToSpace SpaceToDepth")
def _blocks(t: TFLite, x: Ref, *, blocksize: int, mode: str = "DCR") -> Ref:
    op = "DEPTH_TO_SPACE" if t.source.op == "DepthToSpace" else "SPACE_TO_DEPTH"
    return x if blocksize == 1 else t.op(op, x, dims=t.result.shape, block_size=blocksize)
