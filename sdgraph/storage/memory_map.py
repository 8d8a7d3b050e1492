"""Mapping a file, with or without keeping a descriptor of it.

Before Python 3.13, an mmap holds a descriptor for as long as it lives. Some systems give a process
only 256, and a model may have thousands of files.
"""

import ctypes
import mmap
import os
import sys

import numpy as np

_MAP_FIXED = 0x10


def map_file(descriptor: int, size: int, writable: bool) -> mmap.mmap:
    """Map a file. A writable mapping is private: changes never reach the file."""
    return mmap.mmap(descriptor, size, access=mmap.ACCESS_COPY if writable else mmap.ACCESS_READ)


if sys.platform != "win32" and sys.version_info >= (3, 13):

    def map_without_descriptor(descriptor: int, size: int, writable: bool) -> mmap.mmap:
        access = mmap.ACCESS_COPY if writable else mmap.ACCESS_READ
        return mmap.mmap(descriptor, size, access=access, trackfd=False)

elif sys.platform in ("linux", "darwin") and sys.maxsize > 1 << 32:
    _mmap = ctypes.CDLL(None, use_errno=True).mmap
    _mmap.restype = ctypes.c_void_p
    _mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]

    def map_without_descriptor(descriptor: int, size: int, writable: bool) -> mmap.mmap:
        """Make an anonymous mmap, and then replace its pages by the file's."""
        protection = mmap.PROT_READ | (mmap.PROT_WRITE if writable else 0)
        mapping = mmap.mmap(-1, size, mmap.MAP_PRIVATE, protection)
        address = np.frombuffer(mapping, np.uint8).ctypes.data
        flags = _MAP_FIXED | (mmap.MAP_PRIVATE if writable else mmap.MAP_SHARED)
        if _mmap(address, size, protection, flags, descriptor, 0) != address:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return mapping

else:
    map_without_descriptor = map_file
