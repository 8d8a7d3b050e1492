"""Opening bytes, file objects and ModelProtos."""

import gzip
import io
import mmap
import os
import pickle
import subprocess
import sys
import tempfile

import numpy as np
import pytest
from support import onnx_files
from support.mutation import laid_out
from support.paths import TINY
from support.specimens import MAKERS, specimens

import sdgraph

WEIGHTS = {"w": np.arange(6, dtype=np.float32)}


@pytest.fixture
def path(tmp_path):
    return sdgraph.save(WEIGHTS, tmp_path / "m.fb")[0]


def forms_of(data, folder):
    """Yield the same bytes as each kind of input."""
    yield from (data, bytearray(data), memoryview(data), io.BytesIO(data))
    for start in (0, 5):
        (folder / "padded").write_bytes(bytes(start) + data)
        with open(folder / "padded", "rb") as file:
            file.read(start)
            yield file
            assert not file.closed


@pytest.mark.filterwarnings("ignore:.*no node reads its tensor")
@pytest.mark.parametrize("kind", MAKERS)
def test_every_format_opens_saves_pickles_and_checks(tmp_path, kind):
    for number, files in enumerate(specimens(kind, tmp_path)):
        folder = laid_out(files, tmp_path / str(number)).parent
        path, (data, *others) = folder / next(iter(files)), files.values()
        if others and kind in ("checkpoint", "gguf", "onnx", "safetensors", "savedmodel"):
            with pytest.raises(sdgraph.FormatError, match=r"^<bytes>: .*in memory has no folder"):
                sdgraph.open(data)
            continue
        params = others[0] if others else None
        expected = sdgraph.convert(path, folder / "expected.fb")[0].read_bytes()
        for form in forms_of(data, folder):
            graph = sdgraph.open(form, params=params)
            assert graph.format == sdgraph.open(path).format
            assert sdgraph.save(graph, folder / "found.fb")[0].read_bytes() == expected
            assert sdgraph.diff(pickle.loads(pickle.dumps(graph)), path) == []
        assert sdgraph.check(graph) == sdgraph.check(data, params=params) == sdgraph.check(path)


def test_the_tools_take_a_model_proto(tmp_path):
    import onnx

    path = sdgraph.convert(TINY, tmp_path / "m.onnx")[0]
    model, graph = onnx.load(path), sdgraph.open(path)
    assert sdgraph.check(model) == sdgraph.diff(model, path) == []
    assert sdgraph.diff(path.read_bytes(), sdgraph.convert(model, tmp_path / "m.fb")[0]) == []
    assert sdgraph.infer(model).values == sdgraph.infer(graph).values
    assert sdgraph.extract(model, graph.inputs, graph.outputs).outputs == graph.outputs
    assert sdgraph.translate(model, "smaug").dialect == "smaug"
    feeds = {name: np.ones(graph.values[name].shape, np.float32) for name in graph.inputs}
    np.testing.assert_equal(sdgraph.run(model, feeds), sdgraph.run(graph, feeds))


def test_a_model_in_memory_never_reads_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").write_bytes(bytes(8))
    tensor = onnx_files.external("t", "data", offset=0, length=8)
    model = onnx_files.model_of(initializers=[tensor])
    with pytest.raises(sdgraph.FormatError, match=r"<ModelProto>: tensor 't': .* has no folder"):
        sdgraph.open(model)
    assert "has no folder" in sdgraph.check(model)[0].message


def test_a_pair_needs_its_params(tmp_path):
    with pytest.raises(sdgraph.FormatError, match="is in memory, so no params file"):
        sdgraph.open(TINY.read_bytes())
    params = TINY.with_name("tiny_params.pb")
    for given in (params, os.fsencode(params), io.BytesIO(params.read_bytes())):
        assert sdgraph.diff(sdgraph.open(TINY.read_bytes(), params=given), TINY) == []
    graph = sdgraph.open(TINY, params=params.read_bytes())
    assert sdgraph.diff(pickle.loads(pickle.dumps(graph)), TINY) == []
    with pytest.raises(sdgraph.FormatError, match=r"^<params>: "):
        sdgraph.open(TINY, params=params.read_bytes()[:-1])
    with pytest.warns(UserWarning, match="has no weights, since it is in memory"):
        assert not sdgraph.open(specimens("mxnet", tmp_path)[0]["m-symbol.json"]).tensors


