"""Laying out variables: their kinds, types and tensors."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from sdgraph.core.content import Content, tensor_type
from sdgraph.core.payload import Array
from sdgraph.core.tensors import Tensor
from sdgraph.core.value import UNKNOWN, Value, element_in
from sdgraph.encodings.flatbuffers.builder import SHARED_BYTES, Builder, Numbering, integers
from sdgraph.encodings.flatbuffers.tables import Record
from sdgraph.fb.dtypes import ANNEX_CODES, ELEMENT_OF_DTYPE, dtype_code
from sdgraph.fb.generated.enums import VarType
from sdgraph.fb.write.items import ItemWriter
from sdgraph.fb.write.payloads import PayloadWriter
from sdgraph.fb.write.wiring import Wiring


class VariableOrders(NamedTuple):
    tensors: Array
    declared: Array
    has_notes: bool


class VariableWriter:
    """Gathers the variables of every graph, end to end."""

    def __init__(self, payloads: PayloadWriter, items: ItemWriter) -> None:
        self._payloads = payloads
        self._items = items
        self._count = 0
        self._kinds: list[Array] = []
        self._arrays: dict[int, Tensor] = {}
        # Each variable's type and annex table, as numbers into the distinct ones.
        self._types = Numbering({UNKNOWN: 0})
        self._type_numbers: list[Array] = []
        self.notes: list[Record] = [{}]
        self._shared_notes: dict[tuple[Any, ...], int] = {}
        self.note_numbers: list[Array] = []

    def add(self, content: Content, wiring: Wiring) -> VariableOrders:
        def rows_of(names: Iterable[str]) -> Array:
            return integers(map(wiring.row_of.__getitem__, names))

        tensors, declared = dict(content.tensors), dict(content.declared)
        tensor_rows, declared_rows = rows_of(tensors), rows_of(declared)
        kinds = np.full(len(wiring.names), VarType.ARRAY, np.int8)
        kinds[tensor_rows] = VarType.CONSTANT
        kinds[rows_of(content.inputs)] = VarType.PLACEHOLDER

        types = np.zeros(len(wiring.names), np.int64)
        types[tensor_rows] = [self._types[tensor_type(tensor)] for tensor in tensors.values()]
        types[declared_rows] = list(map(self._types.__getitem__, declared.values()))

        detached = {}
        for row, (name, tensor) in zip(tensor_rows.tolist(), tensors.items(), strict=True):
            label = f"tensor {name!r}"
            if self._payloads.fits_flat_array(tensor, label):
                self._arrays[self._count + row] = tensor
            else:
                detached[name] = self._items.item(tensor, label)

        residues = {
            name: residue
            for name, residue in content.value_residues.items()
            if isinstance(residue, bytes) and name in wiring.row_of
        }
        noted = list(declared | residues | detached)
        notes = np.zeros(len(wiring.names), np.int64)
        notes[rows_of(noted)] = [
            self._note(declared.get(name), residues.get(name), detached.get(name)) for name in noted
        ]
        self._kinds.append(kinds)
        self._type_numbers.append(types)
        self.note_numbers.append(notes)
        self._count += len(wiring.names)
        return VariableOrders(tensor_rows, declared_rows, bool(noted))

    def _note(self, value: Value | None, residue: bytes | None, tensor: Record | None) -> int:
        number = None if tensor else self._shared_notes.get((value, residue))
        if number is not None:
            return number
        note: Record = {"declared": value is not None, "residue": residue, "tensor": tensor}
        size = len(residue or b"")
        if value is not None:
            element = element_in(value)
            if element and ELEMENT_OF_DTYPE.get(dtype_code(element)) is not element:
                note["element"] = ANNEX_CODES[element]
            symbols = [dim if isinstance(dim, str) else "" for dim in value.shape or ()]
            if any(symbols):
                note["symbols"] = symbols
                size += sum(map(len, symbols))
        self.notes.append(note)
        if not tensor and size <= SHARED_BYTES:
            self._shared_notes[value, residue] = len(self.notes) - 1
        return len(self.notes) - 1

    def columns(self, builder: Builder) -> dict[str, Any]:
        """FlatVariable's columns, but for names and ids."""
        types = np.concatenate(self._type_numbers)
        ranked = [value for value in self._types if value.shape is not None]
        dims = [dim if isinstance(dim, int) else -1 for value in ranked for dim in value.shape]
        shapes = np.zeros(len(self._types), np.int64)
        shapes[integers(map(self._types.__getitem__, ranked))] = builder.number_vectors(
            "q", integers(dims), integers(len(value.shape) for value in ranked)
        )
        arrays = np.zeros(self._count, np.int64)
        arrays[integers(self._arrays)] = builder.records("FlatArray", list(self._arrays.values()))
        return {
            "dtype": integers(dtype_code(element_in(value)) for value in self._types)[types],
            "shape": shapes[types],
            "ndarray": arrays,
            "variabletype": np.concatenate(self._kinds),
        }
