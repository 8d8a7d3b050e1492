"""Reading a GGUF file, or all the files of a split."""

import math

from sdgraph.core.content import Content, ContentWithLateResidue
from sdgraph.core.elements import ELEMENTS
from sdgraph.core.errors import FormatError, UnsupportedError, naming
from sdgraph.core.on_demand import OnDemand
from sdgraph.core.tensors import Tensor
from sdgraph.encodings.blocks.encoding import Blocks
from sdgraph.frameworks.gguf.header import (
    BLOCK_TYPES,
    PLAIN_TYPES,
    SPLIT_KEYS,
    SPLIT_NAME,
    Entry,
    Header,
    as_residue,
    read_header,
)
from sdgraph.frameworks.gguf.values import text_of
from sdgraph.storage.byte_source import ByteSource
from sdgraph.storage.source import Source
from sdgraph.storage.tensor_views import MappedTensor, raw_tensor


def read(source: Source) -> Content:
    """Read the headers. Weights stay views, and the metadata's values are decoded on demand."""
    first, tensors = read_header(source.file), dict[str, Tensor]()
    count = first.number("split.count") or 1
    names = _sibling_names(source, first, count) if count > 1 else []
    parts = [(first, _add_tensors(source, source.file, first, tensors))]
    for number, name in enumerate(names, 1):
        file = source.open(source.location.side_file(name))
        with naming(name):
            header = read_header(file)
            if [header.number(key) for key in SPLIT_KEYS] != [
                number,
                count,
                first.number("split.tensors.count"),
            ]:
                raise FormatError(f"is not file {number + 1} of this split")
            parts.append((header, _add_tensors(source, file, header, tensors)))
    if names and first.number("split.tensors.count") != len(tensors):
        raise FormatError(f"its files have {len(tensors):,} tensors, and not as many as it says")
    keys = dict.fromkeys(key for key in first.pairs if not (names and key in SPLIT_KEYS))
    metadata = OnDemand(keys, lambda key: text_of(bytes(first.pairs[key]), first.order))
    return ContentWithLateResidue(
        Content(tensors=tensors, metadata=metadata), lambda: as_residue(parts)
    )


def _sibling_names(source: Source, first: Header, count: int) -> list[str]:
    """Return the names of a split's other files."""
    if not source.location.has_siblings:
        raise FormatError(
            f"is one of {count} files, and a model in memory has no folder; open it by its path"
        )
    match = SPLIT_NAME.fullmatch(source.location.name)
    if not match or int(match[3]) != count:
        raise FormatError(
            f"is one of {count} files, so its name must end as in X-00001-of-{count:05}.gguf"
        )
    first_name, *others = (
        f"{match[1]}-{n:05}-of-{match[3]}{match[4]}" for n in range(1, count + 1)
    )
    if first.number("split.no") != 0:
        raise FormatError(f"is not the first file of its split; open {first_name}")
    return others


def _add_tensors(
    source: Source, file: ByteSource, header: Header, tensors: dict[str, Tensor]
) -> bool:
    """Add one file's tensors, and return whether it ends in padding."""
    alignment, end = header.alignment, len(header.data)
    start = end + -end % alignment
    for name, entry in header.entries.items():
        with naming(f"tensor {name!r}"):
            if name in tensors:
                raise FormatError("is in two files")
            tensors[name], size = _tensor(file, start + entry.offset, entry, header.order == ">")
        end = max(end, start + entry.offset + size)
    if (spare := file.size - end - -end % alignment) > 0:
        source.report.add(
            "", f"its last {spare:,} bytes belong to no tensor, and will not be kept", "warning"
        )
    return file.size > end or not end % alignment


def _tensor(file: ByteSource, offset: int, entry: Entry, is_big_endian: bool) -> tuple[Tensor, int]:
    """Return a tensor, and the size of its data."""
    count = math.prod(entry.shape)
    if entry.kind in BLOCK_TYPES:
        blocks = Blocks(BLOCK_TYPES[entry.kind], is_big_endian)
        size = blocks.stored_size(count)
        data = raw_tensor(file, offset, size, ELEMENTS["uint8"], (size,))
        return blocks.tensor(entry.shape, data, file.writable), size
    if entry.kind not in PLAIN_TYPES:
        raise UnsupportedError(f"has the type {entry.kind}, which sdgraph does not know")
    element = ELEMENTS[PLAIN_TYPES[entry.kind]]
    raw_tensor(file, offset, size := element.nbytes(count), element, entry.shape)
    return MappedTensor(file, offset, element, entry.shape, None, is_big_endian), size
