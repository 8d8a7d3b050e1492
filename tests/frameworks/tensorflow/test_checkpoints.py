"""Checkpoints, without TensorFlow. tests/real/test_saved_models.py has them against it."""

import hashlib
import pickle
import shutil

import cramjam
import ml_dtypes
import numpy as np
import pytest
from support.paths import ROOT
from support.saved_model_cases import case_named, every_case, files_in

import sdgraph
from sdgraph.encodings.crc32c import MaskedCrc
from sdgraph.encodings.protobuf.wire import varint
from sdgraph.encodings.sorted_table import MAGIC, read_table, table_bytes
from sdgraph.frameworks.tensorflow.checkpoint import slices
from sdgraph.frameworks.tensorflow.messages import pb
from sdgraph.storage.byte_source import Buffer

W, NAME = (f"{name}/.ATTRIBUTES/VARIABLE_VALUE" for name in ("w", "name"))
VALUES = np.arange(24, dtype=np.float32).reshape(4, 6)


@pytest.fixture
def index(tmp_path):
    """TensorFlow wrote it, with `w` in slices over several data files."""
    folder = tmp_path / "ü x.1"
    shutil.copytree(
        ROOT / "tests/data/version2/checkpoint", folder, ignore=lambda *_: ["stored.fb"]
    )
    return folder / "m.index"


def flip(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 1
    path.write_bytes(data)


@every_case()
def test_a_real_one_has_tensorflows_tensors(name):
    case = case_named(name)
    graph = sdgraph.open(case.path)
    for key, facts in case.facts["tensors"].items():
        array = graph.tensors[key]
        found = array.dtype.name, list(array.shape), hashlib.sha256(array.tobytes()).hexdigest()
        assert found == (facts["dtype"], facts["shape"], facts["sha256"])
    assert sdgraph.check(graph) == []


def test_it_opens_by_its_index_prefix_or_folder(index):
    for path in (index, index.with_suffix(""), index.parent):
        graph = sdgraph.open(path)
        assert (graph.format, graph.dialect) == ("checkpoint", None)
        np.testing.assert_array_equal(graph.tensors[W], VALUES, strict=True)
        assert graph.tensors[NAME][()] == "名"
    assert pickle.loads(pickle.dumps(graph)).tensors[W].tolist() == VALUES.tolist()
    for path in list(index.parent.iterdir()):
        path.rename(path.with_suffix(path.suffix.upper()))
    assert sdgraph.open(index.parent).tensors[W].tolist() == VALUES.tolist()


def test_a_folder_of_several_lists_them(index):
    sdgraph.convert(index, index.with_name("n.index"))
    with pytest.raises(sdgraph.Error, match=r"several models; name one of 'm\.index', 'n\.index'"):
        sdgraph.open(index.parent)


def test_new_tensors_are_aligned_views(tmp_path):
    arrays = {"a": np.ones(3, bool), "b": VALUES.T, "c": np.ones(3, ml_dtypes.int4), "": None}
    with pytest.raises(sdgraph.UnsupportedError, match="keeps such a name"):
        sdgraph.save(arrays | {"": VALUES}, tmp_path / "w.index")
    del arrays[""]
    sdgraph.save(arrays, tmp_path / "w.index")
    assert sdgraph.diff(arrays, tmp_path / "w.index") == []
    view = sdgraph.open(tmp_path / "w.index").tensors["b"]
    assert view.ctypes.data % 64 == 0 and not view.flags.owndata and not view.flags.writeable


def test_writes_to_a_writable_one_are_saved(tmp_path):
    sdgraph.save({"w": VALUES}, tmp_path / "w.index")
    graph = sdgraph.open(tmp_path / "w.index", writable=True)
    graph.tensors["w"][0, 0] = 7
    sdgraph.save(graph, tmp_path / "v.index")
    assert [sdgraph.open(tmp_path / name).tensors["w"][0, 0] for name in "wv"] == [0, 7]


def test_replacing_removes_only_the_old_data_files(index):
    other = index.with_name("m.data-00000-of-00009")
    other.write_text("not the model's")
    sdgraph.save({"w": VALUES}, index)
    assert set(files_in(index.parent)) == {"m.index", "m.data-00000-of-00001", other.name}


def test_a_weight_of_another_shape_loses_its_slices(index):
    graph = sdgraph.open(index)
    for new in (VALUES + 1, VALUES[1:]):
        sdgraph.save(graph.replace(tensors={**graph.tensors, W: new}), index.with_name("n.index"))
        np.testing.assert_array_equal(sdgraph.open(index.with_name("n.index")).tensors[W], new)


def test_other_formats_get_no_notes_on_objects(index, tmp_path):
    with pytest.warns(UserWarning, match="'_CHECKPOINTABLE_OBJECT_GRAPH' was left out"):
        sdgraph.convert(index, tmp_path / "w.npz")
    assert len(np.load(tmp_path / "w.npz")) == 3


def test_each_changed_byte_is_found(index, tmp_path):
    for path in index.parent.glob("m.data*"):
        for at in range(0, path.stat().st_size, 7):
            flip(path, at)
            (problem,) = sdgraph.check(index)
            assert "CRC does not match" in problem.message
            with pytest.raises(sdgraph.FormatError, match=r"tensor '.+': is damaged"):
                sdgraph.convert(index, tmp_path / "m.fb")
            flip(path, at)
    flip(index, 20)
    with pytest.raises(sdgraph.FormatError, match="block at 0 is damaged"):
        sdgraph.open(index)
    assert not (tmp_path / "m.fb").exists()


def test_a_missing_or_short_data_file_is_named(index):
    path = min(index.parent.glob("m.data*"))
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(sdgraph.FormatError, match=f"{path.name}.*lie outside the file"):
        sdgraph.open(index)
    path.unlink()
    with pytest.raises(sdgraph.FormatError, match=f"{path.name} does not exist"):
        sdgraph.open(index)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda entry: entry.slices.pop(), "overlap, or leave a gap"),
        (lambda entry: entry.slices[0].CopyFrom(entry.slices[-1]), "overlap, or leave a gap"),
        (lambda entry: setattr(entry.slices[0].extent[0], "start", 9), "outside its shape"),
        (lambda entry: setattr(entry, "dtype", 3), "another dtype"),
    ],
)
def test_slices_must_make_the_tensor(index, change, message):
    table = read_table(Buffer(index.read_bytes()))
    change(entry := pb.BundleEntryProto.FromString(table[W.encode()]))
    index.write_bytes(table_bytes((table | {W.encode(): entry.SerializeToString()}).items()))
    with pytest.raises(sdgraph.FormatError, match=message):
        sdgraph.open(index)


