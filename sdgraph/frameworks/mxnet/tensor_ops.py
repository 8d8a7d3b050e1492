"""The signatures and shapes of MXNet's tensor operators."""

import json
import math

from sdgraph.core.elements import ELEMENTS, Element
from sdgraph.frameworks.nnvm import geometry, shape_rules
from sdgraph.frameworks.nnvm.dialect_spec import MXNET_FLAGS
from sdgraph.frameworks.nnvm.geometry import Bounds, IntTuple
from sdgraph.ops import kinds
from sdgraph.ops.dims import OPEN, Dims, Size, axes_in, axis_in, differ, replaced, require_fit
from sdgraph.ops.inference import Slot, same_shape
from sdgraph.ops.notation import OpTable

ops = OpTable()

DTYPE = f"dtype: type in {json.dumps(MXNET_FLAGS)}"
ARITHMETIC = ("mod", "power", "maximum", "minimum", "hypot")
COMPARISONS = ("equal", "not_equal", "greater", "greater_equal", "lesser", "lesser_equal")
LOGIC = ("logical_and", "logical_or", "logical_xor")
_INIT = f'ctx: string = ""; {DTYPE} = "float32"'
_REDUCE = "axis: list(int) = null; keepdims: bool = false"
_DOT = "transpose_a: bool = false; transpose_b: bool = false; forward_stype: string = null"


def _each(pattern: str, *words: str) -> str:
    """Return the op names that the pattern gives for these words, separated by spaces."""
    return " ".join(map(pattern.format, words))


def scalar_result(element: Element, is_int: bool) -> Element:
    """Return the dtype in which an op on a tensor and a scalar is computed.

    `is_int` is the node's attribute, which is true unless the file says otherwise.
    """
    if "float" in element.name:
        return element
    if not is_int:
        return ELEMENTS["float64"]
    return ELEMENTS["int64"] if element.name == "bool" else element


def _scalar_types(data: Slot, output: Slot, *, is_int: bool, **_: object) -> None:
    if output.element and not data.element:
        data.expect_element(output.element)
    if data.element:
        output.expect_element(scalar_result(data.element, is_int))


ops.add(
    "relu abs negative sign floor ceil trunc fix round rint square logical_not _copy BlockGrad "
    "make_loss",
    "data",
    shape_rule=same_shape,
    **kinds.UNARY,
)
ops.add(
    "sigmoid softsign tanh exp expm1 log log2 log10 log1p sqrt rsqrt reciprocal erf",
    "data",
    shape_rule=same_shape,
    **kinds.FLOATING,
)
ops.add(
    "sin cos tan arcsin arccos arctan sinh cosh arcsinh arccosh arctanh",
    "data",
    shape_rule=same_shape,
    **kinds.FLOATING,
)
ops.add(
    "hard_sigmoid",
    "data",
    "alpha: float = 0.2; beta: float = 0.5",
    shape_rule=same_shape,
    **kinds.FLOATING,
)
ops.add("clip", "data", "a_min: float; a_max: float", shape_rule=same_shape, **kinds.UNARY)
ops.add("Cast", "data", DTYPE, "output: dtype", shape_rule=same_shape, **kinds.CONVERTING)
ops.add(
    "zeros_like ones_like", "data", shape_rule=same_shape, ignored_inputs=(0,), **kinds.CONVERTING
)
ops.add(
    _each(
        "_{}_scalar",
        "plus",
        "minus",
        "rminus",
        "mul",
        "div",
        "rdiv",
        "rpower",
        "rmod",
        *ARITHMETIC,
        *COMPARISONS,
        *LOGIC,
    ),
    "data",
    "scalar: float = 1; is_int: bool = true",
    shape_rule=same_shape,
    type_rule=_scalar_types,
    **kinds.SCALAR,
)
ops.add(
    "elemwise_add elemwise_mul",
    "lhs, rhs",
    shape_rule=same_shape,
    **kinds.PAIRWISE,
    **kinds.COMMUTATIVE,
)
ops.add(
    "elemwise_sub elemwise_div " + _each("_{}", *ARITHMETIC),
    "lhs, rhs",
    shape_rule=same_shape,
    **kinds.PAIRWISE,
)
ops.add(_each("_{}", *COMPARISONS, *LOGIC), "lhs, rhs", shape_rule=same_shape, **kinds.COMPARING)
ops.add(
    "add_n",
    "args: num_args * T",
    "num_args: int >= 1",
    shape_rule=same_shape,
    **kinds.PAIRWISE,
    **kinds.AGGREGATE,
)
ops.add(
    _each("broadcast_{}", "add", "sub", "mul", "div", *ARITHMETIC),
    "lhs, rhs",
    shape_rule=shape_rules.broadcasting,
    **kinds.BROADCAST,
)
ops.add(
    _each("broadcast_{}", *COMPARISONS, *LOGIC),
    "lhs, rhs",
    shape_rule=shape_rules.broadcasting,
    **kinds.BROADCAST_COMPARING,
)
ops.add("where", "condition: U, x, y", shape_rule=shape_rules.where)

