"""Printing to the terminal.

Colour is used only on a terminal, and a name from a model is never treated as markup.
"""

import json
import os
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import TextIO

import click

import sdgraph

from .describe import Json, size_text

# Columns take their widths from this many rows, so that a long listing starts at once.
_ROWS_MEASURED = 2000
_WIDEST_COLUMN = 60


def printable(text: str) -> str:
    """Return the text with its control characters escaped, so that a terminal ignores them."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def styled(
    text: str, stream: TextIO | None = None, *, fg: str | None = None, bold: bool | None = None
) -> str:
    """Add colour or bold to the text, unless the stream is no terminal or NO_COLOR is set."""
    is_plain = not (stream or sys.stdout).isatty() or os.environ.get("NO_COLOR")
    return text if is_plain or not (fg or bold) else click.style(text, fg=fg, bold=bold)


def say(line: str = "", stream: TextIO | None = None) -> None:
    """Print a line, and escape the characters that the stream cannot encode."""
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    text = line.encode(encoding, "backslashreplace").decode(encoding) + "\n"
    if stream is not sys.stderr:
        stream.write(text)
        return
    try:
        stream.write(text)
        stream.flush()
    except BrokenPipeError:
        # A warning that nobody reads must not end the work.
        silence(stream)


def silence(stream: TextIO) -> None:
    """Discard all further output, so that Python's last flush does not find a closed pipe."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def complain(kind: str, message: object) -> None:
    """Print a message to stderr. `kind` is "error", "warning" or "note"."""
    label = styled(f"{kind}:", sys.stderr, fg="red" if kind == "error" else "yellow", bold=True)
    say(f"{label} {printable(str(message))}", sys.stderr)


@contextmanager
def showing_notes() -> Iterator[None]:
    """Print what the library logs as notes."""
    import logging

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            complain("note", record.getMessage())

    logger, handler = logging.getLogger("sdgraph"), Handler()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def print_json(result: object) -> None:
    say(json.dumps(result, indent=2 if sys.stdout.isatty() else None, allow_nan=False))


def print_written(files: list[Json]) -> None:
    for file in files:
        say(f"{styled('wrote', fg='green')} {printable(file['path'])} ({size_text(file['bytes'])})")


def print_error(error: sdgraph.Error) -> None:
    complain("error", Exception.__str__(error))
    for line in error.details:
        say(f"  {printable(line)}", sys.stderr)


def print_table(
    rows: Iterable[Sequence[str]],
    header: Sequence[str] = (),
    right: Sequence[int] = (),
    indent: str = "",
) -> None:
    """Print rows in aligned columns.

    `right` lists the columns to align to the right. The header is for terminals only.
    """
    cells = ([printable(cell) for cell in row] for row in rows)
    first = list(islice(cells, _ROWS_MEASURED))
    titles = [list(header)] if header and first and sys.stdout.isatty() else []
    widths = [
        min(_WIDEST_COLUMN, max(map(_width, column)))
        for column in zip(*titles, *first, strict=True)
    ]

    def line(row: Sequence[str]) -> str:
        padding = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = (
            p + c if i in right else c + p
            for i, (c, p) in enumerate(zip(row, padding, strict=True))
        )
        return indent + "  ".join(padded).rstrip()

    for title in titles:
        say(styled(line(title), bold=True))
    for group in (first, cells):
        for row in group:
            say(line(row))


def _width(text: str) -> int:
    """Return the number of terminal columns that the text takes."""
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF")
        for c in text
    )
