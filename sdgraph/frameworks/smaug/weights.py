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


class TensorRequest(NamedTuple):
    """The tensor that a Data node needs from the params file."""

    name: str
    data_type: str | int
    shape: Shape
    alignment: int


def read_weights(
    file: ByteSource,
    wanted: dict[TensorRequest, str],
    names: UniqueNames,
    residue: Message,
    report: Report,
) -> dict[str, Tensor]:
    """Return the tensors in the file's order, under the names that `wanted` gives them."""
    with naming(file.path):
        entries, residue.params_unknown_fields = read_entries(file)
    readers: dict[str, list[TensorRequest]] = {}
    for request in wanted:
        readers.setdefault(request.name, []).append(request)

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
            for request in readers.pop(entry.name, None) or [_as_stored(entry)]:
                key = (
                    wanted[request]
                    if first is entry and request in wanted
                    else names.claim(entry.name)
                )
                storage = _storage(request)
                tensors[key] = read_tensor(
                    entry.run(storage), storage, request.shape, request.alignment
                )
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


def _storage(request: TensorRequest) -> Storage:
    if request.data_type not in BY_DATA_TYPE:
        raise FormatError(
            f"its Data node gives it the type {request.data_type}, which cannot be stored"
        )
    return BY_DATA_TYPE[request.data_type]


def _as_stored(entry: Entry) -> TensorRequest:
    """Describe an entry that no Data node reads, as a flat tensor."""
    storage = next(iter(entry.values), BY_DATA_TYPE["Float32"])
    return TensorRequest(
        entry.name, storage.data_type, (stored_count(entry.run(storage), storage),), 0
    )
