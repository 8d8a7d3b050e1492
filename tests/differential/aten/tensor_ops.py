"""Recipes for arithmetic, reductions, views, indexing and new tensors."""

import math

import numpy as np

from differential.aten.calls import ALL, FLOATS, INTEGERS, Data, recipe
from differential.draws import is_float
from differential.verdicts import magnitude

_NUMBERS = (*FLOATS, *INTEGERS)


def _operands(c, make, dtypes=ALL):
    """An operand for each tensor or number without a default. The later ones may have other dtypes."""
    shape, operands = c.draw.shape(), []
    for each in c.schema.parameters.values():
        if each.type in ("Tensor", "Scalar") and (each.is_required or each.allows_none):
            dtype = c.draw.choice(dtypes) if operands and c.draw.chance(0.3) else c.dtype
            if {dtype, c.dtype} in ({"float16", "int32"}, {"float16", "int64"}):
                # Whether such an integer overflows float16 on the way is a matter of rounding.
                dtype = c.dtype
            operand = make(c.draw.broadcastable(shape) if operands else shape, dtype)
            if operands and each.name == "other" and ".Tensor" in c.op and c.draw.chance(0.2):
                operand = (
                    c.draw.choice([2, -3, 0.1, 1e-9, 7e4, True])
                    if c.name in _WITH_NUMBERS
                    else operand
                )
            operands.append(None if each.allows_none and c.draw.chance(0.3) else operand)
    return operands


_WITH_NUMBERS = ("add", "div", "mul", "sub")


def _complex_pair(c):
    parts = [c.terms(shape, "float32").array for shape in [c.draw.shape(least=1)] * 4]
    other = parts[2] + 1j * parts[3] if c.draw.chance() else parts[2]
    return [Data(np.asarray(parts[0] + 1j * parts[1])), Data(np.asarray(other))]


@recipe("elementwise")
def _elementwise(c):
    if c.op in ("abs", "mul.Tensor") and c.draw.chance(0.1):
        return _complex_pair(c)

    return _operands(c, c.data)


@recipe("sin cos tan sinh cosh sinc lgamma xlogy logaddexp")
def _moderate(c):
    """Large arguments have few digits left, and results near 0 none."""
    c.scale = 1
    return _operands(
        c,
        lambda shape, dtype: (
            c.terms(shape, dtype)
            if is_float(c.data((), dtype).array.dtype)
            else c.indices(shape, 2 if dtype == "bool" else 9, dtype=dtype)
        ),
    )


@recipe("add sub subtract rsub addcmul addcdiv lerp")
def _sums(c):
    if c.op in ("add.Tensor", "sub.Tensor") and c.draw.chance(0.1):
        return _complex_pair(c)

    operands = _operands(c, lambda shape, dtype: c.data(shape, dtype, huge=False))
    factor = c.draw.choice([1, 1, 2, -3, 0.5])
    largest = magnitude(*(each.array for each in operands if isinstance(each, Data)))
    c.scale = largest ** (1 + (len(operands) > 2)) * abs(factor)
    return dict(enumerate(operands)) | {"alpha": factor, "value": factor}


def _dividing(c, **options):
    # onnxruntime rejects an integer divisor of 0, even beside an empty dividend.
    c.may_be_empty = "float" in c.dtype

    def make(shape, dtype):
        # Dividing the smallest integer by -1 ends torch's process.
        data = c.data(shape, dtype, **options)
        if data.array.dtype.kind == "i":
            data.array = np.asarray(np.maximum(data.array, np.iinfo(dtype).min + 1))
        return data

    return _operands(c, make)


@recipe("fmod hardswish remainder")
def _not_huge(c):
    """torch's kernels overflow on the way."""
    return _dividing(c, huge=False)


@recipe("div divide floor_divide")
def _divide(c):
    return dict(enumerate(_dividing(c))) | {
        "rounding_mode": c.draw.choice([None, "floor", "trunc"])
    }


@recipe("pow")
def _power(c):
    operands = _operands(c, lambda shape, dtype: c.data(shape, dtype, huge=False))
    is_number = c.schema.parameters["exponent"].type == "Scalar"
    return [
        operands[0],
        c.draw.choice([2, 3, 0, 1, -1, -2, 0.5, -0.5, 1.5]) if is_number else operands[1],
    ]


@recipe(
    "bitwise_and bitwise_or bitwise_xor bitwise_not __and__ __or__ __xor__", (*INTEGERS, "bool")
)
def _bits(c):
    return _operands(c, c.data, (*INTEGERS, "bool"))


