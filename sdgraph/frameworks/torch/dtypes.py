"""torch's names for element types."""

from sdgraph.core.elements import ELEMENTS

# The classes of storages. The others are untyped, and their tensors name a dtype.
STORAGES = {
    f"torch.{kind}Storage": ELEMENTS[name]
    for kind, name in {
        "QInt8": "int8",
        "QUInt8": "uint8",
        "QInt32": "int32",
        "Float": "float32",
        "Double": "float64",
        "Half": "float16",
        "BFloat16": "bfloat16",
        "Long": "int64",
        "Int": "int32",
        "Short": "int16",
        "Char": "int8",
        "Byte": "uint8",
        "Bool": "bool",
        "ComplexFloat": "complex64",
        "ComplexDouble": "complex128",
    }.items()
}
UNTYPED_STORAGE = "torch.storage.UntypedStorage"
_UNTYPED = (
    "uint16 uint32 uint64 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu"
)
DTYPES = {
    f"torch.{e.name}": e for e in (*STORAGES.values(), *(ELEMENTS[n] for n in _UNTYPED.split()))
}
