"""A model's signatures. Each subgraph keeps its own in its residue."""

from collections.abc import Iterator

from sdgraph.core.content import Content
from sdgraph.core.graph import content_of, graph_from
from sdgraph.core.names import UniqueNames
from sdgraph.core.signature import Signature
from sdgraph.encodings.flatbuffers.tables import Record
from sdgraph.frameworks.tflite import residue

_SIDES = ("inputs", "outputs")


def subgraphs_of(main: Content) -> dict[str, Content]:
    """Return all subgraphs by the names that nodes call them by, with the main graph first."""
    unique = UniqueNames()
    functions = {unique.claim(name): content_of(graph) for name, graph in main.functions.items()}
    return {
        unique.claim(residue.of_graph(main).get("key") or main.name or "main"): main
    } | functions


def own_signatures(content: Content) -> Iterator[Record]:
    """Yield a subgraph's SignatureResidues, brought up to date with its inputs and outputs.

    A renamed value keeps its key. A new input or output gets its own name for a key.
    """
    record = residue.of_graph(content)
    if not record.get("signatures"):
        return
    ends = dict(zip(_SIDES, (content.inputs, content.outputs), strict=True))
    given = {
        name: residue.of_value(content, name).get("given_name") or name
        for name in (*content.inputs, *content.outputs)
    }
    current = {old: name for name, old in given.items()}
    for signature in record["signatures"]:
        updated = dict(signature)
        for side, names in ends.items():
            before, now = set(record.get(side) or ()), set(names)
            entries = [
                {"name": entry.get("name"), "value": name}
                for entry in signature.get(side) or ()
                if (name := current.get(entry.get("value"), entry.get("value"))) in now
                or (entry.get("value") not in before and name in content.declared)
            ]
            keys = UniqueNames()
            for entry in entries:
                keys.claim(entry["name"] or "")
            new = dict.fromkeys(name for name in names if given[name] not in before)
            entries += [{"name": keys.claim(name), "value": name} for name in new]
            updated[side] = entries if entries or signature.get(side) is not None else None
        yield updated


def signatures_of(main: Content) -> dict[str, Signature]:
    """Return the model's signatures, in the file's order. Of two with one key, the first counts."""
    graphs = [(None, main), *((name, content_of(g)) for name, g in main.functions.items())]
    found = [(name, each) for name, content in graphs for each in own_signatures(content)]
    signatures: dict[str, Signature] = {}
    for function, each in sorted(found, key=lambda pair: pair[1].get("position", 0)):
        inputs, outputs = ({e["name"] or "": e["value"] for e in each[s] or ()} for s in _SIDES)
        holder = main if function is None else content_of(main.functions[function])
        values = {name: holder.type_of(name) for name in (*inputs.values(), *outputs.values())}
        signature = Signature(inputs, outputs, values, function)
        signatures.setdefault(each.get("signature_key") or "", signature)
    return signatures


def with_signature(main: Content, key: str) -> Content:
    """Return the model with a signature's subgraph as the main graph. The old one becomes a function."""
    if (function := signatures_of(main)[key].function) is None:
        return main
    subgraphs, record = subgraphs_of(main), residue.of_graph(main)
    chosen, file = subgraphs.pop(function), record.pop("file", None)
    former = main.changed(functions={}, metadata={}, residue=residue.pack(record))
    return chosen.changed(
        functions={name: graph_from(former if g is main else g) for name, g in subgraphs.items()},
        metadata=main.metadata,
        residue=residue.pack(residue.of_graph(chosen) | {"key": function, "file": file}),
    )