@recipe("bitwise_left_shift bitwise_right_shift __lshift__ __rshift__", INTEGERS)
def _shifts(c):
    return _operands(c, c.data, INTEGERS)


@recipe("where masked_fill masked_select masked_scatter")
def _masked(c):
    shape = c.draw.shape()
    mask, x = c.data(c.draw.broadcastable(shape), "bool"), c.data(shape)
    other = c.data(c.draw.broadcastable(shape), c.draw.choice([c.dtype, *ALL]))
    source = c.data([math.prod(shape) + 1])
    return {
        "condition": mask,
        "mask": mask,
        "self": x,
        "other": other,
        "value": c.data(()),
        "source": source,
    }


@recipe("round logit nan_to_num isclose")
def _with_options(c):
    shape = c.draw.shape()
    options = {
        "decimals": c.draw.int(-2, 2),
        "eps": c.draw.choice([None, 0.01, 0.25]),
        "rtol": 0.25,
    }
    options |= {key: c.draw.choice([None, 2.5]) for key in ("nan", "posinf", "neginf")}
    c.scale = 1
    return {
        0: c.data(shape, huge=c.name != "round"),
        "other": c.data(shape),
        "atol": 0.5,
        **options,
    }


@recipe("celu elu hardshrink hardtanh leaky_relu softplus softshrink threshold gelu", FLOATS)
def _activation(c):
    numbers = {
        key: c.draw.choice([1, 0.5, 2.0])
        for key in ("alpha", "scale", "input_scale", "beta", "lambd")
    }
    numbers |= {
        "min_val": -1.5,
        "max_val": 2,
        "negative_slope": 0.2,
        "threshold": c.draw.choice([1, 20]),
    }
    x = c.data(c.draw.shape(), huge=False, inf=c.name != "gelu")
    return {0: x, "value": -2.5, "approximate": c.draw.choice(["none", "tanh"]), **numbers}


@recipe("log_sigmoid log_sigmoid_forward mish silu", FLOATS)
def _gated(c):
    # onnxruntime's sigmoid has an absolute error, which the product magnifies.
    c.count, c.scale = 1, 0.2
    return [c.data(c.draw.shape(), inf=False)]


@recipe("prelu _prelu_kernel", FLOATS)
def _prelu(c):
    shape = c.draw.shape()
    slopes = [c.draw.choice([1, *shape[1:2]])] if c.name == "prelu" else c.draw.broadcastable(shape)
    return [c.data(shape), c.data(slopes, nan=False, inf=False)]


@recipe("_log_softmax _safe_softmax _softmax glu log_softmax softmax", FLOATS)
def _softmax(c):
    x = c.data(c.draw.shape(), huge=False, inf=False, nan=c.name != "_safe_softmax")
    x.array = np.where(
        c.draw.random.random(x.array.shape) < 0.3 * (c.name != "glu"), -np.inf, x.array
    ).astype(x.array.dtype)
    c.scale = magnitude(x.array) * c.name.endswith(("glu", "log_softmax"))
    return {0: x, 1: c.draw.axis(max(x.array.ndim, 1)), "half_to_float": False}


def _dims(c, rank):
    each = c.schema.parameters.get("dim")
    if each is None or (each.allows_none and c.draw.chance(0.2)):
        return None
    return c.draw.axes(max(rank, 1)) if each.is_list else c.draw.axis(max(rank, 1))


@recipe("all amax amin aminmax any argmax argmin argsort count_nonzero max min sort")
def _selection(c):
    x = c.data(shape := c.draw.shape())
    if c.op in ("argsort", "sort"):
        # Only a stable sort has a defined order of equal elements.
        x = Data(c.draw.random.permutation(x.array.size).reshape(shape).astype("float32"))
    return {
        0: x,
        "dim": _dims(c, len(shape)),
        "other": c.data(c.draw.broadcastable(shape)),
        "stable": True,
    }


@recipe("cumsum logsumexp mean nansum sum trace")
@recipe("linalg_norm linalg_vector_norm norm std std_mean var var_mean", FLOATS)
def _reduction(c):
    x = c.terms(shape := c.draw.shape(2, 2) if c.name == "trace" else c.draw.shape())
    order = c.draw.choice([2, 2, 1, 0, 3, 0.5, math.inf, -math.inf])
    order = "fro" if c.op.endswith("ord_str") else order
    correction = c.draw.choice([None, 0, 1, 2, 0.5])
    is_kept = is_float(x.array.dtype) or c.name not in ("cumsum", "nansum", "sum")
    dtype = c.draw.choice([None, c.draw.choice(FLOATS if is_kept else INTEGERS)])
    return {
        0: x,
        "dim": _dims(c, len(shape)),
        "ord": order,
        "p": order,
        "correction": correction,
        "dtype": dtype,
    }


