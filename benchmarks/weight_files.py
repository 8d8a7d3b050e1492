"""PyTorch checkpoints, GGUF files and URLs, at the size of GPT-2."""

import json
import shutil
import sys
from functools import partial
from pathlib import Path

import gguf
import numpy as np
from harness import (
    COMMAND,
    REAL_PYTHON,
    ROOT,
    Table,
    command_memory,
    mebibytes,
    median_times,
    peak_memory,
    run,
)
from huggingface_hub import hf_hub_download

import sdgraph

sys.path.append(str(ROOT / "tests"))
from support.web_server import serving

NAME = "h.5.ln_1.weight"
_WRITE_CHECKPOINT = """import sys, torch, safetensors.torch
torch.save(safetensors.torch.load_file(sys.argv[1]), sys.argv[2])"""
_TIME_OPENING = f"""import json, sys, sdgraph, torch
sys.path.append({str(ROOT / "benchmarks")!r})
from harness import median_times
ours = lambda: sdgraph.open(sys.argv[1]).tensors[{NAME!r}]
theirs = lambda: torch.load(sys.argv[1], mmap=True, weights_only=True)[{NAME!r}]
assert (ours() == theirs().numpy()).all()
print(json.dumps(median_times(ours, theirs, rounds=31)))"""
_CONVERT = """import sys, torch, safetensors.torch
safetensors.torch.save_file(torch.load(sys.argv[1], mmap=True, weights_only=True), sys.argv[2])"""


def measure(folder: Path, table: Table) -> None:
    table.start("PyTorch checkpoints, GGUF and URLs")
    published = Path(hf_hub_download("openai-community/gpt2", "model.safetensors"))
    _checkpoint(folder, table, published)
    _vocabulary(folder, table, published)
    _blocks(folder, table)
    _urls(folder, table, published)


def _checkpoint(folder: Path, table: Table, published: Path) -> None:
    source, ours, theirs = (folder / name for name in ("m.bin", "a.safetensors", "b.safetensors"))
    run(REAL_PYTHON, "-c", _WRITE_CHECKPOINT, published, source)
    times = json.loads(run(REAL_PYTHON, "-c", _TIME_OPENING, source))
    table.faster(
        "Open GPT-2's .bin and get one tensor", times[0], "torch.load(mmap=True)", times[1], 3
    )

    def remove_results() -> None:
        ours.unlink(missing_ok=True)
        theirs.unlink(missing_ok=True)

    times = median_times(
        partial(run, COMMAND, "convert", source, ours),
        partial(run, REAL_PYTHON, "-c", _CONVERT, source, theirs),
        before=remove_results,
    )
    table.faster("Convert it to safetensors", times[0], "a torch script", times[1], 3)
    times = median_times(
        partial(run, COMMAND, "convert", source, ours),
        partial(run, "cp", "--reflink=never", source, theirs),
        before=remove_results,
    )
    table.floor("The same", times[0], "cp", times[1])
    peak = peak_memory(_CONVERT, source, theirs, python=REAL_PYTHON)
    own_peak = command_memory("convert", source, ours)
    table.memory("Peak memory for that", own_peak, 100 << 20, f"the script: {mebibytes(peak)}")
    if sdgraph.diff(ours, theirs):
        raise AssertionError("the two conversions differ")
    remove_results()


def _write_gguf(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _vocabulary(folder: Path, table: Table, published: Path) -> None:
    writer = gguf.GGUFWriter(path := folder / "m.gguf", "gpt2")
    tokens = [f"token{n * 7919 % 10 ** (1 + n % 7)}" for n in range(128_000)]
    writer.add_token_list(tokens)
    writer.add_token_types([1] * len(tokens))
    writer.add_token_merges([f"{token[:3]} {token[3:]}" for token in tokens])
    for name, array in sdgraph.open(published).tensors.items():
        writer.add_tensor(name, array)
    _write_gguf(writer)
    times = median_times(
        lambda: sdgraph.open(path).tensors[NAME],
        lambda: next(each.data for each in gguf.GGUFReader(path).tensors if each.name == NAME),
        rounds=3,
    )
    table.faster("Open a GGUF with 128,000 tokens and merges", times[0], "GGUFReader", times[1], 50)
    path.unlink()


def _blocks(folder: Path, table: Table) -> None:
    """Decodes a tensor of the size of GPT-2's embedding. Its bytes are random, with finite scales."""
    for name in ("Q4_K", "Q8_0"):
        kind = gguf.GGMLQuantizationType[name]
        count, size = gguf.GGML_QUANT_SIZES[kind]
        blocks = np.random.default_rng(0).integers(0, 256, (50257, 768 // count, size), np.uint8)
        blocks[..., 1:4:2] &= 0x3F
        writer = gguf.GGUFWriter(path := folder / f"{name}.gguf", "gpt2")
        writer.add_tensor("w", blocks.reshape(50257, -1), raw_dtype=kind)
        _write_gguf(writer)
        ours = partial(sdgraph.open(path).tensors.__getitem__, "w")
        theirs = partial(gguf.dequantize, gguf.GGUFReader(path).tensors[0].data, kind)
        np.testing.assert_array_equal(ours(), theirs())
        times = median_times(ours, theirs)
        table.faster(f"Decode 39 million values of {name}", times[0], "gguf", times[1], 1)


def _urls(folder: Path, table: Table, published: Path) -> None:
    (site := folder / "site").mkdir()
    shutil.copyfile(published, site / "m.safetensors")
    sdgraph.convert(published, site / "m.fb")
    with serving(site) as server:
        for ending in (".fb", ".safetensors"):
            server.requests.clear()
            found = sdgraph.open(f"{server.url}/m{ending}").tensors[NAME]
            np.testing.assert_array_equal(found, sdgraph.open(published).tensors[NAME])
            count, size = len(server.requests), sum(size for _, size in server.requests)
            table.row(
                f"Get one small weight of a 548 MB {ending} URL",
                f"{size / 1024:.0f} KiB in {count} requests",
                "",
                "",
                "under 1 MiB and at most 10",
                size < 1 << 20 and count <= 10,
            )
        peak = command_memory("convert", f"{server.url}/m.safetensors", folder / "fetched.fb")
        table.memory("Peak memory, converting that URL", peak, 300 << 20)
