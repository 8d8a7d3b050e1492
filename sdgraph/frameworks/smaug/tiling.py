"""Which shapes SMV can tile for its scratchpads.

Before a run, SMAUG picks for each node the tiles that fill the three scratchpads best. It aborts if
none fit, and for some shapes the tiles that it picks do not line up. Neither follows a simple bound,
so this makes the same choice, and checks the result. Images are NHWC. Each function named for a fault
gives the node's, or "" if the node runs correctly.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import takewhile

Shape = tuple[int, ...]

# In values, with the padding of each row.
SCRATCHPAD = 16384
# Values in a vector, and filters that are applied at once.
LANES = 8
# Values of one filter that are multiplied at once.
DEPTH = 32
# Along one axis. So many would take gigabytes, and a small file must not take long to check.
_MOST_TILES = 1 << 16
# In pixels, each of which takes a whole vector.
LARGEST_WINDOW = SCRATCHPAD // LANES

ABORTS = f"SMV aborts, since it cannot tile this shape for scratchpads of {SCRATCHPAD:,} values"
FIRST_IMAGE_ONLY = "SMV computes only the first image of a batch"
_MISALIGNED = "SMV's tiles do not line up on this shape, so it gives garbage or crashes"
_TOO_EARLY = (
    "SMV tiles weights of this size before anything runs, so they must come from a Data node"
)

_BATCH, _ROWS, _COLUMNS, _CHANNELS = 0, 1, 2, -1
# The axes that SMV tries to cut after the batch, in its order of preference.
_CUTS = (
    (_CHANNELS,),
    (_ROWS,),
    (_COLUMNS,),
    (_ROWS, _COLUMNS),
    (_CHANNELS, _ROWS),
    (_CHANNELS, _COLUMNS),
)


def padded(width: int) -> int:
    """Return the width of a row with its padding: the next multiple of LANES."""
    return width + -width % LANES


def _size(tile: Shape, whole: Shape = ()) -> int:
    """Count a tile's values, with padding.

    For weights and results, SMAUG uses that of the `whole`.
    """
    return math.prod(tile[:-1]) * (tile[-1] + -(whole or tile)[-1] % LANES)


def fits_scratchpad(shape: Sequence[int]) -> bool:
    """Return whether a tensor needs no tiling."""
    return _size(tuple(shape)) <= SCRATCHPAD


def _cut_axes(shape: Shape, least: Shape) -> Shape | None:
    """Return the axes that SMV cuts, given the op's smallest tile. None if SMV gives up."""
    if _size(shape) <= SCRATCHPAD:
        return ()
    one = _size(shape[1:])
    if one * min(shape[0], least[0]) <= SCRATCHPAD:
        return (_BATCH,)
    for axes in _CUTS if len(shape) == 4 else _CUTS[:1]:
        # In floats and in this order, as SMAUG rounds.
        shares = (min(least[axis], shape[axis]) / shape[axis] for axis in axes)
        if math.prod(shares, start=one) <= SCRATCHPAD:
            return (_BATCH, *axes)
    return None


def _with_dim(shape: Shape, axis: int, size: int) -> Shape:
    dims = list(shape)
    dims[axis] = size
    return tuple(dims)


def _tiles(shape: Shape, cut: Shape, least: Shape, steps: Shape, whole: Shape = ()) -> list[Shape]:
    """Return all the tiles that fit, in the order in which SMAUG breaks ties."""
    smallest = shape
    for axis in cut:
        smallest = _with_dim(smallest, axis, min(least[axis], shape[axis]))
    tiles = [smallest] if _size(smallest, whole) <= SCRATCHPAD else []
    for axis in cut:
        sizes = range(smallest[axis], shape[axis] + 1, steps[axis])
        rows = (map(partial(_with_dim, tile, axis), sizes) for tile in tiles)
        tiles = [t for row in rows for t in takewhile(lambda t: _size(t, whole) <= SCRATCHPAD, row)]
    return tiles


def _weight_tiles(weights: Shape, cut: Shape, depth: int, is_depth_set: bool) -> list[Shape]:
    """Return the tiles of weights that go with a tile of data.

    If the data is cut along its `depth`, they must have the same depth.
    """
    matching = _with_dim(weights, _CHANNELS, depth)
    steps = (LANES, *weights[1:-1], DEPTH)
    is_recounted = len(weights) == 2 and cut == (_BATCH,)
    return _tiles(
        matching, cut[:1] if is_depth_set else cut, steps, steps, () if is_recounted else weights
    )


