"""Recipes for element-wise ops."""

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
