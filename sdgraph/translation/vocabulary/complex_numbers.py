"""Complex numbers, which ONNX runtimes lack, as a real and an imaginary part."""

from collections.abc import Callable, Sequence

import numpy as np

from sdgraph.core import limits
from sdgraph.core.elements import ELEMENTS
from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import require


def from_parts(real: Ref, imaginary: Ref) -> Ref:
    """Return a complex value. No node can read it, and it cannot be an output."""
    return Ref(ELEMENTS[f"complex{2 * real.element.bits}"], real.dims, parts=(real, imaginary))


def parts_of(b: Builder, x: Ref) -> tuple[Ref, Ref]:
    """Return the real and the imaginary part of a complex value or constant."""
    require("complex" in x.element.name, f"its input is {x.element}, and not complex")
    return x.parts or (b.const(np.array(x.value.real)), b.const(np.array(x.value.imag)))


def on_both_parts(x: Ref, move: Callable[[Ref], Sequence[Ref]]) -> list[Ref]:
    """Apply a rule that only moves elements to a value that has `parts`."""
    return [from_parts(*pair) for pair in zip(*map(move, x.parts or ()), strict=True)]


def magnitude(b: Builder, x: Ref) -> Ref:
    """Return the absolute value. It is computed in double precision, where no square overflows."""
    parts = parts_of(b, x)
    real, imaginary = (b.cast(part, "float64") for part in parts)
    return b.cast(b.Sqrt(b.Add(b.Mul(real, real), b.Mul(imaginary, imaginary))), parts[0])


def real_fft(b: Builder, x: Ref, lengths: Sequence[int]) -> Ref:
    """Transform the last axes of real numbers, each cut or padded to its length.

    Of the last axis, only the half that the other half mirrors is kept.
    """
    require(
        0 < len(lengths) <= x.rank and min(lengths) > 0,
        "its lengths are not those of its last axes",
    )
    count = len(lengths)
    axes = range(-count, 0)
    cut = b.Slice(x, [0] * count, list(lengths), axes)
    padded = b.Pad(
        cut,
        b.vector([*[0] * count, b.Sub(b.ints(lengths), b.Shape(cut, start=-count))]),
        None,
        axes,
    )
    # In single precision, onnxruntime's transform loses several digits.
    y = b.cast(b.reshape(padded, [-1, *lengths, 1]), "float64")
    y = b.DFT(y, axis=count, onesided=1)
    for axis, length in enumerate(lengths[:-1], 1):
        y = b.DFT(y, axis=axis) if length > 1 else y
    shape: list[int | Ref] = [b.Shape(x, end=-count), *lengths[:-1], lengths[-1] // 2 + 1]
    real, imaginary = (
        b.reshape(b.Gather(b.cast(y, x), b.const(n), axis=-1), shape) for n in (0, 1)
    )
    return from_parts(real, imaginary)


def inverse_real_fft(b: Builder, x: Ref, length: int) -> Ref:
    """Return the real numbers whose transform along the last axis starts with `x`."""
    require(length > 0 and x.rank > 0, "its length is not that of its last axis")
    limits.enforce_expansion(0, 8 * length)
    places, (real, imaginary) = np.arange(length), parts_of(b, x)
    mirrored = np.minimum(places, length - places)
    # The imaginary part of a term that mirrors itself is ignored.
    signs = b.const(np.sign(2 * places - length) * (places > 0), real)
    whole = [b.Gather(part, b.const(mirrored), axis=-1) for part in (real, imaginary)]
    whole[1] = b.Where(b.Equal(signs, 0), 0, b.Mul(whole[1], signs))
    pairs = b.Concat(*(b.reshape(part, [-1, length, 1]) for part in whole), axis=2)
    # The forward transform of the conjugate, since onnxruntime's inverse scales in single precision.
    y = b.Div(b.Gather(b.DFT(b.cast(pairs, "float64"), axis=1), b.const(0), axis=2), length)
    return b.reshape(b.cast(y, real), [b.Shape(real, end=-1), length])


def product(b: Builder, x: Ref, y: Ref) -> Ref:
    """Multiply complex numbers."""
    (p, q), (r, s) = parts_of(b, x), parts_of(b, y)
    return from_parts(b.Sub(b.Mul(p, r), b.Mul(q, s)), b.Add(b.Mul(p, s), b.Mul(q, r)))
