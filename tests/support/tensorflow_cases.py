"""Small TensorFlow programs with ordinary values: each a function and its arguments."""

import inspect
from itertools import product

import numpy as np
import tensorflow as tf

raw = tf.raw_ops
_random = np.random.default_rng(0)
CASES = []


def floats(*shape, dtype="float32"):
    return np.asarray(_random.standard_normal(shape), dtype)


def ints(*shape, low=-9, high=9, dtype="int32"):
    return np.asarray(_random.integers(low, high, shape), dtype)


def case(function, *arguments, **attrs):
    """A raw op is given by its name. Arrays are fed, and other arguments are constants."""
    name = function if isinstance(function, str) else function.__name__
    CASES.append(
        (f"{len(CASES)}-{name}", _raw(name) if name == function else function, arguments, attrs)
    )


def _raw(name):
    op = getattr(raw, name)
    names = inspect.signature(op.__wrapped__).parameters
    return lambda *inputs, **attrs: op(**dict(zip(names, inputs, strict=False)), **attrs)


EDGES = np.array(
    [-np.inf, -30, -2.5, -1, -0.5, -1e-6, 0, 1e-6, 0.49999997, 0.5, 1, 1.5, 30, np.inf, np.nan],
    "float32",
)
for op in [
    "Abs",
    "Acos",
    "Acosh",
    "Asin",
    "Asinh",
    "Atan",
    "Atanh",
    "Ceil",
    "Cos",
    "Cosh",
    "Erf",
    "Erfc",
    "Exp",
    "Expm1",
    "Floor",
    "Log",
    "Log1p",
    "Neg",
    "Sigmoid",
    "Sign",
    "Sin",
    "Sinh",
    "Sqrt",
    "Tan",
    "Tanh",
    "IsInf",
    "IsNan",
    "IsFinite",
    "Square",
    "Reciprocal",
    "Inv",
    "Rsqrt",
    "Round",
    "Rint",
    "Relu",
    "Relu6",
    "Elu",
    "Selu",
    "Softplus",
    "Softsign",
    "LeakyRelu",
    "Identity",
    "Snapshot",
    "DeepCopy",
    "StopGradient",
    "PreventGradient",
    "GuaranteeConst",
    "DebugGradientIdentity",
    "ZerosLike",
    "OnesLike",
    "Shape",
    "Size",
    "Rank",
]:
    case(op, EDGES)
for op in [
    "Add",
    "AddV2",
    "Sub",
    "Mul",
    "Div",
    "Maximum",
    "Minimum",
    "FloorDiv",
    "FloorMod",
    "Mod",
    "TruncateDiv",
    "TruncateMod",
    "SquaredDifference",
    "Less",
    "LessEqual",
    "Greater",
    "GreaterEqual",
    "Equal",
    "NotEqual",
]:
    case(op, floats(4, 1, 5) * 5, floats(3, 1))
    case(op, ints(4, 1, 5, dtype="int64") * 10**17, np.array([[3], [-4], [7]]))
for op in [
    "RealDiv",
    "Pow",
    "Atan2",
    "DivNoNan",
    "MulNoNan",
    "Xdivy",
    "Xlogy",
    "Xlog1py",
    "Maximum",
    "Minimum",
]:
    case(op, EDGES[:, None], EDGES)
for op, dtype in product(
    ["BitwiseAnd", "BitwiseOr", "BitwiseXor", "LeftShift", "RightShift"],
    ("int8", "uint16", "int64"),
):
    case(op, ints(30, low=-120, high=120, dtype=dtype), ints(30, low=-2, high=70, dtype=dtype))
for old, new in [
    ("float32", "int32"),
    ("int64", "float16"),
    ("uint8", "float32"),
    ("int16", "int8"),
    ("int32", "uint32"),
]:
    case("Bitcast", ints(3, 4, low=-99, high=99, dtype=old), type=new)
for old, new in [
    ("float32", "int32"),
    ("float32", "bool"),
    ("int32", "uint8"),
    ("float64", "float16"),
]:
    case("Cast", (floats(9) * 3).astype(old), DstT=new)
