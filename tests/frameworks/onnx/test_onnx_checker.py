"""`check` against onnx.checker's full check, and against loading in onnxruntime."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser
from support.onnx_files import write

import sdgraph

pytest.importorskip("onnxruntime")
from support import onnx_mutants


def model_of(text, opset=18, **weights):
    head = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>'
    model = parser.parse_model(head + text)
    model.graph.initializer.extend(numpy_helper.from_array(a, n) for n, a in weights.items())
    return model


def ones(*shape):
    return np.ones(shape, np.float32)


NETWORKS = {
    "convolutions": model_of(
        """g (float[1,3,8,8] x) => (float[1,5] y) <float[1,4,8,8] c> {
            c = Conv <pads = [1,1,1,1], auto_pad = "NOTSET", group = 1> (x, w)
            p = MaxPool <kernel_shape = [2,2], strides = [2,2]> (c)
            d = DepthToSpace <blocksize = 2, mode = "DCR"> (p)
            r = Reshape (d, shape)
            m = Gemm <transB = 1, alpha = 0.5> (r, v)
            y = Softmax <axis = 1> (m)
        }""",
        w=ones(4, 3, 3, 3),
        v=ones(5, 64),
        shape=np.int64([1, 64]),
    ),
    "attention": model_of(
        """g (int64[2,4] ids, bool[4,4] mask) => (float[2,4,6] y, int64[2,4] best) {
            e = Gather <axis = 0> (table, ids)
            t = Transpose <perm = [0,2,1]> (e)
            s = MatMul (e, t)
            low = Constant <value_float = -9.0> ()
            k = Where (mask, s, low)
            a, b = Split <axis = 2, num_outputs = 2> (k)
            j = Concat <axis = 2> (b, a)
            y = MatMul (j, e)
            best = ArgMax <axis = 2, keepdims = 0> (y)
        }""",
        table=ones(9, 6),
    ),
    "control flow": model_of(
        """g (float[2,3] x, bool flag, int64 count) => (float[2,3] y) {
            r = Relu (x)
            i = If (flag) <
                then_branch = yes () => (float[2,3] t) { t = Add (r, x) },
                else_branch = no () => (float[2,3] e) { e = LeakyRelu <alpha = 0.5> (r) }>
            l = Loop (count, flag, i) <
                body = step (int64 n, bool go, float[2,3] v) => (bool more, float[2,3] w) {
                    more = Identity (go)
                    w = Mul (v, x)
                }>
            y = Tanh (l)
        }"""
    ),
    "functions": model_of(
        """g (float[2,3] x) => (float[3,2] y) {
            f = local.Turn (x)
            y = Neg (f)
        }
        <domain: "local", opset_import: ["": 18]>
        Turn (a) => (b) { b = Transpose <perm = [1,0]> (a) }"""
    ),
}
for _path in sorted(Path(onnx.__path__[0], "backend/test/data").glob("simple/*sequence*/*.onnx")):
    NETWORKS[_path.parent.name] = onnx.load(_path)

# Faults that show only when the model runs, and that `check` reports too.
RUN_TIME_FAULTS = ("cannot reshape", "but its other inputs are for", "omits the input", "be 1D")


def findings(model, folder):
    path = write(model, folder / "m.onnx")
    problems = sdgraph.check(path, warnings=True)
    path.unlink()
    return [f"{p.severity}: {p}" for p in problems if "checksums" not in p.message]


@pytest.mark.parametrize("name", NETWORKS)
def test_a_valid_network_has_no_findings(name, tmp_path):
    assert onnx_mutants.checker_verdict(NETWORKS[name]) is None
    assert findings(NETWORKS[name], tmp_path) == []


@pytest.mark.parametrize("mutation", onnx_mutants.MUTATIONS)
def test_check_agrees_with_onnx_and_onnxruntime(mutation, tmp_path):
    mutants = {
        (name, seed): mutant
        for name, model in NETWORKS.items()
        for seed in range(1 if "sequence" in name else 4)
        if (mutant := onnx_mutants.mutant(model, mutation, seed))
    }
    assert mutants
    disagreements = []
    for case, mutant in mutants.items():
        found = findings(mutant, tmp_path)
        errors = [text for text in found if text.startswith("error")]
        if reason := onnx_mutants.checker_verdict(mutant):
            agrees = bool(errors)
        elif reason := onnx_mutants.runtime_verdict(mutant):
            # The model may be meant for another runtime, or for a library of custom ops.
            is_limit = onnx_mutants.is_runtime_limit(reason)
            agrees = bool(found if is_limit else errors)
        else:
            agrees = all(any(fault in text for fault in RUN_TIME_FAULTS) for text in errors)
        if not agrees:
            disagreements.append((case, reason, found))
    assert disagreements == []


@pytest.mark.parametrize(
    ("dims", "target", "expected"),
    [
        ("4,2,3", [1, 6], "cannot reshape 4x2x3 to 1x6"),
        ("N,4", [1, 6], "cannot reshape N x 4 to 1x6"),
        ("N,2,3", [1, 6], None),
        ("N,2,3", [-1, 6], None),
        ("0,2,3", [1, 6], "cannot reshape 0x2x3 to 1x6"),
    ],
)
def test_an_impossible_reshape_is_reported(dims, target, expected, tmp_path):
    text = f"g (float[{dims}] x) => (float[?,6] y) {{ [flat] y = Reshape (x, shape) }}"
    found = findings(model_of(text, shape=np.int64(target)), tmp_path)
    lacking = f"error: node 'flat': {expected}: the numbers of elements differ"
    assert found == ([lacking] if expected else [])


def test_a_dtype_that_onnxruntime_has_no_kernel_for_is_a_warning(tmp_path):
    model = model_of("g (double[2] x) => (double[2] y) { [turn] y = Acos (x) }")
    assert onnx_mutants.runtime_verdict(model)
    assert findings(model, tmp_path) == [
        "warning: node 'turn': onnxruntime has no kernel for Acos on float64"
    ]


def test_a_large_weight_in_a_branch_is_no_fault(tmp_path):
    model = onnx.ModelProto.FromString(NETWORKS["control flow"].SerializeToString())
    branch = model.graph.node[1].attribute[0].g
    branch.initializer.append(numpy_helper.from_array(ones(100, 100), "large"))
    assert findings(model, tmp_path) == []


def test_the_options_for_a_file_are_refused_for_a_graph():
    with pytest.raises(sdgraph.Error, match="format and params are for a file"):
        sdgraph.check(sdgraph.Graph(), format="onnx")