def test_sliced_rows_stream_in_order(monkeypatch):
    whole = np.arange(7 * 5, dtype=np.int16).reshape(1, 7, 5)
    boxes = [((0, 1), (0, 7), (0, 2)), ((0, 1), (3, 7), (2, 5)), ((0, 1), (0, 3), (2, 5))]
    source = sdgraph.core.tensors.ArrayTensor(whole)
    parts = tuple(slices.sliced(source, boxes))
    joined = slices.EncodedTensor(source.element, whole.shape, slices.Slices(boxes), parts)
    monkeypatch.setattr(slices, "CHUNK_BYTES", 20)
    assert b"".join(joined.chunks()) == whole.tobytes()


def test_a_compressed_block_is_read():
    def block(data, kind):
        return data + bytes([kind]) + MaskedCrc([data, bytes([kind])]).value.to_bytes(4, "little")

    restarts = bytes(4) + b"\1\0\0\0"
    packed = bytes(cramjam.snappy.compress_raw(b"\0\1\x7fk" + b"v" * 127 + restarts))
    listing = b"\0\1\2l\0" + varint(len(packed)) + restarts
    handles = b"\0\0" + varint(len(packed) + 5) + varint(len(listing))
    data = block(packed, 1) + block(listing, 0) + handles.ljust(40, b"\0") + MAGIC
    assert read_table(Buffer(data)) == {b"k": b"v" * 127}


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("m.ckpt", table_bytes([(b"", b"\n\0")]), "TensorFlow before 0.12"),
        ("m.index", table_bytes([(b"", b"\x08\x01\x10\x01")]), "big-endian"),
        ("m.index", table_bytes([(b"", b"\x08\x01")])[:-3], "cut short"),
        ("m.data-00000-of-00001", b"\xf0" * 9, r"open .*m\.index"),
        ("checkpoint", b'model_checkpoint_path: "m"', "open the .index file"),
    ],
)
def test_a_near_miss_is_explained(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(sdgraph.Error, match=message):
        sdgraph.open(tmp_path / name)
