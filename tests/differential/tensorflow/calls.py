"""One call of a TensorFlow op, drawn from its definition.

The definition gives the dtypes, the flags and the choices of text. A recipe adds what it cannot say:
shapes that must fit, and attributes that depend on them. An op without one is drawn as element-wise.
"""

import inspect
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from differential.draws import is_float
from differential.verdicts import Invalid, magnitude
from sdgraph.frameworks.tensorflow.ops import OPS

RECIPES = {}
_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = [*_INTEGERS, "bool", "bfloat16", "float16", "float32", "float64"]
_USUAL = ["float32"] * 5 + ["int32", "int64", "float16"] * 2


def recipe(names):
    """A recipe gets the Call, and gives the inputs. Arrays are data; lists and numbers are settings."""

    def register(function):
        RECIPES.update(dict.fromkeys(names.split(), function))
        return function

    return register


class Several(list):
    """The tensors of an input that is a list."""


class Setting(NamedTuple):
    """An array that is a setting, where a list cannot have its shape."""

    array: np.ndarray


class Image(NamedTuple):
    """Data of which these dims are never declared open."""

    array: np.ndarray
    fixed_axes: tuple


class Call:
    def __init__(self, name, draw):
        self.name, self.draw, self.op = name, draw, OPS[name]
        # The size of the terms that a result is summed from, and the dtype that they are summed in.
        self.scale, self.precision = 0.0, None
        self.attrs = {}
        for attr in self.op.attrs.values():
            if attr.type == "type":
                choices = [dtype for dtype in DTYPES + _USUAL if dtype in (attr.allowed or DTYPES)]
                self.attrs[attr.name] = draw.choice(choices)
            elif attr.type == "bool":
                self.attrs[attr.name] = draw.chance()
            elif attr.type == "string" and attr.allowed:
                self.attrs[attr.name] = draw.choice(attr.allowed)
        self.inputs = RECIPES.get(name, _element_wise)(self)

    def dtype(self, place=0):
        arg = self.op.inputs[place]
        return np.dtype(arg.type or self.attrs[arg.type_attr])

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

    def add_to(self, feeder):
        """Add the op to the current graph, and give its outputs."""
        function = getattr(tf.raw_ops, self.name)
        keywords = list(inspect.signature(function.__wrapped__).parameters)
        attrs = {
            name: feeder.dtype(value) for name, value in self.attrs.items() if name in keywords
        }
        try:
            for place, value in enumerate(self.inputs):
                tensors = [self._tensor(feeder, place, each) for each in _each(value)]
                attrs[keywords[place]] = tensors if isinstance(value, Several) else tensors[0]
            return tf.nest.flatten(function(**attrs))
        except (OverflowError, TypeError, ValueError) as error:
            raise Invalid(str(error)[:100]) from None

    def _tensor(self, feeder, place, value):
        if isinstance(value, np.ndarray):
            return feeder.data(value)
        if isinstance(value, Image):
            return feeder.data(*value)
        value = value.array if isinstance(value, Setting) else value
        return feeder.setting(np.array(value, self.dtype(place)))


def _each(value):
    return value if isinstance(value, Several) else [value]


def _element_wise(call):
    shape = call.draw.shape()
    if len(call.op.inputs) == 1:
        return [call.data(shape)]
    return [call.data(call.draw.broadcastable(shape), n) for n in range(len(call.op.inputs))]


class Feeder:
    """Makes the tensors that carry values into the current graph, and collects the feeds.

    If it `widens`, floats of 16 bits become float32.
    """

    def __init__(self, draw, widens=False):
        self.draw, self.feeds, self._widens = draw, {}, widens
        # Some graphs are all constants, to try the folding.
        self._is_constant = draw.chance(0.1)

    def dtype(self, value):
        return "float32" if self._widens and value in ("float16", "bfloat16") else value

    def data(self, array, fixed_axes=()):
        if fixed_axes:
            shape = list(self.draw.declared(array.shape))
            for axis in fixed_axes:
                shape[axis] = array.shape[axis]
            return self._tensor(array, 0.1, shape)
        if array.ndim > 2 and self.draw.chance(0.2):
            # The translator moves work across transposes.
            order = self.draw.permutation(array.ndim)
            return tf.transpose(self.data(array.transpose(np.argsort(order))), order)
        return self._tensor(array, 0.1, self.draw.declared(array.shape, open_rank=True))

    def setting(self, array):
        return self._tensor(array, 0.65, array.shape)

    def _tensor(self, array, chance_of_constant, shape):
        if is_float(array.dtype):
            array = array.astype(self.dtype(array.dtype.name))
        if self._is_constant or self.draw.chance(chance_of_constant):
            return tf.constant(array)
        placeholder = tf.compat.v1.placeholder(array.dtype, shape)
        self.feeds[placeholder.name] = array
        return placeholder
