"""The frontend for TFLite: it converts quantised values around each rule, and inlines subgraphs."""

from collections.abc import Collection, Container, Mapping
from functools import cached_property

import numpy as np

from sdgraph.core import limits
from sdgraph.core.content import Content
from sdgraph.core.encoding import parts_of
from sdgraph.core.errors import FormatError, UnsupportedError
from sdgraph.core.node import NodeRecord
from sdgraph.core.quantization import OpaqueQuantization
from sdgraph.core.tensors import Tensor
from sdgraph.core.value import UNKNOWN, Value, element_in
from sdgraph.frameworks.tflite.ops import definition_of, typed_attrs
from sdgraph.frameworks.tflite.options import INTERMEDIATES, intermediates_of
from sdgraph.frameworks.tflite.state import State, Variable, variable_tensors
from sdgraph.frameworks.tflite.to_onnx.control import Function
from sdgraph.frameworks.tflite.to_onnx.quantized import Stated, dequantized, quantized, scales_in
from sdgraph.frameworks.tflite.to_onnx.variables import Variables, initial_state
from sdgraph.ops.definition import args_by_position
from sdgraph.ops.signatures import Signatures
from sdgraph.translation.builder import Builder, constant
from sdgraph.translation.lowering import Frontend
from sdgraph.translation.refs import DerivedTensor, Ref
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary.complex_numbers import on_both_parts

# The op of a last node, whose results are the variables that last between calls.
_STATE = "state"
_STATE_RULE = "#state"
# The options that repeat what the values' types say, or that change no number. The last two are ours.
_IGNORABLE = """composite_attributes composite_attributes_format depth_multiplier in_data_type
    intermediates name new_height new_width out_data_type out_type output_type pot_scale_int16
    quantized_bias_type validate_indices values_count version stated variables"""
# These move complex numbers as they move real ones.
_ON_PARTS = ("EXPAND_DIMS", "GATHER", "RESHAPE", "SLICE", "SQUEEZE", "STRIDED_SLICE", "TRANSPOSE")
_TABULATED = ("EXP", "GELU", "LOG", "LOGISTIC", "RSQRT", "SOFTMAX", "TANH")
_SIGNATURES = Signatures(definition_of, typed_attrs)


class _Subgraph:
    """A subgraph, prepared once for all its calls."""

    def __init__(self, state: State, key: str) -> None:
        self.key, self.content = key, state.subgraphs[key]
        self.variables = set(variable_tensors(self.content))
        require(self.variables.isdisjoint(self.content.outputs), "one of its outputs is a variable")
        self.needed = state.needed(key, self.content.outputs)
        self.tensors = {name: _dense(tensor) for name, tensor in self.content.tensors.items()}

    @cached_property
    def constants(self) -> dict[str, Ref]:
        """Its constants, and stand-ins for its variables."""
        initial = {name: initial_state(self.content.type_of(name)) for name in self.variables}
        return {name: constant(tensor) for name, tensor in (self.tensors | initial).items()}


def _dense(tensor: Tensor) -> Tensor:
    if not parts_of(tensor):
        return tensor
    return DerivedTensor(tensor.element, tensor.shape, np.array, tensor)


