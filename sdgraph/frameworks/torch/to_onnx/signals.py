"""Fourier transforms, and the complex numbers between them and real ones."""

from collections.abc import Callable

from sdgraph.frameworks.torch.to_onnx.operands import (
    Ints,
    Operand,
    as_tensor,
    moved_axes,
)
from sdgraph.frameworks.torch.to_onnx.shapes import constant_pad, pad
from sdgraph.frameworks.torch.to_onnx.table import Table
from sdgraph.frameworks.torch.to_onnx.views import broadcast_together, unfold
from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import require
from sdgraph.translation.vocabulary.complex_numbers import (
    from_parts,
    inverse_real_fft,
    magnitude,
    parts_of,
    product,
    real_fft,
)
from sdgraph.translation.vocabulary.nn import stacked

rules = Table()
# The power of the length that a forward transform is divided by.
_NORMS = {None: 0.0, "backward": 0.0, "ortho": 0.5, "forward": 1.0}

rules.op("complex")(lambda b, *parts: from_parts(*broadcast_together(b, parts)))
rules.op("polar")(lambda b, r, angle: from_parts(b.Mul(r, b.Cos(angle)), b.Mul(r, b.Sin(angle))))
rules.op("real")(lambda b, x: x.parts[0] if x.parts else x)
rules.op("imag")(lambda b, x: parts_of(b, x)[1])
rules.op("view_as_real")(lambda b, x: stacked(b, parts_of(b, x), -1))
rules.op("view_as_complex")(
    lambda b, x: from_parts(*(b.Gather(x, b.const(n), axis=-1) for n in (0, 1)))
)


def _multiply(b: Builder, x: Operand, y: Operand) -> Ref:
    x, y = (x, y) if isinstance(x, Ref) and x.parts else (y, x)
    assert isinstance(x, Ref)
    if isinstance(y, Ref) and y.parts:
        return product(b, x, y)
    return from_parts(*(b.Mul(part, as_tensor(b, y, part)) for part in parts_of(b, x)))


# The rules for ops whose own rules take only real numbers.
ON_COMPLEX: dict[str, Callable[..., Ref]] = {"abs": magnitude, "mul.Tensor": _multiply}


def _on_parts(x: Ref, change: Callable[[Ref], Ref]) -> Ref:
    return from_parts(*map(change, x.parts)) if x.parts else change(x)


def _scaled_back(b: Builder, y: Ref, factor: float, axis: int) -> Ref:
    """Scale a transform, and move its last axis to where it came from."""
    return _on_parts(
        y, lambda part: moved_axes(b, part if factor == 1 else b.Mul(part, factor), [-1], [axis])
    )


@rules.op("fft_rfft", promotes=1, floats=True)
def _rfft(b: Builder, x: Ref, length: int | None, dim: int, norm: str | None) -> Ref:
    length = x.size(dim) if length is None else length
    y = real_fft(b, moved_axes(b, x, [dim], [-1]), [length])
    return _scaled_back(b, y, length ** -_NORMS[norm], dim)


@rules.op("_fft_r2c")
def _real_to_complex(b: Builder, x: Ref, dims: Ints, normalization: int, onesided: bool) -> Ref:
    require(len(dims) == 1 and onesided, "only the half transform along one axis is supported")
    return _rfft(b, x, None, dims[0], ("backward", "ortho", "forward")[normalization])


@rules.op("fft_irfft")
def _irfft(b: Builder, x: Ref, length: int | None, dim: int, norm: str | None) -> Ref:
    require(x.parts, "its input is not complex")
    length = 2 * (x.size(dim) - 1) if length is None else length
    missing = length // 2 + 1 - x.size(dim)
    whole = _on_parts(
        x, lambda part: constant_pad(b, moved_axes(b, part, [dim], [-1]), [0, missing], 0)
    )
    return _scaled_back(b, inverse_real_fft(b, whole, length), length ** _NORMS[norm], dim)


@rules.op("_fft_c2r")
def _complex_to_real(b: Builder, x: Ref, dims: Ints, normalization: int, length: int) -> Ref:
    require(len(dims) == 1, "only the transform along one axis is supported")
    return _irfft(b, x, length, dims[0], ("forward", "ortho", "backward")[normalization])


@rules.op("stft")
def _stft(
    b: Builder,
    x: Ref,
    size: int,
    hop: int | None,
    window_size: int | None,
    window: Ref | None,
    *,
    center: bool = False,
    pad_mode: str = "reflect",
    normalized: bool,
    onesided: bool | None,
    return_complex: bool | None,
) -> Ref:
    require(onesided is not False, "only the half transform is supported")
    x = pad(b, x, [size // 2] * 2, pad_mode) if center else x
    margin = size - (window_size or size)
    window = constant_pad(
        b, window or b.fill([size - margin], 1, x), [margin // 2, margin - margin // 2], 0
    )
    frames = b.Mul(unfold(b, x, -1, size, size // 4 if hop is None else hop), window)
    y = _scaled_back(b, real_fft(b, frames, [size]), size**-0.5 if normalized else 1, -2)
    return y if return_complex else stacked(b, parts_of(b, y), -1)
