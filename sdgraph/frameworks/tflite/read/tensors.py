"""Reading a subgraph's tensors: their names, types, data and residue."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from sdgraph.core.compact import SPARSE
from sdgraph.core.elements import ELEMENTS
from sdgraph.core.encoding import decoded_on_access
from sdgraph.core.errors import Error, name_error
from sdgraph.core.names import UniqueNames
from sdgraph.core.payload import Array
from sdgraph.core.shapes import Shape, checked_shape
from sdgraph.core.tensors import Tensor
from sdgraph.core.value import Value, element_in, with_shape
from sdgraph.encodings.flatbuffers.tables import Record, Tables, all_present
from sdgraph.frameworks.tflite import residue, sparsity
from sdgraph.frameworks.tflite.codes import ELEMENT_OF_TYPE
from sdgraph.frameworks.tflite.read.model_file import ModelFile
from sdgraph.frameworks.tflite.strings import decode_strings
from sdgraph.frameworks.tflite.value_types import type_fields, value_in
from sdgraph.storage.tensor_views import raw_tensor, size_error

T = TypeVar("T")
# From this many look-ups on, all tensors are decoded at once.
_MANY_LOOKUPS = 16


class Tensors:
    """The tensors of one subgraph. A row is an index into SubGraph.tensors."""

    def __init__(self, model: ModelFile, index: int) -> None:
        self._model = model
        self._subgraph = model.subgraphs.row(index)
        self._vector = self._subgraph.vector("tensors")
        self._lookups = 0
        self._extents: dict[int, tuple[int, int]] = {}

    @cached_property
    def names(self) -> list[str]:
        """A unique name for each. Where names clash, an input or an output keeps its own."""
        stated = self._vector.strings("name")
        if all_present(stated) and all(stated) and len(set(stated)) == len(stated):
            return stated
        unique, names = UniqueNames(filter(None, stated)), dict[int, str]()
        ends = [*self.rows_in("inputs").tolist(), *self.rows_in("outputs").tolist()]
        rows = [row for row in dict.fromkeys([*ends, *range(len(stated))]) if row >= 0]
        for row in sorted(rows, key=lambda row: not stated[row]):
            names[row] = unique.claim(stated[row] or f"tensor_{row}")
        return [names[row] for row in range(len(stated))]

    @cached_property
    def rows(self) -> dict[str, int]:
        return dict(zip(self.names, range(self._vector.count), strict=True))

    @cached_property
    def name_array(self) -> Array:
        """The names, for indexing. -1 gives "", an omitted tensor."""
        return np.fromiter([*self.names, ""], object, len(self.names) + 1)

    def rows_in(self, field: str) -> Array:
        """Return the subgraph's "inputs" or "outputs"."""
        return self.checked(self._subgraph.array(field), "a subgraph")

    def checked(self, rows: Array, owner: str) -> Array:
        """Return the rows that a subgraph or an operator lists, or raise if one does not exist."""
        self._model.require_indices(rows, self._vector.count, f"{owner} has tensor", -1)
        return rows

    def _extent(self, row: int) -> tuple[int, int]:
        """Return where a tensor's buffer starts, and its size."""
        if row not in self._extents:
            self._extents[row] = self._read_extent(row)
        return self._extents[row]

    def _read_extent(self, row: int) -> tuple[int, int]:
        model, is_few = self._model, self._is_one_of_few()
        index = self._vector.row(row).scalars("buffer")[0] if is_few else self._buffers[row]
        # LiteRT takes buffer 0 for empty, whatever it holds.
        if not index:
            return 0, 0
        if index >= model.buffers.count:
            raise model.region.damaged(f"a tensor has buffer {index:,}, which does not exist")
        return model.extents(model.buffers.row(index))[0] if is_few else model.all_extents[index]

    def _is_one_of_few(self) -> bool:
        self._lookups += 1
        return self._lookups < _MANY_LOOKUPS

    @cached_property
    def _buffers(self) -> list[int]:
        return self._vector.all().scalars("buffer")

    def is_constant(self, row: int) -> bool:
        return self._extent(row)[1] > 0 or row in self._empty_constants

    @cached_property
    def _empty_constants(self) -> set[int]:
        """The rows that need no bytes, as they are empty or sparse, and that nothing else fills."""
        tables = self._vector.all()
        fields = tables.numbers("shape"), tables.targets("sparsity"), tables.scalars("is_variable")
        rows = {
            row
            for row, (shape, sparse, is_variable) in enumerate(zip(*fields, strict=True))
            if (sparse or 0 in (shape or ())) and not is_variable
        }
        if not rows:
            return rows
        vector = self._subgraph.vector("operators")
        operators = vector.columns(range(vector.count))
        filled = (
            operators.flat_numbers(field)[0].tolist() for field in ("outputs", "intermediates")
        )
        return rows.difference(*filled, self.rows_in("inputs").tolist())

    @cached_property
    def _records(self) -> list[Record]:
        return self._vector.all().records()

    def _record(self, row: int) -> Record:
        return self._vector.row(row).records()[0] if self._is_one_of_few() else self._records[row]

    def type_at(self, row: int) -> Value:
        record = self._record(row)
        value = value_in(record, self._model.states_ranks)
        return (
            with_shape(value, checked_shape(record["shape"] or ()))
            if self._extent(row)[1]
            else value
        )

    def tensor_at(self, row: int) -> Tensor:
        model, file, table = self._model, self._model.file, self._vector.row(row)
        start, size = self._extent(row)
        shape = checked_shape(table.numbers("shape")[0] or ())
        element = ELEMENT_OF_TYPE.get(table.scalars("type")[0])
        if element is None:
            return raw_tensor(file, start, size, ELEMENTS["uint8"], (size,))
        if element.is_text and size:
            view = partial(file.view, start, size)
            return decoded_on_access(
                element,
                shape,
                lambda: decode_strings(view(), shape),
                writable=file.writable,
                identity=(id(model), start, shape),
                stored=view,
            )
        if element.is_text:
            return decoded_on_access(element, shape, partial(_no_strings, shape))
        parameters = table.child("sparsity", Tables.records)[0]
        stored = (sparsity.value_count(parameters, shape),) if parameters else shape
        if (needed := element.nbytes(math.prod(stored))) > size:
            raise size_error(size, element, stored, needed)
        values = raw_tensor(file, start, needed, element, stored)
        if not parameters:
            return values
        index_type = ELEMENTS["int32" if math.prod(shape) < 1 << 31 else "int64"]
        positions = decoded_on_access(
            index_type,
            stored,
            lambda: sparsity.positions_in(parameters, shape).astype(index_type.dtype),
        )
        return SPARSE.tensor(shape, values, positions)

    def residues(
        self, types: Mapping[str, Value], tensors: Mapping[str, Tensor], in_signatures: set[str]
    ) -> dict[str, object]:
        """Return what each tensor's table says besides its type and its data."""
        found, tails = dict[str, object](), 0
        for row, (name, record) in enumerate(zip(self.names, self._records, strict=True)):
            value, tensor = types[name], tensors.get(name)
            usual: Record = type_fields(value) | {"name": name, "buffer": 0}
            table = residue.differences(record, usual)
            kept: Record = {"tensor": table}
            if parameters := table.pop("quantization", 0):
                if changes := residue.differences(parameters, usual["quantization"]):
                    table["quantization"] = changes
                kept |= self._scale_names(parameters["details"] or {})
            elif parameters is None:
                table["quantization"] = None
            if "name" in table or name in in_signatures:
                kept["given_name"] = name
            if tensor is not None and element_in(value) is None:
                table["shape"] = record["shape"]
            elif tensor is not None and not tensor.element.is_text:
                kept["tail"] = self._tail(row, record, tensor)
                self._model.region.check_size(tails := tails + len(kept["tail"]), "its buffers")
                if record["sparsity"]:
                    table["sparsity"] = _sparsity_residue(record["sparsity"], tensor.shape)
            found[name] = residue.pack(kept)
        return {name: data for name, data in found.items() if data}

    def _tail(self, row: int, record: Record, tensor: Tensor) -> bytes:
        start, size = self._extent(row)
        count = (
            sparsity.value_count(record["sparsity"], tensor.shape) if record["sparsity"] else None
        )
        used = tensor.nbytes if count is None else tensor.element.nbytes(count)
        return self._model.file.read(start + used, size - used)

    def _scale_names(self, details: Record) -> dict[str, str]:
        """Return the values that the details of a quantisation refer to."""
        rows = {field: details[field] for field in ("scales", "zero_points") if field in details}
        if any(row >= len(self.names) for row in rows.values()):
            raise self._model.region.damaged("a tensor's scales are a tensor that does not exist")
        return {field: self.names[row] for field, row in rows.items() if row >= 0}


