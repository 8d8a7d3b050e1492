"""Writing graph JSON."""

import json
from itertools import accumulate, chain

from sdgraph.core import limits
from sdgraph.core.attributes import Attrs
from sdgraph.core.content import Content
from sdgraph.core.edited_content import edit_of
from sdgraph.core.errors import UnsupportedError, naming, some_of, warn
from sdgraph.core.graph import Graph, content_of
from sdgraph.core.node import NodeRecord
from sdgraph.core.order import in_order
from sdgraph.core.value import element_in
from sdgraph.frameworks.nnvm.attributes import SUBGRAPHS, attr_string
from sdgraph.frameworks.nnvm.dialect_spec import VARIABLE, DialectSpec
from sdgraph.frameworks.nnvm.residue import Json, Residue, Versions, digest, implied_statistics
from sdgraph.storage.omissions import warn_of_ends, warn_of_name, warn_of_opsets, warn_of_types

_MXNET_VERSION = 10901
_KEYS = ["nodes", "arg_nodes", "node_row_ptr", "heads"]
# The graph's attributes that have an item for each node or for each entry.
_LISTS = ("list_int", "list_str", "list_shape", "list_layout")


def as_text(graph: Json) -> bytes:
    """Serialise a graph's JSON, with one line for each node."""
    members = []
    for key, value in graph.items():
        lines = ",".join(f"\n    {json.dumps(node)}" for node in value) if key == "nodes" else ""
        members.append(
            f"  {json.dumps(key)}: " + (f"[{lines}\n  ]" if lines else json.dumps(value))
        )
    return ("{\n" + ",\n".join(members) + "\n}\n").encode()


