"""Writing one graph of a program as JSON."""

import keyword
import re
from collections.abc import Sequence
from functools import cached_property
from itertools import chain

from sdgraph.core import limits
from sdgraph.core.attributes import NestedGraph
from sdgraph.core.content import Content
from sdgraph.core.errors import UnsupportedError, naming
from sdgraph.core.graph import Graph, content_of
from sdgraph.core.names import UniqueNames
from sdgraph.core.node import NodeRecord, node_label
from sdgraph.core.shapes import Dim
from sdgraph.core.value import element_in
from sdgraph.frameworks.torch.aten import residue
from sdgraph.frameworks.torch.aten.arguments import Read, arguments_of
from sdgraph.frameworks.torch.aten.residue import Json
from sdgraph.frameworks.torch.aten.schemas import full_name, schema_named
from sdgraph.frameworks.torch.pt2.codec import (
    NUMBER_TABLES,
    STRIDED,
    Encoder,
    Version,
    code_of_element,
    size_of,
    type_in,
)
from sdgraph.frameworks.torch.pt2.targets import split_target, target_of

CPU = {"type": "cpu", "index": None}
_POSITIONAL, _KEYWORD = 1, 2
_TABLE_OF_DTYPE = {dtype: table for table, dtype in NUMBER_TABLES.items()}


def tensor_meta(code: int, sizes: Sequence[Json], strides: Sequence[Json]) -> Json:
    """Return the entry of a tensor on the CPU. A size or a stride is a number or an expression."""
    sizes, strides = (
        [{"as_int": n} if isinstance(n, int) else n for n in each] for each in (sizes, strides)
    )
    return {
        "dtype": code,
        "sizes": sizes,
        "requires_grad": False,
        "device": CPU,
        "strides": strides,
        "storage_offset": {"as_int": 0},
        "layout": STRIDED,
    }


def _product(first: Json, second: Json) -> Json:
    if "as_int" in first and "as_int" in second:
        return {"as_int": first["as_int"] * second["as_int"]}
    texts = [
        n["as_expr"]["expr_str"] if "as_expr" in n else f"Integer({n['as_int']})"
        for n in (first, second)
    ]
    return {"as_expr": {"expr_str": f"Mul({', '.join(texts)})", "hint": None}}


