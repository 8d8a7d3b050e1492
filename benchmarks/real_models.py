"""Opening, saving and converting published models."""

import mmap
import os
import sys
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import xxhash
from harness import (
    REPEATS,
    Table,
    command_memory,
    mebibytes,
    median_times,
    peak_memory,
    repeated,
    run,
)
from huggingface_hub import hf_hub_download
from many_nodes import parse_onnx
from onnx import numpy_helper
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import sdgraph

PRIVATE_MEMORY = """
import re, sys, sdgraph
def private():
    return int(re.search(r"RssAnon:\\s+(\\d+)", open("/proc/self/status").read())[1]) * 1024
before = private()
arrays = dict(sdgraph.open(sys.argv[1]).tensors)
for array in arrays.values():
    array.sum()
print(private() - before)
"""


def emptied(folder: Path) -> None:
    """Before a timed write, so that no run pays for another's dirty pages."""
    for path in folder.glob("written*"):
        path.unlink()


def kokoro(folder: Path, table: Table) -> None:
    model = hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
    (stored,) = sdgraph.convert(model, folder / "kokoro.fb")
    os.sync()
    name = list(sdgraph.open(stored).tensors)[300]

    def with_onnx() -> np.ndarray:
        weights = parse_onnx(model).graph.initializer
        return numpy_helper.to_array(next(tensor for tensor in weights if tensor.name == name))

    ours, direct, theirs = median_times(
        lambda: sdgraph.open(stored).tensors[name],
        lambda: sdgraph.open(model).tensors[name],
        with_onnx,
    )
    table.faster("Open Kokoro's .onnx and get one weight", direct, "onnx", theirs, 15)
    table.faster("The same from a .fb", ours, "onnx", theirs, 200)

    ours, back, theirs = median_times(
        lambda: sdgraph.convert(model, folder / "written.fb"),
        lambda: sdgraph.convert(stored, folder / "written.onnx"),
        lambda: onnx.save(parse_onnx(model), folder / "written.onnx"),
        rounds=5,
        before=lambda: emptied(folder),
    )
    table.faster("Convert Kokoro to .fb", ours, "onnx, loading and saving", theirs, 3)
    table.faster("Convert it back to ONNX", back, "onnx, loading and saving", theirs)
    code = "import onnx; onnx.save(onnx.load(sys.argv[1], load_external_data=False), sys.argv[2])"
    peer = f"onnx: {mebibytes(peak_memory(code, model, folder / 'written.onnx'))}"
    used = command_memory("convert", model, folder / "written.fb")
    table.memory("Peak memory of `sdgraph convert` on Kokoro", used, 200 << 20, peer)
    emptied(folder)


def many_tensors(folder: Path, table: Table) -> None:
    arrays = {f"layers.{n}.weight": np.full((16, 16), n, np.float32) for n in range(20_000)}
    save_file(arrays, folder / "many.safetensors")
    sdgraph.save(arrays, folder / "many.fb")
    name = "layers.12345.weight"

    def stored() -> np.ndarray:
        return sdgraph.open(folder / "many.fb").tensors[name]

    def peer() -> np.ndarray:
        return safe_open(folder / "many.safetensors", "np").get_tensor(name)

    def mapping() -> np.ndarray:
        descriptor = os.open(folder / "many.fb", os.O_RDONLY)
        data = mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)
        os.close(descriptor)
        return np.frombuffer(data, np.float32, 256, 64 * data[0])

    direct, theirs = median_times(
        lambda: sdgraph.open(folder / "many.safetensors").tensors[name], peer, rounds=31
    )
    table.faster("Open 20,000 tensors in .safetensors and get one", direct, "safetensors", theirs)
    ours, theirs, least, _ = median_times(stored, peer, mapping, peer, rounds=31)
    table.faster("The same from a .fb", ours, "safetensors", theirs, 60)
    table.floor("The same", ours, "mapping the file", least)
    ours, theirs = median_times(*(partial(repeated, work) for work in (stored, peer)))
    table.faster(
        "The same, with warm processor caches", ours / REPEATS, "safetensors", theirs / REPEATS, 60
    )


def write_plainly(arrays: dict[str, np.ndarray], path: Path) -> None:
    with path.open("wb") as file:
        for array in arrays.values():
            file.write(array.data)


def hash_mapped(path: Path) -> int:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return xxhash.xxh3_64_intdigest(data)


def gpt2(folder: Path, table: Table) -> None:
    model = hf_hub_download("openai-community/gpt2", "model.safetensors")
    (stored,) = sdgraph.convert(model, folder / "gpt2.fb")
    arrays = load_file(model)
    os.sync()

    ours, direct, theirs = median_times(
        lambda: [array.sum() for array in sdgraph.open(stored).tensors.values()],
        lambda: [array.sum() for array in sdgraph.open(model).tensors.values()],
        lambda: [array.sum() for array in load_file(model).values()],
        rounds=5,
    )
    table.faster(
        "Sum every tensor of GPT-2's .safetensors, in numpy", direct, "safetensors", theirs
    )
    table.faster("The same from a .fb", ours, "safetensors", theirs)
    private = int(run(sys.executable, "-c", PRIVATE_MEMORY, stored))
    table.memory("Private memory to hold and sum them", private, 5_000_000)

    ours, theirs = median_times(lambda: sdgraph.check(stored), lambda: hash_mapped(stored))
    table.within("Check GPT-2's .fb", ours, "floor, XXH3 of the file", theirs, 1.5)

    ours, theirs, plain = median_times(
        lambda: sdgraph.save(arrays, folder / "written.fb"),
        lambda: save_file(arrays, folder / "written.safetensors"),
        lambda: write_plainly(arrays, folder / "written.bin"),
        before=lambda: emptied(folder),
        rounds=25,
    )
    table.faster("Save GPT-2 with checksums", ours, "safetensors", theirs, 1)
    table.within("The same", ours, "floor, a plain write", plain, 1.3)
    emptied(folder)


def measure(folder: Path, table: Table) -> None:
    table.start("Published models")
    for part in (kokoro, many_tensors, gpt2):
        part(folder, table)
