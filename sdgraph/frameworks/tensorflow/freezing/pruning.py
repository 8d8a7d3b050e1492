"""Dropping the control edges that order nothing once the variables are gone.

TensorFlow 2 makes each result wait for every read of a variable. Kept, those edges would make each
output need the whole model, so that it could not be cut.
"""

import re
from collections.abc import Callable, Sequence

from sdgraph.core.node import NodeRecord
from sdgraph.frameworks.tensorflow.freezing.library import needs_all_edges
from sdgraph.frameworks.tensorflow.naming import REFUSAL
from sdgraph.ops.definition import OpDef

CHECKS = ("Assert", "PrintV2")
# These are stateful, but nothing sees them other than through their results.
_HARMLESS = re.compile(
    r"Random\w+|(Parameterized)?TruncatedNormal|Multinomial|LookupTable(Export|Find|Size)V2"
    r"|(Mutable)?HashTable\w*|(Stateless)?(If|While|Case)"
)


def has_effect(node: NodeRecord, op: OpDef | None) -> bool:
    """Return whether running a node can matter beyond its results, its functions aside."""
    if REFUSAL in node.attrs or op is None:
        return True
    return "is_stateful" in op.flags and node.op not in CHECKS and not _HARMLESS.fullmatch(node.op)


def without_idle_edges(
    nodes: Sequence[NodeRecord], is_effect: Callable[[NodeRecord], bool]
) -> list[NodeRecord]:
    """Make each node wait only for the effects behind its control edges. The nodes are in order."""
    if needs_all_edges(nodes):
        return list(nodes)
    behind: dict[str, frozenset[str]] = {}
    result = []
    for node in nodes:
        awaited = _union([behind.get(name) for name in node.after])
        if is_effect(node):
            effects = frozenset([node.name])
        elif node.op in CHECKS:
            effects = awaited
        else:
            effects = _union([awaited, *map(behind.get, node.inputs)])
        behind.update(dict.fromkeys((node.name, *node.outputs), effects))
        result.append(node._replace(after=tuple(sorted(awaited))))
    return result


def _union(sets: list[frozenset[str] | None]) -> frozenset[str]:
    """Join sets. Most nodes have one or none, which is then shared and not copied."""
    filled = list({id(each): each for each in sets if each}.values())
    return filled[0] if len(filled) == 1 else frozenset().union(*filled)