class TFLiteFrontend(Frontend):
    """Calls the rules as the package's docstring says. `moving` are the names of that table's rules."""

    def __init__(self, content: Content, rules: Rules, moving: Container[str]) -> None:
        self._state, self._moving = State(content), moving
        main = _Subgraph(self._state, self._state.main_key)
        # The subgraph of each call that is being inlined, and all that have been prepared.
        self._stack, self._subgraphs = [main], dict[str, _Subgraph]()
        self._variables = variables = Variables(self._state, main.needed)
        self._is_started = False
        for name in (*content.inputs, *content.outputs):
            value = content.type_of(name)
            if "complex" in str(value.dtype_name) or (
                name in content.declared and not value.dtype_name
            ):
                raise UnsupportedError(
                    f"{name!r} is {value}, which ONNX runtimes do not take or give"
                )
        inputs = {name: variables.types[variable] for variable, name in variables.inputs.items()}
        unchanged = {n: initial_state(content.type_of(n)) for n in main.variables - inputs.keys()}
        extended = content.changed(
            inputs=(*content.inputs, *inputs),
            outputs=(*content.outputs, *variables.outputs.values()),
            declared={**content.declared, **inputs},
            tensors=main.tensors | unchanged,
        )
        all_rules = Rules(rules | {_STATE_RULE: variables.finish})
        super().__init__(extended, all_rules, self._call, omits_inputs=True)
        self.defaults = variables.defaults
        handles = {name for name, value in content.declared.items() if not value.dtype_name}
        self.internal = handles | (inputs.keys() - main.variables)

    def needed(self, nodes: list[NodeRecord], given: Collection[str]) -> list[NodeRecord]:
        needed = [node for node, _ in self._stack[0].needed]
        if outputs := tuple(self._variables.outputs.values()):
            needed.append(NodeRecord("", _STATE, (), outputs, domain=_STATE_RULE))
        return needed

    def _call(self, node: NodeRecord) -> tuple[str, Mapping[str, object], Collection[str]]:
        if node.domain == _STATE_RULE:
            return _STATE_RULE, {}, ()
        rule = f"{node.domain}:{node.op}" if node.domain else node.op
        if rule not in self.rules or (op := definition_of(node.op, node.domain)) is None:
            return "", {}, ()
        faults = _SIGNATURES.faults(
            node.op, node.domain, node.attrs, len(node.inputs), len(node.outputs)
        )
        for message, _ in faults or ():
            raise UnsupportedError(message)
        for (arg, _), name in zip(
            args_by_position(op.inputs, {}, len(node.inputs)), node.inputs, strict=False
        ):
            is_optional = (not arg.least and arg.most) or node.op == "LSTM"
            require(name or is_optional, f"it leaves out its input {arg.name}")
        attrs = op.with_defaults(typed_attrs(op, node.attrs))
        at_default = [
            a.name for a in op.attrs.values() if not a.is_required and attrs[a.name] == a.default
        ]
        attrs |= {
            name: self._function(key) for name, key in attrs.items() if name.endswith("_subgraph")
        }
        attrs |= {"stated": self._stated(node), "variables": self._variables}
        return rule, attrs, {*_IGNORABLE.split(), *at_default}

    def _stated(self, node: NodeRecord) -> Stated:
        content = self._stack[-1].content
        lists = (
            node.inputs,
            node.outputs,
            intermediates_of(node) if INTERMEDIATES in node.attrs else (),
        )
        stated = Stated(
            *([content.type_of(name) if name else UNKNOWN for name in names] for names in lists)
        )
        for value in (*stated.inputs, *stated.outputs):
            if isinstance(value.encoding, OpaqueQuantization):
                raise UnsupportedError(
                    f"sdgraph cannot decode a quantisation that is {value.encoding}"
                )
        return stated

    def _function(self, key: str) -> Function:
        if key not in self._state.subgraphs:
            raise FormatError(f"calls {key!r}, which is not among the functions")
        if key not in self._subgraphs:
            self._subgraphs[key] = _Subgraph(self._state, key)
        called = self._subgraphs[key]
        ends = called.content.inputs, called.content.outputs

        def inline(*inputs: Ref) -> list[Ref]:
            limits.enforce("the nesting of calls", len(self._stack), limits.MAX_GRAPH_NESTING)
            require(len(inputs) == len(ends[0]), f"{key!r} takes another number of inputs")
            given = called.constants | dict(zip(ends[0], inputs, strict=True))
            self._stack.append(called)
            try:
                return self.lowering.inlined([node for node, _ in called.needed], given, ends[1])
            finally:
                self._stack.pop()

        pairs = enumerate(zip(*ends, strict=False))
        unchanged = frozenset(index for index, (first, last) in pairs if first == last)
        return Function(inline, unchanged, self._state.total(key).written)

    def apply(
        self,
        b: Builder,
        node: NodeRecord,
        rule: str,
        inputs: list[Ref | None],
        keywords: dict[str, object],
    ) -> list[Ref]:
        if not self._is_started:
            self._variables.start(self.lowering.inputs)
            self._is_started = True
        if rule == _STATE_RULE:
            return self.rules.apply(rule, b, inputs, keywords)
        subgraph, stated = self._stack[-1], self._stated(node)
        variables = [
            Variable(True, subgraph.key, n) if n in subgraph.variables else None
            for n in node.inputs
        ]
        inputs = [
            self._variables.tensor(v) if v else x for v, x in zip(variables, inputs, strict=True)
        ]
        is_real = rule not in self._moving and "stated" not in keywords
        if rule in _TABULATED and inputs[0] and inputs[0].element.name == "int16":
            b.warn("LiteRT reads its int16 result from a table, so the exact one is some steps off")
        if is_real:
            inputs = [
                x and _real(b, x, value) for x, value in zip(inputs, stated.inputs, strict=True)
            ]
        if rule in _ON_PARTS and inputs[0] and inputs[0].parts:
            results = on_both_parts(
                inputs[0], lambda x: self.rules.apply(rule, b, [x, *inputs[1:]], keywords)
            )
        else:
            results = self.rules.apply(rule, b, inputs, keywords)

        if (op := definition_of(node.op, node.domain)) and op.mutated_inputs:
            overwritten = [variables[index] for index in op.mutated_inputs]
            require(
                None not in overwritten and len(set(overwritten)) == len(overwritten),
                "its state is no variable",
            )
            count = len(results) - len(overwritten)
            self._variables.set(list(filter(None, overwritten)), results[count:])
            results = results[:count]
        require(
            len(results) == len(node.outputs),
            f"it has {len(results)} results, not {len(node.outputs)}",
        )
        pairs = zip(results, stated.outputs, strict=True)
        return [_as_stated(quantized(b, y, value) if is_real else y, value) for y, value in pairs]


def _real(b: Builder, x: Ref, value: Value) -> Ref:
    """Return the numbers that an op computes with. It ignores the scales of wide integers."""
    return dequantized(b, x, scales_in(value)) if x.element.bits <= 16 else x


def _as_stated(result: Ref, value: Value) -> Ref:
    element = element_in(value)
    is_right = element in (None, result.element) or (
        result.element.is_text and element and element.is_text
    )
    require(is_right, f"its result is stated as {element}, but its inputs give {result.element}")
    return result
