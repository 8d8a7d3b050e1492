"""Opening the dims that an exporter has fixed, with a proof that the graph still computes the same.

It follows each opened dim from the inputs through every node, as a factor of some axis. A node must
treat each place along that dim alone, so that each item of a batch gets what it would get by itself. A
Reshape gets the shape that keeps the factor whole, and a constant that is the same for all items is
spread over them.

A dim of 1 could lie in several axes of a Reshape's result. Any choice that passes the later nodes is
right, so it tries them in turn. A larger dim has only one place, and so a node may also work along it
as a whole, as a convolution or a softmax does.
"""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from sdgraph.core.content import Content
from sdgraph.core.editor import refine_types, replace_nodes
from sdgraph.core.errors import UnsupportedError
from sdgraph.core.node import NodeRecord, node_label
from sdgraph.core.order import values_read
from sdgraph.core.payload import Array
from sdgraph.core.shapes import Dim
from sdgraph.core.value import Value
from sdgraph.frameworks.onnx.editing import op_groups as ops
from sdgraph.frameworks.onnx.editing.analysis import RULE_FAILURES, Analysis
from sdgraph.frameworks.onnx.editing.axis_links import LINKS, Links
from sdgraph.frameworks.onnx.editing.facts import Facts
from sdgraph.frameworks.onnx.editing.layouts import Layout, reshaped_layouts
from sdgraph.frameworks.onnx.editing.model import Model, live_nodes, ordered_nodes, read_counts
from sdgraph.frameworks.onnx.editing.shape_nodes import ShapeNodes
from sdgraph.frameworks.onnx.editing.sizes import Dims, Size, product
from sdgraph.translation.rules import require

# How many choices it tries without getting any further.
_MOST_TRIES = 300


class BakedSize(UnsupportedError):
    """A refusal that comes after a Reshape for the old size, so the graph as it is cannot serve."""


class Opened(NamedTuple):
    """A graph whose nodes take other sizes."""

    content: Content
    # Whether a Reshape that was rewritten had a -1, which its author may have meant for the dim.
    is_doubtful: bool
    # The outputs' types, with the caller's names for the opened dims.
    outputs: Mapping[str, Value]

    def with_known_dims(self, inferred: Content) -> Content:
        """Add to the inferred graph what the proof has found of its outputs."""
        return refine_types(inferred, self.outputs)


def with_open_dims(content: Content, opened: Mapping[str, Mapping[int, Dim]]) -> Opened:
    """Rewrite the nodes for any size of these axes of the inputs, or refuse with the node's name.

    Each axis has its new dim, and those with the same name are one. The declared types stay as they are.
    """
    return _Opener(content, opened).run()


