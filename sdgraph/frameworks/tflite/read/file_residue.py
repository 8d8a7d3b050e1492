"""Reading what belongs to the whole file: its metadata, its spare buffers and what follows it."""

from sdgraph.core.content import Content
from sdgraph.encodings.flatbuffers.tables import Record, Tables
from sdgraph.frameworks.tflite import metadata
from sdgraph.frameworks.tflite.read.model_file import FIRST_OUTSIDE, ModelFile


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

    sizes = [size for _, size in model.all_extents]
    tables = model.buffers.all()
    fields = list(
        zip(tables.targets("data"), tables.scalars("offset"), tables.scalars("size"), strict=True)
    )
    outside = [
        n
        for n, (_, offset, _) in enumerate(fields)
        if FIRST_OUTSIDE <= offset == model.all_extents[n][0]
    ]
    texts, binaries = (
        {e["buffer"] for e, _, text in entries if (text is None) == side} for side in (False, True)
    )
    used = {
        index
        for index in texts.union(model.tensor_buffers.tolist())
        if 0 < index < len(sizes) and sizes[index]
    }
    # The writer must find binary metadata, whatever becomes of a tensor that shares its buffer.
    spare = [
        n for n, stated in enumerate(fields) if any(stated) and (n not in used or n in binaries)
    ]
    model.region.check_size(sum(sizes[index] for index in spare), "its unused buffers")

    record = {
        "model": table,
        "buffer_count": len(sizes),
        "buffers": [{"index": n, "buffer": _spare_buffer(model, n, *fields[n])} for n in spare],
        "outside": outside,
        "text_sizes": [-1 if text is None else len(data) for _, data, text in entries],
        **metadata.digests(main, [entry["name"] for entry, _, _ in entries]),
        **_trailer(model),
    }
    return {name: value for name, value in record.items() if value}


def _spare_buffer(model: ModelFile, index: int, data: int, offset: int, size: int) -> Record:
    """Return a Buffer with its bytes. It keeps an offset and a size only if they point nowhere."""
    if offset >= FIRST_OUTSIDE:
        return {"data": model.buffer(index, "it")}
    kept: Record = {name: number for name, number in (("offset", offset), ("size", size)) if number}
    return kept | {"data": model.buffer(index, "it")} if data else kept


def _trailer(model: ModelFile) -> Record:
    """Return the bytes after the model, without the zeros that pad it."""
    data = model.file.read(model.end, model.file.size - model.end).lstrip(b"\0")
    return {"trailer": data, "trailer_start": data and model.file.size - len(data)}
