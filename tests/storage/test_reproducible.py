"""The bytes of a saved model depend on the graph alone, and not on the state of the process."""

import os
import subprocess
import sys

from support.mutation import laid_out
from support.specimens import MAKERS, specimens

# Prints a digest of each conversion. The first argument is code that runs before them.
CONVERT_ALL = """
import hashlib, os, sys, warnings, numpy, sdgraph
warnings.simplefilter("ignore")
sources = sys.argv[2:]
exec(sys.argv[1])
for source in sources:
    graph = sdgraph.open(source)
    edited = graph.replace(tensors=dict(graph.tensors))
    for copy, name in ((graph, "copy.fb"), (graph, "m.dot"), (edited, os.path.basename(source))):
        paths = sdgraph.save(copy, name)
        digest = hashlib.sha1(b"".join(path.read_bytes() for path in paths))
        print(source, name, digest.hexdigest())
        for path in paths:
            path.unlink()
"""
ODD_SETTINGS = """
numpy.set_printoptions(legacy="1.13", precision=2, threshold=1, sign="+")
numpy.seterr(all="raise")
sources.reverse()
"""


def test_saved_bytes_do_not_depend_on_settings_or_on_earlier_saves(tmp_path):
    sources = [laid_out(specimens(kind, tmp_path)[0], tmp_path / kind) for kind in MAKERS]

    def digests(code, **variables):
        folder = tmp_path / variables["PYTHONHASHSEED"]
        folder.mkdir()
        command = [sys.executable, "-c", CONVERT_ALL, code, *sources]
        printed = subprocess.check_output(command, cwd=folder, env=os.environ | variables)
        return sorted(printed.splitlines())

    usual = digests("", PYTHONHASHSEED="1")
    assert len(usual) == 3 * len(sources)
    assert digests(ODD_SETTINGS, PYTHONHASHSEED="2", LC_ALL="C", TZ="Asia/Tokyo") == usual
