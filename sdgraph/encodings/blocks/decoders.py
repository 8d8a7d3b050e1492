"""The values of each block type. A decoder gets a row of bytes for each block.

All work in float32 and multiply from left to right, which gives llama.cpp's numbers bit for bit.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

from sdgraph.core.payload import Array

_NONLINEAR = np.array(
    [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113], "f"
)
_FLOAT4 = np.array([0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12], "f")


def _numbers(x: Array, start: int, count: int, dtype: str) -> Array:
    return np.ascontiguousarray(x[:, start : start + count * np.dtype(dtype).itemsize]).view(dtype)


def _half(x: Array, start: int) -> Array:
    return _numbers(x, start, 1, "<f2").astype(np.float32)


def _fields(x: Array, start: int, count: int, bits: int, run: int) -> Array:
    """Unpack `count` fields. Each run of bytes gives all its lowest fields first."""
    runs = x[:, start : start + count * bits // 8].reshape(len(x), -1, 1, run)
    fields: Array = runs >> np.arange(0, 8, bits, dtype=np.uint8)[:, None] & (1 << bits) - 1
    return fields.reshape(len(x), count)


def _less(x: Array, offset: int) -> Array:
    return x.view(np.int8) - np.int8(offset)


def _scaled(scales: Array, x: Array, shifts: Array | None = None) -> Array:
    """Multiply each of a block's equal groups of values by its scale, and subtract its shift."""
    groups: Array = x.reshape(*scales.shape, -1).astype(np.float32)
    groups *= scales[..., None]
    if shifts is not None:
        groups -= shifts[..., None]
    return groups.reshape(len(x), -1)


def _five_bits(x: Array, start: int) -> Array:
    fields: Array = _fields(x, start + 4, 32, 4, 16) | _fields(x, start, 32, 1, 1) << 4
    return fields


def _with_minima(x: Array, values: Array) -> Array:
    """Apply the eight scales and minima of Q4_K and Q5_K, which have six bits each."""
    first, second, rest = x[:, 4:8], x[:, 8:12], x[:, 12:16]
    scales = np.hstack([first & 63, rest & 15 | first >> 6 << 4])
    minima = np.hstack([second & 63, rest >> 4 | second >> 6 << 4])
    return _scaled(_half(x, 0) * scales, values, _half(x, 2) * minima)


def _q2_k(x: Array) -> Array:
    scales, minima = _half(x, 80) * (x[:, :16] & 15), _half(x, 82) * (x[:, :16] >> 4)
    return _scaled(scales, _fields(x, 16, 256, 2, 32), minima)


def _q3_k(x: Array) -> Array:
    scales = _less(_fields(x, 96, 16, 4, 8) | _fields(x, 104, 16, 2, 4) << 4, 32)
    values = _less(_fields(x, 32, 256, 2, 32) | _fields(x, 0, 256, 1, 32) << 2, 4)
    return _scaled(_half(x, 108) * scales, values)


def _q6_k(x: Array) -> Array:
    values = _less(_fields(x, 0, 256, 4, 64) | _fields(x, 128, 256, 2, 32) << 4, 32)
    return _scaled(_half(x, 208) * x[:, 192:208].view(np.int8), values)


def _iq4_xs(x: Array) -> Array:
    scales = _less(_fields(x, 4, 8, 4, 1) | _fields(x, 2, 8, 2, 1) << 4, 32)
    return _scaled(_half(x, 0) * scales, _NONLINEAR[_fields(x, 8, 256, 4, 16)])


def _tq1_0(x: Array) -> Array:
    """Each byte is a fraction in base 3."""
    runs = (
        (x[:, None, start:stop] * 3 ** np.arange(digits, dtype=np.uint8)[:, None]).reshape(
            len(x), -1
        )
        for start, stop, digits in ((0, 32, 5), (32, 48, 5), (48, 52, 4))
    )
    return _scaled(_half(x, 52), (np.hstack([*runs]).astype(np.int16) * 3 >> 8) - 1)


def _mxfp4(x: Array) -> Array:
    scales = np.ldexp(np.float32(1), x[:, :1].astype(np.int32) - 128)
    return _scaled(scales, _FLOAT4[_fields(x, 1, 32, 4, 16)])


def _nvfp4(x: Array) -> Array:
    """The scales are floats of 4 bits of exponent and 3 of fraction. 127 stands for 0."""
    exponent, fraction = (x[:, :4] >> 3 & 15).astype(np.int32), x[:, :4] & 7
    whole = (fraction + 8 * (exponent > 0)).astype(np.float32) * (x[:, :4] != 127)
    return _scaled(np.ldexp(whole, np.maximum(exponent, 1) - 11), _FLOAT4[_fields(x, 4, 64, 4, 8)])


@cache
def _codebook(name: str) -> Array:
    lines = Path(__file__).with_name("codebooks.tsv").read_text("ascii").splitlines()
    _, length, numbers, digits = next(line for line in lines if line.startswith(f"{name}\t")).split(
        "\t"
    )
    places = np.frombuffer(digits.encode(), np.uint8) - ord("0")
    return np.array(numbers.split(), np.float32)[places].reshape(-1, int(length))


def _from_codebook(x: Array, name: str, factors: Array, rows: Array, signs: Array) -> Array:
    values = _scaled(_half(x, 0) * factors.astype(np.float32), _codebook(name)[rows])
    return np.where(signs, -values, values)


