"""PyTorch checkpoints, against torch; and models on the Hub."""

import argparse
import collections

import huggingface_hub
import numpy as np
import pytest
import torch
from support.weight_cases import STATE_DICT, TRAINING, every_case, model_of

import sdgraph
from sdgraph.core.graph import content_of
from sdgraph.core.on_demand import OnDemand
from sdgraph.frameworks.torch.dtypes import DTYPES

pytestmark = pytest.mark.filterwarnings("ignore:.*(torch.load refuses|own class and attributes)")


def training():
    """What tests/data has."""
    w = torch.arange(6.0).reshape(2, 3)
    model = collections.OrderedDict(w=w, tied=w, column=w[:, 1])
    state = {0: [torch.ones(2, dtype=torch.bfloat16)]}
    return {"model": model, "epoch": 3, "args": argparse.Namespace(lr=0.5), "state": state}


def loaded(path):
    return torch.load(path, weights_only=True, mmap=True)


def described(value):
    """An object in a form in which equal means equal in all."""
    if isinstance(value, torch.Tensor):
        data = (
            value.detach().resolve_conj().resolve_neg().clone(memory_format=torch.contiguous_format)
        )
        bits = data.reshape(-1).view(torch.uint8).tolist() if data.numel() else []
        return type(value), value.dtype, value.shape, value.requires_grad, bits
    if isinstance(value, dict):
        return (
            type(value),
            [(k, described(v)) for k, v in value.items()],
            getattr(value, "_metadata", None),
        )
    if isinstance(value, list | tuple):
        return type(value), list(map(described, value))
    return type(value), repr(value)


def back(path, folder):
    sdgraph.convert(path, folder / "m.fb")
    return loaded(sdgraph.convert(folder / "m.fb", folder / "back.pt")[0])


def test_the_small_file_is_torchs(tmp_path):
    assert described(back(TRAINING, tmp_path)) == described(training() | {"args": {"lr": 0.5}})


def state_dict(layers=3):
    """With three layers, what tests/data has."""
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        *(torch.nn.BatchNorm1d(2) if n % 2 else torch.nn.Linear(3, 2) for n in range(layers))
    )
    model[2].weight = model[0].weight
    return model.state_dict()


@pytest.mark.parametrize("layers", [3, 700])
@pytest.mark.parametrize("kind", [dict, lambda given: given])
def test_a_state_dict_is_read_by_its_index(layers, kind, tmp_path):
    torch.save(expected := kind(state_dict(layers)), tmp_path / "m.pt")
    assert isinstance(content_of(graph := sdgraph.open(tmp_path / "m.pt")).tensors, OnDemand)
    assert list(graph.tensors) == list(expected) and sdgraph.diff(graph, dict(expected)) == []
    assert sdgraph.diff(STATE_DICT, dict(state_dict())) == []


@every_case("torch")
def test_torch_loads_what_we_write(case, tmp_path):
    ours, graph = back(model_of(case), tmp_path), sdgraph.open(model_of(case))
    if case.name not in ("training", "training_legacy", "parameters_protocol4"):
        # These files are published or our own, and so may be loaded in full.
        assert described(ours) == described(torch.load(model_of(case), "cpu", weights_only=False))
    torch.save(ours, tmp_path / "again.pt")
    again = sdgraph.open(tmp_path / "again.pt")
    assert (
        sdgraph.diff(dict(graph.tensors), {name: again.tensors[name] for name in graph.tensors})
        == []
    )


