"""Reading and storing TFLite files. Written ones are read back with FlatBuffers' own tables."""

import io
import pickle
import random
import zipfile

import ml_dtypes
import numpy as np
import pytest
from support import tflite_files as files
from support.compare import is_view, plain, summary
from support.mutation import mutated
from support.tflite_cases import case_named, every_case
from support.tflite_files import Model, contents

import sdgraph
from sdgraph import Quantization, Value
from sdgraph.core.problem_list import ProblemList
from sdgraph.encodings.flatbuffers import survey
from sdgraph.encodings.flatbuffers.region import Region
from sdgraph.encodings.flatbuffers.verifier import TableVerifier
from sdgraph.frameworks.tflite.generated.enums import BuiltinOperator
from sdgraph.frameworks.tflite.generated.schema import SCHEMA
from sdgraph.frameworks.tflite.options import UNIONS, options_type
from sdgraph.frameworks.tflite.write import model as writer

MAKERS = [files.quantized_cnn, files.counter, files.doubling_loop, files.varied]


def stored_and_back(source, folder):
    sdgraph.convert(source, folder / "m.fb")
    return sdgraph.convert(folder / "m.fb", folder / "back.tflite")[0].read_bytes()


@pytest.mark.parametrize("make", MAKERS)
def test_every_field_comes_back(make, tmp_path):
    data = bytes(make())
    back = stored_and_back(data, tmp_path)
    assert contents(back) == contents(data)
    assert plain(sdgraph.open(tmp_path / "m.fb")) == plain(sdgraph.open(data))
    assert sdgraph.diff(data, back) == sdgraph.check(back) == []


@every_case()
def test_a_real_file_comes_back(name, tmp_path):
    case = case_named(name)
    graph = sdgraph.open(case.path)
    for tensor, expected in case.facts["tensors"].items():
        assert summary(graph.tensors[tensor]) == expected
        assert is_view(graph.tensors[tensor])
    back = stored_and_back(case.path, tmp_path)
    assert contents(back) == contents(case.path.read_bytes())
    assert sdgraph.diff(case.path, back) == sdgraph.check(case.path) == []


def test_the_options_of_every_op_come_back(tmp_path):
    model, used = Model(), set()
    g = model.main
    model.subgraph("other")
    for op in BuiltinOperator:
        if kind := options_type(op.name):
            fields = SCHEMA[kind.table].fields.items()
            ones = {
                n: "text" if f.kind == "string" else [1, 0] if f.is_vector else 1 for n, f in fields
            }
            g.op(op.name, [], [], **ones)
            used.add(kind.table)
    unions = (SCHEMA["Operator"].fields[name].members.values() for name in UNIONS)
    assert used == set().union(*unions)
    assert contents(stored_and_back(bytes(model), tmp_path)) == contents(bytes(model))
    attrs = {node.op: dict(node.attrs) for node in sdgraph.open(bytes(model)).nodes}
    assert attrs["WHILE"] == {"cond_subgraph": "other", "body_subgraph": "other"}
    assert attrs["MIRROR_PAD"] == {"mode": "SYMMETRIC"}


def test_every_builtin_op_is_defined():
    defined = set(sdgraph.operators("tflite"))
    assert {op.name for op in BuiltinOperator} - defined == {
        "CUSTOM",
        "PLACEHOLDER_FOR_GREATER_OP_CODES",
    }


def test_what_the_graph_shows():
    graph = sdgraph.open(bytes(files.varied()))
    assert (graph.format, graph.dialect, graph.name) == ("tflite", "tflite", "main")
    assert (graph.inputs, graph.outputs) == (("x",), ("sum", "z"))
    assert dict(graph.metadata) == {"note": "été"}
    densify, dense, custom, flex, add, _, newer = graph.nodes
    assert (densify.outputs, dense.inputs, dense.outputs) == (
        ("tensor_2",),
        ("x", "tensor_2", ""),
        ("x_1",),
    )
    assert (custom.op, custom.domain, newer.op) == ("Mine", "custom", "BUILTIN_900")
    assert custom.attrs == {
        "count": 3,
        "rate": 0.5,
        "mode": "fast",
        "on": True,
        "intermediates": ["inner"],
    }
    assert flex.attrs == {"custom_options": b"\x01\x02\xff"}
    assert add.attrs == {}, "LiteRT ignores options of another type"
    assert graph.values["x"] == Value("float32", [None, 4])
    assert graph.values["z"].shape is None
    assert "inner" not in graph.tensors


