"""Interpolation and sampling."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from sdgraph.core import limits
from sdgraph.core.payload import Array
from sdgraph.frameworks.torch.to_onnx.operands import FLOAT32, FLOAT64, Size, moved_axes
from sdgraph.frameworks.torch.to_onnx.table import Table
from sdgraph.frameworks.torch.to_onnx.views import Sizes, broadcast_together
from sdgraph.translation.builder import INT64, Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import require
from sdgraph.translation.vocabulary.nn import along, stacked, upsample_nearest

rules = Table()
Factors = Sequence[float | None]
# The most that the height and the width of a small image add up to.
_SMALL_IMAGE = 128


class _Axis(NamedTuple):
    """One axis to resize. A `factor` spaces the samples, if there is one, and else the sizes do."""

    position: int
    old: Ref
    new: Ref
    factor: float | None

    def spacing(self, b: Builder, x: Ref, align_corners: bool) -> Ref:
        """Return how many old elements a new one spans, in the dtype that torch computes that in."""
        dtype = FLOAT64 if x.element is FLOAT64 else FLOAT32
        if align_corners:
            span = b.Where(b.Greater(self.new, 1), b.Sub(self.old, 1), 0)
            return b.Div(b.cast(span, dtype), b.cast(b.Max(b.Sub(self.new, 1), 1), dtype))
        if self.factor:
            return b.const([1 / self.factor], dtype)
        return b.Div(b.cast(self.old, dtype), b.cast(self.new, dtype))

    @property
    def whole_factor(self) -> int | None:
        """The factor, if each old element becomes the same number of new ones."""
        if not (self.old.tensor and self.new.tensor):
            return int(self.factor) if self.factor and self.factor == int(self.factor) else None
        factor, rest = divmod(self.new.ints[0], self.old.ints[0])
        return factor if not rest and self.factor in (None, factor) else None


def _axes(
    b: Builder, x: Ref, sizes: Sizes | None, given: Sequence[Factors | float | None]
) -> list[_Axis]:
    """The overloads take the factors as a list, or one by one beside the sizes."""
    factors = [n for each in given for n in (each if isinstance(each, Sequence) else [each])]
    axes = []
    for index, factor in enumerate([*factors, *[None] * x.rank][: x.rank - 2], 2):
        old, factor = b.dim(x, index), factor if factor and factor > 0 else None
        require(sizes or factor, "it has neither sizes nor factors")
        new = (
            b.vector([sizes[index - 2]])
            if sizes
            else b.cast(b.Mul(b.cast(old, FLOAT64), factor), INT64)
        )
        axes.append(_Axis(index, old, new, factor))
    return axes


def _spacing_in_small_images(b: Builder, axis: _Axis, spacing: Ref, total: Ref) -> Ref:
    """torch's kernel for those ignores the factor of an axis that keeps or doubles its size."""
    is_whole = b.Or(b.Equal(axis.new, axis.old), b.Equal(axis.new, b.Mul(axis.old, 2)))
    by_sizes = b.Div(b.cast(axis.old, spacing), b.cast(axis.new, spacing))
    return b.Where(b.And(is_whole, b.LessOrEqual(total, _SMALL_IMAGE)), by_sizes, spacing)


def _nearest(offset: float) -> Callable[..., Ref]:
    def rule(b: Builder, x: Ref, sizes: Sizes | None, *factors: Factors | float | None) -> Ref:
        axes = _axes(b, x, sizes, factors)
        whole = [factor for axis in axes if (factor := axis.whole_factor)]
        if len(whole) == len(axes) and x.element is FLOAT32 and (not sizes or x.is_static):
            return upsample_nearest(b, x, whole)
        for axis in axes:
            spacing = axis.spacing(b, b.const(0, FLOAT32), False)
            if axis.factor and not offset and x.rank == 4:
                spacing = _spacing_in_small_images(b, axis, spacing, b.Add(*(a.new for a in axes)))
            places = b.Mul(b.Add(b.cast(b.count_to(axis.new), spacing), offset), spacing)
            x = b.Gather(x, b.Min(b.cast(places, INT64), b.Sub(axis.old, 1)), axis=axis.position)
        return x

    return rule


for _rank in "123":
    rules.op(f"upsample_nearest{_rank}d", is_dynamic=True)(_nearest(0))
    rules.op(f"_upsample_nearest_exact{_rank}d", is_dynamic=True)(_nearest(0.5))


def _cubic_weights(b: Builder, share: Ref, a: float = -0.75) -> list[Ref]:
    def near(t: Ref) -> Ref:
        return b.Add(b.Mul(b.Mul(b.Sub(b.Mul(t, a + 2), a + 3), t), t), 1)

    def far(t: Ref) -> Ref:
        return b.Sub(b.Mul(b.Add(b.Mul(b.Sub(b.Mul(t, a), 5 * a), t), 8 * a), t), 4 * a)

    return [far(b.Add(share, 1)), near(share), near(b.Sub(1, share)), far(b.Sub(2, share))]


