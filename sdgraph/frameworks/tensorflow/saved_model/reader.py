"""Reading a SavedModel."""

from collections.abc import Mapping
from functools import partial
from itertools import chain

from sdgraph.core import limits
from sdgraph.core.content import Content, ContentWithLateResidue
from sdgraph.core.errors import naming
from sdgraph.core.late_content import LateContent, LateRead, LateTensors, may_wait
from sdgraph.core.names import UniqueNames
from sdgraph.core.problems import Report
from sdgraph.core.residue import residue_for, tag_residue
from sdgraph.core.tensors import Tensor
from sdgraph.encodings.protobuf.messages import Message, parse
from sdgraph.encodings.protobuf.splice import splice
from sdgraph.frameworks.tensorflow.checkpoint.reader import read_checkpoint
from sdgraph.frameworks.tensorflow.messages import (
    META_GRAPH_ROUTE,
    SAVED_MODEL,
    TENSOR_SIGN,
    TENSORFLOW,
    pb,
)
from sdgraph.frameworks.tensorflow.naming import PLACEHOLDERS, VARIABLES
from sdgraph.frameworks.tensorflow.reader import graph_content
from sdgraph.frameworks.tensorflow.saved_model import files, signatures
from sdgraph.frameworks.tensorflow.saved_model.model import (
    FINGERPRINT,
    digest,
    hashed_tensor,
    head_of,
)
from sdgraph.frameworks.tensorflow.tensors import cutter_for
from sdgraph.storage.byte_source import ByteSource
from sdgraph.storage.location import MissingFile
from sdgraph.storage.source import Source

# About so many, which tells a large graph from a small one without parsing it.
_BYTES_A_NODE = 250


def read(source: Source) -> Content:
    """Read a SavedModel's main file, and open the other files of its folder."""
    rest, metas, is_text = files.split_file(source.file)
    heads = [head_of(meta.view(0, meta.size)) for meta in metas]
    position = signatures.serving_position(heads) or 0
    own = metas.pop(position)
    residue = pb.SavedModelResidue(rest=rest, position=position, is_text=is_text)
    residue.other_meta_graphs.extend(meta.read(0, meta.size) for meta in metas)

    variables, missing = dict[str, Tensor](), None
    try:
        index = source.open(source.location.side_file(f"{files.CHECKPOINT_PREFIX}.index"))
    except MissingFile as error:
        missing = f"its variables: {error}"
    else:
        with naming(f"{files.CHECKPOINT_PREFIX}.index"):
            variables, kept = read_checkpoint(source, index, files.CHECKPOINT_PREFIX)
        residue.checkpoint.CopyFrom(kept)
    report = source.report

    def read_graph() -> Content:
        # Reading may be tried again after an error, so it fills a copy.
        kept = pb.SavedModelResidue()
        kept.CopyFrom(residue)
        content = meta_graph_content(own, kept, variables, report)
        return ContentWithLateResidue(content, partial(_completed, kept, own, others))

    others = files.other_files(source, heads)
    # Only the graph tells whether a checkpoint that is not there is needed.
    if not (missing or source.missing_data) and may_wait(own.size // _BYTES_A_NODE, report):
        whole = LateRead(source.path, read_graph)
        # The graph's values have names like `node:0`, so no other key can clash with one.
        tensors = LateTensors(whole, lambda key: None if ":" in key else variables.get(key))
        return LateContent(whole, dialect=TENSORFLOW, tensors=tensors)
    content = read_graph()
    has_variables = not content.nodes.op_counts().keys().isdisjoint(VARIABLES)
    if has_variables and heads[position].saver_def.restore_op_name:
        source.missing_data = source.missing_data or missing
    if source.missing_data:
        report.add_flaw("", source.missing_data)
    return content


def _completed(residue: Message, own: ByteSource, others: Mapping[str, ByteSource]) -> bytes | None:
    """Return the residue with the folder's other files in it."""
    del residue.files[:]
    for name, file in sorted(others.items()):
        residue.files.add(name=name, data=file.original().read(0, file.size))
    if FINGERPRINT in others:
        residue.digest = digest_of(own.original())
    return tag_residue(SAVED_MODEL, residue.SerializeToString(deterministic=True))


def digest_of(meta_graph: ByteSource) -> bytes:
    """Return the checksum by which the writer tells whether a meta graph has been changed."""
    data = meta_graph.view(0, meta_graph.size)
    return digest(
        splice(
            data,
            META_GRAPH_ROUTE,
            lambda start, stop: hashed_tensor(meta_graph.chunks(start, stop - start)),
            lambda start, stop: TENSOR_SIGN.search(data, start, stop) is not None,
        )
    )


def meta_graph_content(
    file: ByteSource, residue: Message, variables: Mapping[str, Tensor], report: Report
) -> Content:
    """Read a MetaGraphDef, with the variables beside its tensors. The rest goes into `residue`."""
    cutter = cutter_for(file)
    meta = cutter.parse(pb.MetaGraphDef, META_GRAPH_ROUTE, TENSOR_SIGN)
    found = (signatures.signature_in(meta, key) for key in signatures.keys_of(meta))
    references = chain.from_iterable(signature.values for signature in found)
    content = graph_content(
        meta.graph_def, cutter, limits.OutputBudget(file.size), report, references
    )
    meta.ClearField("graph_def")
    residue.meta_graph.CopyFrom(meta)
    residue.graph.CopyFrom(parse(pb.GraphResidue, residue_for(TENSORFLOW, content.residue)))

    nodes = content.nodes.records()
    taken = {name for node in nodes if node.op not in VARIABLES for name in node.outputs}
    names = UniqueNames(chain(taken, variables))
    residue.ClearField("names_of_keys")
    for key in sorted(taken.intersection(variables)):
        names.claim(key)
        residue.names_of_keys[key] = names.claim(key)
    renamed = dict(residue.names_of_keys)
    content.tensors = {renamed.get(key, key): t for key, t in variables.items()} | dict(
        content.tensors
    )
    set_ends(content, residue)
    return content


def set_ends(content: Content, residue: Message) -> None:
    """Give a new content the inputs and outputs of the chosen signature, if there is one."""
    content.inputs = content.outputs = ()
    if (key := signatures.chosen_key(residue)) is not None:
        signature = signatures.signature_in(residue.meta_graph, key)
        # A signature may also feed a value that a node computes.
        nodes = content.nodes.records()
        fed = {name for node in nodes if node.op in PLACEHOLDERS for name in node.outputs}
        content.inputs = tuple(dict.fromkeys(n for n in signature.inputs.values() if n in fed))
        content.outputs = tuple(dict.fromkeys(signature.outputs.values()))
        stated = {name: signature.values[name] for name in content.outputs}
        content.declared = stated | dict(content.declared)
