"""The builder that the rules to SMAUG write with.

For SMV, images come with their channels last; see translation/layouts. A layout is only a label, which
a rule sets where one of SMAUG's ops reads it.
"""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from itertools import accumulate

import numpy as np

from sdgraph.core.content import Content
from sdgraph.core.elements import ELEMENTS, Element
from sdgraph.core.errors import UnsupportedError, some_of
from sdgraph.core.payload import Array
from sdgraph.core.problem_list import ProblemList
from sdgraph.core.tensors import ArrayTensor
from sdgraph.frameworks.smaug.backends import (
    BACKENDS,
    smv_concat_overruns,
    smv_repeat_overruns,
    smv_scrambles,
)
from sdgraph.frameworks.smaug.checker import Checker
from sdgraph.frameworks.smaug.cutting import zeros
from sdgraph.frameworks.smaug.from_onnx.naming import SmaugAssembler, expansions
from sdgraph.frameworks.smaug.nodes import DATA
from sdgraph.frameworks.smaug.tiling import LANES, fits_scratchpad
from sdgraph.translation.assembly import schedule
from sdgraph.translation.builder import constant
from sdgraph.translation.layouts import keeps_element_order
from sdgraph.translation.refs import Ref, Step, derived, named_after, reshaped, section, transposed
from sdgraph.translation.rules import Failures, Rules, require
from sdgraph.translation.targets import Target

_LAYOUTS = {1: "N", 2: "NC", 3: "NCT"}
_TO_LAST, _TO_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)
# On SMV these give finite numbers in the padding of their rows, if their inputs have such.
_KEEPING_PADDING = (
    "BatchNorm",
    "Convolution3d",
    "EltwiseAdd",
    "EltwiseMul",
    "ReLU",
    "Sigmoid",
    "Tanh",
)


def _require_dims(dims: Sequence[int]) -> None:
    require(dims and min(dims) > 0, "SMAUG has no scalars and no empty tensors")


class _CheckedRules(Rules):
    """Rules that refuse scalars and empty tensors first, unless those are constants."""

    def __init__(self, rules: Rules, target: Target) -> None:
        super().__init__(rules)
        self._target = target

    def apply(
        self, op: str, builder: object, inputs: Sequence[Ref | None], keywords: dict[str, object]
    ) -> list[Ref]:
        for ref in (*inputs, self._target.result):
            if ref and ref.tensor is None and ref.is_static:
                _require_dims(ref.static)
        return super().apply(op, builder, inputs, keywords)


