"""Tensors whose stored data is not an array of their elements, and must be decoded."""

from collections.abc import Callable, Hashable, Iterator

import numpy as np

from sdgraph.core.elements import Element
from sdgraph.core.payload import Array, Chunk, array_chunks
from sdgraph.core.shapes import Shape
from sdgraph.core.tensors import Tensor, drain, frozen


class Encoding:
    """How stored data stands for a tensor's elements: indices, packed bits, blocks or scales.

    To add one, subclass this and give `decode`. A reader then makes
    `EncodedTensor(element, shape, encoding, parts)`, where `element` and `shape` describe the decoded
    array, and `parts` are plain tensors with the stored data, such as values and indices, or the bytes
    of quantised blocks. Everything that takes a Tensor then works on the decoded elements.

    - An encoding is immutable and can be pickled. It holds its parameters, such as scales and zero
      points, but no stored data, so tensors can share it.
    - Opening a file reads no data. The reader checks that the parts' types and shapes fit. The methods
      here check the data, and raise FormatError if it is damaged.
    - A method that makes much more than it reads calls `limits.enforce_expansion` first.
    - A writer that can hold the encoding finds it with `encoding_of`, and writes `parts_of`. Every
      other writer gets the decoded elements. The editor and pickling keep the encoding and the parts.

    compact.py has examples. A layout that only its own reader knows can use `decoded_on_access`.
    """

    __slots__ = ()

    # What listings call it. If it has a name, `graph.values` shows it as a tensor's `encoding`.
    name = ""

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<encoding {self.name!r}>"

    def stored_size(self, count: int) -> int | None:
        """Return the bytes that so many elements take, if that is fixed and not their dtype's size."""
        return None

    def stored(self, tensor: "EncodedTensor") -> Array:
        """Return the stored bytes. This default gives those of the first part."""
        return tensor.parts[0].stored()

    def decode(self, tensor: "EncodedTensor") -> Array:
        """Return a new array of the tensor's element type and shape. It is called on each access."""
        raise NotImplementedError

    def chunks(self, tensor: "EncodedTensor") -> Iterator[Chunk]:
        """Yield the canonical bytes (see payload.py) of the decoded elements.

        This default decodes the whole array. For large tensors, override it to decode each chunk of
        `part.chunks()`, which also verifies a part's checksum; `payload.regroup` gives whole blocks.
        """
        return array_chunks(self.decode(tensor), tensor.element)

    def verify(self, tensor: "EncodedTensor") -> None:
        """Raise if the stored data is damaged. Override it if that can be known without decoding."""
        for part in tensor.parts:
            part.verify()
        drain(self.chunks(tensor))


class EncodedTensor(Tensor):
    """A tensor that its encoding decodes on each access.

    If it is `writable`, the first decoded array is kept, so that the caller's writes last as they do
    in a view. `identity` is for tensors that may be tied: see `Tensor.identity`.
    """

    __slots__ = ("_identity", "_kept", "_writable", "encoding", "parts")

    def __init__(
        self,
        element: Element,
        shape: Shape,
        encoding: Encoding,
        parts: tuple[Tensor, ...],
        writable: bool = False,
        identity: Hashable = None,
    ) -> None:
        self.element = element
        self.shape = shape
        self.encoding = encoding
        self.parts = parts
        self._writable = writable
        self._identity = identity
        self._kept: Array | None = None

    @property
    def identity(self) -> Hashable:
        return self._identity if self._identity and self._kept is None else id(self)

    def load(self) -> Array:
        if not self._writable:
            return frozen(self.encoding.decode(self))
        if self._kept is None:
            self._kept = np.array(self.encoding.decode(self))
        return self._kept.view()

    def chunks(self) -> Iterator[Chunk]:
        if self._kept is None:
            return self.encoding.chunks(self)
        # `decode` may have skipped the checksum.
        self.encoding.verify(self)
        return array_chunks(self._kept, self.element)

    def stored(self) -> Array:
        return self.encoding.stored(self) if self._kept is None else super().stored()

    def verify(self) -> None:
        if self._kept is None:
            self.encoding.verify(self)
        else:
            drain(self.chunks())

    def __reduce__(self) -> tuple[object, ...]:
        if not parts_of(self):
            return super().__reduce__()
        return EncodedTensor, (self.element, self.shape, self.encoding, self.parts)


def parts_of(tensor: object) -> tuple[Tensor, ...]:
    """Return the stored parts of an encoded tensor, and `()` for anything else.

    A tensor that the caller may have written to has none, since its parts would be out of date.
    """
    return tensor.parts if isinstance(tensor, EncodedTensor) and tensor._kept is None else ()


def encoding_of(tensor: object) -> Encoding | None:
    """Return the encoding of `parts_of(tensor)`, or None if there are no such parts."""
    return tensor.encoding if isinstance(tensor, EncodedTensor) and parts_of(tensor) else None


def decoded_on_access(
    element: Element,
    shape: Shape,
    decode: Callable[[], Array],
    stream: Callable[[], Iterator[Chunk]] | None = None,
    writable: bool = False,
    identity: Hashable = None,
    stored: Callable[[], Chunk] | None = None,
) -> EncodedTensor:
    """Make a tensor that a reader's own functions decode: packed bits, strings, varints or deflate.

    `decode` returns the array, `stream` yields its canonical bytes in bounded memory, and `stored`
    returns a view of the file's bytes. The tensor has no parts, so writers and pickling get only the
    decoded elements.
    """
    encoding = _ReaderEncoding(decode, stream, stored)
    return EncodedTensor(element, shape, encoding, (), writable, identity)


class _ReaderEncoding(Encoding):
    """The one encoding that holds its data, in the functions of `decoded_on_access`."""

    __slots__ = ("_decode", "_stored", "_stream")

    def __init__(
        self,
        decode: Callable[[], Array],
        stream: Callable[[], Iterator[Chunk]] | None,
        stored: Callable[[], Chunk] | None,
    ) -> None:
        self._decode = decode
        self._stream = stream
        self._stored = stored

    def stored(self, tensor: EncodedTensor) -> Array:
        return np.frombuffer(self._stored(), np.uint8) if self._stored else Tensor.stored(tensor)

    def decode(self, tensor: EncodedTensor) -> Array:
        return self._decode()

    def chunks(self, tensor: EncodedTensor) -> Iterator[Chunk]:
        return self._stream() if self._stream else super().chunks(tensor)