def _interpolated(b: Builder, x: Ref, axis: _Axis, align_corners: bool, is_cubic: bool) -> Ref:
    spacing, half = axis.spacing(b, x, align_corners), 0.5 * (not align_corners)
    if not is_cubic:
        # torch copies an axis that keeps its size, whatever the factor.
        spacing = b.Where(b.Equal(axis.old, axis.new), 1, spacing)
    places = b.Sub(b.Mul(b.Add(b.cast(b.count_to(axis.new), x), half), spacing), half)
    places = places if is_cubic else b.Max(places, 0)
    share, first = b.Sub(places, b.Floor(places)), b.cast(b.Floor(places), INT64)
    weights = _cubic_weights(b, share) if is_cubic else [b.Sub(1, share), share]
    terms = []
    for tap, weight in enumerate(weights, -is_cubic):
        taken = b.Min(b.Max(b.Add(first, tap), 0), b.Sub(axis.old, 1))
        terms.append(
            b.Mul(b.Gather(x, taken, axis=axis.position), along(b, weight, axis.position, x.rank))
        )
    return reduce(b.Add, terms)


def _smooth(mode: str) -> Callable[..., Ref]:
    def rule(
        b: Builder,
        x: Ref,
        sizes: Sizes | None,
        align_corners: bool,
        *factors: Factors | float | None,
    ) -> Ref:
        require(x.is_float, "it interpolates integers")
        axes = _axes(b, x, sizes, factors)
        by_sizes = align_corners or all(
            not a.factor or (a.whole_factor and not sizes) for a in axes
        )
        if by_sizes and x.element is FLOAT32 and x.rank > 3:
            shape = b.vector([b.Shape(x, end=2), *(axis.new for axis in axes)])
            way = "align_corners" if align_corners else "half_pixel"
            return b.Resize(x, None, None, shape, mode=mode, coordinate_transformation_mode=way)
        for axis in reversed(axes):
            x = _interpolated(b, x, axis, align_corners, mode == "cubic")
        return x

    return rule


_LINEAR = "upsample_linear1d upsample_bilinear2d upsample_trilinear3d"
rules.op(_LINEAR, widens=True, is_dynamic=True)(_smooth("linear"))
rules.op("upsample_bicubic2d", widens=True, is_dynamic=True)(_smooth("cubic"))


def _triangle(t: Array) -> Array:
    return np.asarray(np.maximum(0, 1 - t))


def _cubic(t: Array) -> Array:
    return np.where(
        t < 1, (1.5 * t - 2.5) * t * t + 1, (t < 2) * (((t - 5) * t + 8) * t - 4) * -0.5
    )


def _antialiased(kernel: Callable[[Array], Array]) -> Callable[..., Ref]:
    def rule(
        b: Builder,
        x: Ref,
        sizes: Sizes | None,
        align_corners: bool,
        *factors: Factors | float | None,
    ) -> Ref:
        """The kernel is stretched over all the old elements that a new one spans."""
        require(x.is_float, "it interpolates integers")
        for axis in reversed(_axes(b, x, sizes, factors)):
            old, new = x.size(axis.position), axis.new.ints[0]
            if old != new:
                limits.enforce_expansion(0, 8 * old * new)
                spacing = axis.spacing(b, x, align_corners).value.item()
                distances = np.arange(old)[:, None] + 0.5 - spacing * (np.arange(new) + 0.5)
                weights = kernel(abs(distances) / max(spacing, 1))
                totals = weights.sum(0)
                matrix = b.const(weights / np.where(totals, totals, 1), x)
                y = b.MatMul(moved_axes(b, x, [axis.position], [-1]), matrix)
                x = moved_axes(b, y, [-1], [axis.position])
        return x

    return rule


rules.op("_upsample_bilinear2d_aa", widens=True)(_antialiased(_triangle))
rules.op("_upsample_bicubic2d_aa", widens=True)(_antialiased(_cubic))


@rules.op("grid_sampler grid_sampler_2d", widens=True)
def _grid_sampler(
    b: Builder, x: Ref, grid: Ref, mode: int, padding: int, align_corners: bool
) -> Ref:
    require(x.rank == 4, "it samples volumes")
    modes = {
        "mode": ("bilinear", "nearest", "bicubic")[mode],
        "padding_mode": ("zeros", "border", "reflection")[padding],
    }
    return b.GridSample(x, grid, align_corners=int(align_corners), **modes)


@rules.op("affine_grid_generator", widens=True, is_dynamic=True)
def _affine_grid(b: Builder, theta: Ref, sizes: Sizes, align_corners: bool) -> Ref:
    def line(size: Size, axis: int) -> Ref:
        count = b.cast(b.vector([size]), theta)
        steps = b.Sub(b.Add(b.Mul(b.cast(b.count_to(b.vector([size])), theta), 2), 1), count)
        return along(
            b, b.Div(steps, b.Max(b.Sub(count, int(align_corners)), 1)), axis, len(sizes) - 2
        )

    lines = [line(size, axis) for axis, size in enumerate(sizes[2:])]
    points = stacked(b, broadcast_together(b, [*reversed(lines), b.const(1, theta)]), -1)
    y = b.MatMul(b.Reshape(points, [-1, len(lines) + 1]), b.Transpose(theta, perm=[0, 2, 1]))
    return b.reshape(y, [b.dim(theta, 0), *sizes[2:], len(lines)])