@pytest.mark.parametrize("is_zip", [True, False])
@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_a_training_state_comes_back(tmp_path, is_zip, protocol):
    model = torch.nn.Sequential(torch.nn.Conv2d(1, 2, 1), torch.nn.BatchNorm2d(2))
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.ones(2, 1, 2, 2)).sum().backward()
    optimizer.step()
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, [1, 5])
    plain = [
        b"\0\xff",
        b"",
        2**70,
        -0.0,
        float("nan"),
        1 - 2j,
        {1, 2},
        torch.Size([2]),
        torch.float16,
        "名",
    ]
    state = {
        "model": model.state_dict(),
        "optimizer": optimizer.state_dict(),
        "schedule": schedule.state_dict(),
    }
    state |= {
        (1, "a"): plain,
        "device": torch.device("cuda", 1),
        "parameters": list(model.parameters()),
    }
    torch.save(
        state, tmp_path / "m.pt", pickle_protocol=protocol, _use_new_zipfile_serialization=is_zip
    )
    found = back(tmp_path / "m.pt", tmp_path)
    assert described(found) == described(state)
    model.load_state_dict(found["model"])
    optimizer.load_state_dict(found["optimizer"])


@pytest.mark.parametrize("is_zip", [True, False])
def test_the_tensors_of_a_whole_module_are_found(tmp_path, is_zip):
    model = torch.nn.Sequential(torch.nn.Linear(2, 3))
    model[0].__dict__["parent"] = model
    torch.save(model, tmp_path / "m.pt", _use_new_zipfile_serialization=is_zip)
    expected = {f"_modules.0._parameters.{name}": w for name, w in model[0].named_parameters()}
    assert sdgraph.diff(tmp_path / "m.pt", expected) == []
    assert torch.equal(
        back(tmp_path / "m.pt", tmp_path)["_modules"]["0"]["_parameters"]["bias"], model[0].bias
    )


@pytest.mark.filterwarnings("ignore:.*(deprecated|[sS]parse)")
def test_other_kinds_of_tensors_are_read_or_named(tmp_path):
    w = torch.tensor([[0.0, 1, -2], [3, 0, 0]])
    scales, zeros = torch.tensor([0.5, 0.25]), torch.tensor([1, 2])
    quantised = {
        "one": torch.quantize_per_tensor(w, 0.5, 3, torch.qint8),
        "each": torch.quantize_per_channel(w, scales, zeros, 0, torch.qint8),
    }
    torch.save(quantised, tmp_path / "m.pt")
    with pytest.warns(UserWarning, match="gets the float32 numbers"):
        assert described(back(tmp_path / "m.pt", tmp_path)) == described({"one": w, "each": w})
    torch.save({"sparse": w.to_sparse(), "meta": w.to("meta")}, tmp_path / "m.pt")
    with pytest.warns(UserWarning, match="'sparse', 'meta' is no dense tensor"):
        assert sdgraph.open(tmp_path / "m.pt").tensors["sparse.1.1"].tolist() == [1, -2, 3]


@pytest.mark.filterwarnings("ignore:.*Casting complex")
def test_save_takes_tensors_of_every_dtype(tmp_path):
    w = torch.arange(1.0, 7).reshape(2, 3)
    tensors = {name: w.to(getattr(torch, name.removeprefix("torch."))).T for name in DTYPES}
    tensors |= {"conjugate": (w * 1j).conj(), "negative": (w * 1j).conj().imag}
    sdgraph.save(tensors | {"grad": torch.nn.Parameter(w.bfloat16())}, tmp_path / "m.pt")
    assert described(loaded(tmp_path / "m.pt")) == described(tensors | {"grad": w.bfloat16()})


# A mirror of the Hub may send its ranges without an ETag.
@pytest.mark.filterwarnings("ignore:.*cannot show that ranges are of one version")
def test_a_model_on_the_hub_opens_by_its_name_and_as_a_snapshot():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    snapshot = sdgraph.open(
        huggingface_hub.snapshot_download(name, allow_patterns=["model.safetensors", "*.json"])
    )
    for url in (
        f"hf://{name}/model.safetensors",
        huggingface_hub.hf_hub_url(name, "model.safetensors"),
    ):
        graph, key = sdgraph.open(url), "pooler.dense.weight"
        assert dict(graph.values) == dict(snapshot.values)
        np.testing.assert_array_equal(graph.tensors[key], snapshot.tensors[key])
    assert (
        sdgraph.open(f"hf://{name}", format="safetensors").values.keys() == snapshot.values.keys()
    )
