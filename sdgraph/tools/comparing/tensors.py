"""Comparing two tensors, in bounded memory."""

import numpy as np

from sdgraph.core.content import tensor_type
from sdgraph.core.numbers import paired_blocks, widened
from sdgraph.core.payload import Array
from sdgraph.core.tensors import Tensor
from sdgraph.core.value import Value, quantization_in
from sdgraph.tools.comparing.difference import Difference, Kind


def numbers_of(tensor: Tensor, value: Value) -> Tensor:
    """Return the numbers that a tensor of this type stands for, if it is quantised, or else itself."""
    return scales.decoded(tensor) if (scales := quantization_in(value)) else tensor


def compare_tensors(
    kind: Kind,
    name: str,
    first: Tensor,
    second: Tensor,
    rtol: float,
    atol: float,
    ignores_dtype: bool = False,
) -> Difference | None:
    """Return how two tensors differ, or None. NaN equals NaN. In a run, the dtypes may differ."""
    retyped = f"{tensor_type(first)} -> {tensor_type(second)}"
    if first.shape != second.shape or first.element.is_text != second.element.is_text:
        return Difference(kind, name, "changed", retyped)
    is_same_type = first.element is second.element or first.element.is_text
    notes = [] if is_same_type or ignores_dtype or kind != "tensor" else [retyped]
    count, passed, place, worst = 0, 0, 0, np.zeros(2)
    for a, b in paired_blocks(first, second):
        places, errors = _compare_blocks(a, b, rtol, atol)
        if len(places):
            place = place if count else passed + int(places[0])
            count, worst = count + len(places), np.maximum(worst, errors)
        passed += len(a)
    if not count:
        return Difference(kind, name, "changed", notes[0], 0, 0.0, 0.0) if notes else None
    index = tuple(map(int, np.unravel_index(place, first.shape)))
    notes.append(f"{count:,} of {first.size:,} elements differ, first at {list(index)}")
    if first.element.is_text:
        return Difference(kind, name, "changed", notes[0], count, first_index=index)
    absolute, relative = worst.tolist()
    notes.append(f"largest error {absolute:.3g}, relative {relative:.3g}")
    return Difference(kind, name, "changed", "; ".join(notes), count, absolute, relative, index)


def _compare_blocks(a: Array, b: Array, rtol: float, atol: float) -> tuple[Array, list[float]]:
    """Return the indices at which two blocks differ, and the largest absolute and relative error."""
    if a.dtype == object:
        return np.flatnonzero(a != b), [0, 0]
    if a.dtype == b.dtype and np.array_equal(a.view(np.uint8), b.view(np.uint8)):
        return np.empty(0, int), [0, 0]
    with np.errstate(all="ignore"):
        a, b = widened(a), widened(b)
        if a.dtype == b.dtype and a.dtype.kind in "iu":
            # This is exact, however large the integers are.
            gaps = (np.maximum(a, b) - np.minimum(a, b)).view(np.uint64).astype(float)
        elif a.dtype.kind in "iu" and b.dtype.kind in "iu":
            # No integer type holds both int64 and uint64.
            gaps = abs(a.astype(object) - b.astype(object)).astype(float)
        else:
            gaps = abs(a - b)
        sizes = abs(a * 1.0)
        if not np.isfinite(gaps.max()):
            gaps = np.nan_to_num(gaps, nan=np.inf, posinf=np.inf)
            gaps[(a == b) | (np.isnan(a) & np.isnan(b))] = 0
            sizes = np.nan_to_num(sizes, nan=1, posinf=1)
        places = np.flatnonzero((gaps > atol + rtol * sizes) | np.isinf(gaps))
        return places, [errors.max(initial=0) for errors in (gaps[places], (gaps / sizes)[places])]