ops.add(
    "_zeros _ones",
    "",
    f"shape: list(int) = []; {_INIT}",
    "output: dtype",
    shape_rule=shape_rules.from_attribute,
    **kinds.SOURCE,
)
ops.add(
    "_full",
    "",
    f"shape: list(int) = null; {_INIT}; value: float",
    "output: dtype",
    shape_rule=shape_rules.from_attribute,
    **kinds.SOURCE,
)

ops.add(
    "sum mean prod max min",
    "data",
    f"{_REDUCE}; exclude: bool = false",
    shape_rule=shape_rules.reduce,
    **kinds.REDUCING,
)
ops.add(
    "norm",
    "data",
    f"ord: int in [1, 2] = 2; {_REDUCE}; out_dtype: type = null",
    "output: out_dtype",
    shape_rule=shape_rules.reduce,
    **kinds.REDUCING,
)
ops.add(
    "argmax argmin",
    "data",
    "axis: int = null; keepdims: bool = false",
    shape_rule=shape_rules.reduce,
    **kinds.INDEX_REDUCING,
)


def _top_types(data: Slot, *outputs: Slot, ret_typ: str, dtype: str, **_: object) -> None:
    """The values and a mask have the input's dtype, and the indices that of the attribute."""
    if ret_typ in ("both", "indices"):
        outputs[-1].expect_element(ELEMENTS[dtype])
    if ret_typ != "indices" and data.element:
        outputs[0].expect_element(data.element)


@ops.define(
    "topk",
    "data",
    'axis: int? = -1; k: int = 1; ret_typ: string in ["both", "indices", "mask", "value"] = "indices"; '
    f'is_ascend: bool = false; {DTYPE} = "float32"',
    "output...",
    output_count=lambda attrs: 1 + (attrs["ret_typ"] == "both"),
    type_rule=_top_types,
)
def _top(data: Slot, *, axis: int | None, k: int, ret_typ: str, **_: object) -> list[Dims]:
    """Without an axis, it takes from all elements. A `k` below 1 takes them all."""
    shape = (math.prod(data.shape),) if axis is None else data.shape
    along = axis_in(axis or 0, len(shape))
    require_fit(not isinstance(size := shape[along], int) or k <= size, f"k={k} is too large")
    shape = replaced(shape, along, k) if k > 0 else shape
    return [data.shape] if ret_typ == "mask" else [shape] * (1 + (ret_typ == "both"))


ops.add("Flatten", "data", shape_rule=shape_rules.flatten, **kinds.RESHAPING)
ops.add(
    "squeeze", "data", "axis: list(int) = null", shape_rule=shape_rules.squeeze, **kinds.RESHAPING
)
ops.add("expand_dims", "data", "axis: int", shape_rule=shape_rules.expand_dims, **kinds.RESHAPING)
ops.add(
    "transpose", "data", "axes: list(int) = []", shape_rule=shape_rules.transpose, **kinds.MOVING
)
ops.add("reverse", "data", "axis: list(int)", shape_rule=shape_rules.along_axis, **kinds.MOVING)
ops.add(
    "broadcast_to",
    "data",
    "shape: list(int) = []",
    shape_rule=shape_rules.broadcast_to,
    **kinds.MOVING,
)
ops.add(
    "take",
    "a, indices: U",
    'axis: int = 0; mode: string in ["clip", "raise", "wrap"] = "clip"',
    shape_rule=shape_rules.take,
    **kinds.MOVING,
)
ops.add("gather_nd", "data, indices: U", shape_rule=shape_rules.gather_nd, **kinds.MOVING)

