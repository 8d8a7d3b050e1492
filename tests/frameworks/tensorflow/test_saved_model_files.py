"""Opening, storing and writing SavedModels, without TensorFlow."""

import json
import os
import pickle
import shutil

import numpy as np
import pytest
from support.saved_model_cases import COUNTER, PARTITIONED, case_named, every_case, files_in

import sdgraph
from sdgraph.frameworks.tensorflow.messages import pb
from sdgraph.storage import folder_output

W = "w/.ATTRIBUTES/VARIABLE_VALUE"


@pytest.fixture
def model(tmp_path):
    return shutil.copytree(COUNTER, tmp_path / "modèle 1")


def contents(folder):
    """The files, with the graph as a message, since the order of its maps is free."""
    files = files_in(folder)
    if "saved_model.pb" in files:
        files["saved_model.pb"] = pb.SavedModel.FromString(files["saved_model.pb"])
    return files


def edit_graph(folder, change):
    message = contents(folder)["saved_model.pb"]
    change(message.meta_graphs[0])
    (folder / "saved_model.pb").write_bytes(message.SerializeToString())


def with_weight(graph, array):
    return graph.replace(tensors={**graph.tensors, W: array})


@every_case()
def test_a_real_one_comes_back(name, tmp_path):
    path = case_named(name).path
    sdgraph.convert(path, tmp_path / "m.fb")
    (tmp_path / "back").mkdir()
    back, kind = (
        (tmp_path / "back", "savedmodel")
        if path.is_dir()
        else (tmp_path / "back" / path.name, None)
    )
    sdgraph.convert(tmp_path / "m.fb", back, to_format=kind)
    assert sdgraph.diff(path, back) == []
    before, after = contents(path if path.is_dir() else path.parent), contents(tmp_path / "back")
    assert before.keys() == after.keys() or not path.is_dir()
    # Its index is compressed.
    spelled_otherwise = {"saved_model.pbtxt", *["variables/variables.index"] * ("two_tf2" in name)}
    assert [file for file in after.keys() - spelled_otherwise if before[file] != after[file]] == []


def test_it_opens_as_its_default_signature(model):
    for path in (model, model / "saved_model.pb", f"{model}/"):
        graph = sdgraph.open(path)
        assert (graph.format, graph.dialect) == ("savedmodel", "tensorflow")
        assert graph.inputs == ("serving_default_x:0",)
        assert graph.tensors[W].tolist() == [[0, 1], [2, 3], [4, 5]]
    other = pickle.loads(pickle.dumps(sdgraph.open(model, signature="look_up")))
    assert other.inputs == ("look_up_ids:0",)
    with pytest.raises(
        sdgraph.Error, match="no signature 'nope'; it has 'look_up', 'serving_default'"
    ):
        sdgraph.open(model, signature="nope")


def test_info_lists_the_signatures_of_all_meta_graphs(cli):
    found = json.loads(cli("info", PARTITIONED, "--json").stdout)
    assert list(found["signatures"]) == ["predict", "train/twice"]
    twice = found["signatures"]["train/twice"]
    assert twice["inputs"] == {"x": {"name": "input:0", "dtype": "float32", "shape": [None, 3]}}
    assert (twice["tags"], twice["method"]) == (["train"], "tensorflow/serving/predict")


def test_choosing_another_meta_graph_loses_nothing(tmp_path):
    sdgraph.convert(PARTITIONED, tmp_path / "m.fb", signature="train/twice")
    assert (tmp_path / "m.fb").read_bytes()[8] == 2
    with pytest.warns(UserWarning, match="all were written as they were"):
        sdgraph.convert(tmp_path / "m.fb", tmp_path / "a", to_format="savedmodel")
    sdgraph.convert(PARTITIONED, tmp_path / "b", to_format="savedmodel")
    assert files_in(tmp_path / "a") == files_in(tmp_path / "b")


