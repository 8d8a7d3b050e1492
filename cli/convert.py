"""sdgraph convert"""

import sys
import time
from contextlib import ExitStack
from typing import Any

import click

import sdgraph

from .describe import size_text
from .options import FORMAT, PATH, json_option, reading_options
from .terminal import print_json, printable, say, styled

_QUIET_SECONDS = 0.4


@click.command()
@click.argument("src", type=PATH)
@click.argument("dst", type=PATH)
@reading_options
@click.option(
    "--to", "to_format", type=FORMAT, help="The output's format. By default its name tells."
)
@json_option
def convert(
    src: str,
    dst: str,
    from_format: str | None,
    params: str | None,
    to_format: str | None,
    as_json: bool,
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

    DST may be SRC. If anything fails, nothing is written.
    """
    with _ProgressBar() as bar:
        paths = sdgraph.convert(
            src,
            dst,
            from_format=from_format,
            to_format=to_format,
            params=params,
            progress=bar.update if sys.stderr.isatty() else None,
        )
    files = {str(path): path.stat().st_size for path in paths}
    if as_json:
        print_json({"files": [{"path": path, "bytes": size} for path, size in files.items()]})
        return
    for path, size in files.items():
        say(f"{styled('wrote', fg='green')} {printable(path)} ({size_text(size)})")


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
