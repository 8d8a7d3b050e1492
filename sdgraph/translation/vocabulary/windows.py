"""The windows of ONNX's convolutions and pools, for the rules from ONNX to other dialects."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sdgraph.core.payload import Array
from sdgraph.ops.dims import Size
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import require

# An `auto_pad` for a target that works out SAME_UPPER's padding when it runs. The window then has none.
LEFT_TO_TARGET = "SAME"


class Window(NamedTuple):
    """A window over two axes or three, with its padding made explicit."""

    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    # Before and after, for each axis.
    pads: list[tuple[int, int]]
    # What ceil_mode adds after the padding, for each axis.
    overhang: list[int]

    @classmethod
    def of(
        cls,
        x: Ref,
        result: Ref,
        kernel_shape: Sequence[int],
        strides: Sequence[int] = (),
        dilations: Sequence[int] = (),
        pads: Sequence[int] = (),
        auto_pad: str = "NOTSET",
        ceil_mode: int = 0,
        most_axes: int = 2,
        **unhandled: object,
    ) -> "Window":
        """Read the window from a node's attributes. One over a single axis gets a first of size 1."""
        require(not unhandled, f"{next(iter(unhandled), '')} is not supported")
        count = len(kernel_shape)
        require(count <= most_axes, f"windows over {count} axes are not supported")
        strides, dilations = strides or [1] * count, dilations or [1] * count
        pairs = list(zip(pads[:count], pads[count:], strict=True)) or [(0, 0)] * count
        overhang = [0] * count
        for axis, (size, stride, dilation) in enumerate(
            zip(kernel_shape, strides, dilations, strict=True)
        ):
            reach, length = (size - 1) * dilation + 1, x.dims and x.dims[2 + axis]
            if isinstance(length, int) and not auto_pad.startswith("SAME"):
                require(
                    length + sum(pairs[axis]) + (stride - 1) * bool(ceil_mode) >= reach,
                    "runtimes disagree on a window that is larger than its padded input",
                )
            if auto_pad == LEFT_TO_TARGET:
                continue
            if auto_pad.startswith("SAME") or ceil_mode:
                missing = (result.size(2 + axis) - 1) * stride + reach - x.size(2 + axis)
                if auto_pad.startswith("SAME"):
                    require(
                        missing >= 0,
                        "runtimes disagree on SAME padding where the stride passes the kernel",
                    )
                    before = (missing + (auto_pad == "SAME_LOWER")) // 2
                    pairs[axis] = before, missing - before
                overhang[axis] = max(0, missing - sum(pairs[axis]))
        one = (1,) * (2 - count)
        pairs, overhang = [(0, 0)] * len(one) + pairs, [0] * len(one) + overhang
        return cls((*one, *kernel_shape), (*one, *strides), (*one, *dilations), pairs, overhang)

    @property
    def margins(self) -> list[tuple[int, int]]:
        """The padding before and after each axis, with the overhang included."""
        return [
            (before, after + more)
            for (before, after), more in zip(self.pads, self.overhang, strict=True)
        ]

    def reached_margins(self, sizes: Sequence[Size]) -> list[tuple[int, int]]:
        """Return the margins for an input of these sizes, without the end that no window reaches."""
        pairs = []
        for size, k, stride, dilation, (before, after) in zip(
            sizes, self.kernel, self.strides, self.dilations, self.margins, strict=True
        ):
            spare = (size + before + after - (k - 1) * dilation - 1) % stride
            pairs.append((before, max(0, after - spare) if isinstance(spare, int) else after))
        return pairs

    def average_corrections(
        self, sizes: Sequence[int], counts: Sequence[int], with_pads: bool
    ) -> Array:
        """Return the factors that turn an average over zero margins into ONNX's average.

        There is one for each output position. `sizes` are the input's, and `counts` the output's.
        """
        factors = []
        for size, count, k, s, d, (before, after) in zip(
            sizes, counts, self.kernel, self.strides, self.dilations, self.pads, strict=True
        ):
            taps = np.arange(count)[:, None] * s + np.arange(k) * d - before
            low, high = (-before, size + after) if with_pads else (0, size)
            inside = ((taps >= low) & (taps < high)).sum(1)
            require(inside.all(), "one of its windows lies wholly in the padding")
            factors.append(k / inside)
        return np.outer(factors[0], factors[1])


def pad_pairs(x: Ref, pads: Ref, axes: Ref | None) -> list[tuple[int, int]]:
    """Return a Pad's counts before and after, for every axis."""
    listed, counts = [axis % x.rank for axis in axes.ints] if axes else range(x.rank), pads.ints
    pairs = dict(
        zip(listed, zip(counts[: len(listed)], counts[len(listed) :], strict=True), strict=True)
    )
    return [pairs.get(axis, (0, 0)) for axis in range(x.rank)]