@recipe("cumprod prod")
def _product(c):
    x = c.indices(shape := c.draw.shape(0, 2), 3, True)
    return {0: Data(x.array.astype(c.data(()).array.dtype)), "dim": _dims(c, len(shape))}


@recipe("topk")
def _topk(c):
    """Which of equal elements torch takes is not defined."""
    shape = c.draw.shape(1)
    axis, x = c.draw.axis(len(shape)), c.data(shape)
    if c.draw.chance():
        x = Data(c.draw.random.permutation(math.prod(shape)).reshape(shape).astype("float32"))
    else:
        c.count = 1
    return {0: x, 1: c.draw.int(0, shape[axis]), 2: axis, "sorted": True}


@recipe("diff")
def _diff(c):
    x = c.terms(shape := c.draw.shape(1))
    return [x, c.draw.int(0, 3), c.draw.axis(len(shape)), *(c.draw.choice([None, x]) for _ in "ab")]


def _factors(c, count):
    sizes = []
    while count > 1 and len(sizes) < 3:
        sizes.append(c.draw.choice([n for n in range(1, count + 1) if count % n == 0]))
        count //= sizes[-1]
    return [*sizes, count]


@recipe("_unsafe_view reshape reshape_as unflatten view view_as")
def _reshape(c):
    shape = c.draw.shape(int(c.name == "unflatten"))
    axis = c.draw.axis(max(len(shape), 1))
    sizes = _factors(c, shape[axis] if c.name == "unflatten" else math.prod(shape))
    other = c.data(sizes)
    if c.draw.chance():
        sizes[c.draw.axis(len(sizes))] = -1
    dtype = c.draw.choice(INTEGERS)
    return {
        0: c.data(shape),
        "other": other,
        "dim": axis,
        "dtype": dtype,
        **dict.fromkeys(("size", "sizes", "shape"), sizes),
    }


@recipe("alpha_dropout dropout feature_alpha_dropout feature_dropout native_dropout", FLOATS)
def _dropout(c):
    return [c.data(c.draw.shape(least=1)), 0.3, False]


@recipe("flatten moveaxis movedim swapaxes swapdims transpose unbind unsqueeze sym_size")
def _two_axes(c):
    x = c.data(shape := c.draw.shape())
    return [x, *(c.draw.axis(max(len(shape), 1)) for _ in "ab")]


@recipe("flip squeeze")
def _some_axes(c):
    x = c.data(shape := c.draw.shape())
    # An open dim is not squeezed, with a warning.
    x.is_constant = c.name == "squeeze"
    return [x, c.draw.axes(max(len(shape), 1), 1)]


@recipe("rot90")
def _rot90(c):
    return [c.data(shape := c.draw.shape(2)), c.draw.int(-5, 5), c.draw.axes(len(shape), 2)[:2]]


@recipe("tril_indices triu_indices", ("int32", "int64"))
def _triangle(c):
    return [c.draw.size(1), c.draw.size(1), c.draw.int(-3, 3)]


@recipe("rrelu", FLOATS)
def _rrelu(c):
    return [c.data(c.draw.shape()), 0.1, 0.4, False]


@recipe("t")
def _matrix(c):
    return [c.data(c.draw.shape(0, 2))]


@recipe("permute")
def _permute(c):
    return [c.data(shape := c.draw.shape()), c.draw.permutation(len(shape))]


@recipe("broadcast_tensors broadcast_to copy expand expand_as")
def _expand(c):
    shape = c.draw.shape()
    x, whole = c.data(c.draw.broadcastable(shape)), c.data(shape, c.draw.choice(ALL))
    sizes = [
        -1 if n >= len(shape) - x.array.ndim and c.draw.chance(0.2) else size
        for n, size in enumerate(shape)
    ]
    if c.name == "copy":
        return [c.data(shape, c.draw.choice([c.dtype, *FLOATS])), x]
    return {"self": x, "size": sizes, "other": whole, "tensors": [x, whole]}


