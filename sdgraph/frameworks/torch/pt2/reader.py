"""Reading a torch.export program. Its weights are views, and go by their names in the state dict."""

from collections.abc import Hashable, Mapping
from functools import partial

from sdgraph.core import limits
from sdgraph.core.content import Content, ContentWithLateResidue
from sdgraph.core.errors import FormatError, UnsupportedError, naming, some_of
from sdgraph.core.graph import Graph, graph_from
from sdgraph.core.late_content import LateContent, LateRead, may_wait
from sdgraph.core.names import UniqueNames
from sdgraph.core.node import NodeRecord
from sdgraph.core.node_table import RecordTable
from sdgraph.core.on_demand import OnDemand
from sdgraph.core.tensors import Tensor
from sdgraph.core.value import Value
from sdgraph.frameworks.torch.aten.arguments import Read, reads_in, with_arguments
from sdgraph.frameworks.torch.aten.residue import Json, as_residue, well_formed
from sdgraph.frameworks.torch.aten.schemas import full_name, schema_named
from sdgraph.frameworks.torch.pt2.archive import Archive, Weight
from sdgraph.frameworks.torch.pt2.codec import NUMBER_TABLES, checked, decoded, tagged, type_in
from sdgraph.frameworks.torch.pt2.signature import WEIGHT_KINDS, metadata_of, weight_in
from sdgraph.frameworks.torch.pt2.targets import split_target
from sdgraph.storage.source import Source

_SCHEMAS = (5, 7, 8)
_TAKEN_APART = ("inputs", "outputs", "nodes", "tensor_values", *NUMBER_TABLES)


def read(source: Source) -> Content:
    """Read the program's JSON, and find its weights."""
    archive = Archive(source.file)
    source.has_checksums = True
    if archive.compiled:
        message = f"its compiled code, {some_of(archive.compiled)}, is left out"
        source.report.add("", message, "warning")
    with well_formed("its program"):
        program = archive.program()
        version = program["schema_version"]
        if not isinstance(version, dict) or version["major"] not in _SCHEMAS:
            found = (
                f"{version['major']}.{version['minor']}" if isinstance(version, dict) else version
            )
            raise UnsupportedError(
                f"has the schema version {found!s:.20}, and sdgraph reads "
                f"{', '.join(f'{major}.x' for major in _SCHEMAS)}"
            )
        weights = _named_weights(program, list(archive.weights()))
        count = len(program["graph_module"]["graph"]["nodes"])
    limits.enforce("the number of nodes", count, limits.MAX_NODES)

    def read_graph() -> Content:
        with well_formed("its program"):
            content, kept = _main_graph(program, *weights)
        kept |= {"layout": archive.layout, "folder": archive.folder, "model": archive.model}
        return ContentWithLateResidue(content, lambda: as_residue(kept, archive.other_members()))

    if source.report.lists_all:
        archive.other_members()
    if may_wait(count, source.report):
        return LateContent(LateRead(source.path, read_graph), dialect="aten", tensors=weights[0])
    return read_graph()


def _named_weights(
    program: Json, weights: list[Weight]
) -> tuple[dict[str, Tensor], dict[str, Json], dict[str, str]]:
    """Return the tensors and what is kept of each, by name, and the name for each placeholder."""
    module = program["graph_module"]
    graph, specs = module["graph"], module["signature"]["input_specs"]
    placeholders = {
        weight_in(spec): tagged(spec)[1]["arg"]["name"] for spec in specs if weight_in(spec)
    }
    taken = {name for table in ("tensor_values", *NUMBER_TABLES) for name in graph.get(table, ())}
    unique, names = UniqueNames(taken), dict[str, str]()
    tensors, of_weights = dict[str, Tensor](), dict[str, Json]()
    views: dict[Hashable, set[Hashable]] = {}
    for weight in weights:
        views.setdefault(weight.storage, set()).add(weight.tensor.identity)
    for weight in weights:
        placeholder = placeholders.pop((weight.table, weight.name), None)
        # Where another value has a weight's name, the weight keeps the one that the graph gives it.
        is_free = weight.name and weight.name not in taken
        name = unique.claim(
            weight.name if is_free else placeholder or f"{weight.table}.{weight.name}"
        )
        names |= {placeholder: name} if placeholder else {}
        tensors[name] = weight.tensor
        of_weights[name] = {
            "table": weight.table,
            "name": weight.name,
            "is_param": weight.is_parameter,
            "requires_grad": weight.requires_grad,
            "device": weight.device,
            "overlaps": len(views[weight.storage]) > 1,
        }
    if missing := [key[1] for key in placeholders if key]:
        raise FormatError(
            f"its program needs the weight {some_of(missing)}, which it does not have"
        )
    return tensors, of_weights, names


