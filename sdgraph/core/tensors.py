"""Tensors: one interface to arrays in memory, in files and yet to be computed."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from sdgraph.core.elements import BYTES, STRING, Element, element_of
from sdgraph.core.errors import Error
from sdgraph.core.payload import Array, Chunk, array_chunks
from sdgraph.core.shapes import Shape, checked_shape, format_shape


class Tensor:
    """An array whose type and shape are known without reading it. A subclass gives `load`."""

    __slots__ = ("element", "shape")

    element: Element
    shape: Shape

    def load(self) -> Array:
        """Return the values. They are read-only, unless the file was opened as writable."""
        raise NotImplementedError

    def chunks(self) -> Iterator[Chunk]:
        """Yield the canonical bytes (see payload.py) in bounded memory, verifying any checksum."""
        return array_chunks(self.load(), self.element)

    def stored(self) -> Array:
        """Return the bytes as a vector of uint8: a view if they lie in one piece, else canonical."""
        if self.element.bits >= 8 and (array := self.load()).flags.c_contiguous:
            return array.reshape(-1).view(np.uint8)
        return np.frombuffer(b"".join(self.chunks()), np.uint8)

    def verify(self) -> None:
        """Raise if the stored data is damaged. It reads only data in which damage can be found."""

    def release(self) -> None:
        """Hint that what `load` has read of a file will not be needed soon."""

    @property
    def identity(self) -> Hashable:
        """A key that is equal for tied tensors, which are the same memory under two names."""
        return id(self)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The length of the canonical bytes; 0 for text, whose length takes reading it."""
        return self.element.nbytes(math.prod(self.shape))

    def __reduce__(self) -> tuple[object, ...]:
        # The copy has no checksum, so this is the last chance to find damage.
        self.verify()
        return ArrayTensor, (np.array(self.load()), self.element)

    def __repr__(self) -> str:
        return f"<tensor {self.element} {format_shape(self.shape)}>"


def read_only(array: Array) -> Array:
    """Return a read-only view. The array itself stays as it is."""
    view = array.view()
    view.flags.writeable = False
    return view


def frozen(array: Array) -> Array:
    """Return a view of a newly made array that a caller cannot make writable again."""
    owner = array
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    owner.flags.writeable = False
    return read_only(array)


class ArrayTensor(Tensor):
    """A caller's array, held without a copy."""

    __slots__ = ("_array",)

    def __init__(self, array: Array, element: Element | None = None) -> None:
        self.element = element or element_of(array.dtype)
        self.shape = checked_shape(array.shape)
        if self.element is STRING and array.size and array.dtype == object:
            self.element = BYTES if all(isinstance(item, bytes) for item in array.flat) else STRING
        self._array = read_only(array)

    def load(self) -> Array:
        return self._array.view()

    @property
    def identity(self) -> Hashable:
        array = self._array
        return array.__array_interface__["data"][0], array.dtype, array.shape, array.strides


class LazyTensor:
    """Stands for an array that `load()` returns. Saving calls it once, and then lets the array go."""

    __slots__ = ("_tensor",)

    def __init__(self, dtype: object, shape: Iterable[int], load: Callable[[], object]) -> None:
        if not callable(load):
            raise Error(f"LazyTensor needs a function that returns the array, not {load!r}")
        self._tensor = _CallerTensor(element_of(dtype), checked_shape(shape), load)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._tensor.element.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._tensor.shape

    def __repr__(self) -> str:
        return f"LazyTensor({self._tensor.element}, {self.shape})"


class _CallerTensor(Tensor):
    """The tensor behind a LazyTensor. It checks what the caller's function returns."""

    __slots__ = ("_load",)

    def __init__(self, element: Element, shape: Shape, load: Callable[[], object]) -> None:
        self.element = element
        self.shape = shape
        self._load = load

    def _loaded(self) -> Tensor:
        tensor = as_tensor(self._load())
        both_text = tensor.element.is_text and self.element.is_text
        if tensor.shape != self.shape or not (tensor.element is self.element or both_text):
            raise Error(f"LazyTensor promised {self}, but its function returned {tensor}")
        return tensor

    def load(self) -> Array:
        tensor = self._loaded()
        # `verify` would call the function again, so the check is made here.
        tensor.verify()
        return tensor.load()

    def chunks(self) -> Iterator[Chunk]:
        return self._loaded().chunks()


def drain(chunks: Iterable[Chunk]) -> None:
    """Read chunks to the end, so that the checks made while reading them run."""
    for _ in chunks:
        pass


class _TaggedArray(Array):
    """The `base` of an array given to a caller. It records the tensor that the array came from.

    An array that comes back, as in `{**graph.tensors, name: new}`, is its tensor again: it keeps
    its checksum and its encoding, and is still copied in bounded memory.
    """

    __slots__ = ("tensor", "verify_graph")

    tensor: Tensor
    verify_graph: Callable[[], None] | None


def public_array(tensor: Tensor, verify_graph: Callable[[], None] | None = None) -> Array:
    """Return the tensor's array for a caller, tagged so that `as_tensor` finds the tensor again.

    `verify_graph` then verifies the checksum that covers its name, type and shape.
    """
    if isinstance(tensor, _CallerTensor):
        # Its function may return other values the next time.
        return tensor.load()
    # Twice, since numpy skips a base whose own base is a plain array.
    tagged = tensor.load().view(_TaggedArray).view()
    tagged.tensor, tagged.verify_graph = tensor, verify_graph
    return tagged.view(np.ndarray)


def _source_tensor(array: Array) -> Tensor | None:
    """Return the tensor that the array came from, unless the caller has changed its layout."""
    tagged = array.base
    if not isinstance(tagged, _TaggedArray) or not hasattr(tagged, "tensor"):
        return None
    if tagged.verify_graph:
        tagged.verify_graph()
    ours, theirs = ((a.shape, a.strides, a.dtype, a.flags.writeable) for a in (tagged, array))
    if ours == theirs:
        return tagged.tensor
    tagged.tensor.verify()
    return None


def as_tensor(value: object) -> Tensor:
    """Convert a caller's array or LazyTensor to a Tensor, without copying an array."""
    if isinstance(value, Tensor):
        return value
    if isinstance(value, LazyTensor):
        return value._tensor
    if type(value) is np.ndarray and (source := _source_tensor(value)):
        return source
    if type(value) is not np.ndarray and hasattr(value, "mask") and np.any(value.mask):
        raise Error("a masked array cannot be stored: fill it first")
    try:
        array = _as_array(value)
    except (BufferError, TypeError, ValueError, RuntimeError) as error:
        raise Error(f"a {type(value).__name__} cannot be made an array: {error}") from None
    return ArrayTensor(array)


def _as_array(value: object) -> Array:
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
        return np.asarray(value)
    # An array's own conversion comes first, since it may fetch the data from a device.
    with suppress(TypeError, RuntimeError):
        if hasattr(value, "__array__"):
            return np.asarray(value)
    from sdgraph.core.dlpack import from_dlpack

    return from_dlpack(value)


def same_tensor(first: Tensor, second: Tensor) -> bool:
    """Return whether two tensors are equal bit for bit, so NaN equals NaN."""
    if first is second:
        return True
    if first.element is not second.element or first.shape != second.shape:
        return False
    return b"".join(first.chunks()) == b"".join(second.chunks())
