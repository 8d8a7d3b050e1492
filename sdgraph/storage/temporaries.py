"""The names of temporary files, and removing those that a killed worker has left."""

import os
from contextlib import suppress
from contextvars import ContextVar

# Marks the temporary files of one batch of conversions.
BATCH_TAG = ContextVar("batch_tag", default="")


def temporary_path(folder: str) -> str:
    """Return a new name for a temporary file or folder."""
    return os.path.join(folder, f".sdgraph-{BATCH_TAG.get()}{os.urandom(8).hex()}.tmp")


def remove_leftovers(folder: str, tag: str) -> None:
    """Remove a finished batch's temporary files. Backups of replaced files stay."""
    import shutil

    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(f".sdgraph-{tag}") and entry.name.endswith(".tmp"):
                with suppress(OSError):
                    shutil.rmtree(entry) if entry.is_dir(follow_symlinks=False) else os.unlink(
                        entry
                    )