def test_other_files_are_carried_while_they_are_small(model, tmp_path, monkeypatch):
    for name in ("assets.extra/warm up", "notes/名.md", ".git/config"):
        (model / name).parent.mkdir()
        (model / name).write_text(name)
    sdgraph.convert(model, tmp_path / "m.fb")
    sdgraph.convert(tmp_path / "m.fb", tmp_path / "back", to_format="savedmodel")
    assert contents(model).keys() - contents(tmp_path / "back").keys() == {".git/config"}
    (model / "notes/名.md").write_text("another")
    (found,) = sdgraph.diff(model, tmp_path / "back")
    assert "notes/名.md" in found.detail
    monkeypatch.setattr(sdgraph.core.limits, "MAX_OTHER_BYTES", 3)
    with pytest.warns(UserWarning, match="'notes/名.md' will not be kept"):
        sdgraph.open(model)


def test_a_result_in_its_folder_can_be_replaced(model):
    for _ in range(2):
        assert sdgraph.convert(model, model / "m.fb") == [model / "m.fb"]
    assert sdgraph.diff(model, model / "m.fb") == []
    with pytest.raises(sdgraph.Error, match="belongs to the source model"):
        sdgraph.convert(model, model / "variables/variables.index")


def test_a_download_cache_of_links_opens(tmp_path):
    (tmp_path / "blobs").mkdir()
    for number, (name, data) in enumerate(files_in(COUNTER).items()):
        (blob := tmp_path / "blobs" / str(number)).write_bytes(data)
        (link := tmp_path / "snapshot" / name).parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(blob)
    assert sdgraph.diff(tmp_path / "snapshot", COUNTER) == []


def test_an_edit_drops_the_fingerprint_also_through_fb(model, tmp_path):
    graph = sdgraph.open(model)
    constant = next(name for name in graph.tensors if graph.values[name].dtype_name == "int64")
    edits = (
        with_weight(graph, graph.tensors[W] + 1),
        graph.replace(tensors={**graph.tensors, constant: np.int64(-5)}),
    )
    for edited in edits:
        sdgraph.save(edited, tmp_path / "m.fb")
        sdgraph.convert(tmp_path / "m.fb", model, to_format="savedmodel")
        assert contents(model).keys() == contents(COUNTER).keys() - {"fingerprint.pb"}
        assert sdgraph.diff(edited, model) == []


def test_an_edit_that_tensorflow_could_not_load_is_refused(model):
    graph, before = sdgraph.open(model), files_in(model)
    without = {name: array for name, array in graph.tensors.items() if name != W}
    for edited, message in (
        (with_weight(graph, np.zeros(2)), "but the graph restores it as float32"),
        (graph.replace(tensors=without), "which TensorFlow would restore"),
        (
            graph.replace(nodes=[n for n in graph.nodes if n.name != "look_up_ids"]),
            "'look_up' names",
        ),
    ):
        with pytest.raises(sdgraph.UnsupportedError, match=message):
            sdgraph.save(edited, model, format="savedmodel")
    assert files_in(model) == before and os.listdir(model.parent) == [model.name]


def test_replacing_keeps_all_that_is_not_the_old_model(model):
    own = {
        "README": b"mine",
        "assets/mine.txt": b"",
        "variables/old.index": b"x",
        ".git/HEAD": b"y",
    }
    for name, data in own.items():
        (model / name).parent.mkdir(exist_ok=True)
        (model / name).write_bytes(data)
    (model / "link").symlink_to("README")
    model.chmod(0o750)
    paths = sdgraph.convert(PARTITIONED, model, to_format="savedmodel")
    assert paths[0] == model / "saved_model.pbtxt"
    assert files_in(model).keys() == {*own, "link", *files_in(PARTITIONED)}
    assert own.items() <= files_in(model).items() and (model / "link").is_symlink()
    assert model.stat().st_mode & 0o777 == 0o750 and os.listdir(model.parent) == [model.name]