def test_bytes_are_still_a_path(path):
    assert list(sdgraph.open(os.fsencode(path)).tensors) == ["w"]
    with pytest.raises(sdgraph.Error, match=r"^absent\.fb: No such file"):
        sdgraph.open(b"absent.fb")
    assert len(sdgraph.open(b'node { name: "a" op: "NoOp" }').nodes) == 1


def test_bytes_are_viewed_and_a_bytearray_is_copied(path):
    data = path.read_bytes()
    assert np.shares_memory(sdgraph.open(data).tensors["w"], np.frombuffer(data, np.uint8))
    changing = bytearray(data)
    graph = sdgraph.open(changing)
    changing.clear()
    np.testing.assert_array_equal(graph.tensors["w"], WEIGHTS["w"])


def test_a_real_file_is_mapped_and_may_then_be_closed(path):
    with tempfile.NamedTemporaryFile(dir=path.parent) as file:
        file.write(path.read_bytes())
        file.seek(0)
        graph = sdgraph.open(file)
        assert file.read() == b""
    owner = graph.tensors["w"]
    while isinstance(owner, np.ndarray):
        owner = owner.base
    assert isinstance(owner, mmap.mmap)
    np.testing.assert_array_equal(graph.tensors["w"], WEIGHTS["w"])


def test_other_streams_are_read(path, tmp_path):
    (tmp_path / "m.gz").write_bytes(gzip.compress(path.read_bytes()))
    reading, writing = os.pipe()
    os.write(writing, path.read_bytes())
    os.close(writing)
    with gzip.open(tmp_path / "m.gz") as unpacked, open(reading, "rb") as pipe:
        assert sdgraph.diff(unpacked, path) == sdgraph.diff(pipe, path) == []


def test_writes_reach_only_the_graph(path, tmp_path):
    data = path.read_bytes()
    for form in forms_of(data, tmp_path):
        graph = sdgraph.open(form, writable=True)
        graph.tensors["w"][0] = 7
        assert sdgraph.open(sdgraph.save(graph, tmp_path / "new.fb")[0]).tensors["w"][0] == 7
    assert data == path.read_bytes() == (tmp_path / "padded").read_bytes()[5:]


def test_what_a_save_may_write_is_limited_by_the_size_of_the_bytes(path, monkeypatch):
    monkeypatch.setattr("sdgraph.core.limits.MAX_EXPANDED_BYTES", 0)
    assert sdgraph.convert(path.read_bytes(), path) == [path]
    monkeypatch.setattr("sdgraph.core.limits.MAX_EXPANSION_RATIO", 0)
    with pytest.raises(sdgraph.UnsupportedError, match=f"{path.stat().st_size:,} stored bytes"):
        sdgraph.convert(path.read_bytes(), path)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (b"", "<bytes>: is empty"),
        (bytearray(), "<bytes>: is empty"),
        (io.BytesIO(), "<file>: is empty"),
        (io.StringIO("node {}"), "is open as text"),
        (b"\0" * 9, "<bytes>: is not in a format"),
        (b"version https://git-lfs\n", "Git LFS pointer"),
        (gzip.GzipFile(fileobj=io.BytesIO(gzip.compress(bytes(99))[:-9])), "cannot be read"),
        (onnx_files.model_of().graph, "expected a path, bytes, .* not GraphProto"),
        (None, "expected a path, bytes, .* not NoneType"),
    ],
)
def test_bad_input_is_refused(given, message):
    with pytest.raises(sdgraph.Error, match=message):
        sdgraph.open(given)


def test_a_file_that_cannot_be_read_is_refused(path):
    for mode, message in (("r", "is open as text"), ("ab", "is not open for reading")):
        with open(path, mode) as file, pytest.raises(sdgraph.Error, match=f"m.fb: {message}"):
            sdgraph.open(file)
    with pytest.raises(sdgraph.Error, match=r"m\.fb: is closed"):
        sdgraph.open(file)
    with memoryview(b"abc") as released:
        pass
    with pytest.raises(sdgraph.Error, match="memoryview cannot be read"):
        sdgraph.open(released)


def test_other_inputs_do_not_import_onnx(path):
    code = (
        "import sdgraph, sys; file = open(sys.argv[1], 'rb'); sdgraph.open(file); file.seek(0); "
        "sdgraph.open(file.read()); print({'onnx', 'google.protobuf'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True) == "set()\n"
