"""The values (Ref) and the nodes (Step) of a graph that is being built."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sdgraph.core.elements import Element
from sdgraph.core.errors import UnsupportedError
from sdgraph.core.payload import Array, Chunk, array_chunks
from sdgraph.core.shapes import Shape, format_shape
from sdgraph.core.tensors import Tensor, read_only
from sdgraph.core.value import UNKNOWN, Value
from sdgraph.ops.dims import Conflict, Dims, are_known, shape_of, static_shape

# The conditions under which a step runs. Each is a predicate and its value, or marks a body.
Guard = frozenset[tuple[Hashable, bool]]
# The op of a step that takes one of two values by a predicate. assembly.py joins these into Ifs.
CHOOSE = "#choose"
# A step's op may start with this domain of ONNX and a colon.
ML_DOMAIN, ML_OPSET = "ai.onnx.ml", 2
# Ends the name of a weight whose elements are moved, since its own name promises the same shape.
ARRANGED = "/arranged"


class NeedsShape(UnsupportedError):
    """Refuses a node that needs an open shape. The report adds which --shape to give."""

    def __init__(self) -> None:
        super().__init__("needs a shape that the model leaves open")


@dataclass(eq=False, slots=True)
class Ref:
    """A value: its dtype, its dims as far as they are known, and the step or the tensor behind it.

    `shape`, `rank`, `static` and `size` refuse the node if what they return is not known, and so do
    `constant`, `value` and `ints` if the value is no constant. Test `dims` and `tensor` to avoid
    that.
    """

    element: Element
    dims: Dims | None
    # Set for a constant.
    tensor: Tensor | None = None
    # For a few integers of which some are known, such as a shape: an array of ints and Open dims.
    items: Array | None = None
    step: "Step | None" = None
    # The name of the source's value with the same shape and elements, if there is one.
    name: str = ""
    # A list of tensors has the element and the dims of its items. While it is blank, the first item
    # to be written sets the dims.
    is_list: bool = False
    is_blank: bool = False
    # Some of a list's items may never have been written. See vocabulary/lists.py.
    has_gaps: bool = False
    # Integers that are dims, indices or flags, and so neither negative nor large.
    is_size: bool = False
    # The real and the imaginary part of complex numbers. See vocabulary/complex_numbers.py.
    parts: "tuple[Ref, Ref] | None" = None

    @property
    def shape(self) -> Dims:
        """The dims, of which some may be open."""
        if self.dims is None:
            raise NeedsShape
        return self.dims

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_static(self) -> bool:
        return self.dims is not None and are_known(*self.dims)

    @property
    def static(self) -> Shape:
        """The dims, all of which must be known."""
        if (shape := static_shape(self.dims)) is None:
            raise NeedsShape
        return shape

    def size(self, axis: int) -> int:
        """Return the size of one axis, which must be known."""
        if not isinstance(size := self.shape[axis], int):
            raise NeedsShape
        return size

    @property
    def constant(self) -> Tensor:
        if self.tensor is None:
            raise UnsupportedError(
                f"needs {repr(self.name) if self.name else 'an input'} to be a constant"
            )
        return self.tensor

    @property
    def value(self) -> Array:
        """The array of a constant."""
        return checked_array(self.constant)

    @property
    def ints(self) -> list[int]:
        """The elements of a constant, as a flat list of ints."""
        return list(map(int, self.value.ravel().tolist()))

    @property
    def is_float(self) -> bool:
        return "float" in self.element.name

    @property
    def type(self) -> Value:
        if self.is_list:
            return UNKNOWN
        return Value(self.element, None if self.dims is None else shape_of(self.dims))

    def new_like(self) -> "Ref":
        """Return a new value of the same type, which no step makes yet."""
        return Ref(
            self.element,
            self.dims,
            is_list=self.is_list,
            is_blank=self.is_blank,
            has_gaps=self.has_gaps,
        )

    def made_by(self, op: str) -> "Step | None":
        """Return the step that makes this value, if it has this op."""
        return self.step if self.step and self.step.op == op else None


@dataclass(eq=False, slots=True)
class Step:
    """A node. It is reached through its outputs, so one that nothing uses is dropped."""

    op: str
    # None is an optional input that is left out.
    inputs: Sequence[Ref | None]
    outputs: list[Ref]
    # The op decides the type of each. An If or a Loop has a Body among them.
    attrs: dict[str, Any]
    # The source's node, and its op.
    name: str = ""
    source_op: str = ""
    guard: Guard = frozenset()

    def input(self, index: int) -> Ref:
        """Return an input that the op requires."""
        return required(self.inputs[index])


@dataclass(eq=False)
class Body:
    """A nested graph. It has the steps that its results need and that run only under `condition`."""

    condition: tuple[Hashable, bool]
    inputs: list[Ref]
    results: list[Ref]
    steps: list[Step] = field(default_factory=list)


def required(ref: Ref | None) -> Ref:
    """Return an input that must be there, or refuse the node that leaves it out."""
    if ref is None:
        raise UnsupportedError("it leaves out one of its inputs")
    return ref


def require_real(refs: Iterable[Ref | None]) -> None:
    """Refuse the values that exist only as the two parts of complex numbers."""
    if any(ref and ref.parts for ref in refs):
        raise UnsupportedError("ONNX runtimes have no complex numbers")


def checked_array(tensor: Tensor) -> Array:
    """Return a tensor's array in native byte order, after verifying its checksum."""
    tensor.verify()
    array = tensor.load()
    return array.astype(array.dtype.newbyteorder("=")) if array.dtype.byteorder == ">" else array


