"""Recipes for the layers of networks, and for signals."""

import numpy as np

from differential.aten.calls import FLOATS, Data, recipe
from differential.verdicts import Invalid

_WIDE = ("float32", "float32", "float64")


def _maybe(c, value):
    return value if c.draw.chance(0.7) else None


@recipe(
    "addmm addmv baddbmm bmm dot ger linalg_matmul linear matmul mm mv outer vdot",
    (*FLOATS, "int64", "int32"),
)
def _product(c):
    rows, inner, columns = c.draw.shape(3, 3, least=int("addmv" in c.name))
    batch = (
        c.draw.shape(1, 1)
        if "bmm" in c.name
        else c.draw.shape(0, 2)
        if c.name.endswith(("matmul", "linear"))
        else ()
    )
    left, right = (*batch, rows, inner), (*batch, inner, columns)
    if c.name.endswith("matmul"):
        left = c.draw.choice([left, left, [inner]])
        right = c.draw.choice([right, [inner], (*c.draw.broadcastable(batch), inner, columns)])
    left = [inner] if c.name in ("dot", "ger", "outer", "vdot") else left
    right = [inner] if c.name.endswith(("dot", "ger", "outer", "mv")) else right
    if c.name == "linear":
        return [c.terms(left), c.terms([columns, inner]), _maybe(c, c.terms([columns]))]
    if "add" not in c.name:
        return [c.terms(left), c.terms(right)]
    bias = c.terms(c.draw.broadcastable((*left[:-1], *right[1:][-1:])))
    factors = {key: c.draw.choice([1, 1, 0, 2]) for key in ("alpha", "beta")}
    return {0: bias, 1: c.terms(left), 2: c.terms(right), **factors}


@recipe("einsum", FLOATS)
def _einsum(c):
    sizes, spread = (
        dict(zip("abCd", c.draw.shape(4, 4, least=1), strict=True)),
        c.draw.shape(0, 2, least=1),
    )
    terms, operands = [], []
    for _ in range(c.draw.int(1, 3)):
        labels = [c.draw.choice(sizes) for _ in range(c.draw.int(0, 3))]
        front = c.draw.broadcastable(spread) if c.draw.chance(0.3) else None
        terms.append("..." * (front is not None) + "".join(labels))
        operands.append(c.terms([*(front or ()), *(sizes[label] for label in labels)]))
    kept = "".join(label for label in "dCba" if label in "".join(terms) and c.draw.chance())
    c.scale *= 10
    return [",".join(terms) + c.draw.choice(["", f"->...{kept}"]), operands]


@recipe("tensordot bilinear", FLOATS)
def _contraction(c):
    i, j, k, m = c.draw.shape(4, 4, least=1)
    c.scale *= 10
    if c.name == "bilinear":
        return [c.terms([m, i]), c.terms([m, j]), c.terms([k, i, j]), _maybe(c, c.terms([k]))]
    return [
        c.terms([i, j, k]),
        c.terms([k, m, j]),
        *c.draw.choice([([1, 2], [2, 0]), ([-1], [0]), ([], [])]),
    ]


def _normal(c, shape, scale=1):
    c.scale = max(c.scale, 4)
    return Data(
        np.asarray(c.draw.random.standard_normal(shape) * scale).astype(c.data(()).array.dtype)
    )


@recipe("_scaled_dot_product_flash_attention_for_cpu scaled_dot_product_attention", FLOATS)
def _attention(c):
    batch, heads, queries, keys, width = c.draw.shape(5, 5, least=1)
    groups, c.count = c.draw.choice([1, 1, 2]), 1
    mask = c.data(c.draw.broadcastable((batch, 1, queries, keys)), "bool")
    additive = Data(
        np.where(mask.array, _normal(c, mask.array.shape).array, -np.inf).astype(
            c.data(()).array.dtype
        )
    )
    mask = c.draw.choice([None, mask, additive])
    return {
        0: _normal(c, [batch, heads * groups, queries, width]),
        **{n: _normal(c, [batch, heads, keys, width]) for n in (1, 2)},
        "attn_mask": mask,
        "is_causal": mask is None and c.draw.chance(),
        "scale": _maybe(c, 0.3),
        "enable_gqa": groups > 1,
    }