class _Opener:
    def __init__(self, content: Content, opened: Mapping[str, Mapping[int, Dim]]) -> None:
        self._content, self._outputs = content, set(content.outputs)
        self._nodes = live_nodes(ordered_nodes(content), content.outputs)
        self._old = Analysis(content)
        for node in self._nodes:
            self._old.add(node)
        self._new = Analysis(content, symbols=self._old.symbols)
        self._shapes = ShapeNodes(self._new, Model(content))
        self._layouts: dict[str, Layout] = {}
        # The size that each opened dim had.
        self._was: dict[Size, Size] = {}
        # The old sizes along which nodes have combined places.
        self._combined: set[Size | None] = set()
        # For each Reshape that is rewritten, whether it may be right as it is.
        self._doubts: dict[int, bool] = {}
        self._labels: dict[Size, Dim] = {}
        for name, axes in opened.items():
            old, layout = self._old.facts[name].shape, {}
            for axis, label in axes.items():
                # Only a name says that two axes of one input are the same dim.
                key = label if isinstance(label, str) else (label, axis)
                symbol = self._old.symbols.of("opened", key, old[axis])
                self._labels[symbol] = label
                layout[axis], self._was[symbol] = (symbol,), old[axis]
            self._record(name, layout, -1)

    def run(self) -> Opened:
        written: list[list[NodeRecord]] = []
        # The rows that have further choices, each with the next one.
        choices: list[tuple[int, int]] = []
        choice, tries, furthest, refusal = 0, 0, -1, UnsupportedError()
        while (row := len(written)) < len(self._nodes):
            node = self._nodes[row]
            try:
                count = self._visit(row, node, choice)
            except UnsupportedError as error:
                if row > furthest:
                    furthest, tries = row, 0
                    is_baked = any(n < row and not doubt for n, doubt in self._doubts.items())
                    kind = BakedSize if is_baked else UnsupportedError
                    refusal = kind(f"{node_label(node.name, node.op, row)}: {error}")
                if not choices or (tries := tries + 1) > _MOST_TRIES:
                    raise refusal from None
                row, choice = choices.pop()
                del written[row:]
                self._shapes.forget_from(row)
                continue
            choices += [(row, choice + 1)] * (choice + 1 < count)
            written.append(self._shapes.take())
            choice = 0
        return Opened(self._rewritten(written), any(self._doubts.values()), self._output_types())

    def _output_types(self) -> dict[str, Value]:
        facts = {name: self._new.facts.get(name, Facts()).dims for name in self._content.outputs}
        return {
            name: Value(
                None, [dim if isinstance(dim, int) else self._labels.get(dim) for dim in dims]
            )
            for name, dims in facts.items()
            if dims is not None
        }

    def _rewritten(self, written: list[list[NodeRecord]]) -> Content:
        """Return the graph with the new nodes, and without the nodes that no output needs."""
        content = self._content
        if all(
            len(new) == 1 and new[0] is old for new, old in zip(written, self._nodes, strict=True)
        ):
            return content
        nodes = live_nodes([node for each in written for node in each], content.outputs)
        before = read_counts(content.nodes.records(), content.outputs)
        after = read_counts(nodes, content.outputs)
        tensors = {n: t for n, t in content.tensors.items() if after[n] or not before[n]}
        tensors |= {n: t for n, t in self._shapes.tensors.items() if after[n]}
        return replace_nodes(content, nodes, tensors)

    def _record(self, name: str, layout: Layout, row: int) -> None:
        """Note a value's layout, and give it the dims that follow."""
        self._layouts[name] = layout
        if layout:
            opened = [f for factors in layout.values() for f in factors if f in self._was]
            self._combine(tuple(f for f in opened if opened.count(f) > 1))
            old = self._old.facts[name]
            self._new.facts[name] = Facts(old.element, _dims(old.shape, layout))
            if name in self._outputs:
                others = reshaped_layouts(layout, old.shape, old.shape, self._was)
                is_plain = _sharing(layout) <= min(map(_sharing, others), default=len(opened))
                require(is_plain, "would have that dim in another axis than its own")
        self._shapes.note_dims(name, row)

    def _combine(self, factors: Dims) -> None:
        """Note that a node works along these factors, which it must not if one had the size 1."""
        opened = [factor for factor in factors if factor in self._was]
        require(
            all(self._was[factor] != 1 for factor in opened),
            "works along that dim, so that its items would affect each other",
        )
        if opened:
            self._combined |= {self._was[factor] for factor in opened}
            self._combined.add(product(self._was.get(factor, factor) for factor in factors))

    def _is_measure(self, name: str) -> bool:
        """Return whether a value holds sizes, of which one depends on an opened dim."""
        old, new = self._old.facts.get(name), self._new.facts.get(name)
        if not old or not new or new.items is None or new.tensor:
            return False
        return list(new.items.flat) != list(old.entries.flat)

    def _visit(self, row: int, node: NodeRecord, choice: int) -> int:
        """Write the nodes that take a node's place, and return how many choices there are for it."""
        self._shapes.begin(node)
        read = list(values_read(node))
        moving = [name for name in read if self._layouts.get(name)]
        try:
            measures = list(filter(self._is_measure, read))
            count, layouts = 1, list[Layout]()
            require(
                node.op not in ops.RANDOM or node.op == "Dropout",
                "draws random numbers, which cannot be compared",
            )
            self._require_no_old_size(node)
            if not moving and not measures:
                self._shapes.add(node)
            elif not self._new.schema(node):
                raise UnsupportedError("nothing shows how it treats another size")
            elif node.op in ("ConstantOfShape", "Expand"):
                layouts = [self._expand(node)]
            elif node.op in ("Shape", "Size") or not moving:
                self._measure(node)
            elif node.op in ops.RESHAPING:
                count, layouts = self._reshape(row, node, choice)
            elif node.op == "Resize" and len(node.inputs) == 4 and node.inputs[3]:
                layouts = [self._resize(node)]
            elif node.op == "GatherND":
                layouts = [self._gather_nd(node)]
            elif node.op == "Gather" and self._picks_along_dim(node):
                layouts = [self._gather(node)]
            else:
                require(not measures, "computes with the size of that dim")
                layouts = self._follow(node, LINKS[node.op](self._old.call(node)))
            for place, name in enumerate(node.outputs):
                if name:
                    self._record(name, layouts[place] if layouts else {}, row)
        except RULE_FAILURES:
            raise UnsupportedError("nothing shows how it treats another size") from None
        return count

    def _measure(self, node: NodeRecord) -> None:
        """Keep arithmetic on sizes, as long as its results are known."""
        (result,) = self._shapes.add(node)
        is_known = result.tensor or (
            result.items is not None and None not in list(result.items.flat)
        )
        require(is_known, "computes with the size of that dim")

    def _follow(self, node: NodeRecord, links: Links) -> list[Layout]:
        """Keep a node whose axes are linked, and return the layouts of its results."""
        found: dict[Hashable, Dims] = {}
        labelled = [*links.inputs, *[()] * len(node.inputs)]
        for name, labels in zip(node.inputs, labelled, strict=False):
            for axis, factors in self._layouts.get(name, {}).items():
                require(labels and labels[axis] is not None, "needs the old size of that dim")
                agrees = found.setdefault(labels[axis], factors) == factors
                require(agrees, "its inputs have that dim in different places")
        kept = {label for labels in links.outputs for label in labels}
        for label, factors in found.items():
            if label in links.mixed or label not in kept:
                self._combine(factors)
        # The indices of a MaxPool count through the whole batch, and training gives statistics.
        has_more = node.op in ("BatchNormalization", "LayerNormalization", "MaxPool", "Attention")
        require(not (has_more and any(node.outputs[1:])), "its further results are not followed")

        inputs = list(node.inputs)
        for place, (name, labels) in enumerate(zip(node.inputs, labelled, strict=False)):
            for axis, label in enumerate(labels if name else ()):
                if label in found and axis not in self._layouts.get(name, {}):
                    require(label in kept and label not in links.mixed, _fits_only(name))
                    size = None if links.broadcasts else product(found[label])
                    inputs[place] = self._spread(inputs[place], name, axis, size)
        changed = node if tuple(inputs) == node.inputs else node._replace(inputs=tuple(inputs))
        result = self._shapes.add(changed)[0]
        for axis, label in enumerate(links.outputs[0]):
            if label in found and label in links.resized:
                old, size = self._old.facts[node.outputs[0]].shape[axis], result.shape[axis]
                require(
                    not isinstance(size, int) and self._was.setdefault(size, old) == old,
                    "nothing shows its result's size",
                )
                found[label] = (size,)
        each = [*links.outputs, *[links.outputs[-1]] * len(node.outputs)]
        return [{a: found[label] for a, label in enumerate(ls) if label in found} for ls in each]

    def _require_no_old_size(self, node: NodeRecord) -> None:
        """Refuse a factor that an exporter may have computed from the size, as for a mean."""
        sizes = [size for size in self._combined if isinstance(size, int)]
        for name in node.inputs if sizes and node.op in ("Div", "Mul") else ():
            if (x := self._old.facts.get(name, Facts())).tensor and x.tensor.size == 1:
                number = float(x.array.item())
                baked = (n for size in sizes for n in (size, size - 1, size / (size - 1)) if n != 1)
                is_baked = any(
                    abs(number**sign / n - 1) < 1e-6 for n in baked for sign in (1, -1) if number
                )
                require(not is_baked, f"its constant {number:g} seems to come from the old size")

    def _spread(self, name: str, source: str, axis: int, size: Size | None) -> str:
        """Return a value with 1 along the axis, or `size` if that is given, in place of the old size.

        `source` is the same value in the old graph.
        """
        old = self._old.facts[source]
        if old.shape[axis] != 1:
            require(old.tensor, _fits_only(source))
            array = self._new.facts[name].array
            first = array.take([0], axis)
            require(bool((array == first).all()), _fits_only(source))
            name = self._shapes.constant(first)
        if size is None:
            return name
        return self._shapes.expanded(name, [size if n == axis else 1 for n in range(old.rank)])

    def _reshape(self, row: int, node: NodeRecord, choice: int) -> tuple[int, list[Layout]]:
        x, old = node.inputs[0], self._old.facts[node.outputs[0]].shape
        layout, as_it_is = self._layouts.get(x, {}), self._new.results(node)[0].dims
        options = reshaped_layouts(layout, self._old.facts[x].shape, old, self._was)
        target = self._new.facts[node.inputs[1]] if node.op == "Reshape" else None
        if target is None or self._is_measure(node.inputs[1]):
            # The node itself says where the dim goes. A Squeeze without axes depends on its size.
            call = self._old.call(node)
            is_sure = node.op != "Squeeze" or call.axes(1)
            own = [each for each in options if _dims(old, each) == as_it_is and is_sure]
            options = own if own or target is None else options
        require(options, "splits or removes that dim")

        def cost(each: Layout) -> tuple[object, ...]:
            """Prefer an axis of its own, then the front of one, then the node as it is."""
            is_new = _dims(old, each) != as_it_is
            is_first = not is_new and all(a == 0 and fs[0] in self._was for a, fs in each.items())
            sharing = _sharing(each) + sum(fs[0] not in self._was for fs in each.values())
            return not is_first, sharing, is_new, each.keys() != layout.keys()

        chosen = sorted(options, key=cost)[choice]
        if (dims := _dims(old, chosen)) == as_it_is:
            self._shapes.add(node)
        else:
            self._shapes.reshape(node, dims)
        opened = [self._was.get(f) for fs in chosen.values() for f in fs if len(fs) > 1]
        has_rest = bool(target and target.tensor and -1 in target.array)
        self._doubts.pop(row, None)
        if dims != as_it_is:
            self._doubts[row] = has_rest and bool(set(opened) - {None, 1})
        return len(options), [chosen]

    def _expand(self, node: NodeRecord) -> Layout:
        x, shape = (node.inputs[0] if node.op == "Expand" else ""), node.inputs[-1]
        require(not self._is_measure(x) and not self._layouts.get(shape), "expands a size")
        old, entries = self._old.facts[node.outputs[0]].shape, list(self._new.facts[shape].entries)
        was, first = list(self._old.facts[shape].entries), len(old) - len(entries)
        shift = len(old) - self._old.facts[x].rank if x else 0
        layout = {axis + shift: factors for axis, factors in self._layouts.get(x, {}).items()}
        wanted = list(entries)
        for place, entry in enumerate(entries):
            axis = first + place
            if axis in layout:
                own = self._old.facts[x].shape[axis - shift]
                require(old[axis] == own, "repeats its input along that dim")
                is_fit = entry in (1, product(layout[axis]))
                require(is_fit or entry == was[place], "expands that dim to another")
                wanted[place] = entry if is_fit else 1
            elif entry != was[place]:
                is_free = not x or axis < shift or self._old.facts[x].shape[axis - shift] == 1
                require(entry in self._was and is_free, "computes with the size of that dim")
                layout[axis] = (entry,)
        is_same = wanted == entries
        self._shapes.add(
            node if is_same else node._replace(inputs=(x, self._shapes.vector(wanted)))
        )
        return layout

    def _resize(self, node: NodeRecord) -> Layout:
        """Follow a Resize to given sizes, which must leave the opened dims as they are."""
        x, call = node.inputs[0], self._old.call(node)
        layout, old = self._layouts.get(x, {}), self._old.facts[node.outputs[0]].shape
        require(all(old[a] == call[0].shape[a] for a in layout), "resizes to the old size")
        is_plain = call.attrs.get("keep_aspect_ratio_policy", "stretch") == "stretch"
        is_cropped = call.attrs.get("coordinate_transformation_mode") == "tf_crop_and_resize"
        require(layout and is_plain and not is_cropped, "nothing shows how it treats another size")
        dims = _dims(old, layout)
        if self._new.results(node)[0].dims != dims:
            # Rows and columns that keep their size here may be meant to be brought to that size.
            require(
                max(layout) < 2 and not self._is_measure(node.inputs[3]), "resizes to the old size"
            )
            sizes = [dims[axis] for axis in call.axes(len(node.inputs)) or range(len(dims))]
            node = node._replace(inputs=(*node.inputs[:3], self._shapes.vector(sizes)))
        self._shapes.add(node)
        return layout

    def _picks_along_dim(self, node: NodeRecord) -> bool:
        call = self._old.call(node)
        return call.axis(call.attrs.get("axis", 0)) == 0 and 0 in self._layouts.get(
            node.inputs[0], {}
        )

    def _gather(self, node: NodeRecord) -> Layout:
        """Rewrite a Gather that takes the same places from each item of a flattened batch."""
        x, call = node.inputs[0], self._old.call(node)
        layout, fault = self._layouts[x], "takes fixed places along that dim"
        (batch, *rest), (_, *others) = layout[0], self._new.facts[x].shape
        count, length = self._was.get(batch), product(rest)
        if len(layout) > 1 or not (isinstance(count, int) and isinstance(length, int)):
            raise UnsupportedError(fault)
        require(call[1].tensor and call[1].shape[:1] == (count,), fault)
        indices = call[1].array % (count * length)
        starts = np.arange(count).reshape(-1, *[1] * (indices.ndim - 1)) * length
        require((indices[0] < length).all() and (indices - starts == indices[0]).all(), fault)
        items = self._shapes.op("Reshape", x, self._shapes.vector([-1, length, *others]))
        inputs = items, self._shapes.constant(np.asarray(indices[0]))
        self._shapes.add(NodeRecord(node.name, "Gather", inputs, node.outputs, {"axis": 1}))
        return {0: (batch,)}

    def _gather_nd(self, node: NodeRecord) -> Layout:
        """Rewrite a GatherND whose constant indices take the same places from each item."""
        x, call = node.inputs[0], self._old.call(node)
        layout, shape = self._layouts.get(x, {}), call[0].static
        require(layout.keys() == {0} and call[1].tensor and shape, "needs the old size of that dim")
        indices: Array = call[1].array
        depth, sizes = indices.shape[-1], shape or ()
        rows = np.arange(sizes[0]).reshape(-1, *[1] * (indices.ndim - 2))
        require(
            not call.attrs.get("batch_dims")
            and indices.ndim > 1
            and len(indices) == sizes[0]
            and (indices[..., 0] == rows).all()
            and (indices[..., 1:] == indices[0, ..., 1:]).all(),
            "takes fixed places along that dim",
        )
        places = np.zeros(indices.shape[1:-1], np.int64)
        for axis in range(1, depth):
            places = places * sizes[axis] + indices[0, ..., axis] % sizes[axis]
        flat = self._shapes.vector([0, product(sizes[1:depth]) or 0, *sizes[depth:]])
        inputs = self._shapes.op("Reshape", x, flat), self._shapes.constant(np.asarray(places))
        self._shapes.add(NodeRecord(node.name, "Gather", inputs, node.outputs, {"axis": 1}))
        return layout


def _dims(old: Dims, layout: Layout) -> Dims:
    """Return a value's dims in the new graph."""
    sizes = [product(layout[axis]) if axis in layout else size for axis, size in enumerate(old)]
    dims = tuple(size for size in sizes if size is not None)
    require(len(dims) == len(old), "its shape is too hard to follow")
    return dims


def _sharing(layout: Layout) -> int:
    """Count the axes in which an opened dim is not alone."""
    return sum(len(factors) > 1 for factors in layout.values())


def _fits_only(name: str) -> str:
    return f"its input {name!r} fits only the old size"
