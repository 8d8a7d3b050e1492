"""Drawing a model of one op.

A recipe is registered with the dtypes that it is drawn for, where "q" in front means quantised. It gets
a `Call`, makes the op's inputs and results with that, and passes them to `c.op`.
"""

import numpy as np
from support.tflite_files import Model

RECIPES = {}
BYTES = "qint8 quint8"
QUANTIZED = f"{BYTES} qint16"
ANY = f"float32 float32 int32 int64 int16 int8 uint8 bool {QUANTIZED}"
ACTIVATIONS = ["NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1"]


def recipe(ops, dtypes="float32"):
    def register(function):
        RECIPES.update(dict.fromkeys(ops.split(), (function, dtypes.split())))
        return function

    return register


class Call:
    """The model that is being drawn, its feeds, and how near its results must be."""

    def __init__(self, rule, draw):
        self.rule, self.draw, self.model = rule, draw, Model()
        self.g = self.model.main
        make, dtypes = RECIPES[rule]
        chosen = draw.choice(dtypes)
        self.is_quantized, self.dtype = chosen.startswith("q"), chosen.removeprefix("q")
        self.is_float = self.dtype.startswith("float")
        # Each input's name, with a function that draws its values. They are drawn for each call.
        self.feeders, self.count = {}, 1
        # The size of terms that can cancel; and how many steps a quantised result may be off.
        self.scale, self.steps = 0.0, 1
        # Takes a call's outputs, and clears what LiteRT leaves unset.
        self.defined = lambda outputs: outputs
        make(self)

    def scales(self, reach=4.0, dtype=None):
        """A scale and a zero point that cover about ±reach, or nothing if the call is not quantised."""
        if not self.is_quantized:
            return {}
        dtype, draw = dtype or self.dtype, self.draw
        info = np.iinfo(dtype)
        zero = (
            0
            if info.bits > 8
            else draw.choice([info.min, draw.int(info.min, info.max), info.min + 128])
        )
        return {
            "scale": np.float32(reach * 2 ** draw.random.uniform(0, 2) / 2**info.bits),
            "zero": zero,
        }

    def fed(self, values, is_open=True, **fields):
        """An input. `values` is an array, or a function that draws one."""
        first = np.asarray(values() if callable(values) else values)
        shape = self.draw.declared(first.shape) if is_open else first.shape
        index = self.g.input(first.dtype.name, shape, **fields)
        self.g.tensors[index]["shape"] = first.shape
        self.feeders[self.g.tensors[index]["name"]] = values if callable(values) else lambda: first
        return index

    def numbers(self, shape, dtype=None, **limits):
        dtype = dtype or self.dtype
        if self.is_quantized and dtype == self.dtype:
            info = np.iinfo(dtype)
            return np.asarray(self.draw.random.integers(info.min, info.max + 1, shape)).astype(
                dtype
            )
        return self.draw.array(shape, dtype, **limits)

    def data(self, shape, like=None, is_open=True, reach=4.0, **limits):
        """An input with awkward values. `like` is a tensor whose quantisation it gets."""
        fields = self.scales(reach) if like is None else self._quantization_of(like)
        return self.fed(lambda: self.numbers(shape, **limits), is_open, **fields)

    def terms(self, shape, **options):
        """An input whose numbers will be summed, and so are neither huge nor special."""
        self.draw.kind = "plain" if self.draw.kind in ("far", "huge") else self.draw.kind
        self.scale = max(self.scale, 50)
        return self.data(shape, huge=False, nan=False, inf=False, **options)

    def plain(self, shape, size=1.0):
        return (self.draw.random.standard_normal(shape) * size).astype(np.float32)

    def given(self, values, dtype="int32", share=0.15):
        """A parameter. It is a constant, but now and then an input."""
        array = np.asarray(values, dtype)
        return self.fed(array, False) if self.draw.chance(share) else self.g.constant(array)

    def index_type(self):
        return self.draw.choice(["int32", "int64"])

    def _quantization_of(self, tensor):
        return {"quantization": self.g.tensors[tensor].get("quantization")}

    def scale_of(self, tensor):
        return self.g.tensors[tensor]["quantization"]["scale"]

    def like(self, tensor):
        """A result with the type and the quantisation of another tensor."""
        return self.g.tensor(self.g.tensors[tensor]["type"], **self._quantization_of(tensor))

    def result(self, dtype=None, reach=4.0, **fields):
        return self.g.tensor(dtype or self.dtype, **fields or ({} if dtype else self.scales(reach)))

    def op(self, inputs, outputs=None, fields=None, **options):
        """Add the op. By default its one result is like its first input."""
        outputs = [self.like(inputs[0])] if outputs is None else outputs
        self.g.op(self.rule.removeprefix("custom:"), inputs, outputs, fields, **options)
        self.g.output(*outputs)

    def symmetric(self, shape, axis=None, dtype="int8", size=1.0):
        """Integer weights, with one scale or one for each index along `axis`."""
        top = 7 if dtype == "int4" else np.iinfo(dtype).max
        values = self.draw.random.integers(-top, top + 1, shape)
        scales = size * self.draw.random.uniform(0.5, 2, 1 if axis is None else shape[axis]) / top
        return self.g.constant(
            values.astype(dtype), scale=scales.astype(np.float32), axis=axis or 0
        )