case("Invert", ints(5))
case("LogicalNot", floats(5) > 0)
case("LogicalAnd", floats(5) > 0, floats(3, 1) > 0)
case("LogicalOr", floats(5) > 0, floats(3, 1) > 0)
case("ApproximateEqual", floats(9), floats(9), tolerance=1.0)
case("ClipByValue", floats(9), -0.5, 0.3)
case("Select", floats(3) > 0, floats(3, 3), floats(3, 3))
case("SelectV2", floats(3) > 0, floats(3, 3) > 0, floats(3, 3) > 0)
case("L2Loss", floats(3, 4))
case("CheckNumerics", floats(3), message="")
case("EnsureShape", floats(3), shape=[3])
case("PlaceholderWithDefault", floats(3), shape=[3])
case("LinSpace", floats(), floats(), 5)
case("Range", floats(), 5.0, 0.5)
case(
    lambda x, y: [tf.add_n([x, y, x]), raw.AccumulateNV2(inputs=[x, y], shape=[3])],
    ints(3),
    ints(3),
)
case(lambda x, y: tf.identity_n([x, y]) + tf.shape_n([x, y]), floats(3), floats(2, 2))

for op, axes, keep in product(
    ["Sum", "Mean", "Prod", "Max", "Min", "EuclideanNorm"], ([], [-1], [0, 2]), (False, True)
):
    case(op, floats(2, 3, 4), tf.constant(axes, "int32"), keep_dims=keep)
for op in ("Sum", "Mean", "Prod", "Max", "Min"):
    case(op, ints(3, 4), np.array([1], "int32"))
    case(op, floats(3, 0), 1)
    case(op, ints(3, 0), -1)
for op, width in product(("All", "Any"), (0, 2)):
    case(op, floats(6, width) > 0, 1)
case("ArgMax", ints(5, 6, high=-6), -1, output_type="int32")
case("ArgMin", floats(5, 6), 0)
for op, exclusive, reverse in product(("Cumsum", "Cumprod"), (False, True), (False, True)):
    case(op, floats(2, 5, 3), -2, exclusive=exclusive, reverse=reverse)
case("MatMul", floats(3, 2), floats(4, 3), transpose_a=True, transpose_b=True)
case("MatMul", floats(3, 0), floats(0, 3))
case("BatchMatMul", floats(2, 3, 2), floats(2, 3, 4), adj_x=True)
case("BatchMatMulV2", floats(5, 1, 2, 3), floats(2, 4, 3), adj_y=True)
case("BatchMatMulV3", ints(2, 2, 3), ints(3, 4), Tout="int32")
case("MatrixDeterminant", floats(2, 3, 3))
case(lambda x, y: tf.einsum("...ij,jkl->...lik", x, y), floats(2, 3, 4), floats(4, 2, 5))
case(lambda x, y: tf.tensordot(x, y, [[1], [0]]), floats(2, 3, 4), floats(3, 5))

BLOCK = floats(4, 5, 6)
for cut in [
    np.s_[1],
    np.s_[-1, ::-1],
    np.s_[..., None, 1:-1:2],
    np.s_[None, -9:2, ..., -2],
    np.s_[3:0:-2, 9:, :],
    np.s_[-9::-1],
    np.s_[:, -2:-9:-1, None],
]:
    case(lambda x, cut=cut: x[cut], BLOCK)
