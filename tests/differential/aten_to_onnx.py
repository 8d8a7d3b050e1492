"""ATen's ops in torch, against our translation on onnxruntime.

A drawn graph states no types of results, so sdgraph's own promotion is tested. The rules of control
flow, and the "rule" `views`, go through torch.export and its archive.
"""

import numpy as np

import sdgraph
from differential.aten import (  # noqa: F401  (they register recipes)
    arithmetic,
    creation,
    indexing,
    layers,
    programs,
    reductions,
    views,
)
from differential.aten.calls import Call
from differential.onnx_runs import results_of
from differential.verdicts import require_equal
from sdgraph.frameworks.torch.to_onnx import rules

RULES = {*rules, *programs.PROGRAMS}


def attempt(rule, draw, folder):
    (folder / "m.onnx").unlink(missing_ok=True)
    if rule in programs.PROGRAMS:
        feeds, expected = programs.export(rule, draw, folder / "m.pt2")
        sdgraph.convert(folder / "m.pt2", folder / "m.onnx")
        found = list(results_of(folder / "m.onnx", feeds).values())
        require_equal(found[: len(expected)], expected, scale=10, precision="float32")
        return
    c = Call(rule, draw)
    expected = c.judged()
    sdgraph.save(c.graph(len(expected)), folder / "m.onnx")
    found = list(results_of(folder / "m.onnx", c.feeds).values())
    kept = expected[: c.count]
    found, kept = c.compared(found[: len(kept)]), c.compared(kept)
    require_equal(found, list(map(np.asarray, kept)), c.scale, c.precision)
