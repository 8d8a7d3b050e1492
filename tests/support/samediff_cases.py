"""A node of each SameDiff operator that has a rule to ONNX: its op, its inputs, and its slots."""

import numpy as np

from sdgraph import Graph, Node, Value

_random = np.random.default_rng(0)


def normal(*shape):
    return _random.standard_normal(shape).astype(np.float32)


def unit(*shape):
    return _random.uniform(0.05, 0.95, shape).astype(np.float32)


def case(op, *inputs, ints=(), floats=(), bools=(), outputs=1, dtype="float32", **more):
    """The first input is fed, and the others are constants."""
    names = [f"in{n}" for n in range(len(inputs))]
    results = [f"out{n}" for n in range(outputs)]
    slots = {"extraInteger": ints, "extraParams": [float(f) for f in floats], "extraBools": bools}
    node = Node("node", op, names, results, {k: v for k, v in slots.items() if len(v)} | more)
    values = {"in0": Value(inputs[0].dtype, inputs[0].shape)} | dict.fromkeys(results, Value(dtype))
    tensors = dict(zip(names[1:], inputs[1:], strict=True))
    return Graph([node], tensors, ["in0"], results, values, dialect="samediff"), {"in0": inputs[0]}


def longs(*numbers):
    return np.array(numbers, np.int64)


X, IMAGE, VOLUME = normal(2, 3, 4), normal(2, 4, 7, 6), normal(1, 3, 5, 4, 3)


def _lstm(layout, mode, given):
    both = (2,) * (mode > 1)
    x = normal(5, 2, 3).transpose([(0, 1, 2), (1, 0, 2), (1, 2, 0), (0, 1, 2)][layout]).copy()
    optional = [
        normal(*both, 16),
        None,
        normal(*both, 2, 4),
        normal(*both, 2, 4),
        normal(*both, 12),
    ]
    inputs = [array for array, is_given in zip(optional, given, strict=True) if is_given]
    flags = [*map(bool, given), True, True, True]
    return case(
        "lstmLayer",
        x,
        normal(*both, 3, 16),
        normal(*both, 4, 16),
        *inputs,
        ints=[layout, mode, 2, 0, 0],
        floats=[0],
        bools=flags,
        outputs=3,
    )


