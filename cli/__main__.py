"""Starts the command, after tuning its process for a short life. The library changes none of this."""

import atexit
import gc
import os

# Collecting after every 700 new objects takes a quarter of a small conversion's time.
_OBJECTS_PER_COLLECTION = 500_000


def start() -> None:
    """Run the command line."""
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    # The last collection would only free what the system is about to take back.
    atexit.register(gc.freeze)
    # numpy would start a thread for each core, and nothing here multiplies large matrices.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

    from .main import main

    main()


if __name__ == "__main__":
    start()
