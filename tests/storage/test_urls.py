"""Models at URLs, on a server of the tests' own."""

import pickle
import sys
from urllib.parse import quote

import fsspec
import numpy as np
import pytest
from support import onnx_files
from support.mutation import laid_out
from support.specimens import MAKERS, specimens
from support.web_server import serving

import sdgraph

ARRAYS = {f"w{n:03}": np.full(10_000, n, np.float32) for n in range(200)}
WEIGHT_FILES = pytest.mark.parametrize(
    "name", ["m.fb", "m.safetensors", "m.pt", "m.gguf", "m.index"]
)


@pytest.fixture
def server(tmp_path):
    (tmp_path / "site").mkdir()
    with serving(tmp_path / "site") as server:
        yield server


def published(server, name, arrays=ARRAYS):
    sdgraph.save(arrays, server.folder / name)
    return f"{server.url}/{name}"


@pytest.mark.filterwarnings("ignore:.*no node reads its tensor")
@pytest.mark.parametrize("kind", MAKERS)
def test_every_format_is_read(server, tmp_path, kind):
    path = laid_out(specimens(kind, tmp_path)[0], server.folder / "ü 1")
    url = f"{server.url}/{quote(f'ü 1/{path.name}')}?download=true"
    sdgraph.convert(
        url,
        tmp_path / "m.fb",
        params=url.replace("symbol.json", "0000.params") if kind == "mxnet" else None,
    )
    assert sdgraph.diff(tmp_path / "m.fb", path) == []


def test_weights_that_could_have_any_epoch_are_asked_for(server, tmp_path):
    path = laid_out(specimens("mxnet", tmp_path)[0], server.folder / "m")
    with pytest.warns(UserWarning, match="give their URL with --params"):
        assert not sdgraph.open(f"{server.url}/m/{path.name}").tensors


def test_a_saved_model_keeps_its_usual_files(server, tmp_path):
    path = laid_out(specimens("savedmodel", tmp_path)[0], server.folder / "m")
    (path.parent / "keras_metadata.pb").write_bytes(b"\x0a\x00")
    sdgraph.convert(f"{server.url}/m/{path.name}", tmp_path / "back", to_format="savedmodel")
    assert (tmp_path / "back/keras_metadata.pb").read_bytes() == b"\x0a\x00"


@WEIGHT_FILES
def test_one_weight_costs_little(server, name):
    graph = sdgraph.open(published(server, name))
    np.testing.assert_array_equal(graph.tensors["w123"], ARRAYS["w123"])
    assert len(server.requests) <= 10 and sum(size for _, size in server.requests) < 500_000


@WEIGHT_FILES
def test_neighbours_are_merged(server, tmp_path, name):
    steps = []
    sdgraph.convert(
        published(server, name), tmp_path / "m.npz", progress=lambda *step: steps.append(step)
    )
    assert sdgraph.diff(ARRAYS, tmp_path / "m.npz") == [] and len(steps) > 10
    assert len(server.requests) < 25 and sum(size for _, size in server.requests) < 9_000_000


def test_a_large_file_that_is_parsed_whole_is_spooled(server, monkeypatch):
    monkeypatch.setattr("sdgraph.storage.remote_file._KEPT_BYTES", 100_000)
    monkeypatch.setattr("sdgraph.storage.remote_file._MOST_FETCH", 90_000)
    assert [
        found.kind for found in sdgraph.diff(published(server, "m.pb"), server.folder / "m.pb")
    ] == []


def test_every_command_takes_a_url(server, cli):
    url = published(server, "m.safetensors", {"w": np.ones(3)})
    for words in (["info"], ["tensors", "--stats"], ["nodes"], ["check"], ["diff", url]):
        assert cli(*words, url).exit_code == 0
    assert pickle.loads(pickle.dumps(sdgraph.open(url))).tensors["w"].tolist() == [1, 1, 1]


@pytest.mark.parametrize("fault", ["no ranges", "no version"])
def test_a_server_that_cannot_be_read_by_ranges_is_read_whole(server, fault):
    server.fault, url = fault, published(server, "m.safetensors")
    with pytest.warns(UserWarning, match="all of the file is downloaded"):
        graph = sdgraph.open(url)
    published(server, "m.safetensors", {name: -array for name, array in ARRAYS.items()})
    assert sdgraph.diff(graph, ARRAYS) == []


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (None, "has changed on the server"),
        ("no ranges", "did not send the range"),
        ("other range", "did not send the range"),
        ("short", "bytes, where .* were asked for"),
        ("cut", "cannot be read"),
    ],
)
def test_a_later_fault_never_gives_wrong_bytes(server, tmp_path, fault, message):
    graph = sdgraph.open(published(server, "m.safetensors"))
    server.fault = fault
    if not fault:
        published(server, "m.safetensors", {name: -array for name, array in ARRAYS.items()})
    with pytest.raises(sdgraph.Error, match=message):
        sdgraph.save(graph, tmp_path / "m.fb")
    assert not (tmp_path / "m.fb").exists()


def test_a_download_that_is_cut_off_is_refused(server):
    server.fault, url = "cut", published(server, "m.safetensors")
    with pytest.raises(sdgraph.Error, match="cannot be read"):
        sdgraph.open(url)


@pytest.mark.parametrize("name", ["../data", "/data", "%2e%2e/data", "data?x", "a://b/data"])
def test_a_side_file_stays_under_the_models_folder(server, name):
    (server.folder / "in").mkdir()
    for folder in (server.folder, server.folder / "in"):
        (folder / "data").write_bytes(bytes(8))
    model = onnx_files.model_of(initializers=[onnx_files.external("t", name, offset=0, length=8)])
    (server.folder / "in/m.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(sdgraph.FormatError, match=r"outside the model's folder|does not exist"):
        sdgraph.open(f"{server.url}/in/m.onnx")
    assert all(path.startswith("in/") for path, _ in server.requests)


def test_another_file_system_has_folders_and_is_asked_for_changes(tmp_path):
    system, folder = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    data = sdgraph.save(ARRAYS, tmp_path / "m.safetensors")[0].read_bytes()
    system.pipe(f"{folder}/model.safetensors", data)
    graph = sdgraph.open(folder)
    assert graph.tensors["w100"][0] == 100
    system.pipe(f"{folder}/model.safetensors", data[:-1] + b"x")
    with pytest.raises(sdgraph.Error, match="has changed"):
        graph.tensors["w199"]
    assert sdgraph.diff((tmp_path / "m.safetensors").as_uri(), ARRAYS) == []


def test_what_cannot_be_done_is_said(server, monkeypatch):
    url = published(server, "m.fb")
    with pytest.raises(sdgraph.Error, match=r"no\.fb: does not exist"):
        sdgraph.open(f"{server.url}/no.fb")
    with pytest.raises(sdgraph.Error, match="writes only local files"):
        sdgraph.save(ARRAYS, url)
    with pytest.raises(sdgraph.Error, match="only a local file can be opened as writable"):
        sdgraph.open(url, writable=True)
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with pytest.raises(sdgraph.UnsupportedError, match=r"pip install 'sdgraph-toolkit\[remote\]'"):
        sdgraph.open(url)
