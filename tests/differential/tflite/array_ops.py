"""Recipes for TFLite's ops that make tensors, move their elements or take indices."""

import math

import numpy as np

from differential.tflite.calls import ANY, BYTES, QUANTIZED, recipe


@recipe("ZEROS_LIKE", "float32 int32 int64")
@recipe("MATRIX_DIAG", "float32 int32 int8")
def _one_input(c):
    c.op([c.data(c.draw.shape(1))])


@recipe("RANK SHAPE", ANY)
def _shape(c):
    dtype = c.index_type() if c.rule == "SHAPE" else "int32"
    options = {"out_type": dtype.upper()} if c.rule == "SHAPE" else {}
    c.op([c.data(c.draw.shape())], [c.result(dtype)], **options)


@recipe("RESHAPE", ANY)
def _reshape(c):
    shape = c.draw.shape()
    dims = [shape[axis] for axis in c.draw.permutation(len(shape))] + [1] * c.draw.chance()
    if dims and 0 not in dims and c.draw.chance():
        dims = [-1, *dims[c.draw.int(1, len(dims)) :]]
    x = c.data(shape)
    if c.draw.chance(0.3):
        return c.op([x], new_shape=dims or [0])
    return c.op([x, c.given(dims)], new_shape=c.draw.choice([None, [7]]))


@recipe("SQUEEZE", ANY)
def _squeeze(c):
    shape = c.draw.shape()
    ones = [axis - len(shape) * c.draw.chance() for axis, size in enumerate(shape) if size == 1]
    c.op([c.data(shape)], squeeze_dims=ones[: c.draw.int(0, 2)])


@recipe("EXPAND_DIMS", ANY)
def _expand(c):
    shape = c.draw.shape()
    c.op([c.data(shape), c.given(c.draw.axis(len(shape) + 1), c.index_type())])


@recipe("TRANSPOSE", ANY)
def _transpose(c):
    shape = c.draw.shape(1, 5)
    order = [axis - len(shape) * c.draw.chance(0.1) for axis in c.draw.permutation(len(shape))]
    c.op([c.data(shape), c.given(order)])


@recipe("REVERSE_V2", ANY)
def _reverse(c):
    shape = c.draw.shape(1)
    c.op([c.data(shape), c.given(c.draw.axes(len(shape), 1))])


@recipe("REVERSE_SEQUENCE", "float32 int32 int64 uint8")
def _reverse_sequence(c):
    shape = c.draw.shape(2, least=1)
    batch, time = c.draw.permutation(len(shape))[:2]
    lengths = c.given(c.draw.ints(shape[batch], 0, shape[time]), c.index_type(), 0.5)
    c.op([c.data(shape), lengths], seq_dim=time, batch_dim=batch)


@recipe("TILE", ANY)
def _tile(c):
    shape = c.draw.shape(1)
    c.op([c.data(shape), c.given(c.draw.ints(len(shape), 1, 3), c.index_type())])


@recipe("BROADCAST_TO", ANY)
def _broadcast(c):
    shape = c.draw.shape(1, 5)
    c.op([c.data(c.draw.broadcastable(shape)), c.given(shape, c.index_type())])


@recipe("BROADCAST_ARGS", "int32 int64")
def _broadcast_shapes(c):
    shape = c.draw.shape(1)
    c.op([c.given(c.draw.broadcastable(shape), c.dtype, 0.7) for _ in range(2)])


@recipe("FILL", ANY)
def _fill(c):
    value = c.data(())
    c.op([c.given(c.draw.shape(1), c.index_type(), 0.5), value], [c.like(value)])


@recipe("RANGE", "float32 int32 int64")
def _range(c):
    start, step = c.draw.int(-9, 9), c.draw.choice([1, 2, -1, -3] + [0.25, -0.5] * c.is_float)
    limit = start + math.copysign(c.draw.int(0, 9), step)
    c.op([c.given(number, c.dtype, 0.5) for number in (start, limit, step)])


