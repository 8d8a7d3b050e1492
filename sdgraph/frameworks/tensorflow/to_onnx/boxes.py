"""TensorFlow's ops on boxes: cropping, and non-maximum suppression."""

import math
from collections.abc import Callable

from sdgraph.translation.builder import INT64, Builder
from sdgraph.translation.control import while_loop
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary.arithmetic import reduce_axes, rounded_away
from sdgraph.translation.vocabulary.nn import split, with_rank

rules = Rules()


@rules.op("CropAndResize")
def _crop(
    b: Builder,
    x: Ref,
    boxes: Ref,
    images: Ref,
    size: Ref,
    *,
    method: str,
    extrapolation_value: float,
) -> Ref:
    """Sample a grid of points in each box. A point outside the image gets the extrapolation value."""
    x, corners = with_rank(b, x, 4), split(b, b.reshape(boxes, [-1, 4]), 4, 1)
    height, width = b.dim(x, 1), b.dim(x, 2)
    counts = [b.vector([entry]) for entry in b.entries(b.reshape(size, [2]))]
    rows, is_row = _points(b, corners[0], corners[2], height, counts[0], [2])
    columns, is_column = _points(b, corners[1], corners[3], width, counts[1], [1])
    pixels = b.reshape(x, [b.Mul(b.Mul(b.dim(x, 0), height), width), b.dim(x, 3)])
    first_rows = b.Mul(b.reshape(b.cast(images, INT64), [-1, 1, 1]), height)

    def at(row: Ref, column: Ref) -> Ref:
        places = b.Add(b.Mul(b.Add(first_rows, b.cast(row, INT64)), width), b.cast(column, INT64))
        return b.cast(b.Gather(pixels, places), "float32")

    def blend(places: Ref, sample: Callable[[Ref], Ref]) -> Ref:
        before, after = sample(b.Floor(places)), sample(b.Ceil(places))
        share = b.Unsqueeze(b.Sub(places, b.Floor(places)), [3])
        return b.Add(before, b.Mul(b.Sub(after, before), share))

    if method == "nearest":
        crops = at(rounded_away(b, rows), rounded_away(b, columns))
    else:
        crops = blend(rows, lambda row: blend(columns, lambda column: at(row, column)))
    return b.Where(b.Unsqueeze(b.And(is_row, is_column), [3]), crops, extrapolation_value)


def _points(
    b: Builder, start: Ref, end: Ref, size: Ref, count: Ref, new_axis: list[int]
) -> tuple[Ref, Ref]:
    """Return each box's positions along one axis, with 0 for those outside, and which are inside."""
    last = b.cast(b.Sub(size, 1), start)
    step = b.Div(b.Mul(b.Sub(end, start), last), b.cast(b.Max(b.Sub(count, 1), 1), start))
    spread = b.Add(b.Mul(start, last), b.Mul(b.cast(b.count_to(count), start), step))
    places = b.Where(b.Greater(count, 1), spread, b.Mul(b.Mul(b.Add(start, end), 0.5), last))
    is_inside = b.And(b.GreaterOrEqual(places, 0), b.LessOrEqual(places, last))
    return b.Unsqueeze(b.Where(is_inside, places, 0), new_axis), b.Unsqueeze(is_inside, new_axis)


def _bound(b: Builder, threshold: Ref) -> Ref:
    return b.reshape(b.cast(threshold, "float32"), [1])


@rules.op("NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4")
@rules.op("NonMaxSuppressionV5")
def _suppress(
    b: Builder,
    boxes: Ref,
    scores: Ref,
    most: Ref,
    *thresholds: Ref,
    iou_threshold: float = 0,
    pad_to_max_output_size: bool = False,
) -> list[Ref]:
    """Select boxes. `thresholds` are those for the overlap, the score and soft suppression."""
    given = [*thresholds[:2]] or [b.const(iou_threshold)]
    overlap, least = (_bound(b, t) for t in [*given, b.const(-math.inf)][:2])
    if len(thresholds) > 2 and not (thresholds[2].tensor and not thresholds[2].value.any()):
        require(scores.element.bits == 32, "soft suppression in 16 bits is not supported")
        results = _one_by_one(
            b, scores, most, overlap, least, thresholds[2], _overlaps_of(b, boxes)
        )
    else:
        batch = [b.Unsqueeze(b.cast(x, "float32"), range(n)) for x, n in ((boxes, 1), (scores, 2))]
        found = b.NonMaxSuppression(*batch, b.as_indices(most), overlap, least)
        chosen = b.Gather(found, b.const(2), axis=1)
        results = [chosen, b.Gather(scores, chosen)] if len(thresholds) > 2 else [chosen]
    count = b.Size(results[0])
    if pad_to_max_output_size:
        missing = b.Sub(b.as_indices(most), count)
        results = [b.Concat(x, b.fill(missing, 0, x), axis=0) for x in results]
    return [*results, count]


@rules.op("NonMaxSuppressionWithOverlaps")
def _suppress_by_table(
    b: Builder, table: Ref, scores: Ref, most: Ref, overlap: Ref, least: Ref
) -> Ref:
    def overlaps(box: Ref, others: Ref) -> Ref:
        return b.Gather(b.Gather(with_rank(b, table, 2), b.reshape(box, [])), others)

    return _one_by_one(b, scores, most, overlap, least, b.const(0, table), overlaps)[0]


