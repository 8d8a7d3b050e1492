"""Choosing the constants to store in place of their nodes, so that the file does not grow."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from sdgraph.core.node import Names, NodeRecord
from sdgraph.core.order import values_read
from sdgraph.core.tensors import Tensor
from sdgraph.frameworks.onnx.editing.analysis import RULE_FAILURES, Analysis
from sdgraph.frameworks.onnx.editing.batch_norms import folded_layer
from sdgraph.frameworks.onnx.editing.facts import Facts, facts_of
from sdgraph.frameworks.onnx.editing.model import Model, live_nodes, read_counts

# One fold may take this many of the bytes that were saved elsewhere.
_MOST_GROWTH = 4096
# The tag and the length of a field.
_FIELD_BYTES = 2


def _node_size(node: NodeRecord) -> int:
    texts = (node.name, node.op, *node.inputs, *node.outputs, *node.attrs)
    fields = bool(node.name) + len(texts) + 3 * len(node.attrs)
    return sum(map(len, texts)) + _FIELD_BYTES * fields + len(node.residue or b"")


def _tensor_size(name: str, tensor: Tensor) -> int:
    numbers = (*tensor.shape, len(name), tensor.nbytes, tensor.nbytes + len(name) + 64, 1)
    return len(name) + tensor.nbytes + sum(_FIELD_BYTES + n.bit_length() // 7 for n in numbers)


def estimated_size(nodes: Iterable[NodeRecord], tensors: Mapping[str, Tensor]) -> int:
    """Return about how many bytes these take in a file, without the graphs in attributes."""
    return sum(map(_node_size, nodes)) + sum(_tensor_size(*item) for item in tensors.items())


class Folds:
    """Folds constants and batch norms. `spare` is how many bytes it may add."""

    def __init__(
        self,
        analysis: Analysis,
        model: Model,
        tensors: Mapping[str, Tensor],
        outputs: Names,
        spare: int,
    ) -> None:
        self._analysis, self._model, self._outputs, self._spare = analysis, model, outputs, spare
        self.tensors = dict(tensors)

    def applied(self, nodes: Sequence[NodeRecord]) -> list[NodeRecord]:
        """Return the nodes that stay. Their constants are then among `tensors`."""
        return self._without_batch_norms(live_nodes(self._without_constants(nodes), self._outputs))

    def _results(self, node: NodeRecord) -> dict[str, Tensor]:
        """Return a node's results if all are constants, and else nothing."""
        facts = self._analysis.facts
        found = {name: facts.get(name, Facts()).tensor for name in node.outputs if name}
        tensors = {name: tensor for name, tensor in found.items() if tensor}
        return tensors if len(tensors) == len(found) else {}

    def _without_constants(self, nodes: Sequence[NodeRecord]) -> list[NodeRecord]:
        """Store a node's results if that takes no more than the node, and its share of its inputs.

        A tensor is shared out among its readers by the size of their results, if all can be folded.
        """
        results = list(map(self._results, nodes))
        sizes = [sum(_tensor_size(*item) for item in found.items()) for found in results]
        needed, demand = set(self._outputs), Counter[str]()
        for node, size in zip(nodes, sizes, strict=True):
            if size:
                demand.update(dict.fromkeys(node.inputs, size))
            else:
                needed.update(values_read(node))
        kept = []
        for node, found, size in zip(nodes, results, sizes, strict=True):
            freed = [
                name for name in set(node.inputs) if name not in needed and name in self.tensors
            ] * bool(size)
            shares = (_tensor_size(n, self.tensors[n]) * size // demand[n] for n in freed)
            growth = size - _node_size(node) - sum(shares)
            if size and growth <= max(0, min(self._spare, _MOST_GROWTH)):
                self.tensors |= found
                self._spare -= growth
            else:
                kept.append(node)
        return kept

    def _without_batch_norms(self, nodes: list[NodeRecord]) -> list[NodeRecord]:
        reads = read_counts(nodes, self._outputs)
        rows = {node.outputs[0]: row for row, node in enumerate(nodes)}
        for norm in list(nodes):
            if norm.op != "BatchNormalization" or any(norm.outputs[1:]) or not norm.inputs:
                continue
            if (row := rows.get(norm.inputs[0])) is not None and reads[norm.inputs[0]] == 1:
                with suppress(*RULE_FAILURES):
                    if layer := self._with_norm(nodes[row], norm, reads):
                        nodes[rows[norm.outputs[0]]] = layer
        return live_nodes(nodes, self._outputs)

    def _with_norm(
        self, layer: NodeRecord, norm: NodeRecord, reads: Counter[str]
    ) -> NodeRecord | None:
        """Return the layer with the norm folded into it, unless its weight is shared."""
        analysis, weight = self._analysis, layer.inputs[1]
        if not (analysis.schema(layer) and analysis.schema(norm)):
            return None
        if reads[weight] != 1 or weight not in self.tensors:
            return None
        if not (folded := folded_layer(analysis.call(layer), analysis.call(norm))):
            return None
        vectors = (*layer.inputs[2:], *norm.inputs[1:])
        freed = [name for name in vectors if reads[name] == 1 and name in self.tensors]
        bias = next((n for n in (*layer.inputs[2:], norm.inputs[2]) if n in freed), "")
        bias = bias or self._model.fresh(f"{weight}/bias")
        saved = estimated_size([norm], {name: self.tensors[name] for name in freed})
        if (growth := _tensor_size(bias, folded.bias) + len(bias) - saved) > max(0, self._spare):
            return None
        self._spare -= growth
        for name, tensor in ((weight, folded.weight), (bias, folded.bias)):
            self.tensors[name], analysis.facts[name] = tensor, facts_of(tensor)
        reads.subtract(vectors)
        reads[bias] = 1
        attrs = {name: value for name, value in layer.attrs.items() if name != "beta"}
        return layer._replace(
            inputs=(*layer.inputs[:2], bias), outputs=norm.outputs[:1], attrs=attrs
        )
