"""Naming a model's new data file, and removing its old ones."""

from contextlib import suppress

from sdgraph.core.errors import Error
from sdgraph.frameworks.onnx.read_tensors import parse_head, read_skeleton
from sdgraph.storage.location import LocalPath
from sdgraph.storage.output import Output
from sdgraph.storage.replacing import fresh_paths, retire_side_files


def fresh_data_path(output: Output) -> str:
    """Return a path for the new data file that the old model does not use."""
    return fresh_paths(output, output.path, [".data"])[0]


def retire_old_data(output: Output) -> None:
    """Have the data files of the model that is being replaced removed with it."""
    retire_side_files(output, ".onnx", _locations_in, _filled_by)


def _extents(model: str) -> dict[str, int]:
    """Return each data file that a model names, and where its last tensor there ends."""
    extents: dict[str, int] = {}
    for located in read_skeleton(LocalPath(model).open())[1].located:
        if place := parse_head(located.head).place:
            extents[place.location] = max(extents.get(place.location, 0), place.offset + place.size)
    return extents


def _locations_in(model: str) -> list[str]:
    return list(_extents(model))


def _filled_by(model: str) -> list[str]:
    """Return the data files that belong to a model: those that end with its last tensor.

    A model can name any file in its folder, so a name alone proves nothing.
    """
    filled = []
    for name, end in _extents(model).items():
        with suppress(Error):
            if LocalPath(model).side_file(name).open().size == end:
                filled.append(name)
    return filled
