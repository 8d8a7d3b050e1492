"""The formats, dialects and backends that options offer. They come from the registry."""

from collections.abc import Callable, Collection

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
