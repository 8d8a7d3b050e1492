"""Writing a .tflite file: the structure, the buffers' bytes, and what was appended to the model."""

from itertools import chain

from sdgraph.core.content import Content
from sdgraph.core.errors import FormatError, UnsupportedError, naming, some_of, warn
from sdgraph.core.node import NodeRecord, node_label
from sdgraph.core.order import in_order
from sdgraph.core.payload import encode_text
from sdgraph.encodings.flatbuffers.builder import Builder
from sdgraph.encodings.flatbuffers.schema import MAX_OFFSET
from sdgraph.encodings.flatbuffers.tables import Record
from sdgraph.encodings.zip import moved_archive
from sdgraph.frameworks.tflite import metadata, residue
from sdgraph.frameworks.tflite.codes import TFLITE
from sdgraph.frameworks.tflite.generated.schema import SCHEMA
from sdgraph.frameworks.tflite.options import intermediates_of
from sdgraph.frameworks.tflite.read.model_file import VERSION
from sdgraph.frameworks.tflite.signatures import own_signatures, subgraphs_of
from sdgraph.frameworks.tflite.write.buffers import ALIGNMENT, Buffers, Payload
from sdgraph.frameworks.tflite.write.operators import OperatorWriter
from sdgraph.frameworks.tflite.write.tensors import TensorWriter
from sdgraph.storage.omissions import warn_left_out, warn_of_opsets, warn_of_types
from sdgraph.storage.output import Output


def write(content: Content, output: Output) -> None:
    """Write a graph as the first subgraph, and its functions as the others."""
    file = residue.of_file(content)
    layout = _Layout(content, file)
    structure = layout.structure()
    end = len(structure) + layout.buffers.size
    trailer = moved_archive(file.get("trailer") or b"", file.get("trailer_start", 0), end)
    output.expect(end + len(trailer))
    output.model.reserve(end + len(trailer))
    output.model.write(structure)
    layout.buffers.write(output.model)
    output.model.write(trailer)
    warn_of_opsets(TFLITE, content)


