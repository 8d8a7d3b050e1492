"""Choosing the format to write, by its name or by the file's."""

import os

from sdgraph.core.errors import Error
from sdgraph.frameworks.format import Format
from sdgraph.frameworks.registry import FORMATS
from sdgraph.tools.detect import format_named
from sdgraph.tools.drawing import Dot

_PICTURES: dict[str, Format] = {Dot.name: Dot()}
_OWN_WRITTEN = FORMATS.own | _PICTURES


def written_formats() -> dict[str, Format]:
    """Return all formats that can be written, with those of other packages."""
    return {**FORMATS, **_PICTURES}


def output_format(
    path: str, name: str | None, dialect: str | None, source_format: str | None
) -> Format:
    """Choose the format to write: the one named, or else the one with the longest matching ending.

    Where an ending serves two formats, the dialect decides; for weights alone, their source does.
    """
    if name is not None:
        is_own = isinstance(name, str) and name in _OWN_WRITTEN
        return _OWN_WRITTEN[name] if is_own else format_named(name, written_formats())
    own = _OWN_WRITTEN.get(source_format or "")
    if own and os.path.basename(path) in own.main_files:
        return own
    lowered = path.lower()
    is_own = any(lowered.endswith(tuple(entry.endings)) for entry in _OWN_WRITTEN.values())
    formats = _OWN_WRITTEN if is_own else written_formats()
    ranks = {
        entry: (
            len(ending),
            dialect in (entry.dialects or ()) if dialect else entry.name == source_format,
        )
        for entry in formats.values()
        for ending in reversed(entry.endings)
        if lowered.endswith(ending)
    }
    best = [entry for entry, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) == 1:
        return best[0]
    if best:
        raise Error(
            f"{path}: could be {' or '.join(entry.name for entry in best)}; choose with --to"
        )
    usual = ", ".join(entry.endings[0] for entry in formats.values() if entry.endings)
    raise Error(f"{path}: its name says no format; end it in one of {usual}, or choose with --to")
