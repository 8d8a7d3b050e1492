"""Putting off slow imports that other packages make, until the module is used.

It changes `sys.modules`, so it is for the command's own process, and not for the library.
"""

import importlib
import sys
from types import ModuleType


class _Deferred(ModuleType):
    """Stands in for a module, and imports it when one of its names is first read."""

    def __getattr__(self, name: str) -> object:
        # The import system probes for these.
        if name.startswith("__"):
            raise AttributeError(name)
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(importlib.import_module(self.__name__), name)


def defer_ml_dtypes() -> None:
    """Keep onnx from importing ml_dtypes, which takes longer than translating a small model."""
    for name in ("ml_dtypes", "onnx._mapping"):
        sys.modules.setdefault(name, _Deferred(name))
