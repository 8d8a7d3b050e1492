"""Simplifying an ONNX graph.

One pass over the nodes drops those that change nothing or repeat another, and finds every constant.
folds.py then decides which constants to store, since only then are their readers known.
"""

from collections import ChainMap, deque
from collections.abc import Hashable, Mapping
from contextlib import suppress

import numpy as np

from sdgraph.core import limits
from sdgraph.core.attributes import AttrValue
from sdgraph.core.content import Content
from sdgraph.core.editor import replace_nodes
from sdgraph.core.graph import Graph, content_of
from sdgraph.core.node import NodeRecord
from sdgraph.core.node_table import RecordTable
from sdgraph.core.substitution import defined_names, with_bodies, with_new_names
from sdgraph.core.tensors import ArrayTensor, Tensor
from sdgraph.frameworks.onnx.constants import is_constant
from sdgraph.frameworks.onnx.editing.analysis import RULE_FAILURES, Analysis, overridable
from sdgraph.frameworks.onnx.editing.duplicates import TensorIndex
from sdgraph.frameworks.onnx.editing.facts import Facts, facts_of
from sdgraph.frameworks.onnx.editing.folds import Folds, estimated_size
from sdgraph.frameworks.onnx.editing.identities import constant_target, passed_input, shortened
from sdgraph.frameworks.onnx.editing.model import (
    Model,
    constant_node,
    inner_names,
    live_nodes,
    ordered_nodes,
    read_counts,
    require_opset,
    with_own_outputs,
)
from sdgraph.frameworks.onnx.editing.op_groups import RANDOM
from sdgraph.frameworks.onnx.messages import DEFAULT_DOMAINS
from sdgraph.frameworks.onnx.write_tensors import TensorWriter
from sdgraph.frameworks.onnx.writer import model_message

# Before this, ops broadcast by attributes.
_LOWEST_OPSET = 7
_COMMUTATIVE = ("Add", "And", "Equal", "Mul", "Or", "Xor")


def simplest(content: Content) -> Content:
    """Return the simplified graph, whose file is no larger than the graph's own would be."""
    require_opset(content, _LOWEST_OPSET, "--simplify")
    # In a model of weights alone, no weight is dead.
    if not len(content.nodes):
        return content
    size = _file_size(content)
    # The estimates of sizes may be too hopeful, so the second try spends none of what it saves.
    for spends in (True, False):
        result = _Simplifier(content, Model(content), spends).simplified()
        if _file_size(result) <= size:
            return result
    return content


def _file_size(content: Content) -> int:
    tensors = TensorWriter()
    return tensors.size(model_message(content, tensors))