_SUBGRAPHS = "subgraphs: list(graph) >= {0} <= {0}; num_args: int; num_outputs: int"
for _name, _graphs, _more, _lists, _traits in (
    ("_foreach", 1, "; num_out_data: int", ("in_state", "in_data", "remain"), kinds.LOOP),
    (
        "_while_loop",
        2,
        "; num_out_data: int; max_iterations: int",
        ("cond_input", "func_input", "func_var"),
        kinds.LOOP,
    ),
    ("_cond", 3, "", ("cond_input", "then_input", "else_input"), kinds.CONDITIONAL),
):
    _attrs = (
        _SUBGRAPHS.format(_graphs) + _more + "".join(f"; {part}_locs: list(int)" for part in _lists)
    )
    ops.add(
        _name,
        "data...: any",
        _attrs,
        "output: num_outputs * any",
        graph_inputs="subgraphs",
        **_traits,
    )


def arange_count(start: float, stop: float | None, step: float) -> int:
    """Return the length of a range. Without `stop`, it goes from 0 to `start`."""
    span = (start if stop is None else stop - start) / (step or math.nan)
    require_fit(math.isfinite(span), "its range has no end")
    return max(0, math.ceil(span))


@ops.define(
    "_arange",
    "",
    f"start: float; stop: float = null; step: float = 1; repeat: int >= 1 = 1; "
    f"infer_range: bool = false; {_INIT}",
    "output: dtype",
    **kinds.SOURCE,
)
def _arange(
    *, start: float, stop: float | None, step: float, repeat: int, infer_range: bool, **_: object
) -> Dims:
    return (OPEN if infer_range and stop is None else arange_count(start, stop, step) * repeat,)


@ops.define(
    "Reshape",
    "data",
    "shape: list(int) = []; reverse: bool = false; target_shape: list(int) = []; "
    "keep_highest: bool = false",
    **kinds.RESHAPING,
)
def _reshape(
    data: Slot, *, shape: IntTuple, reverse: bool, target_shape: IntTuple, keep_highest: bool
) -> Dims:
    if not shape:
        # In the older attribute, 0 stands for the size that is left over.
        codes = [dim or -1 for dim in target_shape]
        return geometry.reshaped_shape(data.shape, [0, *codes[1:]] if keep_highest else codes)
    order = -1 if reverse else 1
    return geometry.reshaped_shape(data.shape[::order], shape[::order])[::order]


@ops.define(
    "reshape_like",
    "lhs, rhs: U",
    "; ".join(f"{side}_{end}: int = null" for side in ("lhs", "rhs") for end in ("begin", "end")),
    **kinds.RESHAPING,
    **kinds.IGNORES_SECOND,
)
def _reshape_like(
    lhs: Slot,
    rhs: Slot,
    *,
    lhs_begin: int | None,
    lhs_end: int | None,
    rhs_begin: int | None,
    rhs_end: int | None,
) -> Dims:
    shape = list(lhs.shape)
    shape[lhs_begin:lhs_end] = rhs.shape[rhs_begin:rhs_end]
    require_fit(
        not differ(math.prod(shape), math.prod(lhs.shape)), f"{lhs.shape} cannot become {shape}"
    )
    return tuple(shape)


@ops.define("SwapAxis", "data", "dim1: int = 0; dim2: int = 0", **kinds.MOVING)
def _swap_axis(data: Slot, *, dim1: int, dim2: int) -> Dims:
    return replaced(
        replaced(data.shape, dim1, data.shape[axis_in(dim2, data.rank)]), dim2, data.shape[dim1]
    )


