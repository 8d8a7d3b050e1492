"""Laying out variables: their kinds, types and tensors."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sdgraph.core.content import Content, tensor_type
from sdgraph.core.payload import Array
from sdgraph.core.quantization import Quantization, ValueEncoding
from sdgraph.core.tensors import Tensor
from sdgraph.core.value import UNKNOWN, Value, element_in, quantization_in
from sdgraph.encodings.flatbuffers.builder import SHARED_BYTES, Builder, Column, Numbering, integers
from sdgraph.encodings.flatbuffers.tables import Record
from sdgraph.fb.dtypes import ANNEX_CODES, ELEMENT_OF_DTYPE, dtype_code
from sdgraph.fb.generated.enums import VarType
from sdgraph.fb.write.items import ItemWriter
from sdgraph.fb.write.payloads import PayloadWriter
from sdgraph.fb.write.wiring import Wiring


class VariableOrders(NamedTuple):
    """The rows of one graph that have a tensor, and a declared type, in the model's own order."""

    tensors: Array
    declared: Array
    has_annexes: bool


class VariableWriter:
    """Collects the variables of every graph, end to end."""

    def __init__(self, payloads: PayloadWriter, items: ItemWriter) -> None:
        self._payloads = payloads
        self._items = items
        self._count = 0
        self._kinds: list[Array] = []
        self._arrays: dict[int, Tensor] = {}
        # Each variable's type and annex table, as numbers into the distinct ones.
        self._types = Numbering({UNKNOWN: 0})
        self._type_numbers: list[Array] = []
        self.annexes: list[Record] = [{}]
        self._shared_annexes: dict[tuple[Value | None, bytes | None], int] = {}
        self.annex_numbers: list[Array] = []
        self.has_quantization = False

    def add(self, content: Content, wiring: Wiring) -> VariableOrders:
        """Collect the next graph's variables, and place their tensors."""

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

        annex_tensors = {}
        for row, (name, tensor) in zip(tensor_rows.tolist(), tensors.items(), strict=True):
            label = f"tensor {name!r}"
            if self._payloads.fits_flat_array(tensor, label):
                self._arrays[self._count + row] = tensor
            else:
                annex_tensors[name] = self._items.item(tensor, label)

        residues = {
            name: residue
            for name, residue in content.value_residues.items()
            if isinstance(residue, bytes) and name in wiring.row_of
        }
        annexed = list(declared | residues | annex_tensors)
        annexes = np.zeros(len(wiring.names), np.int64)
        annexes[rows_of(annexed)] = [
            self._annex_number(declared.get(name), residues.get(name), annex_tensors.get(name))
            for name in annexed
        ]
        self._kinds.append(kinds)
        self._type_numbers.append(types)
        self.annex_numbers.append(annexes)
        self._count += len(wiring.names)
        return VariableOrders(tensor_rows, declared_rows, bool(annexed))

    def _annex_number(
        self, value: Value | None, residue: bytes | None, tensor: Record | None
    ) -> int:
        """Return the index in `annexes` of a variable's VariableAnnex. Small equal ones are shared."""
        number = None if tensor else self._shared_annexes.get((value, residue))
        if number is not None:
            return number
        annex: Record = {"declared": value is not None, "residue": residue, "tensor": tensor}
        size = len(residue or b"")
        if value is not None:
            element = element_in(value)
            if element and ELEMENT_OF_DTYPE.get(dtype_code(element)) is not element:
                annex["element"] = ANNEX_CODES[element]
            symbols = [dim if isinstance(dim, str) else "" for dim in value.shape or ()]
            if any(symbols):
                annex["symbols"] = symbols
                size += sum(map(len, symbols))
            if scales := quantization_in(value):
                self.has_quantization = True
                annex["quantization"] = record = _quantization_record(scales)
                size += 12 * len(record.get("scale", ())) + len(scales.name)
        self.annexes.append(annex)
        if not tensor and size <= SHARED_BYTES:
            self._shared_annexes[value, residue] = len(self.annexes) - 1
        return len(self.annexes) - 1

    def columns(self, builder: Builder) -> dict[str, Column]:
        """Return FlatVariable's columns, except for names and ids."""
        types = np.concatenate(self._type_numbers)
        ranked = [value for value in self._types if value.shape is not None]
        dims = [
            dim if isinstance(dim, int) else -1 for value in ranked for dim in value.shape or ()
        ]
        shapes = np.zeros(len(self._types), np.int64)
        shapes[integers(map(self._types.__getitem__, ranked))] = builder.number_vectors(
            "q", integers(dims), integers(len(value.shape or ()) for value in ranked)
        )
        arrays = np.zeros(self._count, np.int64)
        arrays[integers(self._arrays)] = builder.records("FlatArray", list(self._arrays.values()))
        return {
            "dtype": integers(dtype_code(element_in(value)) for value in self._types)[types],
            "shape": shapes[types],
            "ndarray": arrays,
            "variabletype": np.concatenate(self._kinds),
        }


def _quantization_record(scales: ValueEncoding) -> Record:
    if not isinstance(scales, Quantization):
        return {"opaque": scales.name}
    return {
        "scale": scales.scale.tolist(),
        "zero_point": scales.zero_point.tolist(),
        "axis": scales.axis,
    }
