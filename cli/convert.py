"""sdgraph convert"""

import sys
import time
from contextlib import ExitStack
from typing import TYPE_CHECKING

import click

import sdgraph

from .choices import BACKEND, DIALECT, OUTPUT_FORMAT, advice_for, format_examples
from .describe import size_text
from .options import (
    PATH,
    Shapes,
    dtype_option,
    json_option,
    part_options,
    reading_options,
    shape_option,
    signature_option,
    single_option,
)
from .terminal import complain, print_json, printable, say, styled

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_SECONDS = 0.4


class _Convert(click.Command):
    """A command whose help lists the formats, including those of other packages."""

    def format_help_text(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        super().format_help_text(ctx, formatter)
        with formatter.section("The ending of DST chooses the format"):
            formatter.write_dl(format_examples())


@click.command(cls=_Convert)
@click.argument("src", type=PATH)
@click.argument("dst", type=PATH)
@reading_options
@signature_option
@single_option(
    "--to",
    "to_format",
    type=OUTPUT_FORMAT,
    help="The output's format. By default the name chooses.",
)
@single_option("--ops", type=DIALECT, help="Translate to this dialect, where the format holds any.")
@shape_option
@dtype_option
@part_options
@single_option("--opset", type=click.IntRange(1), metavar="N", help="The ONNX opset to write.")
@single_option(
    "--backend",
    type=BACKEND,
    help="The backend, for a dialect that has several; smv is an accelerator, in float16.",
)
@json_option
def convert(
    src: str,
    dst: str,
    from_format: str | None,
    params: str | None,
    signature: str | None,
    to_format: str | None,
    as_json: bool,
    inputs: tuple[str, ...],
    outputs: tuple[str, ...],
    ops: str | None,
    shapes: Shapes,
    dtypes: dict[str, str],
    opset: int | None,
    backend: str | None,
) -> None:
    """Convert a model from one format to another.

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
            signature=signature,
            inputs=inputs or None,
            outputs=outputs or None,
            ops=ops,
            shapes=shapes,
            dtypes=dtypes,
            opset=opset,
            backend=backend,
            progress=bar.update if sys.stderr.isatty() else None,
        )
    if not ops and not as_json and (note := advice_for(dst, to_format)):
        complain("note", note)
    files = {str(path): path.stat().st_size for path in paths}
    if as_json:
        print_json({"files": [{"path": path, "bytes": size} for path, size in files.items()]})
        return
    for path, size in files.items():
        say(f"{styled('wrote', fg='green')} {printable(path)} ({size_text(size)})")


class _ProgressBar(ExitStack):
    """A progress bar that appears only if the work takes long."""

    def __init__(self) -> None:
        super().__init__()
        self._start = time.monotonic()
        self._bar: Progress | None = None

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
