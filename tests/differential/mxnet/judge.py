"""Running graph JSON on MXNet's two sets of CPU kernels, each in a child process."""

import json
from contextlib import suppress

import numpy as np
from support.paths import ROOT

from differential.child import Child, Failed
from differential.mxnet.kernels import packed, unpacked
from differential.verdicts import Invalid


def _kernels(**environment):
    return Child(
        "differential.mxnet.kernels:run",
        ROOT / ".tools/mxnet/bin/python",
        OMP_NUM_THREADS="1",
        OPENBLAS_NUM_THREADS="1",
        MXNET_ENGINE_TYPE="NaiveEngine",
        DMLC_LOG_STACK_TRACE_DEPTH="0",
        **environment,
    )


_plain = _kernels(MXNET_MKLDNN_ENABLED="0", MXNET_SUBGRAPH_BACKEND="NONE")
_mkldnn = _kernels(MXNET_MKLDNN_ENABLED="1")


def _results(kernels, graph, arrays):
    feeds = {name: packed(array) for name, array in arrays.items()}
    return [unpacked(data) for data in kernels(json.dumps(graph), feeds)]


def expected_of(graph, arrays, needs_mkldnn=False):
    try:
        return _results(_mkldnn if needs_mkldnn else _plain, graph, arrays)
    except Failed as error:
        raise Invalid(str(error)[-200:]) from None


def widened_results(graph, arrays, narrow, wide):
    """With all that is of the dtype `narrow` computed in `wide`."""
    nodes = [node | {"attrs": {}} if node["op"] == "null" else node for node in graph["nodes"]]
    arrays = {name: x.astype(wide) if x.dtype == narrow else x for name, x in arrays.items()}
    with suppress(Failed):
        results = _results(_plain, graph | {"nodes": nodes}, arrays)
        with np.errstate(all="ignore"):
            results = [x.astype(narrow) for x in results]
        yield results


def other_results(graph, arrays):
    """With MKLDNN's kernels, as MXNet runs by default."""
    with suppress(Failed):
        yield _results(_mkldnn, graph, arrays)
