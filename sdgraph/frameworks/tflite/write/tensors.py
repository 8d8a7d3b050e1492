"""Making a subgraph's Tensor tables."""

from collections.abc import Collection, Mapping
from itertools import chain

from sdgraph.core.compact import SPARSE
from sdgraph.core.content import Content
from sdgraph.core.encoding import encoding_of, parts_of
from sdgraph.core.errors import FormatError, UnsupportedError, naming
from sdgraph.core.quantization import OpaqueQuantization
from sdgraph.core.tensors import Tensor
from sdgraph.core.value import Value, element_in, quantization_in
from sdgraph.encodings.flatbuffers.tables import Record
from sdgraph.frameworks.tflite import residue, sparsity
from sdgraph.frameworks.tflite.codes import ELEMENT_OF_TYPE
from sdgraph.frameworks.tflite.strings import encode_strings
from sdgraph.frameworks.tflite.value_types import (
    NO_QUANTIZATION,
    SHAPE_FIELDS,
    encoding_in,
    shape_in,
    type_fields,
)
from sdgraph.frameworks.tflite.write.buffers import Buffers, Payload


class TensorWriter:
    """Makes the tables for one subgraph's values, which `rows` numbers.

    `sparse` are those that must have sparsity parameters, since a DENSIFY reads them.
    """

    def __init__(
        self, content: Content, rows: Mapping[str, int], sparse: Collection[str], buffers: Buffers
    ) -> None:
        self._content = content
        self._rows = rows
        self._sparse = sparse
        self._buffers = buffers
        self._without_data: list[Record] = []
        self.records: list[Record] = []
        for name in rows:
            kept = residue.of_value(content, name)
            with naming(f"value {name!r}"):
                self.records.append(self._record(name, kept))

    def choose_empty_buffers(self) -> None:
        """Finish the tables, once the model's buffers have all their bytes."""
        for record in self._without_data:
            record["buffer"] = self._buffers.empty(record["buffer"])

    def _record(self, name: str, kept: Record) -> Record:
        content = self._content
        spelled: Record = kept.get("tensor") or {}
        value, tensor = content.type_of(name), content.tensors.get(name)
        # The bytes of a type that sdgraph lacks are a vector of uint8.
        is_raw = spelled.get("type", 0) not in ELEMENT_OF_TYPE and not element_in(
            content.declared.get(name, value)
        )
        record = self._type(content.declared.get(name, value) if is_raw else value, spelled, kept)
        record["name"] = (
            spelled["name"] if "name" in spelled and kept.get("given_name") == name else name
        )
        record |= {
            key: spelled[key] for key in ("is_variable", "variant_tensors") if key in spelled
        }
        record["buffer"] = spelled.get("buffer", 0)
        if tensor is not None and not is_raw:
            record["sparsity"], tensor = self._sparsity(name, tensor, spelled.get("sparsity"))
        elif tensor is None:
            record["sparsity"] = spelled.get("sparsity")
        payload = None if tensor is None else _payload(tensor, kept.get("tail") or b"", name)
        if payload and payload.size:
            record["buffer"] = self._buffers.add(payload, record["buffer"])
        else:
            self._without_data.append(record)
        return record

    def _type(self, value: Value, spelled: Record, kept: Record) -> Record:
        """Return a type's fields, in the file's own spelling wherever that still says the same."""
        record, element, encoding = type_fields(value), element_in(value), quantization_in(value)
        if element is None and spelled.get("type", 0) not in ELEMENT_OF_TYPE:
            record["type"], encoding = spelled["type"], None
        if record["type"] is None:
            raise UnsupportedError(
                f"TFLite has no {element}"
                if element
                else "TFLite needs its dtype; give it in values"
            )
        if any(isinstance(dim, int) and dim >= 1 << 31 for dim in value.shape or ()):
            raise UnsupportedError(f"is {value}, and TFLite's dims are below 2^31")
        own = record | {name: spelled[name] for name in SHAPE_FIELDS if name in spelled}
        dims = value.shape and tuple(d if isinstance(d, int) else None for d in value.shape)
        if dims in (shape_in(own, True), shape_in(own, False)):
            record = own

        usual = record["quantization"]
        changes = spelled.get("quantization", {})
        table = None if changes is None else usual | changes
        if encoding_in(table, element, len(value.shape or ())) != encoding:
            if isinstance(encoding, OpaqueQuantization):
                raise UnsupportedError(f"the parameters of its {encoding} quantisation are missing")
            table = usual
        elif table and table.get("details") is not None:
            table["details"] = table["details"] | self._scale_rows(kept)
        is_empty = table == NO_QUANTIZATION and changes is None
        return record | {"quantization": None if is_empty else table}

    def _scale_rows(self, kept: Record) -> dict[str, int]:
        names = {field: kept[field] for field in ("scales", "zero_points") if kept.get(field)}
        for name in names.values():
            if name not in self._rows:
                raise UnsupportedError(f"its quantisation needs the tensor {name!r}, which is gone")
        return {field: self._rows[name] for field, name in names.items()}

    def _sparsity(
        self, name: str, tensor: Tensor, spelled: Record | None
    ) -> tuple[Record | None, Tensor]:
        """Return a tensor's SparsityParameters, and the values to store."""
        if spelled and encoding_of(tensor) is SPARSE and len(parts_of(tensor)[1].shape) == 1:
            tensor.verify()
            values, positions = parts_of(tensor)[0], parts_of(tensor)[1].load().astype("int64")
            if sparsity.describes(spelled, tensor.shape, positions):
                return spelled, values
            try:
                rebuilt = sparsity.filled_in(sparsity.outline_of(spelled), tensor.shape, positions)
            except FormatError:
                rebuilt = spelled
            if sparsity.describes(rebuilt, tensor.shape, positions):
                return rebuilt, values
        return sparsity.all_dense(tensor.shape) if name in self._sparse else None, tensor


def _payload(tensor: Tensor, tail: bytes, name: str) -> Payload:
    label = f"tensor {name!r}"
    if tensor.element.is_text:
        return Payload.of(encode_strings(tensor), label)
    return Payload(
        tensor.nbytes + len(tail),
        lambda: chain(tensor.chunks(), [tail]),
        (tensor.identity, tail),
        label,
    )
