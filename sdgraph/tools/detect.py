"""Choosing a format: by content for a file to read, and by name for one to write."""

from collections.abc import Mapping

from sdgraph.core.errors import Error, FormatError
from sdgraph.frameworks.format import Format
from sdgraph.frameworks.registry import FORMATS
from sdgraph.frameworks.unsupported import refuse_containers, refuse_lookalikes
from sdgraph.storage.sample import Sample
from sdgraph.storage.source import Source
from sdgraph.tools.drawing import Dot
from sdgraph.tools.near_misses import unrecognised_error

_PICTURES: dict[str, Format] = {Dot.name: Dot()}
_OWN_WRITTEN = FORMATS.own | _PICTURES


def written_formats() -> dict[str, Format]:
    """Return all formats that can be written, with those of other packages."""
    return {**FORMATS, **_PICTURES}


def _format_named(name: str, formats: Mapping[str, Format]) -> Format:
    if not isinstance(name, str) or name not in formats:
        raise Error(f"there is no format {name!r}; there are {', '.join(formats)}")
    return formats[name]


def recognised_format(sample: Sample) -> Format | None:
    """Return the first format that recognises a file."""
    # sdgraph's own are in a plain dict, which is faster to go through.
    for entry in FORMATS.own.values():
        if entry.recognises(sample):
            return entry
    return next((entry for entry in FORMATS.added().values() if entry.recognises(sample)), None)


def input_format(source: Source, name: str | None) -> Format:
    """Choose the format to read a file with. `name` is refused if the content says otherwise."""
    chosen, sample = None if name is None else _format_named(name, FORMATS), source.sample
    if not sample.size:
        raise FormatError("is empty")
    refuse_containers(source)
    if chosen and chosen.recognises(sample):
        return chosen
    found = recognised_format(sample)
    if chosen and found and not (chosen.container and chosen.container == found.container):
        raise FormatError(f"is in the format {found.name}, not {chosen.name}")
    if found is None or found.has_lookalikes:
        refuse_lookalikes(sample)
    if result := chosen or found:
        return result
    raise unrecognised_error(sample)


def output_format(
    path: str, name: str | None, dialect: str | None, source_format: str | None
) -> Format:
    """Choose the format to write: the one named, or else the one with the longest matching ending.

    Where an ending serves two formats, the dialect decides; for weights alone, their source does.
    """
    if name is not None:
        is_own = isinstance(name, str) and name in _OWN_WRITTEN
        return _OWN_WRITTEN[name] if is_own else _format_named(name, written_formats())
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
    usual = ", ".join(entry.endings[0] for entry in formats.values())
    raise Error(f"{path}: its name says no format; end it in one of {usual}, or choose with --to")
