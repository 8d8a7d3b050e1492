"""Reading graph JSON. Edges go by node id, so names may repeat."""

from collections import Counter
from collections.abc import Callable
from itertools import accumulate, chain, pairwise
from typing import TypeVar

from sdgraph.core import limits
from sdgraph.core.attributes import NO_ATTRS, Attrs
from sdgraph.core.content import Content
from sdgraph.core.elements import ELEMENTS
from sdgraph.core.errors import Error, FormatError, name_error, naming
from sdgraph.core.graph import graph_from
from sdgraph.core.names import UniqueNames
from sdgraph.core.node import Names, NodeRecord
from sdgraph.core.node_table import RecordTable
from sdgraph.core.problems import Report
from sdgraph.core.value import UNKNOWN, Value
from sdgraph.frameworks.nnvm.attributes import SUBGRAPHS, attr_string, parse_tuple
from sdgraph.frameworks.nnvm.dialect_spec import VARIABLE, DialectSpec
from sdgraph.frameworks.nnvm.residue import (
    Json,
    Versions,
    digest,
    encode_residue,
    implied_statistics,
)

T = TypeVar("T")

# The keys of a node's attribute maps. If two maps have an attribute, the earlier one wins.
_MAPS = ("attrs", "attr", "param")
_NODE_KEYS = ("op", "name", "inputs")


def _list_at(holder: Json, key: str, item_type: type[T], is_required: bool = True) -> list[T]:
    """Return the list under a key, or raise FormatError if it or an item has another type."""
    items = holder.get(key, None if is_required else [])
    if type(items) is not list or not all(type(item) is item_type for item in items):
        kinds: dict[type, str] = {dict: "objects", list: "entries", int: "node ids"}
        raise FormatError(f"its {key!r} must be a list of {kinds[item_type]}")
    return items


