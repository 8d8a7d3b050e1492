"""Viewing another library's array through DLPack, also in the dtypes that numpy lacks."""

import ctypes
from typing import Any

import numpy as np

from sdgraph.core.elements import ELEMENTS
from sdgraph.core.payload import Array

_UNSIGNED = 1
_FLOAT8 = ("e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")
# By DLPack's code for the type.
_ELEMENTS = {4: "bfloat16"} | {code: f"float8_{name}" for code, name in enumerate(_FLOAT8, 7)}
# Where that code is in each kind of capsule.
_CODE_OFFSETS = {b"dltensor": 20, b"dltensor_versioned": 52}
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _AsUnsigned:
    """Exports an array, with a dtype that numpy would refuse as unsigned integers of its size."""

    def __init__(self, source: Any) -> None:
        self._source = source
        self.element: str | None = None

    def __dlpack_device__(self) -> object:
        return self._source.__dlpack_device__()

    def __dlpack__(self, **options: object) -> object:
        capsule = self._source.__dlpack__(**options)
        name = _capsule_name(capsule)
        code = ctypes.c_uint8.from_address(_capsule_pointer(capsule, name) + _CODE_OFFSETS[name])
        if code.value in _ELEMENTS:
            self.element, code.value = _ELEMENTS[code.value], _UNSIGNED
        return capsule


def from_dlpack(value: Any) -> Array:
    """Return a view of an array that is in the processor's memory."""
    # torch keeps a gradient, a conjugate and a sign beside the numbers, which DLPack cannot say.
    for method in ("detach", "resolve_conj", "resolve_neg"):
        value = getattr(value, method)() if hasattr(value, method) else value
    exporter: Any = _AsUnsigned(value)
    array: Array = np.from_dlpack(exporter)
    return array.view(ELEMENTS[exporter.element].dtype) if exporter.element else array
