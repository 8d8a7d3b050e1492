"""The builder that rules write ONNX with: `b.Relu(x)` adds a node, and gives its result."""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
from onnx.defs import OpSchema

from sdgraph.core import limits
from sdgraph.core.elements import ELEMENTS, element_of
from sdgraph.core.errors import UnsupportedError
from sdgraph.core.tensors import ArrayTensor, Tensor
from sdgraph.core.value import Value, element_in
from sdgraph.ops.dims import OPEN, Dims, Open, broadcast, dims_of, merged, require_fit
from sdgraph.ops.onnx_types import MAX_SHAPE_ITEMS, output_types, schema_of, type_code
from sdgraph.ops.runtime_types import computing_type
from sdgraph.translation.folding import folded, follow_items, mark_sizes, range_length
from sdgraph.translation.operands import AddNode, AttrValue, Data, DType, Operand
from sdgraph.translation.refs import Body, Guard, Ref, Step
from sdgraph.translation.rewrites import rewritten
from sdgraph.translation.rules import Rules

OPSET = 18
INT64, BOOL = ELEMENTS["int64"], ELEMENTS["bool"]


def constant(tensor: Tensor, name: str = "") -> Ref:
    return Ref(tensor.element, tensor.shape, tensor, name=name)


class Builder:
    """An input may be a Ref, an array, a list of integers, a number of its neighbours' type, or None.

    Every result has its type and as much of its shape as can be known. Constants are folded.
    """

    def __init__(self, is_portable: bool, most_steps: int, compositions: Rules) -> None:
        # Whether the graph is for ONNX runtimes, rather than on its way to another dialect.
        self.is_portable = is_portable
        # For the ops that are to be said in others: those that a target lacks, or a runtime gets wrong.
        self._compositions, self._composes = compositions, True
        self.opset = self.opset_needed = OPSET
        # Of the source's node that is being translated.
        self.node_name = self.node_op = ""
        self.output_count = 1
        self.guard: Guard = frozenset()
        self.warnings: dict[str, list[str]] = {}
        self._steps_left = self.most_steps = most_steps
        self._types: dict[Hashable, list[Value]] = {}

    def __getattr__(self, op: str) -> AddNode:
        if not op[0].isupper():
            raise AttributeError(op)
        return lambda *inputs, **attrs: self.add(op, inputs, attrs)[0]

    def warn(self, message: str) -> None:
        self.warnings.setdefault(message, []).append(self.node_name)

    def spend(self) -> None:
        """Calls and nested loops are unfolded, so a small graph could grow without end."""
        self._steps_left -= 1
        if self._steps_left < 0:
            limits.enforce(
                "the number of nodes, with calls unfolded,", self.most_steps + 1, self.most_steps
            )

    def const(self, value: Data, dtype: DType | None = None) -> Ref:
        """`dtype` may be a Ref, for its type."""
        element = dtype.element if isinstance(dtype, Ref) else element_of(dtype) if dtype else None
        with np.errstate(all="ignore"):
            return constant(
                ArrayTensor(
                    np.asarray(value).astype(element.dtype) if element else np.asarray(value)
                )
            )

    def ints(self, values: Iterable[int]) -> Ref:
        return self.const(np.array(list(values), np.int64))

    def cast(self, x: Ref, dtype: DType) -> Ref:
        element = dtype.element if isinstance(dtype, Ref) else element_of(dtype)
        return x if x.element is element else self.Cast(x, to=type_code(element))

    def as_indices(self, x: Ref) -> Ref:
        """A vector of int64."""
        return self.cast(x if x.dims is not None and x.rank == 1 else self.Reshape(x, [-1]), INT64)

    def dim(self, x: Ref, axis: int) -> Ref:
        """As a vector of one."""
        return self.Gather(self.Shape(x), [axis])

    def vector(self, parts: Iterable[int | Ref]) -> Ref:
        """Of int64. A Ref stands for all its entries."""
        listed = list(parts)
        numbers = [part for part in listed if not isinstance(part, Ref)]
        if len(numbers) == len(listed):
            return self.const(numbers, INT64)
        return self.Concat(
            *(self.as_indices(p) if isinstance(p, Ref) else [p] for p in listed), axis=0
        )

    def entries(self, vector: Ref) -> Sequence[int | Ref]:
        """Each an int where it is known, and else a vector of one."""
        if vector.tensor is not None:
            return vector.ints
        vector = self.as_indices(vector)
        limits.enforce("the length of a shape", vector.size(0), MAX_SHAPE_ITEMS)
        items = (self.Gather(vector, [index]) for index in range(vector.size(0)))
        return [item.ints[0] if item.tensor else item for item in items]

    def fill(
        self, shape: Ref | Sequence[int], value: Ref | Data, dtype: DType | None = None
    ) -> Ref:
        return self.Expand(value if isinstance(value, Ref) else self.const(value, dtype), shape)

    def count_to(self, end: Ref) -> Ref:
        return self.Range(0, self.reshape(self.cast(end, INT64), []), 1)

    def reshape(self, x: Ref, dims: Sequence[int | Ref]) -> Ref:
        """Here 0 is a size, and -1 is what is left over."""
        shape = self.vector(dims)
        if shape.tensor is None:
            return self.Reshape(x, shape, allowzero=1)
        sizes = shape.ints
        if 0 in sizes and -1 in sizes:
            left = math.prod(filter(None, x.static)) // -math.prod(filter(None, sizes))
            sizes[sizes.index(-1)] = left
        if x.dims == tuple(sizes):
            return x
        return self.Reshape(x, sizes, allowzero=int(0 in sizes) or None)

    def add(
        self,
        op: str,
        given: Sequence[Operand],
        attrs: Mapping[str, AttrValue],
        count: int = 1,
        opset: int = 0,
    ) -> list[Ref]:
        self.spend()
        schema = schema_of(op, "", opset or self.opset)
        if schema is None:
            raise UnsupportedError(f"ONNX has no {op} at opset {opset or self.opset}")
        ties = [formal.type_str for formal in schema.inputs]
        ties += ties[-1:] * (len(given) - len(ties))
        inputs = self._refs(given, ties)
        if any(ref and ref.is_list for ref in inputs):
            raise UnsupportedError("it treats a list of tensors as a tensor")
        self.opset_needed = max(self.opset_needed, opset)
        attrs = {
            k: ArrayTensor(v) if isinstance(v, np.ndarray) else v
            for k, v in attrs.items()
            if v is not None
        }
        if count == 1 and (result := rewritten(self, op, inputs, attrs)):
            return [result]
        if (
            self.is_portable
            and op != "Cast"
            and (widened := self._widened(schema, inputs, ties, attrs, count))
        ):
            return widened
        step = self.step(op, inputs, self._results(schema, inputs, attrs, count), attrs)
        if self.is_portable and all(r.is_static and 0 in r.shape for r in step.outputs):
            # Runtimes stumble over empty tensors.
            return [self.const(np.empty(r.static), r) for r in step.outputs]
        if constants := folded(step, schema, everything=not self.is_portable):
            return constants
        follow_items(step)
        mark_sizes(step)
        if op in self._compositions and self._composes and step.outputs[0].step:
            return self._composed(step)
        return list(step.outputs)

    @contextmanager
    def without_fixes(self) -> Iterator[None]:
        """Add ops as they are, for a composition that is built on its own op."""
        before, self._composes = self._composes, False
        try:
            yield
        finally:
            self._composes = before

    def unfixed(self, op: str, *inputs: Ref, **attrs: AttrValue) -> Ref:
        with self.without_fixes():
            return self.add(op, inputs, attrs)[0]

    def _composed(self, step: Step) -> list[Ref]:
        rules, inputs = self._compositions, [step.outputs[0], *step.inputs]
        keywords = rules.arguments(step.op, len(inputs), step.attrs, ())
        results = rules.apply(step.op, self, inputs, keywords)
        for plain, result in zip(step.outputs, results, strict=False):
            if result.step and plain.dims is not None:
                result.dims = merged(plain.dims, result.dims or plain.dims) or result.dims
        return results

    def step(
        self,
        op: str,
        inputs: Sequence[Ref | None],
        outputs: list[Ref],
        attrs: Mapping[str, AttrValue | Body],
    ) -> Step:
        step = Step(op, inputs, outputs, dict(attrs), self.node_name, self.node_op, self.guard)
        for output in outputs:
            output.step = step
        return step

    def _refs(self, given: Sequence[Operand], ties: list[str]) -> list[Ref | None]:
        bound = {tie: item for tie, item in zip(ties, given, strict=False) if isinstance(item, Ref)}
        padded = zip(given, ties + [""] * len(given), strict=False)
        refs = [self._ref(item, bound.get(tie, given[0])) for item, tie in padded]
        while refs and refs[-1] is None:
            refs.pop()
        return refs

    def _ref(self, item: Operand, neighbour: Operand) -> Ref | None:
        if item is None or isinstance(item, Ref):
            return item
        if isinstance(item, list | tuple | range):
            return self.ints(item)
        if isinstance(neighbour, Ref) and not isinstance(item, np.ndarray | np.generic):
            return self.const(item, neighbour)
        return self.const(item)

    def _widened(
        self,
        schema: OpSchema,
        inputs: list[Ref | None],
        ties: list[str],
        attrs: Mapping[str, AttrValue],
        count: int,
    ) -> list[Ref] | None:
        """The node in a type that runtimes can compute in, if its own is not one."""
        for tie, ref in zip(ties, inputs, strict=False):
            wider = ref and computing_type(schema.name, tie, ref.element, self.opset)
            if ref is None or wider is ref.element:
                continue
            if not wider:
                raise UnsupportedError(f"ONNX runtimes have no {schema.name} for {ref.element}")
            if wider.bits < ref.element.bits:
                self.warn(
                    f"ONNX runtimes have no {schema.name} for {ref.element}, so it is computed in "
                    f"{wider}"
                )
            cast = [
                self.cast(r, wider) if r and t == tie else r
                for t, r in zip(ties, inputs, strict=False)
            ]
            results = self.add(schema.name, cast, attrs, count)
            result_ties = [formal.type_str for formal in schema.outputs]
            result_ties += result_ties[-1:] * count
            return [
                self.cast(r, ref) if t == tie else r
                for t, r in zip(result_ties, results, strict=False)
            ]
        return None

    def _results(
        self, schema: OpSchema, inputs: list[Ref | None], attrs: Mapping[str, AttrValue], count: int
    ) -> list[Ref]:
        types = [ref.type if ref else None for ref in inputs]
        # Only small constants, such as shapes and axes, matter to inference. Weights stay unread.
        data = [
            r.value if r and r.tensor and r.rank < 2 and r.tensor.size <= MAX_SHAPE_ITEMS else None
            for r in inputs
        ]
        numbers = [None if a is None else tuple(a.flat) for a in data]
        key = (
            schema,
            count,
            tuple(types),
            tuple(numbers),
            *((k, v if isinstance(v, Tensor) else repr(v)) for k, v in attrs.items()),
        )
        if key not in self._types:
            self._types[key] = output_types(schema, attrs, types, data, count)
        results = []
        for value in self._types[key]:
            if (element := element_in(value)) is None:
                raise UnsupportedError(f"the result of {schema.name} is no tensor of a known type")
            results.append(Ref(element, None if value.shape is None else dims_of(value.shape)))
        if (
            not results[0].is_static
            and (dims := _evident_dims(schema.name, inputs, attrs)) is not None
        ):
            results[0].dims = merged(dims, results[0].dims or dims) or dims
        if schema.name == "Range" and all(ref and ref.tensor for ref in inputs):
            results[0].dims = (range_length(*(ref.value for ref in inputs if ref)),)
        if schema.name == "Reshape" and (x := inputs[0]) and x.is_static and results[0].is_static:
            old, new = x.static, results[0].static
            require_fit(math.prod(old) == math.prod(new), f"shape {old} cannot become {new}")
        return results


