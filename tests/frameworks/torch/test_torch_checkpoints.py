"""PyTorch checkpoints, without torch. tests/real/test_torch_itself.py has them against it."""

import io
import json
import pickle
import sys
import zipfile

import ml_dtypes
import numpy as np
import pytest
from support.weight_cases import TRAINING, every_case, model_of, require_expected

import sdgraph
from sdgraph.encodings.pickle_reader import DICT, Instance, read_pickle
from sdgraph.frameworks.torch.pickling import _call, _global, _plain, _tuple

W = np.arange(6, dtype=np.float32).reshape(2, 3)
pytestmark = pytest.mark.filterwarnings("ignore:.*(torch.load refuses|own class and attributes)")


def archive(opcodes, **members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as file:
        file.writestr("m/data.pkl", b"\x80\x02" + opcodes + b".")
        for name, data in {"data/0": W.tobytes(), **members}.items():
            file.writestr(f"m/{name}", data)
    return stream.getvalue()


def view(offset=0, shape=(2, 3), strides=(3, 1), key="0"):
    storage = _tuple(
        [_plain("storage"), _global("torch.FloatStorage"), *map(_plain, (key, "cuda:0", 6))]
    )
    layout = (_tuple(map(_plain, numbers)) for numbers in (shape, strides))
    return _call("torch._utils._rebuild_tensor", storage + b"Q", _plain(offset), *layout)


@every_case("torch")
def test_a_real_file_has_its_tensors(case, tmp_path):
    sdgraph.convert(model_of(case), tmp_path / "m.fb")
    sdgraph.convert(tmp_path / "m.fb", tmp_path / "m.pt")
    for model in (model_of(case), tmp_path / "m.fb", tmp_path / "m.pt"):
        # numpy's arrays are written as tensors.
        require_expected(
            case, sdgraph.open(model), model.parent != tmp_path or model.suffix == ".fb"
        )
        assert sdgraph.check(model) == []


@pytest.mark.parametrize("protocol", range(6))
def test_every_protocol_gives_the_plain_values(protocol):
    values = [None, True, -1, 300, 70_000, -(2**70), 0.5, "名\n", (), (1,), (1, 2, 3, 4), [[]]]
    found = read_pickle(pickle.dumps([values, {"a": values}], protocol)).value
    assert found[0] == values and found[1].pairs[1] is found[0]
    assert isinstance(found[1], Instance) and found[1].name == DICT


def test_nothing_that_a_pickle_names_is_called_or_imported(tmp_path):
    marker = tmp_path / "marker"
    effects = _call("os.mkdir", _plain(str(marker))), _call("this.s"), _call("a.Model", view())
    (tmp_path / "m.pt").write_bytes(archive(_tuple(effects)))
    np.testing.assert_array_equal(sdgraph.open(tmp_path / "m.pt").tensors["2.0"], W)
    (note,) = sdgraph.check(tmp_path / "m.pt", warnings=True)
    assert note.severity == "note" and "would call 'a.Model', 'os.mkdir', 'this.s'" in note.message
    with pytest.warns(UserWarning, match="torch.load refuses such an object"):
        sdgraph.convert(tmp_path / "m.pt", tmp_path / "clean.pt")
    assert b"mkdir" not in (tmp_path / "clean.pt").read_bytes()
    assert not marker.exists() and "this" not in sys.modules


def test_nesting_and_values_survive(tmp_path):
    graph = sdgraph.open(TRAINING)
    assert list(graph.tensors) == ["model.w", "model.tied", "model.column", "state.0.0"]
    assert (
        graph.tensors["model.column"].tolist() == [1, 4]
        and not graph.tensors["model.w"].flags.owndata
    )
    sdgraph.convert(TRAINING, tmp_path / "m.fb")
    sdgraph.convert(tmp_path / "m.fb", tmp_path / "m.pt")
    assert sdgraph.diff(TRAINING, tmp_path / "m.pt") == []
    again = sdgraph.open(tmp_path / "m.pt").tensors
    assert (
        np.shares_memory(again["model.w"], again["model.tied"])
        and again["model.w"].ctypes.data % 64 == 0
    )
    with pytest.warns(
        UserWarning, match="no place for a checkpoint's other values; 'epoch', 'args.lr'"
    ):
        sdgraph.convert(TRAINING, tmp_path / "m.safetensors")


def test_diff_sees_another_epoch():
    first, second = (archive(b"}" + _plain("epoch") + _plain(n) + b"s") for n in (1, 2))
    (found,) = sdgraph.diff(first, second)
    assert "epoch" in found.detail


def test_tensors_can_be_added_and_dropped(tmp_path):
    graph = sdgraph.open(TRAINING)
    tensors = {"model.w": W + 1, "new": W.astype(ml_dtypes.bfloat16), "wide": W.astype(np.uint16)}
    sdgraph.save(graph.replace(tensors=tensors), tmp_path / "m.pt")
    assert sdgraph.diff(tensors, tmp_path / "m.pt") == []
    with pytest.raises(sdgraph.UnsupportedError, match="torch has no dtype"):
        sdgraph.save({"text": np.array(["a"], object)}, tmp_path / "m.pt")


def test_shards_open_by_their_index_or_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("sdgraph.encodings.shard_index.SHARD_BYTES", 30)
    for _ in range(2):
        index, *shards = sdgraph.save({"a": W, "b": -W}, tmp_path / "pytorch_model.bin.index.json")
    assert len(shards) == 2 and set(tmp_path.iterdir()) == {index, *shards}
    assert list(json.loads(index.read_text())["weight_map"]) == ["a", "b"]
    (tmp_path / "training_args.bin").write_bytes(archive(b"N"))
    (tmp_path / "openvino_model.bin").write_bytes(bytes(9))
    assert (
        sdgraph.open(tmp_path).format == "torch" and sdgraph.diff(tmp_path, {"a": W, "b": -W}) == []
    )
    sdgraph.save({"a": W}, tmp_path / "model.safetensors")
    with pytest.raises(
        sdgraph.Error, match=r"several models; .*index\.json', 'model\.safetensors'"
    ):
        sdgraph.open(tmp_path)
    assert list(sdgraph.open(tmp_path, format="safetensors").tensors) == ["a"]


def test_a_snapshot_opens_through_the_links_of_its_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("sdgraph.encodings.shard_index.SHARD_BYTES", 30)
    for name in ("blobs", "snapshot"):
        (tmp_path / name).mkdir()
    paths = sdgraph.save({"a": W, "b": -W}, tmp_path / "snapshot/model.safetensors.index.json")
    for number, path in enumerate(paths):
        path.rename(tmp_path / "blobs" / str(number))
        path.symlink_to(f"../blobs/{number}")
    assert sdgraph.diff(tmp_path / "snapshot", {"a": W, "b": -W}) == []


def test_the_byte_order_is_honoured():
    data = archive(view(), **{"byteorder": "big", "data/0": W.astype(">f").tobytes()})
    assert sdgraph.diff(data, {"tensor": W}) == []


def test_a_changed_weight_is_found(tmp_path):
    for opcodes in (view(), view(1, (2,), (3,))):
        data = archive(opcodes).replace(W.tobytes(), (W + 1).tobytes())
        with pytest.raises(sdgraph.FormatError, match="do not match their checksum"):
            sdgraph.convert(data, tmp_path / "m.fb")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (archive(view(1)), "reaches past the 24 bytes"),
        (archive(view(strides=(-3, 1))), "strides do not fit"),
        (archive(view(key="1")), "storage '1' is not in the file"),
        (archive(b"X\xff\0\0\0"), "pickle is cut short"),
        (archive(b"h\x05N"), "pickle is damaged"),
        (archive(view())[:-30], "damaged or cut short"),
        (archive(b"]" * 200 + b"a" * 199), "the nesting of a pickle"),
        (archive(b"N" + b"2\x86" * 60), "with shared objects unfolded"),
        (archive(b"\x82\x01"), "the opcode EXT1"),
        (archive(b"N", **{"constants.pkl": b""}), "is a TorchScript archive"),
        (pickle.dumps({"a": 1}), "is a plain pickle"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named(data, message):
    with pytest.raises(sdgraph.Error, match=message):
        sdgraph.open(data)


@pytest.mark.filterwarnings("ignore:.*other values")
def test_a_cycle_and_a_huge_expansion_open(tmp_path):
    graph = sdgraph.open(archive(b"]q\x00(h\x00" + view(0, (1 << 20, 1 << 20), (0, 0)) + b"e"))
    assert graph.tensors["1"][-1, -1] == 0
    with pytest.raises(sdgraph.UnsupportedError, match="expanded size"):
        sdgraph.save(graph, tmp_path / "m.safetensors")


def test_save_takes_an_array_that_has_only_dlpack(tmp_path):
    class Foreign:
        __dlpack__, __dlpack_device__ = W.__dlpack__, W.__dlpack_device__

    sdgraph.save({"w": Foreign()}, tmp_path / "m.fb")
    assert sdgraph.diff({"w": W}, tmp_path / "m.fb") == []
