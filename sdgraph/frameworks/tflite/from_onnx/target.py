"""The builder that the rules to TFLite write with.

LiteRT computes floats in float32, so a value of float16 or bfloat16 is carried in that. An int8 value
may have scales. Only the ops that move data keep them; every other op sees plain integers, unless
quantized.py gives it the scales.
"""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from sdgraph.core.content import Content
from sdgraph.core.elements import ELEMENTS, Element
from sdgraph.core.errors import naming
from sdgraph.core.quantization import Quantization
from sdgraph.core.tensors import ArrayTensor
from sdgraph.frameworks.tflite.from_onnx import kernels
from sdgraph.frameworks.tflite.from_onnx.assembly import assembled
from sdgraph.ops.dims import OPEN, Size, broadcast, static_shape
from sdgraph.translation.builder import BOOL, constant
from sdgraph.translation.layouts import keeps_element_order
from sdgraph.translation.operands import Data
from sdgraph.translation.refs import Ref, Step, derived, named_after, reshaped, transposed
from sdgraph.translation.rules import Failures, Rules, require
from sdgraph.translation.targets import Target

FLOAT32, INT8, INT32, UINT8 = (ELEMENTS[name] for name in ("float32", "int8", "int32", "uint8"))
_HALVES = ("float16", "bfloat16")
# A smaller constant is not worth a node that decodes it.
_LEAST_ENCODED = 4096
_MOVING = ("Flatten", "Gather", "Reshape", "Squeeze", "Transpose", "Unsqueeze")

# An input of a node. A number becomes a constant of the first input's dtype.
Input = Ref | float
# An entry of a shape: a size, or an int32 vector with one entry.
SizeEntry = int | Ref


def carried(element: Element) -> Element:
    """Return the dtype that stands for this one inside the graph."""
    return FLOAT32 if element.name in _HALVES else element


def scales_of(step: Step) -> Quantization | None:
    """Return the scales of a QuantizeLinear or DequantizeLinear, if a tensor of TFLite can have them."""
    x, scale, zero = step.input(0), step.input(1), step.inputs[2] if step.inputs[2:] else None
    integers = step.outputs[0] if step.op == "QuantizeLinear" else x
    if integers.element not in (INT8, UINT8) or step.attrs.get("block_size"):
        return None
    if scale.tensor is None or scale.element is not FLOAT32 or (zero and zero.tensor is None):
        return None
    if not ((scale.value >= np.finfo("float32").tiny) & np.isfinite(scale.value)).all():
        return None
    if scale.value.size > 1 and x.tensor is None:
        return None
    axis = step.attrs.get("axis", 1) % x.rank if scale.value.size > 1 else None
    return Quantization(scale.value.ravel(), zero.value.ravel() if zero else 0, axis)