for index in (-9, -1, 2):
    case(
        lambda x, n: (x[:, n:], x[n::-1], x[..., :n], x[0, n % 5], x[n // 3]),
        BLOCK,
        np.array(index, "int32"),
    )
case("Slice", BLOCK, [1, 0, 2], [2, -1, 3])
case("Slice", BLOCK, np.array([1, 0, 2]), np.array([2, -1, 0]))
case("Reshape", BLOCK, np.array([-1, 2, 3]))
case("Reshape", floats(2, 0), [0, 5])
case(lambda x: tf.reshape(x, [tf.shape(x)[0], -1, 2]), BLOCK)
case("ExpandDims", BLOCK, -2)
case("Squeeze", floats(1, 3, 1), axis=[-1])
case("Transpose", BLOCK, [2, 0, 1])
case("ConjugateTranspose", BLOCK, [0, 2, 1])
case("Tile", BLOCK, [2, 1, 3])
case("BroadcastTo", floats(3, 1), np.array([2, 3, 4]))
case("BroadcastArgs", np.array([3, 1]), np.array([2, 1, 4]))
case("Fill", np.array([2, 3]), floats())
case("Empty", [2, 3], dtype="int32", init=True)
case("ReverseV2", BLOCK, [0, -1])
case("Roll", BLOCK, np.array([7, -2]), [0, -1])
case("ReverseSequence", BLOCK, np.array([0, 4, 2, 1, 3]), seq_dim=0, batch_dim=1)
case("Split", -1, BLOCK, num_split=3)
case("SplitV", BLOCK, [1, -1, 0], 1, num_split=3)
case("Unpack", BLOCK, num=5, axis=-2)
case(
    lambda x, y: (
        tf.stack([x, y], -2),
        tf.concat([x, y, x[:, :0]], 1),
        raw.Concat(concat_dim=0, values=[x, y]),
    ),
    BLOCK,
    -BLOCK,
)
case("Pad", BLOCK, [[1, 0], [0, 0], [2, 3]])
case("PadV2", BLOCK, np.array([[1, 0], [0, 0], [2, 3]]), 7.0)
for mode in ("REFLECT", "SYMMETRIC"):
    case("MirrorPad", BLOCK, [[1, 3], [0, 0], [2, 0]], mode=mode)
case("DepthToSpace", floats(2, 3, 2, 8), block_size=2)
case("SpaceToDepth", floats(2, 4, 6, 3), block_size=2)
case("SpaceToBatchND", floats(2, 5, 4, 3), [2, 3], [[1, 0], [1, 1]])
case("BatchToSpaceND", floats(12, 3, 2, 3), [2, 3], [[1, 0], [1, 1]])

case("Gather", BLOCK, ints(2, 3, low=0, high=4))
for axis, batch in [(-1, 0), (1, 1), (2, 1), (2, -1)]:
    case("GatherV2", BLOCK, ints(4, 2, low=0, high=5), axis, batch_dims=batch)
case("GatherNd", BLOCK, ints(3, 2, 2, low=0, high=4))
case("ScatterNd", ints(30, 2, low=0, high=3), floats(30, 2), [3, 4, 2])
for op in ("Update", "Add", "Sub", "Max", "Min"):
    case(f"TensorScatter{op}", BLOCK, np.array([[0, 1], [3, 4], [2, 2]]), floats(3, 6))
case("SparseTensorDenseAdd", np.array([[0, 1], [2, 2]]), floats(2), np.array([3, 3]), floats(3, 3))
for op in ("Sum", "Prod", "Max", "Min"):
    case(f"UnsortedSegment{op}", BLOCK, ints(4, 5, low=-1, high=4), 6)
for op in ("Sum", "Mean", "Prod", "Max", "Min"):
    case(f"Segment{op}", BLOCK, np.array([1, 1, 3, 4]))
case("Bincount", ints(20, low=0), 6, tf.zeros([0]))
case("Bincount", ints(20, low=0), 6, floats(20))
case("HistogramFixedWidth", floats(40), [-1.0, 1.0], 5)
case("DynamicPartition", BLOCK, ints(4, 5, low=0, high=2), num_partitions=3)
for stitch in (tf.dynamic_stitch, lambda i, x: raw.ParallelDynamicStitch(indices=i, data=x)):
    case(
        lambda x, y, stitch=stitch: stitch([[3, 0], [[1], [2]]], [x, y]),
        floats(2, 3),
        floats(2, 1, 3),
    )
case("InvertPermutation", np.array([2, 0, 3, 1]))
for axis in (-1, 0, 1):
    case("OneHot", ints(3, 4, low=-1, high=6), 5, 2.0, -1.0, axis=axis)
case("Where", ints(3, 4, low=0, high=2))
case("Unique", ints(20))
case("UniqueWithCounts", ints(20))
case("ListDiff", ints(20), ints(6))
case("TopKV2", ints(3, 8, high=-5), 4)
case("NthElement", BLOCK, 2, reverse=True)
case("InTopKV2", ints(9, 4).astype("float32"), ints(9, low=0, high=4), 2)
for k in (0, 1, -2):
    for version in ("V2", "V3"):
        case(f"MatrixDiag{version}", floats(2, 3), k, -1, -1, 0.5)
        case(f"MatrixDiagPart{version}", BLOCK, k, 0.0)
        case(f"MatrixSetDiag{version}", BLOCK, floats(4, 5 + min(k, 0)), k)
    case("MatrixDiagV3", floats(2, 3), k, 6, -1, 0.5)
    case("MatrixBandPart", BLOCK, np.array(k), np.array(1))
case("MatrixDiag", floats(2, 3))
case("MatrixDiagPart", BLOCK)
case("MatrixSetDiag", BLOCK, floats(4, 5))
case("Diag", floats(2, 3))
case("DiagPart", floats(2, 3, 2, 3))

IMAGE, VOLUME = floats(2, 7, 8, 4), floats(1, 5, 6, 4, 2)
for padding, stride, gap in product(("SAME", "VALID"), (1, 2, 3), (1, 2)):
    window = {"strides": [1, stride, stride, 1], "padding": padding}
    if stride == 1 or gap == 1:
        spread = window | {"dilations": [1, gap, gap, 1]}
        case("Conv2D", IMAGE, tf.constant(floats(3, 2, 4, 5)), **spread)
        case("DepthwiseConv2dNative", IMAGE, tf.constant(floats(2, 3, 4, 2)), **spread)
    if gap == 1:
        case("Conv2D", IMAGE, tf.constant(floats(1, 1, 4, 6)), **window)
        weights = tf.constant(floats(3, 2, 4, 5))
        result = raw.Conv2D(input=IMAGE, filter=weights, **window).numpy()
        case("Conv2DBackpropInput", IMAGE.shape, weights, result, **window)
        case("Conv2DBackpropInput", np.array(IMAGE.shape, "int32"), weights, result, **window)
        case("MaxPool", IMAGE, ksize=[1, 3, 2, 1], **window)
        case("AvgPool", IMAGE, ksize=[1, 3, 2, 1], **window)
        case("MaxPoolV2", ints(1, 7, 8, 2), [1, 3, 3, 1], window["strides"], padding=padding)
        case(
            "MaxPoolWithArgmax",
            IMAGE,
            ksize=[1, 3, 3, 1],
            include_batch_in_index=stride == 2,
            **window,
        )
        window["strides"] = [1, stride, 1, stride, 1]
        weights = tf.constant(floats(3, 2, 3, 2, 3))
        case("Conv3D", VOLUME, weights, **window)
        result = raw.Conv3D(input=VOLUME, filter=weights, **window).numpy()
        case("Conv3DBackpropInputV2", VOLUME.shape, weights, result, **window)
        case("MaxPool3D", VOLUME, ksize=[1, 3, 2, 3, 1], **window)
        case("AvgPool3D", VOLUME, ksize=[1, 3, 2, 3, 1], **window)
    sizes = {"ksizes": [1, 3, 2, 1], "strides": [1, stride, 1, 1], "rates": [1, gap, gap, 1]}
    case("ExtractImagePatches", IMAGE, padding=padding, **sizes)
explicit = {
    "strides": [1, 2, 1, 1],
    "padding": "EXPLICIT",
    "explicit_paddings": [0, 0, 2, 1, 0, 1, 0, 0],
}
case("Conv2D", IMAGE, floats(3, 2, 4, 5), **explicit)
case(
    "Conv2DBackpropInput",
    IMAGE.shape,
    tf.constant(floats(3, 2, 4, 5)),
    floats(2, 4, 8, 5),
    **explicit,
)
case("MaxPool", IMAGE, ksize=[1, 3, 2, 1], **explicit)
case(
    "Conv2D",
    IMAGE,
    tf.constant(floats(3, 2, 7, 5)),
    strides=[1, 1, 2, 1],
    padding="SAME",
    data_format="NCHW",
)
case(lambda x, w: tf.nn.atrous_conv2d(x, w, 2, "SAME"), IMAGE, tf.constant(floats(3, 3, 4, 2)))
case("BiasAdd", IMAGE, floats(7), data_format="NCHW")
case(
    lambda x, w: tf.nn.conv2d(tf.reshape(x, [-1, 7, 8, 4]), w, 1, "SAME"),
    IMAGE,
    tf.constant(floats(3, 3, 2, 6)),
)
for pool in (tf.nn.max_pool2d, tf.nn.avg_pool2d):
    case(
        lambda x, pool=pool: pool(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), 3, 2, "VALID"),
        IMAGE - 5,
    )
    case(
        lambda x, pool=pool: pool(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), 3, 2, "SAME"),
        IMAGE - 5,
    )
