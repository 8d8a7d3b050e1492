"""ONNX's element types, and the typed field that holds each."""

from typing import NamedTuple

from sdgraph.core.elements import BYTES, ELEMENTS, Element
from sdgraph.core.errors import UnsupportedError


class DataType(NamedTuple):
    """An element type, with its code in TensorProto.DataType."""

    code: int
    element: Element
    # TensorProto's field, for a tensor without raw_data.
    field: str
    # The first IR version that has it.
    ir_version: int

    @property
    def holds_raw_bytes(self) -> bool:
        """Whether the typed field has the same bytes as raw_data would have."""
        return self.field in ("float_data", "double_data")

    def word(self, signed: bool = False) -> str:
        """Return the numpy dtype of the number that one varint of the field holds."""
        is_signed = signed or (self.element.name.startswith("int") and not self.element.is_packed)
        return f"<{'i' if is_signed else 'u'}{self.element.itemsize}"

    @property
    def is_loose(self) -> bool:
        """Whether the field has a number for each element, though raw bytes are packed."""
        return self.element.bits == 6


_TYPES = [
    DataType(code, ELEMENTS[name], f"{field}_data", ir_version)
    for code, name, field, ir_version in (
        (1, "float32", "float", 1),
        (2, "uint8", "int32", 1),
        (3, "int8", "int32", 1),
        (4, "uint16", "int32", 1),
        (5, "int16", "int32", 1),
        (6, "int32", "int32", 1),
        (7, "int64", "int64", 1),
        (8, "string", "string", 1),
        (9, "bool", "int32", 1),
        (10, "float16", "int32", 1),
        (11, "float64", "double", 1),
        (12, "uint32", "uint64", 1),
        (13, "uint64", "uint64", 1),
        (14, "complex64", "float", 1),
        (15, "complex128", "double", 1),
        (16, "bfloat16", "int32", 4),
        (17, "float8_e4m3fn", "int32", 9),
        (18, "float8_e4m3fnuz", "int32", 9),
        (19, "float8_e5m2", "int32", 9),
        (20, "float8_e5m2fnuz", "int32", 9),
        (21, "uint4", "int32", 10),
        (22, "int4", "int32", 10),
        (23, "float4_e2m1fn", "int32", 11),
        (24, "float8_e8m0fnu", "int32", 12),
        (25, "uint2", "int32", 13),
        (26, "int2", "int32", 13),
        (27, "float6_e2m3fn", "int32", 14),
        (28, "float6_e3m2fn", "int32", 14),
    )
]
BY_CODE = {entry.code: entry for entry in _TYPES}
_BY_ELEMENT = {entry.element: entry for entry in _TYPES} | {BYTES: BY_CODE[8]}


def data_type_for(element: Element) -> DataType:
    """Return ONNX's type for an element type, or raise UnsupportedError."""
    if element not in _BY_ELEMENT:
        raise UnsupportedError(f"ONNX has no dtype {element}")
    return _BY_ELEMENT[element]