class GraphReader:
    """Reads the JSON of one graph. An entry is [node id, output index] and perhaps a version."""

    def __init__(
        self,
        graph: object,
        spec: DialectSpec,
        budget: limits.OutputBudget,
        report: Report,
        depth: int = 0,
    ) -> None:
        limits.enforce("the nesting of graphs", depth, limits.MAX_GRAPH_NESTING)
        if not isinstance(graph, dict):
            raise FormatError("is not a JSON object")
        self._graph, self._spec, self._budget = graph, spec, budget
        self._report, self._depth = report, depth
        self._nodes = _list_at(graph, "nodes", dict)
        limits.enforce("the number of nodes", len(self._nodes), limits.MAX_NODES)
        self._heads = _list_at(graph, "heads", list)
        _list_at(graph, "arg_nodes", int)
        for row, node in enumerate(self._nodes):
            if not all(isinstance(node.get(key), str) for key in ("op", "name")):
                raise FormatError(f"node {row}: needs an op and a name")
        self._names = [node["name"] for node in self._nodes]
        self._name_counts = Counter(self._names)
        self._map = next(
            (key for key in reversed(_MAPS) if any(key in n for n in self._nodes)), "attrs"
        )
        self._attrs = self._for_each(self._attrs_of)
        self._entries = self._for_each(lambda node: _list_at(node, "inputs", list))
        self._width = len(next(chain(self._heads, *self._entries), [0, 0, 0]))
        self._outputs = self._name_outputs(self._count_outputs())
        self._versions = Versions()

    def _for_each(self, work: Callable[[Json], T]) -> list[T]:
        """Apply `work` to each node, and add the node's name to any error."""
        results = []
        for node in self._nodes:
            try:
                results.append(work(node))
            except Error as error:
                raise name_error(error, f"node {node['name']!r}") from None
        return results

    def _attrs_of(self, node: Json) -> Attrs:
        attrs: Attrs = {}
        for key in reversed(_MAPS):
            entries = node.get(key, {})
            if type(entries) is not dict or not all(type(text) is str for text in entries.values()):
                raise FormatError(f"its {key!r} must map strings to strings")
            attrs |= entries
        if nested := _list_at(node, SUBGRAPHS, dict, is_required=False):
            if SUBGRAPHS in attrs:
                raise FormatError(f"has both {SUBGRAPHS} and an attribute of that name")
            shared = self._spec, self._budget, self._report, self._depth + 1
            parts = (GraphReader(graph, *shared).content() for graph in nested)
            attrs[SUBGRAPHS] = tuple(graph_from(with_residue(*part)) for part in parts)
        return attrs or NO_ATTRS

    def _count_outputs(self) -> list[int]:
        """Return each node's number of outputs.

        It comes from node_row_ptr, or else from the ops' definitions and the entries that are used.
        """
        ops = [node["op"] for node in self._nodes]
        starts = _list_at(self._graph, "node_row_ptr", int, is_required=False)
        counts = [stop - start for start, stop in pairwise(starts)]
        if starts[:1] == [0] and len(counts) == len(ops) and min(counts, default=0) >= 0:
            return counts
        if starts:
            self._report.add_flaw("", "its node_row_ptr does not fit its nodes")
        counts = list(map(self._spec.output_count, ops, self._attrs))
        for entry in chain(self._heads, *self._entries):
            if self._is_entry(entry) and ops[entry[0]] not in self._spec.ops:
                counts[entry[0]] = max(counts[entry[0]], entry[1] + 1)
        return counts

    def _is_entry(self, entry: list[int]) -> bool:
        is_numbers = len(entry) in (2, 3) and all(type(number) is int for number in entry)
        return is_numbers and 0 <= entry[0] < len(self._nodes) and entry[1] >= 0

    def _name_outputs(self, counts: list[int]) -> list[Names]:
        """Name each node's outputs. Variables go first, so that they keep their names in a clash."""
        unique, outputs = UniqueNames(self._names), list[Names]()
        for node, count in zip(self._nodes, counts, strict=True):
            if node["op"] == VARIABLE and count != 1:
                raise FormatError(
                    f"node {node['name']!r}: is a variable, but has {count:,} outputs"
                )
            self._budget.spend(count, node["name"])
            outputs.append(
                (unique.claim(node["name"] or "variable"),) if node["op"] == VARIABLE else ()
            )
        for name in self._names:
            unique.claim(name)
        for row, (node, count) in enumerate(zip(self._nodes, counts, strict=True)):
            if node["op"] != VARIABLE:
                names = self._spec.output_names(node["name"], node["op"], count)
                outputs[row] = tuple(map(unique.claim, names))
        return outputs

    def _values(self, item: str, entries: list[list[int]]) -> Names:
        values = []
        for entry in entries:
            is_valid = self._is_entry(entry) and entry[1] < len(self._outputs[entry[0]])
            if not is_valid:
                self._report.add(item, f"its entry {entry!r:.60} is no output of any node")
            values.append(self._outputs[entry[0]][entry[1]] if is_valid else "")
        return tuple(values)

    def _tails(self, entries: list[list[int]], versions: list[int]) -> list[list[int]] | None:
        """Return the entries' third numbers, or None if the writer would give the same."""
        tails = [entry[2:] for entry in entries]
        return None if tails == [[version][: self._width - 2] for version in versions] else tails

    def _control_name(self, row: int) -> str:
        """Return the name by which a control edge refers to a node.

        It is the node's name, or its first output's if several nodes have that name.
        """
        if not 0 <= row < len(self._nodes):
            raise FormatError(f"waits for node {row}, which does not exist")
        name: str = self._names[row]
        if self._name_counts[name] == 1:
            return name
        first = self._outputs[row][:1]
        if not first or (first[0] in self._name_counts and self._nodes[row]["op"] != VARIABLE):
            raise FormatError(f"waits for one of several nodes that are named {name!r}")
        return first[0]

    def _record(self, row: int) -> NodeRecord:
        node, entries = self._nodes[row], self._entries[row]
        name, op = node["name"], node["op"]
        inputs = self._values(f"node {name!r}", entries)
        with naming(f"node {name!r}"):
            after = tuple(
                map(self._control_name, _list_at(node, "control_deps", int, is_required=False))
            )
        residue: Json = {}
        if self._spec.is_mxnet and len(inputs) == 3 and implied_statistics(name, op):
            inputs, residue["implied"] = inputs + implied_statistics(name, op), True
        versions = self._versions.of_inputs(inputs, self._spec.mutated_inputs(op))
        if tails := self._tails(entries, versions[: len(entries)]):
            residue["tails"] = tails

        maps = {key: node[key] for key in _MAPS if key in node}
        if list(maps) != ([self._map] if any(maps.values()) or self._map == "param" else []):
            # Each map's keys, with the text of any that loses to another map's.
            attrs = self._attrs[row]
            residue["maps"] = {
                key: {k: None if attrs[k] is text else text for k, text in entries.items()}
                for key, entries in maps.items()
            }
        modelled = {
            *_NODE_KEYS,
            *_MAPS,
            *(key for key in ("control_deps", SUBGRAPHS) if node.get(key)),
        }
        rest = {key: value for key, value in node.items() if key not in modelled}
        if rest != ({"backward_source_id": -1} if self._map == "param" else {}):
            residue["rest"] = rest
        return NodeRecord(
            name,
            op,
            inputs,
            self._outputs[row],
            self._attrs[row],
            "",
            after,
            encode_residue(residue),
        )

    def content(self) -> tuple[Content, Json]:
        """Return the graph, with all variables as inputs, and the entries of its residue."""
        graph, records = self._graph, list(map(self._record, range(len(self._nodes))))
        outputs = self._values("heads", self._heads)
        variables = [record for record in records if record.op == VARIABLE]
        inputs = [record.outputs[0] for record in variables]
        produced = set(chain.from_iterable(self._outputs))
        inputs += [
            name for record in records for name in record.inputs if name and name not in produced
        ]
        dialect = "tvm" if any(record.op == "tvm_op" for record in records) else self._spec.dialect
        content = Content(
            "", dialect, RecordTable(records), inputs=tuple(dict.fromkeys(inputs)), outputs=outputs
        )

        attrs = graph.get("attrs", {})
        if type(attrs) is not dict or not all(
            type(a) is list and len(a) == 2 for a in attrs.values()
        ):
            raise FormatError("its 'attrs' must map names to a type and a value")
        if (
            type(version := attrs.get("mxnet_version", [0, None])[1]) is int
            and abs(version) < 1 << 63
        ):
            content.opsets = {"": version}
        content.declared = self._declared(variables, attrs)

        residue: Json = {"map": self._map, "width": self._width, "keys": list(graph)}
        residue["digest"] = digest(records, sorted(content.declared.items()))
        residue["rest"] = {k: v for k, v in graph.items() if k not in ("nodes", "heads")}
        derived = {
            "arg_nodes": [row for row, record in enumerate(records) if record.op == VARIABLE],
            "node_row_ptr": list(accumulate(map(len, self._outputs), initial=0)),
        }
        if set(graph["arg_nodes"]) != set(derived["arg_nodes"]):
            self._report.add_flaw("", "its arg_nodes are not its variables")
        for key, value in derived.items():
            if graph.get(key) == value:
                del residue["rest"][key]
        if tails := self._tails(self._heads, [0] * len(outputs)):
            residue["tails"] = tails
        return content, residue

    def _declared(self, variables: list[NodeRecord], attrs: Json) -> dict[str, Value]:
        stated = ((r.outputs[0], variable_type(self._spec, r.attrs)) for r in variables)
        declared = dict(stated)
        names = list(chain.from_iterable(self._outputs))
        lists = (attrs.get(key, [0, None])[1] for key in ("shape", "dtype", "dltype"))
        columns = [
            c if type(c) is list and len(c) == len(names) else [None] * len(names) for c in lists
        ]
        for name, shape, flag, dltype in zip(names, *columns, strict=True):
            element = ELEMENTS.get(dltype) if type(dltype) is str else self._spec.element(flag)
            with naming(f"value {name!r}"):
                value = Value(element, _dims(shape, is_scalar=dltype is not None))
            declared[name] = declared.get(name, value) if value == UNKNOWN else value
        return {name: value for name, value in declared.items() if value != UNKNOWN}


def variable_type(spec: DialectSpec, attrs: Attrs) -> Value:
    """Return the type that a variable's attributes state.

    MXNet copies an operator's attributes to its variables, so there only the hidden keys count.
    """
    bare = {} if spec.is_mxnet else attrs
    shape, flag = (attrs.get(f"__{key}__", bare.get(key)) for key in ("shape", "dtype"))
    try:
        dims = (
            None if shape is None else _dims(list(parse_tuple(attr_string(shape).strip(), "int")))
        )
        return Value(None if flag in (None, "") else spec.element(int(attr_string(flag))), dims)
    except (ValueError, RecursionError, Error):
        return UNKNOWN


def _dims(shape: object, is_scalar: bool = False) -> list[int | None] | None:
    """Convert a stored shape, in which 0 is an open dim.

    An empty shape is an unknown rank, except in a compiled graph.
    """
    if (
        type(shape) is not list
        or not all(type(dim) is int for dim in shape)
        or not (shape or is_scalar)
    ):
        return None
    return [dim if dim > 0 else None for dim in shape]


def with_residue(content: Content, residue: Json) -> Content:
    """Set the graph's residue, and return the graph."""
    content.residue = encode_residue(residue)
    return content
