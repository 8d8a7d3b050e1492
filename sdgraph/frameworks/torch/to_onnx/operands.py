"""torch's operands: its type promotion, and its ways with axes and numbers."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from sdgraph.core.elements import ELEMENTS, Element
from sdgraph.ops.dims import axis_in
from sdgraph.translation.builder import BOOL, INT64, Builder
from sdgraph.translation.operands import DType
from sdgraph.translation.refs import NeedsShape, Ref
from sdgraph.translation.rules import require

FLOAT32, FLOAT64 = ELEMENTS["float32"], ELEMENTS["float64"]


class Symbolic(NamedTuple):
    """A Python number that the program computes. It promotes as a number, and not as a tensor."""

    ref: Ref


Number = bool | int | float | Symbolic
Operand = Ref | Number
# A size or an index: a number, or an int64 scalar that the program computes.
Size = int | Ref
Ints = Sequence[int]


def is_half(element: Element) -> bool:
    return element.name in ("float16", "bfloat16")


def _category(element: Element) -> int:
    return 0 if element is BOOL else 1 if "int" in element.name else 2


def _promoted(first: Element, second: Element) -> Element:
    if first is second or _category(first) != _category(second):
        return max(first, second, key=_category)
    if _category(first) == 2:
        return FLOAT32 if first.bits == second.bits else max(first, second, key=lambda e: e.bits)
    return ELEMENTS[np.promote_types(first.dtype, second.dtype).name]


def result_type(operands: Iterable[Operand]) -> Element:
    """Return the dtype that torch computes in.

    Tensors with dims decide it. Scalar tensors, and after them numbers, count only if they are of a
    higher kind: bool, integer or float.
    """
    ranks: tuple[list[Element], ...] = [], [], []
    for operand in operands:
        if isinstance(operand, Ref):
            require("complex" not in operand.element.name, "ONNX runtimes have no complex numbers")
            ranks[operand.rank == 0].append(operand.element)
        elif isinstance(operand, Symbolic):
            ranks[2].append(FLOAT32 if operand.ref.is_float else operand.ref.element)
        else:
            ranks[2].append({bool: BOOL, int: INT64}.get(type(operand), FLOAT32))
    return max((reduce(_promoted, elements) for elements in ranks if elements), key=_category)


def as_tensor(b: Builder, operand: Operand, dtype: DType) -> Ref:
    """Return a tensor or a number as a tensor of the dtype."""
    if isinstance(operand, Ref | Symbolic):
        return b.cast(operand if isinstance(operand, Ref) else operand.ref, dtype)
    return b.const(operand, dtype)


def as_scalar(b: Builder, number: Operand) -> Ref:
    """Return a number as a tensor of the dtype that holds all of it."""
    if isinstance(number, Ref | Symbolic):
        return number if isinstance(number, Ref) else number.ref
    return b.const(number, {bool: BOOL, int: INT64}.get(type(number), FLOAT64))


def known(size: object) -> int:
    """Return a size that must be a constant."""
    if not isinstance(size, int):
        raise NeedsShape
    return size


def axis_of(x: Ref, dim: int) -> int:
    """Return an axis counted from the front. A scalar counts as a vector."""
    return axis_in(dim, max(x.rank, 1))


def with_an_axis(b: Builder, x: Ref) -> Ref:
    """Return a scalar as a vector, and any other tensor as it is."""
    return x if x.rank else b.reshape(x, [1])


def shaped_as(b: Builder, y: Ref, x: Ref) -> Ref:
    return b.reshape(y, [b.Shape(x)])


def expanded_as(b: Builder, y: Ref, x: Ref) -> Ref:
    """Broadcast `y` to the shape of `x`."""
    is_same = y.dims is not None and repr(y.dims) == repr(x.dims) and "?" not in repr(y.dims)
    return y if is_same else b.Expand(y, b.Shape(x))


def moved_axes(b: Builder, x: Ref, sources: Ints, targets: Ints) -> Ref:
    """Move axes to new positions. The others keep their order."""
    pairs = sorted((axis_of(x, t), axis_of(x, s)) for s, t in zip(sources, targets, strict=True))
    order = [axis for axis in range(x.rank) if axis not in {source for _, source in pairs}]
    for target, source in pairs:
        order.insert(target, source)
    return b.Transpose(x, perm=order) if x.rank else x


def positions(b: Builder, x: Ref) -> Ref:
    """Return a tensor of the shape of `x` that counts its elements."""
    return shaped_as(b, b.count_to(b.ReduceProd(b.vector([1, b.Shape(x)]))), x)


def wrapped(b: Builder, indices: Ref, size: Ref) -> Ref:
    """Return int64 indices, with the negative ones counted from the end."""
    indices = b.cast(indices, INT64)
    return b.Where(b.Less(indices, 0), b.Add(indices, b.reshape(size, [])), indices)
