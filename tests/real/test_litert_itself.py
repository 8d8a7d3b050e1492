"""TFLite files on LiteRT itself: its schema, its interpreter, and what TensorFlow's converter writes."""

import inspect
import re

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as flatc
from ai_edge_litert.interpreter import Interpreter
from differential.onnx_runs import results_of
from differential.tflite import judge
from support import tflite_files as files
from support.compare import bits, is_view
from support.keras_models import as_tflite
from support.tflite_cases import case_named, every_case

import sdgraph
from sdgraph.frameworks.tflite.generated import enums
from sdgraph.frameworks.tflite.generated.schema import SCHEMA

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(state lasts|attachments|int16 result|Statistics for quantized)"
)
_WIDTHS = {"Bool": "?", "Int8": "b", "Uint8": "B", "Int32": "i", "Uint32": "I", "Int64": "q"}
_WIDTHS |= {"Uint64": "Q", "Float32": "f"}


def test_our_schema_is_litert_s():
    source, theirs, ours = inspect.getsource(flatc), {}, {}
    added = r"def (\w+?)Add(\w+)\(builder, \w+\):\s+builder.Prepend(\w+)Slot\((\d+), .*, (\S+)\)"
    for table, field, kind, slot, default in re.findall(added, source):
        theirs[f"{table}{field}".lower()] = _WIDTHS.get(kind), int(slot), float(default)
    for field in (field for table in SCHEMA.values() for field in table.fields.values()):
        name = re.sub("[._]", "", field.label).lower()
        ours[name] = field.kind if field.is_scalar else None, field.slot // 2 - 2, field.default
    assert len(theirs) > 300
    assert {name: ours.get(name) for name in theirs} == theirs
    for name, enum in inspect.getmembers(enums, inspect.isclass):
        if hasattr(flatc, name):
            listed = {key: n for key, n in vars(getattr(flatc, name)).items() if key[0] != "_"}
            assert {member.name: member.value for member in enum} == listed


def _feeds(path, random):
    details = Interpreter(str(path)).get_input_details()
    return {d["name"]: random.integers(-100, 100, d["shape"]).astype(d["dtype"]) for d in details}


@every_case()
def test_a_stored_model_gives_the_same_bits(name, tmp_path):
    case = case_named(name)
    sdgraph.convert(case.path, tmp_path / "m.fb")
    (back,) = sdgraph.convert(tmp_path / "m.fb", tmp_path / "m.tflite")
    if not case.feeds and name != "real_micro_keyword_svdf":
        with pytest.raises((RuntimeError, ValueError)) as first:
            Interpreter(str(case.path)).allocate_tensors()
            pytest.skip("LiteRT loads it, and the corpus has no input for it")
        with pytest.raises(first.type, match=re.escape(str(first.value)[:40])):
            Interpreter(str(back)).allocate_tensors()
        return
    calls = [case.feeds or _feeds(case.path, np.random.default_rng(0))] * 2
    for kernels in judge.KERNELS[2:] if name == "real_selfie_segmentation" else judge.KERNELS:
        before, after = (judge.run(path.read_bytes(), calls, kernels) for path in (case.path, back))
        for old, new in zip(before, after, strict=True):
            assert {n: bits(a) for n, a in new.items()} == {n: bits(a) for n, a in old.items()}


def _streamed(path, calls):
    state = {}
    for feeds in calls:
        results = results_of(path, feeds | state)
        state = {n.removesuffix("/next"): a for n, a in results.items() if n.endswith("/next")}
        assert state
        yield [array for name, array in results.items() if not name.endswith("/next")]


@every_case("LSTM|SVDF|VARIABLE")
def test_a_model_with_state_streams(name, tmp_path):
    case, random = case_named(name), np.random.default_rng(0)
    first = case.feeds or _feeds(case.path, random)
    calls = [
        {n: random.permuted(a.ravel()).reshape(a.shape) for n, a in first.items()} for _ in range(6)
    ]
    expected = judge.run(case.path.read_bytes(), calls)
    (path,) = sdgraph.convert(case.path, tmp_path / "m.onnx")
    # An input without a name gets one.
    renamed = [dict(zip(sdgraph.open(path).inputs, feeds.values(), strict=True)) for feeds in calls]
    for ours, theirs in zip(_streamed(path, renamed), expected, strict=True):
        for found, wanted in zip(ours, theirs.values(), strict=True):
            bound = max(case.facts["bound"].values(), default=2)
            assert abs(found.astype(float) - wanted).max() <= bound


