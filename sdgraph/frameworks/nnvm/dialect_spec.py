"""What the container needs to know of a dialect's operators."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from sdgraph.core.elements import ELEMENTS, Element
from sdgraph.core.errors import Error
from sdgraph.frameworks.nnvm.attributes import typed_attrs
from sdgraph.ops.definition import Attrs, OpDef

VARIABLE = "null"
_SHARED_FLAGS = ("float32", "float64", "float16", "uint8", "int32", "int8", "int64")
NNVM_FLAGS = (*_SHARED_FLAGS, "int16", "uint16", "uint32", "uint64", "bool")
MXNET_FLAGS = (*_SHARED_FLAGS, "bool", "int16", "uint16", "uint32", "uint64", "bfloat16")


class DialectSpec(NamedTuple):
    """A dialect that is stored as NNVM's JSON: its name, operators and dtype numbers."""

    dialect: str
    ops: Mapping[str, OpDef]
    # The dtypes, in the order of their numbers.
    flags: tuple[str, ...]

    @property
    def is_mxnet(self) -> bool:
        return self.dialect == "mxnet"

    def element(self, flag: object) -> Element | None:
        """Return the element type with this number, or None if there is none."""
        return (
            ELEMENTS[self.flags[flag]]
            if type(flag) is int and 0 <= flag < len(self.flags)
            else None
        )

    def settings(self, op: str, attrs: Attrs) -> Attrs | None:
        """Return the parsed attributes with their defaults, or None if the node is invalid."""
        with suppress(Error, KeyError):
            definition = self.ops[op]
            settings = definition.with_defaults(typed_attrs(definition, attrs))
            return settings if settings.keys() >= definition.attrs.keys() else None
        return None

    def output_count(self, op: str, attrs: Attrs) -> int:
        """Return a node's number of outputs; 1 if its op is unknown or the node is invalid."""
        settings = self.settings(op, attrs)
        return 1 if settings is None else max(1, self.ops[op].output_counts(settings)[0])

    def output_names(self, name: str, op: str, count: int) -> list[str]:
        """Return the names of a node's outputs, which follow from its own name."""
        args = self.ops[op].outputs if op in self.ops else ()
        if 1 < count <= len(args):
            return [f"{name}_{arg.name}" for arg in args[:count]]
        return [f"{name}_output{index if count > 1 else ''}" for index in range(count)]

    def mutated_inputs(self, op: str) -> tuple[int, ...]:
        return self.ops[op].mutated_inputs if op in self.ops else ()
