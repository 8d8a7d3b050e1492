"""Writing a SMAUG model."""

import shlex
from collections import Counter
from contextlib import suppress
from itertools import chain

from sdgraph.core.content import Content
from sdgraph.core.edited_content import edit_of
from sdgraph.core.errors import Error, UnsupportedError, naming, some_of, warn
from sdgraph.core.node import NodeRecord
from sdgraph.core.payload import encode_text
from sdgraph.core.problem_list import Problem, ProblemList, TooManyProblems
from sdgraph.core.residue import residue_for
from sdgraph.core.topology import sink_outputs
from sdgraph.encodings.protobuf.messages import MAX_MESSAGE_BYTES, Message, assign, parse, to_text
from sdgraph.frameworks.smaug.nodes import DATA, SMAUG, NodeMaker, backend_of, pb
from sdgraph.frameworks.smaug.params_file import write_entry
from sdgraph.frameworks.smaug.paths import params_beside
from sdgraph.storage.location import LocalPath
from sdgraph.storage.omissions import warn_of_ends, warn_of_opsets, warn_of_types
from sdgraph.storage.output import Output


def write(content: Content, output: Output) -> None:
    """Write the topology and its params file. The topology is binary if its name ends in .pb."""
    residue = parse(pb.GraphResidue, residue_for(SMAUG, content.residue))
    records = _inputs_first(content, list(content.nodes.records()))
    for name, count in Counter(record.name for record in records).most_common(1):
        if count > 1:
            raise UnsupportedError(
                f"{count} nodes are named {name!r}, but SMAUG's edges go by name"
            )

    graph = residue.unknown_fields
    assign(graph, "name", content.name)
    maker = NodeMaker(content, records)
    alignments: dict[str, int] = {}
    for record in records:
        with naming(f"node {record.name!r}"):
            node = maker.restore(record)
            if record.op == DATA:
                alignment = maker.make(record).input_tensors[0].shape.alignment
                if alignments.setdefault(record.inputs[0], alignment) != alignment:
                    raise UnsupportedError(
                        f"another Data node stores {record.inputs[0]!r} at another alignment"
                    )
        graph.nodes.append(node)
    _set_backend(graph, content)

    is_binary = output.path.lower().endswith(".pb")
    output.model.write(
        graph.SerializeToString() if is_binary else to_text(graph, utf8=residue.utf8)
    )
    _write_params(content, alignments, residue, output)
    _warn_of_losses(content, alignments)
    _warn_of_new_faults(content)


def _inputs_first(content: Content, records: list[NodeRecord]) -> list[NodeRecord]:
    """Move the inputs' Data nodes to the front.

    SMAUG cannot mark an input: by convention it is the first Data node.
    """
    stored = [record.inputs[0] for record in records if record.op == DATA and record.inputs]
    if missing := sorted(set(content.inputs).difference(stored)):
        raise UnsupportedError(f"input {some_of(missing)} needs a Data node")
    if tuple(stored[: len(content.inputs)]) == content.inputs:
        return records
    places: dict[tuple[str, ...], int] = {
        (name,): place for place, name in enumerate(content.inputs)
    }
    return sorted(
        records, key=lambda r: places.get(r.inputs if r.op == DATA else ("", ""), len(places))
    )


def _set_backend(graph: Message, content: Content) -> None:
    policy = content.metadata.get("mem_policy", "AllDma")
    assign(graph, "backend", backend_of(content))
    assign(
        graph,
        "mem_policy",
        int(policy) if policy.lstrip("-").isdecimal() and len(policy) < 12 else policy,
    )


def _write_params(
    content: Content, alignments: dict[str, int], residue: Message, output: Output
) -> None:
    params, exists = params_beside(LocalPath(output.path))
    path = params.path
    tensors = content.tensors
    if alignments and not tensors:
        if exists:
            raise Error(
                f"the graph has no weights, and would be read with those of {path}; remove that "
                "file or choose another name"
            )
        return
    if missing := [name for name in alignments if name not in tensors]:
        raise UnsupportedError(f"tensor {some_of(missing)} has no values, which a Data node needs")

    entries = [(e.tensor, e.name, e.other_fields) for e in residue.entries if e.tensor in tensors]
    listed = {key for key, _, _ in entries}
    entries += [(key, key, b"") for key in tensors if key not in listed]
    file = output.add_side_file(path)
    output.expect(sum(tensors[key].nbytes for key, _, _ in entries))
    size = 0
    for key, name, other_fields in entries:
        with naming(f"tensor {key!r}"):
            stored_name = encode_text(key if key in alignments else name)
            size += write_entry(
                file, stored_name, tensors[key], alignments.get(key, 0), other_fields
            )
        if size > MAX_MESSAGE_BYTES:
            raise UnsupportedError(
                "the weights are past protobuf's limit of 2 GiB, so SMAUG could not load them"
            )
    file.write(residue.params_unknown_fields)


def _warn_of_new_faults(content: Content) -> None:
    """Warn of the first error that an edit has caused.

    SMAUG infers no shapes, so an edited node may no longer fit those that are written.
    """
    old_nodes = edit_of(content).old_nodes
    if old_nodes is None:
        return
    from sdgraph.frameworks.smaug.checker import Checker

    def faults(graph: Content) -> list[Problem]:
        report = ProblemList("")
        with suppress(Error, TooManyProblems):
            Checker(graph, {}).check(graph, graph.nodes.all_columns(), report)
        return [problem for problem in report.problems if problem.severity == "error"]

    if found := faults(content):
        known = {problem.item for problem in faults(content.changed(nodes=old_nodes))}
        if new := [problem for problem in found if problem.item not in known]:
            warn(
                f"after the edit, {new[0]}; SMAUG does not infer shapes, so replace the values too"
            )


def _warn_of_losses(content: Content, stored: dict[str, int]) -> None:
    nodes = content.nodes.all_columns()
    if extra := [key for key in content.metadata if key not in ("backend", "mem_policy")]:
        warn(f"SMAUG has no place for metadata; {some_of(extra)} was left out")
    if content.functions:
        warn(f"SMAUG has no functions; {some_of(list(content.functions))} was left out")
    if unused := [
        k for k, tensor in content.tensors.items() if k not in stored and len(tensor.shape) != 1
    ]:
        warn(f"no Data node reads tensor {some_of(unused)}; it was written without its shape")
    warn_of_opsets("SMAUG", content)
    warn_of_types("SMAUG", content, {*stored, *chain.from_iterable(nodes.outputs)})
    if not content.inputs:
        warn_of_ends("SMAUG", content, "inputs", list(stored)[:1])
    if len(content.inputs) > 1:
        flags = " ".join(f"--input {shlex.quote(name)}" for name in content.inputs)
        warn(f"SMAUG cannot mark several inputs; to convert it back, give {flags}")
    sinks = sink_outputs(nodes)
    if content.outputs and set(content.outputs) != set(sinks):
        warn(
            "SMAUG cannot mark outputs; they will be those that no node reads: "
            f"{some_of(list(sinks))}"
        )
    elif content.outputs:
        warn_of_ends("SMAUG", content, "outputs", sinks)
