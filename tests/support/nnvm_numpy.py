"""nnvm.top's operators in numpy, from their definitions. NNVM itself could compute no values."""

import ast
import operator
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def _axes(x, axis=(), exclude=False):
    listed = {n % x.ndim for n in np.atleast_1d(axis).astype(int)}
    return tuple(n for n in range(x.ndim) if not listed or (n in listed) != bool(exclude))


def _reduce(how, x, axis=(), keepdims=False, exclude=False, dtype=None):
    return how(x, _axes(x, axis, exclude), keepdims=bool(keepdims))


def _place(how, x, axis=(), keepdims=False, exclude=False, dtype="int32"):
    axes = _axes(x, axis, exclude)
    moved = np.moveaxis(x, axes, range(-len(axes), 0))
    found = how(moved.reshape(*moved.shape[: -len(axes)], -1), -1).astype(dtype)
    return np.expand_dims(found, axes) if keepdims else found


def _reshape(x, shape):
    old, codes, new = list(x.shape), list(np.atleast_1d(shape)), []
    while codes:
        match codes.pop(0):
            case 0:
                new.append(old.pop(0))
            case -2:
                new, old = new + old, []
            case -3:
                new.append(old.pop(0) * old.pop(0))
            case -4:
                new += np.empty(old.pop(0)).reshape(codes.pop(0), codes.pop(0)).shape
            case size:
                new, old = [*new, size], old[1:]
    return x.reshape(new)


def _slice(x, begin, end, stride=()):
    bounds = (
        [*given, *rest[len(given) :]]
        for given, rest in ((begin, [0] * x.ndim), (end, x.shape), (stride, [1] * x.ndim))
    )
    return x[tuple(map(slice, *bounds))]


def _slice_like(x, like, axis=()):
    axes = _axes(x, axis)
    return x[
        tuple(slice(like.shape[n] if n in axes and n < like.ndim else None) for n in range(x.ndim))
    ]


def _collapse(x, like):
    total = x.sum(tuple(range(x.ndim - like.ndim)))
    return total.sum(tuple(n for n, size in enumerate(like.shape) if size == 1), keepdims=True)


def _matmul(x, y, transpose_a=False, transpose_b=False):
    x, y = np.atleast_2d(x, y)
    return np.tensordot(x.T if transpose_a else x, y.T if transpose_b else y, 1)


def _relaid(x, old, new):
    return x.transpose([old.index(letter) for letter in new])


def _windows(x, size, strides, dilation=(1, 1)):
    reach = [(k - 1) * d + 1 for k, d in zip(size, dilation, strict=True)]
    return sliding_window_view(x, reach, (2, 3))[
        :, :, :: strides[0], :: strides[1], :: dilation[0], :: dilation[1]
    ]


def _conv(
    x,
    w,
    bias=0,
    strides=(1, 1),
    padding=(0, 0),
    dilation=(1, 1),
    groups=1,
    layout="NCHW",
    kernel_layout="OIHW",
    **_,
):
    x, w = _relaid(x, layout, "NCHW"), _relaid(w, kernel_layout, "OIHW")
    x = np.pad(x, [(0, 0), (0, 0), *zip(padding, padding, strict=True)])
    pairs = zip(
        np.split(_windows(x, w.shape[2:], strides, dilation), groups, 1),
        np.split(w, groups),
        strict=True,
    )
    y = np.concatenate([np.einsum("nchwij,ocij->nhwo", *pair) for pair in pairs], 3) + bias
    return _relaid(y, "NHWC", layout)


def _conv_transpose(x, w, bias=0, strides=(1, 1), padding=(0, 0), output_padding=(0, 0), **_):
    spread = np.zeros((*x.shape[:2], *((np.array(x.shape[2:]) - 1) * strides + 1)), x.dtype)
    spread[:, :, :: strides[0], :: strides[1]] = x
    edges = np.array(w.shape[2:]) - 1 - padding
    spread = np.pad(spread, [(0, 0), (0, 0), *zip(edges, edges + output_padding, strict=True)])
    return _conv(spread, w.swapaxes(0, 1)[:, :, ::-1, ::-1], bias)


