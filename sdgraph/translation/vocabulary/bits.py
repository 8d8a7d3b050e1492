"""Reinterpreting a tensor's bits."""

from functools import reduce

from sdgraph.core.elements import ELEMENTS, Element
from sdgraph.ops.onnx_types import type_code
from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.vocabulary.nn import split

_BITCAST_OPSET = 26


def _with_bits(b: Builder, x: Ref, element: Element) -> Ref:
    """Reinterpret the bits of `x` as another dtype of the same width."""
    if x.element is element or not (x.is_float or "float" in element.name):
        return b.cast(x, element)
    return b.add("BitCast", [x], {"to": type_code(element)}, opset=_BITCAST_OPSET)[0]


def bitcast(b: Builder, x: Ref, element: Element) -> Ref:
    """Reinterpret the bits, little-endian. If the widths differ, a last axis is added or removed."""
    old, new = x.element.bits, element.bits
    if old != new:
        bits = b.cast(_with_bits(b, x, ELEMENTS[f"uint{old}"]), "uint64")
        shifts = b.const(range(0, max(old, new), min(old, new)), "uint64")
        if old > new:
            bits = b.BitShift(b.Unsqueeze(bits, [-1]), shifts, direction="RIGHT")
        else:
            parts = split(b, b.BitShift(bits, shifts, direction="LEFT"), new // old, -1)
            bits = b.Squeeze(reduce(b.BitwiseOr, parts), [-1])
        x = b.cast(bits, f"uint{new}")
    return _with_bits(b, x, element)
