"""The files that a model names for its weights. They must lie in its own folder."""

import weakref
from collections.abc import Hashable, Iterator

from sdgraph.core.elements import Element
from sdgraph.core.errors import Error, FormatError
from sdgraph.core.payload import Array, Chunk
from sdgraph.core.shapes import Shape
from sdgraph.core.tensors import Tensor
from sdgraph.storage.byte_source import ByteSource
from sdgraph.storage.location import Location, MissingFile
from sdgraph.storage.source import Source
from sdgraph.storage.tensor_views import raw_tensor

# A process may have only so many mappings, and on some systems each holds a file descriptor.
_KEPT_MAPPED = 128


class SideFile:
    """One file of weights. Unless it `is_kept`, it is mapped only while an array views it."""

    def __init__(self, resolved: Location, file: ByteSource, is_kept: bool) -> None:
        self._location, self.path = resolved, resolved.path
        self._signature, self._writable = file.signature, file.writable
        self._kept = file if is_kept else None
        self._last = weakref.ref(file)
        self._is_deferred = not is_kept
        self._digests: dict[tuple[int, int | None], str] = {}

    def mapped(self) -> ByteSource:
        """Return its bytes, and open it again if need be. Raise if the file has changed."""
        file = self._kept or self._last()
        file = file or self._location.open(self._writable, is_one_of_many=True)
        if file.signature != self._signature:
            raise Error(f"{self.path}: has been replaced or changed since the model was opened")
        self._last = weakref.ref(file)
        return file

    def tensor(self, offset: int, size: int, element: Element, shape: Shape) -> Tensor:
        tensor = raw_tensor(self.mapped(), offset, size, element, shape)
        return _DeferredTensor(self, offset, element, shape) if self._is_deferred else tensor

    def sha1(self, offset: int = 0, size: int | None = None) -> str:
        """Return the SHA-1 of the file as it is stored, or of a part of it. Each is computed once."""
        import hashlib

        if (offset, size) not in self._digests:
            file, digest = self.mapped().original(), hashlib.sha1(usedforsecurity=False)
            for chunk in file.chunks(offset, file.size if size is None else size):
                digest.update(chunk)
            self._digests[offset, size] = digest.hexdigest()
        return self._digests[offset, size]

    def keep_if_writable(self) -> None:
        """Keep a writable mapping from now on, since it will hold the caller's writes."""
        if self._writable:
            self._kept = self.mapped()


class _DeferredTensor(Tensor):
    """A tensor whose file is mapped again whenever it is read."""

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
    """A model's side files, by the names that it gives them. Each is opened on first use."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._by_target: dict[str, SideFile] = {}
        # This keeps the latest file mapped while its tensors are made.
        self._newest: ByteSource | None = None

    def tensor(
        self, name: str, location: str, offset: int, size: int, element: Element, shape: Shape
    ) -> Tensor:
        """Return the tensor in the side file named `location`.

        If that file is not there, it is a MissingTensor, so that the model can still be inspected.
        """
        try:
            return self[location].tensor(offset, size, element, shape)
        except MissingFile as error:
            self._source.missing_data = self._source.missing_data or f"tensor {name!r}: {error}"
            return MissingTensor(element, shape, str(error))

    def __missing__(self, name: str) -> SideFile:
        location = self._source.location.side_file(name)
        target = location.resolved()
        if target.path not in self._by_target:
            self._newest = self._source.open(location)
            is_kept = len(self._by_target) < _KEPT_MAPPED
            self._by_target[target.path] = SideFile(target, self._newest, is_kept)
        self[name] = self._by_target[target.path]
        return self[name]
