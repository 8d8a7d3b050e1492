"""A progress bar on stderr."""

import time
from contextlib import ExitStack
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_SECONDS = 0.4


class ProgressBar(ExitStack):
    """A bar of bytes, or else of models, that appears only if the work takes long."""

    def __init__(self, counts_bytes: bool = True) -> None:
        super().__init__()
        self._start, self._counts_bytes = time.monotonic(), counts_bytes
        self._bar: Progress | None = None

    def update(self, done: int, total: int) -> None:
        if self._bar is None and time.monotonic() - self._start > _QUIET_SECONDS:
            from rich import console, progress

            amounts = (
                (progress.DownloadColumn(binary_units=True), progress.TransferSpeedColumn())
                if self._counts_bytes
                else (progress.MofNCompleteColumn(), progress.TextColumn("models"))
            )
            columns = progress.BarColumn(), *amounts, progress.TimeRemainingColumn()
            # A batch may fork a new worker, which is not safe beside a thread that draws.
            bar = progress.Progress(
                *columns,
                console=console.Console(stderr=True),
                transient=True,
                auto_refresh=self._counts_bytes,
            )
            self._bar, self._task = self.enter_context(bar), bar.add_task("")
        if self._bar is not None:
            self._bar.update(
                self._task, completed=done, total=total, refresh=not self._counts_bytes
            )
