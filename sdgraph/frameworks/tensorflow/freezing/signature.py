"""The frozen graph of one signature, whose inputs and outputs are named by its keys."""

from collections.abc import Collection, Mapping

from sdgraph.core.attributes import Attrs, AttrValue
from sdgraph.core.content import Content
from sdgraph.core.errors import Error, FormatError, UnsupportedError, some_of, warn
from sdgraph.core.names import UniqueNames
from sdgraph.core.node import NodeRecord
from sdgraph.core.node_table import RecordTable
from sdgraph.core.order import ancestors
from sdgraph.core.residue import tag_residue
from sdgraph.core.signature import Signature
from sdgraph.core.value import UNKNOWN, Value, element_in, refined
from sdgraph.encodings.protobuf.messages import Message
from sdgraph.frameworks.tensorflow.freezing.body import Body, Bound
from sdgraph.frameworks.tensorflow.freezing.inlining import Inliner
from sdgraph.frameworks.tensorflow.freezing.library import Library, needs_all_edges, running_order
from sdgraph.frameworks.tensorflow.freezing.loading import Loaded
from sdgraph.frameworks.tensorflow.freezing.resources import dtype_of
from sdgraph.frameworks.tensorflow.messages import (
    TENSORFLOW,
    TYPE_NAMES,
    code_for,
    element_named,
    pb,
)
from sdgraph.frameworks.tensorflow.naming import (
    PLACEHOLDERS,
    is_shape,
    node_name_for,
    short_reference,
)
from sdgraph.frameworks.tensorflow.saved_model import signatures
from sdgraph.frameworks.tensorflow.saved_model.files import ASSET_FOLDERS
from sdgraph.frameworks.tensorflow.saved_model.model import heads_of, residue_of, split
from sdgraph.frameworks.tensorflow.stated_types import edge_types, output_shapes


def frozen(content: Content, also: Collection[str] = ()) -> Content:
    """Return the graph of a SavedModel's chosen signature. It also keeps the values named in `also`."""
    content.verify()
    residue = residue_of(content)
    graph, variables = split(content, residue)
    library = Library(graph, residue.meta_graph.meta_info_def.stripped_op_list)
    loaded = Loaded(graph, residue, variables, library)
    freezing = _Freezing(graph, residue, also)
    inliner = Inliner(library, loaded, (), freezing.needs_gates)
    body, values = freezing.copied(inliner)
    if inliner.written:
        inliner = Inliner(library, loaded, inliner.written, freezing.needs_gates)
        body, values = freezing.copied(inliner)
    result = freezing.finished(inliner, body, values)

    if checks := inliner.specialiser.dropped_checks:
        warn(f"node {some_of(checks)}: only checks or prints, and was left out")
    assets = [file.name for file in residue.files if file.name.startswith(ASSET_FOLDERS)]
    if unused := [name for name in assets if name not in loaded.used_assets]:
        warn(f"a frozen graph has no place for assets; {some_of(unused)} was left out")
    return result


