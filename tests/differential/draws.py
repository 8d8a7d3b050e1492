"""Seeded choices of sizes, axes and awkward values."""

import math
import zlib

import ml_dtypes
import numpy as np

_TIES = [n / 2 for n in range(-7, 8)] + [-0.0, 0.49999997, -0.49999997, 127.5, 254.5]
# Where exp overflows or vanishes, in float16 and in float32; and where 1 + x loses x.
_FAR = [11.5, 12, 17, 20, 30, 88, 89, 104, 300, 1e4, 1e-3, 1e-5]
_HUGE = [2**23 + 1, 2**24 + 2, 2**31, 2**53 + 2, 2**63, 1e20, 1e-10, 1e-20, 710]


def is_float(dtype):
    return "float" in np.dtype(dtype).name


class Draw:
    """One draw's random choices. The same words give the same choices."""

    def __init__(self, *words):
        self.random = np.random.default_rng(zlib.crc32(repr(words).encode()))
        # Each draw dwells on one kind of awkwardness, so that the kinds do not hide each other.
        self.kind = self.choice(["plain", "ties", "far", "huge", "special", "empty"])

    def choice(self, items):
        items = list(items)
        return items[self.random.integers(len(items))]

    def chance(self, probability=0.5):
        return bool(self.random.random() < probability)

    def int(self, low, high):
        """Both bounds are included."""
        return int(self.random.integers(low, high + 1))

    def ints(self, count, low, high):
        return [self.int(low, high) for _ in range(count)]

    def size(self, least=0, most=5):
        """Often 1, sometimes 0, and now and then long enough for a vectorised kernel."""
        if least == 0 and self.kind == "empty" and self.chance(0.4):
            return 0
        if most == 5 and self.chance(0.04):
            return self.int(max(least, 9), max(least, 37))
        return max(least, 1) if self.chance(0.2) else self.int(max(least, 1), max(least, most))

    def shape(self, lowest_rank=0, highest_rank=4, least=0):
        """`least` is the smallest dim."""
        rank = self.int(lowest_rank, highest_rank)
        return tuple(self.size(least, 5 if rank < 5 else 3) for _ in range(rank))

    def broadcastable(self, shape):
        """A shape that broadcasts to this one."""
        kept = shape[self.int(0, len(shape)) :] if self.chance(0.3) else shape
        return tuple(1 if self.chance(0.2) else size for size in kept)

    def axis(self, rank, negative=True):
        return self.int(-rank * negative, rank - 1)

    def axes(self, rank, least=0, negative=True):
        """Distinct ones, in any order."""
        chosen = self.permutation(rank)[: self.int(least, rank)]
        return [axis - rank * (negative and self.chance()) for axis in chosen]

    def permutation(self, count):
        return self.random.permutation(count).tolist()

    def array(self, shape, dtype, *, huge=True, nan=True, inf=True):
        """Ordinary values with awkward ones among them.

        Leave out `huge` floats where terms are summed: whether such a sum overflows depends on the
        order. Subnormal numbers are never drawn, since processors may flush them.
        """
        if np.dtype(dtype).kind == "b":
            return np.asarray(self.random.random(shape) < self.choice([0.1, 0.5, 0.9]))
        if not is_float(dtype):
            return self._integers(shape, np.dtype(dtype))
        values = np.asarray(self.random.standard_normal(shape) * self.choice([0.5, 1, 4]))
        info = ml_dtypes.finfo(dtype)
        largest, smallest = float(info.max), float(info.tiny)
        far = [n for n in _FAR + [*_HUGE, largest] * huge * (self.kind == "huge") if n <= largest]
        awkward = {
            "ties": _TIES,
            "special": [0.0, -0.0, 1, -1] + [math.nan] * 2 * nan + [math.inf, -math.inf] * inf,
            **dict.fromkeys(("far", "huge"), far + [-n for n in far]),
        }.get(self.kind)
        values = self._mixed(values, awkward)
        return np.asarray(np.where(abs(values) < smallest, np.copysign(0, values), values)).astype(
            dtype
        )

    def _integers(self, shape, dtype):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        values = np.asarray(self.random.integers(max(low, -9), 10, shape)).astype(dtype)
        limits = [low, low + 1, high, high - 1, high // 2 + 1, -1, 0, 1]
        powers = [s * (2**n + 1) for n in (7, 15, 24, 31, 32, 53, 60) for s in (1, -1)]
        awkward = {"far": powers, "huge": limits + powers, "special": limits}.get(self.kind, [])
        return self._mixed(values, [n for n in awkward if low <= n <= high])

    def _mixed(self, values, awkward):
        if not awkward:
            return values
        picked = np.array(awkward, values.dtype)[
            self.random.integers(0, len(awkward), values.shape)
        ]
        share = 0.9 if self.kind == "ties" else self.choice([0.1, 0.3, 0.8])
        return np.where(self.random.random(values.shape) < share, picked, values)

    def declared(self, shape, open_rank=False):
        """What a model may say of an input of this shape: None is an open dim, or an open rank."""
        if open_rank and self.chance(0.08):
            return None
        share = self.choice([0, 0, 0.4, 1])
        return tuple(None if self.chance(share) else size for size in shape)
