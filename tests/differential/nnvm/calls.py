"""One call of an MXNet or nnvm.top op, drawn from its definition.

The definition gives the dtypes, the flags, the choices of text and plain floats. A recipe adds what it
cannot say: shapes that must fit, and attributes that depend on them. An op without one is drawn as
element-wise.
"""

import math
from typing import NamedTuple

import numpy as np

from differential.draws import is_float
from differential.verdicts import magnitude
from sdgraph.ops.definition import args_by_position

_USUAL = ["float32"] * 4 + ["int32", "int64"]
_FLOATS = [0, 0.125, 0.3, 0.5, 1, 2.5, -0.5]
_SCALARS = [0, 1, -1, 2, 3, -3, 7, 0.5, -0.5, 1.5, -2.5, 0.1]
# Around the limits of each integer type, and of the integers that a float holds.
_FAR_SCALARS = [127, 128, -129, 255, 256, 300, -300.5, 70000, 2**24 + 1, 2**31 - 1, 2**31, -(2**31)]
# Beyond 1e22 the frameworks' parser can be off in the last bit.
_FAR_SCALARS += [-3e9, 2**40 + 1, 2**53 + 2, 1e19, -1e22, math.inf, -math.inf]


class Recipes(dict):
    """A recipe gets the Call, sets the attributes that it must, and gives the inputs."""

    def op(self, names):
        def register(recipe):
            self.update(dict.fromkeys(names.split(), recipe))
            return recipe

        return register


class Weight(NamedTuple):
    """An input that is usually stored, and whose shape is always stated."""

    array: np.ndarray


class Call:
    def __init__(self, op, draw, dtypes, recipe, may_be_empty=False):
        self.op, self.name, self.draw, self.dtypes = op, op.name, draw, dtypes
        # Whether a dim may be 0, and a rank too.
        self.may_be_empty = may_be_empty
        # The size of the terms that a result is summed from, and the dtype that they are summed in.
        self.scale, self.precision = 0.0, None
        # Whether the op sums or multiplies many numbers, also where they do not cancel.
        self.accumulates = False
        self.output_count = 1
        # For MXNet: the version that the file states, and whether only MKLDNN's kernel can judge.
        self.version, self.needs_mkldnn = 10901, False
        # The attributes that the node states. Some are left out, to try their defaults.
        self.attrs = {}
        for attr in op.attrs.values():
            if (choices := self._choices(attr)) and (attr.is_required or draw.chance(0.7)):
                self.attrs[attr.name] = draw.choice(choices)
        self.ties = {tie: draw.choice([*dtypes, *_USUAL]) for tie in "TU"}
        self.inputs = (recipe or _element_wise)(self)

    def _choices(self, attr):
        kind = attr.type.removesuffix("?")
        if kind == "type":
            return [
                name for name in ("same", *self.dtypes) if name in (attr.allowed or self.dtypes)
            ]
        if kind == "float":
            low, high = attr.minimum, attr.maximum
            return [n for n in _FLOATS if (low is None or n >= low) and (high is None or n <= high)]
        return [False, True] if kind == "bool" else attr.allowed

    def __getitem__(self, name):
        """An attribute's value, or its default."""
        return self.op.with_defaults(self.attrs)[name]

    def set(self, **attrs):
        self.attrs.update(attrs)

    def offer(self, **attrs):
        """Set each of these attributes, or leave it to its default."""
        self.omit(*attrs)
        self.set(**{name: value for name, value in attrs.items() if self.draw.chance(0.75)})

    def omit(self, *names):
        for name in names:
            self.attrs.pop(name, None)

    def only_floats(self):
        """For an op that its framework has only for them."""
        self.ties["T"] = self.draw.choice(["float16", "float64", *["float32"] * 4])

    def dtype(self, place=0):
        args = [
            arg
            for arg, _ in args_by_position(
                self.op.inputs, self.op.with_defaults(self.attrs), place + 1
            )
        ]
        arg = (args or self.op.inputs)[-1]
        return np.dtype(arg.type or self.ties.get(arg.type_attr) or self[arg.type_attr])

    def size(self, most=5):
        return self.draw.size(int(not self.may_be_empty), most)

    def shape(self, lowest_rank=1, highest_rank=4):
        if self.may_be_empty and lowest_rank == 1 and self.draw.chance(0.15):
            return ()
        return self.draw.shape(lowest_rank, highest_rank, int(not self.may_be_empty))

    def axis(self, rank):
        return self.draw.axis(max(rank, 1))

    def broadcastable(self, shape):
        return self.draw.broadcastable(shape) or (() if self.may_be_empty else (1,))

    def scalar(self):
        is_far = self.draw.kind in ("far", "huge", "special") and self.draw.chance(0.6)
        return self.draw.choice(_FAR_SCALARS if is_far else _SCALARS)

    def data(self, shape, place=0, **awkward):
        """For the input at this place."""
        return self.draw.array(tuple(shape), self.dtype(place), **awkward)

    def terms(self, shape, place=0, **awkward):
        """Data that will be summed, so that its size bounds the error."""
        array = self.data(shape, place, huge=False, **awkward)
        self.scale = max(self.scale, magnitude(array))
        return array

    def factors(self, first, second, **awkward):
        """Two shapes of data whose products will be summed."""
        arrays = self.data(first, huge=False, **awkward), self.data(second, huge=False, **awkward)
        self.scale = magnitude(arrays[0]) * magnitude(arrays[1])
        return list(arrays)

    def plain(self, shape, place=0):
        """Ordinary numbers, as trained weights are."""
        return self.draw.random.standard_normal(shape).astype(self.dtype(place))

    def indices(self, shape, low, high, place=1):
        """Both bounds are included. Floats get fractions, which a cast cuts off."""
        dtype = self.dtype(place)
        whole = self.draw.random.integers(low * (dtype.kind in "if"), high + 1, shape)
        fractions = self.draw.choice([0, 0.75]) * np.sign(whole) if is_float(dtype) else 0
        return np.asarray(whole + fractions).astype(dtype)


def _element_wise(c):
    shape, count = c.shape(), len(c.op.inputs)
    if "scalar" in c.op.attrs:
        c.set(scalar=c.scalar())
    if c.name.startswith("broadcast_") or c.name.endswith("_symbol__"):
        return [c.data(c.broadcastable(shape), place) for place in range(count)]
    return [c.data(shape, place) for place in range(count)]
