"""A subgraph's content. Each field is decoded when it is first asked for."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from sdgraph.core.content import Content
from sdgraph.core.graph import Graph, graph_from
from sdgraph.core.names import UniqueNames
from sdgraph.core.node import Names
from sdgraph.core.node_table import NodeTable
from sdgraph.core.tensors import Tensor
from sdgraph.core.value import Value
from sdgraph.encodings.flatbuffers.tables import Record
from sdgraph.frameworks.tflite import residue
from sdgraph.frameworks.tflite.codes import TFLITE
from sdgraph.frameworks.tflite.read.file_residue import file_residue, text_metadata
from sdgraph.frameworks.tflite.read.model_file import ModelFile
from sdgraph.frameworks.tflite.read.nodes import Operators
from sdgraph.frameworks.tflite.read.tensors import RowMap, Tensors
from sdgraph.storage.source import Source


def read(source: Source) -> Content:
    """Open a model. Its first subgraph is the graph, and the others are its functions."""
    model = ModelFile(source.file, source.report)
    if source.report.lists_all:
        model.verify(source.report)
    if model.unread_part:
        source.report.add("", f"{model.unread_part}; it cannot be converted", "warning")
    names = model.subgraphs.strings("name")
    unique = UniqueNames(filter(None, names))
    keys = [unique.claim(name or f"subgraph_{index}") for index, name in enumerate(names)]
    return SubgraphContent(model, 0, keys)


class SubgraphContent(Content):
    """The content of one subgraph. `keys` has a unique name for each subgraph of the model."""

    def __init__(self, model: ModelFile, index: int, keys: Sequence[str]) -> None:
        self._model = model
        self._index = index
        self._keys = keys
        self._table = model.subgraphs.row(index)
        self._tensors = Tensors(model, index)
        self.dialect = TFLITE
        self.name = self._table.strings("name")[0] or ""
        self.opsets = {}

    def verify(self) -> None:
        self._model.require_whole()

    @cached_property
    def nodes(self) -> NodeTable:  # type: ignore[override]
        return Operators(self._model, self._index, self._tensors, self._keys)

    @cached_property
    def tensors(self) -> Mapping[str, Tensor]:  # type: ignore[override]
        rows = self._tensors
        return RowMap(self._model.file.path, rows.rows, rows.is_constant, rows.tensor_at)

    @cached_property
    def declared(self) -> Mapping[str, Value]:  # type: ignore[override]
        rows = self._tensors
        return RowMap(self._model.file.path, rows.rows, lambda _: True, rows.type_at)

    @cached_property
    def inputs(self) -> Names:  # type: ignore[override]
        return tuple(self._tensors.name_array[self._tensors.rows_in("inputs")])

    @cached_property
    def outputs(self) -> Names:  # type: ignore[override]
        return tuple(self._tensors.name_array[self._tensors.rows_in("outputs")])

    @cached_property
    def metadata(self) -> Mapping[str, str]:  # type: ignore[override]
        return {} if self._index else text_metadata(self._model)

    @cached_property
    def functions(self) -> Mapping[str, Graph]:  # type: ignore[override]
        others = () if self._index else range(1, len(self._keys))
        return {
            self._keys[index]: graph_from(SubgraphContent(self._model, index, self._keys))
            for index in others
        }

    @cached_property
    def _signatures(self) -> list[Record]:
        names, region = self._tensors.names, self._model.region

        def entries(maps: Sequence[Record] | None) -> list[Record] | None:
            if any(entry["tensor_index"] >= len(names) for entry in maps or ()):
                raise region.damaged("a signature has a tensor that does not exist")
            listed = [{"name": m["name"], "value": names[m["tensor_index"]]} for m in maps or ()]
            return None if maps is None else listed

        return [
            {
                "position": position,
                "signature_key": signature["signature_key"],
                "deprecated_tag": signature["deprecated_tag"],
                "inputs": entries(signature["inputs"]),
                "outputs": entries(signature["outputs"]),
            }
            for position, signature in self._model.signatures.get(self._index, ())
        ]

    @cached_property
    def residue(self) -> object:
        table = self._table
        kept: Record = {
            name: None
            for name in ("tensors", "inputs", "outputs", "operators")
            if not table.targets(name)[0]
        }
        if (index := table.scalars("debug_metadata_index")[0]) != -1:
            kept["debug_metadata_index"] = index
        if table.strings("name")[0] != self._keys[self._index]:
            kept["name"] = table.strings("name")[0]
        record = {"subgraph": kept, "key": self._keys[self._index], "signatures": self._signatures}
        if self._signatures:
            record |= {"inputs": self.inputs, "outputs": self.outputs}
        return residue.pack(record | {"file": not self._index and file_residue(self._model, self)})

    @cached_property
    def value_residues(self) -> Mapping[str, object]:  # type: ignore[override]
        sides = (s[side] or () for s in self._signatures for side in ("inputs", "outputs"))
        named = {entry["value"] for entries in sides for entry in entries}
        if self._signatures:
            named.update(self.inputs, self.outputs)
        return self._tensors.residues(self.declared, self.tensors, named)
