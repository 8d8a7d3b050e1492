"""Measure sdgraph beside its peers. Usage: run.py [SUITE...]. Exits 1 if a target is missed."""

import compileall
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from harness import ROOT, Table

SUITES = (
    "many_nodes",
    "real_models",
    "huge_models",
    "converters",
    "saved_models",
    "tflite_models",
    "weight_files",
    "programs",
    "to_tflite",
    "changes",
    "growth",
)

if __name__ == "__main__":
    # As installing does. Otherwise each command may compile its modules again.
    for package in ("sdgraph", "cli"):
        compileall.compile_dir(ROOT / package, quiet=1)
    table = Table()
    for suite in sys.argv[1:] or SUITES:
        with tempfile.TemporaryDirectory() as folder:
            import_module(suite).measure(Path(folder), table)
    sys.exit(1 if table.missed else 0)