class _Simplifier:
    """Simplifies one graph. That of a nested graph may use the values of `outer`."""

    def __init__(
        self, content: Content, model: Model, spends: bool, outer: "_Simplifier | None" = None
    ) -> None:
        self._content, self._model, self._spends = content, model, spends
        self._analysis: Analysis = Analysis(content, outer._analysis if outer else None)
        self._depth: int = outer._depth + 1 if outer else 0
        limits.enforce("the nesting of graphs", self._depth, limits.MAX_GRAPH_NESTING)
        own = set(defined_names(content))
        # The values that a graph inside this one defines again, and so hides.
        self._inner = inner_names(content)
        # The value that takes the place of each removed one.
        self._aliases: ChainMap[str, str] = outer._aliases.new_child() if outer else ChainMap()
        self._aliases.update({name: name for name in own if name in self._aliases})
        self._outputs = set(content.outputs)
        self._nodes: list[NodeRecord] = []
        self._producers: dict[str, NodeRecord] = {}
        # The results of each distinct computation.
        self._known: dict[Hashable, tuple[str, ...]] = {}
        self._tensors, self._index = dict(content.tensors), TensorIndex()
        self._pending = deque(live_nodes(ordered_nodes(content), content.outputs))
        self._reads = read_counts(self._pending, content.outputs)

    def simplified(self) -> Content:
        content, variable = self._content, overridable(self._content)
        for name in content.tensors:
            if self._reads[name] and name not in variable:
                self._merge_constant(name)
        while self._pending:
            self._visit(self._pending.popleft())
        nodes = live_nodes(self._nodes, content.outputs)
        read = read_counts(nodes, content.outputs)
        tensors = {n: t for n, t in self._tensors.items() if read[n] or n in variable}
        before = estimated_size(content.nodes.records(), content.tensors)
        spare = (before - estimated_size(nodes, tensors)) * self._spends
        folds = Folds(self._analysis, self._model, tensors, content.outputs, spare)
        nodes = self._without_final_copies(folds.applied(nodes))

        read = read_counts(nodes, content.outputs)
        tensors = {n: t for n, t in folds.tensors.items() if read[n] or n in variable}
        made = {*content.inputs, *(name for node in nodes for name in node.outputs)}
        needs_node = self._depth and self._model.needs_constant_nodes
        loose = (n for n in tensors if n not in made and (needs_node or n in self._outputs))
        nodes = [*(constant_node(name) for name in loose if name not in variable), *nodes]
        return replace_nodes(content, nodes, tensors)

    def _may_stand_in(self, name: str) -> bool:
        """Return whether a value means the same in every graph that can read the one it replaces."""
        return name not in self._inner

    def _merge_constant(self, name: str) -> None:
        if (tensor := self._analysis.facts[name].tensor) and self._may_stand_in(name):
            first = self._index.first_name(name, tensor)
            if first != name and name not in self._outputs:
                self._aliases[name] = first

    def _new_constant(self, stem: str, tensor: Tensor) -> str:
        name = self._model.fresh(stem)
        self._tensors[name], self._analysis.facts[name] = tensor, facts_of(tensor)
        self._merge_constant(name)
        return self._aliases.get(name, name)

    def _visit(self, node: NodeRecord) -> None:
        node = node._replace(inputs=tuple([self._aliases.get(name, name) for name in node.inputs]))
        if is_constant(node):
            (name,), (facts,) = node.outputs, self._analysis.add(node)
            if facts.tensor is None:
                self._nodes.append(node)
            elif node.attrs:
                self._tensors[name] = facts.tensor
                self._merge_constant(name)
            return
        if self._inline_branch(node):
            return
        if not self._analysis.schema(node):
            self._analysis.add(node)
            self._nodes.append(with_bodies(node, self._simplified_body))
            return
        results = self._analysis.add(node)
        node = self._in_plainer_form(node, results[0])
        if (equals := self._earlier_results(node, results)) and all(
            map(self._may_stand_in, equals)
        ):
            for name, equal in zip(node.outputs, equals, strict=False):
                self._aliases[name] = equal
                if name in self._outputs:
                    self._nodes.append(NodeRecord("", "Identity", (equal,), (name,)))
            return
        self._nodes.append(node)
        self._producers[node.outputs[0]] = node

    def _simplified_body(self, body: Content) -> Content:
        return _Simplifier(
            with_own_outputs(body, self._model), self._model, self._spends, self
        ).simplified()

    def _in_plainer_form(self, node: NodeRecord, result: Facts) -> NodeRecord:
        if result.tensor:
            return node
        with suppress(*RULE_FAILURES):
            if node.op == "Reshape" and (codes := constant_target(self._analysis.call(node))):
                shape = self._new_constant(node.inputs[1], ArrayTensor(np.array(codes, np.int64)))
                node = node._replace(inputs=(node.inputs[0], shape), attrs={})
        with suppress(*RULE_FAILURES):
            shorter = shortened(node, self._analysis.call(node), self._producers.get)
            if shorter and self._may_stand_in(shorter.inputs[0]):
                node = shorter
        return node

    def _earlier_results(self, node: NodeRecord, results: list[Facts]) -> tuple[str, ...]:
        """Return the values that the node's results are equal to, or nothing if they are new."""
        first = results[0]
        with suppress(*RULE_FAILURES):
            place = passed_input(self._analysis.call(node), first)
            if place is not None and not any(self._reads[name] for name in node.outputs[1:]):
                return (node.inputs[place],)
        if node.op in RANDOM:
            return ()
        if len(results) == 1 and first.tensor and first.tensor.nbytes <= 512:
            equal = self._index.first_name(node.outputs[0], first.tensor)
            return () if equal == node.outputs[0] else (equal,)
        key: Hashable
        if len(results) == 1 and first.items is not None and None not in list(first.items.flat):
            key = first.element, first.dims, tuple(first.items.flat)
        else:
            inputs = tuple(sorted(node.inputs)) if node.op in _COMMUTATIVE else node.inputs
            key = node.op, inputs, tuple(map(bool, node.outputs)), _attrs_key(node.attrs)
        known = self._known.setdefault(key, node.outputs)
        return () if known is node.outputs else known

    def _inline_branch(self, node: NodeRecord) -> bool:
        """Put the nodes of the branch that an If always takes in its place, if there is one."""
        if node.op != "If" or node.domain not in DEFAULT_DOMAINS or len(node.inputs) != 1:
            return False
        condition = self._analysis.facts.get(node.inputs[0], Facts())
        if not condition.tensor or condition.tensor.size != 1:
            return False
        branch = node.attrs.get("then_branch" if condition.array.item() else "else_branch")
        if not isinstance(branch, Graph) or len(branch.outputs) != len(node.outputs):
            return False
        names = {name: self._model.fresh(name) for name in set(defined_names(content_of(branch)))}
        body = with_new_names(content_of(branch), names)
        nodes = [n._replace(name=n.name and self._model.fresh(n.name)) for n in ordered_nodes(body)]
        pairs = zip(body.outputs, node.outputs, strict=True)
        nodes += [NodeRecord("", "Identity", (inner,), (outer,)) for inner, outer in pairs if outer]
        self._reads.update(read_counts(nodes, ()))
        for name, tensor in body.tensors.items():
            self._tensors[name], self._analysis.facts[name] = tensor, facts_of(tensor)
            self._merge_constant(name)
        self._pending.extendleft(reversed(nodes))
        return True

    def _without_final_copies(self, nodes: list[NodeRecord]) -> list[NodeRecord]:
        """Give an output's name to the value that an Identity copies to it."""
        made = {name for node in nodes if not is_constant(node) for name in node.outputs}
        names: dict[str, str] = {}
        kept = []
        for node in nodes:
            is_copy = node.op == "Identity" and node.domain in DEFAULT_DOMAINS
            source, name = (node.inputs[0], node.outputs[0]) if is_copy else ("", "")
            is_free = source in made and source not in self._outputs and source not in names
            if is_free and name in self._outputs and self._may_stand_in(name):
                names[source] = name
            else:
                kept.append(node)
        renamed = with_new_names(Content(nodes=RecordTable(kept)), names) if names else None
        return list(renamed.nodes.records()) if renamed else kept


def _attrs_key(attrs: Mapping[str, AttrValue]) -> Hashable:
    def key(value: AttrValue) -> Hashable:
        if isinstance(value, Tensor):
            return value.element, value.shape, b"".join(value.chunks())
        return tuple(map(key, value)) if isinstance(value, tuple) else repr(value)

    return tuple((name, key(attrs[name])) for name in sorted(attrs))
