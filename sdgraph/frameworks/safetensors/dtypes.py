"""The types that a safetensors header gives its tensors."""

import math
from functools import lru_cache

from sdgraph.core.elements import ELEMENTS, Element
from sdgraph.core.errors import UnsupportedError
from sdgraph.core.shapes import Shape, checked_shape

METADATA = "__metadata__"
_ELEMENTS = {
    code: ELEMENTS[name]
    for code, name in {
        "BOOL": "bool",
        **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
        **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
        **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
        "BF16": "bfloat16",
        "C64": "complex64",
        "F8_E5M2": "float8_e5m2",
        "F8_E4M3": "float8_e4m3fn",
        "F8_E8M0": "float8_e8m0fnu",
        "F8_E4M3FNUZ": "float8_e4m3fnuz",
        "F8_E5M2FNUZ": "float8_e5m2fnuz",
        "F6_E2M3": "float6_e2m3fn",
        "F6_E3M2": "float6_e3m2fn",
        "F4": "float4_e2m1fn",
    }.items()
}
CODES = {element: code for code, element in _ELEMENTS.items()}


# A tensor's offset, size, element type and shape, as `raw_tensor` takes them.
Entry = tuple[int, int, Element, Shape]


@lru_cache(256, typed=True)
def tensor_type(code: object, *dims: int) -> tuple[Element, Shape, int]:
    """Return a tensor's element type, shape and size. Raise TypeError for JSON of the wrong type."""
    if type(code) is not str or not all(type(dim) is int for dim in dims):
        raise TypeError
    if code not in _ELEMENTS:
        raise UnsupportedError(f"its dtype {code!r:.80} is not one that sdgraph knows")
    shape = checked_shape(dims)
    return _ELEMENTS[code], shape, _ELEMENTS[code].nbytes(math.prod(shape))
