"""nnvm.top's operators in numpy: a model of them, since no runtime for them is to be had.

The edges follow what NNVM and topi had TVM generate in December 2019: rounding, wrap-around, the
start of a search, what padding counts as. Where they had no kernel, as for `_max_mask` or a dilated
`conv2d_transpose`, this follows the operator's description. NaN is as in numpy, because TVM told
LLVM that there is none. Sums of floats are taken in float64.
"""

import ast
import math
from functools import partial, wraps

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


class Undefined(Exception):
    """NNVM does not compile the call, or its result is left to the processor."""


def _require(holds, why):
    if not holds:
        raise Undefined(why)


def _is_float(x):
    return x.dtype.kind == "f"


def _wide(x):
    return x.astype(np.float64) if _is_float(x) else x


def _summing(op):
    """Floats are computed in float64, and integers wrap around in their own dtype."""

    @wraps(op)
    def wrapped(x, *others, **attrs):
        return np.asarray(op(_wide(x), *map(_wide, others), **attrs)).astype(x.dtype)

    return wrapped


def _real(op):
    @wraps(op)
    def wrapped(x, *others, **attrs):
        _require(_is_float(x), "it takes only floats")
        return _summing(op)(x, *others, **attrs)

    return wrapped


def _constant(number, dtype):
    """For an integer type, it passes through int64."""
    if np.dtype(dtype).kind not in "iu":
        return np.array(number, np.float64).astype(dtype)
    _require(-(2**63) <= number < 2**63, "int64 does not hold the number")
    return np.array(math.trunc(number), np.int64).astype(dtype)


def _single(number):
    return float(np.float32(number))


def _limit(x, sign):
    limits = (np.finfo if _is_float(x) else np.iinfo)(x.dtype)
    return x.dtype.type(limits.max if sign > 0 else limits.min)


def _require_divisor(x, y):
    if not _is_float(x):
        _require(y.all(), "it divides by 0")
        _require(not ((y == -1) & (x == _limit(x, -1))).any(), "the quotient overflows")


def _modulo(x, y):
    _require_divisor(x, y)
    return np.fmod(x, y)


def _divide(x, y):
    """Integers are rounded toward 0."""
    return x / y if _is_float(x) else (x - _modulo(x, y)) // y


@_real
def _power(x, y):
    """Given one exponent of 0.5, numpy takes a square root, which differs at minus infinity."""
    return np.power(*(np.array(each) for each in np.broadcast_arrays(x, y)))


def _shift(how, x, count):
    _require(not _is_float(x), "it takes only integers")
    _require(((count >= 0) & (count < 8 * x.itemsize)).all(), "it shifts past the width")
    return how(x, count)


