"""Turning what a caller gives for a model into a Location."""

import os
import re
from typing import Protocol, TypeGuard

from sdgraph.core.errors import Error
from sdgraph.storage.byte_source import Buffer
from sdgraph.storage.in_memory import BinaryFile, InMemory, OpenFile
from sdgraph.storage.location import LocalPath, Location
from sdgraph.storage.sample import Sample
from sdgraph.tools.detect import recognised_format

_LONGEST_PATH = 4096


class ModelProto(Protocol):
    """An `onnx.ModelProto`, described here so that onnx need not be imported."""

    def SerializeToString(self) -> bytes: ...


PathLike = str | os.PathLike[str]
# A file, or its bytes.
FileLike = PathLike | bytes | bytearray | memoryview | BinaryFile
# What `open` takes.
Openable = FileLike | ModelProto | Location


def path_text(path: object) -> str:
    """Return a path as a string, and raise if it is no path."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise Error(f"expected a path, not {type(path).__name__}")
    return os.fsdecode(path)


def is_url(path: str) -> bool:
    """Return whether a path starts with a scheme, such as `https://`."""
    return "://" in path and bool(re.match(r"(\w+::)*[A-Za-z][\w+.-]+://", path))


def location_of(given: Openable, label: str | None = None) -> Location:
    """Return the location of a model or a params file. `label` names it if it has no path."""
    if isinstance(given, str):
        if not is_url(given):
            return LocalPath(given)
        from sdgraph.storage.remote import location_at

        return location_at(given)
    if isinstance(given, os.PathLike) or (isinstance(given, bytes) and _is_path(given)):
        return LocalPath(os.fsdecode(given))
    if isinstance(given, Location):
        return given
    if isinstance(given, bytes | bytearray | memoryview):
        # This copies all but bytes, since the caller could change or resize the others.
        try:
            return InMemory(bytes(given), label or "<bytes>")
        except ValueError as error:
            raise Error(f"the memoryview cannot be read: {error}") from None
    if _is_model_proto(given):
        return InMemory(_serialise(given), label or "<ModelProto>")
    if isinstance(given, BinaryFile):
        return OpenFile(given, label or "<file>")
    raise Error(
        f"expected a path, bytes, a binary file or an onnx.ModelProto, not {type(given).__name__}"
    )


def _is_path(data: bytes) -> bool:
    """Whether bytes name a file that exists, or are one line of text that is in no format."""
    if not 0 < len(data) <= _LONGEST_PATH:
        return False
    if os.path.lexists(data):
        return True
    return not re.search(rb"[\0-\x1f]", data) and not recognised_format(Sample(Buffer(data)))


def _is_model_proto(given: object) -> TypeGuard[ModelProto]:
    descriptor = getattr(type(given), "DESCRIPTOR", None)
    return getattr(descriptor, "full_name", None) == "onnx.ModelProto"


def _serialise(model: ModelProto) -> bytes:
    from google.protobuf.message import EncodeError

    try:
        return model.SerializeToString()
    except (EncodeError, ValueError) as error:
        raise Error(
            f"the ModelProto cannot be serialised ({error}); if it is over 2 GiB, save it with "
            "external data, and open the file"
        ) from None