case(lambda x: tf.split(tf.nn.relu(tf.nn.avg_pool2d(x, 2, 1, "SAME"))[:, 1:, :, ::2], 2, -1), IMAGE)
case(
    lambda x: [
        tf.reduce_max(tf.nn.avg_pool2d(x, 2, 1, "SAME"), axes, keep)
        for axes in (1, [1, 2], [0, 3])
        for keep in (False, True)
    ],
    IMAGE,
)
case("BiasAddV1", IMAGE, floats(4))
for version, is_training, factor in product(("", "V2", "V3"), (False, True), (1.0, 0.3)):

    def batch_norm(x, *rest, version=version, **attrs):
        return _raw(f"FusedBatchNorm{version}")(x, *rest, **attrs)[:3]

    case(
        batch_norm,
        IMAGE,
        *abs(floats(4, 4)),
        is_training=is_training,
        exponential_avg_factor=factor,
    )
case("LRN", IMAGE, depth_radius=1, bias=2.0, alpha=0.3, beta=0.7)
case("Softmax", IMAGE)
case("LogSoftmax", IMAGE)
case("SoftmaxCrossEntropyWithLogits", floats(3, 4), abs(floats(3, 4)))
case("SparseSoftmaxCrossEntropyWithLogits", floats(3, 4), np.array([0, 3, 1]))
case("FakeQuantWithMinMaxArgs", IMAGE, min=-0.7, max=1.1, num_bits=4, narrow_range=True)
case("FakeQuantWithMinMaxVars", IMAGE, 0.2, 1.5, num_bits=3)
case("FakeQuantWithMinMaxVarsPerChannel", IMAGE, -abs(floats(4)), abs(floats(4)), num_bits=5)