def _round(x):
    whole = np.trunc(x)
    return np.where(abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _clip(x, a_min, a_max):
    low, high = _single(a_min), _single(a_max)
    if not _is_float(x):
        fits = (int(_limit(x, -1)) - 1 < bound < int(_limit(x, 1)) + 1 for bound in (low, high))
        _require(all(fits), "TVM's simplifier and its code read such a bound differently")
    return np.maximum(np.minimum(x, np.array(high).astype(x.dtype)), np.array(low).astype(x.dtype))


def _axes(x, axis=(), exclude=False):
    listed = {n % x.ndim for n in np.atleast_1d(axis).astype(int)}
    return tuple(n for n in range(x.ndim) if not listed or (n in listed) != bool(exclude))


def _reduce(how, x, axis=(), keepdims=False, exclude=False, dtype=None):
    return how(x, _axes(x, axis, exclude), keepdims=bool(keepdims))


def _mean(x, axes, keepdims):
    count = math.prod(x.shape[axis] for axis in axes)
    return _divide(np.asarray(x.sum(axes, x.dtype, keepdims=keepdims)), _constant(count, x.dtype))


def _extreme(sign, x, axes, keepdims=False):
    """The search starts from the last finite number."""
    return (np.max if sign > 0 else np.min)(x, axes, keepdims=keepdims, initial=_limit(x, -sign))


def _place(sign, x, axis=(), keepdims=False, exclude=False, dtype="int32"):
    """It is -1 if nothing beats the start."""
    axes = _axes(x, axis, exclude)
    moved = np.moveaxis(x, axes, range(-len(axes), 0))
    rows = moved.reshape(*moved.shape[: x.ndim - len(axes)], -1)
    rows = np.insert(rows, 0, _limit(x, -sign), -1)
    found = np.asarray((np.argmax if sign > 0 else np.argmin)(rows, -1) - 1).astype(dtype)
    return np.expand_dims(found, axes) if keepdims else found


def _mask(how, x, **attrs):
    return (x == _reduce(how, x, keepdims=True, **attrs)).astype(np.float32)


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
    result = x[tuple(map(slice, *bounds))]
    _require(result.size, "the slice is empty")
    return result


def _slice_like(x, like, axis=()):
    axes = _axes(x, axis)
    _require(axis == () or max(axes) < like.ndim, "the second input lacks an axis")
    sizes = [like.shape[n] if n in axes and n < like.ndim else None for n in range(x.ndim)]
    return x[tuple(map(slice, sizes))]


def _expand_like(x, like, **attrs):
    is_whole = x.ndim == like.ndim or x.shape == (1,)
    return np.broadcast_to(x if is_whole else np.expand_dims(x, _axes(like, **attrs)), like.shape)


@_summing
def _collapse(x, like, **_):
    total = x.sum(tuple(range(x.ndim - like.ndim)))
    return total.sum(tuple(n for n, size in enumerate(like.shape) if size == 1), keepdims=True)


@_summing
def _matmul(x, y, transpose_a=False, transpose_b=False):
    x, y = np.atleast_2d(x, y)
    return _contracted(x.T if transpose_a else x, y.T if transpose_b else y)


def _contracted(x, y):
    """The last axis of `x` with the first of `y`."""
    flat = np.einsum("...k,kj->...j", x, y.reshape(len(y), -1))
    return flat.reshape(x.shape[:-1] + y.shape[1:])


def _relaid(x, old, new):
    return x.transpose([old.index(letter) for letter in new])


def _padded(image, pairs, value=0):
    return np.pad(image, [(0, 0), (0, 0), *pairs], constant_values=value)


def _windows(x, size, strides, dilation=(1, 1)):
    reach = [(k - 1) * d + 1 for k, d in zip(size, dilation, strict=True)]
    return sliding_window_view(x, reach, (2, 3))[
        :, :, :: strides[0], :: strides[1], :: dilation[0], :: dilation[1]
    ]


def _correlated(x, w, strides=(1, 1), padding=(0, 0), dilation=(1, 1), groups=1, **_):
    windows = _windows(
        _padded(x, zip(padding, padding, strict=True)), w.shape[2:], strides, dilation
    )
    pairs = zip(np.split(windows, groups, 1), np.split(w, groups), strict=True)
    return np.concatenate([np.einsum("nchwij,ocij->nohw", *pair) for pair in pairs], 1)


def _scattered(x, w, strides=(1, 1), padding=(0, 0), dilation=(1, 1), groups=1, **_):
    """Each pixel adds its multiple of the kernel to the result."""
    spans = (np.array(x.shape[2:]) - 1) * strides + 1
    sizes = spans + (np.array(w.shape[2:]) - 1) * dilation
    y = np.zeros((len(x), groups * w.shape[1], *sizes), x.dtype)
    for i, j in np.ndindex(w.shape[2:]):
        pairs = zip(np.split(x, groups, 1), np.split(w[:, :, i, j], groups), strict=True)
        part = np.concatenate([np.einsum("nchw,co->nohw", *pair) for pair in pairs], 1)
        starts = np.multiply((i, j), dilation)
        y[..., *map(slice, starts, starts + spans, strides)] += part
    return y[..., *map(slice, padding, sizes - padding)]


def _conv(how, x, w, *bias, layout="NCHW", kernel_layout="OIHW", out_dtype="same", **attrs):
    """The output padding is zeros, even after a bias."""
    dtype = x.dtype if out_dtype == "same" else out_dtype
    x, w, *bias = (_wide(each.astype(dtype)) for each in (x, w, *bias))
    y = how(_relaid(x, layout, "NCHW"), _relaid(w, kernel_layout, "OIHW"), **attrs)
    y = y + _along(bias[0], 1, y) if bias else y
    y = _padded(y, [(0, count) for count in attrs.get("output_padding", (0, 0))])
    return _relaid(y, "NCHW", attrs.get("out_layout", layout)).astype(dtype)


def _on_images(op):
    """The op is written for channels first."""

    @wraps(op)
    def wrapped(x, layout="NCHW", **attrs):
        return _relaid(op(_relaid(x, layout, "NCHW"), **attrs), "NCHW", layout)

    return wrapped


def _pool_windows(x, value, pool_size, strides=(1, 1), padding=(0, 0), ceil_mode=False):
    """What rounding up adds is padding like the rest."""
    pads = np.resize(padding, (2, 2))
    pads[1] += (np.array(strides) - 1) * ceil_mode
    return _windows(_padded(x, pads.T, value), pool_size, strides)


@_on_images
def _max_pool(x, **attrs):
    return _extreme(1, _pool_windows(x, _limit(x, -1), **attrs), (4, 5))


@_on_images
@_summing
def _average_pool(x, count_include_pad=False, **attrs):
    counts = _pool_windows(np.ones_like(x), count_include_pad, **attrs).sum((4, 5), x.dtype)
    return _divide(_pool_windows(x, 0, **attrs).sum((4, 5), x.dtype), np.maximum(counts, 1))


def _resize(x, size, method="BILINEAR", align_corners=False):
    if method == "BILINEAR":
        return _bilinear(x, size=size, align_corners=align_corners)
    _require(not align_corners, "the kernel takes no notice of it")
    for axis, new in enumerate(size, 2):
        x = x.take(np.arange(new) * x.shape[axis] // new, axis)
    return x


@_real
def _bilinear(x, size, align_corners):
    _require(min(size) > align_corners, "it divides by 0")
    for axis, new in enumerate(size, 2):
        old = x.shape[axis]
        places = np.arange(new) * (old - align_corners) / (new - align_corners)
        x = np.apply_along_axis(partial(np.interp, places, np.arange(old)), axis, x)
    return x


def _upsampling(x, scale, method="NEAREST_NEIGHBOR"):
    return _resize(x, np.array(x.shape[2:]) * scale, method)


def _along(vector, axis, x):
    return vector.reshape([-1 if n == axis % x.ndim else 1 for n in range(x.ndim)])


@_real
def _batch_norm(x, *vectors, axis=1, epsilon=1e-5, center=True, scale=True):
    gamma, beta, mean, variance = (_along(vector, axis, x) for vector in vectors)
    y = (x - mean) / np.sqrt(variance + _single(epsilon))
    return y * (gamma if scale else 1) + (beta if center else 0)


@_real
def _lrn(x, size, axis, alpha, beta, bias):
    pads = [(size // 2,) * 2 if n == axis % x.ndim else (0, 0) for n in range(x.ndim)]
    sums = sliding_window_view(np.pad(x * x, pads), size, axis).sum(-1)
    return x / (_single(bias) + _single(alpha) / size * sums) ** _single(beta)


@_real
def _l2_normalize(x, eps, axis):
    return x / np.sqrt(np.maximum(_reduce(np.sum, x * x, axis, True), _single(eps)))


def _log_softmax(x, axis=-1):
    shifted = x - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def _sloped(x, slopes):
    return np.where(x > 0, x, x * slopes)


def _in_own_dtype(op):
    return lambda x, y: op(x, y).astype(x.dtype)


def _with_scalar(op, x, scalar):
    """The scalar is a float32 first."""
    return op(x, _constant(_single(scalar), x.dtype))


def _reversed(op):
    return lambda x, y: op(y, x)


def _full(shape, fill_value, dtype="float32"):
    return np.full(shape, _constant(fill_value, dtype))


_COMPARISONS = "greater less equal not_equal greater_equal less_equal logical_and logical_or"
BINARY = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _divide,
    "mod": _modulo,
    "max": np.maximum,
    "min": np.minimum,
    "pow": _power,
    "left_shift": partial(_shift, np.left_shift),
    "right_shift": partial(_shift, np.right_shift),
    **{name: _in_own_dtype(getattr(np, name)) for name in _COMPARISONS.split()},
}
_WITH_SCALAR = BINARY | {f"r{name}": _reversed(BINARY[name]) for name in ("sub", "div", "pow")}
_WITH_SCALAR |= {"lshift": BINARY["left_shift"], "rshift": BINARY["right_shift"]}
OPS = {
    **{
        spelling.format(name): op
        for name, op in BINARY.items()
        for spelling in ("{}", "broadcast_{}", "elemwise_{}", "__{}_symbol__")
    },
    **{f"__{name}_scalar__": partial(_with_scalar, op) for name, op in _WITH_SCALAR.items()},
    **{name: getattr(np, name) for name in ("abs", "negative", "copy", "zeros_like", "ones_like")},
    **{name: _real(getattr(np, name)) for name in ("tanh", "exp", "log", "sqrt")},
    **{name: _real(getattr(np, name)) for name in ("floor", "ceil", "trunc")},
    "greater": lambda x, y: (x > y).astype(np.float32),
    "less": lambda x, y: (x < y).astype(np.float32),
    "sum": _summing(partial(_reduce, np.sum)),
    "prod": _summing(partial(_reduce, np.prod)),
    "mean": _summing(partial(_reduce, _mean)),
    "max": partial(_reduce, partial(_extreme, 1)),
    "min": partial(_reduce, partial(_extreme, -1)),
    "argmax": partial(_place, 1),
    "argmin": partial(_place, -1),
    "_max_mask": partial(_mask, np.max),
    "_min_mask": partial(_mask, np.min),
    "zeros": partial(_full, fill_value=0),
    "ones": partial(_full, fill_value=1),
    "full": _full,
    "full_like": lambda x, fill_value: _full(x.shape, fill_value, x.dtype),
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": _real(lambda x: 1 / (1 + np.exp(-x))),
    "round": _real(_round),
    "block_grad": np.copy,
    "logical_not": lambda x: (x == 0).astype(x.dtype),
    "clip": _clip,
    "cast": lambda x, dtype: x.astype(dtype),
    "elemwise_sum": _summing(lambda *parts, num_args: sum(parts)),
    "concatenate": lambda *parts, axis=1: np.concatenate(parts, axis),
    "expand_dims": lambda x, axis, num_newaxis=1: x[
        (slice(None),) * (axis % (x.ndim + 1)) + (None,) * num_newaxis
    ],
    "split": lambda x, indices_or_sections, axis=1: np.split(x, indices_or_sections, axis),
    "take": partial(np.take, mode="clip"),
    "strided_slice": _slice,
    "slice_like": _slice_like,
    "expand_like": _expand_like,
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
    "gather_nd": lambda x, indices: x[tuple(indices.astype(np.int64))],
    "__layout_transform__": lambda x, src_layout, dst_layout: _relaid(x, src_layout, dst_layout),
    "dense": _summing(lambda x, w, bias=0, **_: _contracted(x, w.T) + bias),
    "conv2d": partial(_conv, _correlated),
    "conv2d_transpose": partial(_conv, _scattered),
    "max_pool2d": _max_pool,
    "avg_pool2d": _average_pool,
    "global_max_pool2d": _on_images(lambda x: _extreme(1, x, (2, 3), True)),
    "global_avg_pool2d": _on_images(_summing(lambda x: _mean(x, (2, 3), True))),
    "resize": _on_images(_resize),
    "upsampling": _on_images(_upsampling),
    "pad": lambda x, pad_width, pad_value=0: np.pad(
        x, pad_width, constant_values=_constant(_single(pad_value), x.dtype)
    ),
    "batch_norm": _batch_norm,
    "lrn": _lrn,
    "l2_normalize": _l2_normalize,
    "softmax": _real(lambda x, axis=-1: np.exp(_log_softmax(x, axis))),
    "log_softmax": _real(_log_softmax),
    "leaky_relu": lambda x, alpha=0.25: _sloped(x, _constant(alpha, x.dtype)),
    "prelu": lambda x, slopes, axis=1: _sloped(x, _along(slopes, axis, x)),
    "dropout": lambda x, rate=0.5: x,
}
_WORDS = {"true": True, "false": False, "inf": math.inf, "-inf": -math.inf}


def _plain(text):
    try:
        return ast.literal_eval(text)
    except ValueError:
        return _WORDS.get(text, text)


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
