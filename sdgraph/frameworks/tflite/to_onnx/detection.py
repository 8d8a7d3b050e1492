"""TFLite's ops that select boxes."""

import numpy as np

from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary.nn import split

computing = Rules()


def _padded(b: Builder, rows: Ref, count: Ref) -> Ref:
    """Return `rows` with zeros after them, up to this count."""
    missing = b.Sub(count, b.dim(rows, 0))
    y = b.Concat(rows, b.fill(b.vector([missing, b.Shape(rows, start=1)]), 0, rows), axis=0)
    if count.tensor:
        y.dims = (count.ints[0], *rows.shape[1:])
    return y


def _column(b: Builder, table: Ref, index: int) -> Ref:
    return b.Gather(table, b.const(index), axis=1)


@computing.op("NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5")
def _suppress(
    b: Builder,
    boxes: Ref,
    scores: Ref,
    most: Ref,
    overlap: Ref,
    lowest: Ref,
    sigma: Ref | None = None,
) -> list[Ref]:
    """A box whose overlap equals the threshold is suppressed, unlike in ONNX."""
    require(sigma is None or not sigma.value.any(), "soft suppression is not supported")
    require(
        0 < overlap.value.item() <= 1, "its threshold for the overlap is not above 0 and up to 1"
    )
    bounds = b.const(np.nextafter(overlap.value.reshape(1), np.float32(0))), b.reshape(lowest, [1])
    batch, most = (b.Unsqueeze(boxes, [0]), b.Unsqueeze(scores, [0, 1])), b.as_indices(most)
    chosen = _column(b, b.NonMaxSuppression(*batch, most, *bounds), 2)
    results = [b.cast(chosen, "int32"), *([b.Gather(scores, chosen)] if sigma else [])]
    return [*(_padded(b, result, most) for result in results), b.cast(b.Size(chosen), "int32")]


def _corners(b: Builder, offsets: Ref, anchors: Ref, scales: list[float]) -> Ref:
    """Decode offsets of centres and sizes into boxes of (top, left, bottom, right)."""
    steps = b.Div(b.cast(b.Slice(offsets, [0], [4], [1]), "float64"), b.const(scales))
    shifts, growths = split(b, steps, 2, 1)
    centres, sizes = (b.Slice(b.cast(anchors, steps), [n], [n + 2], [1]) for n in (0, 2))
    centres = b.cast(b.Add(b.Mul(shifts, sizes), centres), offsets)
    halves = b.cast(b.Mul(b.Mul(b.Exp(growths), 0.5), sizes), offsets)
    return b.Concat(b.Sub(centres, halves), b.Add(centres, halves), axis=1)


@computing.op("custom:TFLite_Detection_PostProcess")
def _detect(
    b: Builder,
    offsets: Ref,
    scores: Ref,
    anchors: Ref,
    *,
    max_detections: int,
    max_classes_per_detection: int,
    detections_per_class: int,
    use_regular_nms: bool,
    nms_score_threshold: float,
    nms_iou_threshold: float,
    num_classes: int,
    y_scale: float,
    x_scale: float,
    h_scale: float,
    w_scale: float,
) -> list[Ref]:
    """Rows past the count are zeros. LiteRT may leave them unset."""
    require(0 < nms_iou_threshold <= 1, "its threshold for the overlap is not above 0 and up to 1")
    require(
        scores.size(2) - num_classes in (0, 1),
        "its scores are not for its classes and a background",
    )
    scales = np.array([y_scale, x_scale, h_scale, w_scale], np.float32).tolist()
    boxes = _corners(b, b.Squeeze(offsets, [0]), anchors, scales)
    scores = b.Slice(b.Squeeze(scores, [0]), [-num_classes], [scores.size(2)], [1])
    # A score that equals the threshold counts, unlike in ONNX.
    lowest = np.nextafter(np.array([nms_score_threshold], np.float32), np.float32(-np.inf))

    def select(by_class: Ref, most: int) -> Ref:
        batch = b.Unsqueeze(boxes, [0]), b.Unsqueeze(b.Transpose(by_class, perm=[1, 0]), [0])
        return b.NonMaxSuppression(
            *batch, [most], np.array([nms_iou_threshold], np.float32), lowest
        )

    if use_regular_nms:
        chosen = select(scores, min(detections_per_class, max_detections))
        classes, rows = _column(b, chosen, 1), _column(b, chosen, 2)
        found = b.Gather(b.reshape(scores, [-1]), b.Add(b.Mul(rows, num_classes), classes))
        count = b.Min(b.Shape(found), max_detections)
        found, order = b.add("TopK", [found, count], {}, 2)
        results = [b.Gather(boxes, b.Gather(rows, order)), b.Gather(classes, order), found]
    else:
        require(max_classes_per_detection <= num_classes, "it wants more classes than there are")
        best, classes = b.add("TopK", [scores, [max_classes_per_detection]], {}, 2)
        rows = _column(b, select(b.Slice(best, [0], [1], [1]), max_detections), 2)
        repeated = b.Tile(b.Gather(boxes, rows), [1, max_classes_per_detection])
        count, size = b.Shape(rows), b.Mul(b.Shape(rows), max_classes_per_detection)
        results = [b.reshape(repeated, [size, 4])]
        results += [b.reshape(b.Gather(table, rows), [size]) for table in (classes, best)]
    total = b.ints([max_detections * max_classes_per_detection])
    padded = [b.Unsqueeze(_padded(b, b.cast(result, boxes), total), [0]) for result in results]
    return [*padded, b.cast(count, boxes)]