def _main_graph(
    program: Json, tensors: dict[str, Tensor], of_weights: dict[str, Json], names: dict[str, str]
) -> tuple[Content, Json]:
    module = program["graph_module"]
    signature, reader = module["signature"], _GraphReader(module["graph"], names, 0)
    inputs, outputs = reader.slots("inputs"), reader.slots("outputs")
    for slot, spec in zip(inputs, signature["input_specs"], strict=True):
        slot["spec"] = spec
    by_key = {(kept["table"], kept["name"]): name for name, kept in of_weights.items()}
    for slot, spec in zip(outputs, signature["output_specs"], strict=True):
        slot["spec"], (kind, fields) = spec, tagged(spec)
        if kind.endswith("_mutation"):
            target = checked(fields[f"{kind.removesuffix('_mutation')}_name"], str)
            found = (by_key.get((table, target)) for table in ("weights", "constants"))
            slot["updates"] = (
                target if kind.startswith("user") else next(filter(None, found), target)
            )
    content = reader.content(
        [slot for slot in inputs if tagged(slot["spec"])[0] not in WEIGHT_KINDS],
        [slot for slot in outputs if "updates" not in slot],
        of_weights,
    )
    content.tensors, content.metadata = tensors, metadata_of(program)
    content.declared = {n: value for n, value in content.declared.items() if n not in tensors}
    content.opsets = {
        "" if domain == "aten" else domain: checked(version, int)
        for domain, version in program["opset_version"].items()
    }
    rest = program | {"graph_module": module | {"graph": None, "signature": None}}
    return content, {"inputs": inputs, "outputs": outputs, "graph": reader.rest, "program": rest}


def _nested_graph(depth: int, argument: Json) -> Graph:
    limits.enforce("the nesting of graphs", depth, limits.MAX_GRAPH_NESTING)
    reader = _GraphReader(argument["graph"], {}, depth)
    inputs, outputs = reader.slots("inputs"), reader.slots("outputs")
    content = reader.content(inputs, outputs, {})
    content.name = checked(argument["name"], str)
    content.residue = as_residue({"inputs": inputs, "outputs": outputs, "graph": reader.rest})
    return graph_from(content)


class _GraphReader:
    """Reads one graph. `names` has the values that get another name than the file's."""

    def __init__(self, graph: Json, names: Mapping[str, str], depth: int) -> None:
        self._graph, self._names = graph, names
        self._decoded = partial(decoded, names=names, graph=partial(_nested_graph, depth + 1))
        self.rest = {key: value for key, value in graph.items() if key not in _TAKEN_APART}

    def slots(self, side: str) -> list[Json]:
        """Return the inputs or the outputs. Each has its `value`, or is a `constant`."""
        slots = []
        for argument in self._graph[side]:
            tag, payload = tagged(argument)
            found = self._decoded(tag, payload)
            if type(found) is not Read and any(reads_in(found)):
                raise UnsupportedError(f"has a list among its {side}, which sdgraph does not read")
            slots.append({"value": found.name} if type(found) is Read else {"constant": argument})
        return slots

    def content(
        self, inputs: list[Json], outputs: list[Json], weights: Mapping[str, Json]
    ) -> Content:
        limits.enforce("the number of nodes", len(self._graph["nodes"]), limits.MAX_NODES)
        declared, kept = dict[str, Value](), {name: {"weight": w} for name, w in weights.items()}
        for table in ("tensor_values", *NUMBER_TABLES):
            for spelled, meta in self._graph.get(table, {}).items():
                name = self._names.get(spelled, spelled)
                with naming(f"value {name!r}"):
                    is_number = table in NUMBER_TABLES
                    declared[name] = Value(NUMBER_TABLES[table], ()) if is_number else type_in(meta)
                kept.setdefault(name, {}).update(table=table, meta=meta, name=spelled)
        return Content(
            dialect="aten",
            nodes=RecordTable([self._node(node) for node in self._graph["nodes"]]),
            declared=declared,
            inputs=tuple(slot["value"] for slot in inputs if "value" in slot),
            outputs=tuple(slot["value"] for slot in outputs if "value" in slot),
            value_residues=OnDemand(kept, lambda name: as_residue(kept[name])),
        )

    def _node(self, node: Json) -> NodeRecord:
        outputs, results = list[str](), []
        for tag, payload in map(tagged, node["outputs"]):
            found = self._decoded(tag, payload)
            items = found if type(found) is tuple else (found,)
            outputs += [item.name if type(item) is Read else "" for item in items]
            results.append([tag, len(items) if type(found) is tuple else None])
        name = checked(node.get("name") or next(filter(None, outputs), ""), str)
        domain, op = split_target(checked(node["target"], str))
        record = NodeRecord(name, op, (), tuple(outputs) * any(outputs), domain=domain)
        schema = schema_named(full_name(record))
        known = list(schema.parameters) if schema else []
        arguments, spelled = {}, []
        with naming(f"node {name!r}"):
            for position, argument in enumerate(node["inputs"]):
                own = checked(argument["name"], str)
                key = own or (known[position] if position < len(known) else f"arg{position}")
                if key in arguments:
                    raise FormatError(f"has the argument {key!r} twice")
                tag, payload = tagged(argument["arg"])
                arguments[key] = self._decoded(tag, payload)
                spelled.append([key, tag, argument.get("kind"), bool(own)])
        rest = node | {"inputs": spelled, "outputs": results}
        return with_arguments(record, arguments)._replace(residue=as_residue(rest))