def _evident_dims(op: str, inputs: list[Ref | None], attrs: Mapping[str, AttrValue]) -> Dims | None:
    """What inference misses where a shape, or the bounds of a slice, are only partly known."""
    if not inputs or (x := inputs[0]) is None or (last := inputs[-1]) is None:
        return None
    if op == "Slice" and len(inputs) > 3 and inputs[3] and inputs[3].tensor and x.dims:
        cut = {axis % x.rank for axis in inputs[3].ints}
        return tuple(OPEN if axis in cut else dim for axis, dim in enumerate(x.dims))
    if op == "Transpose" and x.dims is None and isinstance(perm := attrs.get("perm"), Sequence):
        return (OPEN,) * len(perm)
    if op == "Flatten":
        return OPEN, OPEN
    if op in ("Pad", "Slice", "Tile") and x.dims is not None:
        return (OPEN,) * x.rank
    if op not in ("Reshape", "Expand", "ConstantOfShape") or last.tensor is not None:
        return None
    if not last.is_static or last.rank != 1 or last.size(0) > limits.MAX_RANK:
        return None
    items: Dims = (OPEN,) * last.size(0) if last.items is None else tuple(last.items)
    if op == "Expand":
        return None if x.dims is None else broadcast(x.dims, items)
    may_be_zero = op != "Reshape" or attrs.get("allowzero")
    return tuple(
        d if isinstance(d, Open) or d > 0 or (d == 0 and may_be_zero) else OPEN for d in items
    )
