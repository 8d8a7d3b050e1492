"""The dims that ONNX's inference misses, where a shape or a slice is only partly known."""

import math
from collections.abc import Mapping, Sequence

from sdgraph.core import limits
from sdgraph.ops.dims import OPEN, Dims, Open, broadcast
from sdgraph.translation.operands import OnnxAttr
from sdgraph.translation.refs import Ref


def partly_known_dims(
    op: str, inputs: list[Ref | None], attrs: Mapping[str, OnnxAttr]
) -> Dims | None:
    """Return what is known of the dims of a node's first result, or None for nothing."""
    if not inputs or (x := inputs[0]) is None or (last := inputs[-1]) is None:
        return None
    if op == "Slice" and len(inputs) > 3 and inputs[3] and inputs[3].tensor and x.dims:
        cut = {axis % x.rank for axis in inputs[3].ints}
        return tuple(OPEN if axis in cut else dim for axis, dim in enumerate(x.dims))
    if op == "Transpose" and x.dims is None and isinstance(perm := attrs.get("perm"), Sequence):
        return (OPEN,) * len(perm)
    if op == "Resize" and len(inputs) == 4 and last.items is not None and "axes" not in attrs:
        is_stretched = attrs.get("keep_aspect_ratio_policy", "stretch") == "stretch"
        return tuple(last.items) if is_stretched else None
    if op == "Flatten":
        return OPEN, OPEN
    if op in ("Pad", "Slice", "Tile") and x.dims is not None:
        return (OPEN,) * x.rank
    if op not in ("Reshape", "Expand", "ConstantOfShape") or last.tensor is not None:
        return None
    if not last.is_static or last.rank != 1 or last.size(0) > limits.MAX_RANK:
        return None
    items: Dims = (OPEN,) * last.size(0) if last.items is None else tuple(last.items)
    if op == "Expand":
        return None if x.dims is None else broadcast(x.dims, items)
    if op == "Reshape" and x.dims is not None and (left := _left_over(x.dims, items)):
        items = tuple(left if dim == -1 else dim for dim in items)
    may_be_zero = op != "Reshape" or attrs.get("allowzero")
    return tuple(
        d if isinstance(d, Open) or d > 0 or (d == 0 and may_be_zero) else OPEN for d in items
    )


def _left_over(old: Dims, new: Dims) -> int:
    """Return the size that -1 stands for in a new shape, if the open dims cancel. Else return 0."""
    symbols = [
        sorted(dim.symbol or "" for dim in dims if isinstance(dim, Open)) for dims in (old, new)
    ]
    total, rest = (math.prod(dim for dim in dims if isinstance(dim, int)) for dims in (old, new))
    return total // -rest if rest < 0 and symbols[0] == symbols[1] and all(symbols[0]) else 0