class GraphWriter:
    """Writes one graph. torch takes a value's name for a Python name, so others are respelled."""

    def __init__(self, content: Content, version: Version, depth: int = 0) -> None:
        limits.enforce("the nesting of graphs", depth, limits.MAX_GRAPH_NESTING)
        self._content, self._version, self._depth = content, version, depth
        self.kept = residue.kept_in(content.residue)
        self.nodes = list(content.nodes.records())
        made = (name for node in self.nodes for name in node.outputs if name)
        listed = dict.fromkeys(chain(content.inputs, content.tensors, made))
        self._values = {name: residue.of_value(content, name) for name in listed}
        unique = UniqueNames()
        self.names = {name: unique.claim(self._spelled(name)) for name in listed}
        self._tables = {
            name: kept.get("table", "tensor_values") for name, kept in self._values.items()
        }
        for node in self.nodes:
            if (schema := schema_named(full_name(node))) and schema.gives_numbers:
                for name in (n for n in node.outputs if n and "table" not in self._values[n]):
                    self._tables[name] = _TABLE_OF_DTYPE.get(content.type_of(name).dtype_name or "")
        self._objects = self.kept.get("graph", {}).get("custom_obj_values", {})
        self.encoder = Encoder(self._name_of, self._tag_of, self._nested, self._objects, version)
        self._graph_names = UniqueNames()
        # The values that it has written with another type than the file's.
        self.retyped: set[str] = set()

    def _spelled(self, name: str) -> str:
        kept = self._values[name]
        text = kept["name"] if "weight" in kept and "name" in kept else name
        if text == kept.get("name") or (text.isidentifier() and not keyword.iskeyword(text)):
            return str(text)
        return "v_" + re.sub(r"[^0-9A-Za-z]", "_", text)

    def _name_of(self, name: str) -> str:
        if name not in self.names:
            raise UnsupportedError(f"it reads {name!r}, which its own graph does not have")
        return self.names[name]

    def _tag_of(self, name: str) -> str:
        if self._name_of(name) in self._objects:
            return "as_custom_obj"
        return f"as_{self._tables[name] or 'tensor'}".removesuffix("_values")

    def is_as_kept(self, side: str, names: Sequence[str]) -> bool:
        """Return whether the inputs or the outputs are those that the file had."""
        slots = [
            slot for slot in self.kept.get(side, ()) if "value" in slot and "updates" not in slot
        ]
        kept = [
            slot["value"]
            for slot in slots
            if slot["value"] not in self._content.tensors or side == "outputs"
        ]
        return side in self.kept and kept == list(names)

    def slots(self, side: str, names: Sequence[str]) -> list[Json]:
        """Return the kept inputs or outputs, with the constants among them, unless they were edited."""
        return self.kept[side] if self.is_as_kept(side, names) else [{"value": n} for n in names]

    def argument(self, slot: Json) -> Json:
        return (
            slot["constant"] if "constant" in slot else self.encoder.argument(Read(slot["value"]))
        )

    def graph(self, inputs: list[Json], outputs: list[Json]) -> Json:
        tables: dict[str, Json] = {table: {} for table in ("tensor_values", *NUMBER_TABLES)}
        used = {slot["value"] for slot in inputs if "value" in slot}
        for name, spelled in self.names.items():
            is_idle = name in self._content.tensors and name not in used
            if not is_idle and spelled not in self._objects:
                with naming(f"value {name!r}"):
                    tables[self._tables[name] or "tensor_values"][spelled] = self._meta(name)
        if self._version < (8, 0) and not tables["sym_float_values"]:
            del tables["sym_float_values"]
        nodes = []
        for row, node in enumerate(self.nodes):
            with naming(node_label(node.name, node.op, row)):
                nodes.append(self._node(node))
        ends = {
            "inputs": list(map(self.argument, inputs)),
            "outputs": list(map(self.argument, outputs)),
        }
        return {**ends, "nodes": nodes, **tables, **self.kept.get("graph", {})}

    def _meta(self, name: str) -> Json:
        value, kept = self._content.type_of(name), self._values[name].get("meta")
        if self._tables[name] in NUMBER_TABLES:
            if kept is None:
                raise UnsupportedError("is a number that the program has no expression for")
            return kept
        if kept and type_in(kept) == value:
            return kept
        self.retyped.add(name)
        if (element := element_in(value)) is None or value.shape is None:
            raise UnsupportedError("has no type, which a program needs; call sdgraph.infer first")
        sizes, strides = [self._size(dim) for dim in value.shape], [{"as_int": 1}]
        for size in sizes[:0:-1]:
            strides.insert(0, _product(size, strides[0]))
        return tensor_meta(code_of_element(element), sizes, strides[: len(sizes)])

    @cached_property
    def _expressions(self) -> dict[Dim, Json]:
        metas = (kept["meta"] for kept in self._values.values() if "sizes" in kept.get("meta", ()))
        return {size_of(size): size for meta in metas for size in meta["sizes"]}

    def _size(self, dim: Dim) -> Json:
        if isinstance(dim, int):
            return {"as_int": dim}
        if dim not in self._expressions:
            raise UnsupportedError(
                f"its open dim {dim or '?'} is none of those that it was exported with"
            )
        return self._expressions[dim]

    def _node(self, node: NodeRecord) -> Json:
        if node.after:
            raise UnsupportedError("has control edges, which a program has no place for")
        kept, schema = residue.kept_in(node.residue), schema_named(full_name(node))
        is_same_op = split_target(kept.get("target", "")) == (node.domain, node.op)
        spelled = {key: rest for key, *rest in kept["inputs"]} if is_same_op else {}
        known, arguments = schema.parameters if schema else {}, arguments_of(node)
        order = dict.fromkeys(chain(known, spelled, arguments))
        inputs, has_gap = [], False
        for key in order:
            if key not in arguments:
                has_gap = has_gap or arguments.keys() != spelled.keys()
                continue
            is_keyword = key in known and known[key].is_keyword
            default = "", _KEYWORD if is_keyword else _POSITIONAL, node.domain != "higher_order"
            tag, kind, is_named = spelled.get(key, default)
            with naming(f"argument {key!r}"):
                argument = self.encoder.argument(
                    arguments[key], tag, known[key].type if key in known else ""
                )
            kind = _KEYWORD if has_gap and kind else kind
            inputs.append(
                {"name": key * is_named, "arg": argument} | ({"kind": kind} if kind else {})
            )
        is_list = bool(schema and schema.results == ("Tensor[]",))
        fields = {
            "target": kept["target"] if is_same_op else target_of(node),
            "inputs": inputs,
            "outputs": self._outputs(node, kept["outputs"] if is_same_op else None, is_list),
            "metadata": kept.get("metadata", {}),
        }
        is_named = kept.get("name") and node.name.isidentifier()
        return fields | kept | fields | ({"name": node.name} if is_named else {})

    def _outputs(self, node: NodeRecord, kept: Json, is_list: bool) -> list[Json]:
        results = [Read(name) if name else None for name in node.outputs]
        if kept is not None and not results:
            return [self.encoder.argument(None if n is None else (), tag) for tag, n in kept]
        if kept is None or sum(1 if count is None else count for _, count in kept) != len(results):
            kept = [["", len(results)]] if is_list else [["", None]] * len(results)
        outputs, remaining = [], iter(results)
        for tag, count in kept:
            value = (
                next(remaining) if count is None else tuple(next(remaining) for _ in range(count))
            )
            outputs.append(self.encoder.argument(value, tag))
        return outputs

    def _nested(self, graph: NestedGraph) -> Json:
        assert isinstance(graph, Graph)
        content = content_of(graph)
        if content.tensors:
            raise UnsupportedError("its graph has weights of its own; give them as operands")
        writer = GraphWriter(content, self._version, self._depth + 1)
        ends = writer.slots("inputs", content.inputs), writer.slots("outputs", content.outputs)
        return {
            "name": content.name or self._graph_names.claim("graph"),
            "graph": writer.graph(*ends),
        }
