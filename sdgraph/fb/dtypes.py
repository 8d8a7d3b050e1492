"""Element types, as DType and the annex number them."""

from sdgraph.core.elements import BYTES, ELEMENTS, Element
from sdgraph.fb.generated import enums
from sdgraph.fb.generated.enums import DType

_UNSIGNED = 1 << 23
# For each DType, its element type and its flag bits in a shape vector's `extras`.
_SAMEDIFF_TYPES = {
    DType.BOOL: ("bool", 1 << 19),
    DType.BFLOAT16: ("bfloat16", 1 << 11),
    DType.HALF: ("float16", 1 << 12),
    DType.FLOAT: ("float32", 1 << 13),
    DType.DOUBLE: ("float64", 1 << 14),
    DType.INT8: ("int8", 1 << 15),
    DType.INT16: ("int16", 1 << 16),
    DType.INT32: ("int32", 1 << 17),
    DType.INT64: ("int64", 1 << 18),
    DType.UINT8: ("uint8", 1 << 15 | _UNSIGNED),
    DType.UINT16: ("uint16", 1 << 16 | _UNSIGNED),
    DType.UINT32: ("uint32", 1 << 17 | _UNSIGNED),
    DType.UINT64: ("uint64", 1 << 18 | _UNSIGNED),
    DType.UTF8: ("string", 1 << 20),
}
ELEMENT_OF_DTYPE = {int(code): ELEMENTS[name] for code, (name, _) in _SAMEDIFF_TYPES.items()}
TYPE_BITS = {int(code): bits for code, (_, bits) in _SAMEDIFF_TYPES.items()}
_DTYPES: dict[Element | None, int] = {element: code for code, element in ELEMENT_OF_DTYPE.items()}
_DTYPES[BYTES] = int(DType.UTF8)

ELEMENT_OF_ANNEX = {int(code): ELEMENTS[code.name.lower()] for code in enums.Element if code}
ANNEX_CODES = {element: code for code, element in ELEMENT_OF_ANNEX.items()}


def dtype_code(element: Element | None) -> int:
    """Return the DType of an element type, or INHERIT, which is 0, if DType has none for it."""
    return _DTYPES.get(element, 0)


def dtype_name(code: int) -> str:
    """Return the name of a DType for a message, or its number if it is unknown."""
    return next((dtype.name for dtype in DType if dtype == code), str(code))
