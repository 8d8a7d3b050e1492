"""Real MXNet saves small graphs that between them use every rule, each with inputs and its results.

It needs an old numpy, so this runs in an environment of its own: write_cases.py FOLDER.
"""

import os
import sys
from itertools import count, product
from pathlib import Path

os.environ["MXNET_MKLDNN_ENABLED"] = "0"
import mxnet as mx
import numpy as np

random, numbers = np.random.default_rng(0), count()
HALVES = np.float32([[-2.5, -1.5, -1, -0.7, -0.5, 0], [1e-6, 0.3, 0.5, 1, 1.5, 2.5]])


def floats(*shape):
    return random.standard_normal(shape, np.float32)


def case(op, *arrays, **attrs):
    """Inputs past `arrays` are weights, which MXNet names and sizes."""
    feeds = {f"x{place}": array for place, array in enumerate(arrays)}
    variables = [mx.sym.var(name, dtype=array.dtype) for name, array in feeds.items()]
    symbol = (getattr(mx.sym, op, None) or getattr(mx.sym._internal, op))(*variables, **attrs)
    # The second output of rrelu is a mask that only training fills.
    symbol = symbol[0] if op == "LeakyReLU" else symbol
    shapes = {name: array.shape for name, array in feeds.items()}
    executor, weights = symbol.simple_bind(mx.cpu(), "null", **shapes), {}
    for kind, stored in (("arg", executor.arg_dict), ("aux", executor.aux_dict)):
        for name, array in stored.items():
            if name not in feeds and not name.endswith("_label"):
                array[:] = abs(floats(*array.shape)) if "var" in name else floats(*array.shape)
                weights[f"{kind}:{name}"] = array
    results = executor.forward(**{name: mx.nd.array(a, dtype=a.dtype) for name, a in feeds.items()})
    folder = Path(sys.argv[1], f"{next(numbers)}-{op}")
    folder.mkdir()
    symbol.save(str(folder / "m-symbol.json"))
    if weights:
        mx.nd.save(str(folder / "m-0000.params"), weights)
    arrays = {f"in/{name}": array for name, array in feeds.items()}
    np.savez(
        folder / "io.npz", **arrays, **{f"out/{n}": r.asnumpy() for n, r in enumerate(results)}
    )


for op in [
    "relu",
    "abs",
    "negative",
    "sign",
    "floor",
    "ceil",
    "trunc",
    "fix",
    "round",
    "rint",
    "square",
    "logical_not",
    "_copy",
    "BlockGrad",
    "make_loss",
    "MakeLoss",
    "sigmoid",
    "softsign",
    "tanh",
    "exp",
    "expm1",
    "log",
    "log2",
    "log10",
    "log1p",
    "sqrt",
    "rsqrt",
    "reciprocal",
    "erf",
    "sin",
    "cos",
    "tan",
    "arcsin",
    "arccos",
    "arctan",
    "sinh",
    "cosh",
    "arcsinh",
    "arccosh",
    "arctanh",
    "hard_sigmoid",
    "zeros_like",
    "ones_like",
    "LinearRegressionOutput",
    "MAERegressionOutput",
    "LogisticRegressionOutput",
    "Dropout",
]:
    case(op, HALVES)
SHARED = [
    "mod",
    "power",
    "maximum",
    "minimum",
    "hypot",
    "equal",
    "not_equal",
    "greater",
    "greater_equal",
    "lesser",
    "lesser_equal",
    "logical_and",
    "logical_or",
    "logical_xor",
]
for op in [*SHARED, "add", "sub", "mul", "div"]:
    case(f"broadcast_{op}", HALVES.reshape(12, 1), HALVES.reshape(1, 12))
    case(f"_{op}" if op in SHARED else f"elemwise_{op}", HALVES, HALVES[:, ::-1])
for op in [*SHARED, "plus", "minus", "rminus", "mul", "div", "rdiv", "rpower", "rmod"]:
    case(f"_{op}_scalar", HALVES, scalar=1.5, is_int=False)
for op in ("_mod_scalar", "_div_scalar", "_rminus_scalar"):
    case(op, np.int32([-7, -2, 0, 5]), scalar=3)

BLOCK, IMAGE = floats(2, 3, 4), floats(2, 4, 7, 8)
for op, axis, exclude in product(
    ("sum", "mean", "prod", "max", "min"), ((), -1, (0, 2)), (False, True)
):
    case(op, BLOCK, axis=axis, exclude=exclude, keepdims=axis == -1)