for op, size in product(
    ("Bilinear", "NearestNeighbor", "Bicubic", "Area"), ([14, 24], [3, 13], [1, 5])
):
    for mode in ({}, {"align_corners": True}, {"half_pixel_centers": True})[
        : 2 if op == "Area" else 3
    ]:
        case(f"Resize{op}", IMAGE, size, **mode)
case("ResizeNearestNeighbor", ints(1, 3, 4, 1), np.array([5, 9], "int32"), half_pixel_centers=True)
case("ResizeBilinear", ints(1, 3, 4, 1), np.array([5, 9], "int32"))
COLOURS = _random.random((2, 3, 4, 3), "float32")
case("RGBToHSV", COLOURS.round())
case("RGBToHSV", COLOURS)
case("HSVToRGB", COLOURS)
case("AdjustHue", COLOURS, -0.3)
case("AdjustSaturation", COLOURS, 1.4)
case("AdjustContrastv2", COLOURS, 1.4)
BOXES = floats(20, 4), floats(20), 15
case("NonMaxSuppression", *BOXES, iou_threshold=0.1)
case("NonMaxSuppressionV2", *BOXES, 0.1)
case("NonMaxSuppressionV3", *BOXES, 0.1, 0.0)
case("NonMaxSuppressionV4", *BOXES, 0.1, 0.0, pad_to_max_output_size=True)
case("NonMaxSuppressionV5", *BOXES, 0.1, 0.0, 0.0)

CELL = floats(2, 3), floats(2, 3), floats(7, 12), *floats(3, 3), floats(12)
case("LSTMBlockCell", floats(2, 4), *CELL, use_peephole=True, cell_clip=0.4)
case("BlockLSTM", np.array(5), floats(5, 2, 4), *CELL, cell_clip=-1.0)
case("BlockLSTMV2", np.array(5), floats(5, 2, 4), *CELL, use_peephole=True)
case("GRUBlockCell", floats(2, 4), floats(2, 3), floats(7, 6), floats(7, 3), floats(6), floats(3))