class Smaug(Target):
    """Builds a graph of SMAUG's ops for one backend. Rules get it as `t`."""

    title = "SMAUG"

    def __init__(self, rules: Rules, backend: str) -> None:
        super().__init__()
        self.rules, self.backend, self.is_smv = (
            _CheckedRules(rules, self),
            backend,
            backend == "SMV",
        )
        dtype, self.alignment = BACKENDS[backend]
        self.element = ELEMENTS[dtype]
        self._stored: dict[tuple[Ref, str], Ref] = {}
        self._constants: dict[Ref, Ref] = {}
        self._inputs: dict[Ref, Ref] = {}
        self._numbers: dict[tuple[float, tuple[int, ...]], Ref] = {}
        self._finite_padding: set[Ref] = set()
        # The layout of images, and their axes in it.
        self.image_layout = "NHWC" if self.is_smv else "NCHW"
        self.channel_axis, self.spatial_axes = (3, (1, 2)) if self.is_smv else (1, (2, 3))
        if self.is_smv:
            self.channels_last_ops = ("AveragePool", "BatchNormalization", "Conv", "MaxPool")

    def default_layout(self, rank: int) -> str:
        return self.image_layout if rank == 4 else _LAYOUTS.get(rank, "X")

    def layout_of(self, x: Ref) -> str:
        # A step without a layout is one of ONNX's, which could not be translated.
        return str((x.step and x.step.attrs.get("layout")) or self.default_layout(x.rank))

    def has_finite_padding(self, x: Ref) -> bool:
        """Return whether the padding of x's rows, which SMV multiplies by 0, is surely finite."""
        return x.tensor is not None or not x.size(-1) % LANES or x in self._finite_padding

    def node(
        self,
        op: str,
        inputs: Sequence[Ref],
        dims: Sequence[int] | None = None,
        layout: str = "",
        element: Element | None = None,
        **attrs: object,
    ) -> Ref:
        """Add a node with one output, by default of the first input's dims, layout and dtype.

        A constant among the inputs gets a Data node.
        """
        inputs = [self.stored(x) for x in inputs]
        layout = layout or (
            self.layout_of(inputs[0]) if dims is None else self.default_layout(len(dims))
        )
        dims = inputs[0].static if dims is None else tuple(dims)
        return self.nodes(op, inputs, [dims], layout, element or inputs[0].element, attrs)[0]

    def nodes(
        self,
        op: str,
        inputs: Sequence[Ref],
        shapes: Sequence[Sequence[int]],
        layout: str,
        element: Element,
        attrs: Mapping[str, object],
    ) -> list[Ref]:
        """Add a node with an output for each of `shapes`."""
        for dims in shapes:
            _require_dims(dims)
            require(max(dims) < 1 << 31, "SMAUG has no dims past 2^31")
        attrs = {k: v for k, v in attrs.items() if v is not None} | {"layout": layout}
        attrs |= {"alignment": self.alignment} if self.alignment else {}
        results = self.step(op, inputs, [Ref(element, tuple(dims)) for dims in shapes], attrs)
        is_kept = op in _KEEPING_PADDING and all(map(self.has_finite_padding, inputs))
        # Tiles are joined without their padding.
        if op == DATA or (is_kept and all(fits_scratchpad(x.static) for x in (*inputs, *results))):
            self._finite_padding.update(results)
        return results

    def number(self, value: float | Array, *dims: int) -> Ref:
        """Return a float32 constant, broadcast to `dims` if they are given. Equal ones are shared."""
        array = np.broadcast_to(np.asarray(value, np.float32), dims or np.shape(value))
        if np.ndim(value):
            return constant(ArrayTensor(array))
        name = f"{float(value):g}s_{'x'.join(map(str, dims))}"
        return self._numbers.setdefault((float(value), dims), constant(ArrayTensor(array), name))

    def stored(self, x: Ref, layout: str = "") -> Ref:
        """Return `x` as the output of a node, in `layout` if one is given.

        A constant gets a Data node. Every other value is only relabelled, and its data does not move.
        """
        if x.tensor is None:
            if not (x.step and "layout" in x.step.attrs):
                # The node that gives it could not be translated.
                self._require_computable(x)
            return (
                x
                if layout in ("", self.layout_of(x))
                else self.node("Reshape", [x], x.static, layout)
            )
        layout = layout or self.default_layout(x.rank)
        if (x, layout) not in self._stored:
            self._require_computable(x)
            values = (
                x
                if x.element is self.element
                else derived(self.element, x.static, partial(_as_float16, self.source.name), x)
            )
            values.name = x.name
            self._stored[x, layout] = self.nodes(
                DATA, [values], [x.static], layout, self.element, {}
            )[0]
            self._constants[self._stored[x, layout]] = x
        return self._stored[x, layout]

    def constant_of(self, data: Ref) -> Ref:
        """Return the constant that `stored` has made a Data node for, before any rounding."""
        return self._constants[data]

    def _require_computable(self, x: Ref) -> None:
        is_narrowed = self.is_smv and x.element.name == "float32"
        require(
            x.element is self.element or is_narrowed,
            f"{self.backend} computes in {self.element}, not in {x.element}",
        )
        _ = x.static

    def take_input(self, ref: Ref) -> Ref:
        """Return the output of a new Data node for a graph's input."""
        self._require_computable(ref)
        self._inputs[ref] = fed = Ref(self.element, ref.static, name=ref.name)
        is_last = any(step and step.op in self.channels_last_ops for step in self.readers[ref])
        layout = "NCHW" if ref.rank == 4 and not is_last else self.default_layout(ref.rank)
        return self.nodes(DATA, [fed], [ref.static], layout, self.element, {})[0]

    def adopt(self, source: Ref, result: Ref) -> Ref:
        if not source.is_static:
            # ONNX infers no shape for some ops of old opsets.
            source.dims = result.dims
        require(
            result.dims == source.dims,
            f"its result would have shape {result.dims}, not {source.dims}",
        )
        return super().adopt(source, result) if result.step and result.step.op != DATA else result

    def reshape(self, x: Ref, *dims: int) -> Ref:
        if x.tensor is not None:
            return x if x.dims == dims else named_after(reshaped(x, *dims), x)
        while (earlier := x.made_by("Reshape")) and "layout" in earlier.attrs:
            x = earlier.input(0)
        if x.dims == dims and (
            len(dims) == 4 or self.layout_of(x) == self.default_layout(len(dims))
        ):
            return x
        if self.is_smv and dims and smv_scrambles(x.size(-1), dims[-1]):
            # Reorder takes the rows apart into single columns, and puts them together again.
            count, old, new = math.prod(dims), x.size(-1), dims[-1]
            for rows, before, after in ((count // old, 1, old), (count // new, new, 1)):
                x = self.node("Reshape", [x], (rows, before, after))
                x = self.node("Reorder", [x], (rows, after, before), "NTC")
        return self.node("Reshape", [x], dims)

    def elementwise(self, op: str, *inputs: Ref, element: Element | None = None) -> Ref:
        """Add an element-wise node. Its inputs get the layout of the first that is computed."""
        layout = self.layout_of(max(inputs, key=lambda x: x.tensor is None))
        return self.node(op, [self.stored(x, layout) for x in inputs], element=element)

    def transpose(self, x: Ref, order: Sequence[int]) -> Ref:
        """Transpose by one Reorder, or by a series of them, each of which moves one axis to the end."""
        if list(order) == sorted(order):
            return x
        if x.tensor is not None:
            return named_after(transposed(x, *order), x)
        if tuple(order) in (_TO_LAST, _TO_FIRST) and not keeps_element_order(x.static, order):
            old, new = ("NCHW", "NHWC") if tuple(order) == _TO_LAST else ("NHWC", "NCHW")
            if (earlier := x.made_by("Reorder")) and self.layout_of(earlier.input(0)) == new:
                return earlier.input(0)
            dims = [x.size(axis) for axis in order]
            return self.node("Reorder", [self.stored(x, old)], dims, new)
        sizes = x.static
        current, wanted = (
            [axis for axis in axes if sizes[axis] > 1] for axes in (range(x.rank), order)
        )
        in_order = max(n for n in range(len(wanted) + 1) if wanted[:n] == sorted(wanted[:n]))
        for axis in wanted[in_order:]:
            place = current.index(axis)
            before, after = (
                math.prod(sizes[a] for a in part)
                for part in (current[:place], current[place + 1 :])
            )
            x = self.node(
                "Reorder",
                [self.reshape(x, before, sizes[axis], after)],
                (before, after, sizes[axis]),
                "NTC",
            )
            current.append(current.pop(place))
        return self.reshape(x, *(sizes[axis] for axis in order))

    def broadcast(self, x: Ref, dims: Sequence[int]) -> Ref:
        _require_dims(dims)
        x = self.reshape(x, *(1,) * (len(dims) - x.rank), *x.static)
        if self.is_smv and x.tensor is not None:
            # SMV repeats the last axis badly, so a constant is stored with whole rows.
            whole = tuple(dims) if fits_scratchpad(dims) else (*x.static[:-1], dims[-1])
            x = named_after(derived(x.element, whole, lambda a: np.broadcast_to(a, whole), x), x)
        return x if x.dims == tuple(dims) else self.repeat(x, dims)

    def repeat(self, x: Ref, dims: Sequence[int]) -> Ref:
        width = x.size(-1)
        if self.is_smv and smv_repeat_overruns(width, dims[-1]):
            rows = self.reshape(x, *x.static[:-1], 1, width)
            copies = self.node("Repeat", [rows], (*dims[:-1], dims[-1] // width, width))
            return self.reshape(copies, *dims)
        return self.node("Repeat", [x], dims)

    def concat(self, parts: Sequence[Ref], axis: int) -> Ref:
        """Concatenate the parts. The result has the layout of those that are computed."""
        parts = [part for part in parts if part.size(axis)] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        dims, axis = list(parts[0].static), axis % parts[0].rank
        sizes = [part.size(axis) for part in parts]
        dims[axis] = sum(sizes)
        layout = self.layout_of(max(parts, key=lambda part: part.tensor is None))
        if self.is_smv and axis == len(dims) - 1 and smv_concat_overruns(sizes):
            if len(dims) == 4:
                planes = [self.transpose(part, _TO_FIRST) for part in parts]
                return self.transpose(self.concat(planes, 1), _TO_LAST)
            columns = [self.reshape(part, *part.static, 1) for part in parts]
            joined = self.node("Concat", columns, (*dims, 1), concat_axis=axis)
            return self.stored(self.reshape(joined, *dims), layout)
        stored = [self.stored(part, layout) for part in parts]
        return self.node("Concat", stored, dims, layout, concat_axis=axis)

    def split(self, x: Ref, sizes: Sequence[int], axis: int) -> list[Ref]:
        """Split `x` into these sizes.

        A constant gives constants, since SMV tiles no computed weights.
        """
        axis %= x.rank
        shapes = [(*x.static[:axis], size, *x.static[axis + 1 :]) for size in sizes]
        if len(sizes) == 1:
            return [x]
        if x.tensor is not None:
            return [
                named_after(
                    derived(x.element, dims, partial(section, axis, start, dims[axis]), x), x
                )
                for start, dims in zip(accumulate(sizes, initial=0), shapes, strict=False)
            ]
        x = self.stored(x)
        return self.nodes("Split", [x], shapes, self.layout_of(x), x.element, {"split_axis": axis})

    def crop(self, x: Ref, axis: int, start: int, size: int) -> Ref:
        sizes = [*filter(None, [start]), size, *filter(None, [x.size(axis) - start - size])]
        return x if size == x.size(axis) else self.split(x, sizes, axis)[start > 0]

    def sections(self, x: Ref, axis: int, spans: Sequence[tuple[int, int]]) -> list[Ref]:
        """Return a part of `x` for each start and size. The parts may overlap."""
        starts, sizes = zip(*spans, strict=True)
        if (*starts, x.size(axis)) == tuple(accumulate(sizes, initial=0)):
            return self.split(x, sizes, axis)
        return [self.crop(x, axis, start, size) for start, size in spans]

    def pad(self, x: Ref, pairs: Sequence[tuple[int, int]], value: float = 0) -> Ref:
        """Pad each axis by its pair of counts. A negative count crops."""
        for axis, (before, after) in enumerate(pairs):
            x = self.crop(x, axis, max(0, -before), x.size(axis) + min(0, before) + min(0, after))
        pairs = [(max(0, before), max(0, after)) for before, after in pairs]
        if not any(map(sum, pairs)):
            return x
        dims = [size + sum(pair) for size, pair in zip(x.static, pairs, strict=True)]
        if x.tensor is not None:
            wide = derived(x.element, dims, lambda a: np.pad(a, pairs, constant_values=value), x)
            return named_after(wide, x)
        if not value and not self.is_smv:
            return self.node(
                "Padding",
                [x],
                dims,
                self.layout_of(x),
                padding_size=[count for pair in pairs for count in pair],
            )
        for axis, pair in enumerate(pairs):
            head, tail = (
                self.number(value, *x.static[:axis], count, *x.static[axis + 1 :]) for count in pair
            )
            x = self.concat([head, x, tail], axis)
        return x

    def assemble(
        self, inputs: list[Ref], outputs: dict[str, Ref], names: Collection[str], failures: Failures
    ) -> Content:
        ends, input_names = {}, {ref.name for ref in inputs}
        for name, ref in outputs.items():
            self.source.name = name
            ends[name] = self.stored(ref)
        self.source.name = "output"
        read = {
            ref for step in schedule(list(ends.values()), self.most_steps) for ref in step.inputs
        }
        # One that serves as several outputs is read by their copies.
        read |= {ref for ref, count in Counter(ends.values()).items() if count > 1}
        for name, ref in ends.items():
            if (data := ref.made_by(DATA)) and data.input(0).tensor is not None:
                # A constant leaves its name to the output.
                data.input(0).name = ""
            # SMAUG's outputs are those of the nodes that nothing reads.
            if ref.name != name or ref in read or (ref.step and len(ref.step.outputs) > 1):
                ends[name], ref.name = (
                    self.node("Reshape", [ref], ref.static),
                    "" if ref.name == name else ref.name,
                )
                ends[name].name = name if name not in input_names else f"{name}/copy"
        fed = [self._inputs[ref] for ref in inputs if self._inputs[ref] in read]
        if unused := [ref.name for ref in inputs if self._inputs[ref] not in read]:
            self.warnings[f"input {some_of(unused)} is not needed, and was left out"] = []
        if self.is_smv:
            self.warnings[
                "SMV computes in float16, so inputs, weights and results are rounded to that"
            ] = []
        steps = schedule(list(ends.values()), self.most_steps)
        places = {ref: place for place, ref in enumerate(fed)}
        steps.sort(key=lambda step: places.get(step.input(0), len(fed)))
        content = SmaugAssembler(names, steps).content(
            fed, steps, {ref.name: ref for ref in ends.values()}
        )
        content.tensors = {ref.name: zeros(ref.type) for ref in fed} | dict(content.tensors)
        content.metadata = {"backend": self.backend, "mem_policy": "AllDma"}
        self._require_correct(content, steps, failures)
        self.warnings |= expansions(steps)
        return content

    def _require_correct(self, content: Content, steps: list[Step], failures: Failures) -> None:
        """Refuse the graph if the checker finds that SMAUG would compute it wrongly."""
        report = ProblemList("")
        Checker(content, {}).check(content, content.nodes.all_columns(), report)
        sources = {
            f"node {node.name!r}": step
            for node, step in zip(content.nodes.records(), steps, strict=True)
        }
        for problem in report.problems:
            step = sources.get(problem.item)
            if step and (problem.severity == "error" or "NaN" in problem.message):
                failures.add(step.source_op, step.name, UnsupportedError(problem.message))
            # The rule for Softmax keeps it from the data on which it goes wrong.
            elif not (step and step.op == "Softmax"):
                self.warnings.setdefault(problem.message, []).extend([step.name] if step else [])
        if failures:
            raise failures.error()


def _as_float16(node: str, array: Array) -> Array:
    """Round a node's weights to float16, and refuse any that overflow."""
    halves = array.astype(np.float16)
    require(
        (np.isfinite(halves) == np.isfinite(array)).all(),
        f"node {node!r}: a weight is past 65,504, the largest of the float16 that SMV computes in",
    )
    return halves
