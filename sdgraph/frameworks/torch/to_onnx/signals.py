"""Fourier transforms, and the complex numbers between them and real ones."""

from collections.abc import Callable

from sdgraph.core.errors import UnsupportedError
from sdgraph.frameworks.torch.to_onnx.operands import (
    FLOAT64,
    Ints,
    Operand,
    as_tensor,
    moved_axes,
    shaped_as,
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


def _as_complex(b: Builder, x: Ref) -> Ref:
    return x if x.parts else from_parts(x, b.fill(b.Shape(x), 0, x))


def _adding(op: str) -> Callable[..., Ref]:
    def rule(b: Builder, x: Operand, y: Operand, alpha: object) -> Ref:
        if not (isinstance(x, Ref) and isinstance(y, Ref) and alpha == 1):
            raise UnsupportedError("it adds a number to complex numbers, or scales them")
        pairs = zip(*(parts_of(b, _as_complex(b, each)) for each in (x, y)), strict=True)
        return from_parts(*(b.add(op, pair, {})[0] for pair in pairs))

    return rule


# The rules for ops whose own rules take only real numbers.
ON_COMPLEX: dict[str, Callable[..., Ref]] = {
    "abs": magnitude,
    "add.Tensor": _adding("Add"),
    "mul.Tensor": _multiply,
    "sub.Tensor": _adding("Sub"),
}


def _on_parts(x: Ref, change: Callable[[Ref], Ref]) -> Ref:
    return from_parts(*map(change, x.parts)) if x.parts else change(x)


def _scaled_back(b: Builder, y: Ref, factor: float, axis: int) -> Ref:
    """Scale a transform, and move its last axis to where it came from."""
    return _on_parts(
        y, lambda part: moved_axes(b, part if factor == 1 else b.Mul(part, factor), [-1], [axis])
    )


def _as_last(b: Builder, x: Ref, dim: int, size: int) -> Ref:
    """Move an axis to the end, and cut or pad it to the size."""
    pads = [0, size - x.size(dim)]
    return _on_parts(x, lambda part: constant_pad(b, moved_axes(b, part, [dim], [-1]), pads, 0))


def _complex_along(
    b: Builder, x: Ref, dim: int, length: int, is_inverse: bool, power: float
) -> Ref:
    """The inverse is the forward transform with the two parts exchanged, before and after."""
    parts = parts_of(b, _as_complex(b, _as_last(b, x, dim, length)))[:: -1 if is_inverse else 1]
    # In single precision, onnxruntime's transform loses several digits.
    pairs = b.cast(b.reshape(stacked(b, parts, -1), [-1, length, 2]), FLOAT64)
    y = b.cast(b.DFT(pairs, axis=1) if length > 1 else pairs, parts[0])
    found = [shaped_as(b, b.Gather(y, b.const(n), axis=-1), parts[0]) for n in (0, 1)]
    return _scaled_back(b, from_parts(*found[:: -1 if is_inverse else 1]), length**-power, dim)


def _transformed(
    b: Builder, x: Ref, kind: str, dims: Ints, sizes: Ints | None, power: float
) -> Ref:
    """Apply "fft", "ifft", "rfft" or "irfft" along the dims, each divided by a power of its length.

    The last two are real along the last of the dims.
    """
    require(x.parts or x.is_float, "it transforms integers")
    require(dims, "it transforms along no axis")
    lengths = [x.size(dim) for dim in dims]
    lengths[-1] = 2 * lengths[-1] - 2 if kind == "irfft" else lengths[-1]
    lengths = [
        own if size == -1 else size for own, size in zip(lengths, sizes or lengths, strict=True)
    ]
    *others, (dim, length) = pairs = list(zip(dims, lengths, strict=True))
    if kind == "rfft":
        x = _scaled_back(
            b, real_fft(b, moved_axes(b, x, [dim], [-1]), [length]), length**-power, dim
        )
    for each in others if "r" in kind else pairs:
        x = _complex_along(b, x, *each, kind.startswith("i"), power)
    if kind == "irfft":
        half = _as_complex(b, _as_last(b, x, dim, length // 2 + 1))
        x = _scaled_back(b, inverse_real_fft(b, half, length), length ** (1 - power), dim)
    return x


def _register_transform(kind: str) -> None:
    @rules.op(f"fft_{kind} fft_{kind}2 fft_{kind}n")
    def rule(
        b: Builder, x: Ref, sizes: int | Ints | None, dims: int | Ints | None, norm: str | None
    ) -> Ref:
        sizes, dims = ([n] if isinstance(n, int) else n for n in (sizes, dims))
        dims = range(x.rank - len(sizes or x.shape), x.rank) if dims is None else dims
        power = 1 - _NORMS[norm] if kind.startswith("i") else _NORMS[norm]
        return _transformed(b, x, kind, dims, sizes, power)


for _kind in ("fft", "ifft", "rfft", "irfft"):
    _register_transform(_kind)


@rules.op("_fft_c2c")
def _complex_to_complex(b: Builder, x: Ref, dims: Ints, normalization: int, forward: bool) -> Ref:
    return _transformed(b, x, "fft" if forward else "ifft", dims, None, normalization / 2)


@rules.op("_fft_r2c")
def _real_to_complex(b: Builder, x: Ref, dims: Ints, normalization: int, onesided: bool) -> Ref:
    return _transformed(b, x, "rfft" if onesided else "fft", dims, None, normalization / 2)


@rules.op("_fft_c2r")
def _complex_to_real(b: Builder, x: Ref, dims: Ints, normalization: int, length: int) -> Ref:
    return _transformed(b, x, "irfft", dims, [*[-1] * (len(dims) - 1), length], normalization / 2)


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
