"""One node while it is being drawn."""

import ml_dtypes
import numpy as np
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from differential.verdicts import Invalid

RECIPES = {}
_DTYPES = {
    f"tensor({name.lower()})": helper.tensor_dtype_to_np_dtype(TensorProto.DataType.Value(name))
    for name in "FLOAT DOUBLE FLOAT16 BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64".split()  # noqa: SIM905
} | {"tensor(bfloat16)": np.dtype(ml_dtypes.bfloat16)}
_FLOATS = [0.0, 0.01, 0.2, 0.5, 1.0, 1.5, 3.0, -0.5]
_INPUT_DTYPES = {"tensor(int64)": np.int64, "tensor(float)": np.float32}


def recipe(ops):
    def register(function):
        RECIPES.update(dict.fromkeys(ops.split(), function))
        return function

    return register


class Sketch:
    """Inputs and attributes go by the schema's names, so that one recipe serves every opset."""

    def __init__(self, schema, opset, draw, dtypes):
        self.schema, self.op, self.opset, self.draw = schema, schema.name, opset, draw
        self.attrs, self.output_count, self.scale = {}, schema.min_output, 0.0
        self._formals = {formal.name: formal for formal in (*schema.outputs, *schema.inputs)}
        self._inputs, self._ties, self._data, self._decided = {}, {}, [], set()
        self._wanted = dtypes

    def has(self, name):
        return name in self.schema.attributes or any(f.name == name for f in self.schema.inputs)

    def _formal(self, name):
        """An input may also be given by its place."""
        return self.schema.inputs[name] if isinstance(name, int) else self._formals[name]

    def dtype(self, name=0):
        """Of this input or output. It is drawn once for all that share its type."""
        tie = self._formal(name).type_str
        if tie not in self._ties:
            allowed = {c.type_param_str: c.allowed_type_strs for c in self.schema.type_constraints}
            choices = [_DTYPES[text] for text in allowed.get(tie, [tie]) if text in _DTYPES]
            # Indices and conditions have a type or two of their own, which no caller means to limit.
            is_data = any(dtype.kind == "f" for dtype in choices) or len(choices) > 2
            if self._wanted is not None and is_data:
                choices = [dtype for dtype in choices if dtype.name in self._wanted]
            if not choices:
                raise Invalid(f"{self.op} takes none of the dtypes")
            favourite = self.draw.choice(["float32"] * 4 + ["int64"] + [""] * 5)
            self._ties[tie] = self.draw.choice(
                [d for d in choices if d.name == favourite] or choices
            )
        return self._ties[tie]

    def tie(self, name, dtype):
        """Settle the dtype of this input, unless it is drawn already."""
        self._ties.setdefault(self._formal(name).type_str, np.dtype(dtype))

    def data(self, name, shape, **awkward):
        """Draw an input whose dims may be open. A variadic one gets one more."""
        return self.put(name, self.draw.array(tuple(shape), self.dtype(name), **awkward))

    def terms(self, name, shape):
        """Draw an input whose elements are summed."""
        return self.data(name, shape, huge=False)

    def plain(self, name, shape, low=-2, high=2):
        """Draw an input without awkward values."""
        return self.put(name, self.draw.random.uniform(low, high, tuple(shape)))

    def put(self, name, values):
        """Like `data`, for values that the recipe made."""
        array = np.array(values, self.dtype(name), order="C")
        self._inputs.setdefault(self._formal(name).name, []).append(array)
        self._data.append(array)
        return array

    def is_data(self, array):
        return any(array is other for other in self._data)

    def give(self, name, value):
        """Set what this opset has as an attribute or as an input. Returns whether it has either.

        None leaves it out.
        """
        self._decided.add(name)
        if value is None or not self.has(name):
            return False
        if name in self.schema.attributes:
            self.attrs[name] = value
        else:
            dtype = _INPUT_DTYPES.get(self._formal(name).type_str) or self.dtype(name)
            self._inputs[name] = [np.array(value, dtype)]
        return True

    def maybe(self, name, value, default=None, probability=0.6):
        """Give it or leave it out. Returns what then holds."""
        is_given = self.give(name, value if self.draw.chance(probability) else None)
        return value if is_given else default

    def axis(self, rank, default=None):
        """Draw the attribute `axis`. Returns it, counted from the front."""
        axis = self.draw.axis(rank)
        is_optional = default is not None and -rank <= default < rank
        return self.maybe("axis", axis, default, 0.8 if is_optional else 1) % rank

    def draw_other_attributes(self):
        """Floats that the recipe passed over, and flags: integers that default to 0 or 1."""
        for name, attribute in sorted(self.schema.attributes.items()):
            default = attribute.default_value
            if name in self._decided or not self.draw.chance(0.6):
                continue
            if default.type == AttributeProto.FLOAT:
                self.attrs[name] = self.draw.choice(_FLOATS)
            elif default.type == AttributeProto.INT and default.i in (0, 1):
                self.attrs[name] = self.draw.int(0, 1)

    def node(self):
        """The node, and its input arrays by name."""
        given = [a for formal in self.schema.inputs for a in self._inputs.get(formal.name, [None])]
        while given and given[-1] is None:
            given.pop()
        names = ["" if array is None else f"x{place}" for place, array in enumerate(given)]
        node = helper.make_node(self.op, names, [f"y{n}" for n in range(self.output_count)])
        for name, value in self.attrs.items():
            kind = int(self.schema.attributes[name].type)
            if kind == AttributeProto.TENSOR:
                value = numpy_helper.from_array(value)
            elif isinstance(value, np.ndarray | np.generic):
                value = value.tolist()
            if kind in (AttributeProto.FLOAT, AttributeProto.FLOATS):
                value = np.array(value, float).tolist()
            node.attribute.append(helper.make_attribute(name, value, attr_type=kind))
        return node, {name: array for name, array in zip(names, given, strict=True) if name}
