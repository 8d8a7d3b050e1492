"""A model's variables while it is translated. Those that last become inputs and outputs."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import chain

import numpy as np

from sdgraph.core import limits
from sdgraph.core.content import Content
from sdgraph.core.errors import UnsupportedError, some_of
from sdgraph.core.names import UniqueNames
from sdgraph.core.node import NodeRecord
from sdgraph.core.tensors import ArrayTensor, Tensor
from sdgraph.core.value import Value, element_in
from sdgraph.frameworks.tflite.options import called_subgraphs
from sdgraph.frameworks.tflite.state import UNKNOWN, Access, State, Variable
from sdgraph.frameworks.tflite.to_onnx.quantized import scales_in
from sdgraph.ops.dims import merged
from sdgraph.translation.builder import Builder, constant
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import require


def initial_state(value: Value) -> Tensor:
    """Return what a variable tensor starts as. LiteRT uses the zero point only for int8."""
    if value.nbytes is None:
        raise UnsupportedError(f"its state is {value}, and needs a dtype and a shape in full")
    limits.enforce_expansion(0, value.nbytes)
    scales = scales_in(value)
    zero = scales.zero_point[0] if scales and value.dtype_name == "int8" else 0
    sizes = [dim for dim in value.shape or () if isinstance(dim, int)]
    return ArrayTensor(np.broadcast_to(np.asarray(zero).astype(value.dtype), sizes))


class Variables:
    """The value of each variable at the node that is being translated.

    `inputs` and `outputs` name the values for those that last, and `types` has their types.
    """

    def __init__(self, state: State, needed: Sequence[tuple[NodeRecord, Access]]) -> None:
        self._state = state
        main = state.subgraphs[state.main_key]
        calls = [(node, access) for node, access in needed if node.op != "CALL_ONCE" or node.domain]
        written = frozenset().union(*(access.written for _, access in calls))
        self.types = {v: self._tensor_type(v) for v in sorted(written) if v.is_tensor}
        for node, _ in needed:
            for key in called_subgraphs(node) if node.op == "CALL_ONCE" else ():
                found = self._resource_types(key)
                self.types |= {v: t for v, t in found.items() if v in written or UNKNOWN in written}

        names, taken = UniqueNames(), chain(main.declared, main.tensors, main.inputs, main.outputs)
        for name in dict.fromkeys(chain(taken, *main.nodes.all_columns().outputs)):
            names.claim(name)
        self.inputs = {
            v: v.name
            if v.is_tensor and v.scope == state.main_key
            else names.claim(v.name or "state")
            for v in self.types
        }
        self.outputs = {v: names.claim(f"{name}/next") for v, name in self.inputs.items()}
        # By the input's name. A resource gets its own when CALL_ONCE is translated.
        self.defaults = {
            self.inputs[v]: initial_state(t) for v, t in self.types.items() if v.is_tensor
        }
        self._given: Mapping[str, Ref] = {}
        self._values: dict[Variable, Ref] = {}
        self._handles: dict[Ref, Variable] = {}

    def _tensor_type(self, variable: Variable) -> Value:
        return self._state.subgraphs[variable.scope].type_of(variable.name)

    def _resource_types(self, key: str) -> dict[Variable, Value]:
        """Return the types that an initialising subgraph gives, with any dims that reads leave open."""
        types = {
            variable: self._state.subgraphs[key].type_of(node.inputs[1])
            for node, access in (self._state.nodes(key) if key in self._state.subgraphs else ())
            if node.op == "ASSIGN_VARIABLE" and len(node.inputs) == 2
            for variable in access.written
        }
        main: Content = self._state.subgraphs[self._state.main_key]
        for node, access in self._state.nodes(self._state.main_key):
            for variable in (
                access.used & types.keys() if node.op == "READ_VARIABLE" and node.outputs else ()
            ):
                shape = main.type_of(node.outputs[0]).shape
                if shape and None in shape:
                    types[variable] = Value(element_in(types[variable]), shape)
        return types

    def start(self, inputs: Iterable[Ref]) -> None:
        """Take the graph's inputs, among which are the variables that last."""
        self._given = {ref.name: ref for ref in inputs}
        self._values = {v: self._given[name] for v, name in self.inputs.items() if v.is_tensor}

    def tensor(self, variable: Variable) -> Ref:
        """Return the value of a variable tensor. One that nothing changes is a constant."""
        return self._values.get(variable) or constant(initial_state(self._tensor_type(variable)))

    def handle(self, b: Builder, variable: Variable) -> Ref:
        """Return a constant that stands for a resource."""
        stand_in = b.const(0, "int32")
        self._handles[stand_in] = variable
        return stand_in

    def _resource(self, handle: Ref) -> Variable:
        require(handle in self._handles, "which variable it means is known only when it runs")
        return self._handles[handle]

    def read(self, handle: Ref) -> Ref:
        variable = self._resource(handle)
        require(
            variable in self._values,
            f"nothing has surely set the variable {variable.name!r} by then",
        )
        return self._values[variable]

    def assign(self, handle: Ref, value: Ref) -> None:
        self._values[self._resource(handle)] = value

    def initialize(self, run: Callable[[], object], written: Collection[Variable]) -> None:
        """Run an initialising subgraph. What it gives a variable that lasts is that input's default."""
        require(
            self._values.keys().isdisjoint(written), "a variable is set before it is initialised"
        )
        run()
        for variable in written:
            require(variable in self._values, "it does not surely set its variables")
            require(
                self._values[variable].tensor,
                f"the first value of {variable.name!r} is no constant",
            )
            if name := self.inputs.get(variable):
                self.defaults[name] = self._values[variable].constant
                self._values[variable] = self._given[name]

    def changing(self, written: Collection[Variable], arguments: Sequence[Ref]) -> list[Variable]:
        """Return the variables that have a value, and that a subgraph may change."""
        given = map(self._handles.get, arguments) if UNKNOWN in written else ()
        return sorted(self._values.keys() & {*written, *given})

    def values_of(self, variables: Sequence[Variable]) -> list[Ref]:
        return [self._values[variable] for variable in variables]

    def set(self, variables: Sequence[Variable], values: Sequence[Ref]) -> None:
        self._values.update(zip(variables, values, strict=True))

    def threaded(
        self, call: Callable[..., list[Ref]], variables: Sequence[Variable], *values: Ref
    ) -> list[Ref]:
        """Call a branch or a body, which takes and gives these variables after its own values."""
        outside, count = self._values, len(values) - len(variables)
        self._values = outside | dict(zip(variables, values[count:], strict=True))
        try:
            return [*call(*values[:count]), *self.values_of(variables)]
        finally:
            self._values = outside

    def finish(self, b: Builder) -> list[Ref]:
        """Return the last values of the variables that last, and tell the user of them."""
        results = [self._values.get(v, self._given[name]) for v, name in self.inputs.items()]
        for name, result in zip(self.inputs.values(), results, strict=True):
            first = self._given[name]
            fits = (
                None in (first.dims, result.dims) or merged(first.shape, result.shape) is not None
            )
            require(
                fits and first.element is result.element,
                f"{name!r} changes from {first.type} to {result.type}",
            )
        default = (
            "they default to the initial state" if b.is_portable else "give them the initial state"
        )
        b.node_name, names = "", some_of(list(self.inputs.values()))
        b.warn(
            f"its state lasts between calls, and is now the inputs {names}; {default}; to go on from "
            "a call, feed each the output whose name adds '/next'"
        )
        return results
