"""Comparing our results with a judge's."""

import numpy as np

from differential.draws import is_float

# The relative and the absolute error that rounding may leave in one element.
TOLERANCES = {
    "bfloat16": (3e-2, 1e-2),
    "float16": (4e-3, 1e-3),
    "float32": (2e-5, 1e-6),
    "float64": (1e-10, 1e-12),
}


class Invalid(Exception):
    """The judge does not take the drawn model, so another is drawn."""


class Wrong(Exception):
    """We wrote a model that is invalid, does not run, or gives other numbers."""


def magnitude(*arrays):
    """The largest finite magnitude among the floats."""
    floats = [np.asarray(a, np.float64) for a in map(np.asarray, arrays) if is_float(a.dtype)]
    return max((float(abs(a[np.isfinite(a)]).max(initial=0)) for a in floats), default=0.0)


def agreeing(found, expected, scale=0.0, precision=None):
    """Which elements agree. Integers must be equal, and NaN and infinities must match.

    Where terms can cancel, `scale` is their size: a number, or an array that broadcasts.
    `precision` names the dtype that the work is done in, if that is not the result's.
    """
    if not is_float(expected.dtype):
        return np.asarray(found == expected)
    relative, absolute = TOLERANCES[precision or expected.dtype.name]
    with np.errstate(all="ignore"):
        ours, theirs = found.astype(np.float64), expected.astype(np.float64)
        is_near = abs(ours - theirs) <= absolute + relative * np.maximum(abs(theirs), scale)
    return (is_near & np.isfinite(theirs)) | (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))


def require_equal(found, expected, scale=0.0, precision=None, others=tuple):
    """Raise Wrong unless each of our outputs is the judge's.

    `others` is called only on a difference. It yields what the framework's other kernels give, as
    lists like `expected`. An element that agrees with any of them is right.
    """
    if len(found) != len(expected):
        raise Wrong(f"there are {len(found)} outputs, not {len(expected)}")
    for place, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
            raise Wrong(
                f"output {place} is {ours.dtype}{ours.shape}, not {theirs.dtype}{theirs.shape}"
            )
        agrees = agreeing(ours, theirs, scale, precision)
        for other in () if agrees.all() else others():
            if np.shape(other[place]) == ours.shape:
                agrees = agrees | agreeing(ours, np.asarray(other[place]), scale, precision)
            if agrees.all():
                break
        if not agrees.all():
            at = tuple(map(int, np.argwhere(~agrees)[0]))
            raise Wrong(
                f"output {place} of {ours.dtype}{ours.shape} has {ours[at]} at {at}, "
                f"not {theirs[at]}"
            )
