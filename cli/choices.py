"""The formats, dialects and backends that options offer. They come from the registry."""

import os
import re
from collections.abc import Callable, Collection
from urllib.parse import unquote, urlsplit

import click

import sdgraph
from sdgraph.frameworks.registry import DIALECTS, FORMATS
from sdgraph.tools.output_formats import written_formats


class _LazyChoice(click.Choice[str]):
    """A choice whose full list is loaded only when it is needed.

    Other packages are searched only for help, for completion, or for a name that is not in `own`.
    """

    def __init__(self, own: Collection[str], every: Callable[[], Collection[str]]) -> None:
        self._own, self._every, self.case_sensitive = own, every, False

    @property
    def choices(self) -> tuple[str, ...]:
        return tuple(self._every())

    @choices.setter
    def choices(self, choices: tuple[str, ...]) -> None:
        self._every = lambda: choices

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return value.lower() if value.lower() in self._own else super().convert(value, param, ctx)


FORMAT = _LazyChoice(FORMATS.own, lambda: FORMATS)
OUTPUT_FORMAT = _LazyChoice(FORMATS.own, written_formats)
DIALECT = _LazyChoice(DIALECTS.own, lambda: DIALECTS)
BACKEND = _LazyChoice(
    {backend for dialect in DIALECTS.own.values() for backend in dialect.backends},
    lambda: dict.fromkeys(backend for dialect in DIALECTS.values() for backend in dialect.backends),
)


def format_examples() -> list[tuple[str, str]]:
    """Return file names such as X.onnx, each with a description of its format."""
    return [
        example
        for entry in written_formats().values()
        for example in entry.examples
        or [(f"X{ending}", entry.name) for ending in entry.endings[:1]]
    ]


def byte_count(size: str) -> int:
    """Return the bytes of a size such as 2GB, or raise sdgraph.Error."""
    from sdgraph.tools import changes

    return changes.byte_count(size)


def is_folder_of_models(path: str, format_name: str | None) -> bool:
    """Return whether the path of one model's result is a folder to put it in.

    For a format that is written as a folder, it is the result itself.
    """
    is_folder = path.endswith(("/", os.sep))
    return is_folder and format_name is not None and bool(written_formats()[format_name].endings)


def result_name(source: str, format_name: str, is_sharded: bool) -> str:
    """Return the name that a model gets in a folder: its own, with the format's ending."""
    path = unquote(urlsplit(source).path) or source if "://" in source else os.path.abspath(source)
    folder, name = os.path.split(path.rstrip("/"))
    formats = written_formats()
    if any(name in entry.main_files for entry in formats.values()):
        name = os.path.basename(folder)
    elif not os.path.isdir(source):
        endings = "|".join(re.escape(e) for entry in formats.values() for e in entry.endings)
        stem = re.sub(rf"(?i)(?<=.)({endings})(\.index\.json)?\Z", "", name, count=1)
        name = stem if stem != name else os.path.splitext(name)[0]
    chosen = formats[format_name]
    return name + ((is_sharded and chosen.sharded_ending) or "".join(chosen.endings[:1]))


def advice_for(path: str, format_name: str | None) -> str | None:
    """Return the format's advice about a file that was just written, if it has any.

    Only a format that holds any dialect gives advice.
    """
    for entry in FORMATS.own.values():
        is_chosen = entry.name == format_name or (
            format_name is None and path.lower().endswith(tuple(entry.endings))
        )
        if is_chosen and entry.dialects is None and (dialect := sdgraph.open(path).dialect):
            return entry.advice(dialect)
    return None