for axis in (None, 1, -1):
    case("norm", BLOCK, axis=axis, ord=1 + (axis != 1))
    case("argmax", BLOCK.round(), axis=axis, keepdims=axis == 1)
    case("argmin", BLOCK, axis=axis)
    case("repeat", BLOCK, axis=axis, repeats=3)
for shape in [(4, 0, 2), (-1, 0), (-2, 1), (-3, 4), (0, -4, -1, 3, -2), (0, -3), (-4, 1, 2, -2)]:
    case("Reshape", BLOCK, shape=shape)
case("Reshape", BLOCK, shape=(-1, 0), reverse=True)
case("Reshape", BLOCK, target_shape=(0, 6, 2), keep_highest=True)
case("reshape_like", BLOCK, floats(5, 2, 6), lhs_begin=1, rhs_begin=-2)
case("Flatten", BLOCK)
case("clip", BLOCK, a_min=-0.3, a_max=0.5)
case("Cast", BLOCK * 5, dtype="int32")
case("add_n", BLOCK, BLOCK, -BLOCK)
case("where", np.float32([0, 2]), BLOCK, -BLOCK)
case("squeeze", floats(1, 3, 1))
case("squeeze", floats(1, 1), axis=(0, 1))
case("expand_dims", BLOCK, axis=-2)
case("transpose", BLOCK)
case("transpose", BLOCK, axes=(1, 2, 0))
case("SwapAxis", BLOCK, dim1=0, dim2=-1)
case("reverse", BLOCK, axis=(0, 2))
case("broadcast_to", floats(2, 1), shape=(0, 3))
case("broadcast_axis", floats(1, 2, 1), axis=(0, 2), size=(2, 3))
case("broadcast_like", floats(1, 3, 1), BLOCK)
case("broadcast_like", floats(1, 5), BLOCK, lhs_axes=(0,), rhs_axes=(2,))
case("tile", BLOCK, reps=(2, 3))
case("tile", BLOCK, reps=(2, 1, 1, 3))
case("Concat", BLOCK, -BLOCK, dim=-1)
case("stack", BLOCK, -BLOCK, axis=-2)
case("SliceChannel", BLOCK, num_outputs=3, squeeze_axis=True)
case("_split_v2", BLOCK, indices=(0, 1, 3), axis=2)
case("_split_v2", BLOCK, indices=(), sections=2, axis=2)
case("slice", BLOCK, begin=(None, 2, -1), end=(None, None, 0), step=(-1, -2, -1))
case("slice", BLOCK, begin=(1,), end=(2,))
case("slice_axis", BLOCK, axis=-1, begin=-3, end=None)
case("slice_like", BLOCK, floats(1, 2, 2), axes=(0, -1))
for mode in ("clip", "wrap"):
    case("take", BLOCK, np.float32([[-2, 0.9], [2, 7]]), axis=1, mode=mode)
case("gather_nd", BLOCK, np.float32([[1, 0, 1], [2, 0, 1]]))
case("one_hot", np.float32([[0, 3], [-1, 5]]), depth=4, on_value=2, off_value=-1)
case("Embedding", np.float32([[0, 3], [-1, 9]]), input_dim=5, output_dim=3)
case("dot", BLOCK, floats(4, 5, 2))
case("dot", BLOCK, floats(5, 3, 2), transpose_a=True, transpose_b=True)
case("dot", floats(3), floats(3))
case("batch_dot", BLOCK, BLOCK, transpose_b=True)
case("depth_to_space", IMAGE, block_size=2)
case("space_to_depth", IMAGE[:, :, 1:], block_size=2)
case("_zeros", shape=(2, 3))
case("_ones", shape=(2,), dtype="int32")
case("_full", shape=(2, 3), value=1.5)
case("_arange", start=1, stop=4, step=0.7, repeat=2)
case("_arange", start=4, dtype="int32")

for kind in ("relu", "sigmoid", "tanh", "softrelu", "softsign"):
    case("Activation", BLOCK, act_type=kind)
for kind in ("leaky", "prelu", "elu", "selu", "gelu", "rrelu"):
    case("LeakyReLU", BLOCK, act_type=kind, slope=0.4)
case("softmax", BLOCK, axis=1, temperature=2.0)
case("log_softmax", BLOCK)
for attrs in ({}, {"multi_output": True}, {"preserve_shape": True}):
    case("SoftmaxOutput", BLOCK, **attrs)
