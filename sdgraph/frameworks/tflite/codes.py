"""TFLite's numbers for element types and operators."""

from sdgraph.core.elements import ELEMENTS
from sdgraph.encodings.flatbuffers.tables import Record
from sdgraph.frameworks.tflite.generated.enums import BuiltinOperator, TensorType

TFLITE = "tflite"
# The domain of a node whose op is a custom one.
CUSTOM = "custom"
# An op that is newer than the schema is named by its number, after this.
NEWER_OP = "BUILTIN_"
# The old field for an op's number has one byte. This says that the new one has the number.
_LAST_OLD_CODE = 127

# Resources and variants have no element type.
ELEMENT_OF_TYPE = {
    int(kind): ELEMENTS[kind.name.lower()] for kind in TensorType if kind.name.lower() in ELEMENTS
}
TYPE_OF_ELEMENT = {element: code for code, element in ELEMENT_OF_TYPE.items()}
TYPE_OF_ELEMENT[ELEMENTS["bytes"]] = int(TensorType.STRING)
HANDLE_TYPES = (TensorType.RESOURCE, TensorType.VARIANT)

_OP_NAMES = {int(op): op.name for op in BuiltinOperator}
_OP_NUMBERS = {name: number for number, name in _OP_NAMES.items()}


def op_of(code: Record) -> tuple[str, str]:
    """Return the op and the domain that an OperatorCode names."""
    number = max(code.get("deprecated_builtin_code", 0), code.get("builtin_code", 0))
    if number == BuiltinOperator.CUSTOM:
        return code.get("custom_code") or "", CUSTOM
    return _OP_NAMES.get(number) or f"{NEWER_OP}{number}", ""


def code_for(op: str, domain: str) -> Record | None:
    """Return the usual OperatorCode of an op, or None if TFLite has no such op."""
    digits = op.removeprefix(NEWER_OP)
    if domain == CUSTOM:
        number = int(BuiltinOperator.CUSTOM)
    elif not domain and op in _OP_NUMBERS:
        number = _OP_NUMBERS[op]
    elif not domain and digits != op and digits.isdecimal() and len(digits) < 10:
        number = int(digits)
    else:
        return None
    return {
        "deprecated_builtin_code": min(number, _LAST_OLD_CODE),
        "custom_code": op if domain else None,
        # LiteRT refuses version 1 of this op.
        "version": 2 if number == BuiltinOperator.BROADCAST_TO else 1,
        "builtin_code": number,
    }
