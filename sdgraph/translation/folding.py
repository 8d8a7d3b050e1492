"""Constant folding: computes nodes of constants, and arithmetic on shapes that are partly known."""

import math
import warnings
from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx.defs import OpSchema

from sdgraph.core.errors import UnsupportedError
from sdgraph.core.payload import Array
from sdgraph.core.tensors import ArrayTensor
from sdgraph.ops.ceil_mode import POOLS
from sdgraph.ops.dims import OPEN, are_known
from sdgraph.ops.onnx_types import MAX_SHAPE_ITEMS, node_proto
from sdgraph.translation.refs import Ref, Step, derived, transposed

RESHAPES = ("Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")

_MAX_SMALL = 4096
# The longest chain of constants that are computed lazily from one another.
_MAX_LAZY_DEPTH = 12
_UNFOLDABLE = ("Bernoulli", "Dropout", "Multinomial", "If", "Loop", "Scan")
# onnx.reference gets these wrong for some attributes, opsets or values.
_MISCOMPUTED = (*POOLS, "ConvTranspose", "DFT", "GRU", "LRN", "LSTM", "RNN", "RoiAlign")
# Earlier ones get more ops wrong, such as OneHot with an index out of range.
_HAS_TRUSTED_REFERENCE = tuple(map(int, onnx.__version__.split(".")[:2])) >= (1, 24)


def _slice(
    x: Array,
    starts: Array,
    ends: Array,
    axes: Iterable[int] | None = None,
    steps: Iterable[int] | None = None,
) -> Array:
    index = [slice(None)] * x.ndim
    axes, steps = (
        range(len(starts)) if axes is None else axes,
        [1] * len(starts) if steps is None else steps,
    )
    for axis, start, end, step in zip(axes, starts.tolist(), ends.tolist(), steps, strict=True):
        # Unlike Python, ONNX starts a backward slice at the first element if it would start before it.
        index[axis] = slice(max(start, -x.shape[axis]), end, int(step))
    return x[tuple(index)]


def _divide(a: Array, b: Array) -> Array:
    result: Array = a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b
    return result


def range_length(start: Array, stop: Array, step: Array) -> int:
    """Return the length of a Range. ONNX's inference overflows on wide ranges of integers."""
    if start.dtype.kind == "i":
        return len(range(start.item(), stop.item(), step.item()))
    with np.errstate(all="ignore"):
        return max(0, math.ceil(((stop - start) / step).item()))


def _reduce(
    how: Callable[..., ArrayLike],
    x: Array,
    axes: Iterable[int] = (),
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> ArrayLike:
    return how(x, tuple(axes) or (() if noop_with_empty_axes else None), keepdims=bool(keepdims))


# These also work on arrays of Open dims.
_ON_SHAPES: dict[str, Callable[..., ArrayLike]] = {
    **dict.fromkeys((*RESHAPES, "Cast"), lambda x, *_, **__: x),
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Gather": lambda x, indices, axis=0: np.take(x, np.asarray(indices, np.int64), axis),
    "Slice": _slice,
}
_ON_NUMBERS: dict[str, Callable[..., ArrayLike]] = _ON_SHAPES | {
    "Div": _divide,
    "Abs": np.abs,
    "And": np.logical_and,
    "Or": np.logical_or,
    "Floor": np.floor,
    "Max": lambda *parts: reduce(np.maximum, parts),
    "Min": lambda *parts: reduce(np.minimum, parts),
    "Mod": lambda a, b, fmod=0: (np.fmod if fmod else np.mod)(a, b),
    "LessOrEqual": np.less_equal,
    "GreaterOrEqual": np.greater_equal,
    "Tile": np.tile,
    **{
        f"Reduce{name}": partial(_reduce, getattr(np, name.lower()))
        for name in ("Max", "Min", "Prod", "Sum")
    },
    "Neg": np.negative,
    "Sqrt": np.sqrt,
    "Reciprocal": np.reciprocal,
    "Equal": np.equal,
    "Less": np.less,
    "Greater": np.greater,
    "Not": np.logical_not,
    "Where": np.where,
    "Range": lambda start, stop, step: start + step * np.arange(range_length(start, stop, step)),
    "Expand": lambda x, shape: np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape))),
    "ConstantOfShape": lambda shape, value=None: np.broadcast_to(
        0 if value is None else value.load().reshape(()), shape
    ),
}


