"""How far each tensor of one model is from another's, for fine-tunes and quantisation."""

import math
from typing import Any

import numpy as np

from sdgraph.core.errors import naming
from sdgraph.core.graph import content_of
from sdgraph.core.numbers import paired_blocks, widened
from sdgraph.core.payload import Array
from sdgraph.core.tensors import Tensor
from sdgraph.tools.comparing.diff import Model, verified_graph
from sdgraph.tools.comparing.pairing import graph_pairs
from sdgraph.tools.comparing.tensors import numbers_of

# Squares of numbers between these neither overflow nor vanish.
_SMALL, _LARGE = 1e-100, 1e100


def diff_stats(a: Model, b: Model) -> dict[str, Any]:
    """Measure how far each tensor of `b` is from the one of the same name and shape in `a`.

    Return `tensors`, a list with the largest error first, and their `total`. Each has `elements`,
    `relative_l2`, which is |b - a| / |a|, `cosine` and `max_abs_error`. An entry of the list also has
    its `name`. The total is of all floating-point tensors, as one vector.
    """
    rows, total = [], _Distance()
    for prefix, first, second in graph_pairs(*(content_of(verified_graph(m)) for m in (a, b))):
        if first is None or second is None:
            continue
        for name in filter(second.tensors.__contains__, first.tensors):
            with naming(f"tensor {prefix + name!r}"):
                old, new = (numbers_of(c.tensors[name], c.type_of(name)) for c in (first, second))
                if old.shape != new.shape or old.element.is_text or new.element.is_text:
                    continue
                distance = _distance(old, new)
            rows.append({"name": prefix + name, **distance.figures()})
            if any(word in old.element.name + new.element.name for word in ("float", "complex")):
                total.merge(distance)
    rows.sort(key=lambda row: -row["relative_l2"])
    return {"tensors": rows, "total": total.figures()}


class _Distance:
    """The lengths of two vectors and of their difference, which grow by parts."""

    def __init__(self) -> None:
        self.elements, self.largest = 0, 0.0
        self.lengths = [0.0, 0.0, 0.0]
        self.cosine = 0.0

    def merge(self, other: "_Distance") -> None:
        lengths = list(map(math.hypot, self.lengths, other.lengths))
        if lengths[0] and lengths[1]:
            self.cosine = sum(
                part.cosine * (part.lengths[0] / lengths[0]) * (part.lengths[1] / lengths[1])
                for part in (self, other)
            )
        self.lengths, self.elements = lengths, self.elements + other.elements
        self.largest = max(self.largest, other.largest)

    def figures(self) -> dict[str, Any]:
        """Return the statistics. The cosine is None if one vector is zero, or the error infinite."""
        old, new, error = self.lengths
        has_angle = old and new and error < math.inf
        return {
            "elements": self.elements,
            "relative_l2": error and (error / old if old else math.inf),
            "cosine": 1.0 if not error else max(-1.0, min(1.0, self.cosine)) if has_angle else None,
            "max_abs_error": self.largest,
        }


def _distance(first: Tensor, second: Tensor) -> _Distance:
    """Measure two tensors. Where both have the same infinity, or NaN, they count as 0."""
    whole = _Distance()
    for blocks in paired_blocks(first, second):
        part = _Distance()
        with np.errstate(all="ignore"):
            a, b = (widened(block) for block in blocks)
            a, b = (x.astype(np.result_type(a, b, float), copy=False) for x in (a, b))
            gaps = b - a
            part.largest = float(abs(gaps).max())
            if not math.isfinite(part.largest):
                is_finite = np.isfinite(gaps)
                is_equal = (a == b) | (np.isnan(a) & np.isnan(b))
                a, b, gaps = a[is_finite], b[is_finite], gaps[is_finite]
                is_near = (is_finite | is_equal).all()
                part.largest = float(abs(gaps).max(initial=0)) if is_near else math.inf
            part.elements, part.lengths = len(blocks[0]), [_length(x) for x in (a, b, gaps)]
            old, new = part.lengths[:2]
            if min(old, new) > _SMALL and max(old, new) < _LARGE:
                part.cosine = float(np.vdot(a, b).real) / old / new
            elif old and new:
                part.cosine = float(np.vdot(a / old, b / new).real)
        if part.largest == math.inf:
            part.lengths[2] = math.inf
        whole.merge(part)
    return whole


def _length(vector: Array) -> float:
    length = math.sqrt(np.vdot(vector, vector).real)
    if _SMALL < length < _LARGE or not (scale := float(abs(vector).max(initial=0))):
        return length
    return scale * math.sqrt(np.vdot(vector / scale, vector / scale).real)
