"""The builder that the rules to SameDiff write with.

SameDiff's loader needs every variable's dtype, and no shapes.
"""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from sdgraph.core.content import Content
from sdgraph.core.elements import Element
from sdgraph.core.errors import UnsupportedError
from sdgraph.core.payload import Array
from sdgraph.core.tensors import ArrayTensor
from sdgraph.core.value import Value, element_in
from sdgraph.encodings.flatbuffers.schema import MAX_OFFSET
from sdgraph.fb.dtypes import dtype_code
from sdgraph.fb.read.flat_file import SAMEDIFF
from sdgraph.ops.dims import Dims, Size, are_known, broadcast
from sdgraph.translation.assembly import Assembler, schedule
from sdgraph.translation.builder import INT64, constant
from sdgraph.translation.operands import Data
from sdgraph.translation.refs import Ref, Step, reshaped
from sdgraph.translation.rules import Failures, Rules, require
from sdgraph.translation.targets import Target

# Its loader throws on the wide unsigned types, and byte-swaps the other 16-bit ones.
_DTYPES = ("bool", "float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8")
_SLOTS = {"ints": "extraInteger", "floats": "extraParams", "bools": "extraBools"}
_PAIRWISE = frozenset(
    """add subtract multiply divide maximum minimum Pow boolean_and boolean_or equals not_equals less
    less_equal greater greater_equal""".split()  # noqa: SIM905
)
_ELEMENTWISE = _PAIRWISE | {"abs", "cast", "ceil", "ClipByValue", "exp", "log", "neg", "relu"}

# An input of a node. A number or an array becomes a constant, and None is left out.
Input = Ref | float | Array | None
# An entry of a shape: a size, or `[axis]` for the size of that axis of a value.
SizeEntry = int | list[int]


def may_be_one(*dims: object) -> bool:
    """Return whether each of the dims is 1 or open."""
    return all(dim == 1 or not are_known(dim) for dim in dims)


class _Assembler(Assembler):
    def node_name(self, step: Step, outputs: tuple[str, ...]) -> str:
        """Name a node after its first output, without any colon.

        SameDiff takes a variable that has a node's name for that node's output. It also strips an
        ending such as ":0" from a node's name, and then finds no such node.
        """
        name = outputs[0]
        return self._values.claim(name.replace(":", "_")) if ":" in name else name