def _by_reference(schema: OpSchema, step: Step, index: int, *arrays: Array) -> Array:
    """Compute one output of a step with onnx.reference."""
    from onnx.reference import ReferenceEvaluator

    node = node_proto(
        schema, step.attrs, [ref is not None for ref in step.inputs], len(step.outputs)
    )
    feeds = {
        name: a.astype(a.dtype.newbyteorder("="))
        for name, a in zip(filter(None, node.input), arrays, strict=True)
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results: Any = ReferenceEvaluator(node, opsets={"": schema.since_version}).run(None, feeds)
    return np.asarray(results[index])


def _suits_reference(step: Step) -> bool:
    if not _HAS_TRUSTED_REFERENCE:
        return False
    if step.op == "Resize":
        # It weighs the neighbours that it does not take by zero, which spreads NaN.
        return bool(step.attrs.get("mode", "nearest") != "nearest")
    return step.op not in (*_UNFOLDABLE, *_MISCOMPUTED) and not step.op.startswith("Random")


def _compute_or_refuse(compute: Callable[..., ArrayLike], op: str, *arrays: Array) -> ArrayLike:
    """Call `compute`, and turn its errors into a refusal."""
    try:
        return compute(*arrays)
    except MemoryError:
        raise
    except Exception as error:
        raise UnsupportedError(f"{op} cannot be computed from its constants: {error}") from None


def _is_numpy_number(ref: Ref) -> bool:
    return ref.element.in_numpy and not ref.element.is_text


def decodes_weight(step: Step) -> bool:
    """Return whether a step makes floats of a constant that is stored in fewer bits."""
    if step.op == "DequantizeLinear":
        return True
    if step.op != "Cast" or step.input(0).tensor is None or not step.outputs[0].is_float:
        return False
    x = step.input(0)
    return x.element.name in ("float16", "int8", "uint8") and math.prod(x.static) > _MAX_SMALL


def is_quick_to_fold(step: Step) -> bool:
    """Return whether a step of constants is small, or needs only one of numpy's own functions.

    Text, and the types that numpy lacks, are only moved.
    """
    refs = [ref for ref in (*step.inputs, *step.outputs) if ref]
    if step.op in (*RESHAPES, "Transpose"):
        return True
    is_plain = step.op in _ON_NUMBERS and None not in step.inputs
    is_small = all(math.prod(ref.static) <= _MAX_SMALL for ref in refs)
    return (is_plain or is_small) and all(map(_is_numpy_number, refs))


def fold_constants(step: Step, schema: OpSchema, everything: bool) -> list[Ref] | None:
    """Return the step's outputs as constants, or None if it is not folded.

    A large result is computed only when it is written. Unless `everything` is set, large constants
    are folded only by ops that move their elements.
    """
    inputs, first = [ref for ref in step.inputs if ref is not None], step.outputs[0]
    if (
        not inputs
        or any(ref.tensor is None for ref in inputs)
        or not all(r.is_static for r in step.outputs)
    ):
        return None
    if any(getattr(ref.tensor, "depth", 0) > _MAX_LAZY_DEPTH for ref in inputs):
        return None
    is_small = all(math.prod(ref.static) <= _MAX_SMALL for ref in (*inputs, *step.outputs))
    if step.op == "Cast" and inputs[0].element.name == "float16" and first.is_float:
        # Weights that are stored in half the bits stay so.
        is_small = math.prod(first.static) <= MAX_SHAPE_ITEMS
    is_simple = (
        step.op in _ON_NUMBERS
        and len(inputs) == len(step.inputs)
        and all(map(_is_numpy_number, (*inputs, first)))
    )
    if step.op in RESHAPES:
        results = [derived(first.element, first.static, np.asarray, inputs[0])]
    elif step.op == "Transpose":
        results = [transposed(inputs[0], *step.attrs.get("perm", range(first.rank)[::-1]))]
    elif is_simple and (is_small or everything or step.op in ("Concat", "Gather", "Slice")):
        compute = partial(_compute_or_refuse, partial(_ON_NUMBERS[step.op], **step.attrs), step.op)
        results = [derived(first.element, first.static, compute, *inputs)]
    elif everything and _suits_reference(step):
        computes = (
            partial(_compute_or_refuse, partial(_by_reference, schema, step, n), step.op)
            for n in range(len(step.outputs))
        )
        results = [
            derived(r.element, r.static, c, *inputs)
            for r, c in zip(step.outputs, computes, strict=True)
        ]
    else:
        return None
    return [
        Ref(r.element, r.dims, ArrayTensor(r.value, r.element)) if is_small else r for r in results
    ]


def fold_shape_items(step: Step) -> None:
    """Record the known entries of a result that is a shape, or a part of one.

    If all are known, the result becomes a constant.
    """
    result, inputs = step.outputs[0], [ref for ref in step.inputs if ref]
    if len(inputs) < len(step.inputs):
        return
    if step.op == "Shape" and inputs[0].dims is not None:
        items = np.array(inputs[0].dims[step.attrs.get("start") : step.attrs.get("end")], object)
    elif step.op in _ON_SHAPES and result.element.name in ("int32", "int64") and result.is_static:
        data = inputs if step.op in ("Add", "Sub", "Mul", "Concat") else inputs[:1]
        rest = inputs[len(data) :]
        is_few = all(
            r.is_static and math.prod(r.static) <= MAX_SHAPE_ITEMS for r in (result, *data)
        )
        if not is_few or result.rank > 1 or any(r.tensor is None for r in rest):
            return
        arrays = [_items_of(ref) for ref in data] + [ref.value for ref in rest]
        items = np.array(
            _compute_or_refuse(partial(_ON_SHAPES[step.op], **step.attrs), step.op, *arrays), object
        )
    else:
        return
    result.items = items.reshape(result.static)
    if are_known(*items.flat):
        result.tensor = ArrayTensor(result.items.astype(np.int64).astype(result.element.dtype))
        result.step = None


def mark_sizes(step: Step) -> None:
    """Record that a result holds only sizes, for which a runtime's own integer kernels are exact."""
    result = step.outputs[0]
    if step.op in ("ArgMax", "ArgMin", "NonZero", "Shape", "Size"):
        result.is_size = True
    elif step.op == "Cast":
        x = step.input(0)
        result.is_size = x.element.name == "bool" or (x.is_size and result.element.bits >= 32)
    elif step.op in (*RESHAPES, "Concat", "Gather", "ReduceProd", "Slice") and not result.is_float:
        data = step.inputs if step.op == "Concat" else step.inputs[:1]
        result.is_size = all(ref and _is_size(ref) for ref in data)


def _is_size(ref: Ref) -> bool:
    if ref.tensor is None or ref.element.name not in ("int32", "int64"):
        return ref.is_size
    return math.prod(ref.static) <= MAX_SHAPE_ITEMS and all(0 <= n <= _MAX_SMALL for n in ref.ints)


def _items_of(ref: Ref) -> Array:
    if ref.tensor is not None and not ref.is_float and not ref.element.is_text:
        return ref.value.astype(object)
    return np.full(ref.static, OPEN, object) if ref.items is None else ref.items
