"""Reading a subgraph's tensors: their names, types, data and residue."""

from collections.abc import Callable, Iterator, Mapping, Sequence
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
_MANY_LOOKUPS = 8


class Tensors:
    """The tensors of one subgraph. A row is an index into SubGraph.tensors."""

    def __init__(self, model: ModelFile, index: int) -> None:
        self._model = model
        self._subgraph = model.subgraphs.row(index)
        self._vector = self._subgraph.vector("tensors")
        self._span = slice(*model.first_tensors[index : index + 2])
        self._lookups = 0

    @cached_property
    def names(self) -> list[str]:
        """A unique name for each. Where names clash, an input or an output keeps its own."""
        stated = self._vector.all().strings("name")
        if all_present(stated) and all(stated) and len(set(stated)) == len(stated):
            return stated
        unique, names = UniqueNames(filter(None, stated)), dict[int, str]()
        ends = [*self._subgraph.array("inputs").tolist(), *self._subgraph.array("outputs").tolist()]
        rows = [row for row in dict.fromkeys([*ends, *range(len(stated))]) if row >= 0]
        for row in sorted(rows, key=lambda row: not stated[row]):
            names[row] = unique.claim(stated[row] or f"tensor_{row}")
        return [names[row] for row in range(len(stated))]

    @cached_property
    def name_array(self) -> Array:
        """The names, for indexing. -1 gives "", an omitted tensor."""
        return np.fromiter([*self.names, ""], object, len(self.names) + 1)

    @cached_property
    def constant_rows(self) -> list[int]:
        is_constant = self._model.has_data[self._span]
        if (is_empty := self._model.needs_no_data[self._span] & ~is_constant).any():
            vector = self._subgraph.vector("operators")
            operators = vector.columns(range(vector.count))
            filled = [operators.flat_numbers(field)[0] for field in ("outputs", "intermediates")]
            rows = np.concatenate([*filled, self._subgraph.array("inputs")])
            is_empty[rows[rows >= 0]] = False
            is_empty &= ~np.array(self._vector.all().scalars("is_variable"))
            is_constant = is_constant | is_empty
        return list(np.flatnonzero(is_constant).tolist())

    @cached_property
    def _records(self) -> list[Record]:
        return self._vector.all().records()

    def _record(self, row: int) -> Record:
        self._lookups += 1
        is_few = self._lookups < _MANY_LOOKUPS
        return self._vector.row(row).records()[0] if is_few else self._records[row]

    def type_at(self, row: int) -> Value:
        record = self._record(row)
        value = value_in(record, self._model.states_ranks)
        if not self._model.has_data[self._span.start + row]:
            return value
        return with_shape(value, record["shape"] or ())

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
        if (needed := Value(element, stored).nbytes or 0) > size:
            raise size_error(size, element, stored, needed)
        values = raw_tensor(file, start, needed, element, stored)
        if not parameters:
            return values
        index_type = ELEMENTS["int32" if np.prod(shape) < 1 << 31 else "int64"]
        positions = decoded_on_access(
            index_type,
            stored,
            lambda: sparsity.positions_in(parameters, shape).astype(index_type.dtype),
        )
        return SPARSE.tensor(shape, values, positions)

    def _extent(self, row: int) -> tuple[int, int]:
        """Return where a tensor's buffer starts, and its size."""
        model = self._model
        if not model.has_data[self._span.start + row]:
            return 0, 0
        buffer = model.tensor_buffers.item(self._span.start + row)
        return model.buffer_starts.item(buffer), model.buffer_sizes.item(buffer)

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
    """Some of a subgraph's tensors or types, by name. Each is decoded when it is first looked up."""

    def __init__(
        self, path: str, names: Sequence[str], rows: Sequence[int], decode: Callable[[int], T]
    ) -> None:
        self._path = path
        self._rows = dict(zip(map(names.__getitem__, rows), rows, strict=True))
        self._decode = decode
        self._found: dict[str, T] = {}

    def __getitem__(self, name: str) -> T:
        if name not in self._found:
            try:
                self._found[name] = self._decode(self._rows[name])
            except Error as error:
                error.args = (str(error).removeprefix(f"{self._path}: "),)
                raise name_error(name_error(error, f"tensor {name!r}"), self._path) from None
        return self._found[name]

    def __contains__(self, name: object) -> bool:
        return name in self._rows

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)
