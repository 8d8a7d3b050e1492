"""Finding the form of a Resize in which one of TFLite's own ops gives the same pixels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sdgraph.ops.dims import are_same
from sdgraph.translation.builder import INT64, Builder
from sdgraph.translation.compositions import images
from sdgraph.translation.refs import Ref, required

# TFLite's modes of coordinates, each with the rounding that its nearest pixel has.
_ROUNDINGS = {
    "asymmetric": "floor",
    "half_pixel": "round_prefer_ceil",
    "align_corners": "round_prefer_ceil",
}


def _nearest_pixels(coordinates: str, old: int, new: int) -> list[int]:
    """Return the input pixel that RESIZE_NEAREST_NEIGHBOR takes for each of its own."""
    places, is_aligned = (
        np.arange(new, dtype=np.float32),
        coordinates == "align_corners" and new > 1,
    )
    scale = np.float32(old - is_aligned) / np.float32(new - is_aligned)
    places = (places + np.float32(0.5 * (coordinates == "half_pixel"))) * scale
    rounded = np.floor(places.astype(float) + 0.5 * (coordinates == "align_corners"))
    return list(map(int, np.minimum(rounded, old - 1)))


def _native_coordinates(
    x: Ref, y: Ref, factors: Sequence[float | None], mode: str, coordinates: str, rounding: str
) -> str | None:
    """Return the mode of coordinates in which TFLite's own op gives the same pixels, if there is one.

    `factors` are the given scales of the rows and columns, or None where sizes are given.
    """
    axes = list(zip(x.shape[2:], y.shape[2:], factors, strict=True))
    is_whole = all(factor and factor % 1 == 0 for factor in factors)
    if mode == "linear":
        is_exact = all(
            factor is None or factor % 1 == 0 or (isinstance(old, int) and old * factor == new)
            for old, new, factor in axes
        )
        if coordinates == "pytorch_half_pixel" and (
            is_whole or all(n and n != 1 for _, n, _ in axes)
        ):
            coordinates = "half_pixel"
        return coordinates if is_exact and coordinates in _ROUNDINGS else None
    if mode != "nearest":
        return None
    if is_whole and (coordinates, rounding[:5]) in (
        ("asymmetric", "floor"),
        ("half_pixel", "round"),
    ):
        return "half_pixel"
    sizes = [(old, new, f) for old, new, f in axes if isinstance(old, int) and isinstance(new, int)]
    if len(sizes) < 2:
        return None
    wanted = [
        images.ROUNDINGS[rounding](images.source_coordinates(coordinates, old, new, f or new / old))
        .clip(0, old - 1)
        .tolist()
        for old, new, f in sizes
    ]
    found = (
        m for m in _ROUNDINGS if wanted == [_nearest_pixels(m, old, new) for old, new, _ in sizes]
    )
    return next(found, None)


def native_or_composed(b: Builder, y: Ref, x: Ref, *rest: Ref | None, **attrs: Any) -> Ref:
    """Keep a Resize of rows and columns that TFLite has, with sizes. Compose any other."""
    _, scales, sizes = (*rest, None, None, None)[:3]
    axes = [axis % x.rank for axis in attrs.get("axes") or range(x.rank)]
    given = dict(zip(axes, scales.value.tolist(), strict=False)) if scales else {}
    is_plain = (
        x.rank == 4
        and x.is_float
        and not attrs.get("antialias")
        and attrs.get("keep_aspect_ratio_policy", "stretch") == "stretch"
        and all(
            given.get(axis, 1) == 1 if given else axis not in axes or _is_kept(x, sizes, axes, axis)
            for axis in (0, 1)
        )
    )
    mode, factors = (
        attrs.get("mode", "nearest"),
        [given.get(n, 1) if given else None for n in (2, 3)],
    )
    coordinates = is_plain and _native_coordinates(
        x,
        y,
        factors,
        mode,
        attrs.get("coordinate_transformation_mode", "half_pixel"),
        attrs.get("nearest_mode", "round_prefer_floor"),
    )
    if not coordinates:
        keywords = images.rules.arguments("Resize", 2, attrs, ())
        return images.rules.apply("Resize", b, [y, x, *rest], keywords)[0]

    def size(axis: int) -> int | Ref:
        if isinstance(known := y.shape[axis], int):
            return known
        if given or axis not in axes:
            return b.Mul(b.dim(x, axis), int(given.get(axis, 1)))
        return b.Gather(b.cast(required(sizes), INT64), [axes.index(axis)])

    options = {
        "coordinate_transformation_mode": coordinates,
        "nearest_mode": _ROUNDINGS[coordinates],
    }
    with b.without_fixes():
        return b.Resize(
            x, None, None, b.vector(map(size, (2, 3))), mode=mode, axes=[2, 3], **options
        )


def _is_kept(x: Ref, sizes: Ref | None, axes: list[int], axis: int) -> bool:
    is_known = sizes and (sizes.tensor is not None or sizes.items is not None)
    return bool(
        sizes and is_known and are_same(x.shape[axis], images.entry(sizes, axes.index(axis)))
    )