class _Freezing:
    """The inputs and outputs of one signature, and the nodes between them."""

    def __init__(self, graph: Content, residue: Message, also: Collection[str]) -> None:
        self._graph, self._residue = graph, residue
        nodes = list(graph.nodes.records())
        self._producers = {name: node for node in nodes for name in node.outputs}
        key = signatures.chosen_key(residue)
        self._signature = (
            Signature({}, {}, {})
            if key is None
            else signatures.signature_in(residue.meta_graph, key)
        )
        self._also = [
            name for given in also for name in (given, f"{given}:0") if name in self._producers
        ]
        if not graph.outputs and not self._also:
            raise _no_signature(residue)
        if missing := [
            n
            for n in (*self._signature.inputs.values(), *graph.outputs)
            if n not in self._producers
        ]:
            raise FormatError(f"its signature names {some_of(missing)}, which no node makes")

        defaults = {} if key is None else residue.meta_graph.signature_def[key].defaults
        if optional := [
            own
            for own, name in self._signature.inputs.items()
            if own in defaults or self._producers[name].op == "PlaceholderWithDefault"
        ]:
            warn(f"input {some_of(optional)} loses its default, and must be fed")

        # Of two keys for one tensor, TensorFlow too would take only one.
        keys = {name: key for key, name in reversed([*self._signature.inputs.items()])}
        cut = {*keys, *graph.inputs}
        needed = ancestors(_without_edges_from(nodes, cut), [*graph.outputs, *self._also], cut)
        unfed = [name for node in needed if node.op in PLACEHOLDERS for name in node.outputs]
        self._nodes = running_order([node for node in needed if node.op not in PLACEHOLDERS])
        self.needs_gates = needs_all_edges(self._nodes)

        names = UniqueNames()
        # The new name of each input, and the tensor of each output.
        self._inputs = {
            name: names.claim(keys.get(name) or short_reference(name))
            for name in dict.fromkeys((*self._signature.inputs.values(), *graph.inputs, *unfed))
        }
        wanted, with_keys = set(graph.outputs), set(self._signature.outputs.values())
        keyed = [(key, name) for key, name in self._signature.outputs.items() if name in wanted]
        unkeyed = [("", name) for name in graph.outputs if name not in with_keys]
        self._outputs = {
            names.claim(key or short_reference(name)): name for key, name in keyed + unkeyed
        }
        for (key, _), given in zip(keyed, self._outputs, strict=False):
            if key and key != given:
                warn(f"its output {key!r} has the key of an input, and is named {given!r}")

    def copied(self, inliner: Inliner) -> tuple[Body, dict[str, Bound]]:
        """Copy the nodes, and return their values."""
        ends = [*self._inputs.values(), *self._outputs]
        body = Body([*ends, *map(node_name_for, ends), *(name.rpartition(":")[0] for name in ends)])
        return body, inliner.main(body, self._graph, self._nodes, self._inputs)

    def finished(self, inliner: Inliner, body: Body, values: Mapping[str, Bound]) -> Content:
        """Return the copy as a graph, with a node for each input and output."""
        ends = UniqueNames()
        declared, heads = dict[str, Value](), list[NodeRecord]()
        for source, name in self._inputs.items():
            value = declared[name] = self._input_type(source)
            attrs: Attrs = {"dtype": self._dtype(source), "shape": _shape_attr(value)}
            heads.append(
                NodeRecord(ends.claim(node_name_for(name)), "Placeholder", (), (name,), attrs)
            )
        body.nodes[:0] = heads

        def add_output(node: str, name: str, value: str, dtype: AttrValue) -> None:
            body.nodes.append(NodeRecord(node, "Identity", (value,), (name,), {"T": dtype}))

        for name, source in self._outputs.items():
            value_name = inliner.value_of(body, values[source])
            add_output(ends.claim(node_name_for(name)), name, value_name, self._dtype(source))
            declared[name] = self._stated_type(source)
        inputs, outputs = list(self._inputs.values()), list(self._outputs)
        for variable, (name, declared[name]) in inliner.handles.state.items():
            following = body.names.claim(f"{name}/next")
            add_output(following, following, body.current[variable], dtype_of(variable))
            inputs.append(name)
            outputs.append(following)
        if state := [name for name, _ in inliner.handles.state.values()]:
            warn(
                f"its state lasts between calls, and is now the inputs {some_of(state)}; they "
                "default to the initial state; to go on from a call, feed each the output whose name "
                "adds '/next'"
            )

        nodes = inliner.specialiser.pruned(
            body, [*inputs, *outputs, *(values[n].name for n in self._also)]
        )
        made = {name for node in nodes for name in node.outputs}
        aliases = {
            source: bound.name
            for source, bound in values.items()
            if bound.name != source and bound.name in made
        }
        aliases |= {source: name for name, source in self._outputs.items()}
        aliases |= {f"{name}:0": name for name in (*inputs, *outputs)}
        rest = pb.GraphResidue(
            graph_rest={"versions": self._residue.graph.graph_rest.versions}, aliases=aliases
        )
        return Content(
            dialect=TENSORFLOW,
            nodes=RecordTable(nodes),
            tensors={name: tensor for name, tensor in body.tensors.items() if name in made},
            declared=declared,
            inputs=tuple(inputs),
            outputs=tuple(outputs),
            metadata=self._graph.metadata,
            opsets=self._graph.opsets,
            functions=inliner.specialiser.functions_of(nodes),
            residue=tag_residue(TENSORFLOW, rest.SerializeToString(deterministic=True)),
        )

    def _dtype(self, source: str) -> AttrValue:
        """Return the type of a value of the main graph, as its node or else the signature gives it."""
        kind = dict(edge_types(self._producers[source], {})).get(source)
        if kind is None and (element := element_in(self._signature.values.get(source, UNKNOWN))):
            kind = TYPE_NAMES[code_for(element)]
        if kind is None:
            raise UnsupportedError(f"nothing in the model tells the dtype of {source!r}")
        return kind.removesuffix("_ref")

    def _stated_type(self, source: str) -> Value:
        """Return the type that the signature states. Some write an unknown shape as a scalar's."""
        stated = self._signature.values.get(source, UNKNOWN)
        return Value(element_in(stated), stated.shape or None)

    def _input_type(self, source: str) -> Value:
        node = self._producers[source]
        own = self._graph.type_of(source) if node.op in PLACEHOLDERS else UNKNOWN
        if node.op == "PlaceholderWithDefault" and is_shape(shape := node.attrs.get("shape")):
            own = Value(None, shape)
        elif node.op not in PLACEHOLDERS:
            own = Value(None, output_shapes(node).get(source))
        own = Value(element_in(own) or element_named(self._dtype(source)), own.shape)
        return own if own.shape is not None else refined(own, self._stated_type(source)) or own


def _shape_attr(value: Value) -> AttrValue:
    return (
        None
        if value.shape is None
        else tuple(d if isinstance(d, int) else None for d in value.shape)
    )


def _without_edges_from(nodes: list[NodeRecord], cut: Collection[str]) -> list[NodeRecord]:
    """Drop the control edges from the nodes whose results are all fed."""
    fed = {
        node.name for node in nodes if node.outputs and all(name in cut for name in node.outputs)
    }
    return [
        n._replace(after=tuple(a for a in n.after if a not in fed)) if n.after else n for n in nodes
    ]


def _no_signature(residue: Message) -> Error:
    names = list(signatures.places(heads_of(residue)))
    if not names:
        return Error("has no signature; name the values to compute with --output")
    return Error(f"has no default signature; choose with --signature from {some_of(names, 20)}")
