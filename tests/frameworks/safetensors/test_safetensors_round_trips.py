import json
import struct

import ml_dtypes
import numpy as np
import pytest
import safetensors
from safetensors.numpy import load_file, save_file
from support.compare import bits, is_view, through
from support.graphs import varied_graph

import sdgraph
from sdgraph import Graph

ARRAYS = {
    **{
        name: np.arange(3).astype(name)
        for name in ["?", "u1", "i1", "u2", "i2", "f2", "u4", "i4", "f4", "c8", "u8", "i8", "f8"]
    },
    "brain": np.array([1.5, -2], ml_dtypes.bfloat16),
    "scalar": np.array(7, np.float32),
    "空": np.zeros((0, 2), np.float32),
}


def file_of(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def entry(start=0, stop=8, **fields):
    return {"dtype": "F32", "shape": [2], "data_offsets": [start, stop], **fields}


def test_the_real_packages_file_opens_as_views_and_comes_back_byte_for_byte(tmp_path):
    save_file(ARRAYS, tmp_path / "a.safetensors", {"format": "np"})
    graph = sdgraph.open(tmp_path / "a.safetensors")
    assert (graph.dialect, graph.metadata) == (None, {"format": "np"})
    assert {name: bits(a) for name, a in graph.tensors.items()} == {
        n: bits(a) for n, a in ARRAYS.items()
    }
    assert all(map(is_view, graph.tensors.values()))
    sdgraph.save(through(graph, tmp_path / "a.fb"), tmp_path / "b.SAFETENSORS")
    assert (tmp_path / "b.SAFETENSORS").read_bytes() == (tmp_path / "a.safetensors").read_bytes()


def test_the_real_package_reads_ours(tmp_path):
    small = {
        "F8_E4M3": "float8_e4m3fn",
        "F8_E5M2": "float8_e5m2",
        "F8_E8M0": "float8_e8m0fnu",
        "F4": "float4_e2m1fn",
        "F6_E2M3": "float6_e2m3fn",
    }
    arrays = ARRAYS | {
        code: np.array([1, 2, 4, 1], getattr(ml_dtypes, t)) for code, t in small.items()
    }
    (path,) = sdgraph.save(arrays, tmp_path / "a.safetensors")
    found = dict(safetensors.deserialize(path.read_bytes()))
    assert all(found[name]["data"] == array.tobytes() for name, array in ARRAYS.items())
    assert all((found[code]["dtype"], found[code]["shape"]) == (code, [4]) for code in small)
    assert found["F4"]["data"] == b"\x42\x26"
    back = sdgraph.open(path).tensors
    assert [(n, bits(a)) for n, a in back.items()] == [(n, bits(a)) for n, a in arrays.items()]
    assert all(array.flags.aligned for array in back.values())


def test_an_unpadded_header(tmp_path):
    header = json.dumps({"a": entry()}).encode()
    header += b" " * ((2 - len(header)) % 4)
    (tmp_path / "a").write_bytes(file_of(header, np.float32([1, 2]).tobytes()))
    array = sdgraph.open(tmp_path / "a").tensors["a"]
    assert (array.tolist(), array.ctypes.data % 4, is_view(array)) == ([1, 2], 2, True)
    (path,) = sdgraph.convert(tmp_path / "a", tmp_path / "b.safetensors")
    assert path.stat().st_size % 8 == 0
    assert load_file(path)["a"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (file_of({"a": entry()}, bytes(7)), "cut short.*tensor 'a'"),
        (file_of({"a": entry()}, bytes(9)), "1 bytes after its last tensor"),
        (file_of({"a": entry()})[:20], "cut short"),
        (struct.pack("<Q", 1 << 39) + b"{}", "cut short"),
        (file_of({"a": entry(4, 12)}, bytes(12)), "tensor 'a': has a gap"),
        (file_of({"a": entry(), "b": entry(4, 12)}, bytes(12)), "tensor 'b': overlaps"),
        (file_of({"a": entry(8, 0)}, bytes(8)), "not a range"),
        (file_of({"a": entry(shape=[3])}, bytes(8)), "tensor 'a': has 8 bytes"),
        (file_of({"a": entry(shape=[2.0])}, bytes(8)), "tensor 'a': needs a dtype"),
        (file_of({"a": entry(shape=[-1, -2])}, bytes(8)), "negative"),
        (file_of({"a": entry(dtype="F33")}, bytes(8)), "dtype 'F33'"),
        (file_of({"a": []}), "tensor 'a': needs a dtype"),
        (file_of({"__metadata__": {"k": 1}}), "strings to strings"),
        (file_of(b'{"a":1,"a":2}'), "key 'a' twice"),
        (file_of(b'{"\xff":1}'), "not valid JSON"),
        (file_of(b'{"a":' + b"[" * 100_000), "not valid JSON"),
    ],
    ids=lambda case: case if isinstance(case, str) else "",
)
def test_a_bad_file_is_refused(tmp_path, data, message):
    (tmp_path / "a.safetensors").write_bytes(data)
    with pytest.raises(sdgraph.Error, match=rf"a\.safetensors: .*{message}"):
        sdgraph.open(tmp_path / "a.safetensors")


