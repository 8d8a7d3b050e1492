"""Published models, downloaded from Hugging Face."""

import filecmp

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download
from onnx import numpy_helper
from safetensors import safe_open
from support.compare import is_view

import sdgraph

ONNX_MODELS = [
    ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
    ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
]


@pytest.mark.parametrize(("repository", "name"), ONNX_MODELS)
def test_onnx_comes_back_byte_for_byte(tmp_path, repository, name):
    path = hf_hub_download(repository, name)
    (stored,) = sdgraph.convert(path, tmp_path / "m.fb")
    (back,) = sdgraph.convert(stored, tmp_path / "m.onnx")
    assert filecmp.cmp(path, back, shallow=False)

    graph = onnx.load(path).graph
    expected = {tensor.name: tensor for tensor in graph.initializer}
    expected |= {n.output[0]: n.attribute[0].t for n in graph.node if n.op_type == "Constant"}
    for tensors in (sdgraph.open(path).tensors, sdgraph.open(stored).tensors):
        assert list(tensors) == list(expected)
        for key, tensor in expected.items():
            np.testing.assert_array_equal(tensors[key], numpy_helper.to_array(tensor), strict=True)
            assert is_view(tensors[key]) or not tensor.raw_data


def test_gpt2_comes_back_with_equal_weights(tmp_path):
    path = hf_hub_download("openai-community/gpt2", "model.safetensors")
    (stored,) = sdgraph.convert(path, tmp_path / "m.fb")
    (back,) = sdgraph.convert(stored, tmp_path / "m.safetensors")
    tensors = sdgraph.open(stored).tensors
    with safe_open(path, "np") as first, safe_open(back, "np") as second:
        assert first.metadata() == second.metadata()
        assert first.keys() == second.keys() == sorted(tensors)
        for name, array in tensors.items():
            assert np.array_equal(array, first.get_tensor(name))
            assert np.array_equal(array, second.get_tensor(name))
