"""Keeps images channels-last through whole regions of a graph, for a target that needs them so.

A moved value is remade as a Transpose of the value as it is stored. So every value of the graph stays
valid, and a reader that can work in the stored order looks through that Transpose. Those Transposes
that nothing else reads are dropped, and the rest are the borders of the regions.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from sdgraph.core.tensors import ArrayTensor
from sdgraph.ops.dims import Dims
from sdgraph.translation.builder import INT64, constant
from sdgraph.translation.layouts.reshapes import Group, groups_of, stored_orders
from sdgraph.translation.refs import Body, Guard, Ref, Step, derived, reshaped, transposed
from sdgraph.translation.rewrites import ELEMENTWISE, inverse_of

# The axes of a value, in the order in which they are stored.
Order = tuple[int, ...]

_TRANSPOSED = "/transposed"
_ELEMENTWISE = ELEMENTWISE | {
    *("And", "Ceil", "Cos", "Equal", "Gelu", "GreaterOrEqual", "LessOrEqual", "Mod", "Not", "Or"),
    *("Round", "Sign", "Sin", "Xor"),
}
# Each has an attribute `axis`, with this default, and results of its input's rank.
_ALONG_AXIS = {
    "Concat": 0,
    "DequantizeLinear": 1,
    "LogSoftmax": -1,
    "QuantizeLinear": 1,
    "Softmax": -1,
    "Split": 0,
}
_REDUCTIONS = ("ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum")
_RESHAPES = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")
_PASSING = {
    *(*_ELEMENTWISE, *_ALONG_AXIS, *_REDUCTIONS, *_RESHAPES),
    *("Gather", "Pad", "Slice", "Tile", "Transpose"),
}


def last_order(rank: int) -> Order:
    """Return the order of a channels-last image."""
    return (0, *range(2, rank), 1)[:rank]


def as_channels_first(x: Ref) -> Ref:
    """Return the type that a channels-last value has in ONNX."""
    return Ref(x.element, _permuted(x.shape, inverse_of(last_order(x.rank))))


def keeps_element_order(dims: Dims, perm: Sequence[int]) -> bool:
    """Return whether a Transpose moves only axes of size 1, and so is a Reshape."""
    moved = [axis for axis in perm if dims[axis] != 1]
    return moved == sorted(moved)


def move_channels_last(steps: list[Step], outputs: Collection[Ref], ops: Collection[str]) -> None:
    """Rewrite the graph, so that the first input and result of these ops have their channels last.

    Their other inputs and their attributes stay as they are. `steps` are in running order; afterwards
    they must be scheduled again. One whose ranks are unknown gets the attribute `is_unranked`.
    """
    flat = list(dict.fromkeys(_originals(steps)))
    regions = _Regions(flat, outputs, ops)
    for step in flat:
        regions.visit(step)


def _originals(steps: list[Step]) -> Iterator[Step]:
    """Yield the steps of which the scheduled ones are copies, those of bodies included."""
    for step in steps:
        for body in step.attrs.values():
            if isinstance(body, Body):
                yield from _originals(body.steps)
        yield from filter(None, [step.outputs[0].step])


def _permuted(dims: Dims, order: Sequence[int]) -> Dims:
    return tuple(dims[axis] for axis in order)


def _ints(values: Sequence[int]) -> Ref:
    return constant(ArrayTensor(np.array(values, np.int64)))


def _stored(x: Ref) -> tuple[Ref, Order]:
    """Return the value of which `x` is a Transpose, or `x` itself, and the order of its axes."""
    if (step := x.made_by("Transpose")) and step.input(0).dims is not None:
        return step.input(0), tuple(inverse_of(step.attrs.get("perm", range(x.rank)[::-1])))
    return x, tuple(range(x.rank))


class _Regions:
    """Rewrites the steps of one graph, which it must visit in running order."""

    def __init__(self, steps: list[Step], outputs: Collection[Ref], ops: Collection[str]) -> None:
        self._ops = ops
        self._step = Step("", [], [], {})
        self._arranged: dict[tuple[Ref, Order, Guard], Ref] = {}
        # The Transposes to look through: our own, and the source's on their way to an image op.
        self._pending: set[Ref] = set()
        self._before_images: set[Ref | None] = set()
        self._reader = {ref: step for step in steps for ref in step.inputs}
        self._reads = Counter([*outputs, *(ref for step in steps for ref in step.inputs)])
        self._reads.update(
            ref
            for step in steps
            for body in step.attrs.values()
            if isinstance(body, Body)
            for ref in body.results
        )
        for step in reversed(steps):
            if step.op in ops:
                self._before_images.add(step.inputs[0])
            elif step.op in _PASSING and not self._before_images.isdisjoint(step.outputs):
                self._before_images.update(step.inputs)

    def visit(self, step: Step) -> None:
        self._step, refs = step, [ref for ref in (*step.inputs, *step.outputs) if ref]
        if step.op in self._ops:
            if step.input(0).dims is None or step.outputs[0].dims is None:
                step.attrs["is_unranked"] = True
                return
            order = last_order(step.input(0).rank)
            self._redo(order, [self._in_order(step.input(0), order), *step.inputs[1:]])
        elif any(ref.dims is None or ref.is_list for ref in refs):
            return
        elif step.op == "Transpose":
            self._transpose(step)
        elif self._pending.isdisjoint(refs):
            return
        elif step.op in _ELEMENTWISE or step.op == "Concat":
            self._combine(step)
        elif step.inputs[0] in self._pending:
            self._follow(step, *_stored(step.input(0)))

    def _add(self, op: str, inputs: list[Ref], result: Ref, **attrs: object) -> Ref:
        """Make a new step the producer of `result`."""
        at = self._step
        result.step = Step(op, inputs, [result], attrs, at.name, at.source_op, at.guard)
        return result

    def _remake(self, y: Ref, stored: Ref, order: Sequence[int]) -> None:
        """Make `y` a Transpose of the same value, stored in this order."""
        if not stored.name and y.name and list(order) != sorted(order):
            stored.name = y.name + _TRANSPOSED
        self._pending.add(self._add("Transpose", [stored], y, perm=inverse_of(order)))

    def _redo(
        self, order: Sequence[int], inputs: Sequence[Ref | None], op: str = "", **changes: object
    ) -> None:
        """Replace the step by one on these inputs, whose results are stored in this order."""
        old = self._step
        results = [
            Ref(y.element, _permuted(y.shape, order), is_size=y.is_size) for y in old.outputs
        ]
        attrs = changes if op else old.attrs | changes
        step = Step(op or old.op, inputs, results, attrs, old.name, old.source_op, old.guard)
        for y, result in zip(old.outputs, results, strict=True):
            result.step = step
            self._remake(y, result, order)

    def _in_order(self, x: Ref, order: Sequence[int]) -> Ref:
        """Return `x` with its axes in this order. It gets leading axes of size 1 if it has too few."""
        if missing := len(order) - x.rank:
            if x.tensor is not None:
                return transposed(reshaped(x, *[1] * missing, *x.static), *order)
            padded = Ref(x.element, (*[1] * missing, *x.shape))
            x = self._add("Unsqueeze", [x, _ints(range(missing))], padded)
        stored, own = _stored(x)
        perm = tuple(own.index(axis) for axis in order)
        if list(perm) == sorted(perm):
            return stored
        if stored.tensor is not None:
            return transposed(stored, *perm)
        if (key := (stored, perm, self._step.guard)) not in self._arranged:
            result = Ref(x.element, _permuted(x.shape, order), is_size=x.is_size)
            self._arranged[key] = self._add("Transpose", [stored], result, perm=perm)
        return self._arranged[key]

    def _transpose(self, step: Step) -> None:
        x, y = step.input(0), step.outputs[0]
        if x in self._pending or y in self._before_images:
            stored, order = _stored(x)
            perm = [order.index(axis) for axis in step.attrs.get("perm", range(x.rank)[::-1])]
            if perm == sorted(perm) and y.name and stored.name.endswith(_TRANSPOSED):
                stored.name = y.name
            self._pending.add(self._add("Transpose", [stored], y, perm=perm))

    def _combine(self, step: Step) -> None:
        """Move an op with several inputs to the order for which the fewest must be transposed."""
        y = step.outputs[0]
        computed = [x for x in step.inputs if x and x.tensor is None and x.rank]
        orders = [_stored(x)[1] for x in computed if x in self._pending and x.rank == y.rank]
        plain = tuple(range(y.rank))
        wanted = last_order(y.rank) if y in self._before_images else plain

        def transposes(order: Order) -> int:
            count = int(
                not keeps_element_order(_permuted(y.shape, order), [order.index(a) for a in wanted])
            )
            for x in computed:
                stored, own = _stored(x)
                perm = tuple(own.index(a - y.rank + x.rank) for a in order if a >= y.rank - x.rank)
                is_free = keeps_element_order(stored.shape, perm)
                count += not (is_free or (stored, perm, step.guard) in self._arranged)
            return count

        if (order := min([*orders, plain], key=transposes)) in orders:
            inputs = [self._in_order(x, order) if x and x.rank else x for x in step.inputs]
            axis = {"axis": order.index(step.attrs["axis"] % y.rank)} if step.op == "Concat" else {}
            self._redo(order, inputs, "", **axis)

    def _follow(self, step: Step, x: Ref, order: Order) -> None:
        """Apply an op to its first input as that is stored, if the op allows it."""
        op, rest = step.op, list(step.inputs[1:])

        def moved(axes: Sequence[int]) -> list[int]:
            return [order.index(axis % x.rank) for axis in axes]

        def listed(place: int) -> list[int] | None:
            ref = rest[place] if place < len(rest) else None
            return ref.ints if ref and ref.tensor is not None else None

        if op in _RESHAPES:
            self._reshape(step, order)
        elif op == "Shape":
            axes = moved(range(x.rank)[step.attrs.get("start") : step.attrs.get("end")])
            shape = self._add("Shape", [x], Ref(INT64, (x.rank,), is_size=True))
            self._add("Gather", [shape, _ints(axes)], step.outputs[0])
        elif not x.rank:
            return
        elif op in _ALONG_AXIS and not step.attrs.get("block_size"):
            self._redo(order, [x, *rest], axis=moved([step.attrs.get("axis", _ALONG_AXIS[op])])[0])
        elif op == "Gather" and step.input(1).rank == 1:
            self._redo(order, [x, *rest], axis=moved([step.attrs.get("axis", 0)])[0])
        elif op in _REDUCTIONS and (axes := listed(0) or []):
            gone = () if step.attrs.get("keepdims", 1) else {axis % x.rank for axis in axes}
            kept = [axis for axis in order if axis not in gone]
            self._redo([sorted(kept).index(axis) for axis in kept], [x, _ints(sorted(moved(axes)))])
        elif op == "Slice" and (axes := listed(2) or []):
            self._redo(order, [x, *rest[:2], _ints(moved(axes)), *rest[3:]])
        elif op == "Pad" and (axes := listed(2) or ([] if rest[2:] else list(range(x.rank)))):
            self._redo(order, [x, *(*rest, None)[:2], _ints(moved(axes))])
        elif op == "Tile" and (counts := listed(0)):
            self._redo(order, [x, _ints([counts[axis] for axis in order])])

    def _reshape(self, step: Step, order: Order) -> None:
        x, y = step.input(0), step.outputs[0]
        if (groups := groups_of(x.shape, y.shape)) is None:
            return
        if groups and self._reorders_weights(groups[-1], order):
            groups[-1].before.sort(key=order.index)
        before, after = stored_orders(groups, order, y.rank)
        source = self._in_order(x, before)
        if keeps_element_order(y.shape, after) and y not in self._before_images:
            after = sorted(after)
        shape = [dim if isinstance(dim, int) else -1 for dim in _permuted(y.shape, after)]
        self._redo(after, [source, _ints(shape)], "Reshape")

    def _reorders_weights(self, group: Group, order: Order) -> bool:
        """If only a dense layer reads a flattened image, give its weights the image's stored order."""
        x, y = self._step.input(0), self._step.outputs[0]
        dense = self._reader.get(y)
        sizes = [size for axis in group.before if isinstance(size := x.shape[axis], int)]
        if not (dense and dense.op in ("Gemm", "MatMul") and self._reads[y] == 1):
            return False
        w = dense.input(1)
        if dense.inputs[0] is not y or w.tensor is None or w.rank != 2 or dense.attrs.get("transA"):
            return False
        if group.after != [y.rank - 1] or len(sizes) < max(2, len(group.before)):
            return False
        perm = [group.before.index(axis) for axis in sorted(group.before, key=order.index)]
        rows, inner = np.arange(math.prod(sizes)).reshape(sizes), dense.attrs.get("transB", 0)
        weights = derived(
            w.element, w.static, lambda a: a.take(rows.transpose(perm).ravel(), inner), w
        )
        # The flattened value is then another than the source's of its name.
        dense.inputs, y.name = [y, weights, *dense.inputs[2:]], ""
        return True