class TFLite(Target):
    """Builds a graph of TFLite's ops. Rules get it as `t`."""

    title = "TFLite"
    channels_last_ops = (
        *("AveragePool", "Conv", "ConvTranspose", "DepthToSpace", "MaxPool", "Resize"),
        "SpaceToDepth",
    )

    def __init__(self, rules: Rules) -> None:
        super().__init__()
        self.rules = rules
        self.scales: dict[Ref, Quantization] = {}
        self._widened: dict[Ref, Ref] = {}

    def node(
        self,
        op: str,
        inputs: Sequence[Ref],
        element: Element,
        dims: Sequence[Size] | None,
        scales: Quantization | None = None,
        **attrs: Any,
    ) -> Ref:
        """Add a node with one output, exactly as given."""
        result = Ref(element, None if dims is None else tuple(dims))
        kernels.require_ranks(op, [len(ref.dims or ()) for ref in (*inputs, result)])
        is_empty = any(0 in (ref.dims or ()) for ref in (*inputs, result))
        require(not is_empty, "LiteRT's kernels do not all take empty tensors")
        if scales:
            self.scales[result] = scales
        return self.step(op, inputs, [result], attrs)[0]

    def op(
        self,
        op: str,
        *data: Input,
        before: Sequence[Ref] = (),
        after: Sequence[Ref] = (),
        dtype: Element | None = None,
        dims: Sequence[Size] | None = None,
        **attrs: Any,
    ) -> Ref:
        """Add a node on data of one dtype, which is widened if LiteRT has no kernel for it.

        `before` and `after` are its other inputs, such as axes. The result has the data's dtype
        and their broadcast dims, unless `dtype` or `dims` are given.
        """
        element = next(x.element for x in data if isinstance(x, Ref))
        wide = kernels.computing_type(op, element)
        refs = [self.plain(x, wide) if isinstance(x, Ref) else self.const(x, wide) for x in data]
        if dims is None and all(x.dims is not None for x in refs):
            dims = broadcast(*(x.shape for x in refs))
        result = self.node(op, [*before, *refs, *after], dtype or wide, dims, **attrs)
        return result if dtype else self.cast(result, element)

    def moved(self, op: str, x: Ref, *after: Ref, dims: Sequence[Size] | None, **attrs: Any) -> Ref:
        """Add a node that only moves the elements of `x`. Quantised data moves as integers."""
        if (integers := self.integers_of(x)) and self.scales[integers].axis is None:
            return self.decoded(self.moved(op, integers, *after, dims=dims, **attrs))
        if kernels.has_kernel(op, x.element):
            return self.node(op, [x, *after], x.element, dims, self.scales.get(x), **attrs)
        result = self.op(op, x, after=after, dims=dims or (), **attrs)
        result.dims = None if dims is None else tuple(dims)
        return result

    def integers_of(self, x: Ref) -> Ref | None:
        """Return the quantised value of which `x` has the real numbers, if there is one."""
        step = x.made_by("DEQUANTIZE")
        return step.input(0) if step and step.input(0) in self.scales else None

    def decoded(self, x: Ref) -> Ref:
        """Return the float32 numbers of a quantised value, or of a float16 constant."""
        return self.node("DEQUANTIZE", [x], FLOAT32, x.dims)

    def plain(self, x: Ref, element: Element) -> Ref:
        """Return `x` in the dtype, and without scales."""
        return self.cast(self.cast(x, INT32) if x in self.scales else x, element)

    @staticmethod
    def const(value: Data, element: Element = INT32) -> Ref:
        return constant(ArrayTensor(np.asarray(value).astype(element.dtype)))

    def cast(self, x: Ref, element: Element) -> Ref:
        if x.element is element:
            return x
        kernels.require_held(x.element)
        kernels.require_held(element)
        if x.tensor is not None and (x.tensor.size < _LEAST_ENCODED or x.element.bits > 8):
            return derived(element, x.static, lambda array: array.astype(element.dtype), x)
        if element is BOOL:
            return self.op("NOT_EQUAL", x, 0, dtype=BOOL)
        return self.node("CAST", [x], element, x.dims)

    def shape_of(self, x: Ref) -> Ref:
        """Return the dims of `x` as an int32 vector."""
        if x.is_static:
            return self.const(x.static)
        count = OPEN if x.dims is None else x.rank
        return self.node("SHAPE", [x], INT32, [count], out_type="INT32")

    def dim(self, x: Ref, axis: int) -> SizeEntry:
        size = x.shape[axis]
        return size if isinstance(size, int) else self.entry(self.shape_of(x), axis % x.rank)

    def entry(self, vector: Ref, place: int) -> SizeEntry:
        """Return one entry of a vector of sizes or bounds. A constant is clamped to int32."""
        if vector.tensor is not None:
            return max(-(2**31) + 1, min(2**31 - 1, vector.ints[place]))
        bounds = self.const([place]), self.const([place + 1]), self.const([1])
        item = (
            vector
            if vector.dims == (1,)
            else self.moved("STRIDED_SLICE", vector, *bounds, dims=[1])
        )
        return self.cast(item, INT32)

    def vector(self, entries: Sequence[SizeEntry]) -> Ref:
        if len(numbers := [n for n in entries if isinstance(n, int)]) == len(entries):
            return self.const(numbers)
        parts = [self.const([n]) if isinstance(n, int) else n for n in entries]
        return (
            self.op("CONCATENATION", *parts, dims=[len(parts)], axis=0) if parts[1:] else parts[0]
        )

    def weight_of(self, x: Ref) -> Ref | None:
        """Return the constant that `x` is, or that it is decoded from."""
        step = x.made_by("DEQUANTIZE")
        stored = step.input(0) if step else x
        return stored if stored.tensor is not None else None

    def _rearranged(self, x: Ref, weight: Ref, new: Ref, axis: int | None) -> Ref:
        """Return the weight `x` with its elements moved as in `new`, and its scales along `axis`."""
        named_after(new, weight)
        if scales := self.scales.get(weight):
            self.scales[new] = Quantization(scales.scale, scales.zero_point, axis)
        return new if weight is x else self.decoded(new)

    def _scaled_axis(self, x: Ref) -> int | None:
        return self.scales[x].axis if x in self.scales else None

    def reshape(self, x: Ref, dims: Sequence[Size], shape: Ref | None = None) -> Ref:
        """Reshape `x` to the dims. If more than one of them is open, `shape` must give them."""
        static = static_shape(tuple(dims))
        if static is not None and x.dims == static:
            return x
        if (weight := self.weight_of(x)) and static is not None:
            if (axis := self._scaled_axis(weight)) is None:
                return self._rearranged(x, weight, reshaped(weight, *static), None)
            for place, size in enumerate(static):
                is_same = np.prod(static[:place]) == np.prod(weight.static[:axis])
                if is_same and size == weight.size(axis):
                    return self._rearranged(x, weight, reshaped(weight, *static), place)
        if earlier := self.sole_producer(x, "EXPAND_DIMS", "RESHAPE", "SQUEEZE"):
            return self.reshape(earlier.input(0), dims, shape)
        sizes = [dim if isinstance(dim, int) else -1 for dim in dims]
        if not sizes:
            return self.moved("SQUEEZE", x, dims=())
        return self.moved(
            "RESHAPE", x, shape if shape and sizes.count(-1) > 1 else self.const(sizes), dims=dims
        )

    def reshape_like(self, x: Ref, axes: Sequence[int | None]) -> Ref:
        """Add, drop and move axes of size 1. `axes` has an axis of `x`, or None for a new one."""
        dims = [1 if axis is None else x.shape[axis] for axis in axes]
        if sum(not isinstance(dim, int) for dim in dims) < 2:
            return self.reshape(x, dims)
        sizes = [1 if axis is None else self.dim(x, axis) for axis in axes]
        return self.reshape(x, dims, self.vector(sizes))

    def expand_dims(self, x: Ref, axis: int) -> Ref:
        return self.reshape_like(x, [*range(axis), None, *range(axis, x.rank)])

    def squeeze(self, x: Ref, axis: int) -> Ref:
        return self.reshape_like(x, [each for each in range(x.rank) if each != axis])

    def transpose(self, x: Ref, perm: Sequence[int]) -> Ref:
        if list(perm) == sorted(perm):
            return x
        if weight := self.weight_of(x):
            axis = self._scaled_axis(weight)
            place = None if axis is None else list(perm).index(axis)
            return self._rearranged(x, weight, transposed(weight, *perm), place)
        if keeps_element_order(x.shape, perm):
            return self.reshape_like(x, perm)
        if earlier := self.sole_producer(x, "TRANSPOSE"):
            return self.transpose(earlier.input(0), [earlier.input(1).ints[axis] for axis in perm])
        return self.moved("TRANSPOSE", x, self.const(perm), dims=[x.shape[axis] for axis in perm])

    def zeros(self, count: int) -> Ref:
        return self.const(np.zeros(count), FLOAT32)

    def take_input(self, ref: Ref) -> Ref:
        kernels.require_held(ref.element)
        if scales := self._first_scales(ref):
            self.scales[ref] = scales
        return self.cast(ref, carried(ref.element))

    def _first_scales(self, x: Ref) -> Quantization | None:
        """Return the scales with which an input is dequantised, perhaps after it is moved."""
        while x.element in (INT8, UINT8):
            steps = [step for step in self.readers[x] if step and step.inputs[0] is x]
            for step in steps:
                if step.op == "DequantizeLinear":
                    return scales_of(step)
            if not steps or steps[0].op not in _MOVING:
                break
            x = steps[0].outputs[0]
        return None

    def operand(self, source: Ref) -> Ref:
        x = super().operand(source)
        if x.element.name not in _HALVES:
            return x
        if x.tensor is None:
            # Its node was refused, which must not look like a fault of this one.
            return Ref(FLOAT32, x.dims)
        if x.element.name == "float16" and x.tensor.size >= _LEAST_ENCODED:
            return self.decoded(x)
        if x not in self._widened:
            self._widened[x] = self.cast(x, FLOAT32)
        return self._widened[x]

    def adopt(self, source: Ref, result: Ref) -> Ref:
        name, result = result.name, super().adopt(source, result)
        if result.element is not source.element:
            result.name = name
        return result

    def assemble(
        self, inputs: list[Ref], outputs: dict[str, Ref], names: Collection[str], failures: Failures
    ) -> Content:
        for name, ref in outputs.items():
            self.source = Step("", [], [], {}, name)
            wanted = self.outputs[name].element
            with naming(f"output {name!r}"):
                kernels.require_held(wanted)
            if (weight := self.weight_of(ref)) and weight is not ref:
                # XNNPACK decodes weights once, and then cannot give one as an output.
                scales = self.scales.get(weight)
                ref = constant(scales.decoded(weight.constant)) if scales else weight
            outputs[name] = self.cast(ref, wanted)
        return assembled(inputs, outputs, names, self.scales, self.most_steps)
