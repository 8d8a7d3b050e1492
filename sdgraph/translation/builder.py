"""The builder, with which a rule adds ONNX nodes. See rules.py for how a rule is registered.

Each ONNX op is a method. It takes the inputs in order and the attributes as keywords, adds one node
at opset 18, and returns the node's first output as a `Ref`:

    y = b.Mul(x, 0.5)                 # a number takes the dtype of x
    y = b.Unsqueeze(y, [0])           # a list becomes an int64 vector
    y = b.Clip(y, None, 6)            # None leaves out an input, or an attribute
    y = b.Softmax(y, axis=-1)
    values, indices = b.add("TopK", [y, [3]], {}, count=2)

The methods in lower case, such as `const`, `cast`, `dim` and `reshape`, are short for common
patterns. Larger ones are in vocabulary/, and loops and conditionals in control.py.

A rule can write the plainest form of its op, because `add` does the rest for each node:

- It simplifies the node, for example by cancelling two transposes (rewrites.py).
- It computes in a wider dtype, if onnxruntime has no kernel for the given one.
- It infers the dtype and the dims of each output, and raises Conflict if the node is invalid.
- It folds constants, and arithmetic on shapes (folding.py).
- It replaces an op that onnxruntime gets wrong (kernel_fixes/) or that the target lacks
  (compositions/).
"""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain

import numpy as np
from onnx.defs import OpSchema

from sdgraph.core import limits
from sdgraph.core.elements import ELEMENTS, element_of
from sdgraph.core.errors import UnsupportedError
from sdgraph.core.tensors import ArrayTensor, Tensor
from sdgraph.core.value import Value, element_in
from sdgraph.ops.dims import OPEN, dims_of, merged, require_fit
from sdgraph.ops.onnx_types import MAX_SHAPE_ITEMS, output_types, schema_of, type_code
from sdgraph.ops.runtime_types import computing_type
from sdgraph.translation.folding import (
    RESHAPES,
    decodes_weight,
    fold_constants,
    fold_shape_items,
    mark_sizes,
    range_length,
)
from sdgraph.translation.operands import AddNode, Data, DType, OnnxAttr, Operand
from sdgraph.translation.partial_shapes import partly_known_dims
from sdgraph.translation.refs import Body, Guard, Ref, Step, require_real
from sdgraph.translation.rewrites import rewrite
from sdgraph.translation.rules import Rules

OPSET = 18
INT64, BOOL = ELEMENTS["int64"], ELEMENTS["bool"]


def constant(tensor: Tensor, name: str = "") -> Ref:
    """Return a Ref for a tensor, without reading it."""
    return Ref(tensor.element, tensor.shape, tensor, name=name)


