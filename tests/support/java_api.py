"""Graphs that Java builds through SameDiff's own API, written as Python expressions.

An expression reads as it would in Java: `nn.gelu(X(2, 3)).mul(0.5)`. Varargs are a list, an enum's
member is its name, `dict(...)` fills in a builder, and a lambda gets the last of Java's arguments.
Its own names are:

- `X`, `P`, `U`: a placeholder of this shape, with normal floats, positive ones, or ones inside (-1, 1).
- `B`, `N`: a placeholder of booleans, or of small int32.
- `W`, `WP`: a constant of floats, or of positive ones. `C`: a constant of these values.
- `flag()`, `one_of(...)`, `upto(n)`: drawn choices. `S` is a drawn shape, and `Q` one of rank 2 or more.
"""

from functools import partial
from itertools import count

import numpy as np

_NAMESPACES = ("sd", "math", "nn", "cnn", "rnn", "loss", "image", "linalg", "bitwise")
_CLASSES = {
    "Conditions": "org.nd4j.linalg.indexing.conditions.Conditions",
    "SDIndex": "org.nd4j.autodiff.samediff.SDIndex",
}
_DATA_TYPES = {"float32": "FLOAT", "int32": "INT", "int64": "LONG", "bool": "BOOL"}


class _Program:
    """The calls that are made, each in the list of the function that makes it."""

    def __init__(self):
        self._calls, self._numbers = [], count()

    def call(self, target, method, *arguments):
        given, number = list(map(self.spelled, arguments)), next(self._numbers)
        self._calls.append({"id": number, "on": target, "method": method, "with": given})
        return _Target(self, {"call": number})

    def of(self, function):
        outer, self._calls, number = self._calls, [], next(self._numbers)
        gives = self.spelled(function(_Target(self, {"call": number})))
        calls, self._calls = self._calls, outer
        return {"takes": number, "calls": calls, "gives": gives}

    def spelled(self, value):
        if isinstance(value, _Target):
            return value._spelling
        if isinstance(value, dict):
            return {"fields": {name: self.spelled(item) for name, item in value.items()}}
        if isinstance(value, list | tuple | range):
            return list(map(self.spelled, value))
        return self.of(value) if callable(value) else value


class _Target:
    """A namespace, a class, or the result of a call."""

    def __init__(self, program, spelling):
        self._program, self._spelling = program, spelling

    def __getitem__(self, index):
        return _Target(self._program, self._spelling | {"at": index})

    def __getattr__(self, method):
        return partial(self._program.call, self._spelling, method.rstrip("_"))


def calls_of(expression, draw):
    """The program for Calls.java, all the arrays that it names, and those of them that are fed."""
    program, arrays, feeds = _Program(), {}, {}
    names = {name: _Target(program, name) for name in _NAMESPACES}
    names |= {name: _Target(program, full) for name, full in _CLASSES.items()}

    def constant(values):
        array = np.array(values)
        array = array.astype({"f": "f4", "i": "i4"}.get(array.dtype.kind, array.dtype))
        arrays[name := f"w{len(arrays)}"] = array
        return names["sd"].constant(name, _Target(program, {"array": name}))

    def placeholder(array):
        feeds[name := f"x{len(arrays)}"] = arrays[name] = array
        return names["sd"].placeHolder(name, _DATA_TYPES[array.dtype.name], array.shape)

    def uniform(low, high, shape):
        return np.asarray(draw.random.uniform(low, high, shape), "f4")

    names |= {
        "X": lambda *shape: placeholder(np.asarray(draw.random.normal(0, 1.5, shape), "f4")),
        "P": lambda *shape: placeholder(uniform(0.2, 3, shape)),
        "U": lambda *shape: placeholder(uniform(-0.95, 0.95, shape)),
        "B": lambda *shape: placeholder(uniform(0, 1, shape) < 0.6),
        "N": lambda *shape: placeholder(draw.random.integers(0, 3, shape).astype("i4")),
        "W": lambda *shape: constant(uniform(-0.8, 0.8, shape)),
        "WP": lambda *shape: constant(uniform(0.3, 2, shape)),
        "C": constant,
        "flag": draw.chance,
        "one_of": lambda *items: draw.choice(items),
        "upto": lambda most: draw.int(1, most),
        "S": draw.ints(draw.int(1, 4), 2, 4),
        "Q": draw.ints(draw.int(2, 4), 2, 4),
    }
    return program.of(lambda _: eval(f"({expression})", names)), arrays, feeds