class SameDiff(Target):
    """Builds a graph of SameDiff's ops. Rules get it as `t`."""

    title = "SameDiff"

    def __init__(self, rules: Rules) -> None:
        super().__init__()
        self.rules = rules

    def op(
        self,
        name: str,
        *inputs: Input,
        dtype: Element | None = None,
        dims: Sequence[Size] | None = None,
        **arguments: object,
    ) -> Ref:
        """Add a node with one output, and return that output.

        A number among the inputs has the first tensor's dtype, and so has the result unless `dtype`
        is given. `dims` are the result's, for the ops that follow. Those of an element-wise op are
        inferred. `ints`, `floats`, `bools` and `scalar` are the op's positional arguments, and
        other keywords are its properties.
        """
        if name in _PAIRWISE:
            inputs = self._operand(*inputs), self._operand(*inputs[::-1])
        (result,) = self.ops(name, inputs, 1, dtype, **arguments)
        refs = [x for x in inputs if isinstance(x, Ref)]
        if dims is None and name in _ELEMENTWISE and all(x.dims is not None for x in refs):
            dims = broadcast(*(x.shape for x in refs))
        result.dims = None if dims is None else tuple(dims)
        return result

    def _operand(self, x: Input, other: Input) -> Input:
        """Give a vector a second axis, if the other operand may be a 1x1 matrix.

        Beside a longer vector, SameDiff takes such a matrix for a scalar, or throws.
        """
        if not (isinstance(x, Ref) and isinstance(other, Ref) and x.dims and other.dims):
            return x
        is_mistaken = (x.rank, other.rank) == (1, 2) and x.dims != (1,) and may_be_one(*other.dims)
        return self.expand_dims(x, 0) if is_mistaken else x

    def ops(
        self,
        name: str,
        inputs: Sequence[Input],
        count: int,
        dtype: Element | None = None,
        **arguments: Any,
    ) -> list[Ref]:
        """Add a node with `count` outputs. An input that is None is left out."""
        first = next(x for x in inputs if isinstance(x, Ref))
        refs = [
            x if isinstance(x, Ref) else self.const(x, first.element)
            for x in inputs
            if x is not None
        ]
        outputs = [Ref(dtype or first.element, None) for _ in range(count)]
        for ref in (*refs, *outputs):
            self.take_input(ref)
        if "scalar" in arguments:
            arguments["scalar"] = self.const(arguments["scalar"], first.element).tensor
        if "floats" in arguments:
            arguments["floats"] = tuple(map(float, arguments["floats"]))
        return self.step(
            name, refs, outputs, {_SLOTS.get(key, key): value for key, value in arguments.items()}
        )

    def take_input(self, ref: Ref) -> Ref:
        """Refuse a value that SameDiff cannot hold."""
        require(ref.element.name in _DTYPES, f"SameDiff does not load {ref.element}")
        require(
            0 not in (ref.dims or ()),
            "SameDiff's operators do not keep the shapes of empty tensors",
        )
        return ref

    @staticmethod
    def const(value: Data, element: Element = INT64) -> Ref:
        with np.errstate(over="ignore"):
            return constant(ArrayTensor(np.asarray(value, element.dtype)))

    def cast(self, x: Ref, element: Element) -> Ref:
        return (
            x
            if x.element is element
            else self.op("cast", x, dtype=element, ints=[dtype_code(element)])
        )

    def shape_of(self, x: Ref) -> Ref:
        return self.const(x.static) if x.is_static else self.op("shape_of", x, dtype=INT64)

    def sizes(self, x: Ref, entries: Sequence[SizeEntry]) -> Ref:
        """Return a vector of sizes. Each entry is a number, or `[axis]` for that dim of `x`."""
        entries = [
            size if isinstance(e, list) and isinstance(size := x.shape[e[0]], int) else e
            for e in entries
        ]
        if not any(isinstance(entry, list) for entry in entries):
            return self.const(entries)
        shape = self.shape_of(x)
        parts = [
            self.op("gather", shape, self.const(e), ints=[0])
            if isinstance(e, list)
            else self.const([e])
            for e in entries
        ]
        return self.op("concat", *parts, ints=[0]) if len(parts) > 1 else parts[0]

    def reshape(self, x: Ref, entries: Sequence[SizeEntry], like: Ref | None = None) -> Ref:
        """Reshape `x` to `entries`, as in `sizes`.

        Their axes are those of `like`, if it is given.
        """
        sizes = [entry for entry in entries if type(entry) is int and entry >= 0]
        if x.tensor is not None and len(sizes) == len(entries):
            return reshaped(x, *sizes)
        if not entries:
            return self.op("squeeze", x, dims=())
        return self.op("reshape", x, self.sizes(like or x, entries))

    def expand_dims(self, x: Ref, axis: int) -> Ref:
        dims: Dims = (*x.shape[:axis], 1, *x.shape[axis:])
        if x.tensor is not None:
            return reshaped(x, *x.static[:axis], 1, *x.static[axis:])
        if x.rank == 2 and may_be_one(*x.shape):
            # SameDiff's own leaves a 1x1 matrix as it is.
            entries = [[0], [1]]
            sizes = self.sizes(x, [*entries[:axis], 1, *entries[axis:]])
            return self.op("reshape", x, sizes, dims=dims)
        return self.op("expand_dims", x, dims=dims, ints=[axis])

    def permute(self, x: Ref, order: Sequence[int]) -> Ref:
        return self.op("permute", x, ints=list(order))

    def assemble(
        self, inputs: list[Ref], outputs: dict[str, Ref], names: Collection[str], failures: Failures
    ) -> Content:
        for ref in outputs.values():
            self.take_input(ref)
        steps = schedule(list(outputs.values()), self.most_steps)
        content = _Assembler(SAMEDIFF, "identity", names).content(inputs, steps, outputs)
        # Only placeholders have shapes. A symbol is an open dim.
        content.declared = {
            name: value if content.is_input(name) else Value(element_in(value))
            for name, value in content.declared.items()
        }
        if sum(tensor.nbytes for tensor in content.tensors.values()) >= MAX_OFFSET - (64 << 20):
            raise UnsupportedError("its weights are past 2 GiB, and Java loads no larger file")
        return content