def _overlaps_of(b: Builder, boxes: Ref) -> Callable[[Ref, Ref], Ref]:
    """Return the function that gives the intersection over the union, of one box with several."""
    first, second = split(b, with_rank(b, boxes, 2), 2, 1)
    low, high = b.Min(first, second), b.Max(first, second)

    def area(sides: Ref) -> Ref:
        return b.reshape(b.Mul(*split(b, sides, 2, 1)), [-1])

    areas = area(b.Sub(high, low))

    def overlaps(box: Ref, others: Ref) -> Ref:
        lows, highs, sizes = ([b.Gather(x, at) for at in (box, others)] for x in (low, high, areas))
        shared = area(b.Max(b.Sub(b.Min(*highs), b.Max(*lows)), 0))
        return b.Where(b.Greater(b.Min(*sizes), 0), b.Div(shared, b.Sub(b.Add(*sizes), shared)), 0)

    return overlaps


def _one_by_one(
    b: Builder,
    scores: Ref,
    most: Ref,
    overlap: Ref,
    least: Ref,
    sigma: Ref,
    overlaps: Callable[[Ref, Ref], Ref],
) -> list[Ref]:
    """Return the chosen boxes and their scores, as TensorFlow finds them.

    The best box is held against those chosen since it was last looked at. It is chosen if its score
    stays, and goes back with a lower one if `sigma` is above 0.
    """
    is_soft = b.Greater(sigma, 0)
    decay = b.Where(is_soft, b.Div(-0.5, sigma), 0)

    def goes_on(waiting: Ref, seen: Ref, chosen: Ref, found: Ref) -> Ref:
        has_room = b.Less(b.Size(chosen), b.cast(most, INT64))
        return b.And(has_room, b.Greater(reduce_axes(b, "Max", waiting, [0], False), -math.inf))

    def step(waiting: Ref, seen: Ref, chosen: Ref, found: Ref) -> list[Ref]:
        box, count = b.ArgMax(waiting, axis=0), b.Shape(chosen)
        before = b.Gather(waiting, box)
        # The box itself comes last, so that nothing is empty, and counts for nothing.
        others = b.Slice(b.Concat(chosen, box, axis=0), b.Gather(seen, box), b.Add(count, 1))
        shares = overlaps(box, others)
        is_other = b.Not(b.Equal(others, box))
        weights = b.Where(is_other, b.Exp(b.Mul(b.Mul(decay, shares), shares)), 1)
        after = b.Mul(before, b.ReduceProd(weights))
        is_near = reduce_axes(b, "Max", b.And(is_other, b.Greater(shares, overlap)), [0], True)
        is_kept = b.Or(is_soft, b.Not(is_near))
        is_chosen = b.And(is_kept, b.Equal(after, before))
        returns = b.And(b.And(is_kept, b.Not(is_chosen)), b.Greater(after, least))
        return [
            b.ScatterElements(waiting, box, b.Where(returns, after, -math.inf)),
            b.ScatterElements(seen, box, count),
            b.Concat(chosen, b.Compress(box, is_chosen, axis=0), axis=0),
            b.Concat(found, b.Compress(before, is_chosen, axis=0), axis=0),
        ]

    # One more box, which is never chosen, gives the maximum something to look at.
    scores = with_rank(b, scores, 1)
    waiting = b.Pad(b.Where(b.Greater(scores, least), scores, -math.inf), [0, 1], -math.inf)
    first = [waiting, b.fill(b.Shape(waiting), 0, INT64), b.ints([]), b.const([], scores)]
    return while_loop(b, first, goes_on, step)[2:]


@rules.op("CombinedNonMaxSuppression")
def _suppress_classes(
    b: Builder,
    boxes: Ref,
    scores: Ref,
    most_each: Ref,
    most: Ref,
    overlap: Ref,
    least: Ref,
    *,
    pad_per_class: bool,
    clip_boxes: bool,
) -> list[Ref]:
    """Suppress within each class, and take each image's best boxes of all classes."""
    scores = b.Transpose(with_rank(b, scores, 3), perm=[0, 2, 1])
    boxes = b.Transpose(with_rank(b, boxes, 4), perm=[0, 2, 1, 3])
    batch, classes, count = (b.dim(scores, axis) for axis in range(3))
    most_each, most = b.as_indices(most_each), b.as_indices(most)
    is_shared, total = boxes.shape[1] == 1, b.Mul(classes, count)
    if is_shared:
        boxes, groups = b.Squeeze(boxes, [1]), scores
    else:
        boxes = b.Expand(boxes, b.vector([1, classes, 1, 1]))
        groups = b.reshape(scores, [b.Mul(batch, classes), 1, count])
    found = b.NonMaxSuppression(
        b.reshape(boxes, [b.dim(groups, 0), count, 4]),
        groups,
        most_each,
        _bound(b, overlap),
        _bound(b, least),
    )
    none = b.fill(b.Shape(groups), -math.inf, scores)
    kept = b.reshape(b.ScatterND(none, found, b.GatherND(groups, found)), [batch, total])

    size = b.Min(most, b.Mul(most_each, classes)) if pad_per_class else most
    best, places = b.add("TopK", [b.Pad(kept, b.vector([0, 0, 0, size]), -math.inf), size], {}, 2)
    is_found = b.Greater(best, -math.inf)
    places, count = b.Where(is_found, places, 0), b.Max(count, 1)
    table = b.Pad(
        b.reshape(boxes, [batch, b.dim(groups, 2) if is_shared else total, 4]), [0, 0, 0, 0, 1, 0]
    )
    rows = b.Unsqueeze(b.Mod(places, count) if is_shared else places, [2])
    corners = b.GatherElements(table, b.Expand(rows, [1, 1, 4]), axis=1)
    return [
        b.Where(b.Unsqueeze(is_found, [2]), b.Clip(corners, 0, 1) if clip_boxes else corners, 0),
        b.Where(is_found, best, 0),
        b.Div(places, count),
        reduce_axes(b, "Sum", b.cast(is_found, INT64), [1], False),
    ]