def _fullest(
    choices: Iterable[tuple[Shape, ...]], *sizes: Callable[[Shape], int]
) -> Sequence[Shape]:
    """Return the first choice of tiles with the most values.

    Its last tile, the result's, must fit.
    """
    return max(
        (tiles for tiles in choices if sizes[-1](tiles[-1]) <= SCRATCHPAD),
        key=lambda tiles: sum(size(tile) for size, tile in zip(sizes, tiles, strict=True)),
        default=(),
    )


def _spans(
    size: int, tile: int, kernel: int, stride: int, before: int = 0
) -> list[tuple[int, int]]:
    """Return the start and the length of each tile along an axis. Empty if they would never end."""
    spans, start, length = list[tuple[int, int]](), 0, tile
    if tile < size and (steps := (tile + before - kernel) // stride) > 0:
        length = kernel + steps * stride - before
    while start + length < size:
        if length + stride <= kernel or len(spans) == _MOST_TILES:
            return []
        spans.append((start, length))
        start, length = start + length + stride - kernel, tile
    return [*spans, (start, size - start)] if start < size else spans


def window_count(size: int, kernel: int, stride: int) -> int:
    return (size - kernel) // stride + 1


@lru_cache(4096)
def convolution_fault(
    image: Shape, weights: Shape, strides: Shape, is_same: bool, is_stored: bool
) -> str:
    """Return a convolution's fault. `is_stored` says that its weights come from a Data node."""
    if image[_BATCH] > 1:
        return FIRST_IMAGE_ONLY
    filters, *kernel, _ = weights
    height, width = (
        window_count(size + (k - 1) * is_same, k, stride)
        for size, k, stride in zip(image[1:3], kernel, strides, strict=True)
    )
    result, least = (1, height, width, filters), (1, kernel[0], image[_COLUMNS], DEPTH)
    image_cut = _cut_axes(image, least)
    weights_cut = _cut_axes(weights, (LANES, *kernel, DEPTH))
    result_cut = _cut_axes(result, (1, 1, width, LANES))
    if image_cut is None or weights_cut is None or result_cut is None:
        return ABORTS
    is_by_rows = _ROWS in image_cut or (_ROWS in result_cut and not weights_cut)
    top, bottom = (kernel[0] // 2, (kernel[0] - 1) // 2) if is_same else (0, 0)

    def choices() -> Iterator[tuple[Shape, ...]]:
        for tile in _tiles(image, image_cut, least, (1, strides[0], 1, DEPTH)):
            rows = window_count(tile[_ROWS] + top, kernel[0], strides[0]) if is_by_rows else height
            for part in _weight_tiles(weights, weights_cut, tile[-1], _CHANNELS in image_cut):
                counts: Sequence[int] = part[:1]
                if result_cut and not (is_by_rows or weights_cut):
                    counts = range(min(filters, LANES), filters + 1, LANES)
                yield from ((tile, part, (1, rows, width, count)) for count in counts)

    best = _fullest(choices(), _size, partial(_size, whole=weights), partial(_size, whole=result))
    if not best:
        return ABORTS
    tile, part, result_tile = best
    if is_by_rows:
        spans = _spans(image[_ROWS], tile[_ROWS], kernel[0], strides[0], top)
        heights = _result_rows(spans, kernel[0], strides[0], top, bottom)
        # SMAUG takes a single tile to be the tensor itself.
        is_single = len(spans) == 1 and tile[-1] == image[-1] and bool(image_cut)
        if sum(heights) != height or is_single or (len(heights), part[0]) == (1, filters):
            return _MISALIGNED
        if _size((max(heights), width, part[0])) > _size(result_tile, result):
            return ABORTS
    return "" if is_stored or part == weights else _TOO_EARLY


def _result_rows(
    spans: list[tuple[int, int]], kernel: int, stride: int, top: int, bottom: int
) -> list[int]:
    """Return how many rows each tile of a convolution gives. Empty if a tile is misplaced."""
    used = spans[:-1] if spans and spans[-1][1] + bottom < kernel else spans
    heights, done = [], 0
    for place, (start, length) in enumerate(used):
        above, below = top * (place == 0), bottom * (place == len(spans) - 1)
        computed = window_count(above + length + below, kernel, stride)
        allowance = bottom * (place == len(used) - 1) if place else top
        allotted = window_count(length + allowance, kernel, stride)
        if start - above != done * stride - top or not 0 < allotted <= computed:
            return []
        heights.append(allotted)
        done += allotted
    return heights


@lru_cache(4096)
def product_fault(rows: int, units: int, depth: int, is_stored: bool) -> str:
    """Return an InnerProduct's fault. Its result must be one tile."""
    data, weights, result, least = (rows, depth), (units, depth), (rows, units), (1, DEPTH)
    data_cut, weights_cut = _cut_axes(data, least), _cut_axes(weights, (LANES, DEPTH))
    if data_cut is None or weights_cut is None or _size(result) > SCRATCHPAD:
        return ABORTS
    choices = (
        (tile, part, (tile[0], units))
        for tile in _tiles(data, data_cut, least, least)
        for part in _weight_tiles(weights, weights_cut, tile[-1], _CHANNELS in data_cut)
    )
    weights_size = partial(_size, whole=() if weights_cut == (_BATCH,) else weights)
    best = _fullest(choices, _size, weights_size, _size)
    if not best or best[0][0] < rows:
        return ABORTS
    return "" if is_stored or best[1] == weights else _TOO_EARLY


@lru_cache(4096)
def pool_fault(image: Shape, kernel: Shape, strides: Shape) -> str:
    if image[_BATCH] > 1:
        return FIRST_IMAGE_ONLY
    result = (1, *map(window_count, image[1:3], kernel, strides), image[-1])
    least = (1, *kernel, LANES)
    cut, result_cut = _cut_axes(image, least), _cut_axes(result, (1, 1, 1, LANES))
    if cut is None or result_cut is None:
        return ABORTS
    for axis, other in ((_ROWS, _COLUMNS), (_COLUMNS, _ROWS)):
        if axis in cut:
            # The result is cut along this axis too, and along at most one more.
            result_cut = (axis, *[a for a in (_CHANNELS, other) if a in result_cut][:1])

    def pooled(tile: Shape) -> Shape:
        rows, columns = map(window_count, tile[1:3], kernel, strides)
        return (
            1,
            rows if _ROWS in result_cut else result[_ROWS],
            columns if _COLUMNS in result_cut else result[_COLUMNS],
            tile[-1] if _CHANNELS in result_cut else result[-1],
        )

    choices = ((tile, pooled(tile)) for tile in _tiles(image, cut, least, (1, *strides, LANES)))
    if not (best := _fullest(choices, _size, partial(_size, whole=result))):
        return ABORTS
    tile, result_tile = best
    rows, columns = spans = list(map(_spans, image[1:3], tile[1:3], kernel, strides))
    for along, k, stride, count, step in zip(
        spans, kernel, strides, result[1:3], result_tile[1:3], strict=True
    ):
        found = [(start, window_count(length, k, stride)) for start, length in along]
        firsts = range(0, count, step)
        if len(found) != len(firsts) or found != [
            (n * stride, min(step, count - n)) for n in firsts
        ]:
            return _MISALIGNED
    # SMAUG takes a single tile to be the tensor itself, and starts a new row only at the very edge.
    is_single = bool(cut) and len(rows) == len(columns) == 1 and tile[-1] == image[-1]
    is_short = len(rows) > 1 and sum(columns[-1]) < image[_COLUMNS]
    return _MISALIGNED if is_single or is_short else ""


def batch_norm_fault(data: Shape) -> str:
    """Return a BatchNorm's fault. Its four parameters share one scratchpad."""
    do_parameters_fit = _size((4, data[-1])) <= SCRATCHPAD
    if len(data) == 2:
        if data[0] > 1 or data[1] % LANES:
            return "at rank 2, SMV needs one row, and a multiple of 8 columns"
        return "" if do_parameters_fit or _size(data) > SCRATCHPAD else _MISALIGNED
    return "" if do_parameters_fit and _cut_axes(data, (1, *[LANES] * 3)) is not None else ABORTS


def softmax_fault(width: int) -> str:
    if width % LANES:
        return "SMV needs a multiple of 8 columns, and gives garbage for the rest"
    return ABORTS if width > SCRATCHPAD else ""
