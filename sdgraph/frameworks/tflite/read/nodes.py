"""Reading a subgraph's operators as nodes, a column at a time."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sdgraph.core import limits
from sdgraph.core.attributes import NO_ATTRS, Attrs
from sdgraph.core.elements import ELEMENTS
from sdgraph.core.errors import naming
from sdgraph.core.node import Names, NodeColumns
from sdgraph.core.node_table import NodeTable
from sdgraph.encodings.flatbuffers.columns import Columns
from sdgraph.encodings.flatbuffers.tables import Record, Tables
from sdgraph.encodings.flatbuffers.vectors import split_groups
from sdgraph.frameworks.tflite import residue
from sdgraph.frameworks.tflite.codes import CUSTOM, code_for, op_of
from sdgraph.frameworks.tflite.custom_options import custom_attrs
from sdgraph.frameworks.tflite.options import (
    CUSTOM_OPTIONS,
    INTERMEDIATES,
    UNIONS,
    attrs_of,
    options_type,
)
from sdgraph.frameworks.tflite.read.model_file import FIRST_OUTSIDE, LARGE_OPTIONS, ModelFile
from sdgraph.frameworks.tflite.read.tensors import Tensors
from sdgraph.storage.tensor_views import raw_tensor

_LISTS = ("inputs", "outputs", INTERMEDIATES)
# The fields that only the residue holds, with their usual values.
_UNUSED = {"custom_options_format": 0, "mutating_variable_inputs": None, "debug_metadata_index": -1}


class _Options(NamedTuple):
    """A table of options. Equal ones are one object, so that nodes share their attributes."""

    table: str
    record: Record


class Operators(NodeTable):
    """The operators of one subgraph. `subgraphs` has the name of each subgraph of the model."""

    may_nest = False

    def __init__(
        self, model: ModelFile, index: int, tensors: Tensors, subgraphs: Sequence[str]
    ) -> None:
        self.model = model
        self.tensors = tensors
        self.subgraphs = subgraphs
        self._vector = model.subgraphs.row(index).vector("operators")
        limits.enforce("the number of nodes", self._vector.count, limits.MAX_NODES)

    def __len__(self) -> int:
        return self._vector.count

    def columns(self, start: int, stop: int) -> NodeColumns:
        return _OperatorColumns(self, self._vector.columns(range(start, stop)))

    def verify(self) -> None:
        self.model.require_whole()

    @cached_property
    def ops_and_domains(self) -> list[tuple[str, str]]:
        """What each entry of the model's operator codes names."""
        return list(map(op_of, self.model.codes))