class _Layout:
    """The records of a whole model."""

    def __init__(self, main: Content, file: Record) -> None:
        spelled: Record = file.get("model") or {}
        subgraphs = subgraphs_of(main)
        self.buffers = Buffers(file)
        self._operators = OperatorWriter(
            spelled.get("operator_codes") or [], {key: index for index, key in enumerate(subgraphs)}
        )
        self._tensors: list[TensorWriter] = []
        self._signatures: list[Record] = []
        records = []
        for key, content in subgraphs.items():
            if content is main:
                records.append(self._subgraph(content, key, is_main=True))
                continue
            with naming(f"function {key!r}"):
                records.append(self._subgraph(content, key, is_main=False))
        entries = self._metadata(main, file)
        for tensors in self._tensors:
            tensors.choose_empty_buffers()
        self.buffers.place_all()
        self._signatures.sort(key=lambda signature: signature.get("position", 0))
        self._model = spelled | {
            "version": VERSION,
            "operator_codes": self._operators.codes,
            "subgraphs": records,
            "description": main.metadata.get(metadata.DESCRIPTION),
            "metadata": entries if entries or "metadata" in spelled else None,
            "signature_defs": self._signatures or ([] if "signature_defs" in spelled else None),
        }

    def _subgraph(self, content: Content, key: str, is_main: bool) -> Record:
        if content.dialect not in (TFLITE, None) or (content.functions and not is_main):
            raise UnsupportedError("a subgraph must have TFLite's ops, and no functions of its own")
        content.verify()
        nodes = _in_running_order(list(content.nodes.records()))
        mentioned = (chain(n.inputs, n.outputs, intermediates_of(n)) for n in nodes)
        names = chain(
            content.declared, content.inputs, content.tensors, *mentioned, content.outputs
        )
        rows = {name: row for row, name in enumerate(filter(None, dict.fromkeys(names)))}
        sparse = {name for node in nodes if node.op == "DENSIFY" for name in node.inputs}
        self._tensors.append(TensorWriter(content, rows, sparse, self.buffers))
        rows[""] = -1
        operators = []
        for row, node in enumerate(nodes):
            with naming(node_label(node.name, node.op, row)):
                operators.append(self._operators.record(node, rows))
        for signature in own_signatures(content):
            maps = {
                side: [
                    {"name": e["name"], "tensor_index": rows[e["value"]]} for e in signature[side]
                ]
                for side in ("inputs", "outputs")
                if signature[side] is not None
            }
            self._signatures.append(signature | maps | {"subgraph_index": len(self._tensors) - 1})
        warn_left_out(TFLITE, "a node's name", [node.name for node in nodes if node.name])
        warn_left_out(TFLITE, "a function's metadata", () if is_main else content.metadata)
        warn_of_types(TFLITE, content, rows)

        kept = residue.of_graph(content)
        spelled: Record = kept.get("subgraph") or {}
        record: Record = {
            "tensors": self._tensors[-1].records,
            "inputs": [rows[name] for name in content.inputs],
            "outputs": [rows[name] for name in content.outputs],
            "operators": operators,
        }
        record = {name: items for name, items in record.items() if items or name not in spelled}
        is_as_read = "name" in spelled and (spelled["name"] or "") == content.name
        if is_as_read and (is_main or kept.get("key") == key):
            record["name"] = spelled["name"]
        else:
            record["name"] = content.name if is_main else key
        return record | {"debug_metadata_index": spelled.get("debug_metadata_index", -1)}

    def _metadata(self, main: Content, file: Record) -> list[Record]:
        """Return the Metadata tables: the file's own that still hold, and then the new texts."""
        texts = {name: text for name, text in main.metadata.items() if name != metadata.DESCRIPTION}
        old = (file.get("model") or {}).get("metadata") or []
        digests = metadata.digests(main, [entry.get("name") for entry in old])
        entries, outdated = [], []

        def add_text(name: str, size: int = 0, index: int = 0) -> None:
            data = encode_text(texts.pop(name)).ljust(size, b"\0")
            if data:
                index = self.buffers.add(Payload.of(data, f"metadata {name!r}"), index)
            entries.append({"name": name, "buffer": index if data else self.buffers.empty(index)})

        for entry, size in zip(old, file.get("text_sizes") or (), strict=False):
            name = entry.get("name")
            field = metadata.DESCRIBING.get(name)
            if size >= 0 and name in texts:
                add_text(name, min(size, len(texts[name]) + 4096), entry.get("buffer", 0))
            elif size < 0 and field and digests[field] != file.get(field, 0):
                outdated.append(name)
            elif size < 0:
                entries.append(entry)
        for name in list(texts):
            add_text(name)
        if outdated:
            warn(
                f"metadata {some_of(outdated)} describes the graph before it changed, and was left out"
            )
        return entries

    def structure(self) -> bytes:
        """Return the FlatBuffer, without the payloads that follow it."""
        size, reach = 0, MAX_OFFSET
        while True:
            # Offsets from the start of the file depend on the size, which is known only afterwards.
            built, has_offsets = self._build(size, reach)
            if len(built) + min(reach, self.buffers.size) > MAX_OFFSET:
                reach = MAX_OFFSET - 2 * len(built)
            elif len(built) == size or not has_offsets:
                return built
            size = len(built)

    def _build(self, size: int, reach: int) -> tuple[bytes, bool]:
        for record, payload in self._operators.large_options:
            record["large_custom_options_offset"] = size + self.buffers.place(payload)
            record["large_custom_options_size"] = payload.size
        buffers = self.buffers.records(size, reach)
        builder = Builder(SCHEMA)
        root = builder.records("Model", [self._model | {"buffers": buffers}])
        has_offsets = (
            any(buffer.get("offset") for buffer in buffers) or self._operators.large_options
        )
        return builder.to_bytes("Model", root.item(), ALIGNMENT), bool(has_offsets)


def _in_running_order(nodes: list[NodeRecord]) -> list[NodeRecord]:
    """Sort the nodes, unless they write one value twice, when only their order says what they mean."""
    outputs = [name for node in nodes for name in node.outputs if name]
    try:
        return in_order(nodes) if len(set(outputs)) == len(outputs) else nodes
    except FormatError:
        return nodes