@recipe("narrow select select_scatter slice slice_scatter")
def _slice(c):
    x = c.data(shape := c.draw.shape(1))
    axis, step = c.draw.axis(len(shape)), c.draw.choice([1, 1, 2, 3])
    start, end = (c.draw.choice([None, c.draw.int(-7, 7), c.draw.int(-3, 3)]) for _ in "ab")
    end, index = (
        c.draw.choice([end, end, 2**63 - 1]),
        c.draw.int(-shape[axis], max(shape[axis] - 1, 0)),
    )
    part = list(shape)
    part[axis] = len(range(shape[axis])[start:end:step])
    if c.name.startswith("select"):
        del part[axis]
    start = index if c.name == "narrow" else start
    return {
        0: x,
        "src": c.data(part),
        "dim": axis,
        "start": start,
        "end": end,
        "step": step,
        "index": index,
        "length": c.draw.int(0, 2),
    }


@recipe(
    "chunk split split_with_sizes tensor_split unsafe_chunk unsafe_split unsafe_split_with_sizes"
)
def _split(c):
    x = c.data(shape := c.draw.shape(1))
    axis = c.draw.axis(len(shape))
    cuts = sorted(c.draw.ints(c.draw.int(0, 3), 0, shape[axis]))
    sizes = cuts if "indices" in c.op else np.diff([0, *cuts, shape[axis]]).tolist()
    return [x, sizes if list(c.schema.parameters.values())[1].is_list else c.draw.int(1, 4), axis]


@recipe("diag diag_embed diagonal diagonal_scatter linalg_diagonal tril triu")
def _diagonal(c):
    x = c.data(shape := c.draw.shape(1, 2 if c.name == "diag" else 4))
    offset, rank = c.draw.int(-3, 3), max(2, len(shape) + (c.name == "diag_embed"))
    first, second = c.draw.axes(rank, 2)[:2]
    part = x.array.diagonal(offset, first, second).shape if rank == len(shape) else ()
    return {
        0: x,
        "src": c.data(part),
        "offset": offset,
        "diagonal": offset,
        "dim1": first,
        "dim2": second,
    }


@recipe("unfold")
def _unfold(c):
    return [
        c.data(shape := c.draw.shape()),
        c.draw.axis(max(len(shape), 1)),
        c.draw.int(0, 3),
        c.draw.int(1, 3),
    ]


@recipe("cat concat concatenate hstack stack vstack")
def _join(c):
    shape = list(c.draw.shape(1))
    axis, parts = c.draw.axis(len(shape)), []
    for _ in range(c.draw.int(1, 3)):
        shape[axis] = c.draw.size() if "stack" not in c.name else shape[axis]
        parts.append(c.data(shape, c.draw.choice([c.dtype, c.dtype, c.draw.choice(ALL)])))
    if "cat" in c.name and c.draw.chance(0.2):
        parts.insert(0, Data(c.data([0]).array, is_constant=True))
    return [parts, axis]


@recipe("meshgrid")
def _meshgrid(c):
    return {
        0: [c.data(c.draw.shape(0, 1)) for _ in range(c.draw.int(1, 3))],
        "indexing": c.draw.choice(["ij", "xy"]),
    }


@recipe("repeat roll tile")
def _repeat(c):
    x = c.data(shape := c.draw.shape())
    dims = c.draw.axes(len(shape))
    counts = c.draw.ints(c.draw.int(0, 4), 0 if c.draw.kind == "empty" else 1, 3)
    return [x, c.draw.ints(max(len(dims), 1), -7, 7), dims] if c.name == "roll" else [x, counts]


@recipe("repeat_interleave")
def _repeat_interleave(c):
    x = c.data(shape := c.draw.shape(1))
    axis = c.draw.choice([None, c.draw.axis(len(shape))])
    counts = c.indices([c.draw.choice([1, x.array.size if axis is None else shape[axis]])], 4)
    return {
        "self": x,
        "repeats": c.draw.int(0, 3) if "int" in c.op.partition(".")[2] else counts,
        "dim": axis,
    }


@recipe(
    """constant_pad_nd pad reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d
    replication_pad2d replication_pad3d"""
)
def _pad(c):
    count = int(c.name[-2]) if c.name[-2].isdigit() else c.draw.int(1, 3)
    x = c.data(c.draw.shape(count + 1, count + 2, least=c.draw.choice([0, 2, 3])))
    mode = c.draw.choice(["constant", "reflect", "replicate", "circular"])
    value = c.draw.choice([0, 1.0]) if mode == "constant" or c.name != "pad" else None
    return {
        0: x,
        1: c.draw.ints(2 * count, c.draw.choice([0, 0, -1]), 2),
        "mode": mode,
        "value": value,
    }


