"""Writing an npz archive, uncompressed and aligned, so that its arrays can be mapped."""

import zipfile
from collections.abc import Iterable
from typing import Any

import numpy as np

from sdgraph.core import limits
from sdgraph.core.content import Content
from sdgraph.core.elements import BYTES
from sdgraph.core.errors import UnsupportedError, naming, some_of, warn
from sdgraph.core.payload import Chunk, decode_payload, encode_text
from sdgraph.core.tensors import Tensor
from sdgraph.frameworks.npz.npy_header import make_header
from sdgraph.storage.output import Output

_LONGEST_NAME = 0xFFFF
_UNIX = 3


def write(content: Content, output: Output) -> None:
    """Write each tensor as a .npy member."""
    for name, tensor in content.tensors.items():
        with naming(f"tensor {name!r}"):
            _require_storable(name, tensor)
    output.expect(sum(tensor.nbytes for tensor in content.tensors.values()))
    file: Any = output.model
    with zipfile.ZipFile(file, "w") as archive:
        for name, tensor in content.tensors.items():
            with naming(f"tensor {name!r}"):
                dtype, chunks = _encoded(tensor)
                with archive.open(_member(name), "w", force_zip64=True) as member:
                    member.write(make_header(dtype, tensor.shape, file.tell()))
                    for chunk in chunks:
                        member.write(chunk)
    if content.metadata:
        warn(f"npz has no place for metadata; {some_of(list(content.metadata))} was left out")


def _member(name: str) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(f"{name}.npy")
    # By default it says which system wrote it.
    member.create_system = _UNIX
    return member


def _require_storable(name: str, tensor: Tensor) -> None:
    if not tensor.element.in_numpy:
        raise UnsupportedError(f"npz cannot name the dtype {tensor.element}; a .fb file holds it")
    member = f"{name}.npy"
    if len(encode_text(member)) > _LONGEST_NAME or zipfile.ZipInfo(member).filename != member:
        raise UnsupportedError("a member of a ZIP archive cannot have this name")


def _encoded(tensor: Tensor) -> tuple[np.dtype[np.generic], Iterable[Chunk]]:
    """Return the dtype and the bytes of a member. Text becomes an array of fixed width."""
    if not tensor.element.is_text:
        return tensor.element.dtype, tensor.chunks()
    stored = b"".join(tensor.chunks())
    items = decode_payload(stored, tensor.element, (tensor.size,)).tolist()
    kind = bytes if tensor.element is BYTES else str
    limits.enforce_expansion(len(stored), 4 * len(items) * max(map(len, items), default=0))
    # An array of objects would be a pickle. One of fixed width drops zeros from each item's end.
    array = np.array(items, kind) if all(type(item) is kind for item in items) else None
    if array is None or array.tolist() != items:
        raise UnsupportedError("npz cannot hold text that ends in a zero, or that is not all UTF-8")
    return array.dtype, [array.tobytes()]