@ops.define("Concat", "data: num_args * T", "num_args: int >= 1; dim: int = 1", **kinds.MOVING)
def _concat(*data: Slot, dim: int, **_: object) -> Dims:
    return geometry.concatenated_shape([each.shape for each in data], dim)


@ops.define("stack", "data: num_args * T", "num_args: int >= 1; axis: int = 0", **kinds.MOVING)
def _stack(*data: Slot, axis: int, **_: object) -> Dims:
    shape = same_shape(*data)
    axis = axis_in(axis, len(shape) + 1)
    return (*shape[:axis], len(data), *shape[axis:])


def _split_sizes(size: Size, count: int, indices: IntTuple) -> list[Size]:
    """Return the sizes of a split's parts. `_split_v2` lists the start of each, so 0 comes first."""
    if count:
        return geometry.equal_parts(size, count)
    require_fit(indices[:1] == (0,), "its first index must be 0")
    return geometry.parts_between(size, indices[1:])


_SPLIT = "axis: int = 1; squeeze_axis: bool = false"


@ops.define(
    "SliceChannel",
    "data",
    f"num_outputs: int >= 1; {_SPLIT}",
    "output: num_outputs * T",
    **kinds.MOVING,
)
@ops.define(
    "_split_v2",
    "data",
    f"indices: list(int); {_SPLIT}; sections: int >= 0 = 0",
    "output...",
    output_count=lambda attrs: attrs["sections"] or len(attrs["indices"]),
    **kinds.MOVING,
)
def _split(
    data: Slot,
    *,
    axis: int,
    squeeze_axis: bool,
    num_outputs: int = 0,
    sections: int = 0,
    indices: IntTuple = (),
) -> list[Dims]:
    shapes = [
        replaced(data.shape, axis, n)
        for n in _split_sizes(
            data.shape[axis_in(axis, data.rank)], num_outputs or sections, indices
        )
    ]
    if not squeeze_axis:
        return shapes
    require_fit(not any(differ(shape[axis], 1) for shape in shapes), "its parts are not of size 1")
    # Unlike the other ops, this one makes scalars of a vector.
    return [replaced(shape, axis) for shape in shapes]


@ops.define(
    "slice", "data", "begin: list(int?); end: list(int?); step: list(int?) = []", **kinds.MOVING
)
def _slice(data: Slot, *, begin: Bounds, end: Bounds, step: Bounds) -> Dims:
    return geometry.sliced_shape(data.shape, begin, end, step)


@ops.define("slice_axis", "data", "axis: int; begin: int; end: int?", **kinds.MOVING)
def _slice_axis(data: Slot, *, axis: int, begin: int, end: int | None) -> Dims:
    return replaced(
        data.shape, axis, geometry.sliced_size(data.shape[axis_in(axis, data.rank)], begin, end, 1)
    )


@ops.define(
    "slice_like",
    "data, shape_like: U",
    "axes: list(int) = []",
    **kinds.MOVING,
    **kinds.IGNORES_SECOND,
)
def _slice_like(data: Slot, like: Slot, *, axes: IntTuple) -> Dims:
    return geometry.slice_like_shape(data.shape, like.shape, axes)


@ops.define("broadcast_axis", "data", "axis: list(int) = []; size: list(int) = []", **kinds.MOVING)
def _broadcast_axis(data: Slot, *, axis: IntTuple, size: IntTuple) -> Dims:
    sizes = dict(zip(axes_in(axis, data.rank), geometry.per_axis(size, len(axis), 0), strict=True))
    return geometry.broadcast_to(
        data.shape, [sizes.get(n, dim) for n, dim in enumerate(data.shape)]
    )


def like_pairs(
    rank: int, other_rank: int, lhs_axes: IntTuple | None, rhs_axes: IntTuple | None
) -> dict[int, int]:
    """Map each axis that broadcast_like grows to the second input's axis that gives its size."""
    ours = axes_in(lhs_axes or range(rank), rank)
    theirs = [axis_in(axis, other_rank) for axis in rhs_axes or range(other_rank)]
    require_fit(len(ours) == len(theirs), "its two inputs have different numbers of axes")
    return dict(zip(ours, theirs, strict=True))