def _pool(
    how, x, pool_size, strides=(1, 1), padding=(0, 0), ceil_mode=False, count_include_pad=False
):
    pads = np.resize(padding, (2, 2))
    pads[1] += (np.array(strides) - 1) * ceil_mode
    x = np.pad(x, [(0, 0), (0, 0), *pads.T], constant_values=0 if count_include_pad else np.nan)
    return how(_windows(x, pool_size, strides), (4, 5))


def _resize(x, size, method="BILINEAR", align_corners=False):
    for axis, new in enumerate(size, 2):
        old = x.shape[axis]
        places = np.arange(new) * (old - align_corners) / (new - align_corners)
        places = places if method == "BILINEAR" else np.floor(places)
        x = np.apply_along_axis(partial(np.interp, places, np.arange(old)), axis, x).astype(x.dtype)
    return x


def _along(vector, axis, x):
    return vector.reshape([-1 if n == axis % x.ndim else 1 for n in range(x.ndim)])


def _batch_norm(x, *vectors, axis=1, epsilon=1e-5, center=True, scale=True):
    gamma, beta, mean, variance = (_along(vector, axis, x) for vector in vectors)
    return (x - mean) / np.sqrt(variance + epsilon) * (gamma if scale else 1) + beta * center


def _lrn(x, size, axis, alpha, beta, bias):
    sums = np.apply_along_axis(
        lambda row: np.convolve(row, np.ones(size, x.dtype))[size // 2 :][: len(row)], axis, x * x
    )
    return x / (bias + alpha / size * sums) ** beta


def _softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


_BINARY = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "mod": np.fmod}
_BINARY |= {"max": np.maximum, "min": np.minimum, "pow": np.power}
_BINARY |= {"lshift": operator.lshift, "rshift": operator.rshift}
BINARY = {
    name: lambda x, y, name=name: (_BINARY.get(name) or getattr(np, name))(x, y).astype(x.dtype)
    for name in [
        "add",
        "sub",
        "mul",
        "div",
        "mod",
        "max",
        "min",
        "pow",
        "lshift",
        "rshift",
        "left_shift",
        "right_shift",
        "greater",
        "less",
        "equal",
        "not_equal",
        "greater_equal",
        "less_equal",
        "logical_and",
        "logical_or",
    ]
}
OPS = {
    **{
        spelling.format(name): rule
        for name, rule in BINARY.items()
        for spelling in ("{}", "broadcast_{}", "elemwise_{}", "__{}_symbol__")
    },
    **{
        f"__{name}_scalar__": lambda x, scalar, f=f: f(x, x.dtype.type(scalar))
        for name, f in BINARY.items()
    },
    **{
        f"__r{name}_scalar__": lambda x, scalar, f=BINARY[name]: f(x.dtype.type(scalar), x)
        for name in ("sub", "div", "pow")
    },
    **{
        name: getattr(np, name)
        for name in [
            "abs",
            "negative",
            "floor",
            "ceil",
            "trunc",
            "tanh",
            "exp",
            "log",
            "sqrt",
            "copy",
            "zeros_like",
            "ones_like",
            "full_like",
        ]
    },
    **{name: partial(_reduce, getattr(np, name)) for name in ("sum", "max", "min", "mean", "prod")},
    **{name: partial(_place, getattr(np, name)) for name in ("argmax", "argmin")},
    "_max_mask": lambda x, **attrs: np.float32(x == _reduce(np.max, x, keepdims=True, **attrs)),
    "_min_mask": lambda x, **attrs: np.float32(x == _reduce(np.min, x, keepdims=True, **attrs)),
    **{name: partial(getattr(np, name), dtype="float32") for name in ("zeros", "ones", "full")},
    "relu": lambda x: x.clip(0),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "round": lambda x: np.sign(x) * np.floor(abs(x) + 0.5),
    "block_grad": np.copy,
    "logical_not": lambda x: (x == 0).astype(x.dtype),
    "clip": np.clip,
    "cast": lambda x, dtype: x.astype(dtype),
    "elemwise_sum": lambda *parts, num_args: sum(parts),
    "concatenate": lambda *parts, axis=1: np.concatenate(parts, axis),
    "expand_dims": lambda x, axis, num_newaxis=1: x[
        (slice(None),) * (axis % (x.ndim + 1)) + (None,) * num_newaxis
    ],
    "split": lambda x, indices_or_sections, axis=1: np.split(x, indices_or_sections, axis),
    "take": np.take,
    "strided_slice": _slice,
    "slice_like": _slice_like,
    "expand_like": lambda x, like, **a: np.broadcast_to(
        np.expand_dims(x, _axes(like, **a)), like.shape
    ),
    "collapse_sum": _collapse,
    "reshape": _reshape,
    "reshape_like": lambda x, like: x.reshape(like.shape),
    "flatten": lambda x: x.reshape(len(x), -1),
    "squeeze": lambda x, axis=(): x.squeeze(None if axis == () else axis),
    "transpose": lambda x, axes=(): x.transpose(axes or None),
    "flip": lambda x, axis=0: np.flip(x, axis),
    "broadcast_to": lambda x, shape: np.broadcast_to(x, np.where(shape, shape, x.shape)),
    "matmul": _matmul,
    "where": lambda condition, x, y: np.where(condition.T, x.T, y.T).T,
    "gather_nd": lambda x, indices: x[tuple(indices)],
    "__layout_transform__": lambda x, src_layout, dst_layout: _relaid(x, src_layout, dst_layout),
    "dense": lambda x, w, bias=0, **_: x @ w.T + bias,
    "conv2d": _conv,
    "conv2d_transpose": _conv_transpose,
    "max_pool2d": partial(_pool, np.nanmax),
    "avg_pool2d": partial(_pool, np.nanmean),
    "global_max_pool2d": lambda x: x.max((2, 3), keepdims=True),
    "global_avg_pool2d": lambda x, layout: x.mean(
        (layout.index("H"), layout.index("W")), keepdims=True
    ),
    "resize": _resize,
    "upsampling": lambda x, scale, method="": _resize(x, np.array(x.shape[2:]) * scale, method),
    "pad": lambda x, pad_width, pad_value=0: np.pad(x, pad_width, constant_values=pad_value),
    "batch_norm": _batch_norm,
    "lrn": _lrn,
    "l2_normalize": lambda x, eps, axis: x / np.sqrt(_reduce(np.sum, x * x, axis, True).clip(eps)),
    "softmax": _softmax,
    "log_softmax": lambda x, axis=-1: np.log(_softmax(x, axis)),
    "leaky_relu": lambda x, alpha=0.25: np.where(x < 0, x * alpha, x),
    "prelu": lambda x, slopes, axis=1: np.where(x < 0, x * _along(slopes, axis, x), x),
    "dropout": lambda x, rate=0.5: x,
}


def _plain(text):
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
    except ValueError:
        return text


def evaluate(graph, feeds):
    """The heads of a graph's JSON."""
    results = []
    for node in graph["nodes"]:
        if node["op"] == "null":
            result = feeds[node["name"]]
        else:
            attrs = {key: _plain(text) for key, text in node.get("attrs", {}).items()}
            with np.errstate(all="ignore"):
                result = OPS[node["op"]](
                    *(results[n][place] for n, place, *_ in node["inputs"]), **attrs
                )
        results.append(
            [np.atleast_1d(x) for x in (result if isinstance(result, list) else [result])]
        )
    return [results[n][place] for n, place, *_ in graph["heads"]]
