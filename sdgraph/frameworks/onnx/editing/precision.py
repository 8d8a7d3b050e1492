"""Casting an ONNX graph: its weights, and the nodes that can compute in the new dtype.

A value keeps its name and gets the new dtype, but for inputs and outputs. A Cast gives it to each node
that needs another. Runtimes have few kernels for bfloat16, so in that only weights are stored.
"""

from collections import ChainMap
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property, partial

from sdgraph.core.attributes import Attrs
from sdgraph.core.casting import (
    BFLOAT16,
    FLOAT16,
    FLOAT32,
    FLOATS,
    OVERFLOWS_AT,
    CastTensor,
    largest_finite,
)
from sdgraph.core.content import Content
from sdgraph.core.editor import replace_nodes
from sdgraph.core.elements import Element
from sdgraph.core.errors import naming, some_of, warn
from sdgraph.core.node import NodeRecord
from sdgraph.core.numbers import blocks_of
from sdgraph.core.substitution import with_bodies
from sdgraph.core.tensors import Tensor
from sdgraph.core.value import Value, element_in
from sdgraph.frameworks.onnx.constants import is_constant
from sdgraph.frameworks.onnx.editing import precision_policy as policy
from sdgraph.frameworks.onnx.editing.analysis import Analysis, overridable
from sdgraph.frameworks.onnx.editing.facts import Facts
from sdgraph.frameworks.onnx.editing.model import (
    Model,
    ordered_nodes,
    require_opset,
    with_own_outputs,
)
from sdgraph.frameworks.onnx.editing.op_groups import MOVING, QUANTIZING
from sdgraph.frameworks.onnx.editing.precision_policy import Reach
from sdgraph.frameworks.onnx.ops import type_name
from sdgraph.ops.onnx_types import type_code

# A smaller constant is stored in 16 bits only if all its readers compute in them.
_WEIGHT_ELEMENTS = 1024
# A value of more constants counts as computed, or a chain of Concats would take quadratic time.
_MOST_SOURCES = 8


def with_precision(
    content: Content, element: Element, only: Collection[str] | None, computes: bool
) -> Content:
    """Cast the tensors of `only`, or all, and with `computes` the nodes that read them."""
    require_opset(content, 13 if element is BFLOAT16 else 7, f"--cast {element}")
    is_quantized = not QUANTIZING.isdisjoint(content.nodes.op_counts())
    computes &= element is FLOAT32 or (element is FLOAT16 and not is_quantized)
    choice = _Choice(element, only, computes, Model(content))
    caster = _Caster(content, choice, None)
    if choice.kept:
        warn(f"{some_of(choice.kept)} was not cast, since it is also an input, or is in a function")
    return caster.built()


@dataclass
class _Choice:
    """What one cast is to do."""

    target: Element
    only: Collection[str] | None
    computes: bool
    model: Model
    # The weights that keep their dtype, though the caller would not expect it.
    kept: list[str] = field(default_factory=list)


@dataclass(eq=False)
class _Float:
    """A floating-point value of another dtype than the target."""

    original: Element
    # Its name and its dtype in the new graph.
    name: str
    element: Element
    reach: Reach = Reach.USUAL
    # For a value that is computed from constants alone, the tensors that it is made of.
    sources: tuple["_Float", ...] = ()
    # For a stored constant: whether it may be cast, and the dtypes that its readers compute in.
    tensor: Tensor | None = None
    is_chosen: bool = True
    wanted: set[Element] = field(default_factory=set)
    # Whether a layer has it as its weight, and whether it is combined with counted numbers.
    is_parameter: bool = False
    meets_counts: bool = False

    @cached_property
    def largest(self) -> float:
        with naming(f"tensor {self.name!r}"):
            return max(map(largest_finite, blocks_of(self.tensor)), default=0) if self.tensor else 0

    @property
    def is_weight(self) -> bool:
        return bool(self.tensor and self.tensor.size >= _WEIGHT_ELEMENTS)


