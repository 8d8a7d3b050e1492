"""Reading and writing a graph's JSON and its .params file, for MXNet, NNVM and TVM."""

from sdgraph.core import limits
from sdgraph.core.content import Content
from sdgraph.core.errors import Error, FormatError, naming, some_of, warn
from sdgraph.core.node import NodeRecord
from sdgraph.core.value import Value
from sdgraph.encodings.json_text import parse_json
from sdgraph.frameworks.nnvm.dialect_spec import DialectSpec
from sdgraph.frameworks.nnvm.pairs import params_beside, usual_params
from sdgraph.frameworks.nnvm.read_json import GraphReader, variable_type, with_residue
from sdgraph.frameworks.nnvm.recognise import MXNET_MAGIC, TVM_MAGIC
from sdgraph.frameworks.nnvm.residue import Json, Residue
from sdgraph.frameworks.nnvm.weights import add_weights, write_weights
from sdgraph.frameworks.nnvm.write_json import GraphWriter, as_text
from sdgraph.storage.location import LocalPath, Location
from sdgraph.storage.omissions import warn_left_out, warn_of_all_but_weights
from sdgraph.storage.output import Output
from sdgraph.storage.source import Source


def read_model(source: Source, spec: DialectSpec) -> Content:
    """Read a graph's JSON with its weights, or a .params file alone."""
    file = source.file
    if source.sample.head[:8] in (MXNET_MAGIC, TVM_MAGIC):
        if source.params:
            raise Error("is itself a .params file; name the graph's JSON instead")
        content, residue = Content(), Json()
        add_weights(content, residue, file, spec)
        return with_residue(content, residue)
    limits.enforce("the size of the text", file.size, limits.MAX_TEXT_BYTES)
    graph = parse_json(file.view(0, file.size))
    content, residue = GraphReader(
        graph, spec, limits.OutputBudget(file.size), source.report
    ).content()
    if params := source.params or _find_params(source):
        with naming(params.path):
            add_weights(content, residue, source.open(params), spec)
        if unused := _unused_tensors(content):
            source.report.add(params.path, f"no node reads its tensor {some_of(unused)}", "warning")
    return with_residue(content, residue)


def type_of_variable(content: Content, variable: NodeRecord, spec: DialectSpec) -> Value:
    """Return the type that a variable's attributes state."""
    return variable_type(spec, variable.attrs)


def _unused_tensors(content: Content) -> list[str]:
    used = {
        name for record in content.nodes.records() for name in (*record.inputs, *record.outputs)
    }
    return [name for name in content.tensors if name not in used]


def _find_params(source: Source) -> Location | None:
    """Return the .params file beside the graph, if there is one.

    A graph need not have weights. Without them, all its variables are inputs.
    """
    if not source.location.has_siblings:
        source.report.add(
            "", "has no weights, since it is in memory; give them as params", "warning"
        )
    found = next(filter(None, map(params_beside, source.search_locations())), [])
    if not (found or source.location.lists_siblings):
        message = "has no weights, since its folder cannot be listed; give their URL with --params"
        source.report.add("", message, "warning")
    if len(found) > 1:
        names = ", ".join(params.name for params in found)
        raise FormatError(f"any of {names} could hold its weights; choose with --params")
    return found[0] if found else None


def write_model(content: Content, output: Output, spec: DialectSpec) -> None:
    """Write a graph's JSON and its .params file, or the weights alone."""
    if content.dialect is None or output.path.lower().endswith(".params"):
        records = list(content.nodes.records())
        write_weights(content, records, spec, output.model, output)
        if records:
            warn(f"{output.path}: holds only weights; the nodes ({len(records):,}) were left out")
        else:
            warn_of_all_but_weights(".params", content)
    else:
        writer = GraphWriter(content, spec)
        output.model.write(as_text(writer.json()))
        writer.warn_of_losses()
        beside = [params.path for params in params_beside(LocalPath(output.path))]
        if content.tensors or ("params" in Residue(content.residue).entries):
            write_weights(
                content,
                writer.records,
                spec,
                output.add_side_file(_params_path(output, beside)),
                output,
            )
        elif beside:
            raise Error(
                f"the graph has no weights, and would be read with those of {beside[0]}; remove that "
                "file or choose another name"
            )
    warn_left_out("NNVM", "metadata", content.metadata)


def _params_path(output: Output, beside: list[str]) -> str:
    """Choose the path of the .params file. A model that is replaced keeps its epoch."""
    own = beside if len(beside) == 1 else [path for path in beside if output.is_source(path)]
    path = own[0] if own and output.model.old else usual_params(LocalPath(output.path)).path
    if not own and output.model.old and path in beside:
        raise Error(
            f"several epochs lie beside it, and {path} would be overwritten; choose another name"
        )
    if set(beside) - {path}:
        warn(f"{output.path}: other epochs lie beside it, so opening it needs --params {path}")
    return path