class Builder:
    """Adds the ONNX nodes of one translation. Only those that the outputs need are kept."""

    def __init__(
        self, is_portable: bool, most_steps: int, compositions: Rules, keeps_encoded: bool = False
    ) -> None:
        # Whether the graph is for ONNX runtimes, rather than on its way to another dialect.
        self.is_portable = is_portable
        # Whether weights stay integers or float16, for a target that decodes them when it runs.
        self._keeps_encoded = keeps_encoded
        # Rules that replace an op by others, because a target lacks it or a runtime gets it wrong.
        self._compositions, self._composes = compositions, True
        self.opset = self.opset_needed = OPSET
        # The lowering sets these for the source node that is being translated.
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
        """Record a warning about the source node that is being translated."""
        self.warnings.setdefault(message, []).append(self.node_name)

    def count_step(self) -> None:
        """Count one more node, and refuse the graph if that passes the limit.

        Calls and nested loops are inlined, so a small graph could otherwise grow without end.
        """
        self._steps_left -= 1
        if self._steps_left < 0:
            limits.enforce(
                "the number of nodes, with calls unfolded,", self.most_steps + 1, self.most_steps
            )

    def const(self, value: Data, dtype: DType | None = None) -> Ref:
        """Return a constant. Without `dtype`, it has the dtype that numpy gives the value."""
        element = dtype.element if isinstance(dtype, Ref) else element_of(dtype) if dtype else None
        with np.errstate(all="ignore"):
            return constant(
                ArrayTensor(
                    np.asarray(value).astype(element.dtype) if element else np.asarray(value)
                )
            )

    def ints(self, values: Iterable[int]) -> Ref:
        """Return a constant vector of int64."""
        if isinstance(values, range):
            limits.enforce_expansion(0, 8 * len(values))
        return self.const(np.array(list(values), np.int64))

    def cast(self, x: Ref, dtype: DType) -> Ref:
        """Return `x` in the dtype. It adds no node if `x` has that dtype already."""
        element = dtype.element if isinstance(dtype, Ref) else element_of(dtype)
        return x if x.element is element else self.Cast(x, to=type_code(element))

    def as_indices(self, x: Ref) -> Ref:
        """Return `x` flattened to a vector of int64."""
        return self.cast(x if x.dims is not None and x.rank == 1 else self.Reshape(x, [-1]), INT64)

    def dim(self, x: Ref, axis: int) -> Ref:
        """Return the size of one axis, as an int64 vector with one entry."""
        return self.Gather(self.Shape(x), [axis])

    def vector(self, parts: Iterable[int | Ref]) -> Ref:
        """Join numbers and the entries of Refs into one vector of int64."""
        listed = list(parts)
        numbers = [part for part in listed if not isinstance(part, Ref)]
        if len(numbers) == len(listed):
            return self.const(numbers, INT64)
        return self.Concat(
            *(self.as_indices(p) if isinstance(p, Ref) else [p] for p in listed), axis=0
        )

    def entries(self, vector: Ref) -> Sequence[int | Ref]:
        """Split a vector of integers: an int for a known entry, else a vector with one entry."""
        if vector.tensor is not None:
            return vector.ints
        joined = vector.made_by("Concat")
        if joined and all(part and (part.tensor or part.dims == (1,)) for part in joined.inputs):
            return [n for part in joined.inputs if part for n in self.entries(part)]
        vector = self.as_indices(vector)
        limits.enforce("the length of a shape", vector.size(0), MAX_SHAPE_ITEMS)
        if vector.dims == (1,):
            return vector.ints if vector.tensor else [vector]
        items = (self.Gather(vector, [index]) for index in range(vector.size(0)))
        return [item.ints[0] if item.tensor else item for item in items]

    def fill(
        self, shape: Ref | Sequence[int], value: Ref | Data, dtype: DType | None = None
    ) -> Ref:
        """Return a tensor of the shape, filled with the value. `dtype` is ignored for a Ref."""
        return self.Expand(value if isinstance(value, Ref) else self.const(value, dtype), shape)

    def count_to(self, end: Ref) -> Ref:
        """Return the int64 vector 0, 1, ..., end - 1."""
        return self.Range(0, self.reshape(self.cast(end, INT64), []), 1)

    def reshape(self, x: Ref, dims: Sequence[int | Ref]) -> Ref:
        """Reshape as numpy does: 0 is a size, and -1 is what is left over."""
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
        attrs: Mapping[str, OnnxAttr],
        count: int = 1,
        opset: int = 0,
    ) -> list[Ref]:
        """Add a node with `count` outputs, and return them.

        `opset` is for an op that needs a later opset than the builder's. The graph then gets that
        opset.
        """
        self.count_step()
        schema = schema_of(op, "", opset or self.opset)
        if schema is None:
            raise UnsupportedError(f"ONNX has no {op} at opset {opset or self.opset}")
        type_params = [formal.type_str for formal in schema.inputs]
        type_params += type_params[-1:] * (len(given) - len(type_params))
        inputs = self._as_refs(given, type_params)
        if any(ref and ref.is_list for ref in inputs):
            raise UnsupportedError("it treats a list of tensors as a tensor")
        require_real(inputs)
        self.opset_needed = max(self.opset_needed, opset)
        attrs = {
            k: ArrayTensor(v) if isinstance(v, np.ndarray) else v
            for k, v in attrs.items()
            if v is not None
        }
        if count == 1 and (result := rewrite(self, op, inputs, attrs)):
            return [result]
        if (
            self.is_portable
            and op != "Cast"
            and not opset
            and not (op in (*RESHAPES, "Transpose") and inputs[0] and inputs[0].tensor)
            and (widened := self._add_widened(schema, inputs, type_params, attrs, count))
        ):
            return widened
        step = self.step(op, inputs, self._infer_outputs(schema, inputs, attrs, count), attrs)
        if self.is_portable and all(r.is_static and 0 in r.shape for r in step.outputs):
            # Runtimes often fail on empty tensors, so an empty result becomes a constant.
            return [self.const(np.empty(r.static), r) for r in step.outputs]
        is_kept = self._keeps_encoded and decodes_weight(step)
        if not is_kept and (constants := fold_constants(step, schema, not self.is_portable)):
            return constants
        fold_shape_items(step)
        mark_sizes(step)
        if op in self._compositions and self._composes and step.outputs[0].step:
            return self._apply_composition(step)
        return list(step.outputs)

    @contextmanager
    def without_fixes(self) -> Iterator[None]:
        """Apply no compositions in this block, so that one can use the op that it replaces."""
        before, self._composes = self._composes, False
        try:
            yield
        finally:
            self._composes = before

    def unfixed(self, op: str, *inputs: Ref, **attrs: OnnxAttr) -> Ref:
        """Add one node without applying a composition to it, and return its first output."""
        with self.without_fixes():
            return self.add(op, inputs, attrs)[0]

    def _apply_composition(self, step: Step) -> list[Ref]:
        """Apply the composition for the step's op, and keep what is known of the outputs' dims."""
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
        attrs: Mapping[str, OnnxAttr | Body],
    ) -> Step:
        """Add a node exactly as given, without inference or folding. The caller makes the outputs."""
        bodies = (value for value in attrs.values() if isinstance(value, Body))
        require_real(chain(inputs, *(body.results for body in bodies)))
        step = Step(op, inputs, outputs, dict(attrs), self.node_name, self.node_op, self.guard)
        for output in outputs:
            output.step = step
        return step

    def _as_refs(self, given: Sequence[Operand], type_params: list[str]) -> list[Ref | None]:
        """Convert operands to Refs, and drop the omitted inputs at the end."""
        bound = {
            param: item
            for param, item in zip(type_params, given, strict=False)
            if isinstance(item, Ref)
        }
        padded = zip(given, type_params + [""] * len(given), strict=False)
        refs = [self._as_ref(item, bound.get(param, given[0])) for item, param in padded]
        while refs and refs[-1] is None:
            refs.pop()
        return refs

    def _as_ref(self, item: Operand, neighbour: Operand) -> Ref | None:
        if item is None or isinstance(item, Ref):
            return item
        if isinstance(item, list | tuple | range):
            return self.ints(item)
        if isinstance(neighbour, Ref) and not isinstance(item, np.ndarray | np.generic):
            return self.const(item, neighbour)
        return self.const(item)

    def _add_widened(
        self,
        schema: OpSchema,
        inputs: list[Ref | None],
        type_params: list[str],
        attrs: Mapping[str, OnnxAttr],
        count: int,
    ) -> list[Ref] | None:
        """Add the node in a dtype that runtimes have a kernel for. Return None if its own is one."""
        for param, ref in zip(type_params, inputs, strict=False):
            wider = ref and computing_type(schema.name, param, ref.element, self.opset)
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
                self.cast(r, wider) if r and t == param else r
                for t, r in zip(type_params, inputs, strict=False)
            ]
            results = self.add(schema.name, cast, attrs, count)
            result_params = [formal.type_str for formal in schema.outputs]
            result_params += result_params[-1:] * count
            return [
                self.cast(r, ref) if t == param else r
                for t, r in zip(result_params, results, strict=False)
            ]
        return None

    def _infer_outputs(
        self, schema: OpSchema, inputs: list[Ref | None], attrs: Mapping[str, OnnxAttr], count: int
    ) -> list[Ref]:
        """Return new Refs for the node's outputs, with their inferred dtypes and dims."""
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
            and (dims := partly_known_dims(schema.name, inputs, attrs)) is not None
        ):
            results[0].dims = merged(dims, results[0].dims or dims) or dims
        if schema.name == "Einsum" and not all(ref and ref.is_static for ref in inputs):
            # ONNX's inference misses that a dim of 1 may broadcast against an open one.
            results[0].dims = results[0].dims and tuple(
                OPEN if d == 1 else d for d in results[0].dims
            )
        if schema.name == "Range" and all(ref and ref.tensor for ref in inputs):
            results[0].dims = (range_length(*(ref.value for ref in inputs if ref)),)
        if schema.name == "Reshape" and (x := inputs[0]) and x.is_static and results[0].is_static:
            old, new = x.static, results[0].static
            require_fit(math.prod(old) == math.prod(new), f"shape {old} cannot become {new}")
        return results
