"""SameDiff's core operators.

Their parameters are positional lists, so a definition gives the least length of each list.
"""

from dataclasses import replace

from sdgraph.fb.generated.enums import OpType
from sdgraph.fb.samediff.op_numbers import op_identity
from sdgraph.ops import kinds
from sdgraph.ops.notation import OpTable

OPS = OpTable()


def _integers(least: int = 0) -> str:
    return f"extraInteger: list(int) >= {least}" if least else "extraInteger: list(int) = []"


_FLOATS, _BOOLS = "extraParams: list(float) = []", "extraBools: list(bool) = []"
_ANY_INTEGERS = _integers()
_LOSS = "predictions, weights, labels"

OPS.add("conv2d depthwise_conv2d deconv2d", "x, weights, bias?", _integers(9))
OPS.add("conv3dnew", "x, weights, bias?", _integers(13))
OPS.add("maxpool2d avgpool2d", "x", _integers(11))
OPS.add("maxpool3dnew avgpool3dnew", "x", _integers(14))
OPS.add("matmul mmul", "a, b", f"{_ANY_INTEGERS}; {_FLOATS}")
OPS.add("xw_plus_b", "x, weights, bias", _ANY_INTEGERS)
OPS.add("biasadd", "x, bias", _BOOLS, **kinds.UNARY)
OPS.add(
    "batchnorm",
    "x, mean, variance, gamma?, beta?",
    f"{_integers(2)}; extraParams: list(float) >= 1",
    **kinds.UNARY,
)
OPS.add("layer_norm", "x, gain, bias?", f"{_ANY_INTEGERS}; {_BOOLS}", **kinds.NORMALISING)
OPS.add("softmax log_softmax", "x", _ANY_INTEGERS, **kinds.NORMALISING)
OPS.add(
    "lstmLayer",
    "x, input_weights, recurrent_weights, bias?, lengths?: U, h0?, c0?, peepholes?",
    f"{_integers(5)}; extraBools: list(bool) >= 8; extraParams: list(float) >= 1",
    "outputs...",
)
OPS.add(
    "softmax_cross_entropy_loss sigm_cross_entropy_loss log_loss huber_loss",
    _LOSS,
    f"{_integers(1)}; extraParams: list(float) >= 1",
    **kinds.REDUCING,
)
OPS.add(
    "mean_sqerr_loss absolute_difference_loss hinge_loss", _LOSS, _integers(1), **kinds.REDUCING
)
OPS.add("l2_loss", "x", **kinds.REDUCING)

OPS.add("relu relu6 leakyrelu pow", "x", "scalar: tensor", **kinds.SCALAR)
OPS.add(
    "add_scalar sub_scalar mul_scalar div_scalar rsub_scalar rdiv_scalar",
    "x",
    "scalar: tensor",
    **kinds.SCALAR,
)
OPS.add(
    "equals_scalar notequals_scalar lessthan_scalar lessthanorequal_scalar greaterthan_scalar "
    "greaterthanorequal_scalar",
    "x",
    "scalar: tensor",
    "output: bool",
)
OPS.add(
    "max_scalar scalar_min set_scalar fmod_scalar log_x step", "x", "scalar: tensor", **kinds.SCALAR
)
OPS.add(
    """acos acosh asin asinh atan atanh cosh erfc expm1 gelu hard_sigmoid hardtanh log1p logsigmoid
    precise_gelu rational_tanh rectified_tanh sinh softsign tan""",
    "x",
    **kinds.FLOATING,
)
OPS.add("cube Reciprocal round square", "x", **kinds.UNARY)
OPS.add("isfinite isinf isnan", "x", "", "output: bool")
OPS.add("cumsum cumprod", "x, axes?: U", _integers(2))
OPS.add("scatter_nd", "indices: U, updates, shape: V", _BOOLS)
OPS.add("gru", "x, h0, input_weights, recurrent_weights, bias")
OPS.add(
    "lstmBlock",
    "steps: U, x, c0, h0, weights, input_peephole, forget_peephole, output_peephole, bias",
    f"{_integers(2)}; extraParams: list(float) >= 2",
    "outputs...",
)
OPS.add("elu", "x", _FLOATS, **kinds.FLOATING)
OPS.add("sin cos tanh exp log sigmoid softplus selu swish erf sqrt rsqrt", "x", **kinds.FLOATING)
OPS.add("abs neg sign ceil floor identity", "x", **kinds.UNARY)
OPS.add("ClipByValue", "x, min?, max?", _FLOATS, **kinds.UNARY)
OPS.add("cast", "x", _integers(1), "output: U", **kinds.CONVERTING)
OPS.add("add multiply maximum minimum", "a, b", **kinds.BROADCAST, **kinds.COMMUTATIVE)
OPS.add("subtract divide realdiv Pow", "a, b", **kinds.BROADCAST)
OPS.add(
    "equals not_equals less less_equal greater greater_equal",
    "a, b",
    "",
    "output: bool",
    **kinds.BROADCAST_COMPARING,
)
OPS.add("select", "condition: bool, a, b")
OPS.add(
    "reduce_mean reduce_sum reduce_max reduce_min reduce_prod all",
    "x, axes?: U",
    f"dimensions: list(int) = []; {_BOOLS}",
    **kinds.REDUCING,
)
OPS.add(
    "argmax argmin",
    "x, axes?: U",
    f"{_ANY_INTEGERS}; {_BOOLS}; extraTypes: list(int) = []",
    "output: V",
    **kinds.INDEX_REDUCING,
)

OPS.add("concat", "inputs...", f"{_ANY_INTEGERS}; {_BOOLS}", **kinds.MOVING)
OPS.add("stack", "inputs...", _ANY_INTEGERS, **kinds.MOVING)
OPS.add("split", "x, axis?: U", _integers(1), "outputs...", **kinds.MOVING)
OPS.add("split_v", "x, sizes: U, axis?: V", _ANY_INTEGERS, "outputs...", **kinds.MOVING)
OPS.add("unstack", "x", _integers(1), "outputs...", **kinds.MOVING)
OPS.add("reshape expand_dims squeeze", "x, shape_or_axes?: U", _ANY_INTEGERS, **kinds.RESHAPING)
OPS.add("permute transpose tile", "x, order_or_repeats?: U", _ANY_INTEGERS, **kinds.MOVING)
OPS.add("gather", "x, indices?: U, axis?: V", f"{_ANY_INTEGERS}; {_BOOLS}", **kinds.MOVING)
OPS.add(
    "strided_slice stridedslice", "x, begin?: U, end?: U, strides?: U", _integers(5), **kinds.MOVING
)
OPS.add("slice", "x, begin?: U, size?: U", _ANY_INTEGERS, **kinds.MOVING)
OPS.add("pad", "x, paddings: U, value?", f"{_integers(1)}; {_FLOATS}", **kinds.MOVING)
OPS.add("shape_of", "x", _ANY_INTEGERS, "output: U", ignored_inputs=(0,), **kinds.MOVING)

OPS.add("switch", "data, predicate: bool", "", "if_false, if_true", **kinds.CONDITIONAL)
OPS.add("merge", "a, b?", "", "output, index?: U", **kinds.CONDITIONAL)
OPS.add("enter", "x", "frameName: string; isConstant: bool = false", **kinds.LOOP)
OPS.add("exit next_iteration loop_cond", "x", **kinds.LOOP)

# SameDiff looks an op up by its op type, so that must be SameDiff's own.
OPS.update({name: replace(op, op_type=OpType(op_identity(name)[0])) for name, op in OPS.items()})
