"""The most memory that a graph's activations take at one time."""

from collections import Counter
from collections.abc import Mapping

from sdgraph.core.content import Content
from sdgraph.core.node import NodeRecord
from sdgraph.ops.definition import OpDef


def peak_bytes(content: Content, ordered: list[NodeRecord], ops: Mapping[str, OpDef]) -> int | None:
    """Return the peak size of the live values, or None unless every size is known.

    The nodes run one at a time, each value is freed after its last use, and weights are not
    counted.
    """
    stored = set(content.tensors).difference(content.inputs)
    steps = [
        (node, op := None if node.domain else ops.get(node.op), _read_by(node, op))
        for node in ordered
    ]
    uses = Counter(name for _, _, reads in steps for name in reads) + Counter(content.outputs)
    live = {name: content.type_of(name).nbytes or 0 for name in content.inputs if name in uses}
    if any(content.type_of(name).nbytes is None for name in uses):
        return None
    peak = total = sum(live.values())
    for node, op, reads in steps:
        # What follows from weights alone can be computed ahead, and is a weight too.
        if stored.issuperset(node.inputs) and node.inputs:
            stored.update(node.outputs)
            continue
        uses.subtract(reads)
        done = {name for name in reads if not uses[name] and name in live}
        for index, name in enumerate(node.outputs):
            if name in stored or name in live or not uses[name]:
                continue
            size = live[name] = content.type_of(name).nbytes or 0
            pairs = op.in_place if op else ()
            donors = (node.inputs[i] for i, o in pairs if o == index and i < len(node.inputs))
            if donor := next((d for d in donors if d in done and live[d] == size), None):
                done.remove(donor)
                del live[donor]
            else:
                total += size
        peak = max(peak, total)
        total -= sum(live.pop(name) for name in done)
    return peak


def _read_by(node: NodeRecord, op: OpDef | None) -> list[str]:
    ignored = op.ignored_inputs if op else ()
    return [name for index, name in enumerate(node.inputs) if name and index not in ignored]
