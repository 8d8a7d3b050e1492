"""sdgraph convert"""

import sys
import time
from contextlib import ExitStack
from typing import Any

import click

import sdgraph

from .describe import size_text
from .options import (
    DIALECT,
    OUTPUT_FORMAT,
    PATH,
    dtype_option,
    json_option,
    part_options,
    reading_options,
    shape_option,
    single_option,
)
from .terminal import complain, print_json, printable, say, styled

_QUIET_SECONDS = 0.4


@click.command()
@click.argument("src", type=PATH)
@click.argument("dst", type=PATH)
@reading_options
@single_option(
    "--to", "to_format", type=OUTPUT_FORMAT, help="The output's format. By default its name tells."
)
@single_option("--ops", type=DIALECT, help="Translate to this dialect, where the format holds any.")
@shape_option
@dtype_option
@part_options
@single_option("--opset", type=click.IntRange(1), metavar="N", help="The ONNX opset to write.")
@single_option(
    "--backend",
    type=click.Choice(["reference", "smv"], case_sensitive=False),
    help="SMAUG's backend; smv is the accelerator, in float16.",
)
@json_option
def convert(
    src: str,
    dst: str,
    from_format: str | None,
    params: str | None,
    to_format: str | None,
    as_json: bool,
    inputs: tuple[str, ...],
    outputs: tuple[str, ...],
    **options: Any,
) -> None:
    """Convert a model from one format to another.

    \b
    The ending of DST chooses the format:
      X.fb            sd.graph FlatBuffers; holds any model, losslessly
      X.onnx          ONNX, with X.onnx.data beside it if it needs external data
      X_topo.pbtxt    SMAUG, with X_params.pb beside it (X_topo.pb for a binary topology)
      X.pb            TensorFlow GraphDef (X.pbtxt for text)
      X-symbol.json   MXNet, with X-0000.params beside it
      X.json          NNVM or TVM, with X.params beside it
      X.params        MXNet's or TVM's weights alone
      X.safetensors   the weights alone (X.safetensors.index.json for shards)
      X.npz           the weights alone
      X.dot           a picture, for Graphviz

    Operators are translated where the format needs others, or on --ops.
    DST may be SRC. If anything fails, nothing is written.
    """
    with _ProgressBar() as bar:
        paths = sdgraph.convert(
            src,
            dst,
            from_format=from_format,
            to_format=to_format,
            params=params,
            inputs=inputs or None,
            outputs=outputs or None,
            **options,
            progress=bar.update if sys.stderr.isatty() else None,
        )
    if not options["ops"] and not as_json and (to_format == "fb" or dst.lower().endswith(".fb")):
        _mention_dialect(dst)
    files = {str(path): path.stat().st_size for path in paths}
    if as_json:
        print_json({"files": [{"path": path, "bytes": size} for path, size in files.items()]})
        return
    for path, size in files.items():
        say(f"{styled('wrote', fg='green')} {printable(path)} ({size_text(size)})")


def _mention_dialect(path: str) -> None:
    dialect = sdgraph.open(path).dialect
    if dialect not in (None, "samediff"):
        complain(
            "note",
            f"it holds {dialect}'s operators; for a file that SameDiff runs, add --ops samediff",
        )


class _ProgressBar(ExitStack):
    """Appears only if the work turns out to be long."""

    def __init__(self) -> None:
        super().__init__()
        self._start = time.monotonic()
        self._bar: Any = None

    def update(self, done: int, total: int) -> None:
        if self._bar is None and time.monotonic() - self._start > _QUIET_SECONDS:
            from rich import console, progress

            columns = (
                progress.BarColumn(),
                progress.DownloadColumn(binary_units=True),
                progress.TransferSpeedColumn(),
                progress.TimeRemainingColumn(),
            )
            stderr = console.Console(stderr=True)
            self._bar = self.enter_context(
                progress.Progress(*columns, console=stderr, transient=True)
            )
            self._task = self._bar.add_task("")
        if self._bar is not None:
            self._bar.update(self._task, completed=done, total=total)
