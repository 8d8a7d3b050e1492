"""Complex numbers, which ONNX runtimes lack, as a real and an imaginary part."""

from collections.abc import Callable, Sequence

import numpy as np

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
