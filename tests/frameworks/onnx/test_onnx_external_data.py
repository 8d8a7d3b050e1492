"""External data: where it may lie, and how it is replaced."""

import hashlib
import os
import resource

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from support.compare import is_view
from support.onnx_files import adder, external, model_of, write

import sdgraph
from sdgraph.encodings.protobuf import messages as protobuf

PAIR = np.float32([1, 2]).tobytes()


def save_external(path, location="weights.bin", size=1000):
    onnx.save(adder(size), path, save_as_external_data=True, location=location)
    return path


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_external_data_is_a_view_and_stays_external(tmp_path):
    path = save_external(tmp_path / "m.onnx")
    assert is_view(sdgraph.open(path).tensors["w"])
    sdgraph.convert(path, tmp_path / "m.fb")
    written = sdgraph.convert(tmp_path / "m.fb", tmp_path / "back.onnx")
    assert [path.name for path in written] == ["back.onnx", "back.onnx.data"]
    assert onnx.load(written[0]) == onnx.load(path)
    onnx.checker.check_model(written[0])


def test_a_constant_may_be_external_with_no_offset_or_length(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/c bin").write_bytes(PAIR)
    node = helper.make_node("Constant", [], ["c"], value=external("", "sub/c bin"))
    graph = sdgraph.open(write(model_of([node]), tmp_path / "m.onnx"))
    assert graph.tensors["c"].tolist() == [1, 2]
    assert is_view(graph.tensors["c"])


@pytest.mark.parametrize("by_bare_name", [False, True])
@pytest.mark.parametrize("way", ["parent", "absolute", "link", "folder link", "sibling prefix"])
def test_data_outside_the_folder_is_not_read(tmp_path, monkeypatch, way, by_bare_name):
    folder, outside = tmp_path / "model", tmp_path / "outside.bin"
    folder.mkdir()
    (tmp_path / "model2").mkdir()
    for path in (outside, tmp_path / "model2/w.bin"):
        path.write_bytes(PAIR)
    (folder / "link.bin").symlink_to(outside)
    (folder / "up").symlink_to(tmp_path)
    (folder / "next.bin").symlink_to("../model2/w.bin")
    location = {
        "parent": "../outside.bin",
        "absolute": outside,
        "link": "link.bin",
        "folder link": "up/outside.bin",
        "sibling prefix": "next.bin",
    }[way]
    path = write(model_of(initializers=[external("w", location)]), folder / "m.onnx")
    monkeypatch.chdir(folder)
    opened, real_open = [], os.open
    monkeypatch.setattr(os, "open", lambda name, *a: opened.append(name) or real_open(name, *a))
    with pytest.raises(sdgraph.FormatError, match=r"m\.onnx: tensor 'w': .* the model's folder"):
        sdgraph.open("m.onnx" if by_bare_name else path)
    assert [os.path.basename(name) for name in opened] == ["m.onnx"]


def test_a_download_cache_of_links_loads(tmp_path, monkeypatch):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots/x"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    (blobs / "b2").write_bytes(PAIR)
    write(model_of(initializers=[external("w", "m.onnx_data")]), blobs / "a1")
    (snapshot / "m.onnx").symlink_to("../../blobs/a1")
    (snapshot / "m.onnx_data").symlink_to("../../blobs/b2")
    monkeypatch.chdir(snapshot)
    for path in (snapshot / "m.onnx", "m.onnx"):
        assert sdgraph.open(path).tensors["w"].tolist() == [1, 2]
    with pytest.raises(sdgraph.Error, match="link into another folder"):
        sdgraph.convert("m.onnx", "m.onnx")


def test_a_link_to_a_model_finds_the_data_beside_the_model(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link.onnx").symlink_to(save_external(tmp_path / "real/m.onnx"))
    assert sdgraph.open(tmp_path / "link.onnx").tensors["w"][999] == 999


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"location": "gone.bin"}, "gone.bin does not exist"),
        ({"location": ""}, "not the name of a file"),
        ({"location": "."}, "leaves the model's folder|is a folder"),
        ({"offset": 4}, "lie outside the file"),
        ({"offset": -4}, "byte counts"),
        ({"length": 4}, "has 4 bytes, but float32 of shape 2 needs 8"),
    ],
)
def test_a_bad_reference_is_named(tmp_path, keys, message):
    (tmp_path / "w.bin").write_bytes(PAIR)
    model = model_of(initializers=[external("w", **{"location": "w.bin"} | keys)])
    with pytest.raises(sdgraph.FormatError, match=f"tensor 'w': .*({message})"):
        sdgraph.open(write(model, tmp_path / "m.onnx"))