class _Caster:
    """Plans one graph's dtypes when it is made. `built` then adds the Casts."""

    def __init__(self, content: Content, choice: _Choice, outer: "_Caster | None") -> None:
        content = with_own_outputs(content, choice.model) if outer else content
        self._content, self._choice, self._target = content, choice, choice.target
        self._analysis: Analysis = Analysis(content, outer._analysis if outer else None)
        self._floats: ChainMap[str, _Float | None] = (
            outer._floats.new_child() if outer else ChainMap()
        )
        # Each node, the places of the inputs that it takes in the target, and its bodies.
        self._plan: list[tuple[NodeRecord, set[int], dict[int, _Caster]]] = []
        self._outputs, variable = set(content.outputs), overridable(content)
        for name in (*content.inputs, *content.tensors):
            self._floats[name] = found = self._new_float(name)
            if found and name in variable:
                choice.kept.append(name)
            elif found and (tensor := self._analysis.facts[name].tensor):
                found.tensor, found.sources = tensor, (found,)
                is_named = choice.only is None or (outer is None and name in choice.only)
                found.is_chosen = is_named and name not in self._outputs
        for function in content.functions.values():
            choice.kept += [n for n in function.tensors if _is_weight(function.values[n], choice)]
        for node in ordered_nodes(content):
            self._plan_node(node)

    def _new_float(self, name: str) -> _Float | None:
        element = self._analysis.facts[name].element
        is_other = element in FLOATS and element is not self._target
        return _Float(element, name, element) if element and is_other else None

    def _plan_node(self, node: NodeRecord) -> None:
        bodies: dict[int, _Caster] = {}

        def plan_body(body: Content) -> Content:
            bodies[id(body)] = _Caster(body, self._choice, self)
            return body

        with_bodies(node, plan_body)
        if is_constant(node) and not node.attrs:
            self._plan.append((node, set(), bodies))
            return
        self._analysis.add(node, folds=False)
        operands = {n: x for n, name in enumerate(node.inputs) if (x := self._floats.get(name))}
        places, results = self._switchable(node, operands)
        is_large = self._has_large_constant(node, operands)
        if not (self._choice.computes and self._switches(node, operands, places, is_large)):
            places, results = set(), set()
        reaches = [x.reach for x in operands.values() if not x.sources]
        for place, x in operands.items():
            x.wanted.add(self._target if place in places else x.original)
            for source in x.sources:
                source.meets_counts |= Reach.COUNTED in reaches
                source.is_parameter |= _is_parameter(node.op, place)
        is_square = node.op == "Mul" and len(set(node.inputs)) == 1
        reach = policy.reach_of(node.op, reaches, is_large, is_square)
        if node.op == "Range" or (not operands and node.op == "Cast" and self._reads_count(node)):
            reach = Reach.COUNTED
        sources = _joined_sources(operands.values()) if node.op in MOVING else ()
        for place, name in enumerate(node.outputs):
            self._floats[name] = x = self._new_float(name) if name else None
            if x:
                x.reach, x.sources = reach, sources
            if x and place in results:
                x.element = self._target
                if name in self._outputs:
                    x.name = self._choice.model.fresh(f"{name}/{self._target}")
        self._plan.append(
            (node._replace(attrs=self._attrs(node)) if results else node, places, bodies)
        )

    def _reads_count(self, node: NodeRecord) -> bool:
        source = self._analysis.facts.get(node.inputs[0], Facts()).element if node.inputs else None
        return bool(source and source.bits > 8 and "int" in source.name)

    def _switchable(
        self, node: NodeRecord, operands: dict[int, _Float]
    ) -> tuple[set[int], set[int]]:
        """Return the places of the inputs and outputs that can have the target's dtype together."""
        if node.op == "BitCast" or not (schema := self._analysis.schema(node)):
            return set(), set()
        facts = [self._analysis.facts.get(n, Facts()) for n in (*node.inputs, *node.outputs) if n]
        if not all(x.element for x in facts):
            return set(), set()
        ins, outs = (
            [formals[min(n, len(formals) - 1)].type_str for n in range(len(names))]
            for formals, names in ((schema.inputs, node.inputs), (schema.outputs, node.outputs))
        )
        allowed = {
            constraint.type_param_str
            for constraint in schema.type_constraints
            if self._target.name in map(type_name, constraint.allowed_type_strs)
        }
        # In float16, only the data is rounded, and not such inputs as a region or a ratio.
        takes_all = self._target is FLOAT32 or node.op in policy.LAYERS
        chosen = [ins[place] for place in operands][: None if takes_all else 1]
        params = allowed.intersection(chosen)
        floats = {n for n, name in enumerate(node.outputs) if name and self._new_float(name)}
        states_type = self._target is FLOAT32 and self._attrs(node) is not node.attrs
        if not states_type and node.op != "Cast" and any(outs[n] not in params for n in floats):
            return set(), set()
        places = {place for place in operands if ins[place] in params}
        return places, floats if states_type or node.op != "Cast" else set()

    def _attrs(self, node: NodeRecord) -> Attrs:
        """Return the attributes with the target as the result's dtype, if they state that."""
        if self._target is FLOAT32:
            if isinstance(fill := node.attrs.get("value"), Tensor) and node.op == "ConstantOfShape":
                return {"value": CastTensor(fill, FLOAT32)}
            if node.op == "Cast":
                return node.attrs | {"to": type_code(FLOAT32)}
        return node.attrs

    def _has_large_constant(self, node: NodeRecord, operands: dict[int, _Float]) -> bool:
        """Return whether a constant, other than a layer's weight or a table, risks an overflow."""
        if self._target is not FLOAT16:
            return False
        if isinstance(fill := node.attrs.get("value"), Tensor) and fill.element in FLOATS:
            return max(map(largest_finite, blocks_of(fill)), default=0) > policy.LARGE
        if isinstance(fill, float):
            return policy.LARGE < abs(fill) < float("inf")
        return any(
            source.largest > policy.LARGE
            for place, x in operands.items()
            if not _is_parameter(node.op, place)
            for source in x.sources
        )

    def _switches(
        self, node: NodeRecord, operands: dict[int, _Float], places: set[int], is_large: bool
    ) -> bool:
        """Return whether the node is to compute in the target."""
        sources = [source for place in places for source in operands[place].sources]
        if not all(source.is_chosen for source in sources):
            return False
        if self._target is FLOAT32:
            if isinstance(fill := node.attrs.get("value"), Tensor) and fill.element in FLOATS:
                sources.append(_Float(fill.element, "", fill.element, tensor=fill))
            return all(s.original.bits < 32 or s.largest < OVERFLOWS_AT[FLOAT32] for s in sources)
        computed = [operands[place] for place in places if not operands[place].sources]
        if is_large or any(x.reach for x in computed):
            return False
        if node.op == "Attention" and (3 in operands or len(node.outputs) > 3):
            # Its mask, and the scores that have the mask in them, may be of any size.
            return False
        if node.op in policy.LAYERS:
            return bool(sources) or self._choice.only is None
        if node.op not in policy.FOLLOWERS or any(x.element is not self._target for x in computed):
            return False
        if not computed:
            return node.op in MOVING and any(source.is_weight for source in sources)
        return not any(0 < source.largest < policy.SMALLEST_NORMAL for source in sources)

    def _stored(self, x: _Float) -> Tensor | None:
        """Return a constant's tensor in the target, or None if it keeps its dtype."""
        if not x.tensor or not x.is_chosen:
            return None
        tensor, target = CastTensor(x.tensor, self._target), self._target
        if x.wanted == {target} or (x.is_parameter and x.is_weight and not x.meets_counts):
            if (
                OVERFLOWS_AT[target] < OVERFLOWS_AT[x.original]
                and x.largest >= OVERFLOWS_AT[target]
            ):
                with naming(f"tensor {x.name!r}"):
                    tensor.require_finite()
            return tensor
        if target.bits > x.original.bits:
            return tensor
        is_counted = x.meets_counts or (
            target is FLOAT16 and 0 < x.largest < policy.SMALLEST_NORMAL
        )
        limit = policy.LARGE if target is FLOAT16 else OVERFLOWS_AT[target]
        return tensor if x.is_weight and not is_counted and x.largest < limit else None

    def built(self) -> Content:
        """Return the graph in the dtypes that were planned."""
        content, tensors = self._content, dict(self._content.tensors)
        for name in content.tensors:
            if (x := self._floats[name]) and (tensor := self._stored(x)):
                tensors[name], x.element = tensor, self._target
        nodes: list[NodeRecord] = []
        copies: dict[tuple[str, Element], str] = {}

        def as_type(x: _Float, element: Element, name: str = "") -> str:
            if x.element is not element and (x.name, element) not in copies:
                copies[x.name, element] = name = name or self._choice.model.fresh(
                    f"{x.name}/{element}"
                )
                label = self._choice.model.fresh(f"{name}/Cast")
                nodes.append(
                    NodeRecord(label, "Cast", (x.name,), (name,), {"to": type_code(element)})
                )
            return copies.get((x.name, element), x.name)

        for node, places, bodies in self._plan:
            inputs = [
                as_type(x, self._target if place in places else x.original)
                if (x := self._floats.get(name))
                else name
                for place, name in enumerate(node.inputs)
            ]
            results = [self._floats.get(name) for name in node.outputs]
            outputs = [x.name if x else name for x, name in zip(results, node.outputs, strict=True)]
            node = with_bodies(node, partial(_built_body, bodies))
            nodes.append(node._replace(inputs=tuple(inputs), outputs=tuple(outputs)))
            for x, name in zip(results, node.outputs, strict=True):
                if x and x.name != name:
                    as_type(x, x.original, name)
        types = {
            name: Value(x.element, value.shape)
            for name, value in content.declared.items()
            if (x := self._floats.get(name)) and x.name == name and x.element is not x.original
        }
        return replace_nodes(content, nodes, tensors, types)


def _joined_sources(operands: Collection[_Float]) -> tuple[_Float, ...]:
    """Return the tensors that all these are made of, or none if the result counts as computed."""
    sources = tuple(dict.fromkeys(source for x in operands for source in x.sources))
    return sources if all(x.sources for x in operands) and len(sources) <= _MOST_SOURCES else ()


def _built_body(casters: dict[int, _Caster], body: Content) -> Content:
    return casters[id(body)].built()


def _is_parameter(op: str, place: int) -> bool:
    """Return whether a constant at this input is a learned weight, rather than a mask or a scale."""
    if op in ("Attention", "Gemm"):
        return place < 2
    return op in policy.LAYERS or (op, place) == ("Gather", 0)


def _is_weight(value: Value, choice: _Choice) -> bool:
    is_other = element_in(value) in FLOATS and element_in(value) is not choice.target
    return is_other and (value.nbytes or 0) >= 4 * _WEIGHT_ELEMENTS