@pytest.mark.parametrize("is_stored", [False, True])
def test_tensors_in_every_layout(is_stored, tmp_path):
    path = files.varied().write(tmp_path / "m.tflite")
    graph = sdgraph.open(sdgraph.convert(path, tmp_path / "m.fb")[0] if is_stored else path)
    tensors = graph.tensors
    assert np.array_equal(tensors["sparse"], files.SPARSE)
    assert graph.values["sparse"].encoding.name == "sparse"
    assert graph.stored("sparse").view("f4").tolist() == [1, 0, 0, 4, 2, 3, 0, 0, 5, 0, 0, 6]
    assert tensors["words"].tolist() == ["a", "", "名"]
    assert (tensors["nibbles"].dtype, tensors["nibbles"].tolist()) == (ml_dtypes.int4, [-1, 7, -8])
    assert graph.stored("nibbles").tobytes() == b"\x7f\x08"
    assert (tensors["longer"].tolist(), tensors["empty"].shape) == ([256], (0,))
    assert graph.values["blockwise"].encoding.name == "blockwise"
    assert all(is_view(graph.stored(name)) for name in ("sparse", "nibbles", "tied", "words"))
    with pytest.raises(sdgraph.Error, match="did you mean 'sparse'"):
        graph.stored("spares")


def test_quantisation_is_part_of_a_type():
    values = sdgraph.open(bytes(files.quantized_cnn())).values
    assert values["q"] == Value("int8", [None, 4, 4, 2], Quantization(0.05, -3))
    assert values["w"].encoding == Quantization([0.01, 0.02, 0.03], 0, 0)
    assert values["image"].encoding is None
    assert values["q"] != Value("int8", [None, 4, 4, 2])


@pytest.mark.parametrize(("make", "version"), [(files.quantized_cnn, 2), (files.counter, 1)])
def test_only_quantisation_raises_the_format_version(make, version, tmp_path):
    assert sdgraph.convert(bytes(make()), tmp_path / "m.fb")[0].read_bytes()[8] == version


def test_weights_are_aligned(tmp_path):
    stored_and_back(bytes(files.quantized_cnn()), tmp_path)
    tensors = sdgraph.open(tmp_path / "back.tflite").tensors
    assert {array.ctypes.data % 16 for array in tensors.values()} == {0}


@pytest.mark.parametrize("way", ["offsets from the file's start", "offsets of its own", "zip64"])
def test_appended_files_move_with_the_model(way, tmp_path, monkeypatch):
    model, labels = bytes(files.quantized_cnn()), {"labels.txt": b"cat\ndog\n", "vocab": b"x" * 99}
    if way == "zip64":
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    is_joined = way == "offsets of its own"
    data = model + files.with_files(b"", labels) if is_joined else files.with_files(model, labels)
    back = stored_and_back(data, tmp_path)
    with zipfile.ZipFile(io.BytesIO(back)) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == labels
    start = back.index(b"PK\x03\x04")
    assert start != len(model)
    assert (
        back[start:]
        == files.with_files(b"" if is_joined else back[:start], labels)[start * (not is_joined) :]
    )
    assert sdgraph.diff(data, back) == []
    (change,) = sdgraph.diff(data, files.with_files(model, labels | {"vocab": b"y"}))
    assert (change.name, change.detail[:14]) == ("attachments", "vocab 99 bytes")


def test_other_bytes_after_the_model_are_kept(tmp_path):
    assert stored_and_back(bytes(files.counter()) + b"signed", tmp_path).endswith(b"\0signed")


