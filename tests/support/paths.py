import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TINY = ROOT / "examples/tiny_topo.pbtxt"
CORPUS = Path(os.environ.get("SDGRAPH_CORPUS", ROOT.parent / "shared/corpus"))


def corpus(pattern):
    """Parametrises `path` over the real files, or skips where they are absent."""
    paths = [
        pytest.param(path, id=str(path.relative_to(CORPUS)).partition("/")[2])
        for path in sorted(CORPUS.glob(pattern))
    ]
    absent = pytest.mark.skip(reason="no corpus of real files; set SDGRAPH_CORPUS to its folder")
    return pytest.mark.parametrize("path", paths or [pytest.param(None, marks=absent)])
