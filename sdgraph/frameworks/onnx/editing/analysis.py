"""Finding the facts of a graph's values, one node at a time.

It trusts only what a runtime enforces: the inputs' dtypes and fixed dims. Exporters give unrelated dims
one name, and leave wrong shapes on inner values, so each open dim of an input gets a symbol of its own.
"""

import math
from collections import ChainMap
from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
from onnx.defs import OpSchema

from sdgraph.core.attributes import EmptyList
from sdgraph.core.compact import SPARSE
from sdgraph.core.content import Content
from sdgraph.core.encoding import encoding_of
from sdgraph.core.errors import Error, FormatError
from sdgraph.core.node import NodeRecord
from sdgraph.core.substitution import has_bodies
from sdgraph.core.tensors import ArrayTensor, Tensor
from sdgraph.core.value import UNKNOWN, Value, element_in
from sdgraph.frameworks.onnx.constants import is_constant, payload_of
from sdgraph.frameworks.onnx.editing.facts import SIZE_TYPES, Call, Facts, Unknown, facts_of
from sdgraph.frameworks.onnx.editing.op_groups import FOLDABLE
from sdgraph.frameworks.onnx.editing.shape_rules import DIMS, ENTRIES, Partial
from sdgraph.frameworks.onnx.editing.sizes import Size, Symbols, is_simple
from sdgraph.frameworks.onnx.messages import DEFAULT_DOMAINS
from sdgraph.frameworks.onnx.model_faults import opaque_values
from sdgraph.frameworks.onnx.versions import default_opset
from sdgraph.frameworks.onnx.writer import residue_of
from sdgraph.ops.onnx_types import MAX_SHAPE_ITEMS, output_types, schema_of
from sdgraph.translation.builder import constant
from sdgraph.translation.folding import fold_constants, is_quick_to_fold
from sdgraph.translation.refs import DerivedTensor, Ref, Step, section

# A malformed node makes a rule raise these.
RULE_FAILURES = (Unknown, ArithmeticError, LookupError, TypeError, ValueError)
# onnx's inference gives these other sizes than runtimes do, for some attributes or open dims.
_MISSIZED = ("DFT", "Einsum", "STFT")
# A constant may be computed up to this size from smaller ones.
_MOST_GROWN_BYTES = 16 << 20


def overridable(content: Content) -> set[str]:
    """Return the tensors that are only the defaults of inputs."""
    residue = residue_of(content)
    # Before IR version 4, every tensor had to be listed as an input.
    listed = () if 0 < residue.model_rest.ir_version < 4 else residue.extra_inputs
    return {*content.inputs, *(extra.name for extra in listed)}.intersection(content.tensors)


class Analysis:
    """The facts of one graph. A nested graph's analysis sees those of `outer` too."""

    def __init__(
        self, content: Content, outer: "Analysis | None" = None, symbols: Symbols | None = None
    ) -> None:
        self._content = content
        self.opset: int = outer.opset if outer else default_opset(content.opsets)
        self.symbols: Symbols = outer.symbols if outer else symbols or Symbols()
        self.facts: ChainMap[str, Facts] = outer.facts.new_child() if outer else ChainMap()
        self._types: dict[Hashable, list[Value] | None] = outer._types if outer else {}
        self._opaque = opaque_values(content)
        variable = overridable(content)
        for name, tensor in content.tensors.items():
            self.facts[name] = facts_of(tensor) if encoding_of(tensor) is not SPARSE else Facts()
        for name in (*content.inputs, *variable):
            # A body's input may have another shape in each turn.
            self.facts[name] = self._declared(name, trusts_sizes=outer is None)

    def _declared(self, name: str, trusts_sizes: bool = False) -> Facts:
        value = UNKNOWN if name in self._opaque else self._content.declared.get(name, UNKNOWN)
        if value.shape is None or not trusts_sizes:
            return Facts(element_in(value))
        dims = [dim if isinstance(dim, int) else None for dim in value.shape]
        return Facts(element_in(value), self._completed(name, dims))

    def _completed(self, name: str, dims: Partial) -> tuple[Size, ...]:
        """Give each unknown dim a new symbol."""
        depth = len(self.facts.maps)
        return tuple(
            self.symbols.of(name, axis, depth) if dim is None or not is_simple(dim) else dim
            for axis, dim in enumerate(dims)
        )

    def schema(self, node: NodeRecord) -> OpSchema | None:
        """Return the schema of a node that calls one of ONNX's own ops, and has no body."""
        if node.domain not in DEFAULT_DOMAINS or has_bodies(node):
            return None
        return schema_of(node.op, "", self.opset)

    def call(self, node: NodeRecord) -> Call:
        inputs = [self.facts.get(name, Facts()) if name else None for name in node.inputs]
        attrs = {k: () if isinstance(v, EmptyList) else v for k, v in node.attrs.items()}
        return Call(node.op, inputs, attrs, self.opset, self.symbols)

    def add(self, node: NodeRecord, folds: bool = True) -> list[Facts]:
        """Find and record the facts of a node's outputs."""
        results = self.results(node, folds)
        self.facts.update(pair for pair in zip(node.outputs, results, strict=True) if pair[0])
        return results

    def results(self, node: NodeRecord, folds: bool = True) -> list[Facts]:
        """Return the facts of a node's outputs. Only with `folds` are constants computed."""
        if is_constant(node):
            if not node.attrs:
                return [self.facts.get(node.outputs[0], Facts())]
            tensor = payload_of(node.attrs, False)
            return [facts_of(tensor) if tensor and encoding_of(tensor) is not SPARSE else Facts()]
        schema, call = self.schema(node), self.call(node)
        if not schema or not (types := self._output_types(schema, call, len(node.outputs))):
            return list(map(self._declared, node.outputs))
        results, symbols = list[Facts](), _symbols_in(call)
        for name, value in zip(node.outputs, types, strict=True):
            dims: Partial | None = None
            if value.shape is not None:
                dims = [symbols.get(d) if isinstance(d, str) else d for d in value.shape]
                if node.op in _MISSIZED and (symbols or node.op != "Einsum"):
                    dims = [None] * len(dims)
            if not results and node.op in DIMS and (dims is None or symbols or None in dims):
                dims = _by_rule(call, dims)
            results.append(
                Facts(element_in(value), None if dims is None else self._completed(name, dims))
            )
        if folds and (tensors := _folded(schema, call, results)):
            return list(map(facts_of, tensors))
        if node.op in ENTRIES:
            with suppress(*RULE_FAILURES):
                _note_entries(call, results[0])
        return results

    def _output_types(self, schema: OpSchema, call: Call, count: int) -> list[Value] | None:
        """Return what onnx infers, in which the symbols are named as in `_symbols_in`."""
        names = {size: name for name, size in _symbols_in(call).items()}
        types: list[Value | None] = []
        for facts in call.inputs:
            if facts and not facts.element:
                return None
            dims = facts.dims if facts else None
            shape = None if dims is None else [d if isinstance(d, int) else names[d] for d in dims]
            types.append(Value(facts.element, shape) if facts else None)
        data = [x.array if x and _may_be_a_shape(x.tensor) else None for x in call.inputs]
        key = (
            (schema.name, count, *types),
            tuple(None if array is None else tuple(array.flat) for array in data),
            *((k, v if isinstance(v, Tensor) else repr(v)) for k, v in call.attrs.items()),
        )
        if key not in self._types:
            try:
                self._types[key] = output_types(schema, call.attrs, types, data, count)
            except Error:
                self._types[key] = None
        return self._types[key]


