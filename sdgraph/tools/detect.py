"""Choosing the format to read a file with, by its content."""

from collections.abc import Mapping

from sdgraph.core.errors import Error, FormatError, some_of
from sdgraph.frameworks.format import Format
from sdgraph.frameworks.registry import FORMATS
from sdgraph.frameworks.unsupported import refuse_containers, refuse_lookalikes
from sdgraph.storage.location import Location
from sdgraph.storage.sample import Sample
from sdgraph.storage.source import Source
from sdgraph.tools.near_misses import refuse_model_folder, unrecognised_error


def format_named(name: str, formats: Mapping[str, Format]) -> Format:
    """Return the format of this name, or raise an error that lists them."""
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


def model_at(location: Location, format_name: str | None) -> Location | None:
    """Return the main file of the one model that a folder holds, or that a prefix stands for."""
    formats = FORMATS.values() if format_name is None else [format_named(format_name, FORMATS)]
    found = [model for entry in formats for model in entry.models_at(location)]
    if len(found) > 1:
        names = some_of([model.name for model in found], 20)
        raise Error(f"{location.path}: holds several models; name one of {names}")
    if not found:
        refuse_model_folder(location)
    return found[0] if found else None


def input_format(source: Source, name: str | None) -> Format:
    """Choose the format to read a file with. `name` is refused if the content says otherwise."""
    chosen, sample = None if name is None else format_named(name, FORMATS), source.sample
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