class _OperatorColumns:
    def __init__(self, owner: Operators, tables: Columns) -> None:
        self._owner = owner
        self._tables = tables
        self.names = [""] * tables.count
        self.after: list[Names] = [()] * tables.count

    def verify(self) -> None:
        self._owner.verify()

    @cached_property
    def _codes(self) -> list[int]:
        codes, model = self._tables.scalar_array("opcode_index"), self._owner.model
        model.require_indices(codes, len(model.codes), "an operator has code")
        return list(codes.tolist())

    @cached_property
    def ops(self) -> list[str]:
        return list(map([op for op, _ in self._owner.ops_and_domains].__getitem__, self._codes))

    @cached_property
    def domains(self) -> list[str]:
        return list(map([d for _, d in self._owner.ops_and_domains].__getitem__, self._codes))

    def _names_in(self, field: str) -> list[Names]:
        rows, counts = self._tables.flat_numbers(field)
        tensors = self._owner.tensors
        return split_groups(
            tensors.name_array[tensors.checked(rows, "an operator")].tolist(), counts
        )

    @cached_property
    def inputs(self) -> list[Names]:
        return self._names_in("inputs")

    @cached_property
    def outputs(self) -> list[Names]:
        return self._names_in("outputs")

    @cached_property
    def _options(self) -> dict[str, list[_Options | None]]:
        return {union: self._tables.union(union, _distinct_options) for union in UNIONS}

    @cached_property
    def attrs(self) -> list[Attrs]:
        owner, tables = self._owner, self._tables
        known: dict[tuple[int, int, int], Attrs] = {}
        found = []
        with naming(owner.model.file.path):
            for code, first, second in zip(self._codes, *self._options.values(), strict=True):
                if (key := (code, id(first), id(second))) not in known:
                    known[key] = self._builtin_attrs(code, first, second)
                found.append(known[key])
        if tables.has(INTERMEDIATES).any():
            for row, names in enumerate(self._names_in(INTERMEDIATES)):
                found[row] = found[row] | {INTERMEDIATES: names} if names else found[row]
        offsets, sizes = map(tables.scalar_array, LARGE_OPTIONS)
        for row in np.flatnonzero(tables.has(CUSTOM_OPTIONS) | (offsets >= FIRST_OUTSIDE)).tolist():
            if self.domains[row] != CUSTOM:
                continue
            if (offset := offsets.item(row)) < FIRST_OUTSIDE:
                found[row] = found[row] | custom_attrs(self._custom_options[row])
            else:
                size = sizes.item(row)
                view = raw_tensor(owner.model.file, offset, size, ELEMENTS["uint8"], (size,))
                found[row] = found[row] | {CUSTOM_OPTIONS: view}
        return found

    @cached_property
    def _custom_options(self) -> list[bytes | None]:
        return self._tables.blobs(CUSTOM_OPTIONS)

    def _builtin_attrs(self, code: int, *found: _Options | None) -> Attrs:
        """Return the attributes of the op's own table. LiteRT ignores one of another type."""
        wanted = options_type(*self._owner.ops_and_domains[code])
        for options in found:
            if wanted and options and options.table == wanted.table:
                return attrs_of(*options, self._owner.subgraphs) or NO_ATTRS
        return NO_ATTRS

    @cached_property
    def residues(self) -> list[bytes | None]:
        tables = self._tables
        # Whether a list is absent, empty or neither.
        fills = [
            (tables.has(name).astype(int) + (tables.vector_extents(name)[1] > 0)).tolist()
            for name in _LISTS
        ]
        plain = [
            tables.numbers(name) if tables.fields[name].is_vector else tables.scalars(name)
            for name in (*_UNUSED, *(f"{union}_type" for union in UNIONS))
        ]
        options = [list(map(id, column)) for column in self._options.values()]
        keys = zip(self._codes, self._custom_options, *fills, *plain, *options, strict=True)
        known: dict[tuple[object, ...], bytes | None] = {}
        found = []
        for row, key in enumerate(keys):
            if key not in known:
                known[key] = self._residue(row, *key[2:])
            found.append(known[key])
        return found

    def _residue(
        self, row: int, inputs: int, outputs: int, inner: int, *plain: object
    ) -> bytes | None:
        owner, index = self._owner, self._codes[row]
        op, domain = owner.ops_and_domains[index]
        code, usual_code = owner.model.codes[index], code_for(op, domain) or {}
        table = residue.differences(dict(zip(_UNUSED, plain, strict=False)), _UNUSED)
        table |= {
            name: None for name, fill in (("inputs", inputs), ("outputs", outputs)) if not fill
        }
        if inner == 1:
            table[INTERMEDIATES] = ()
        if self._first_codes[tuple(code.values())] != index:
            table["opcode_index"] = index
        wanted = options_type(op, domain)
        for union, number in zip(UNIONS, plain[len(_UNUSED) :], strict=False):
            options = self._options[union][row]
            usual = wanted.number if wanted and wanted.union == union else 0
            if number != usual or (usual and not options):
                table |= {f"{union}_type": number, union: options and options.record}
        data = self._custom_options[row]
        if data is not None and (domain != CUSTOM or CUSTOM_OPTIONS not in custom_attrs(data)):
            table[CUSTOM_OPTIONS] = data
        return residue.pack({"operator": table, "code": residue.differences(code, usual_code)})

    @cached_property
    def _first_codes(self) -> dict[tuple[object, ...], int]:
        """The index of each operator code. A file may list one twice."""
        codes = list(enumerate(self._owner.model.codes))
        return {tuple(code.values()): index for index, code in reversed(codes)}


def _distinct_options(tables: Tables) -> list[_Options]:
    known: dict[object, _Options] = {}
    # 0.0 equals -0.0, but their texts differ.
    key_of = repr if any(field.kind == "f" for field in tables.fields.values()) else tuple
    return [
        known.setdefault(key_of(record.values()), _Options(tables.kind, record))
        for record in tables.records()
    ]
