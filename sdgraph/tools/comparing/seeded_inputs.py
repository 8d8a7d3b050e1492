"""Generating the inputs on which two models are run."""

from collections.abc import Iterator, Mapping
from itertools import count

import numpy as np

from sdgraph.core import limits
from sdgraph.core.errors import Error, UnsupportedError, naming
from sdgraph.core.payload import Array
from sdgraph.core.shapes import Dim, Shape
from sdgraph.core.value import Value, refined

# An input of fewer elements may well have only one sign.
_FEW_ELEMENTS = 16
_LARGEST_INTEGER = 7


def common_types(first: Mapping[str, Value], second: Mapping[str, Value]) -> dict[str, Value]:
    """Return a type for each input that both models take, with the narrower of their dtypes."""
    types = {}
    for name in sorted(first):
        a, b = first[name], second[name]
        with naming(f"input {name!r}"):
            if (both := refined(a, Value(None, b.shape))) is None:
                raise Error(f"has shape {a.shape} in one model, and {b.shape} in the other")
            dtype = min((a, b), key=lambda v: v.dtype.itemsize if v.dtype else 99).dtype
            if both.shape is None or dtype is None or dtype.kind == "O":
                raise UnsupportedError(
                    "cannot be made up; give its --shape, or its values with --feed"
                )
            types[name] = Value(dtype, both.shape)
    return types


def symbol_sizes(types: Mapping[str, Value], known: Mapping[str, Value]) -> dict[Dim, int]:
    """Return the sizes that the symbolic dims of `types` have in the same inputs of `known`."""
    return {
        symbol: size
        for name, value in known.items()
        for symbol, size in zip(types[name].shape or (), value.shape or (), strict=False)
        if isinstance(symbol, str) and isinstance(size, int)
    }


def shape_choices(types: Mapping[str, Value], bound: Mapping[Dim, int]) -> list[dict[str, Shape]]:
    """List sizes to try for the open dims, starting with those that reveal the most.

    A model may need some dims to be equal. So they are first all distinct; then distinct by symbol
    and by axis; then all 2; and last all 1.
    """

    def sized(share_axes: bool, same: int | None = None) -> dict[str, Shape]:
        fresh = (size for size in count(2) if size not in bound.values())
        sizes = dict[object, int](bound.items())

        def size_of(name: str, axis: int, dim: Dim) -> int:
            if isinstance(dim, int):
                return dim
            key = dim or (axis if share_axes else (name, axis))
            if key not in sizes:
                sizes[key] = same or next(fresh)
            return sizes[key]

        return {
            name: tuple(size_of(name, axis, dim) for axis, dim in enumerate(value.shape or ()))
            for name, value in types.items()
        }

    choices = [sized(False), sized(True), sized(True, 2), sized(True, 1)]
    return [shapes for index, shapes in enumerate(choices) if shapes not in choices[:index]]


def draws(types: Mapping[str, Value], shapes: Mapping[str, Shape]) -> Iterator[dict[str, Array]]:
    """Yield sets of random inputs. Floats are normally distributed, and other numbers are 0 or 1.

    If there are few floats, or other numbers, the opposite values follow, so that a flag takes both
    branches. Larger integers come last.
    """
    random = np.random.default_rng(0)
    floats = {name for name, value in types.items() if "float" in (value.dtype_name or "")}

    def draw(lowest: int, highest: int) -> dict[str, Array]:
        arrays = {}
        for name, shape in shapes.items():
            with naming(f"input {name!r}"):
                limits.enforce_expansion(0, Value("float64", shape).nbytes or 0)
            is_float = name in floats
            arrays[name] = (
                random.standard_normal(shape)
                if is_float
                else random.integers(lowest, highest, shape, endpoint=True)
            )
        return arrays

    def typed(arrays: dict[str, Array]) -> dict[str, Array]:
        return {name: np.asarray(array).astype(types[name].dtype) for name, array in arrays.items()}

    first = draw(0, 1)
    yield typed(first)
    if any(name not in floats or array.size < _FEW_ELEMENTS for name, array in first.items()):
        yield typed(
            {name: -array if name in floats else 1 - array for name, array in first.items()}
        )
    if any("int" in (value.dtype_name or "") for value in types.values()):
        yield typed(draw(2, _LARGEST_INTEGER))
