"""Views go to torch without a copy."""

import ml_dtypes
import numpy as np
import pytest
import torch

import sdgraph


@pytest.fixture(params=["m.fb", "m.onnx", "m.safetensors"])
def path(request, tmp_path):
    arrays = {"w": np.float32([1, 2]), "brain": np.array([1.5, -2], ml_dtypes.bfloat16)}
    return sdgraph.save(arrays, tmp_path / request.param)[0]


def test_a_read_only_view(path):
    array = sdgraph.open(path).tensors["w"]
    tensor = torch.from_dlpack(array)
    assert (tensor.data_ptr(), tensor.tolist()) == (array.ctypes.data, [1, 2])


def test_a_writable_view_leaves_the_file_alone(path):
    graph = sdgraph.open(path, writable=True)
    torch.from_numpy(graph.tensors["w"]).mul_(2)
    assert graph.tensors["w"].tolist() == [2, 4]
    assert sdgraph.open(path).tensors["w"].tolist() == [1, 2]


def test_bfloat16_goes_through_an_integer_view(path):
    array = sdgraph.open(path, writable=True).tensors["brain"]
    tensor = torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    assert (tensor.data_ptr(), tensor.tolist()) == (array.ctypes.data, [1.5, -2])


def test_big_endian_needs_a_copy(tmp_path):
    np.savez(tmp_path / "m.npz", w=np.array([1, 2], ">f4"))
    array = sdgraph.open(tmp_path / "m.npz").tensors["w"]
    assert torch.from_numpy(array.astype(array.dtype.newbyteorder("="))).tolist() == [1, 2]


def test_torch_tensors_can_be_saved(tmp_path):
    (path,) = sdgraph.save(torch.nn.Linear(3, 2).state_dict(), tmp_path / "m.fb")
    assert sdgraph.open(path).values["weight"] == sdgraph.Value("float32", [2, 3])
