"""Models of several files: what they hold on to, and what is said when a file is not there."""

import gc
import json
import os
import pickle
import resource
import sys
import zipfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import pytest
from safetensors.numpy import save_file
from support import onnx_files
from support.compare import is_view
from support.specimens import specimens

import sdgraph

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n"
SEVERAL_FILES = ["onnx", "safetensors", "smaug", "mxnet", "nnvm"]


def model_files(kind, folder):
    """The paths of a specimen of that format, with a side file if it can have one."""
    files = max(specimens(kind, folder), key=len)
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return [folder / name for name in files]


@contextmanager
def without_the_collector():
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@contextmanager
def few_descriptors():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (max(map(int, os.listdir("/dev/fd"))) + 20, limits[1])
    )
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.filterwarnings("ignore:.*no node reads its tensor")
@pytest.mark.parametrize("kind", [*SEVERAL_FILES, "tensorflow", "npz", "fb", "samediff"])
def test_a_closed_graph_holds_no_descriptor_and_no_mapping(tmp_path, kind):
    paths, graphs = model_files(kind, tmp_path), []
    with without_the_collector():
        before = os.listdir("/dev/fd")
        for _ in range(2):
            with sdgraph.open(paths[0]) as graph:
                graphs.append(graph)
                assert dict(graph.tensors) or list(graph.nodes)
                assert len(os.listdir("/dev/fd")) <= len(before) + 1
                sdgraph.save(graph, tmp_path / "copy.fb")
                sdgraph.save(graph, tmp_path / f"copy {paths[0].name}")
        assert os.listdir("/dev/fd") == before
        mappings = Path("/proc/self/maps").read_text()
    assert [path for path in paths if str(path) in mappings] == []


@pytest.mark.parametrize("writable", [False, True])
@pytest.mark.parametrize("name", ["m.onnx", "m.safetensors.index.json"])
def test_all_arrays_of_a_model_of_many_files_can_be_held(tmp_path, name, writable):
    names = [f"t{n}" for n in range(200)]
    for number, key in enumerate(names):
        array = np.float32([number, 0])
        array.tofile(tmp_path / key) if name == "m.onnx" else save_file(
            {key: array}, tmp_path / key
        )
    model = onnx_files.model_of(initializers=[onnx_files.external(key, key) for key in names])
    index = json.dumps({"weight_map": {key: key for key in names}}).encode()
    (tmp_path / name).write_bytes(model.SerializeToString() if name == "m.onnx" else index)
    with few_descriptors():
        arrays = list(sdgraph.open(tmp_path / name, writable=writable).tensors.values())
        sdgraph.convert(tmp_path / name, tmp_path / name)
    assert [array[0] for array in arrays] == list(range(200))
    assert all(map(is_view, arrays))


@pytest.mark.parametrize("kind", SEVERAL_FILES)
def test_a_pointer_in_place_of_a_side_file_is_named(tmp_path, kind):
    model, side_file = model_files(kind, tmp_path)
    side_file.write_bytes(POINTER)
    cause = f"{side_file}: is a Git LFS pointer; fetch the file itself with `git lfs pull`"
    with pytest.raises(sdgraph.FormatError, match=cause):
        sdgraph.open(model)
    assert "Git LFS pointer" in sdgraph.check(model)[0].message


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: None, "w.bin does not exist; download or copy it beside the model"),
        (lambda path: path.symlink_to("../blobs/gone"), "w.bin does not exist"),
        (lambda path: path.write_bytes(POINTER), "w.bin: is a Git LFS pointer"),
    ],
    ids=["missing", "broken link", "pointer"],
)
def test_an_onnx_model_without_its_data_is_inspected_but_not_used(cli, tmp_path, damage, cause):
    path = tmp_path / "m.onnx"
    onnx.save(onnx_files.adder(1000), path, save_as_external_data=True, location="w.bin")
    listings = [("info", path), ("info", path, "--json"), ("tensors", path), ("nodes", path)]
    whole = [cli(*words).stdout for words in listings]
    (tmp_path / "w.bin").unlink()
    damage(tmp_path / "w.bin")
    for words, expected in zip(listings, whole, strict=True):
        result = cli(*words)
        assert (result.exit_code, result.stdout) == (0, expected)
        assert result.stderr.startswith(f"warning: {path}: tensor 'w': ")
        assert cause in result.stderr
    for words in (
        ["convert", path, tmp_path / "m.fb"],
        ["tensors", path, "--stats"],
        ["diff", path, path],
        ["check", path],
    ):
        result = cli(*words)
        assert (result.exit_code, cause in result.output) == (1, True)
    with pytest.raises(sdgraph.FormatError, match=cause) as raised:
        sdgraph.open(path)
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        (["metadata.json", "config.json", "model.weights.h5"], r"Keras archive.*model\.export"),
        (["configuration.json", "coefficients.bin", "updaterState.bin"], "DL4J network"),
        (["model.onnx", "README"], "holds no arrays; unpack it first"),
    ],
)
def test_an_archive_of_another_framework_is_named(tmp_path, members, cause):
    with zipfile.ZipFile(tmp_path / "m.zip", "w") as archive:
        for name in members:
            archive.writestr(name, "{}")
    with pytest.raises(sdgraph.UnsupportedError, match=rf"m\.zip: is a .*{cause}"):
        sdgraph.open(tmp_path / "m.zip")


def field(tag, data):
    return tag + bytes([len(data)]) + data


RELU = field(b"\x0a", b"x") + field(b"\x12", b"y") + field(b"\x1a", b"") + field(b"\x22", b"Relu")
FILL = field(b"\x12", b"w") + field(b"\x22", b"GivenTensorFill")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (field(b"\x0a", b"net") + field(b"\x12", RELU) + field(b"\x3a", b"x"), "Caffe2 net"),
        (field(b"\x12", FILL) * 2, "Caffe2 net"),
        (b'name: "net"\nop {\n  input: "x"\n  type: "Relu"\n}\n', "Caffe2 net"),
        (b'name: "net"\nlayer {\n  type: "ReLU"\n}\n', "Caffe model"),
        (field(b"\x0a", b"net") + field(b"\xa2\x06", RELU), "Caffe model"),
    ],
    ids=["predict", "init", "caffe2 text", "prototxt", "caffemodel"],
)
def test_a_file_of_another_framework_is_named(tmp_path, content, cause):
    (tmp_path / "m.pb").write_bytes(content)
    with pytest.raises(sdgraph.Error, match=rf"m\.pb: is a {cause}"):
        sdgraph.open(tmp_path / "m.pb")
    assert [cause in problem.message for problem in sdgraph.check(tmp_path / "m.pb")] == [True]


def test_a_saved_model_is_not_taken_for_caffe2(tmp_path):
    meta_graph = field(b"\x12", field(b"\x0a", b"node")) + field(b"\x22", field(b"\x0a", b"key"))
    (tmp_path / "saved_model.pb").write_bytes(b"\x08\x01" + field(b"\x12", meta_graph))
    with pytest.raises(sdgraph.FormatError, match="is not a valid MetaGraphDef"):
        sdgraph.open(tmp_path / "saved_model.pb")