def _no_strings(shape: Shape) -> Array:
    return decode_strings(b"\0\0\0\0\x08\0\0\0", shape)


def _sparsity_residue(parameters: Record, shape: Shape) -> Record:
    """Return the parameters, without their vectors if the writer can make those again."""
    outline = sparsity.outline_of(parameters)
    rebuilt = sparsity.filled_in(outline, shape, sparsity.positions_in(parameters, shape))
    return outline if rebuilt == parameters else parameters


class RowMap(Mapping[str, T]):
    """A subgraph's tensors or types, by name. Each is decoded when it is first looked up.

    `has` tells which rows it includes.
    """

    def __init__(
        self,
        path: str,
        rows: Mapping[str, int],
        has: Callable[[int], bool],
        decode: Callable[[int], T],
    ) -> None:
        self._path = path
        self._rows = rows
        self._has = has
        self._decode = decode
        self._found: dict[str, T] = {}

    def __getitem__(self, name: str) -> T:
        if name not in self._found:
            if name not in self:
                raise KeyError(name)
            try:
                self._found[name] = self._decode(self._rows[name])
            except Error as error:
                error.args = (str(error).removeprefix(f"{self._path}: "),)
                raise name_error(name_error(error, f"tensor {name!r}"), self._path) from None
        return self._found[name]

    def __contains__(self, name: object) -> bool:
        return name in self._found or (name in self._rows and self._has(self._rows[str(name)]))

    @cached_property
    def _names(self) -> list[str]:
        return [name for name, row in self._rows.items() if self._has(row)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