class DerivedTensor(Tensor):
    """A tensor that is computed from other tensors on each access."""

    __slots__ = ("_compute", "_sources", "depth")

    def __init__(
        self, element: Element, shape: Shape, compute: Callable[..., ArrayLike], *sources: Tensor
    ):
        self.element, self.shape, self._compute, self._sources = element, shape, compute, sources
        if compute is np.asarray and self.size != sources[0].size:
            raise Conflict(f"{sources[0].size:,} elements cannot have shape {format_shape(shape)}")
        self.depth: int = 1 + max((getattr(source, "depth", 0) for source in sources), default=0)

    @property
    def identity(self) -> Hashable:
        """Equal for tensors that one function, with the same arguments, computes from tied ones."""
        compute = self._compute
        if len(self._sources) != 1:
            return id(self)
        is_order = isinstance(compute, partial) and compute.func is _reordered
        key = compute.args if isinstance(compute, partial) and is_order else compute
        return key, self.element, self.shape, self._sources[0].identity

    def load(self) -> Array:
        with np.errstate(all="ignore"):
            array = np.asarray(self._compute(*(source.load() for source in self._sources)))
            if array.size != self.size:
                raise Conflict(f"a constant of shape {array.shape} should have had {self.shape}")
            is_ours = array.dtype.newbyteorder("=") == self.element.dtype
            return read_only(
                (array if is_ours else array.astype(self.element.dtype)).reshape(self.shape)
            )

    def chunks(self) -> Iterator[Chunk]:
        if self._compute is np.asarray and self._sources[0].element is self.element:
            yield from self._sources[0].chunks()
            return
        self.verify()
        yield from array_chunks(self.load(), self.element)
        self.release()

    def release(self) -> None:
        for source in self._sources:
            source.release()

    def verify(self) -> None:
        for source in self._sources:
            source.verify()


def derived(
    element: Element, shape: Sequence[int], compute: Callable[..., ArrayLike], *sources: Ref
) -> Ref:
    """Return a constant that is computed from other constants, when it is read or written."""
    tensors = [source.constant for source in sources]
    if math.prod(shape) * element.itemsize >= 1 << 31 and not any(
        t.size >= math.prod(shape) for t in tensors
    ):
        raise UnsupportedError(
            f"would need a constant of shape {tuple(shape)}, which is past 2 GiB"
        )
    tensor = DerivedTensor(element, tuple(shape), compute, *tensors)
    return Ref(element, tuple(shape), tensor)


def reshaped(constant: Ref, *shape: int) -> Ref:
    """Return a constant in another shape, without reading it."""
    return derived(constant.element, shape, np.asarray, constant)


def transposed(constant: Ref, *order: int) -> Ref:
    """Return a constant with its axes in another order, without reading it."""
    shape = [constant.static[axis] for axis in order]
    return derived(constant.element, shape, partial(_reordered, order), constant)


def named_after(constant: Ref, source: Ref) -> Ref:
    """Return a constant, named as another arrangement of the source's weight."""
    if constant is not source and source.name:
        constant.name = source.name.removesuffix(ARRANGED) + ARRANGED
    return constant


def _reordered(order: tuple[int, ...], array: Array) -> Array:
    return array.transpose(order)


def section(axis: int, start: int, size: int, array: Array) -> Array:
    """Return `size` places of an axis, as a view."""
    return array[(slice(None),) * (axis % array.ndim) + (slice(start, start + size),)]
