"""Reading what belongs to the whole file: its metadata, its spare buffers and what follows it."""

import numpy as np

from sdgraph.core.content import Content
from sdgraph.encodings.flatbuffers.tables import Record, Tables
from sdgraph.frameworks.tflite import metadata
from sdgraph.frameworks.tflite.read.model_file import ModelFile


def _entries(model: ModelFile) -> list[tuple[Record, bytes, str | None]]:
    """Return each entry of the metadata with its bytes, and its text if `graph.metadata` shows it."""
    taken = {metadata.DESCRIPTION} if model.root.targets("description")[0] else set()
    entries, total = [], 0
    for entry in model.root.children("metadata", Tables.records)[0] or ():
        name = entry["name"]
        data = model.buffer(entry["buffer"], f"metadata {name!r}")
        model.region.check_size(total := total + len(data), "its metadata")
        is_shown = name is not None and name not in taken and name != metadata.DESCRIPTION
        entries.append((entry, data, metadata.text_in(data) if is_shown else None))
        taken.add(name)
    return entries


def text_metadata(model: ModelFile) -> dict[str, str]:
    """Return the model's description, and the entries of its metadata that are text."""
    description = model.root.strings("description")[0]
    texts = {} if description is None else {metadata.DESCRIPTION: description}
    return texts | {entry["name"]: text for entry, _, text in _entries(model) if text is not None}


def file_residue(model: ModelFile, main: Content) -> Record:
    """Return the FileResidue of a model whose first subgraph is `main`."""
    root, entries = model.root, _entries(model)
    (table,) = root.records(
        without=("version", "subgraphs", "description", "buffers", "signature_defs")
    )
    table = {name: value for name, value in table.items() if value is not None}
    if root.targets("signature_defs")[0]:
        table["signature_defs"] = ()

    is_spare = np.ones(len(model.buffer_sizes), bool)
    is_spare[model.tensor_buffers[model.has_data]] = False
    is_spare[[entry["buffer"] for entry, _, text in entries if text is not None]] = False
    # The writer must find these, whatever becomes of a tensor that shares one.
    is_spare[[entry["buffer"] for entry, _, text in entries if text is None]] = True
    model.region.check_size(int(model.buffer_sizes[is_spare].sum()), "its unused buffers")
    has_data = model.buffers.has("data") | model.is_outside
    offsets, sizes = map(model.buffers.scalar_array, ("offset", "size"))
    buffers = []
    for index in np.flatnonzero(is_spare & (has_data | (offsets > 0) | (sizes > 0))).tolist():
        kept: Record = {"data": model.buffer(index, "it")} if has_data[index] else {}
        if not model.is_outside[index] and offsets[index] < 2:
            kept |= {"offset": offsets.item(index), "size": sizes.item(index)}
        buffers.append({"index": index, "buffer": {k: v for k, v in kept.items() if v != 0}})

    record = {
        "model": table,
        "buffer_count": len(model.buffer_sizes),
        "buffers": buffers,
        "outside": np.flatnonzero(model.is_outside).tolist(),
        "text_sizes": [-1 if text is None else len(data) for _, data, text in entries],
        **metadata.digests(main, [entry["name"] for entry, _, _ in entries]),
        **_trailer(model),
    }
    return {name: value for name, value in record.items() if value}


def _trailer(model: ModelFile) -> Record:
    """Return the bytes after the model, without the zeros that pad it."""
    data = model.file.read(model.end, model.file.size - model.end).lstrip(b"\0")
    return {"trailer": data, "trailer_start": data and model.file.size - len(data)}