@pytest.mark.parametrize("has_model", [False, True])
def test_another_file_of_the_same_name_is_never_replaced(tmp_path, has_model):
    folder = shutil.copytree(PARTITIONED, tmp_path / "m") if has_model else tmp_path / "m"
    (folder / "assets").mkdir(parents=True, exist_ok=True)
    (folder / "assets/ids.txt").write_text("mine")
    before = files_in(tmp_path)
    with pytest.raises(sdgraph.Error, match=r"'assets/ids\.txt' is there already"):
        sdgraph.convert(COUNTER, folder, to_format="savedmodel")
    assert files_in(tmp_path) == before


def test_a_failure_leaves_the_old_folder_whole(model, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    before = files_in(model.parent)
    with pytest.raises(sdgraph.Error, match="No space left"):
        sdgraph.convert(PARTITIONED, model, to_format="savedmodel", progress=fail)
    monkeypatch.setattr(folder_output, "exchange", fail)
    with pytest.raises(sdgraph.Error, match="No space left"):
        sdgraph.convert(PARTITIONED, model, to_format="savedmodel")
    assert files_in(model.parent) == before


def test_it_is_replaced_where_folders_cannot_be_exchanged(model, monkeypatch):
    monkeypatch.setattr("sdgraph.storage.folders._RENAME_EXCHANGE", 1 << 20)
    sdgraph.convert(PARTITIONED, model, to_format="savedmodel")
    assert sdgraph.diff(PARTITIONED, model) == [] and os.listdir(model.parent) == [model.name]


def test_its_own_file_name_means_the_folder(model, monkeypatch):
    sdgraph.convert(model, model / "saved_model.pb")
    assert contents(model) == contents(COUNTER)
    monkeypatch.chdir(model)
    with pytest.raises(sdgraph.Error, match="while it is the working directory"):
        sdgraph.convert(".", ".", to_format="savedmodel")


def test_weights_alone_are_the_variables(tmp_path):
    with pytest.warns(UserWarning, match="left out"):
        sdgraph.convert(COUNTER, tmp_path / "w.safetensors")
    assert set(sdgraph.open(tmp_path / "w.safetensors").tensors) == {W, f"total{W[1:]}"}


@pytest.mark.parametrize("name", ["../secret", "/etc/passwd", "a/../../b"])
def test_an_asset_outside_the_folder_is_refused(model, name):
    edit_graph(model, lambda meta: setattr(meta.asset_file_def[0], "filename", name))
    with pytest.raises(sdgraph.FormatError, match="lies outside the model's folder"):
        sdgraph.open(model)


def test_an_asset_that_links_out_of_the_folder_is_refused(model):
    (model / "assets/ids.txt").rename(model.parent / "secret")
    (model / "assets/ids.txt").symlink_to(model.parent / "secret")
    with pytest.raises(sdgraph.FormatError, match="is a link that leaves the model's folder"):
        sdgraph.open(model)


@pytest.mark.parametrize(
    "name",
    ["assets/ids.txt", "variables/variables.index", "variables/variables.data-00000-of-00001"],
)
def test_a_missing_file_is_named_and_info_goes_on(model, name, cli):
    (model / name).unlink()
    with pytest.raises(sdgraph.FormatError, match=f"{name} does not exist"):
        sdgraph.convert(model, model.parent / "m.fb")
    result = cli("info", model)
    assert result.exit_code == 0 and name in result.stderr and "look_up" in result.stdout
    assert any(name in problem.message for problem in sdgraph.check(model))


def test_check_finds_what_would_stop_the_loader(model):
    (model / "assets/ids.txt").write_text("1\nx\n")
    sdgraph.save({W: np.zeros((3, 2))}, model / "variables/variables.index")
    edit_graph(
        model, lambda meta: setattr(meta.signature_def["look_up"].outputs["line"], "name", "no:0")
    )
    found = "\n".join(problem.message for problem in sdgraph.check(model))
    for message in (
        "line 2: b'x' is no int64",
        "is float64, not float32",
        "not in the checkpoint",
        "'no:0'",
    ):
        assert message in found


def test_a_folder_of_versions_names_them(model):
    with pytest.raises(sdgraph.Error, match="has SavedModels in it; name one: 'modèle 1'"):
        sdgraph.open(model.parent)