@pytest.mark.parametrize(
    ("name", "kind"),
    [("MobileNetV2", kind) for kind in ("float", "float16", "dynamic-range", "int8")]
    + [("LSTM", "float"), ("LSTM", "dynamic-range"), ("Small", "int16")],
)
def test_what_the_converter_writes_translates(name, kind, tmp_path):
    """The bound is twice the largest difference among LiteRT's kernels, as in the corpus."""
    x = as_tflite(name, source := tmp_path / "m.tflite", kind)
    (given,) = sdgraph.open(source).inputs
    results = [
        judge.run(source.read_bytes(), [{given: x}], kernels)[0] for kernels in judge.KERNELS
    ]
    ((output, expected),) = results[0].items()
    scales = [
        v.encoding.scale.item()
        for v in sdgraph.open(source).values.values()
        if v.encoding and v.shape == expected.shape
    ]
    spread = max(abs(other[output] - expected).max() for other in results)
    bound = max(2 * spread, 1e-4 * abs(expected).max(), 2.01 * max(scales, default=0))
    found = results_of(sdgraph.convert(source, tmp_path / "m.onnx")[0], {given: x})[output]
    assert abs(found - expected).max() <= bound < abs(expected).max() / 3


def test_edited_and_cut_models_run(tmp_path):
    source = files.quantized_cnn().write(tmp_path / "m.tflite")
    image = np.random.default_rng(0).standard_normal((3, 4, 4, 2), np.float32)
    (expected,) = judge.run(source.read_bytes(), [{"image": image}])
    (front,) = sdgraph.convert(
        source, tmp_path / "front.tflite", outputs=["conv"], shapes={"image": [3, 4, 4, 2]}
    )
    (back,) = sdgraph.convert(source, tmp_path / "back.tflite", inputs=["conv"])
    middle = judge.run(front.read_bytes(), [{"pixels": image}], judge.REFERENCE, "serving_default")
    (found,) = judge.run(back.read_bytes(), middle)
    assert bits(found["scores"]) == bits(expected["scores"])


def test_each_signature_runs_when_another_is_the_main_graph(tmp_path):
    (path,) = sdgraph.convert(
        bytes(files.doubling_loop()), tmp_path / "m.tflite", signature="negate"
    )
    data = path.read_bytes()
    assert judge.run(data, [{"a": np.float32([1, 2])}])[0]["b"].tolist() == [-1, -2]
    assert judge.run(data, [{"x": np.float32([3])}], judge.REFERENCE, "double")[0]["y"] == 192


def test_a_model_past_2_gib(tmp_path):
    # Untouched zeros take no memory.
    tables = {name: np.zeros((300_000, 1024), np.float32) for name in ("first", "second")}
    tables["first"][-1], tables["second"][-1] = 3, 4
    nodes = [sdgraph.Node("", "GATHER", [name, "at"], [f"{name} row"]) for name in tables]
    outputs = [node.outputs[0] for node in nodes]
    values = {"at": sdgraph.Value("int32", [1])} | dict.fromkeys(
        outputs, sdgraph.Value("float32", [1, 1024])
    )
    graph = sdgraph.Graph(nodes, tables, ["at"], outputs, values, dialect="tflite")
    (path,) = sdgraph.save(graph, tmp_path / "m.tflite")
    (stored,) = sdgraph.convert(path, tmp_path / "m.fb")
    sdgraph.convert(stored, path)
    stored.unlink()
    assert all(map(is_view, sdgraph.open(path).tensors.values()))
    interpreter = Interpreter(str(path))
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], np.int32([299_999]))
    interpreter.invoke()
    assert [
        interpreter.get_tensor(d["index"]).mean() for d in interpreter.get_output_details()
    ] == [3, 4]
    path.unlink()
