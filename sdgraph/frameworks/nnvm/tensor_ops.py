"""The signatures and shapes of nnvm.top's tensor operators, those of top/tensor.h among them."""

import json

from sdgraph.frameworks.nnvm import geometry, shape_rules
from sdgraph.frameworks.nnvm.dialect_spec import NNVM_FLAGS
from sdgraph.frameworks.nnvm.geometry import Bounds, IntTuple
from sdgraph.ops import kinds
from sdgraph.ops.definition import Attrs
from sdgraph.ops.dims import Dims, Size, axis_in, differ, replaced, require_fit
from sdgraph.ops.inference import Slot, same_shape
from sdgraph.ops.notation import OpTable

ops = OpTable()

DTYPES = list(NNVM_FLAGS[:-1])
_DTYPE = f"dtype: type in {json.dumps(DTYPES)}"
_INDICATOR = "axis: list(int) = []; exclude: bool = false"
_REDUCE = f'axis: list(int) = []; keepdims: bool = false; exclude: bool = false; {_DTYPE} = "int32"'
_INIT = f'shape: list(int) = []; {_DTYPE} = "float32"'
_SCALAR_OPS = "add sub rsub mul div rdiv pow rpow lshift rshift"


def _each(pattern: str, words: str) -> str:
    """Return the op names that the pattern gives for these words, separated by spaces."""
    return " ".join(map(pattern.format, words.split()))


ops.add(
    "relu abs negative floor ceil trunc round copy block_grad logical_not",
    "data",
    shape_rule=same_shape,
    **kinds.UNARY,
)
ops.add("sigmoid tanh exp log sqrt", "data", shape_rule=same_shape, **kinds.FLOATING)
ops.add(
    _each("__{}_scalar__", _SCALAR_OPS),
    "data",
    "scalar: float",
    shape_rule=same_shape,
    **kinds.SCALAR,
)
ops.add("clip", "data", "a_min: float; a_max: float", shape_rule=same_shape, **kinds.UNARY)
ops.add("cast", "data", _DTYPE, "output: dtype", shape_rule=same_shape, **kinds.CONVERTING)
ops.add(
    "elemwise_add elemwise_mul logical_and logical_or",
    "lhs, rhs",
    shape_rule=same_shape,
    **kinds.PAIRWISE,
    **kinds.COMMUTATIVE,
)
ops.add(
    _each("elemwise_{}", "sub div mod pow"), "lhs, rhs", shape_rule=same_shape, **kinds.PAIRWISE
)
ops.add("greater less", "lhs, rhs", "", "output: float32", shape_rule=same_shape, **kinds.COMPARING)
ops.add(
    "elemwise_sum",
    "args: num_args * T",
    "num_args: int >= 1",
    shape_rule=same_shape,
    **kinds.PAIRWISE,
    **kinds.AGGREGATE,
)
ops.add(
    _each("broadcast_{}", "add sub mul div mod max min pow left_shift right_shift")
    + _each(" __{}_symbol__", "add sub mul div mod max min pow left_shift right_shift"),
    "lhs, rhs",
    shape_rule=shape_rules.broadcasting,
    **kinds.BROADCAST,
)
ops.add(
    _each("broadcast_{}", "greater less equal not_equal greater_equal less_equal"),
    "lhs, rhs",
    shape_rule=shape_rules.broadcasting,
    **kinds.BROADCAST_COMPARING,
)

ops.add(
    "zeros ones", "", _INIT, "output: dtype", shape_rule=shape_rules.from_attribute, **kinds.SOURCE
)
ops.add(
    "full",
    "",
    f"{_INIT}; fill_value: float",
    "output: dtype",
    shape_rule=shape_rules.from_attribute,
    **kinds.SOURCE,
)
ops.add(
    "zeros_like ones_like", "data", shape_rule=same_shape, ignored_inputs=(0,), **kinds.CONVERTING
)
ops.add(
    "full_like",
    "data",
    "fill_value: float",
    shape_rule=same_shape,
    ignored_inputs=(0,),
    **kinds.CONVERTING,
)
ops.add(
    "_assign",
    "lhs, rhs",
    shape_rule=same_shape,
    mutated_inputs=(0,),
    in_place=((1, 0),),
    **kinds.STATEFUL,
)

ops.add("sum max min mean prod", "data", _REDUCE, shape_rule=shape_rules.reduce, **kinds.REDUCING)
ops.add(
    "argmax argmin",
    "data",
    _REDUCE,
    "output: dtype",
    shape_rule=shape_rules.reduce,
    **kinds.INDEX_REDUCING,
)
ops.add(
    "collapse_sum",
    "data, like",
    _REDUCE,
    shape_rule=shape_rules.like_second,
    **kinds.REDUCING,
    **kinds.IGNORES_SECOND,
)
ops.add(
    "_max_mask _min_mask",
    "data",
    _INDICATOR,
    "output: float32",
    shape_rule=shape_rules.along_axis,
    **kinds.NORMALISING,
)
ops.add(
    "expand_like",
    "input, shape_like",
    _INDICATOR,
    shape_rule=shape_rules.like_second,
    **kinds.MOVING,
    **kinds.IGNORES_SECOND,
)