for mode in ("instance", "channel"):
    case("SoftmaxActivation", BLOCK, mode=mode)
for mode in ("instance", "channel", "spatial"):
    case("L2Normalization", IMAGE, mode=mode, eps=0.1)
for flag in (False, True):
    case("FullyConnected", BLOCK, num_hidden=5, flatten=flag, no_bias=flag)
    case("BatchNorm", IMAGE, fix_gamma=flag, axis=-1 if flag else 1)
    case("LayerNorm", BLOCK, axis=-1 if flag else 1)
    case("Crop", IMAGE, h_w=(4, 3), offset=(1, 2), center_crop=flag, num_args=1)
case("Crop", IMAGE, floats(1, 1, 5, 5), num_args=2)
case("InstanceNorm", IMAGE)
case("LRN", IMAGE, nsize=3, alpha=0.5)
for mode in ("constant", "edge", "reflect"):
    case("Pad", IMAGE, mode=mode, pad_width=(0, 0, 0, 0, 1, 2, 3, 0), constant_value=2)
for scale in (2, 3):
    case("UpSampling", IMAGE, scale=scale, sample_type="nearest")
    case(
        "UpSampling",
        IMAGE,
        floats(4, 1, *[2 * scale - scale % 2] * 2),
        scale=scale,
        sample_type="bilinear",
        num_filter=4,
    )
for mode in ("concat", "sum"):
    case(
        "UpSampling",
        floats(1, 2, 2, 2),
        floats(1, 2, 4, 4),
        scale=2,
        sample_type="nearest",
        multi_input_mode=mode,
    )
for op, x in product(("Convolution", "Deconvolution"), (floats(2, 4, 9), IMAGE)):
    each = (1,) * (x.ndim - 2)
    case(
        op,
        x,
        kernel=(3, 2)[: len(each)],
        num_filter=6,
        num_group=2,
        stride=(2, 1)[: len(each)],
        pad=each,
        no_bias=False,
    )
case("Convolution", IMAGE, kernel=(3, 2), num_filter=2, dilate=(2, 3), no_bias=True)
case("Convolution", floats(1, 2, 4, 5, 4), kernel=(3, 2, 2), num_filter=2)
case("Deconvolution", IMAGE, kernel=(3, 3), num_filter=2, stride=(2, 3), adj=(1, 2), pad=(0, 1))
case("Deconvolution", IMAGE, kernel=(3, 3), num_filter=2, dilate=(2, 1))
case("Deconvolution", IMAGE, kernel=(3, 3), num_filter=2, stride=(2, 2), target_shape=(14, 13))
for kind in (
    {"pool_type": "max"},
    {"pool_type": "sum"},
    {"pool_type": "lp", "p_value": 1},
    {"pool_type": "lp", "p_value": 2},
    {"pool_type": "avg"},
    {"pool_type": "avg", "count_include_pad": False},
):
    case("Pooling", IMAGE, global_pool=True, kernel=(2, 2), **kind)
    case("Pooling", floats(1, 5, 6, 2), kernel=(3, 2), layout="NHWC", **kind)
    case("Pooling", floats(1, 2, 5, 6, 4), kernel=(3, 2, 2), stride=(2, 2, 1), **kind)
    for convention, pad in product(("valid", "full"), ((0, 0), (1, 1))):
        case(
            "Pooling",
            IMAGE - 3,
            kernel=(4, 3),
            stride=(2, 2),
            pad=pad,
            pooling_convention=convention,
            **kind,
        )
case("Pooling", IMAGE, kernel=(2, 2), stride=(3, 3), pad=(1, 1), pooling_convention="full")
case("GroupNorm", IMAGE, num_groups=2, eps=0.01)
for mode, (layers, ways) in product(("lstm", "gru", "rnn_tanh", "rnn_relu"), ((1, 1), (3, 2))):
    gates = {"lstm": 4, "gru": 3}.get(mode, 1)
    columns = 3 + (layers - 1) * ways * 4 + layers * 6
    states = [floats(layers * ways, 2, 4) for _ in range(1 + (mode == "lstm"))]
    case(
        "RNN",
        # Without MKLDNN, MXNet's own RNN runs only in float64.
        *map(np.float64, (floats(5, 2, 3), floats(ways * gates * 4 * columns) / 3, *states)),
        mode=mode,
        state_size=4,
        num_layers=layers,
        bidirectional=ways == 2,
        state_outputs=ways == 2,
        p=0.5,
    )
