"""The one JVM in which the SameDiff suites run their models."""

import atexit
import tempfile
from functools import cache
from pathlib import Path

from support.judge import Judge

_PATIENCE = 60


@cache
def java():
    folder = tempfile.TemporaryDirectory()
    judge = Judge(Path(folder.name), _PATIENCE)
    atexit.register(folder.cleanup)
    atexit.register(judge.close)
    return judge
