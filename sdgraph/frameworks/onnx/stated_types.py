"""What an ONNX graph's nodes say of its values' types, without any inference."""

from collections.abc import Callable, Collection, Iterator

from sdgraph.core import limits
from sdgraph.core.content import Content
from sdgraph.core.elements import ELEMENTS
from sdgraph.core.errors import Error
from sdgraph.core.graph import Graph, content_of, graph_from
from sdgraph.core.node import NodeRecord
from sdgraph.core.node_table import RecordTable
from sdgraph.core.value import UNKNOWN, Value, element_in
from sdgraph.frameworks.onnx.messages import DEFAULT_DOMAINS
from sdgraph.frameworks.onnx.ops import definition_of
from sdgraph.ops.definition import args_by_position
from sdgraph.ops.onnx_types import schema_of

_FIRST_INPUT_RANKS = {"DepthToSpace": 4, "SpaceToDepth": 4, "LSTM": 3, "GRU": 3, "RNN": 3}
# A Loop's body starts with the count and the condition, whose types never change.
_LOOP_SCALARS = 2


def needed_ranks(
    node: NodeRecord, rank_of: Callable[[str], int | None]
) -> Iterator[tuple[str, int | None]]:
    """Yield the node's inputs with the ranks that they must have. None is no requirement."""
    if node.domain not in DEFAULT_DOMAINS or not node.inputs or not node.outputs:
        return
    first, op = node.inputs[0], node.op
    yield first, _FIRST_INPUT_RANKS.get(op)
    if isinstance(kernel := node.attrs.get("kernel_shape"), tuple):
        yield first, len(kernel) + 2
    if op == "Transpose" and isinstance(order := node.attrs.get("perm"), tuple):
        yield first, len(order)
    if op == "Gemm":
        yield from ((name, 2) for name in node.inputs[:2])
    if op in ("Conv", "ConvTranspose") and len(node.inputs) > 1:
        yield first, rank_of(node.inputs[1])
    if op in ("Pad", "Slice", "Split", "Tile", "Resize"):
        yield first, rank_of(node.outputs[0])
    if op == "Concat":
        ranks = (rank_of(name) for name in (*node.outputs, *node.inputs))
        rank = next((rank for rank in ranks if rank is not None), None)
        yield from ((name, rank) for name in node.inputs)


def types_at_cut(content: Content, names: Collection[str]) -> dict[str, Value]:
    """Return the dtypes that these values must have, for the nodes that read them."""
    found = dict.fromkeys(names, UNKNOWN)
    for node in content.nodes.records():
        if found.keys().isdisjoint(node.inputs):
            continue
        domains = DEFAULT_DOMAINS if node.domain in DEFAULT_DOMAINS else (node.domain,)
        opset = max(content.opsets.get(domain, 0) for domain in domains)
        if (schema := schema_of(node.op, node.domain, opset)) is None:
            continue
        op = definition_of(schema)
        ties = [
            (name, arg.type or arg.type_attr)
            for values, args in ((node.inputs, op.inputs), (node.outputs, op.outputs))
            for name, (arg, _) in zip(values, args_by_position(args, {}, len(values)), strict=False)
        ]
        bound = {
            tie: element for name, tie in ties if (element := element_in(content.type_of(name)))
        }
        for name, tie in ties:
            allowed = (op.attrs[tie].allowed or ()) if tie in op.attrs else (tie,)
            element = ELEMENTS.get(str(allowed[0])) if len(allowed) == 1 else bound.get(tie)
            # The inputs of control flow share a type's name, and need not share a type.
            if name in found and element and not any(map(_is_graph, node.attrs.values())):
                found[name] = Value(element)
    return found


def with_types_stated(
    content: Content,
    inputs: Collection[str],
    stale_shapes: Collection[str],
    stale_dtypes: Collection[str],
) -> Content:
    """Return the graph without the types in nested graphs and functions that may be outdated.

    Each of `inputs` must have a dtype.
    """
    for name in inputs:
        if not element_in(content.type_of(name)):
            raise Error(f"input {name!r}: is no tensor of a known dtype; give --dtype {name}=DTYPE")
    if not stale_shapes and not stale_dtypes:
        return content
    eraser = _TypeEraser(bool(stale_shapes), bool(stale_dtypes))
    stale = {*stale_shapes, *stale_dtypes}
    nodes = [
        node if stale.isdisjoint(node.outputs) else eraser.node(node, 0)
        for node in content.nodes.records()
    ]
    return content.changed(
        nodes=RecordTable(nodes),
        declared={n: v for n, v in content.declared.items() if element_in(v) or n not in stale},
        functions={name: eraser.graph(body, 0, 1) for name, body in content.functions.items()},
    )


def _is_graph(value: object) -> bool:
    return isinstance(value, Graph)


class _TypeEraser:
    """Removes the declared shapes, or whole types, from nested graphs."""

    def __init__(self, shapes: bool, dtypes: bool) -> None:
        self._shapes, self._dtypes = shapes, dtypes

    def node(self, node: NodeRecord, depth: int) -> NodeRecord:
        fixed = _LOOP_SCALARS if node.op == "Loop" else 0
        graphs = {
            name: self.graph(value, fixed, depth + 1)
            for name, value in node.attrs.items()
            if isinstance(value, Graph)
        }
        return node._replace(attrs={**node.attrs, **graphs}) if graphs else node

    def graph(self, graph: Graph, fixed_inputs: int, depth: int) -> Graph:
        limits.enforce("the nesting of graphs", depth, limits.MAX_GRAPH_NESTING)
        body = content_of(graph)
        kept = {*body.inputs[:fixed_inputs], *body.tensors}
        declared = {
            name: value if name in kept else self._erased(value)
            for name, value in body.declared.items()
        }
        nodes = [self.node(node, depth) for node in body.nodes.records()]
        return graph_from(
            body.changed(
                nodes=RecordTable(nodes),
                declared={
                    n: v for n, v in declared.items() if v != UNKNOWN or v == body.declared[n]
                },
            )
        )

    def _erased(self, value: Value) -> Value:
        if self._dtypes:
            return UNKNOWN
        return Value(element_in(value), None if self._shapes else value.shape)