@recipe("channel_shuffle pixel_shuffle pixel_unshuffle")
def _shuffle(c):
    factor, shape = c.draw.int(1, 3), list(c.draw.shape(3, 5, least=1))
    for axis in {"channel_shuffle": [1], "pixel_shuffle": [-3, -3]}.get(c.name, [-2, -1]):
        shape[axis] *= factor
    return [c.data(shape), factor]


@recipe("_to_copy to type_as")
def _convert(c):
    """A float beyond an integer type's range has no defined result."""
    x, dtype = c.data(c.draw.shape()), c.draw.choice(ALL)
    if is_float(x.array.dtype) and "int" in dtype:
        x.array = np.asarray(np.nan_to_num(abs(x.array.astype("float64"))).clip(0, 120)).astype(
            x.array.dtype
        )
    return {0: x, "dtype": dtype, "other": c.data((), dtype)}


@recipe(
    "eye fill full full_like new_full new_ones new_zeros ones ones_like scalar_tensor zeros zeros_like"
)
def _filled(c):
    value = c.draw.choice([1, 0, 2.5, 100, True])
    value = Data(np.asarray(value)) if c.op.endswith(".Tensor") else value
    sizes = {"size": c.draw.shape(), "n": c.draw.size(), "m": c.draw.size()}
    return {
        "self": c.data(c.draw.shape()),
        **sizes,
        **dict.fromkeys(("fill_value", "value", "s"), value),
    }


@recipe("empty empty_like empty_permuted empty_strided new_empty")
def _empty(c):
    c.compared = lambda results: [np.zeros_like(y) for y in results]
    shape = c.draw.shape()
    return {
        "self": c.data(shape),
        "size": shape,
        "stride": [1] * len(shape),
        "physical_layout": c.draw.permutation(len(shape)),
    }


@recipe("rand rand_like randn randn_like randperm", ("float32", "float64"))
def _random(c):
    """Compared by the deciles, or as a set."""
    c.scale, c.precision = 20, "float16"
    deciles = np.arange(0.1, 1, 0.1)
    c.compared = lambda ys: [
        np.sort(y) if y.ndim == 1 else np.quantile(y, deciles).astype(y.dtype) for y in ys
    ]
    return {"self": c.data([300, 200]), "size": [300, 200], "n": c.draw.size()}


@recipe("arange linspace", _NUMBERS)
def _range(c):
    start, step = c.draw.choice([0, 2, -3, 0.5]), c.draw.choice([1, 2, -1, -1.0, 0.25, 0.1])
    c.scale = 10
    return {
        "start": start,
        "end": c.draw.choice([5, 9, -4, 2.5, 0]),
        "step": step,
        "steps": c.draw.size(),
    }


@recipe("hamming_window hann_window", FLOATS)
def _window(c):
    c.scale = 2
    return {0: c.draw.size(), "alpha": 0.6, "beta": 0.3}


@recipe("_local_scalar_dense item")
def _item(c):
    return [c.data([1] * c.draw.int(0, 2))]


@recipe("_assert_async _assert_scalar _assert_tensor_metadata", ("bool",))
def _assert(c):
    return {0: c.data(()), "assert_msg": "holds", "dtype": "bool"}


_OPERATORS = "add and_ eq floordiv ge gt le lt mod mul ne neg or_ pos pow sub truediv"


@recipe(" ".join(f"_operator:{op}" for op in _OPERATORS.split()))
@recipe("math:ceil math:floor math:trunc")
@recipe("torch:_sym_sqrt torch:sym_float torch:sym_int torch:sym_max torch:sym_min")
def _on_numbers(c):
    numbers = [
        c.draw.choice([c.draw.int(-9, 9), c.draw.int(0, 9), c.draw.int(-9, 9) / 4]) for _ in "ab"
    ]
    return [abs(n) for n in numbers] if c.op.endswith("pow") else numbers


@recipe("torch:sym_ite torch:sym_not")
def _on_flags(c):
    return [c.draw.chance(), *c.draw.ints(2, -9, 9)]