@ops.define(
    "broadcast_like",
    "lhs, rhs: U",
    "lhs_axes: list(int) = null; rhs_axes: list(int) = null",
    **kinds.MOVING,
    **kinds.IGNORES_SECOND,
)
def _broadcast_like(
    lhs: Slot, rhs: Slot, *, lhs_axes: IntTuple | None, rhs_axes: IntTuple | None
) -> Dims:
    pairs = like_pairs(lhs.rank, rhs.rank, lhs_axes, rhs_axes)
    return geometry.broadcast_to(
        lhs.shape, [rhs.shape[pairs[n]] if n in pairs else dim for n, dim in enumerate(lhs.shape)]
    )


@ops.define("repeat", "data", "repeats: int >= 1; axis: int = null", **kinds.MOVING)
def _repeat(data: Slot, *, repeats: int, axis: int | None) -> Dims:
    if axis is None:
        return (math.prod(data.shape) * repeats,)
    return replaced(data.shape, axis, data.shape[axis_in(axis, data.rank)] * repeats)


@ops.define("tile", "data", "reps: list(int)", **kinds.MOVING)
def _tile(data: Slot, *, reps: IntTuple) -> Dims:
    rank = max(data.rank, len(reps))
    return tuple(
        n * r
        for n, r in zip(*((1,) * (rank - len(d)) + d for d in (data.shape, reps)), strict=True)
    )


@ops.define("depth_to_space", "data", "block_size: int >= 1", **kinds.MOVING)
def _depth_to_space(data: Slot, *, block_size: int) -> Dims:
    batch, channels, height, width = data.ranked(4)
    require_fit(
        not channels % block_size**2, f"{channels} channels do not fill blocks of {block_size}"
    )
    return batch, channels // block_size**2, height * block_size, width * block_size


@ops.define("space_to_depth", "data", "block_size: int >= 1", **kinds.MOVING)
def _space_to_depth(data: Slot, *, block_size: int) -> Dims:
    batch, channels, *sizes = data.ranked(4)
    require_fit(
        not any(n % block_size for n in sizes), f"{sizes} do not divide into blocks of {block_size}"
    )
    return batch, channels * block_size**2, *(n // block_size for n in sizes)


@ops.define(
    "one_hot",
    "indices",
    f'depth: int >= 0; on_value: float = 1; off_value: float = 0; {DTYPE} = "float32"',
    "output: dtype",
)
def _one_hot(indices: Slot, *, depth: int, **_: object) -> Dims:
    return (*indices.shape, depth)


@ops.define("dot", "lhs, rhs", _DOT)
def _dot(lhs: Slot, rhs: Slot, *, transpose_a: bool, transpose_b: bool, **_: object) -> Dims:
    """A transpose moves one axis to the other end."""
    require_fit(lhs.rank and rhs.rank, "it cannot multiply scalars")
    a = lhs.shape[1:] + lhs.shape[:1] if transpose_a else lhs.shape
    b = rhs.shape[-1:] + rhs.shape[:-1] if transpose_b else rhs.shape
    require_fit(not differ(a[-1], b[0]), f"{a} cannot be multiplied by {b}")
    return geometry.at_least_1d(a[:-1] + b[1:])


@ops.define("batch_dot", "lhs, rhs", _DOT)
def _batch_dot(lhs: Slot, rhs: Slot, *, transpose_a: bool, transpose_b: bool, **_: object) -> Dims:
    require_fit(lhs.rank == rhs.rank >= 3, "it needs two batches of matrices")
    (rows, inner), (other, columns) = (
        lhs.shape[-2:][:: 1 - 2 * transpose_a],
        rhs.shape[-2:][:: 1 - 2 * transpose_b],
    )
    require_fit(
        not any(map(differ, (*lhs.shape[:-2], inner), (*rhs.shape[:-2], other))),
        f"{lhs.shape} cannot be multiplied by {rhs.shape}",
    )
    return (*lhs.shape[:-2], rows, columns)
