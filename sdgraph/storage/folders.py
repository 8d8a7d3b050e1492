"""Locking, syncing and exchanging the folder that a model is saved in."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from sdgraph.core.errors import Error

_LOCK_SECONDS = 60
# From Linux's headers.
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@contextmanager
def locked(folder: str) -> Iterator[None]:
    """Keep other saves from renaming files in the folder, where the file system has locks."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                descriptor = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                deadline = time.monotonic() + _LOCK_SECONDS
                while True:
                    with suppress(BlockingIOError):
                        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        break
                    if time.monotonic() > deadline:
                        raise Error("another program keeps its folder locked; save it elsewhere")
                    time.sleep(0.005)
                # Closing is not enough if another thread has forked in the meantime.
                stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
        yield


def sync_folder(folder: str) -> None:
    """Make the renames durable, where the system can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def exchange(new: str, old: str) -> None:
    """Swap the names of two folders: in one step on Linux, and otherwise in three."""
    import ctypes

    rename = sys.platform == "linux" and getattr(ctypes.CDLL(None), "renameat2", None)
    paths = _AT_FDCWD, os.fsencode(new), _AT_FDCWD, os.fsencode(old)
    if rename and rename(*paths, _RENAME_EXCHANGE) == 0:
        return
    os.rename(old, aside := f"{new}.old")
    try:
        os.rename(new, old)
    except BaseException:
        os.rename(aside, old)
        raise
    os.rename(aside, new)
