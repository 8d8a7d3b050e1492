"""External data whose `checksum` entry gives a SHA-1."""

from collections.abc import Hashable, Iterator

from sdgraph.core.errors import FormatError
from sdgraph.core.payload import Array, Chunk
from sdgraph.core.tensors import Tensor
from sdgraph.storage.side_files import SideFile


class DigestedTensor(Tensor):
    """A tensor whose SHA-1 is checked before it is copied."""

    __slots__ = ("_digest", "_file", "_offset", "_tensor")

    def __init__(self, tensor: Tensor, file: SideFile, offset: int, digest: str) -> None:
        self.element = tensor.element
        self.shape = tensor.shape
        self._tensor = tensor
        self._file = file
        self._offset = offset
        self._digest = digest

    def load(self) -> Array:
        return self._tensor.load()

    def chunks(self) -> Iterator[Chunk]:
        self.verify()
        return self._tensor.chunks()

    def verify(self) -> None:
        # ONNX specifies the digest of the whole file. A digest of the tensor alone is accepted too.
        file = self._file
        if self._digest != file.sha1() and self._digest != file.sha1(self._offset, self.nbytes):
            raise FormatError(f"its bytes do not match their checksum: {file.path} is damaged")

    @property
    def identity(self) -> Hashable:
        return self._tensor.identity
