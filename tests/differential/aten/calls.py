"""One drawn call of an op: its arguments, its graph, and what torch gives.

A recipe returns arguments by position or by name, and may serve many overloads: what a schema lacks is
dropped, a tensor for a Scalar becomes a number, and flags and dtypes that it leaves out are drawn.
"""

import math
import operator
import warnings
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import torch
from torch.utils._pytree import tree_leaves

import sdgraph
from differential.draws import is_float
from differential.verdicts import Invalid, Wrong, magnitude
from sdgraph.core.content import Content
from sdgraph.core.node import NodeRecord, node_from, record_of
from sdgraph.frameworks.torch.aten.aliasing import Sharing, sharing_of
from sdgraph.frameworks.torch.aten.arguments import Read, completed, with_arguments
from sdgraph.frameworks.torch.aten.schemas import schema_named
from sdgraph.frameworks.torch.to_onnx.table import twin_of

FLOATS = ("float32",) * 4 + ("float64", "float16", "bfloat16")
INTEGERS = ("int64", "int64", "int32", "int16", "int8", "uint8")
ALL = (*FLOATS, *INTEGERS, "bool")
RECIPES = {}
_MODULES = {"_operator": operator, "math": math, "torch": torch}


def recipe(names, dtypes=ALL):
    def register(function):
        RECIPES.update(dict.fromkeys(names.split(), (function, dtypes)))
        return function

    return register


@dataclass(eq=False)
class Data:
    """A tensor among the arguments. A complex one goes in as pairs."""

    array: np.ndarray
    is_constant: bool = False


def to_torch(array):
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(np.array(array).view("i2")).view(torch.bfloat16)
    return torch.from_numpy(np.array(array))


def to_numpy(result):
    if not isinstance(result, torch.Tensor):
        return np.asarray(result)
    result = torch.view_as_real(result.resolve_conj()) if result.is_complex() else result
    if result.dtype == torch.bfloat16:
        return result.detach().float().numpy().astype(ml_dtypes.bfloat16)
    return np.array(result.detach().numpy())


def _storages(values):
    tensors = (x for x in tree_leaves(list(values)) if isinstance(x, torch.Tensor) and x.numel())
    return {x.untyped_storage().data_ptr() for x in tensors}


