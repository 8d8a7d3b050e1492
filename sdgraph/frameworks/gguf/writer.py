"""Writing a GGUF file, or a split. What was read from one keeps its types and its byte order."""

import struct
from collections.abc import Iterator, Mapping

import numpy as np

from sdgraph.core.content import Content
from sdgraph.core.encoding import parts_of
from sdgraph.core.errors import Error, UnsupportedError, naming
from sdgraph.core.payload import Chunk, regroup
from sdgraph.core.tensors import Tensor
from sdgraph.encodings.blocks.encoding import Blocks, blocks_of
from sdgraph.frameworks.gguf import values
from sdgraph.frameworks.gguf.header import (
    ALIGNMENT_KEY,
    BLOCK_TYPES,
    PLAIN_TYPES,
    SPLIT_KEYS,
    SPLIT_NAME,
    Header,
    from_residue,
)
from sdgraph.storage.output import Output

_CODES = {name: code for code, name in (PLAIN_TYPES | BLOCK_TYPES).items()}
# llama.cpp's limits.
_LONGEST_NAME, _HIGHEST_RANK = 63, 4
_NO_HEADER = Header("<", 3, {}, {}, memoryview(b""))


def write(content: Content, output: Output) -> None:
    """Write one file; or a split, if the name ends as in `-00001-of-00003.gguf`."""
    old = from_residue(content.residue) or [(_NO_HEADER, True)]
    first, match = old[0][0], SPLIT_NAME.fullmatch(output.path)
    count = int(match[3]) if match else 1
    if match and not (int(match[2]) == 1 and 0 < count < 1 << 16):
        raise Error("a split is written under the name of its first file")
    known = {name for header, _ in old for name in header.entries}
    for name, tensor in content.tensors.items():
        with naming(f"tensor {name!r}"):
            _require_storable(name, tensor, first.order, name not in known)
    output.expect(sum(_data_of(tensor).nbytes for tensor in content.tensors.values()))

    for number, names in enumerate(_split(content.tensors, [h for h, _ in old], count)):
        header, is_padded = old[number] if number < len(old) else (first._replace(pairs={}), True)
        pairs = dict(header.pairs) if number else _pairs(content.metadata, first)
        if count > 1:
            facts = zip(SPLIT_KEYS.items(), (number, count, len(content.tensors)), strict=True)
            pairs |= {
                key: memoryview(values.typed(kind, n, first.order)) for (key, kind), n in facts
            }
        # The keys that the file had keep their order.
        pairs = {key: pairs[key] for key in header.pairs if key in pairs} | pairs
        tensors = {name: content.tensors[name] for name in names}
        chunks = _file_chunks(first._replace(pairs=pairs), tensors, is_padded)
        if number and match:
            output.write_side_file(f"{match[1]}-{number + 1:05}-of-{match[3]}{match[4]}", chunks)
        else:
            output.model.write_all(chunks)


def _require_storable(name: str, tensor: Tensor, order: str, is_new: bool) -> None:
    if blocks := blocks_of(tensor):
        if blocks.is_big_endian != Blocks(blocks.name, order == ">").is_big_endian:
            raise UnsupportedError("its blocks are in another byte order than the file's")
    elif tensor.element.name not in PLAIN_TYPES.values():
        raise UnsupportedError(f"GGUF has no dtype {tensor.element}")
    if is_new and (
        len(name.encode()) > _LONGEST_NAME or len(tensor.shape) > _HIGHEST_RANK or not tensor.size
    ):
        raise UnsupportedError(
            f"llama.cpp takes no name of more than {_LONGEST_NAME} bytes, no rank above "
            f"{_HIGHEST_RANK}, and no empty tensor"
        )


def _data_of(tensor: Tensor) -> Tensor:
    return parts_of(tensor)[0] if blocks_of(tensor) else tensor


def _split(tensors: Mapping[str, Tensor], old: list[Header], count: int) -> list[list[str]]:
    """Divide the tensors among the files: as they were if that still fits, and else by size."""
    before = [list(header.entries) for header in old]
    if len(before) == count and [name for names in before for name in names] == list(tensors):
        return before
    sizes = [_data_of(tensor).nbytes for tensor in tensors.values()]
    parts, total, done = [list[str]() for _ in range(count)], sum(sizes) + 1, 0
    for name, size in zip(tensors, sizes, strict=True):
        parts[done * count // total].append(name)
        done += size
    return parts


def _pairs(metadata: Mapping[str, str], old: Header) -> dict[str, memoryview]:
    """Encode the metadata. A key keeps its type, and a new one is a string."""
    pairs = {}
    for key, text in metadata.items():
        kind = SPLIT_KEYS.get(key, values.UINT32 if key == ALIGNMENT_KEY else values.STRING)
        with naming(f"metadata {key!r}"):
            before = bytes(old.pairs.get(key) or struct.pack(f"{old.order}I", kind))
            is_same = key in old.pairs and values.text_of(before, old.order) == text
            pairs[key] = memoryview(before if is_same else values.like(before, text, old.order))
    return pairs


def _file_chunks(header: Header, tensors: Mapping[str, Tensor], is_padded: bool) -> Iterator[Chunk]:
    order, alignment, offset = header.order, header.alignment, 0
    start = [b"GGUF", struct.pack(f"{order}IQQ", header.version, len(tensors), len(header.pairs))]
    start += (values.string_bytes(key, order) + value for key, value in header.pairs.items())
    for name, tensor in tensors.items():
        kind, rank = _CODES[(blocks_of(tensor) or tensor.element).name], len(tensor.shape)
        start.append(values.string_bytes(name, order))
        start.append(struct.pack(f"{order}I{rank}QIQ", rank, *tensor.shape[::-1], kind, offset))
        offset += (size := _data_of(tensor).nbytes) + -size % alignment
    yield (head := b"".join(start))
    size = len(head)
    for name, data in zip(tensors, map(_data_of, tensors.values()), strict=True):
        yield bytes(-size % alignment)
        size, width = data.nbytes, data.element.itemsize
        with naming(f"tensor {name!r}"):
            if order == "<":
                yield from data.chunks()
            else:
                words = (
                    np.frombuffer(chunk, f"u{width}") for chunk in regroup(data.chunks(), width)
                )
                yield from (each.byteswap().tobytes() for each in words)
    yield bytes(-size % alignment * is_padded)