@recipe(
    "_cdist_forward _pdist_forward cdist cosine_similarity pairwise_distance pdist linalg_cross",
    _WIDE,
)
def _distance(c):
    shape = (
        (c.draw.size(1), 3)
        if c.name.endswith(("pdist", "pdist_forward", "cross"))
        else c.draw.shape(2, 3, least=1)
    )
    p = c.draw.choice([2.0, 1.0, 3.0, 0.0, np.inf])
    return {0: c.terms(shape), 1: c.terms(shape), "p": p, "dim": -1}


@recipe(
    """_batch_norm_no_update _native_batch_norm_legit _native_batch_norm_legit_no_training batch_norm
    instance_norm native_batch_norm""",
    FLOATS,
)
def _batch_norm(c):
    shape, c.count = c.draw.shape(3, 5, least=2), 1
    weight, bias, mean = (_normal(c, shape[1:2]) for _ in "abc")
    variance = Data(abs(mean.array) + np.ones_like(mean.array))
    is_own = "no_stats" in c.op or (
        "legit" not in c.op and "update" not in c.op and c.draw.chance(0.3)
    )
    statistics = {
        "running_mean": None if is_own else mean,
        "running_var": None if is_own else variance,
    }
    flags = {
        "training": is_own,
        "use_input_stats": is_own,
        "momentum": 0.1,
        "eps": c.draw.choice([1e-5, 0.1]),
    }
    c.scale = 40 if is_own else 4
    return {0: _normal(c, shape), 1: _maybe(c, weight), 2: _maybe(c, bias), **statistics, **flags}


@recipe("group_norm native_group_norm", FLOATS)
def _group_norm(c):
    groups, shape = c.draw.int(1, 3), list(c.draw.shape(2, 4, least=2))
    shape[1] *= groups
    affine = {key: _maybe(c, _normal(c, shape[1:2])) for key in ("weight", "bias")}
    sizes = {
        "N": shape[0],
        "C": shape[1],
        "HxW": int(np.prod(shape[2:])),
        "group": groups,
        "num_groups": groups,
    }
    c.scale = 20
    return {0: _normal(c, shape), **affine, **sizes, "eps": 0.01}


@recipe("_fused_rms_norm layer_norm native_layer_norm rms_norm", FLOATS)
def _layer_norm(c):
    shape = c.draw.shape(1, least=1)
    sizes = shape[c.draw.int(0, len(shape) - 1) :]
    affine = {key: _maybe(c, _normal(c, sizes)) for key in ("weight", "bias")}
    c.scale, c.count = 20, 1 if "rms" in c.name else None
    return {
        0: _normal(c, shape, c.draw.choice([1, 1e-3])),
        1: sizes,
        **affine,
        "eps": _maybe(c, 0.01) if "rms" in c.name else 0.01,
    }


@recipe("_weight_norm _weight_norm_interface", FLOATS)
def _weight_norm(c):
    shape, c.count = c.draw.shape(2, 3, least=1), 1
    axis = c.draw.choice([0, len(shape) - 1, 1 if c.name == "_weight_norm" else 0])
    return [
        _normal(c, shape),
        _normal(c, [size if n == axis else 1 for n, size in enumerate(shape)]),
        axis,
    ]


def _rank(c):
    return next((int(digit) for digit in c.name if digit.isdigit()), 0) or c.draw.int(1, 3)


def _image(c, rank, channels=None, may_lack_batch=True):
    batch = [] if may_lack_batch and c.draw.chance(0.2) else [c.draw.int(1, 2)]
    return [*batch, channels or c.draw.int(1, 3), *c.draw.ints(rank, 1, 9)]


@recipe(
    "_convolution conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d convolution",
    FLOATS,
)
def _convolution(c):
    rank, groups = _rank(c), c.draw.int(1, 2)
    is_general = c.name.endswith("convolution")
    transposed = c.draw.chance() if is_general else "transpose" in c.name
    inner, outer = c.draw.ints(2, 1, 3)
    front = [inner * groups, outer] if transposed else [outer * groups, inner]
    is_named = c.op.endswith("padding")
    c.may_be_empty = False
    c.scale = 10
    return {
        0: _normal(c, _image(c, rank, inner * groups, not is_general)),
        1: _normal(c, [*front, *c.draw.ints(rank, 1, 3)]),
        2: _maybe(c, _normal(c, [outer * groups])),
        "stride": c.draw.ints(rank, 1, 1 if is_named else 3),
        "padding": c.draw.choice(["same", "valid"]) if is_named else c.draw.ints(rank, 0, 2),
        "dilation": c.draw.ints(rank, 1, 2),
        "output_padding": c.draw.ints(rank, 0, transposed),
        "transposed": transposed,
        "groups": groups,
    }