def with_bytes_outside():
    model = Model()
    g = model.main
    model.record["buffers"].append({"offset": 1024, "size": 8})
    w = g.tensor(shape=(2,), buffer=1, name="w")
    large = {"large_custom_options_offset": 1040, "large_custom_options_size": 3}
    g.output(g.op("Mine", [w], [g.tensor()], large))
    return bytes(model).ljust(1024, b"\0") + np.float32([1, 2, 0, 0]).tobytes() + b"abc"


def test_bytes_outside_the_flatbuffer_stay_outside(tmp_path):
    graph = sdgraph.open(data := with_bytes_outside())
    assert graph.tensors["w"].tolist() == [1, 2]
    assert graph.nodes[0].attrs["custom_options"].tobytes() == b"abc"
    assert contents(stored_and_back(data, tmp_path)) == contents(data)


def test_buffers_that_an_offset_cannot_reach_go_outside(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "MAX_OFFSET", 6000)
    tensors = {f"w{n}": np.full(500, n, np.float32) for n in range(4)}
    graph = sdgraph.Graph(tensors=tensors, dialect="tflite")
    data = sdgraph.save(graph, tmp_path / "m.tflite")[0].read_bytes()
    buffers = contents(data)["buffers"][1:]
    assert [buffer["data"] is None for buffer in buffers] == [False, False, True, True]
    assert [b["data"] or b["offset"] for b in buffers] == [a.tobytes() for a in tensors.values()]


@pytest.mark.parametrize(
    "data", [bytes(files.quantized_cnn()), with_bytes_outside()], ids=["inside", "outside"]
)
def test_a_cut_file_does_not_open(data, tmp_path):
    # Up to three zeros at the end are only padding.
    for size in range(8, min(len(data), len(data.rstrip(b"\0")) + 1)):
        with pytest.raises(sdgraph.FormatError):
            sdgraph.open(io.BytesIO(data[:size]))


def test_a_cut_archive_does_not_open():
    model = bytes(files.counter())
    data = files.with_files(model, {"labels": "cat"})
    for size in range(len(model) + 1, len(data)):
        with pytest.raises(sdgraph.FormatError, match="appended"):
            sdgraph.open(data[:size])


@pytest.mark.parametrize("few", [0, 1000])
def test_the_survey_passes_nothing_that_is_out_of_bounds(few, monkeypatch):
    monkeypatch.setattr(survey, "_FEW_TABLES", few or 4)
    surveyor, chance, passed = survey.Surveyor(SCHEMA), random.Random(few), 0
    sound = bytes(files.doubling_loop() if not few else files.varied())
    for data in [sound, *(mutated(sound, chance) for _ in range(300))]:
        if data[4:8] == b"TFL3" and (found := surveyor.survey(memoryview(data), "Model")):
            report, passed = ProblemList(""), passed + 1
            verifier = TableVerifier(Region(SCHEMA, memoryview(data), "", len(data)), report)
            verifier.verify_root("Model")
            assert not any("outside" in str(problem) for problem in report.problems)
            assert report.problems or (found.end, set()) == (verifier.end, verifier.unknown_fields)
    assert 50 < passed < 250


def damage(model, way):
    g = model.main
    tensor, operator = g.tensors[2], g.record["operators"][1]
    target, fields = {
        "needs 108": (tensor, {"shape": [3, 3, 3, 4]}),
        "negative dim": (tensor, {"shape": [-3, -18]}),
        "buffer 77": (tensor, {"buffer": 77}),
        "tensor 77": (operator, {"inputs": [77]}),
        "tensor -2": (g.record, {"outputs": [-2]}),
        "code 9": (operator, {"opcode_index": 9}),
        "signature has a tensor": (
            model.record["signature_defs"][0]["inputs"][0],
            {"tensor_index": 99},
        ),
        "no subgraph": (model.record, {"subgraphs": []}),
        "sparsity is damaged": (tensor, {"sparsity": {"traversal_order": [0]}}),
    }[way]
    target.update(fields)
    return model