@recipe("CONCATENATION", ANY)
def _concat(c):
    shape = c.draw.shape(1)
    axis, first = c.draw.axis(len(shape)), c.data(shape)
    parts = [first]
    for _ in range(c.draw.int(0, 2)):
        dims = list(shape)
        dims[axis] = c.draw.size()
        parts.append(c.data(dims, None if c.dtype == "uint8" else first))
    c.op(parts, axis=axis)


@recipe("PACK", ANY)
def _pack(c):
    shape, count = c.draw.shape(), c.draw.int(1, 3)
    first = c.data(shape)
    parts = [first, *(c.data(shape, first) for _ in range(count - 1))]
    c.op(parts, values_count=count, axis=c.draw.axis(len(shape) + 1))


@recipe("UNPACK", ANY)
def _unpack(c):
    shape = c.draw.shape(1, least=1)
    axis, x = c.draw.axis(len(shape)), c.data(shape)
    c.op([x], [c.like(x) for _ in range(shape[axis])], num=shape[axis], axis=axis)


@recipe("SPLIT SPLIT_V", ANY)
def _split(c):
    dims, count = list(c.draw.shape(1)), c.draw.int(1, 3)
    axis = c.draw.axis(len(dims))
    sizes = [c.draw.size()] * count if c.rule == "SPLIT" else [c.draw.size() for _ in range(count)]
    dims[axis] = sum(sizes)
    x = c.data(dims)
    if c.draw.chance(0.3):
        sizes[c.draw.int(0, count - 1)] = -1
    inputs = (
        [c.given(axis), x]
        if c.rule == "SPLIT"
        else [x, c.given(sizes, c.index_type()), c.given(axis)]
    )
    c.op(inputs, [c.like(x) for _ in sizes], num_splits=count)


