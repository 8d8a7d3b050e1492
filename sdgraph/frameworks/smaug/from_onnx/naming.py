"""Naming SMAUG's nodes after the source's, and reporting the nodes that became several."""

from collections import defaultdict
from collections.abc import Collection

from sdgraph.frameworks.smaug.nodes import DATA, SMAUG
from sdgraph.translation.assembly import Assembler
from sdgraph.translation.refs import ARRANGED, Step

_LAYERS = ("AveragePooling", "Convolution3d", "ConvolutionDepthwise", "InnerProduct", "MaxPooling")
_MOVING = ("Concat", "Padding", "Reorder", "Repeat", "Reshape", "Split")


def _by_source(steps: list[Step]) -> dict[str, list[Step]]:
    """Return the steps that each node of the source became, without those that only hold data."""
    groups = defaultdict(list)
    for step in steps:
        if step.op != DATA:
            groups[step.name].append(step)
    return groups


class SmaugAssembler(Assembler):
    """The node that does most of a source node's work gets its name. The others add their op to it."""

    def __init__(self, names: Collection[str], steps: list[Step]) -> None:
        super().__init__(SMAUG, "Reshape", names)
        self._main = {
            max(group, key=lambda step: (step.op in _LAYERS, step.op not in _MOVING))
            for group in _by_source(steps).values()
        }

    def node_name(self, step: Step, outputs: tuple[str, ...]) -> str:
        if step.op == DATA and step.input(0).name:
            return self._nodes.claim(step.input(0).name.removesuffix(ARRANGED))
        return self._nodes.claim(step.name if step in self._main else f"{step.name}/{step.op}")


def expansions(steps: list[Step]) -> dict[str, list[str]]:
    """Return a warning for each way in which an op became several, with the nodes that it is about."""
    kinds: dict[tuple[str, tuple[str, ...]], dict[str, int]] = defaultdict(dict)
    for name, group in _by_source(steps).items():
        if len(group) > 1 and group[0].source_op:
            kinds[group[0].source_op, tuple(dict.fromkeys(s.op for s in group))][name] = len(group)
    messages = {}
    for (op, made), counts in kinds.items():
        sizes = " to ".join(f"{n:,}" for n in sorted({min(counts.values()), max(counts.values())}))
        messages[f"{op} became {sizes} nodes: {', '.join(made)}"] = list(counts)
    return messages
