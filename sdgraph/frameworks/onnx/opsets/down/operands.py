"""What the steps to an older opset ask of a node's inputs and attributes."""

import numpy as np

from sdgraph.core.payload import Array
from sdgraph.frameworks.onnx.opsets.sites import Site, ints
from sdgraph.translation.rules import require


def require_not(site: Site, name: str, *values: str) -> None:
    """Refuse the node if an attribute has one of these values, which the older op lacks."""
    require(site.get(name) not in values, f"{name}={site.get(name)!r} needs opset {site.opset + 1}")


def integers(site: Site, place: int) -> list[int] | None:
    """Return the integers of a constant input, or None if it is left out."""
    if site.input(place) and not site.is_constant(place) and site.dims(place) == [0]:
        return []
    return site.constant(place).ravel().tolist() if site.input(place) else None


def as_float32(site: Site, place: int) -> float:
    """Return a constant input as a float. A value that float32 cannot hold exactly is refused."""
    value = float(site.constant(place).item())
    with np.errstate(over="ignore"):
        is_exact = float(np.float32(value)) == value or np.isnan(value)
    require(is_exact, f"there it needs {value!r} to be a float32")
    return value


def for_every_axis(site: Site, place: int, axes: list[int], others: Array | str) -> Array | str:
    """Expand an input that has entries for `axes` to all axes, with `others` for the rest.

    It may hold several rounds of entries, such as all the starts and then all the ends.
    """
    rank = len(site.dims())
    rounds = 1 if isinstance(others, str) else len(others) // rank
    places = [axis + rank * n for n in range(rounds) for axis in axes]
    if isinstance(others, str) or not site.is_constant(place):
        return site.before("ScatterElements", others, ints(*places), site.input(place))
    others[places] = site.constant(place)
    return others