def conditionals(x, n):
    tf.debugging.Assert(n > -9, [n])
    inner = lambda: tf.cond(n > 1, lambda: x * 2, lambda: tf.constant([1.0]))  # noqa: E731
    return tf.cond(n > 0, inner, lambda: -x), tf.switch_case(
        n, [lambda: x, lambda: x + 1, lambda: x * x]
    )


def nested_loops(x, n):
    def outer(i, total):
        inner = tf.while_loop(lambda j, _: j < i, lambda j, y: (j + 1, y * 0.5 + x), (0, total))[1]
        return i + 1, tf.cond(i % 2 > 0, lambda: inner, lambda: inner - 1)

    return tf.while_loop(lambda i, _: i < n, outer, (0, x))


def growing_loop(x, n):
    shapes = (tf.TensorShape([]), tf.TensorShape([None]))
    return tf.while_loop(
        lambda i, _: i < n, lambda i, y: (i + 1, tf.concat([y, x], 0)), (0, x), shapes
    )


def arrays(x, n):
    grown = tf.TensorArray("float32", 0, dynamic_size=True, element_shape=[]).write(0, x[0])
    _, grown = tf.while_loop(
        lambda i, _: i < n, lambda i, a: (i + 1, a.write(i + 1, x[i])), (0, grown)
    )
    placed = tf.TensorArray("float32", 4, clear_after_read=False).scatter([2, 0, 3, 1], x)
    return grown.stack(), grown.size(), placed.gather([3, 1]), placed.read(n % 4)


def scans(x, n):
    return tf.scan(lambda a, row: tf.tanh(a + row), x[:, None] * x), tf.map_fn(tf.square, x)


def calls(x, n):
    twice = tf.function(lambda y: y * 2)

    @tf.function
    def checked(y):
        tf.debugging.Assert(n > -9, [n])
        return twice(y) + twice(x)

    return checked(twice(x))


def checked_branches(x, n):
    """With an Assert inside, TensorFlow writes the stateful ops."""

    def checked(y):
        with tf.control_dependencies([raw.Assert(condition=n > -9, data=[n])]):
            return y + 1

    step = lambda i, y: (i + 1, checked(y))  # noqa: E731
    branches = [lambda: checked(x), lambda: x]
    looped = tf.while_loop(lambda i, _: i < n, step, (0, x))
    return tf.cond(n > 0, *branches), tf.switch_case(n, branches), looped


def raw_lists(x, n):
    kind = {"element_dtype": "float32"}
    items = raw.EmptyTensorList(element_shape=[4], max_num_elements=-1, **kind)
    for row in (x, -x):
        items = raw.TensorListPushBack(input_handle=items, tensor=row)
    unwritten = raw.TensorListReserve(element_shape=[-1], num_elements=2, **kind)
    handle, flow = raw.TensorArrayV3(size=2, dtype="float32")
    flow = raw.TensorArraySplitV3(handle=handle, value=x, lengths=[1, 3], flow_in=flow)
    joined = raw.TensorArrayConcatV3(handle=handle, flow_in=flow, dtype="float32")
    with (
        tf.control_dependencies(joined),
        tf.control_dependencies([raw.TensorArrayCloseV3(handle=handle)]),
    ):
        return (
            raw.TensorListStack(input_handle=items, element_shape=[4], **kind),
            raw.TensorListGetItem(input_handle=unwritten, index=1, element_shape=[3], **kind),
            *joined,
        )


case(lambda x, y: tf.parallel_stack([tf.reshape(x, [3]), tf.reshape(y, [3])]), floats(3), floats(3))
# These also run with TensorFlow's first kind of control flow.
PROGRAMS = [
    (f"{program.__name__}-{n}", program, (floats(4), np.array(n, "int32")), {})
    for program in (
        conditionals,
        nested_loops,
        growing_loop,
        arrays,
        scans,
        calls,
        checked_branches,
        raw_lists,
    )
    for n in (-1, 1, 3)
]