@pytest.mark.parametrize(
    ("name", "array"),
    [
        ("text", np.array(["a"])),
        ("wide", np.complex128(1)),
        ("odd", np.zeros(3, ml_dtypes.float4_e2m1fn)),
        ("__metadata__", 1),
    ],
)
def test_what_it_cannot_hold_is_refused(tmp_path, name, array):
    with pytest.raises(sdgraph.UnsupportedError, match=f"tensor '{name}': safetensors"):
        sdgraph.save({name: array}, tmp_path / "a.safetensors")
    assert list(tmp_path.iterdir()) == []


def test_a_graphs_weights_are_exported_with_a_warning(tmp_path):
    graph = varied_graph().replace(tensors={"w": np.ones(2)})
    with pytest.warns(UserWarning, match=r"only weights; the nodes \(4\) were left out"):
        (path,) = sdgraph.save(graph, tmp_path / "a.safetensors")
    assert sorted(load_file(path)) == ["loop/body/bias", "twice/bias", "w"]


@pytest.fixture
def index(tmp_path):
    save_file(
        {"b": np.float32([2]), "a": np.float32([1])}, tmp_path / "one.safetensors", {"k": "v"}
    )
    save_file({"c": np.int8([3])}, tmp_path / "two.safetensors", {"k": "v"})

    def write(**changes):
        shards = {"c": "two.safetensors", "a": "one.safetensors", "b": "one.safetensors"} | changes
        text = json.dumps({"metadata": {"total_size": 9}, "weight_map": shards}, indent=1)
        path = tmp_path / "model.safetensors.index.json"
        path.write_text(text, encoding="utf-8-sig", newline="\r\n")
        return path

    return write


def test_shards_open_through_their_index(index):
    graph = sdgraph.open(index())
    assert [(name, array.item()) for name, array in graph.tensors.items()] == [
        ("c", 3),
        ("a", 1),
        ("b", 2),
    ]
    assert all(map(is_view, graph.tensors.values()))
    assert graph.metadata == {"k": "v"}


@pytest.mark.parametrize(
    ("shard", "message"),
    [
        ("two.safetensors", "is not in"),
        ("gone", "does not exist"),
        ("../one.safetensors", "outside"),
    ],
)
def test_an_index_that_is_wrong_names_the_tensor(index, shard, message):
    with pytest.raises(sdgraph.FormatError, match=f"tensor 'a': .*{message}"):
        sdgraph.open(index(a=shard))


def test_shards_are_written_and_replace_the_old_ones(index, tmp_path, monkeypatch):
    monkeypatch.setattr("sdgraph.encodings.shard_index.SHARD_BYTES", 5)
    path, *shards = sdgraph.convert(index(), index())
    assert sorted(tmp_path.iterdir()) == sorted([path, *shards])
    assert [shard.name for shard in shards] == [
        f"model-0000{n}-of-00002.safetensors" for n in (1, 2)
    ]
    written = json.loads(path.read_text())
    assert written["metadata"] == {"total_size": 9}
    values = {
        name: load_file(tmp_path / shard)[name].item()
        for name, shard in written["weight_map"].items()
    }
    assert values == {"a": 1, "b": 2, "c": 3}
    assert len(sdgraph.save(Graph(tensors={"d": 4}), path)) == len(list(tmp_path.iterdir())) == 2


def with_own_keys(path):
    index = json.loads(path.read_text("utf-8-sig"))
    own = {
        "total_parameters": 12,
        "name": "名",
        "layers": 2,
        "quant": {"bits": [4, None]},
        "k": "v",
    }
    index |= {"metadata": own | index["metadata"], "version": 1.5}
    path.write_text(json.dumps(index))
    return index


@pytest.mark.parametrize("way", ["stored.fb", "other.safetensors.index.json"])
def test_an_index_keeps_its_own_keys_with_their_types(index, tmp_path, way):
    path = index()
    expected = with_own_keys(path)
    sdgraph.convert(path, tmp_path / way)
    back, shard = sdgraph.convert(tmp_path / way, tmp_path / "back.safetensors.index.json")
    assert json.loads(back.read_text()) == expected | {
        "weight_map": dict.fromkeys("cab", shard.name)
    }
    assert sdgraph.open(shard).metadata == {"k": "v"}


def test_an_index_follows_the_edits_of_its_graph(index, tmp_path):
    path = index()
    with_own_keys(path)
    graph = sdgraph.open(path)
    metadata = {"layers": "3", "quant": graph.metadata["quant"], "new": "key"}
    edited = graph.replace(tensors={"a": np.zeros(5, np.int16)}, metadata=metadata)
    sdgraph.save(edited, path)
    assert sdgraph.open(path).metadata == metadata
    assert json.loads(path.read_text())["metadata"] == {
        "total_parameters": 5,
        "layers": "3",
        "quant": {"bits": [4, None]},
        "total_size": 10,
    }
    with pytest.warns(UserWarning, match="no index; its key 'version' was left out"):
        sdgraph.save(edited, tmp_path / "single.safetensors")
