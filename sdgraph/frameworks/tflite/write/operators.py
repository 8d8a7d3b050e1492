"""Making Operator tables, and numbering their codes."""

from collections.abc import Mapping

from sdgraph.core.attributes import Attrs
from sdgraph.core.errors import UnsupportedError, hint, some_of
from sdgraph.core.node import NodeRecord
from sdgraph.core.tensors import Tensor
from sdgraph.encodings.flatbuffers.tables import Record
from sdgraph.frameworks.tflite import residue
from sdgraph.frameworks.tflite.codes import CUSTOM, code_for, op_of
from sdgraph.frameworks.tflite.custom_options import custom_bytes
from sdgraph.frameworks.tflite.generated.enums import BuiltinOperator
from sdgraph.frameworks.tflite.options import (
    CUSTOM_OPTIONS,
    INTERMEDIATES,
    UNIONS,
    intermediates_of,
    options_type,
    table_for,
)
from sdgraph.frameworks.tflite.write.buffers import Payload

# The fields of an OperatorCode, with their defaults.
_BLANK_CODE = {"deprecated_builtin_code": 0, "custom_code": None, "version": 1, "builtin_code": 0}
_KEPT_FIELDS = ("custom_options_format", "debug_metadata_index")


class OperatorWriter:
    """Makes the tables for a model's nodes. `codes` are the file's own, which keep their indices."""

    def __init__(self, codes: list[Record], subgraphs: Mapping[str, int]) -> None:
        self.codes = [_BLANK_CODE | code for code in codes]
        self._indices: dict[tuple[object, ...], int] = {
            tuple(c.values()): n for n, c in reversed(list(enumerate(self.codes)))
        }
        self._subgraphs = subgraphs
        self._shared: dict[tuple[str, str, int, object], Record] = {}
        # The operators whose custom options lie outside the FlatBuffer, with those bytes.
        self.large_options: list[tuple[Record, Payload]] = []

    def record(self, node: NodeRecord, rows: Mapping[str, int]) -> Record:
        """Return a node's table. `rows` numbers the values of its subgraph, and "" as -1."""
        if node.after:
            raise UnsupportedError("TFLite has no control edges")
        spelled: Record = residue.of_node(node.residue).get("operator") or {}
        # Most nodes share their attributes and their residue with others.
        key = node.op, node.domain, id(node.attrs), node.residue
        if key not in self._shared:
            self._shared[key] = {"attrs": node.attrs, **self._options(node, spelled)}
        record = dict(self._shared[key])
        lists = {
            "inputs": node.inputs,
            "outputs": node.outputs,
            INTERMEDIATES: intermediates_of(node),
        }
        for field, names in lists.items():
            usual = None if field == INTERMEDIATES else ()
            is_listed = names or spelled.get(field, usual) is not None
            record[field] = [rows[name] for name in names] if is_listed else None
        flags = spelled.get("mutating_variable_inputs")
        if flags is not None and len(flags) in (0, len(node.inputs)):
            record["mutating_variable_inputs"] = flags
        if isinstance(data := node.attrs.get(CUSTOM_OPTIONS), Tensor):
            payload = Payload(
                data.nbytes, data.chunks, data.identity, f"the options of {node.op!r}"
            )
            self.large_options.append((record, payload))
        return record

    def _options(self, node: NodeRecord, spelled: Record) -> Record:
        """Return the fields that depend only on a node's op, attributes and residue."""
        record = {name: spelled[name] for name in _KEPT_FIELDS if name in spelled}
        record["opcode_index"] = self._code_index(node, spelled.get("opcode_index", -1))
        attrs: Attrs = {k: v for k, v in node.attrs.items() if k != INTERMEDIATES}
        for union in UNIONS:
            record |= {k: spelled[k] for k in (union, f"{union}_type") if k in spelled}
        record[CUSTOM_OPTIONS] = spelled.get(CUSTOM_OPTIONS)
        if node.domain == CUSTOM:
            data = attrs.get(CUSTOM_OPTIONS)
            if not (isinstance(data, Tensor) and data.element.name == "uint8" and len(attrs) == 1):
                record[CUSTOM_OPTIONS] = custom_bytes(attrs, record[CUSTOM_OPTIONS])
        elif wanted := options_type(node.op):
            if attrs or f"{wanted.union}_type" not in spelled:
                record[f"{wanted.union}_type"] = wanted.number
                record[wanted.union] = table_for(wanted.table, attrs, self._subgraphs)
        elif attrs:
            raise UnsupportedError(f"TFLite has no attribute {some_of(list(attrs))} for it")
        return record

    def _code_index(self, node: NodeRecord, wanted: int) -> int:
        if (usual := code_for(node.op, node.domain)) is None:
            raise UnsupportedError(
                f"TFLite has no such op{hint(node.op, BuiltinOperator.__members__)}; a custom one has "
                f"the domain {CUSTOM!r}"
            )
        own = usual | (residue.of_node(node.residue).get("code") or {})
        code = own if op_of(own) == op_of(usual) else usual
        if 0 <= wanted < len(self.codes) and self.codes[wanted] == code:
            return wanted
        index = self._indices.setdefault(tuple(code.values()), len(self.codes))
        if index == len(self.codes):
            self.codes.append(code)
        return index
