"""Matching a params file's entries with a topology's Data nodes."""

from typing import NamedTuple

from sdgraph.core import limits
from sdgraph.core.errors import Error, FormatError, naming
from sdgraph.core.names import UniqueNames
from sdgraph.core.problems import Report
from sdgraph.core.shapes import Shape
from sdgraph.core.tensors import Tensor
from sdgraph.encodings.protobuf.messages import Message
from sdgraph.frameworks.smaug.params_file import Entry, read_entries
from sdgraph.frameworks.smaug.storage import BY_DATA_TYPE, Storage, read_tensor, stored_count
from sdgraph.storage.byte_source import ByteSource


class Wanted(NamedTuple):
    """What a Data node asks of the params file."""

    name: str
    data_type: str | int
    shape: Shape
    alignment: int


def read_weights(
    file: ByteSource,
    wanted: dict[Wanted, str],
    names: UniqueNames,
    residue: Message,
    report: Report,
) -> dict[str, Tensor]:
    """The tensors in the file's order, under the names that `wanted` gives them."""
    with naming(file.path):
        entries, residue.params_unknown_fields = read_entries(file)
    readers: dict[str, list[Wanted]] = {}
    for want in wanted:
        readers.setdefault(want.name, []).append(want)

    tensors: dict[str, Tensor] = {}
    firsts: dict[str, tuple[Entry, int]] = {}
    for entry in entries:
        first, place = firsts.setdefault(entry.name, (entry, len(residue.entries)))
        if (
            first is not entry
            and place < len(residue.entries)
            and first.content() == entry.content()
        ):
            # SMAUG's writer repeats a tensor for each Data node that shares it.
            residue.entries.append(residue.entries[place])
            continue
        try:
            shapes = len(readers.get(entry.name, ()))
            limits.enforce(
                "the number of shapes that it is read in", shapes, limits.MAX_SHARING_RATIO
            )
            # SMAUG reads the first entry of a name. Any other is kept as a flat tensor.
            for want in readers.pop(entry.name, None) or [_as_stored(entry)]:
                key = wanted[want] if first is entry and want in wanted else names.claim(entry.name)
                storage = _storage(want)
                tensors[key] = read_tensor(entry.run(storage), storage, want.shape, want.alignment)
                name = key if first is entry else entry.name
                residue.entries.add(tensor=key, name=name, other_fields=entry.other_fields(storage))
        except Error as error:
            report.add(f"{file.path}: tensor {entry.name!r}", error)
    for name in readers:
        report.add(f"{file.path}: tensor {name!r}", "is missing, but a Data node needs it")

    is_plain = all(
        entry.name == entry.tensor and not entry.other_fields for entry in residue.entries
    )
    if is_plain and len(residue.entries) == len(tensors):
        residue.ClearField("entries")
    return tensors


def _storage(want: Wanted) -> Storage:
    if want.data_type not in BY_DATA_TYPE:
        raise FormatError(
            f"its Data node gives it the type {want.data_type}, which cannot be stored"
        )
    return BY_DATA_TYPE[want.data_type]


def _as_stored(entry: Entry) -> Wanted:
    storage = next(iter(entry.values), BY_DATA_TYPE["Float32"])
    return Wanted(entry.name, storage.data_type, (stored_count(entry.run(storage), storage),), 0)