@recipe("col2im im2col", FLOATS)
def _patches(c):
    kernel, dilation, padding, stride = (c.draw.ints(2, low, 2) for low in (1, 1, 0, 1))
    shape = _image(c, 2)
    window = {"kernel_size": kernel, "dilation": dilation, "padding": padding, "stride": stride}
    if c.name == "im2col":
        return {0: c.data(shape), **window}
    parts = zip(shape[-2:], kernel, dilation, padding, stride, strict=True)
    count = int(
        np.prod([max(0, (n + 2 * p - d * (k - 1) - 1) // s + 1) for n, k, d, p, s in parts])
    )
    return {
        0: c.terms([*shape[:-3], shape[-3] * kernel[0] * kernel[1], count]),
        1: shape[-2:],
        **window,
    }


@recipe(" ".join(f"avg_pool{n}d max_pool{n}d max_pool{n}d_with_indices" for n in "123"), FLOATS)
def _pool(c):
    rank = _rank(c)
    kernel, shape = c.draw.ints(rank, 1, 4), _image(c, rank)
    if "indices" in c.name:
        # A window that has only padding has no index.
        c.compared = lambda ys: [ys[0], np.where(ys[0] == -np.inf, 0, ys[1])]
    # Which NaN of a window the indices name is a known difference.
    return {
        0: c.data(shape)
        if c.name.startswith("max") and "indices" not in c.name
        else _normal(c, shape),
        1: kernel,
        2: c.draw.choice([[], c.draw.ints(rank, 1, 3)]),
        3: [c.draw.int(0, size // 2) for size in kernel],
        "dilation": c.draw.ints(rank, 1, 2),
        "divisor_override": c.draw.choice([None, None, 3]),
    }


@recipe(
    " ".join(f"adaptive_avg_pool{n}d _adaptive_avg_pool{n}d adaptive_max_pool{n}d" for n in "123"),
    FLOATS,
)
def _adaptive_pool(c):
    shape, c.count = _image(c, rank := _rank(c)), 1
    x = c.data(shape) if "max" in c.name else c.terms(shape)
    return [x, c.draw.choice([[1] * rank, c.draw.ints(rank, 1, 3), c.draw.ints(rank, 1, 11)])]


@recipe(
    " ".join(f"upsample_nearest{n}d _upsample_nearest_exact{n}d" for n in "123")
    + """ upsample_linear1d upsample_bilinear2d upsample_trilinear3d upsample_bicubic2d
    _upsample_bilinear2d_aa _upsample_bicubic2d_aa""",
    FLOATS,
)
def _upsample(c):
    shape = _image(c, rank := _rank(c), may_lack_batch=False)
    factors = [c.draw.choice([2.0, 2.0, 3.0, 1.0, 0.5, 1.5, 1.7, 0.6, 1.1]) for _ in range(rank)]
    sizes = [int(size * factor) for size, factor in zip(shape[2:], factors, strict=True)]
    is_by_sizes = c.draw.chance()
    sizes = c.draw.ints(rank, 1, 13) if is_by_sizes and c.draw.chance() else sizes
    if c.name.endswith("_aa") and sizes[-1] == 1:
        raise Invalid("torch gives each row of one column the first row's weights")
    if is_by_sizes:
        return {0: _normal(c, shape), 1: sizes}
    names = ["scales"] if rank == 1 else ["scales_d", "scales_h", "scales_w"][-rank:]
    scales = dict(zip(names, factors, strict=True)) | {"scale_factors": factors}
    return {0: _normal(c, shape), 1: None if "vec" in c.op else sizes, **scales}


@recipe("grid_sampler grid_sampler_2d", _WIDE)
def _grid_sampler(c):
    shape = _image(c, 2, may_lack_batch=False)
    c.scale = 20
    return [
        _normal(c, shape),
        _normal(c, [shape[0], *c.draw.ints(2, 1, 4), 2]),
        *c.draw.ints(2, 0, 2),
    ]


@recipe("affine_grid_generator", _WIDE)
def _affine_grid(c):
    shape = _image(c, rank := c.draw.int(2, 3), may_lack_batch=False)
    return [_normal(c, [shape[0], rank, rank + 1]), shape]


@recipe(
    "gru lstm rnn_relu rnn_tanh gru_cell lstm_cell rnn_relu_cell rnn_tanh_cell",
    ("float32", "float32", "float64"),
)
def _recurrent(c):
    steps, batch, width, size = c.draw.shape(4, 4, least=1)
    gates, has_biases = {"gru": 3, "lst": 4}.get(c.name[:3], 1) * size, c.draw.chance()

    shown = size - 1 if c.name == "lstm" and size > 1 and c.draw.chance(0.3) else size

    def weights(width):
        shapes = [[gates, width], [gates, shown], *[[gates]] * 2 * has_biases]
        shapes += [[shown, size]] * (shown != size)
        return [_normal(c, shape, 0.3) for shape in shapes]

    def state(*front):
        states = [_normal(c, [*front, batch, n]) for n in (shown, size)]
        return states if "lstm" in c.name else states[0]

    if "cell" in c.name:
        return [_normal(c, [batch, width]), state(), *weights(width)]
    layers, ways, batch_first = c.draw.int(1, 2), c.draw.int(1, 2), c.draw.chance()
    params = [w for n in range(layers * ways) for w in weights(width if n < ways else shown * ways)]
    x = _normal(c, [batch, steps, width] if batch_first else [steps, batch, width])
    return [x, state(layers * ways), params, has_biases, layers, 0.0, False, ways == 2, batch_first]


def _complex(c, shape):
    return Data(np.asarray(_normal(c, shape).array + 1j * _normal(c, shape).array))


@recipe("complex imag polar real view_as_complex view_as_real", _WIDE)
def _complex_numbers(c):
    shape = c.draw.shape(0, 3)
    if c.name in ("complex", "polar"):
        return [_normal(c, shape), _normal(c, shape)]
    return [_normal(c, [*shape, 2]) if c.name == "view_as_complex" else _complex(c, shape)]


@recipe(
    " ".join(f"fft_{kind}{n}" for kind in ("fft", "ifft", "rfft", "irfft") for n in ("", "2", "n")),
    _WIDE,
)
@recipe("_fft_c2c _fft_c2r _fft_r2c", _WIDE)
def _transform(c):
    shape = c.draw.shape(1, 3, least=2)
    axes, c.scale = c.draw.axes(len(shape), 1, negative=c.name[0] != "_"), 40
    is_real = c.name.startswith(("fft_rfft", "_fft_r2c")) or (
        c.name[0] != "_" and c.draw.chance(0.3)
    )
    return {
        0: (_normal if is_real else _complex)(c, shape),
        "n": _maybe(c, c.draw.int(1, 9)),
        "s": c.draw.choice([None, c.draw.ints(len(axes), 2, 7)]),
        "dim": None if c.name.endswith("n") and c.draw.chance(0.3) else axes,
        "norm": c.draw.choice([None, "ortho", "forward"]),
        "normalization": c.draw.int(0, 2),
        "last_dim_size": 2 * shape[axes[-1]] - c.draw.int(1, 2),
    }


@recipe("max_unpool2d max_unpool3d", FLOATS)
def _unpool(c):
    shape = _image(c, rank := _rank(c))
    places = np.arange(np.prod(shape[-rank:])).reshape(shape[-rank:]) * 2
    indices = Data(np.broadcast_to(places, shape).copy())
    return [c.data(shape), indices, [2 * size for size in shape[-rank:]], [2] * rank, [0] * rank]


@recipe("stft", _WIDE)
def _stft(c):
    size = c.draw.int(4, 10)
    window, c.scale = c.draw.int(2, size), 20
    x = _normal(c, [*c.draw.shape(0, 1, least=1), c.draw.int(size, 30)])
    options = {
        "onesided": None,
        "align_to_window": None,
        "pad_mode": c.draw.choice(["reflect", "constant"]),
    }
    return {
        0: x,
        1: size,
        2: _maybe(c, 3),
        3: window,
        4: _maybe(c, _normal(c, [window])),
        **options,
    }
