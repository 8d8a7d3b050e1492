"""Whole commands from torch.export's programs to ONNX, beside torch.onnx.export."""

from functools import partial
from pathlib import Path

import numpy as np
from converters import compare_runs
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

_EXPORT = f"""import sys
sys.path.append({str(ROOT / "tests")!r})
from support.torch_programs import PUBLISHED, export
module, inputs, open_axes = PUBLISHED[sys.argv[1]]()
export(module.eval(), inputs(2), sys.argv[2], open_axes)"""
_PEER = """import sys, torch
torch.onnx.export(torch.export.load(sys.argv[1]), f=sys.argv[2], dynamo=True, verbose=False)"""


def measure(folder: Path, table: Table) -> None:
    table.start("PyTorch programs")
    random = np.random.default_rng(0)
    picture = [random.standard_normal((2, 3, 224, 224), np.float32)]
    text = [random.integers(3, 20_000, (2, 128)), np.ones((2, 128), np.int64)]
    for name, label, inputs in (
        ("resnet18", "ResNet-18", picture),
        ("minilm", "MiniLM", text),
        ("distilgpt2", "distilgpt2", text),
        ("vit", "ViT", picture),
    ):
        source, ours, theirs = (folder / f"{name}.{end}" for end in ("pt2", "onnx", "peer.onnx"))
        run(REAL_PYTHON, "-c", _EXPORT, name, source)

        def remove_results(stem: str = name) -> None:
            for path in folder.glob(f"{stem}*.onnx*"):
                path.unlink()

        times = median_times(
            partial(run, COMMAND, "convert", source, ours),
            partial(run, REAL_PYTHON, "-c", _PEER, source, theirs),
            rounds=3,
            before=remove_results,
        )
        table.faster(f"Translate {label} from .pt2", times[0], "torch.onnx.export", times[1], 5)
        peak = peak_memory(_PEER, source, theirs, python=REAL_PYTHON)
        own_peak = command_memory("convert", source, ours)
        table.within(f"Peak memory for {label}", own_peak, "torch", peak, 0.333, mebibytes)
        compare_runs(table, label, "torch", ours, theirs, inputs=inputs, rounds=21)
        remove_results()
        source.unlink()
