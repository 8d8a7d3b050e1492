"""Published models, changed on their way, in the programs that load them."""

import shutil

import numpy as np
import onnx
import pytest
import torch
import transformers
from huggingface_hub import hf_hub_download
from onnx.reference import ReferenceEvaluator
from support.translation import error_of, on_onnxruntime
from torch.utils.flop_counter import FlopCounterMode
from torchvision.models import mobilenet_v2

import sdgraph

_GPT2 = "openai-community/gpt2"


def test_gpt2_cast_renamed_and_sharded_in_one_command(cli, tmp_path):
    shutil.copy(hf_hub_download(_GPT2, "config.json"), tmp_path)
    flags = [
        "--cast",
        "float16",
        "--rename",
        "*=transformer.*",
        "--drop",
        "*.attn.bias",
        "--shard-size",
        "100MB",
    ]
    source = hf_hub_download(_GPT2, "model.safetensors")
    assert cli("convert", source, tmp_path / "model.safetensors", *flags).exit_code == 0
    assert len(list(tmp_path.glob("model-*-of-00003.safetensors"))) == 3
    load, tokens = transformers.GPT2LMHeadModel.from_pretrained, torch.arange(400, 416)[None]
    model, report = load(tmp_path, dtype=torch.float32, output_loading_info=True)
    assert not any(report.values())
    with torch.no_grad():
        assert error_of(model(tokens).logits.numpy(), load(_GPT2)(tokens).logits.numpy()) < 2e-3


def _padded_batch():
    tokens = np.random.default_rng(0).integers(1000, 20000, (2, 12))
    mask = np.int64([[1] * 12, [1] * 5 + [0] * 7])
    return {"input_ids": tokens * mask, "attention_mask": mask, "token_type_ids": mask * 0}


def test_minilm_in_float16(tmp_path):
    source = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    (path,) = sdgraph.convert(source, tmp_path / "half.onnx", cast="float16", simplify=True)
    assert path.stat().st_size < 0.51 * onnx.load(source).ByteSize()
    feeds = _padded_batch()
    (expected,) = on_onnxruntime(source, feeds).values()
    # Unlike onnxruntime, onnx.reference computes in float16 wherever the graph says so.
    for (found,) in (
        on_onnxruntime(path, feeds).values(),
        ReferenceEvaluator(str(path)).run(None, feeds),
    ):
        assert error_of(found, expected) < 5e-3


@pytest.mark.parametrize(
    ("options", "keys"),
    [
        ({"drop": ["optimizer.*", "epoch"]}, {"model": {"net.weight", "net.bias"}}),
        ({"only": "model.*", "rename": {"model.net.*": "*"}}, {"weight": None, "bias": None}),
        (
            {"drop": "optimizer.*", "rename": {"*.net.*": "*.*"}},
            {"model": {"weight", "bias"}, "epoch": None},
        ),
    ],
)
def test_a_training_checkpoint_loses_its_optimiser(tmp_path, options, keys):
    module = torch.nn.ModuleDict({"net": torch.nn.Linear(2, 3)})
    optimizer = torch.optim.Adam(module.parameters())
    module["net"](torch.ones(2)).sum().backward()
    optimizer.step()
    whole = {"model": module.state_dict(), "optimizer": optimizer.state_dict(), "epoch": 3}
    torch.save(whole, tmp_path / "last.ckpt")
    found = torch.load(*sdgraph.convert(tmp_path / "last.ckpt", tmp_path / "m.pt", **options))
    assert {k: set(v) if isinstance(v, dict) else None for k, v in found.items()} == keys
    assert torch.equal(next(iter(found.get("model", found).values())), module["net"].weight)


def test_multiply_adds_are_half_of_torchs_flops(tmp_path):
    module, x = mobilenet_v2(width_mult=0.25).eval(), torch.ones(2, 3, 64, 64)
    with FlopCounterMode(display=False) as counter:
        module(x)
    torch.export.save(torch.export.export(module, (x,)), tmp_path / "m.pt2")
    paths = [
        sdgraph.convert(tmp_path / "m.pt2", tmp_path / f"m.{end}")[0] for end in ("onnx", "tflite")
    ]
    for path in (tmp_path / "m.pt2", *paths):
        assert sdgraph.multiply_adds(sdgraph.open(path)) == counter.get_total_flops() // 2