@recipe("_unsafe_index _unsafe_index_put index index_put")
def _index(c):
    shape, common = c.draw.shape(1, least=1), c.draw.shape(0, 2)
    indices, axis, accumulates = [], 0, c.draw.chance()
    while axis < len(shape) and (not any(indices) or c.draw.chance(0.7)):
        kind = c.draw.choice(["skip", "numbers", "numbers", "mask"])
        width = c.draw.int(1, len(shape) - axis) if kind == "mask" else 1
        numbers = c.indices(
            c.draw.broadcastable(common), shape[axis], True, c.draw.choice(["int64", "int32"])
        )
        indices.append(
            {"numbers": numbers, "mask": c.data(shape[axis : axis + width], "bool")}.get(kind)
        )
        axis += width
    key = tuple(slice(None) if each is None else each.array for each in indices)
    try:
        places = np.arange(math.prod(shape)).reshape(shape)[key]
    except IndexError:
        places = np.zeros(())
    # Which of several values for one place wins is not defined.
    is_unique = accumulates or len(np.unique(places)) == places.size
    values = c.terms(
        c.draw.broadcastable(np.shape(places)) if is_unique and c.draw.chance(0.8) else ()
    )
    return [c.terms(shape), indices if any(indices) else [Data(np.array([0]))], values, accumulates]


@recipe("gather scatter scatter_add scatter_reduce take take_along_dim")
def _scatter(c):
    shape = c.draw.shape(least=1)
    axis, part = (
        c.draw.axis(max(len(shape), 1)),
        [c.draw.int(c.draw.kind != "empty", n) for n in shape],
    )
    index = c.indices(shape if c.name == "take_along_dim" else part, (shape or [1])[axis])
    if c.name == "scatter" and "reduce" not in c.op and shape:
        index = Data(np.argsort(c.draw.random.random(part), axis))
    ways = (
        ["sum", "prod", "mean", "amax", "amin"]
        if c.name == "scatter_reduce"
        else ["add", "multiply"]
    )
    how = c.draw.choice(ways)
    make = c.data if how in ("amax", "amin") else c.terms
    return {
        0: make(shape),
        "dim": axis,
        "index": index,
        "indices": index,
        "src": make(shape),
        "value": 2,
        "reduce": how,
    }


@recipe("index_add index_copy index_fill index_select")
def _index_along(c):
    shape = c.draw.shape(1, least=1)
    axis = c.draw.axis(len(shape))
    index = Data(np.array(c.draw.permutation(shape[axis])[: c.draw.size()], "int64"))
    index = index if c.name == "index_copy" else c.indices(index.array.shape, shape[axis])
    source = c.terms(np.take(np.empty(shape), index.array, axis).shape)
    return {
        0: c.terms(shape),
        1: axis,
        2: index,
        "source": source,
        "value": c.terms(()),
        "alpha": c.draw.int(1, 2),
    }


@recipe("embedding")
def _embedding(c):
    table = c.data(shape := c.draw.shape(2, 2, least=1))
    return [
        table,
        c.indices(c.draw.shape(0, 3), shape[0], dtype=c.draw.choice(["int32", "int64"])),
        c.draw.int(-1, 0),
    ]


@recipe("_embedding_bag _embedding_bag_forward_only embedding_bag", FLOATS)
def _embedding_bag(c):
    table, count, mode = (
        c.terms(shape := c.draw.shape(2, 2, least=1)),
        c.draw.size(1),
        c.draw.int(0, 2),
    )
    has_last, c.count = c.draw.chance(), 1
    offsets = Data(
        np.array([0, *sorted(c.draw.ints(c.draw.int(0, 3), 0, count)), *[count] * has_last])
    )
    weights = c.terms([count]) if not mode and c.draw.chance() else None
    return [
        table,
        c.indices([count], shape[0]),
        offsets,
        False,
        mode,
        False,
        weights,
        has_last,
        c.draw.int(-1, 0),
    ]


@recipe("one_hot")
def _one_hot(c):
    return [c.indices(c.draw.shape(0, 3), 4), c.draw.choice([-1, 4, 6])]


@recipe("isin", _NUMBERS)
def _isin(c):
    return {0: c.data(c.draw.shape(0, 3)), 1: c.data(c.draw.shape(0, 2)), "assume_unique": False}


@recipe("bucketize searchsorted", _NUMBERS)
def _search(c):
    front = c.draw.shape(0, 2 * (c.op == "searchsorted.Tensor"))
    rows = Data(np.sort(c.data([*front, c.draw.size(1)], nan=False).array))
    return {"self": c.data([*front, c.draw.size()]), "sorted_sequence": rows, "boundaries": rows}