CASES = [
    *(case(op, unit(2, 3)) for op in ("log", "sqrt", "rsqrt")),
    *(
        case(op, X)
        for op in (
            "tanh",
            "exp",
            "sigmoid",
            "softplus",
            "selu",
            "swish",
            "erf",
            "abs",
            "neg",
            "identity",
            "elu",
            "softmax",
            "log_softmax",
            "l2_loss",
            "sign",
            "floor",
            "ceil",
        )
    ),
    case("elu", X, floats=[0.3]),
    *(
        case(op, X * 5, scalar=np.array(value, np.float32))
        for op, value in (("relu", 0), ("relu", 1), ("relu6", 0), ("leakyrelu", 0.2), ("pow", 2))
    ),
    *(case(op, X, ints=[1]) for op in ("softmax", "log_softmax")),
    *(
        case(op, unit(2, 3, 4), normal(3, 1))
        for op in ("add", "subtract", "multiply", "divide", "realdiv", "maximum", "minimum", "Pow")
    ),
    *(
        case(op, X.round(), normal(4).round(), dtype="bool")
        for op in ("equals", "not_equals", "less", "less_equal", "greater", "greater_equal")
    ),
    case("divide", longs(7, -7), longs(2, 2), dtype="int64"),
    case("select", X > 0, X, normal(2, 3, 4)),
    case("select", np.array([True, False]), X, normal(2, 3, 4)),
    case("cast", X * 3, ints=[9], dtype="int32"),
    case("ClipByValue", X, floats=[-0.5, 0.2]),
    *(
        case(f"reduce_{op}", X, dimensions=axes, bools=[keeps, True])
        for op in ("mean", "sum", "max", "min", "prod")
        for axes, keeps in (([0, 2], True), ([2147483647], False))
    ),
    case("reduce_sum", X, np.int32([1]), dimensions=[0], bools=[False, True]),
    case("all", X > -1, dimensions=[1], bools=[False, True], dtype="bool"),
    case("argmax", X, ints=[1], dimensions=[1], dtype="int64"),
    case("argmin", X, ints=[2], dimensions=[2], bools=[True], keepDims=True, dtype="int64"),
    case("conv2d", IMAGE, normal(3, 2, 4, 5), normal(5), ints=[3, 2, 2, 1, 1, 0, 1, 2, 0, 0]),
    case("conv2d", IMAGE, normal(5, 6, 2, 2), ints=[2, 2, 2, 2, 0, 0, 1, 1, 1, 1, 1]),
    case("conv2d", IMAGE, normal(5, 3, 3, 4), ints=[3, 3, 2, 2, 0, 0, 2, 2, 1, 0, 2]),
    case(
        "depthwise_conv2d",
        IMAGE,
        normal(3, 3, 4, 2),
        normal(8),
        ints=[3, 3, 1, 1, 0, 0, 1, 1, 1, 0],
    ),
    case("depthwise_conv2d", IMAGE, normal(2, 6, 2, 3), ints=[2, 3, 1, 1, 0, 0, 1, 1, 0, 1, 1]),
    case(
        "conv3dnew",
        VOLUME,
        normal(2, 2, 2, 3, 4),
        normal(4),
        ints=[2, 2, 2, 1, 2, 1, 0, 0, 0, 1, 1, 1, 1, 1],
    ),
    case(
        "conv3dnew", VOLUME, normal(2, 2, 2, 3, 4), ints=[2, 2, 2, 1, 1, 1, 1, 0, 1, 1, 1, 1, 0, 0]
    ),
    *(
        case(op, IMAGE, ints=[3, 2, 2, 1, 1, 1, 1, 1, same, extra, last])
        for op in ("maxpool2d", "avgpool2d")
        for same, extra, last in ((0, 0, 0), (0, 1, 1), (1, 0, 1), (1, 1, 0))
    ),
    *(
        case(op, VOLUME, ints=[2, 2, 2, 1, 2, 1, 0, 0, 0, 1, 1, 1, same, 0, same])
        for op in ("maxpool3dnew", "avgpool3dnew")
        for same in (0, 1)
    ),
    case("matmul", normal(3, 2), normal(4, 3), ints=[1, 1, 1], floats=[2, 0]),
    case("matmul", X, normal(2, 4, 5)),
    case("xw_plus_b", normal(2, 3), normal(3, 4), normal(4)),
    case("biasadd", X, normal(4)),
    case("biasadd", X, normal(3), bools=[True]),
    case("batchnorm", X, normal(3), unit(3), normal(3), normal(3), ints=[1, 1, 1], floats=[0.01]),
    case("batchnorm", X, normal(4), unit(4), normal(4), ints=[0, 1], floats=[0.01]),
    case("layer_norm", X, normal(4), normal(4), ints=[2], bools=[False]),
    case("layer_norm", X, normal(3), ints=[1, 2]),
    case("concat", X, normal(2, 1, 4), ints=[-2]),
    case("stack", X, X + 1, ints=[1]),
    case("unstack", X, ints=[1], outputs=3, num=3),
    case("split", X, ints=[2, 2], outputs=2, numSplit=2, splitDim=2),
    case("split_v", X, longs(1, 2), ints=[1], outputs=2, numSplit=2, splitDim=1),
    case("reshape", X, ints=[-99, -1, 6]),
    case("reshape", X, longs(4, -1)),
    case("permute", X, ints=[2, 0, 1]),
    case("transpose", X),
    case("expand_dims", X, ints=[-1]),
    case("squeeze", normal(2, 1, 1), ints=[1]),
    case("gather", X, longs(2, 0), ints=[1]),
    case("gather", X, ints=[2, 3, 1]),
    case("strided_slice", X, longs(1, 0, 1), longs(2, 0, 0), longs(1, 1, 2), ints=[0, 2, 4, 0, 1]),
    case("strided_slice", X, ints=[1, 0, 1, 2, 0, 0, 0, 1, 0, 0, 3, 1, 1, 1]),
    case("slice", X, longs(0, 1, 1), longs(1, -1, 2)),
    *(
        case("pad", X, longs(0, 0, 1, 2, 2, 0).reshape(3, 2), ints=[mode], floats=[7])
        for mode in range(3)
    ),
    case("tile", X, ints=[1, 2, 2]),
    case("shape_of", X, dtype="int64"),
    *(
        case(op, unit(3, 4), weights, unit(3, 4).round(), ints=[mode], floats=floats)
        for op, floats in (
            ("log_loss", [1e-3]),
            ("sigm_cross_entropy_loss", [0.1]),
            ("huber_loss", [0.3]),
            ("mean_sqerr_loss", []),
            ("absolute_difference_loss", []),
            ("hinge_loss", []),
        )
        for mode, weights in enumerate(
            (unit(3, 4), unit(), unit(3, 1), np.float32([[1], [0], [2]]))
        )
    ),
    *(
        case(
            "softmax_cross_entropy_loss",
            normal(*dims),
            weights,
            unit(*dims),
            ints=[mode],
            floats=[0.1],
        )
        for mode in range(4)
        for dims, weights in (
            ((3, 4), unit()),
            ((3, 4), np.float32([1, 0, 2]) if mode else unit()),
            ((3, 4), unit(3, 1)),
            ((2, 3, 4), unit(2, 1)),
        )
    ),
    _lstm(0, 0, [1, 0, 1, 1, 1]),
    _lstm(1, 1, [1, 0, 0, 0, 0]),
    _lstm(2, 2, [0, 0, 1, 0, 0]),
    _lstm(1, 3, [1, 0, 1, 1, 1]),
    _lstm(3, 4, [1, 0, 0, 1, 0]),
]
