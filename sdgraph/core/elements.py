"""Element types. They have names of their own, because importing ml_dtypes takes a second."""

from functools import cached_property
from typing import Any

import numpy as np

from sdgraph.core.errors import Error, UnsupportedError


class Element:
    """An element type. There is one instance of each, so `is` compares them."""

    def __init__(self, name: str, bits: int, *, in_numpy: bool = True) -> None:
        self.name = name
        self.bits = bits
        self.in_numpy = in_numpy
        self.is_text = bits == 0
        self.is_packed = 0 < bits < 8
        self.itemsize = (bits + 7) // 8

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        if self.in_numpy:
            return np.dtype(object if self.is_text else self.name)
        import ml_dtypes

        scalar_type: type[np.generic] = getattr(ml_dtypes, self.name)
        return np.dtype(scalar_type)

    def nbytes(self, count: int) -> int:
        """Return the size of `count` elements, with sub-byte types packed. Text gives 0."""
        return (count * self.bits + 7) // 8

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, ...]:
        return element_of, (self.name,)


_NUMPY_BITS = {
    "bool": 8,
    **{f"{sign}int{bits}": bits for sign in ("", "u") for bits in (8, 16, 32, 64)},
    **{f"float{bits}": bits for bits in (16, 32, 64)},
    "complex64": 64,
    "complex128": 128,
    "string": 0,
    "bytes": 0,
}
_ML_DTYPES_BITS = {
    "bfloat16": 16,
    **{
        f"float8_{kind}": 8
        for kind in (
            "e4m3fn",
            "e4m3fnuz",
            "e5m2",
            "e5m2fnuz",
            "e8m0fnu",
            "e3m4",
            "e4m3",
            "e4m3b11fnuz",
        )
    },
    "float6_e2m3fn": 6,
    "float6_e3m2fn": 6,
    "float4_e2m1fn": 4,
    **{f"{sign}int{bits}": bits for sign in ("", "u") for bits in (2, 4)},
}
ELEMENTS = {name: Element(name, bits) for name, bits in _NUMPY_BITS.items()} | {
    name: Element(name, bits, in_numpy=False) for name, bits in _ML_DTYPES_BITS.items()
}
STRING = ELEMENTS["string"]
BYTES = ELEMENTS["bytes"]

_TEXT_KINDS = {"O": STRING, "U": STRING, "T": STRING, "S": BYTES}
# dtype.name takes microseconds, so remember each scalar type.
_by_scalar_type: dict[type, Element] = {}


def element_of(dtype: Any) -> Element:
    """Return the element type for a name, or for anything that np.dtype takes."""
    if isinstance(dtype, Element):
        return dtype
    if isinstance(dtype, str) and dtype in ELEMENTS:
        return ELEMENTS[dtype]
    try:
        resolved = np.dtype(dtype)
    except (TypeError, ValueError):
        raise Error(f"{dtype!r} is not a dtype") from None
    element = _by_scalar_type.get(resolved.type)
    if element is None:
        element = _TEXT_KINDS.get(resolved.kind) or ELEMENTS.get(resolved.name)
        if element is None:
            raise UnsupportedError(f"dtype {resolved} is not one that any model format stores")
        _by_scalar_type[resolved.type] = element
    return element
