"""TensorFlow's Fourier transforms, complex numbers and audio features."""

import math

import numpy as np

from sdgraph.core import limits
from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary import complex_numbers
from sdgraph.translation.vocabulary.arithmetic import atan2, log1p
from sdgraph.translation.vocabulary.complex_numbers import from_parts, parts_of
from sdgraph.translation.vocabulary.nn import with_rank

rules = Rules()
# The ops that treat the real and the imaginary part alike, with how many inputs are numbers (None: all).
ON_PARTS: dict[str, int | None] = {
    **dict.fromkeys(("Add", "AddV2", "AddN", "Pack", "Sub"), None),
    **dict.fromkeys(("ExpandDims", "GatherV2", "Neg", "Pad", "Reshape", "ReverseV2", "Slice"), 1),
    **dict.fromkeys(("Squeeze", "StridedSlice", "Sum", "Transpose"), 1),
    "ConcatV2": -1,
}
# The smallest energy whose logarithm is taken.
_FLOOR = 1e-12

rules["Real"] = lambda b, x: parts_of(b, x)[0]
rules["Imag"] = lambda b, x: parts_of(b, x)[1]
rules["Angle"] = lambda b, x: atan2(b, *reversed(parts_of(b, x)))
rules["ComplexAbs"] = complex_numbers.magnitude


@rules.op("IRFFT")
def _inverse_real_fft(b: Builder, x: Ref, lengths: Ref) -> Ref:
    (length,) = lengths.ints
    return complex_numbers.inverse_real_fft(b, x, length)


@rules.op("Conj")
def _conjugate(b: Builder, x: Ref) -> Ref:
    real, imaginary = parts_of(b, x)
    return from_parts(real, b.Neg(imaginary))


@rules.op("Complex")
def _complex(b: Builder, real: Ref, imaginary: Ref) -> Ref:
    return from_parts(b.Expand(real, b.Shape(imaginary)), b.Expand(imaginary, b.Shape(real)))


@rules.op("RFFT RFFT2D RFFT3D")
def _real_fft(b: Builder, x: Ref, lengths: Ref) -> Ref:
    return complex_numbers.real_fft(b, x, lengths.ints)


@rules.op("AudioSpectrogram")
def _spectrogram(
    b: Builder, x: Ref, *, window_size: int, stride: int, magnitude_squared: bool
) -> Ref:
    """Transform each frame under a periodic Hann window, padded to a power of 2."""
    require(window_size > 1 and stride > 0, "its window or its stride is too small")
    limits.enforce_expansion(0, 8 * window_size)
    x = b.cast(b.Transpose(with_rank(b, x, 2), perm=[1, 0]), "float64")
    count = b.Div(b.Max(b.Add(b.Sub(b.dim(x, 1), window_size), stride), 0), stride)
    # One more frame, since runtimes fail on a transform of nothing.
    starts = b.Unsqueeze(b.Mul(b.count_to(b.Add(count, 1)), stride), [1])
    padded = b.Pad(x, [0, 0, 0, window_size + stride])
    frames = b.Gather(padded, b.Add(starts, b.ints(range(window_size))), axis=1)
    window = 0.5 - 0.5 * np.cos(2 * np.pi / window_size * np.arange(window_size))
    length = 1 << (window_size - 1).bit_length()
    real, imaginary = parts_of(b, complex_numbers.real_fft(b, b.Mul(frames, window), [length]))
    power = b.Add(b.Mul(real, real), b.Mul(imaginary, imaginary))
    power = b.cast(b.Slice(power, [0], count, [1]), "float32")
    return power if magnitude_squared else b.Sqrt(power)


@rules.op("Mfcc")
def _mfcc(
    b: Builder,
    x: Ref,
    rate: Ref,
    *,
    upper_frequency_limit: float,
    lower_frequency_limit: float,
    filterbank_channel_count: int,
    dct_coefficient_count: int,
) -> Ref:
    """Sum the magnitudes under triangles on the mel scale, and take the DCT of their logarithms."""
    low, high, bands = lower_frequency_limit, upper_frequency_limit, filterbank_channel_count
    require(0 <= low < high and 0 < dct_coefficient_count <= bands, "its attributes do not fit")
    limits.enforce_expansion(0, 8 * bands * bands)
    x = b.cast(with_rank(b, x, 3), "float64")
    bins = b.cast(b.count_to(b.dim(x, 2)), x)
    hertz = b.Div(b.Mul(b.cast(rate, x), 0.5), b.cast(b.Sub(b.dim(x, 2), 1), x))
    first, last = b.Floor(b.Add(b.Div(low, hertz), 1.5)), b.Floor(b.Div(high, hertz))
    is_used = b.And(b.GreaterOrEqual(bins, first), b.LessOrEqual(bins, last))

    bottom, top = (math.log1p(limit / 700) for limit in (low, high))
    mels = b.Unsqueeze(log1p(b, b.Div(b.Mul(bins, hertz), 700)), [1])
    distances = b.Sub(
        b.Mul(b.Sub(mels, bottom), (bands + 1) / (top - bottom)), np.arange(1.0, bands + 1)
    )
    magnitudes = b.Where(is_used, b.Sqrt(x), 0)
    energies = b.MatMul(magnitudes, b.Max(b.Sub(1, b.Abs(distances)), 0))
    logarithms = b.Log(b.Where(b.Less(energies, _FLOOR), _FLOOR, energies))
    angles = np.outer(np.arange(bands) + 0.5, np.arange(dct_coefficient_count)) * np.pi / bands
    # TensorFlow gives zeros if the upper limit is past the spectrogram's last bin.
    has_bins = b.Less(last, b.cast(b.dim(x, 2), x))
    return b.Where(has_bins, b.MatMul(logarithms, np.sqrt(2 / bands) * np.cos(angles)), 0)
