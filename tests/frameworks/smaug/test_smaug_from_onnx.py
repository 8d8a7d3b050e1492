"""The form of what we translate to SMAUG: the graph that a user would write by hand."""

import warnings

import numpy as np
import pytest
from support.onnx_text import opened, with_weights

import sdgraph


def translated(model, folder, backend):
    """The graph and its warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        graph = sdgraph.translate(opened(model, folder), "smaug", backend=backend)
    return graph, [str(warning.message) for warning in caught]


def work_of(graph):
    return [(n.name, n.op, n.attrs.get("activation")) for n in graph.nodes if n.op != "Data"]


@pytest.mark.parametrize("backend", ["reference", "smv"])
def test_a_batch_norm_is_kept_and_takes_the_bias_and_the_activation(tmp_path, backend):
    model = with_weights(
        "(float[1, 8, 6, 6] x) => (float[1, 8, 6, 6] y)",
        """[first] a = Conv <pads = [1, 1, 1, 1]> (x, w, bias)
        [norm] b = BatchNormalization(a, g, g, m, g)
        c = Relu(b) [second] d = Conv <pads = [1, 1, 1, 1]> (c, w) y = Tanh(d)""",
        w=(8, 8, 3, 3),
        bias=(8,),
        g=(8,),
        m=(8,),
    )
    graph, _ = translated(model, tmp_path, backend)
    work = [
        ("first", "Convolution3d", None),
        ("norm", "BatchNorm", "ReLU"),
        ("second", "Convolution3d", "Tanh"),
    ]
    assert [each for each in work_of(graph) if each[1] != "Reorder"] == work
    assert graph.op_counts().get("Reorder", 0) == 2 * (backend == "smv")
    assert {"x", "w", "g"} <= {node.name for node in graph.nodes}


def test_smv_takes_32_depthwise_channels_at_once_and_says_so(tmp_path):
    model = with_weights(
        "(float[1, 72, 6, 6] x) => (float[1, 72, 4, 4] y)",
        "[dw] y = Conv <group = 72> (x, w)",
        w=(72, 1, 3, 3),
    )
    graph, messages = translated(model, tmp_path, "smv")
    assert graph.op_counts()["Convolution3d"] == 3
    assert "node 'dw': Conv became 7 nodes: Reorder, Split, Convolution3d, Concat" in messages


def test_a_scale_that_float16_cannot_merge_stays_apart(tmp_path):
    model = with_weights(
        "(float[1, 8] x) => (float[1, 8] y)", "a = Mul(x, n) y = Mul(a, n)", n=np.float32(300)
    )
    assert translated(model, tmp_path, "smv")[0].op_counts()["BatchNorm"] == 2
    assert translated(model, tmp_path, "reference")[0].op_counts()["BatchNorm"] == 1