def _with_parity(codes: Array) -> Array:
    """Return eight sign bits for each code: its low seven bits, and their parity."""
    bits = np.unpackbits(codes.astype(np.uint8)[..., None], axis=-1, bitorder="little")
    bits[..., 7] = bits[..., :7].sum(-1) & 1
    return bits.reshape(len(codes), -1)


def _word_signs(words: Array) -> Array:
    return _with_parity(words[..., None] >> np.arange(0, 28, 7, dtype=np.uint32))


def _iq2_xxs(x: Array) -> Array:
    words, rows = _numbers(x, 2, 16, "<u4")[:, 1::2], x[:, 2:].reshape(-1, 8, 8)[..., :4]
    return _from_codebook(x, "IQ2_XXS", (2 * (words >> 28) + 1) / 8, rows, _word_signs(words))


def _iq2_xs(x: Array) -> Array:
    words, factors = _numbers(x, 2, 32, "<u2"), (2 * _fields(x, 66, 16, 4, 1) + 1) / 8
    return _from_codebook(x, "IQ2_XS", factors, words & 511, _with_parity(words >> 9))


def _iq2_s(x: Array) -> Array:
    rows = x[:, 2:34] | _fields(x, 66, 32, 2, 1).astype(np.uint16) << 8
    factors = (2 * _fields(x, 74, 16, 4, 1) + 1) / 8
    return _from_codebook(x, "IQ2_S", factors, rows, _fields(x, 34, 256, 1, 1))


def _iq3_xxs(x: Array) -> Array:
    words = _numbers(x, 66, 8, "<u4")
    return _from_codebook(x, "IQ3_XXS", (2 * (words >> 28) + 1) / 4, x[:, 2:66], _word_signs(words))


def _iq3_s(x: Array) -> Array:
    rows = x[:, 2:66] | _fields(x, 66, 64, 1, 1).astype(np.uint16) << 8
    factors = 2 * _fields(x, 106, 8, 4, 1) + 1
    return _from_codebook(x, "IQ3_S", factors, rows, _fields(x, 74, 256, 1, 1))


def _ternary(scale: Array, factors: Array, rows: Array, flags: Array) -> Array:
    """The values of IQ1_S and IQ1_M, which are moved off their codebook's by an eighth."""
    values = _codebook("IQ1_S")[rows].reshape(*flags.shape, -1)
    values += np.where(flags, np.float32(-0.125), np.float32(0.125))[..., None]
    return _scaled(scale * (2 * factors + 1).astype(np.float32), values)


def _triples(words: Array) -> Array:
    fields: Array = words[..., None] >> np.arange(0, 12, 3, dtype=np.uint16) & 7
    return fields.reshape(len(words), -1)


def _iq1_s(x: Array) -> Array:
    words = _numbers(x, 34, 8, "<u2")
    return _ternary(_half(x, 0), words >> 12 & 7, x[:, 2:34] | _triples(words) << 8, words >> 15)


def _iq1_m(x: Array) -> Array:
    words, high = _numbers(x, 48, 4, "<u2"), _fields(x, 32, 32, 4, 1).astype(np.uint16)
    nibbles = words >> 12 << np.arange(0, 16, 4, dtype=np.uint16)
    scale = nibbles.sum(1, np.uint16, keepdims=True).view(np.float16).astype(np.float32)
    return _ternary(scale, _triples(words), x[:, :32] | (high & 7) << 8, high >> 3)


DECODERS: dict[str, Callable[[Array], Array]] = {
    "Q4_0": lambda x: _scaled(_half(x, 0), _less(_fields(x, 2, 32, 4, 16), 8)),
    "Q4_1": lambda x: _scaled(_half(x, 0), _fields(x, 4, 32, 4, 16)) + _half(x, 2),
    "Q5_0": lambda x: _scaled(_half(x, 0), _less(_five_bits(x, 2), 16)),
    "Q5_1": lambda x: _scaled(_half(x, 0), _five_bits(x, 4)) + _half(x, 2),
    "Q8_0": lambda x: _scaled(_half(x, 0), x[:, 2:].view(np.int8)),
    "Q2_K": _q2_k,
    "Q3_K": _q3_k,
    "Q4_K": lambda x: _with_minima(x, _fields(x, 16, 256, 4, 32)),
    "Q5_K": lambda x: _with_minima(x, _fields(x, 48, 256, 4, 32) | _fields(x, 16, 256, 1, 32) << 4),
    "Q6_K": _q6_k,
    "IQ4_NL": lambda x: _scaled(_half(x, 0), _NONLINEAR[_fields(x, 2, 32, 4, 16)]),
    "IQ4_XS": _iq4_xs,
    "TQ1_0": _tq1_0,
    "TQ2_0": lambda x: _scaled(_half(x, 64), _less(_fields(x, 0, 256, 2, 32), 1)),
    "MXFP4": _mxfp4,
    "NVFP4": _nvfp4,
    "IQ2_XXS": _iq2_xxs,
    "IQ2_XS": _iq2_xs,
    "IQ2_S": _iq2_s,
    "IQ3_XXS": _iq3_xxs,
    "IQ3_S": _iq3_s,
    "IQ1_S": _iq1_s,
    "IQ1_M": _iq1_m,
}