def _may_be_a_shape(tensor: Tensor | None) -> bool:
    if tensor is None or len(tensor.shape) > 1 or not tensor.element.in_numpy:
        return False
    return tensor.size <= (MAX_SHAPE_ITEMS if tensor.element.name in SIZE_TYPES else 8)


def _symbols_in(call: Call) -> dict[str, Size]:
    """Name the open dims of a node's inputs by their order, so that like nodes look the same."""
    dims = (dim for x in call.given for dim in x.dims or () if not isinstance(dim, int))
    return {f"s{number}": dim for number, dim in enumerate(dict.fromkeys(dims))}


def _by_rule(call: Call, inferred: Partial | None) -> Partial | None:
    try:
        own = DIMS[call.op](call)
        pairs = zip(own if inferred is None else inferred, own, strict=True)
        dims = [a if isinstance(a, int) or b is None else b for a, b in pairs]
        Value(None, [dim if isinstance(dim, int) else None for dim in dims])
    except FormatError:
        raise
    except (Error, *RULE_FAILURES):
        return inferred
    return dims


def _note_entries(call: Call, result: Facts) -> None:
    """Record the entries of a result that is a shape, or a part of one. It may be a constant."""
    element, shape = result.element, result.static
    if not element or shape is None or len(shape) > 1 or math.prod(shape) > MAX_SHAPE_ITEMS:
        return
    if element.name not in SIZE_TYPES and call.op != "Equal":
        return
    items = np.asarray(ENTRIES[call.op](call), object).reshape(shape)
    numbers = np.array([n if isinstance(n, int) else 0 for n in items.flat], element.dtype)
    if all(isinstance(item, int) for item in items.flat):
        result.tensor = ArrayTensor(numbers.reshape(shape))
    elif call.op != "Equal":
        result.items = items


def _folded(schema: OpSchema, call: Call, results: Sequence[Facts]) -> list[Tensor] | None:
    """Return the results of a node of constants. A large one is computed only when it is read."""
    tensors = [x.tensor for x in call.given if x.tensor]
    if len(tensors) < len(call.given) or call.op not in FOLDABLE:
        return None
    outputs = [Ref(x.element, x.static) for x in results if x.element and x.static is not None]
    size = sum(ref.element.nbytes(math.prod(ref.static)) for ref in outputs)
    if len(outputs) < len(results) or size > max(_MOST_GROWN_BYTES, sum(t.nbytes for t in tensors)):
        return None
    inputs = [constant(x.tensor) if x and x.tensor else None for x in call.inputs]
    attrs: dict[str, Any] = dict(call.attrs)
    if call.op == "Split":
        return _parts(tensors[0], outputs, attrs.get("axis", 0))
    if call.op == "Slice" and attrs:
        lists = (attrs.pop(name) for name in ("starts", "ends", "axes") if name in attrs)
        inputs += [constant(ArrayTensor(np.array(each, np.int64))) for each in lists]
    step = Step(call.op, inputs, outputs, attrs)
    try:
        refs = fold_constants(step, schema, everything=True) if is_quick_to_fold(step) else None
    except FormatError:
        raise
    except Error:
        return None
    return [ref.constant for ref in refs] if refs else None


def _parts(whole: Tensor, outputs: Sequence[Ref], axis: int) -> list[Tensor]:
    starts = accumulate((ref.size(axis) for ref in outputs), initial=0)
    return [
        DerivedTensor(ref.element, ref.static, partial(section, axis, start, ref.size(axis)), whole)
        for ref, start in zip(outputs, starts, strict=False)
    ]
