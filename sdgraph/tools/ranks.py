"""The ranks that a graph's nodes need of their inputs, where the model states none."""

from collections.abc import Iterator

from sdgraph.core.content import Content
from sdgraph.core.errors import some_of, warn
from sdgraph.core.node import NodeRecord
from sdgraph.core.order import ancestors
from sdgraph.core.value import element_in, with_shape
from sdgraph.fb.generated.enums import OpClass, OpType
from sdgraph.frameworks.registry import dialect_named

_BROADCASTING = (OpType.BROADCAST, OpType.BROADCAST_BOOL)


def unranked(content: Content, names: tuple[str, ...]) -> list[str]:
    """Return the values among them that have a dtype but no rank. A sequence has no dtype."""
    types = {name: content.type_of(name) for name in names}
    return [name for name, value in types.items() if value.shape is None and element_in(value)]


def implied_ranks(content: Content) -> dict[str, int]:
    """Return the rank of each input and output of unknown rank whose nodes allow only one."""
    wanted = [n for n in (*content.inputs, *content.outputs) if content.type_of(n).shape is None]
    dialect = dialect_named(content.dialect)
    if not wanted or not (needed_ranks := dialect.rank_rule()):
        return {}
    pending = ancestors(list(content.nodes.records()), content.outputs)
    producers = {name: node for node in pending for name in node.outputs}
    found: dict[str, int] = {}

    def rank_of(name: str) -> int | None:
        shape = content.type_of(name).shape
        return found.get(name) if shape is None else len(shape)

    def elementwise_ranks(node: NodeRecord) -> Iterator[tuple[str, int]]:
        op = traits.get(node.op) if node.inputs and node.outputs and not node.domain else None
        if not op or op.op_class != OpClass.TRANSFORM or (rank := rank_of(node.outputs[0])) is None:
            return
        if op.op_type not in _BROADCASTING:
            yield node.inputs[0], rank
            return
        candidates = {n for n in node.inputs if (own := rank_of(n)) is None or own >= rank}
        if len(candidates) == 1:
            yield candidates.pop(), rank

    traits = dialect.traits()
    while pending:
        node = pending.pop()
        for name, rank in (*needed_ranks(node, rank_of), *elementwise_ranks(node)):
            if name and rank is not None and rank_of(name) is None:
                found[name] = rank
                pending += [producers[name]] if name in producers else []
    return {name: found[name] for name in wanted if name in found}


def with_ranks(content: Content, ranks: dict[str, int]) -> Content:
    """Declare these ranks, with every dim open."""
    if not ranks:
        return content
    ranked = {n: with_shape(content.type_of(n), [None] * rank) for n, rank in ranks.items()}
    return content.changed(declared={**content.declared, **ranked})


def warn_of_unknown_ranks(content: Content) -> None:
    """Warn of inputs or outputs without a rank, for which onnx.checker rejects a model."""
    inputs, outputs = unranked(content, content.inputs), unranked(content, content.outputs)
    # An output's rank usually follows from the inputs'.
    if names := inputs or outputs:
        flags = " ".join(f"--shape {name}=DIMS" for name in names[:3])
        warn(
            f"{'input' if inputs else 'output'} {some_of(names)} has no known rank, so "
            f"onnx.checker will reject the model; give {flags}, with ? for an open dim"
        )