@recipe("SLICE", ANY)
def _slice(c):
    shape, dtype = c.draw.shape(1, 5), c.index_type()
    begin = [c.draw.int(0, size) // 2 for size in shape]
    sizes = [c.draw.choice([-1, c.draw.int(0, n - at)]) for n, at in zip(shape, begin, strict=True)]
    c.op([c.data(shape), c.given(begin, dtype, 0.3), c.given(sizes, dtype, 0.3)])


@recipe("STRIDED_SLICE", ANY)
def _strided_slice(c):
    draw, shape = c.draw, c.draw.shape(1, 4, least=1)
    count = draw.int(1, len(shape)) if draw.chance(0.3) else len(shape)
    masks = {
        name: draw.int(0, 2**count - 1) * draw.chance(0.4) for name in ("begin_mask", "end_mask")
    }
    begin, end = draw.ints(count, -7, 7), draw.ints(count, -7, 7)
    strides = [draw.choice([1, 1, 1, 2, -1, -2]) for _ in range(count)]
    place, way = (
        draw.int(0, count - 1),
        draw.choice(["shrink_axis", "ellipsis", "new_axis", "", ""]),
    )
    if way:
        masks[f"{way}_mask"] = 1 << place
    if way == "shrink_axis":
        begin[place], strides[place] = draw.int(-shape[place], shape[place] - 1), 1
        end[place] = begin[place] + 1
    if not way and count == len(shape) and draw.chance(0.3):
        begin, end = [draw.int(0, n - 1) for n in shape[:count]], draw.ints(count, 0, 1)
        masks, strides = {"offset": True}, [1] * count
    c.op([c.data(shape), c.given(begin), c.given(end), c.given(strides, share=0.03)], **masks)


@recipe("PAD PADV2", f"float32 int32 int64 bool {QUANTIZED}")
@recipe("MIRROR_PAD", f"float32 int32 int64 {QUANTIZED}")
def _pad(c):
    shape, mode = c.draw.shape(1, 5, least=1), c.draw.choice(["REFLECT", "SYMMETRIC"])
    most = [size - (mode == "REFLECT") if c.rule == "MIRROR_PAD" else 2 for size in shape]
    x = c.data(shape)
    inputs = [x, c.given([c.draw.ints(2, 0, n) for n in most], c.index_type())]
    if c.rule == "PADV2":
        inputs.append(c.data(c.draw.choice([(), (1,)]), x))
    c.op(inputs, **{"mode": mode} if c.rule == "MIRROR_PAD" else {})


@recipe("BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND", f"float32 int32 int64 {QUANTIZED}")
def _blocks_and_batch(c):
    blocks = c.draw.ints(c.draw.int(1, 2), 1, 3)
    sizes, batch = c.draw.ints(len(blocks), 2, 4), c.draw.size(1, 3)
    pairs = [[c.draw.int(0, 1), c.draw.int(0, block - 1)] for block in blocks]
    if c.rule == "SPACE_TO_BATCH_ND":
        sizes = [n * block - sum(pair) for n, block, pair in zip(sizes, blocks, pairs, strict=True)]
    else:
        batch *= math.prod(blocks)
    c.op([c.data((batch, *sizes, c.draw.size(1))), c.given(blocks), c.given(pairs)])


@recipe("DEPTH_TO_SPACE SPACE_TO_DEPTH", f"float32 int32 int64 {BYTES}")
def _blocks_and_depth(c):
    block, shape = c.draw.int(1, 3), np.array(c.draw.shape(4, 4, least=1))
    factors = (1, 1, 1, block**2) if c.rule == "DEPTH_TO_SPACE" else (1, block, block, 1)
    c.op([c.data((shape * factors).tolist())], block_size=block)


@recipe("DENSIFY", "float32 int8 float16")
def _densify(c):
    """Rows of blocks, of which some are kept."""
    rows, columns, height, width = c.draw.ints(4, 1, 3)
    kept = [
        sorted(c.draw.permutation(columns)[: c.draw.int(row == 0, columns)]) for row in range(rows)
    ]
    indices = [column for row in kept for column in row]
    level = {"format": "SPARSE_CSR", "array_segments_type": 1, "array_indices_type": 2}
    level["array_segments"] = {"values": np.cumsum([0, *map(len, kept)])}
    level["array_indices"] = {"values": indices}
    levels = [{"dense_size": rows}, level, {"dense_size": height}, {"dense_size": width}]
    order, shape = [0, 1, 2, 3], [rows * height, columns * width]
    if c.draw.chance():
        order, shape = [1, 0, 2, 3], [columns * height, rows * width]
    sparsity = {"traversal_order": order, "block_map": [0, 1], "dim_metadata": levels}
    x = c.g.constant(c.numbers(len(indices) * height * width), shape=shape, sparsity=sparsity)
    # LiteRT gives no result of DENSIFY itself.
    c.g.output(c.g.op("CAST", [c.g.op("DENSIFY", [x], [c.like(x)])], [c.result("float32")]))


def _indices(c, shape, bounds):
    return c.given(c.draw.random.integers(0, bounds, shape), c.index_type(), 0.6)


@recipe("GATHER", ANY)
def _gather(c):
    shape = c.draw.shape(1, least=1)
    axis = c.draw.axis(len(shape))
    batch = c.draw.int(0, axis % len(shape)) * c.draw.chance(0.4)
    indices = _indices(c, shape[:batch] + c.draw.shape(0, 2), shape[axis])
    c.op([c.data(shape), indices], axis=axis, batch_dims=batch)


@recipe("GATHER_ND", ANY)
def _gather_nd(c):
    shape = c.draw.shape(1, least=1)
    depth = c.draw.int(1, len(shape))
    c.op([c.data(shape), _indices(c, (*c.draw.shape(0, 2), depth), shape[:depth])])


@recipe("SCATTER_ND", "float32 int32 int64")
def _scatter(c):
    shape, outer = c.draw.shape(1, least=1), c.draw.shape(1, 2, least=1)
    depth = c.draw.int(1, len(shape))
    indices = c.given(c.draw.random.integers(0, shape[:depth], (*outer, depth)), share=0.6)
    c.op([indices, c.terms(outer + shape[depth:]), c.given(shape)], [c.result()])


@recipe("SPARSE_TO_DENSE", "float32 int32 int64 int8")
def _sparse_to_dense(c):
    shape, dtype = c.draw.shape(1, 3, least=1), c.index_type()
    places = sorted(c.draw.permutation(math.prod(shape))[: c.draw.int(1, 4)])
    indices = np.stack(np.unravel_index(places, shape), 1)
    indices = indices[:, 0] if len(shape) == 1 and c.draw.chance() else indices
    values = c.data(c.draw.choice([(), (len(places),)]))
    c.op([c.given(indices, dtype, 0.5), c.given(shape, dtype), values, c.data(())], [c.result()])


@recipe("EMBEDDING_LOOKUP", "float32 int32 int8")
def _look_up(c):
    shape = (c.draw.size(1), 2 * c.draw.size(1))
    indices = c.given(c.draw.ints(c.draw.size(1), 0, shape[0] - 1), share=1)
    is_dynamic_range = c.is_float and c.draw.chance(0.7)
    if is_dynamic_range:
        table = c.symmetric(shape, c.draw.choice([None, 0]), c.draw.choice(["int8", "int4"]))
    c.op([indices, table if is_dynamic_range else c.g.constant(c.numbers(shape))], [c.result()])


@recipe("DYNAMIC_UPDATE_SLICE", "float32 int32 int64 int8 bool")
def _update(c):
    shape = c.draw.shape(1, least=1)
    update = c.data([c.draw.int(1, size) for size in shape])
    c.op([c.data(shape), update, c.given(c.draw.ints(len(shape), -2, 6), c.index_type(), 0.7)])


@recipe("MATRIX_SET_DIAG", "float32 int32 int8")
def _set_diagonal(c):
    shape = c.draw.shape(2, least=1)
    c.op([c.data(shape), c.data((*shape[:-2], min(shape[-2:])))])


@recipe("ONE_HOT", "float32 int32 int64 int8 bool")
def _one_hot(c):
    shape, depth = c.draw.shape(0, 3, least=1), c.draw.size(1)
    indices = c.fed(np.asarray(c.draw.random.integers(-2, depth + 2, shape), c.index_type()))
    inputs = [indices, c.given(depth), c.data(()), c.data(())]
    c.op(inputs, [c.result()], axis=c.draw.int(-1, len(shape)))


@recipe("SELECT SELECT_V2", ANY)
def _select(c):
    shape = c.draw.shape()
    if c.rule == "SELECT":
        shapes = c.draw.choice([shape, shape[:1], ()]), shape, shape
    else:
        shapes = [c.draw.broadcastable(shape) for _ in range(3)]
    x = c.data(shapes[1])
    c.op([c.fed(c.draw.array(shapes[0], "bool")), x, c.data(shapes[2], x)], [y := c.like(x)])
    if any("shape_signature" in t and -1 in t["shape_signature"] for t in c.g.tensors):
        c.g.tensors[y]["shape"] = shape if c.rule == "SELECT" else np.broadcast_shapes(*shapes)


@recipe("WHERE", "bool float32 int32")
def _where(c):
    c.op([c.data(c.draw.shape(1))], [c.result("int64")])


@recipe("SEGMENT_SUM", "float32 int32")
def _sorted_segments(c):
    shape = c.draw.shape(1, least=1)
    c.op([c.terms(shape), c.given(np.cumsum([0, *c.draw.ints(shape[0] - 1, 0, 1)]), share=0.5)])


@recipe("UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN", "float32 int32")
@recipe("UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM", "float32 int32")
def _segments(c):
    shape, count = c.draw.shape(1, 3, least=1), c.draw.size(1)
    ids = c.draw.random.integers(-1, count, shape[: c.draw.int(1, len(shape))])
    c.op([c.terms(shape), c.given(ids, share=0.5), c.given(count)])


@recipe("TOPK_V2", f"float32 int32 int64 {QUANTIZED}")
def _top(c):
    shape = c.draw.shape(1, least=1)
    x = c.data(shape, nan=False)
    results = [c.like(x), c.result(c.draw.choice(["int32", "int16"]))]
    c.op([x, c.given(c.draw.int(1, shape[-1]))], results)


@recipe("UNIQUE", "float32 int32 int64 int8")
def _unique(c):
    x, dtype = c.data(c.draw.shape(1, 1, least=1), nan=False), c.index_type()
    c.op([x], [c.like(x), c.result(dtype)], idx_out_type=dtype.upper())