class Call:
    def __init__(self, op, draw):
        self.op, self.draw, self.schema = op, draw, schema_named(op)
        self.name = twin_of(op).partition(".")[0]
        function, dtypes = (
            RECIPES.get(twin_of(op)) or RECIPES.get(self.name) or RECIPES["elementwise"]
        )
        self.dtype = draw.choice(dtypes)
        # The size of terms that may cancel, and the dtype whose rounding counts.
        self.scale, self.precision = 0.0, None
        # How many results sdgraph gives, and what is compared of them.
        self.count, self.compared, self.may_be_empty = None, list, True
        self.feeds, self._nodes, self._tensors, self._values = {}, [], {}, {}
        given = function(self)
        given = dict(enumerate(given)) if isinstance(given, list) else given
        self.arguments = {}
        for position, (name, each) in enumerate(self.schema.parameters.items()):
            key = name if name in given or each.is_keyword else position
            if key in given:
                self.arguments[name] = self._fitted(each, given[key])
            elif each.type == "bool" and name != "pin_memory":
                self.arguments[name] = draw.chance()
            elif each.type == "ScalarType" and (each.is_required or draw.chance(0.3)):
                self.arguments[name] = draw.choice(dtypes)
            elif each.is_required:
                self.arguments[name] = {"Device": "cpu"}.get(each.type)

    def _fitted(self, parameter, value):
        if parameter.type == "Scalar" and isinstance(value, Data):
            number = value.array.flat[0] if value.array.size else np.int8(2)
            return float(number) if is_float(number.dtype) else number.item()
        if parameter.is_list and isinstance(value, int):
            return (value,)
        if isinstance(value, list | tuple) and not parameter.is_list:
            return value[0] if value else 0
        return tuple(value) if isinstance(value, list) else value

    def data(self, shape, dtype=None, **options):
        return Data(self.draw.array(tuple(shape), _dtype(dtype or self.dtype), **options))

    def terms(self, shape, dtype=None):
        """Finite values that will be summed or multiplied."""
        dtype = _dtype(dtype or self.dtype)
        data = self.data(shape, dtype, huge=False, nan=False, inf=False)
        if is_float(dtype):
            data.array = np.asarray(np.clip(data.array, -12, 12)).astype(dtype)
            self.scale = max(self.scale, 4 * max(1, magnitude(data.array)) ** 2)
        return data

    def indices(self, shape, size, negative=False, dtype="int64"):
        if not size and math.prod(shape):
            raise Invalid("there is nothing to index")
        return Data(self.draw.random.integers(-size * negative, max(size, 1), shape).astype(dtype))

    def judged(self):
        """Torch's results, as arrays."""

        def converted(each, value):
            if isinstance(value, tuple):
                return [converted(each, item) for item in value]
            if each.type == "ScalarType" and value:
                return getattr(torch, value)
            return to_torch(value.array) if isinstance(value, Data) else value

        given = {k: converted(self.schema.parameters[k], v) for k, v in self.arguments.items()}
        domain, _, op = self.op.rpartition(":")
        name, _, overload = op.partition(".")
        try:
            with warnings.catch_warnings(), torch.no_grad():
                warnings.simplefilter("ignore")
                if domain:
                    found = getattr(_MODULES[domain], op)(*given.values())
                else:
                    found = getattr(getattr(torch.ops.aten, name), overload or "default")(**given)
        except (
            RuntimeError,
            IndexError,
            ValueError,
            TypeError,
            ArithmeticError,
            AssertionError,
        ) as error:
            raise Invalid(str(error)[:100]) from None
        found = list(found) if isinstance(found, list | tuple) else [found] * (found is not None)
        self.shares_memory = bool(_storages(found) & _storages(given.values()))
        self._is_complex = [isinstance(y, torch.Tensor) and y.is_complex() for y in found]
        if (not found and self.schema.results) or not (self.may_be_empty or found[0].numel()):
            raise Invalid("it gives nothing")
        return list(map(to_numpy, found)) or [np.ones(1, "float32")]

    def _node(self, op, arguments, outputs):
        domain, _, op = op.rpartition(":")
        record = NodeRecord(f"node{len(self._nodes)}", op, (), tuple(outputs), domain=domain)
        self._nodes.append(node_from(with_arguments(record, arguments)))
        return [Read(name) for name in outputs]

    def _read(self, data):
        name, array = f"x{len(self._values) + len(self._tensors)}", data.array
        if array.dtype.kind == "c":
            pairs = self._read(Data(np.stack([array.real, array.imag], -1)))
            return self._node("view_as_complex", {"self": pairs}, [f"{name}_complex"])[0]
        if data.is_constant or self.draw.chance(0.2):
            self._tensors[name] = array
        else:
            self.feeds[name] = array
            self._values[name] = sdgraph.Value(array.dtype, self.draw.declared(array.shape))
        return Read(name)

    def _placed(self, each, value, share):
        """Turn tensors into values of the graph, and some numbers into computed ones."""
        if isinstance(value, tuple):
            return tuple(self._placed(each, item, share) for item in value)
        if isinstance(value, Data):
            return self._read(value)
        is_number = each.type in ("Scalar", "SymInt", "Tensor") and isinstance(value, int | float)
        if is_number and (value != -1 or each.type != "SymInt") and self.draw.chance(share):
            number = self._read(Data(np.asarray(value)))
            return self._node("item", {"self": number}, [f"{number.name}_number"])[0]
        return value

    def graph(self, count):
        share = 0.7 if ":" in self.op else self.draw.choice([0, 0, 0, 0.5])
        parameters = self.schema.parameters
        arguments = {k: self._placed(parameters[k], v, share) for k, v in self.arguments.items()}
        results = self._node(self.op, arguments, [f"y{n}" for n in range(len(self._is_complex))])
        node = record_of(self._nodes[-1])
        is_written = any(each.is_written for each in parameters.values())
        sharing = sharing_of(
            Content(), node, self.schema, completed(self.op, self.schema, arguments)
        )
        if self.shares_memory and not is_written and sharing is Sharing.COPY:
            raise Wrong(
                "torch's result shares memory with an argument, which sdgraph does not know"
            )
        outputs = [
            self._node("view_as_real", {"self": y}, [f"{y.name}_pairs"])[0] if is_complex else y
            for y, is_complex in zip(results, self._is_complex, strict=True)
        ] or self._node("ones", {"size": (1,)}, ["y"])
        return sdgraph.Graph(
            nodes=self._nodes,
            tensors=self._tensors,
            inputs=list(self.feeds),
            outputs=[y.name for y in outputs][: self.count or count],
            values=self._values,
            dialect="aten",
        )


def _dtype(name):
    return np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)
