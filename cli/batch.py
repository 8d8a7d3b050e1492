"""sdgraph convert, for many models."""

import os
import sys
import time
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import Any

import click

import sdgraph

from .choices import result_name
from .describe import Json, count_text, files_json
from .progress import ProgressBar
from .terminal import complain, print_error, print_json, print_written

_CONNECT_SECONDS = 10
# A log gets a line of progress this often.
_LOG_SECONDS = 5


def convert_batch(
    sources: tuple[str, ...],
    folder: str,
    jobs: int | None,
    scheduler: str | None,
    as_json: bool,
    options: dict[str, Any],
) -> None:
    """Convert each source into the folder, and report on each. Exit with 1 if any has failed."""
    if not (to_format := options["to_format"]):
        raise click.UsageError("for many models, DST is a folder; give their format with --to")
    if jobs and scheduler:
        raise click.UsageError(
            "--jobs is for local processes, and cannot be given with --scheduler"
        )
    if options["params"]:
        raise click.UsageError("--params names one model's weights, and cannot be given for many")
    if not folder or (os.path.exists(folder.rstrip("/") or "/") and not os.path.isdir(folder)):
        raise sdgraph.Error(f"{folder}: is not a folder; for many models, name a folder last")
    is_sharded = options["shard_size"] is not None
    models = {s: os.path.join(folder, result_name(s, to_format, is_sharded)) for s in sources}
    with _executor(scheduler) as executor, ProgressBar(counts_bytes=False) as bar:
        progress = bar.update if sys.stderr.isatty() else _ProgressLog().update
        results = sdgraph.convert_many(models, executor, jobs=jobs, progress=progress, **options)

    report: list[Json] = []
    for source, result in results.items():
        if isinstance(result, sdgraph.Error):
            report.append({"source": source, "files": [], "error": str(result)})
        else:
            report.append({"source": source, "files": files_json(result), "error": None})
    if as_json:
        print_json({"models": report})
    else:
        print_written([file for model in report for file in model["files"]])
    if errors := [result for result in results.values() if isinstance(result, sdgraph.Error)]:
        sys.stdout.flush()
        for error in errors:
            print_error(error)
        raise sdgraph.Error(f"{len(errors):,} of {count_text(len(results), 'model')} failed")


@contextmanager
def _executor(scheduler: str | None) -> Iterator[Executor | None]:
    """Give the executor of a Dask cluster, or None for local processes."""
    if scheduler is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise sdgraph.Error("--scheduler needs Dask: pip install 'sdgraph-toolkit[dask]'") from None
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise sdgraph.Error(f"{scheduler}: no Dask scheduler answers: {error}") from None
    with client:
        if not client.nthreads():
            complain("note", f"{scheduler} has no workers yet; waiting for one")
        yield client.get_executor(pure=False)


class _ProgressLog:
    """Progress as a line now and then, where stderr is no terminal."""

    def __init__(self) -> None:
        self._last = time.monotonic()

    def update(self, done: int, total: int) -> None:
        if time.monotonic() - self._last > _LOG_SECONDS:
            self._last = time.monotonic()
            complain("note", f"{done:,} of {total:,} models are done")