ops.add("flatten", "data", shape_rule=shape_rules.flatten, **kinds.RESHAPING)
ops.add(
    "reshape_like",
    "data, shape_like: U",
    shape_rule=shape_rules.reshape_like,
    **kinds.RESHAPING,
    **kinds.IGNORES_SECOND,
)
ops.add(
    "squeeze", "data", "axis: list(int) = []", shape_rule=shape_rules.squeeze, **kinds.RESHAPING
)
ops.add(
    "expand_dims",
    "data",
    "axis: int; num_newaxis: int >= 1 = 1",
    shape_rule=shape_rules.expand_dims,
    **kinds.RESHAPING,
)
ops.add(
    "transpose", "data", "axes: list(int) = []", shape_rule=shape_rules.transpose, **kinds.MOVING
)
ops.add("flip", "data", "axis: int = 0", shape_rule=shape_rules.along_axis, **kinds.MOVING)
ops.add(
    "broadcast_to",
    "data",
    "shape: list(int) = []",
    shape_rule=shape_rules.broadcast_to,
    **kinds.MOVING,
)
ops.add(
    "take", "data, indices: int32", "axis: int = null", shape_rule=shape_rules.take, **kinds.MOVING
)
ops.add("where", "condition: U, x, y", shape_rule=shape_rules.where)
ops.add("gather_nd", "data, indices: U", shape_rule=shape_rules.gather_nd, **kinds.MOVING)


@ops.define("reshape", "data", "shape: list(int) >= 1", **kinds.RESHAPING)
def _reshape(data: Slot, *, shape: IntTuple) -> Dims:
    return geometry.reshaped_shape(data.shape, shape)


@ops.define("concatenate", "data...", "axis: int = 1", **kinds.MOVING)
def _concatenate(*data: Slot, axis: int) -> Dims:
    return geometry.concatenated_shape([each.shape for each in data], axis)


def _split_sizes(size: Size, indices_or_sections: int | IntTuple) -> list[Size]:
    if isinstance(indices_or_sections, int):
        return geometry.equal_parts(size, indices_or_sections)
    return geometry.parts_between(size, indices_or_sections)


def _split_count(attrs: Attrs) -> int:
    parts = attrs["indices_or_sections"]
    return parts if isinstance(parts, int) else len(parts) + 1


@ops.define(
    "split",
    "data",
    "indices_or_sections: sections; axis: int = 1",
    "output...",
    output_count=_split_count,
    **kinds.MOVING,
)
def _split(data: Slot, *, indices_or_sections: int | IntTuple, axis: int) -> list[Dims]:
    sizes = _split_sizes(data.shape[axis_in(axis, data.rank)], indices_or_sections)
    return [replaced(data.shape, axis, size) for size in sizes]


@ops.define(
    "strided_slice",
    "data",
    "begin: list(int); end: list(int); stride: list(int) = []",
    **kinds.MOVING,
)
def _strided_slice(data: Slot, *, begin: IntTuple, end: IntTuple, stride: IntTuple) -> Dims:
    shape = geometry.sliced_shape(data.shape, *filled_bounds(data.rank, begin, end, stride))
    require_fit(0 not in shape, f"the slice of {data.shape} is empty")
    return shape


def filled_bounds(
    rank: int, begin: IntTuple, end: IntTuple, stride: IntTuple
) -> tuple[Bounds, Bounds, Bounds]:
    """Return strided_slice's begin, end and stride, filled up to the rank.

    The begin is filled with 0 and the end with the size, even where the stride is negative.
    """
    ends = (
        *end,
        *(None if step > 0 else (1 << 63) - 1 for step in (*stride, *(1,) * rank)[len(end) : rank]),
    )
    return (*begin, *(0,) * (rank - len(begin))), ends, stride


@ops.define(
    "slice_like",
    "data, slice_like: U",
    "axis: list(int) = []",
    **kinds.MOVING,
    **kinds.IGNORES_SECOND,
)
def _slice_like(data: Slot, like: Slot, *, axis: IntTuple) -> Dims:
    return geometry.slice_like_shape(data.shape, like.shape, axis)


@ops.define("matmul", "lhs, rhs", "transpose_a: bool = false; transpose_b: bool = false")
def _matmul(lhs: Slot, rhs: Slot, *, transpose_a: bool, transpose_b: bool) -> Dims:
    a, b = ((1,) * (2 - each.rank) + each.shape for each in (lhs, rhs))
    a, b = a[:: -1 if transpose_a else 1], b[:: -1 if transpose_b else 1]
    require_fit(not differ(a[-1], b[0]), f"{a} cannot be multiplied by {b}")
    return a[:-1] + b[1:]
