"""Measure sdgraph beside its peers. Usage: run.py [SUITE...]. Exits 1 if a target is missed."""

import sys
import tempfile
from importlib import import_module
from pathlib import Path

from harness import Table

SUITES = ("many_nodes",)

if __name__ == "__main__":
    table = Table()
    for suite in sys.argv[1:] or SUITES:
        with tempfile.TemporaryDirectory() as folder:
            import_module(suite).measure(Path(folder), table)
    sys.exit(1 if table.missed else 0)
