"""What we translate to TFLite, on LiteRT: whole models of several dialects, loops and quantisation."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx
import pytest
from differential.child import Failed
from differential.tflite import judge
from onnxruntime import quantization
from support import modern_cases, tensorflow_files
from support.onnx_text import model_of
from support.translation import error_of, on_onnxruntime, quietly, reason_of, require_named_refusals
from support.weight_cases import case_named, every_case

import sdgraph

every_kernel_set = pytest.mark.parametrize("kernels", [judge.XNNPACK, judge.OPTIMISED])


def on_litert(path, feeds, kernels=judge.XNNPACK):
    return judge.run(Path(path).read_bytes(), [feeds], kernels, "serving_default")[0]


@every_kernel_set
@every_case("modern")
def test_todays_exports(case, kernels, tmp_path):
    (path,) = sdgraph.convert(case / "model.onnx", tmp_path / "m.tflite")
    assert sdgraph.check(path) == []
    modern_cases.require_within_bounds(case, on_litert(path, modern_cases.feeds_of(case), kernels))


@every_kernel_set
@pytest.mark.parametrize("op", ["LSTM", "GRU", "RNN"])
def test_a_sequence_of_any_length_is_a_loop(op, kernels, tmp_path):
    rows = {"LSTM": 8, "GRU": 6, "RNN": 2}[op]
    model = model_of(
        f"(float[t, n, 3] x, float[2, {rows}, 3] w, float[2, {rows}, 2] r) => "
        "(float[t, 2, n, 2] y, float[2, n, 2] h)",
        f'y, h = {op} <hidden_size = 2, direction = "bidirectional"> (x, w, r)',
    )
    onnx.save(model, tmp_path / "m.onnx")
    (path,) = sdgraph.convert(tmp_path / "m.onnx", tmp_path / "m.tflite")
    assert sdgraph.open(path).op_counts()["WHILE"] == 2
    random = np.random.default_rng(0)
    for steps, batch in ((1, 1), (90, 3)):
        shapes = {"x": (steps, batch, 3), "w": (2, rows, 3), "r": (2, rows, 2)}
        feeds = {name: random.uniform(-1, 1, shape).astype("f4") for name, shape in shapes.items()}
        found = on_litert(path, feeds, kernels)
        for name, expected in on_onnxruntime(model, feeds).items():
            assert error_of(found[name], expected) < 1e-5


@pytest.mark.parametrize("kind", ["QInt8", "QUInt8"])
def test_a_quantised_network_runs_on_integers(kind, tmp_path):
    case = case_named("modern", "mobilenet_v2")
    feeds = modern_cases.feeds_of(case)
    batches = iter([feeds])
    reader = type("Reader", (), {"get_next": lambda _: next(batches, None)})()
    source, options = tmp_path / "q.onnx", {"activation_type": quantization.QuantType[kind]}
    quietly(
        quantization.quantize_static,
        case / "model.onnx",
        source,
        reader,
        per_channel=True,
        **options,
    )
    (result,) = sdgraph.convert(source, tmp_path / "q.tflite")
    counts = sdgraph.open(result).op_counts()
    assert (counts["QUANTIZE"], counts["DEQUANTIZE"]) == (1, 1)
    expected = sdgraph.run(source, feeds)["logits"]
    assert error_of(on_litert(result, feeds)["logits"], expected) < 0.03


def _verdict(case, folder):
    feeds, expected = tensorflow_files.feeds_and_results(case["io.npz"])
    source = folder / f"{case['case']}.pb"
    source.write_bytes(case["model.pb"])
    options = {"outputs": list(expected), "shapes": {k: a.shape for k, a in feeds.items()}}
    try:
        graph = quietly(sdgraph.extract, sdgraph.open(source), outputs=options["outputs"])
        options["shapes"] = {name: options["shapes"][name] for name in graph.inputs}
        (path,) = quietly(sdgraph.convert, source, source.with_suffix(".tflite"), **options)
    except sdgraph.UnsupportedError as refusal:
        return f"refused: {reason_of(refusal)}"
    try:
        found = on_litert(path, {name: feeds[name] for name in graph.inputs})
    except Failed as error:
        return f"wrong: {error}"
    for name, array in expected.items():
        if found[name].dtype != array.dtype or not tensorflow_files.is_close(found[name], array):
            return f"wrong: {name} is {found[name]!r}, not {array!r}"
    return "right"


def test_tensorflows_cases_are_right_or_refused(tmp_path):
    verdicts = {c["case"]: _verdict(c, tmp_path) for c in tensorflow_files.cases() if "io.npz" in c}
    assert {name: text for name, text in verdicts.items() if text.startswith("wrong")} == {}
    refused = defaultdict(list)
    for name, text in verdicts.items():
        if text != "right":
            refused[text.removeprefix("refused: ")].append(name)
    require_named_refusals(refused, "tensorflow_to_tflite")
