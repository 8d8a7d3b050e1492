"""The files that a model names for its weights. They must lie in its own folder."""

import os
import weakref
from collections.abc import Hashable, Iterator

from sdgraph.core.elements import Element
from sdgraph.core.errors import Error, FormatError
from sdgraph.core.payload import Array, Chunk
from sdgraph.core.shapes import Shape
from sdgraph.core.tensors import Tensor
from sdgraph.storage.mapping import MappedFile, raw_tensor
from sdgraph.storage.source import MissingFile, Source

# A process may have only so many mappings, and on some systems each holds a file descriptor.
_KEPT_MAPPED = 128


def locate(model: str, location: str) -> str:
    """The path of a file that a model names. Nothing outside the model's folder is opened."""
    steps = location.replace("\\", "/").split("/")
    if not location or "\0" in location or not location.isprintable():
        raise FormatError(f"{location!r} is not the name of a file")
    if not steps[0] or ".." in steps or os.path.splitdrive(location)[0]:
        raise FormatError(f"its file {location!r} lies outside the model's folder")
    real_folder = os.path.dirname(os.path.realpath(model))
    for folder in (os.path.dirname(model), real_folder):
        path = os.path.join(folder, location)
        if not os.path.exists(path):
            continue
        target = os.path.realpath(path)
        inside = os.path.join(os.path.realpath(folder), "")
        # In a download cache, the model and its data are both links into one folder of blobs.
        if target.startswith(inside) or os.path.dirname(target) == real_folder:
            return path
        raise FormatError(f"its file {location!r} is a link that leaves the model's folder")
    path = os.path.join(os.path.dirname(model), location)
    raise MissingFile(f"its file {path} does not exist; download or copy it beside the model")


class SideFile:
    """If a model has very many, the later ones are mapped only while an array views them."""

    def __init__(self, file: MappedFile, is_kept: bool) -> None:
        self.path = os.path.realpath(file.path)
        self._signature, self._writable = file.signature, file.writable
        self._kept = file if is_kept else None
        self._last = weakref.ref(file)
        self._is_deferred = not is_kept
        self._digests: dict[tuple[int, int | None], str] = {}

    def mapped(self) -> MappedFile:
        file = self._kept or self._last()
        file = file or MappedFile(self.path, self._writable, is_one_of_many=True)
        if file.signature != self._signature:
            raise Error(f"{self.path}: has been replaced or changed since the model was opened")
        self._last = weakref.ref(file)
        return file

    def tensor(self, offset: int, size: int, element: Element, shape: Shape) -> Tensor:
        tensor = raw_tensor(self.mapped(), offset, size, element, shape)
        return _DeferredTensor(self, offset, element, shape) if self._is_deferred else tensor

    def sha1(self, offset: int = 0, size: int | None = None) -> str:
        """Of the file as it is on disk, or of a part of it. Each is computed once."""
        import hashlib

        if (offset, size) not in self._digests:
            file, digest = self.mapped().original(), hashlib.sha1(usedforsecurity=False)
            for chunk in file.chunks(offset, file.size if size is None else size):
                digest.update(chunk)
            self._digests[offset, size] = digest.hexdigest()
        return self._digests[offset, size]

    def keep_if_writable(self) -> None:
        """A private mapping holds the caller's writes."""
        if self._writable:
            self._kept = self.mapped()


class _DeferredTensor(Tensor):
    __slots__ = ("_file", "_offset")

    def __init__(self, file: SideFile, offset: int, element: Element, shape: Shape) -> None:
        self._file = file
        self._offset = offset
        self.element = element
        self.shape = shape

    def _mapped(self) -> Tensor:
        return raw_tensor(self._file.mapped(), self._offset, self.nbytes, self.element, self.shape)

    def load(self) -> Array:
        self._file.keep_if_writable()
        return self._mapped().load()

    def chunks(self) -> Iterator[Chunk]:
        yield from self._mapped().chunks()

    @property
    def identity(self) -> Hashable:
        return id(self._file), self._offset, self.element, self.shape


class MissingTensor(Tensor):
    """A tensor whose type and shape the model states, but whose file is not there."""

    __slots__ = ("_cause",)

    def __init__(self, element: Element, shape: Shape, cause: str) -> None:
        self.element = element
        self.shape = shape
        self._cause = cause

    def load(self) -> Array:
        raise FormatError(self._cause)

    def verify(self) -> None:
        self.load()


class SideFiles(dict[str, SideFile]):
    """A model's side files, by the names that it gives them."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._by_target: dict[str, SideFile] = {}
        self._newest: MappedFile | None = None

    def tensor(
        self, name: str, location: str, offset: int, size: int, element: Element, shape: Shape
    ) -> Tensor:
        """A MissingTensor if its file is not there, so that the model can still be inspected."""
        try:
            return self[location].tensor(offset, size, element, shape)
        except MissingFile as error:
            self._source.missing_data = self._source.missing_data or f"tensor {name!r}: {error}"
            return MissingTensor(element, shape, str(error))

    def __missing__(self, location: str) -> SideFile:
        path = locate(self._source.path, location)
        target = os.path.realpath(path)
        if target not in self._by_target:
            self._newest = self._source.map(path)
            self._by_target[target] = SideFile(self._newest, len(self._by_target) < _KEPT_MAPPED)
        self[location] = self._by_target[target]
        return self[location]