def test_a_file_for_each_of_many_tensors(tmp_path):
    model = model_of(initializers=[external(f"t{n}", f"t{n}") for n in range(600)])
    for n in range(600):
        (tmp_path / f"t{n}").write_bytes(np.float32([n, 0]).tobytes())
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 200, limits[1]))
    try:
        graph = sdgraph.open(write(model, tmp_path / "m.onnx"))
        assert is_view(graph.tensors["t599"])
        sdgraph.save(graph, tmp_path / "m.fb")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert [a[0] for a in sdgraph.open(tmp_path / "m.fb").tensors.values()] == list(range(600))
    (tmp_path / "t598").write_bytes(bytes(12))
    with pytest.raises(sdgraph.Error, match=r"tensor 't598'.*has been replaced"):
        graph.tensors["t598"]


def test_weights_move_out_by_themselves_past_protobufs_limit(tmp_path, monkeypatch):
    model = adder(1000)
    model.graph.initializer.append(numpy_helper.from_array(np.int64([1]), "small"))
    graph = sdgraph.open(write(model, tmp_path / "m.onnx"))
    monkeypatch.setattr(protobuf, "MAX_MESSAGE_BYTES", model.ByteSize())
    assert len(sdgraph.save(graph, tmp_path / "fits.onnx")) == 1
    monkeypatch.setattr(protobuf, "MAX_MESSAGE_BYTES", model.ByteSize() - 1)
    path, _ = sdgraph.save(graph, tmp_path / "large.onnx")
    bare = onnx.load(path, load_external_data=False).graph.initializer
    assert [tensor.data_location for tensor in bare] == [1, 0]
    assert onnx.load(path).graph.initializer[0].raw_data == model.graph.initializer[0].raw_data


def test_replacing_takes_a_fresh_data_name_and_removes_the_old(tmp_path):
    path = save_external(tmp_path / "m.onnx", "m.onnx.data")
    path.chmod(0o600)
    old = sdgraph.open(path).tensors["w"]
    _, data = sdgraph.convert(path, path)
    assert names(tmp_path) == ["m.onnx", "m.onnx.2.data"]
    assert data.stat().st_mode & 0o777 == 0o600
    assert numpy_helper.to_array(onnx.load(path).graph.initializer[0]).tolist() == old.tolist()
    sdgraph.save({"w": old}, path)
    assert names(tmp_path) == ["m.onnx"]


def test_data_that_is_not_the_replaced_models_alone_is_left(tmp_path):
    path = save_external(tmp_path / "m.onnx")
    (tmp_path / "twin.onnx").write_bytes(path.read_bytes())
    sdgraph.convert(path, path)
    assert names(tmp_path) == ["m.onnx", "m.onnx.data", "twin.onnx", "weights.bin"]

    (tmp_path / "notes.txt").write_text("a file that a stranger's model points at")
    path = write(model_of(initializers=[external("w", "notes.txt")]), tmp_path / "theirs.onnx")
    sdgraph.convert(path, path)
    assert (tmp_path / "notes.txt").exists()


def test_new_data_never_takes_the_sources_file(tmp_path):
    path = save_external(tmp_path / "a.onnx", "b.onnx.data")
    before = (tmp_path / "b.onnx.data").read_bytes()
    assert sdgraph.convert(path, tmp_path / "b.onnx")[1].name == "b.onnx.2.data"
    with pytest.raises(sdgraph.Error, match="belongs to the source model"):
        sdgraph.convert(path, tmp_path / "b.onnx.data", to_format="fb")
    assert (tmp_path / "b.onnx.data").read_bytes() == before


def test_external_data_that_would_be_left_behind_is_refused(tmp_path):
    model = adder()
    model.training_info.add().algorithm.initializer.append(external("rate", "w.bin"))
    with pytest.raises(sdgraph.UnsupportedError, match="external data in training_info"):
        sdgraph.open(write(model, tmp_path / "m.onnx"))


@pytest.mark.parametrize("digested", [bytes(8) + PAIR, PAIR], ids=["file", "tensor"])
def test_external_data_is_held_against_its_checksum(tmp_path, digested):
    tensor = external("w", "w.bin", offset=8, checksum=hashlib.sha1(digested).hexdigest())
    path = write(model_of(initializers=[tensor]), tmp_path / "m.onnx")
    (tmp_path / "w.bin").write_bytes(bytes(8) + PAIR)
    (stored,) = sdgraph.convert(path, tmp_path / "m.fb")
    assert sdgraph.open(stored).tensors["w"].tolist() == [1, 2]
    (tmp_path / "w.bin").write_bytes(bytes(8) + PAIR[::-1])
    with pytest.raises(sdgraph.FormatError, match="tensor 'w': its bytes do not match"):
        sdgraph.convert(path, stored)
    assert "w.bin is damaged" in sdgraph.check(path)[0].message
