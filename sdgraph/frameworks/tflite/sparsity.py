"""SparsityParameters as the flat positions of a sparse tensor's values, and back.

The parameters are a tree with a level for each axis, and for each axis of a block. A level is dense, or
lists the indices that occur under each entry of the level above.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sdgraph.core.errors import FormatError
from sdgraph.core.payload import Array
from sdgraph.core.shapes import Shape, c_strides
from sdgraph.encodings.flatbuffers.tables import Record
from sdgraph.frameworks.tflite.generated.enums import DimensionType, SparseIndexVector

_VECTORS = ("array_segments", "array_indices")
_LARGEST_INDEX = {SparseIndexVector.Uint16Vector: 0xFFFF, SparseIndexVector.Uint8Vector: 0xFF}


class _Level(NamedTuple):
    table: Record
    size: int
    # The distance between its entries in the dense array, in elements.
    stride: int

    @property
    def is_dense(self) -> bool:
        return bool(self.table.get("format", 0) == DimensionType.DENSE)

    def vector(self, name: str) -> Array:
        values = (self.table.get(name) or {}).get("values") or ()
        return np.array(list(values) if isinstance(values, bytes) else values, np.int64)


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise FormatError(f"its sparsity is damaged: {fault}")


def _levels(sparsity: Record, shape: Shape) -> list[_Level]:
    order, blocked, tables = (
        sparsity.get(name) or () for name in ("traversal_order", "block_map", "dim_metadata")
    )
    rank, strides = len(shape), list(c_strides(shape))
    is_order = sorted(order) == list(range(rank + len(blocked))) and len(tables) == len(order)
    _require(is_order, "it does not list each axis once")
    are_axes = len(set(blocked)) == len(blocked) and all(0 <= axis < rank for axis in blocked)
    _require(are_axes, "its blocks name no axes")
    sizes = list(shape)
    for number, axis in enumerate(blocked, rank):
        block = tables[order.index(number)].get("dense_size", 0)
        _require(block > 0 and not shape[axis] % block, "its blocks do not divide the shape")
        sizes.append(block)
        strides.append(strides[axis])
        sizes[axis], strides[axis] = sizes[axis] // block, strides[axis] * block
    return [_Level(table, sizes[n], strides[n]) for n, table in zip(order, tables, strict=True)]


def value_count(sparsity: Record, shape: Shape) -> int:
    """Return how many values are stored, or raise FormatError if the parameters do not fit."""
    count = 1
    for level in _levels(sparsity, shape):
        _require(level.size, "the tensor is empty")
        if level.is_dense:
            _require(level.table.get("dense_size") == level.size, "a level has another size")
            count *= level.size
            continue
        _require(level.table["format"] == DimensionType.SPARSE_CSR, "a level has no known format")
        segments, indices = map(level.vector, _VECTORS)
        are_ends = len(segments) == count + 1 and segments[0] == 0 and segments[-1] == len(indices)
        _require(are_ends and (np.diff(segments) >= 0).all(), "its segments are out of order")
        _require(((indices >= 0) & (indices < level.size)).all(), "an index is out of range")
        count = len(indices)
    return count


def positions_in(sparsity: Record, shape: Shape) -> Array:
    """Return the flat position of each value. `value_count` must have accepted the parameters."""
    positions = np.zeros(1, np.int64)
    for level in _levels(sparsity, shape):
        if not len(positions):
            break
        if level.is_dense:
            positions = (positions[:, None] + np.arange(level.size) * level.stride).reshape(-1)
        else:
            segments, indices = map(level.vector, _VECTORS)
            positions = np.repeat(positions, np.diff(segments)) + indices * level.stride
    return positions


def outline_of(sparsity: Record) -> Record:
    """Return the parameters without their segments and indices."""
    levels = [
        {name: value for name, value in table.items() if name not in _VECTORS}
        for table in sparsity.get("dim_metadata") or ()
    ]
    return sparsity | {"dim_metadata": tuple(levels)}


def filled_in(outline: Record, shape: Shape, positions: Array) -> Record:
    """Return an outline with the segments and indices that these positions need.

    Whether the positions can be said in this outline at all, `describes` tells.
    """
    return outline | {"dim_metadata": tuple(_filled_levels(_levels(outline, shape), positions))}


def _filled_levels(levels: list[_Level], positions: Array) -> Iterator[Record]:
    # Each value's entry in the level above, and the number of those entries.
    entries, count = np.zeros(len(positions), np.int64), 1
    for level in levels:
        indices = positions // level.stride % max(1, level.size)
        if level.is_dense:
            entries, count = entries * level.size + indices, count * level.size
            yield level.table | dict.fromkeys(_VECTORS)
            continue
        is_first = np.diff(entries * level.size + indices, prepend=-1) != 0
        segments = np.cumsum(np.bincount(entries[is_first] + 1, minlength=count + 1))
        yield (
            level.table
            | _index_vector(level.table, "array_segments", segments)
            | _index_vector(level.table, "array_indices", indices[is_first])
        )
        entries, count = np.cumsum(is_first) - 1, int(is_first.sum())


def _index_vector(table: Record, name: str, numbers: Array) -> Record:
    """Return the fields for a vector, in the type that the table names if the numbers fit that."""
    kind = table.get(f"{name}_type")
    if kind not in _LARGEST_INDEX or numbers.max(initial=0) > _LARGEST_INDEX[kind]:
        kind = SparseIndexVector.Int32Vector
    values = bytes(numbers.tolist()) if kind == SparseIndexVector.Uint8Vector else numbers.tolist()
    return {f"{name}_type": kind, name: {"values": values if type(values) is bytes else (*values,)}}


def describes(sparsity: Record, shape: Shape, positions: Array) -> bool:
    """Return whether the parameters give exactly these positions."""
    try:
        is_as_many = value_count(sparsity, shape) == len(positions)
    except FormatError:
        return False
    return is_as_many and np.array_equal(positions_in(sparsity, shape), positions)


def all_dense(shape: Shape) -> Record:
    """Return parameters that keep every value, for an op that takes only a sparse tensor."""
    levels = [{"format": DimensionType.DENSE, "dense_size": size} for size in shape]
    return {"traversal_order": tuple(range(len(shape))), "dim_metadata": levels}
