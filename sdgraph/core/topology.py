"""Questions about edges."""

from collections.abc import Collection
from itertools import chain

from sdgraph.core.node import Names, NodeColumns


def sink_outputs(nodes: NodeColumns, awaited: Collection[str] = ()) -> Names:
    """The outputs of a format that declares none: those of the nodes that nothing depends on.

    `awaited` names further nodes that something waits for.
    """
    consumed = set(chain.from_iterable(nodes.inputs)) - {""}
    waited_for = set(chain(awaited, *nodes.after))
    return tuple(
        output
        for name, outputs in zip(nodes.names, nodes.outputs, strict=True)
        if consumed.isdisjoint(outputs) and name not in waited_for
        for output in outputs
        if output
    )