@pytest.mark.parametrize(
    "way",
    [
        *("needs 108", "negative dim", "buffer 77", "tensor 77", "tensor -2", "code 9"),
        *("signature has a tensor", "no subgraph", "sparsity is damaged"),
    ],
)
def test_damage_is_named_and_nothing_is_written(way, tmp_path):
    path = damage(files.quantized_cnn(), way).write(tmp_path / "m.tflite")
    for name in ("out.fb", "out.tflite", "out.onnx"):
        with pytest.raises(sdgraph.FormatError, match=way):
            sdgraph.convert(path, tmp_path / name)
    assert way in str(sdgraph.check(path))
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("place", ["tensor", "options", "union", "external"])
def test_what_a_newer_schema_adds_is_never_dropped(place, tmp_path):
    model = files.quantized_cnn()
    operator = model.main.record["operators"][1]
    target, fields = {
        "tensor": (model.main.tensors[2], {"newer": 1}),
        "options": (operator["builtin_options"], {"newer": 1}),
        "union": (operator, {"builtin_options_type": 250, "builtin_options": {}}),
        "external": (model.main.tensors[2], {"external_buffer": 1}),
    }[place]
    target.update(fields)
    cause = "external buffers" if place == "external" else "newer TFLite schema"
    with pytest.warns(UserWarning, match=cause):
        graph = sdgraph.open(bytes(model))
    assert graph.op_counts()["CONV_2D"] == 1
    for name in ("m.fb", "m.tflite", "m.onnx", "m.npz"):
        with pytest.raises(sdgraph.UnsupportedError, match=cause):
            sdgraph.save(graph, tmp_path / name)
    with pytest.raises(sdgraph.UnsupportedError, match=cause):
        sdgraph.Graph(graph.nodes)


def test_a_newer_element_type_is_stored_but_not_decoded(tmp_path):
    model = files.quantized_cnn()
    model.main.tensors[2]["type"] = 99
    assert contents(stored_and_back(bytes(model), tmp_path)) == contents(bytes(model))
    for name in ("m.onnx", "m.npz"):
        with pytest.raises(sdgraph.UnsupportedError, match="element type 99"):
            sdgraph.convert(bytes(model), tmp_path / name)


def test_signatures(tmp_path):
    path = files.doubling_loop().write(tmp_path / "m.tflite")
    found = sdgraph.signatures(path)
    assert {name: (s.inputs, s.outputs, s.function) for name, s in found.items()} == {
        "double": ({"x": "x"}, {"y": "y"}, None),
        "negate": ({"in": "a"}, {"out": "b"}, "other"),
    }
    assert found["negate"].values["a"] == sdgraph.open(path).functions["other"].values["a"]
    for source in (path, sdgraph.convert(path, tmp_path / "m.fb")[0]):
        graph = sdgraph.open(source, signature="negate")
        assert (graph.inputs, list(graph.functions)) == (("a",), ["main", "condition", "body"])
        assert plain(pickle.loads(pickle.dumps(graph))) == plain(graph)
    written = contents(sdgraph.save(graph, tmp_path / "other.tflite")[0].read_bytes())
    assert [subgraph["name"] for subgraph in written["subgraphs"]] == [
        b"other",
        b"main",
        b"condition",
        b"body",
    ]
    assert [each["subgraph_index"] for each in written["signature_defs"]] == ["1", "0"]
    loop = written["subgraphs"][1]["operators"][0]["builtin_options"]
    assert loop == {"cond_subgraph_index": "2", "body_subgraph_index": "3"}
    with pytest.raises(sdgraph.Error, match="no signature 'x'; it has 'double', 'negate'"):
        sdgraph.open(path, signature="x")
    with pytest.raises(sdgraph.Error, match="no signature 'x'; it has none"):
        sdgraph.open(bytes(files.counter()), signature="x")