class GraphWriter:
    """Makes the JSON of one graph. Inputs and weights that have no node get a variable."""

    def __init__(self, content: Content, spec: DialectSpec, depth: int = 0) -> None:
        limits.enforce("the nesting of graphs", depth, limits.MAX_GRAPH_NESTING)
        if content.functions or (depth and content.tensors):
            raise UnsupportedError("NNVM has no functions, and no weights in a nested graph")
        self._content, self._spec, self._depth = content, spec, depth
        self._residue = Residue(content.residue)
        self._map, self._width = self._residue.get("map", "attrs"), self._residue.get("width", 3)
        records = list(content.nodes.records())
        self._is_unchanged = self._residue.get("digest", -1) == digest(
            records, sorted(content.declared.items())
        )
        self._listed = {id(record): self._listed_inputs(record) for record in records}
        produced = set(chain.from_iterable(record.outputs for record in records))
        wanted = chain(
            *self._listed.values(), content.outputs, () if self._is_unchanged else content.inputs
        )
        given = {*content.inputs, *content.tensors} - produced
        variables = [NodeRecord(n, VARIABLE, (), (n,)) for n in dict.fromkeys(wanted) if n in given]
        self.records = records if self._is_unchanged else in_order(variables + records)
        self._entries = {
            name: [row, index]
            for row, record in enumerate(self.records)
            for index, name in enumerate(record.outputs)
        }
        self._rows = {record.name: row for row, record in enumerate(self.records)}
        self._rows |= {name: row for name, (row, _) in self._entries.items()}
        self._versions = Versions()

    @staticmethod
    def _listed_inputs(record: NodeRecord) -> tuple[str, ...]:
        """Return the inputs to write, without any that the original file left out."""
        is_implied = record.inputs[3:] == implied_statistics(record.name, record.op)
        return (
            record.inputs[:3]
            if is_implied and Residue(record.residue).get("implied", False)
            else record.inputs
        )

    def _entries_for(
        self, values: tuple[str, ...], versions: list[int], residue: Residue
    ) -> list[list[int]]:
        if missing := [name for name in values if name not in self._entries or not name]:
            raise UnsupportedError(f"nothing produces {some_of(missing)}, and NNVM cannot say so")
        tails = residue.get("tails", list[list[int]](), list)
        if len(tails) != len(values):
            tails = [[version][: self._width - 2] for version in versions]
        return [self._entries[name] + tail for name, tail in zip(values, tails, strict=False)]

    def _node(self, record: NodeRecord) -> Json:
        if record.domain:
            raise UnsupportedError("NNVM has no operator domains")
        residue, attrs = Residue(record.residue), dict(record.attrs)
        if nested := _as_graphs(attrs.get(SUBGRAPHS)):
            del attrs[SUBGRAPHS]
        node: Json = {"op": record.op, "name": record.name, **self._maps(attrs, residue)}
        versions = self._versions.of_inputs(record.inputs, self._spec.mutated_inputs(record.op))
        node["inputs"] = self._entries_for(self._listed.get(id(record), ()), versions, residue)
        node |= residue.get("rest", {"backward_source_id": -1} if self._map == "param" else {})
        if missing := [name for name in record.after if name not in self._rows]:
            raise UnsupportedError(f"waits for {some_of(missing)}, which does not exist")
        if record.after:
            node["control_deps"] = [self._rows[name] for name in record.after]
        if nested:
            node[SUBGRAPHS] = [
                GraphWriter(content_of(g), self._spec, self._depth + 1).json() for g in nested
            ]
        return node

    def _maps(self, attrs: Attrs, residue: Residue) -> Json:
        """Return the node's attribute maps, with each key in the map that it came from."""
        texts = {name: attr_string(value) for name, value in attrs.items()}
        usual: Json = {self._map: {}} if self._map == "param" else {}
        maps = {
            key: {
                name: texts[name] if lost is None else lost
                for name, lost in entries.items()
                if name in texts
            }
            for key, entries in residue.get("maps", usual, dict).items()
        }
        placed = set(chain.from_iterable(maps.values()))
        if fresh := {name: text for name, text in texts.items() if name not in placed}:
            maps.setdefault(self._map, {}).update(fresh)
        return maps

    def json(self) -> Json:
        """Return the graph as a JSON object."""
        nodes, outputs = [], self._content.outputs
        for record in self.records:
            with naming(f"node {record.name!r}"):
                nodes.append(self._node(record))
        made = {
            "nodes": nodes,
            "arg_nodes": [row for row, record in enumerate(self.records) if record.op == VARIABLE],
            "node_row_ptr": list(accumulate((len(r.outputs) for r in self.records), initial=0)),
            "heads": self._entries_for(outputs, [0] * len(outputs), self._residue),
        }
        rest = self._residue.get("rest", Json())
        graph = made | rest if self._is_unchanged else rest | made
        graph = {key: graph[key] for key in self._residue.get("keys", _KEYS, str) if key in graph}
        if attrs := self._attrs(graph.get("attrs", {})):
            graph["attrs"] = attrs
        elif graph.get("attrs"):
            del graph["attrs"]
        return graph

    def warn_of_losses(self) -> None:
        """Warn of what reading the file back would change.

        NNVM's inputs and names of values follow from its nodes.
        """
        content, edit = self._content, edit_of(self._content)
        warn_of_name("NNVM", content)
        warn_of_opsets("NNVM", content, [""] if self._spec.is_mxnet else [])
        if not edit.fields:
            return
        kept = self._residue.get("rest", Json()).get("attrs")
        has_shapes = isinstance(kept, dict) and "shape" in kept
        warn_of_types("NNVM", content, self._entries if has_shapes else content.inputs)
        variables = {n: None for r in self.records if r.op == VARIABLE for n in r.outputs}
        read = chain(variables, *(record.inputs for record in self.records))
        # Old files leave some variables of BatchNorm out.
        implied = [n for n in dict.fromkeys(read) if n in variables or n not in self._entries]
        warn_of_ends("NNVM", content, "inputs", [n for n in implied if n not in content.tensors])
        for name in sorted(edit.renamed & self._entries.keys()):
            row, index = self._entries[name]
            node = self.records[row]
            names = self._spec.output_names(node.name, node.op, len(node.outputs))
            if (written := node.name if node.op == VARIABLE else names[index]) != name:
                warn(f"NNVM names a value after its node, so {name!r} will be {written!r}")

    def _attrs(self, kept: object) -> Json:
        """Return the graph's attributes, with the version and the lists brought up to date."""
        attrs = dict(kept) if isinstance(kept, dict) else {}
        is_new = not self._residue.entries and not self._depth
        version = self._content.opsets.get("", _MXNET_VERSION if is_new else None)
        if (
            self._spec.is_mxnet
            and version is not None
            and attrs.get("mxnet_version", [0])[1:] != [version]
        ):
            attrs["mxnet_version"] = ["int", version]
        elif not edit_of(self._content).fields.isdisjoint(("opsets", "dialect")) and (
            version is None or not self._spec.is_mxnet
        ):
            attrs.pop("mxnet_version", None)
        stale = [
            k for k, v in attrs.items() if isinstance(v, list) and v[:1] in ([t] for t in _LISTS)
        ]
        if self._is_unchanged or not stale:
            return attrs
        fresh = self._entry_lists()
        if lost := [key for key in stale if key not in fresh]:
            warn(
                f"the graph's attribute {some_of(lost)} no longer fits its nodes, and was left out"
            )
        return {key: fresh.get(key, value) for key, value in attrs.items() if key not in lost}

    def _entry_lists(self) -> Json:
        """Return the graph's attributes that have an item for each value."""
        values = [self._content.type_of(name) for record in self.records for name in record.outputs]
        names, flags = (
            [(e := element_in(value)) and e.name for value in values],
            self._spec.flags,
        )
        shapes = [[dim if isinstance(dim, int) else 0 for dim in v.shape or ()] for v in values]
        lists = {
            "shape": ["list_shape", shapes],
            "dtype": ["list_int", [flags.index(name) if name in flags else -1 for name in names]],
            # A buffer for each entry is always right.
            "storage_id": ["list_int", list(range(len(values)))],
        }
        return lists | {"dltype": ["list_str", names]} if all(names) else lists


def _as_graphs(value: object) -> tuple[Graph, ...]:
    """Return the value if it is a tuple of graphs, and otherwise an empty tuple."""
    if isinstance(value, tuple) and all(isinstance(item, Graph) for item in value):
        return value
    return ()
