"""Copying the nodes that a signature runs: calls are unfolded, and variables become plain values."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import or_

from sdgraph.core import limits
from sdgraph.core.attributes import Attrs, AttrValue
from sdgraph.core.content import Content
from sdgraph.core.errors import FormatError, UnsupportedError, naming
from sdgraph.core.node import Names, NodeRecord
from sdgraph.core.residue import residue_for, tag_residue
from sdgraph.encodings.protobuf.messages import parse
from sdgraph.frameworks.tensorflow.freezing import resources
from sdgraph.frameworks.tensorflow.freezing.body import Body, Bound, node_of
from sdgraph.frameworks.tensorflow.freezing.branches import BRANCHING, Specialiser
from sdgraph.frameworks.tensorflow.freezing.library import (
    Call,
    Library,
    require_arguments,
)
from sdgraph.frameworks.tensorflow.freezing.loading import Loaded, Resource
from sdgraph.frameworks.tensorflow.freezing.ordering import Ordering, race
from sdgraph.frameworks.tensorflow.freezing.variable_ops import READS, WRITES
from sdgraph.frameworks.tensorflow.messages import TENSORFLOW, pb
from sdgraph.frameworks.tensorflow.naming import (
    BACK_EDGES,
    CONSTS,
    REFUSAL,
    TABLES,
    VARIABLES,
    output_count,
    output_labels,
)
from sdgraph.frameworks.tensorflow.ops import OPS

# The ops that pass their first input on, with the ops that do so for a plain tensor.
_ROUTING = {"Switch": "Switch", "RefSwitch": "Switch", "Enter": "Enter", "RefEnter": "Enter"}
_PASSING = _ROUTING | {"Identity": "Identity", "RefIdentity": "Identity"}


@dataclass
class _Frame:
    """The main graph or one call, while its nodes are copied."""

    holder: Content
    nodes: Sequence[NodeRecord]
    values: dict[str, Bound]
    call: Call | None = None
    prefix: str = ""
    # What all its nodes come after: the uses of variables, and a node that places them in a branch.
    earlier: int = 0
    gate: tuple[str, ...] = ()
    # For each of its nodes that has been copied: the new name, and the uses that come before its end.
    copies: dict[str, tuple[str, int]] = field(default_factory=dict)


class Inliner:
    """Copies one signature. `assigned` are the variables that it changes, as a first run has found."""

    def __init__(
        self, library: Library, loaded: Loaded, assigned: Collection[Resource], needs_gates: bool
    ) -> None:
        self._library, self._loaded, self._assigned = library, loaded, assigned
        self._needs_gates, self._depth = needs_gates, 0
        self._ordering = Ordering()
        self.specialiser = Specialiser(library, self._apart)
        self.handles = resources.Handles(assigned)
        # In the order of their first assignments.
        self.written: dict[Resource, None] = {}

    def main(
        self, body: Body, graph: Content, nodes: Sequence[NodeRecord], fed: Mapping[str, str]
    ) -> dict[str, Bound]:
        """Copy nodes of the main graph, and return all its values. Those in `fed` are given."""
        frame = _Frame(graph, nodes, {name: Bound(new) for name, new in fed.items()})
        self._copy_all(body, frame)
        return frame.values

    def value_of(self, body: Body, bound: Bound) -> str:
        """Return a result of the signature. TensorFlow reads a reference when all has run."""
        if bound.shares and body.current.get(bound.shares[0]) != bound.shares[1]:
            raise race(bound.shares[0])
        return body.current.get(bound.variable, bound.name) if bound.variable else bound.name

    def _apart(self, body: Body, call: Call, arguments: Sequence[Bound]) -> list[Bound]:
        """Copy a function into a body of its own."""
        outer, self._ordering = self._ordering, Ordering()
        frame = self._call_frame(call, arguments)
        self._copy_all(body, frame)
        self._ordering = outer
        return self._results(frame)

    def _call_frame(self, call: Call, arguments: Sequence[Bound]) -> _Frame:
        function = call.function
        values = dict(zip(function.content.inputs, arguments, strict=True))
        return _Frame(function.content, function.nodes, values, call)

    def _results(self, frame: _Frame) -> list[Bound]:
        if missing := [name for name in frame.holder.outputs if name not in frame.values]:
            raise FormatError(f"nothing in function {frame.holder.name!r} produces {missing[0]!r}")
        return [frame.values[name] for name in frame.holder.outputs]

    def _copy_all(self, body: Body, frame: _Frame) -> None:
        self._depth += 1
        limits.enforce("the nesting of calls", self._depth - 1, limits.MAX_GRAPH_NESTING)
        # A loop's Merge reads these before they are copied.
        ahead = {
            n.name: body.names.claim(frame.prefix + n.name)
            for n in frame.nodes
            if n.op in BACK_EDGES
        }
        frame.values |= {f"{name}:0": Bound(f"{new}:0") for name, new in ahead.items()}
        for node in frame.nodes:
            name = ahead.get(node.name) or body.names.claim(frame.prefix + node.name)
            if missing := [value for value in node.inputs if value not in frame.values]:
                raise FormatError(f"node {name!r}: reads {missing[0]!r}, which nothing produces")
            inputs = [frame.values[value] for value in node.inputs]
            awaited = [frame.copies[other] for other in node.after if other in frame.copies]
            earlier = reduce(or_, (x.earlier for x in inputs), frame.earlier)
            earlier = reduce(or_, (uses for _, uses in awaited), earlier)
            attrs = frame.call.attrs_of(node) if frame.call and frame.call.attrs else node.attrs
            after = tuple(new for new, _ in awaited) + frame.gate * (not inputs)
            results, earlier = self._copy(
                body,
                frame,
                node,
                node._replace(name=name, attrs=attrs, after=after),
                inputs,
                earlier,
            )
            frame.copies[node.name] = name, earlier
            for value, result in zip(node.outputs, results, strict=False):
                frame.values.setdefault(value, result._replace(earlier=earlier))
        self._depth -= 1

    def _copy(
        self,
        body: Body,
        frame: _Frame,
        source: NodeRecord,
        node: NodeRecord,
        inputs: list[Bound],
        earlier: int,
    ) -> tuple[Sequence[Bound], int]:
        """Copy a node, which has its new name. Return its results, and the uses before its end."""
        if node.op in CONSTS and node.outputs and node.outputs[0] in frame.holder.tensors:
            tensor = frame.holder.tensors[node.outputs[0]]
            return [
                Bound(body.constant(node.name, tensor, node.attrs.get("dtype"), node.after))
            ], earlier
        if node.op in VARIABLES or node.op in TABLES:
            resource = self._loaded.resource(source, frame.call is not None)
            return [self.handles.add(body, node, resource, self._depth == 1)], earlier
        first = inputs[0] if inputs else Bound("")
        if first.variable and (node.op in READS or node.op in WRITES):
            return self._use(body, node, first.variable, inputs, earlier)
        if first.resource and node.op in _PASSING and not _reads(node, first):
            return self._pass(body, node, inputs), earlier

        shares = first.shares if node.op in _PASSING else None
        if node.op == "Identity" and first.variable and first.variable in self._assigned:
            shares = first.variable, body.current.get(first.variable, "")
        inputs, earlier = self._dereferenced(body, node, inputs, earlier)
        if call := self._library.call_of(node):
            return self._inline(body, node, call, inputs, earlier)
        if node.op in BRANCHING:
            return self._branch(body, node, inputs, earlier)
        if node.op == "IdentityN":
            node = node._replace(
                attrs={"T": resources.types_with_values(node.attrs.get("T"), inputs)}
            )
            names = self._plain(body, node, inputs)
            return [x._replace(name=name) for x, name in zip(inputs, names, strict=False)], earlier
        node = resources.for_table(node, inputs)
        if reason := resources.refusal(node, inputs):
            node = node._replace(attrs=node.attrs | {REFUSAL: reason})
        return [Bound(name, shares=shares) for name in self._plain(body, node, inputs)], earlier

    def _plain(self, body: Body, node: NodeRecord, inputs: Sequence[Bound]) -> list[str]:
        """Add a node as it is, but for its device and its hints. Return the names of its results."""
        has_handles = any(x.resource for x in inputs)
        attrs: Attrs = {
            name: value
            for name, value in node.attrs.items()
            if name[:1] != "_" or name == REFUSAL or (name == "_output_shapes" and not has_handles)
        }
        places, count, residue = self._output_places(node)
        outputs = tuple(f"{node.name}:{index}" for index in range(count))
        names = tuple(x.name for x in inputs)
        body.nodes.append(
            NodeRecord(node.name, node.op, names, outputs, attrs, "", node.after, residue)
        )
        return [outputs[place] for place in places]

    def _output_places(self, node: NodeRecord) -> tuple[Sequence[int], int, bytes | None]:
        """Return the true index of each output, their number, and the residue for the copy.

        In a function, the outputs of a custom op are known only by their names.
        """
        kept = node.op not in OPS and parse(pb.NodeResidue, residue_for(TENSORFLOW, node.residue))
        if not (kept and kept.output_labels):
            return range(len(node.outputs)), len(node.outputs), None
        op = self._library.definition(node.op)
        labels = output_labels(op, node.attrs, output_count(op, node.attrs) or 0) if op else []
        if not set(labels).issuperset(kept.output_labels):
            raise UnsupportedError(
                f"node {node.name!r}: the model does not define its op {node.op}"
            )
        residue = pb.NodeResidue(output_labels=labels).SerializeToString()
        return (
            list(map(labels.index, kept.output_labels)),
            len(labels),
            tag_residue(TENSORFLOW, residue),
        )

    def _pass(self, body: Body, node: NodeRecord, inputs: list[Bound]) -> list[Bound]:
        """Pass a handle or a reference on."""
        (handle, *_), attrs = inputs, dict(node.attrs)
        attrs["T"] = resources.dtype_of(handle.variable) if handle.variable else "resource"
        names = self._plain(body, node._replace(op=_PASSING[node.op], attrs=attrs), inputs)
        is_routed = handle.is_routed or node.op in _ROUTING
        return [Bound(name, handle.resource, is_routed=is_routed) for name in names]

    def _present(
        self, body: Body, handle: Bound, earlier: int, writes: bool = False
    ) -> tuple[str, int]:
        """Return the value that a variable has now, and the uses with this one among them."""
        variable = handle.variable
        if variable and writes:
            self.written[variable] = None
        if variable is None or variable not in self._assigned:
            return handle.name, earlier
        if handle.is_routed:
            raise UnsupportedError(
                f"it assigns the variable {variable.node.name!r}, and uses it in a conditional or a "
                "loop of version 1"
            )
        return body.current[variable], self._ordering.use(variable, earlier, writes)

    def _dereferenced(
        self, body: Body, node: NodeRecord, inputs: list[Bound], earlier: int
    ) -> tuple[list[Bound], int]:
        """Read each reference that the op takes as a plain tensor."""
        op, values = self._library.definition(node.op), []
        for index, x in enumerate(inputs):
            if x.shares:
                if body.current.get(x.shares[0]) != x.shares[1]:
                    raise race(x.shares[0])
                earlier = self._ordering.use(x.shares[0], earlier, False)
            if resources.is_reference(x) and not (op and index in op.mutated_inputs):
                name, earlier = self._present(body, x, earlier)
                x = Bound(name)
            values.append(x)
        return values, earlier

    def _use(
        self, body: Body, node: NodeRecord, variable: Resource, inputs: list[Bound], earlier: int
    ) -> tuple[list[Bound], int]:
        """Replace an op that reads or assigns a variable."""
        if len(inputs) != len(OPS[node.op].inputs):
            raise FormatError(f"node {node.name!r}: has the wrong number of inputs")
        writes = node.op in WRITES
        others, earlier = self._dereferenced(
            body, node._replace(op="Identity"), inputs[1:], earlier
        )
        value, earlier = self._present(body, inputs[0], earlier, writes)
        node = node._replace(inputs=(value, *(x.name for x in others)))
        result = (WRITES if writes else READS)[node.op](body, node, resources.dtype_of(variable))
        if writes:
            body.current[variable] = result
        return [Bound(result, variable if writes else None)], earlier

    def _inline(
        self, body: Body, node: NodeRecord, call: Call, inputs: list[Bound], earlier: int
    ) -> tuple[list[Bound], int]:
        """Copy a function in place of its call. A node of the call's name waits for its effects."""
        require_arguments(call, node, len(inputs), len(node.outputs))
        head, outer_needs_gates = call.function.head, self._needs_gates
        gate = node.after
        if self._needs_gates or gate:
            # The body runs in the branch and the loop of the call, and after what the call waits for.
            types = resources.types_with_values(call.types(head.signature.input_arg), inputs)
            inputs = _relayed(body, f"{node.name}/input", inputs, types, gate)
            start = body.names.claim(f"{node.name}/start")
            body.wait(start, (*gate, *(node_of(x.name) for x in inputs)))
            gate = (start,)
        frame = self._call_frame(call, inputs)
        frame.prefix, frame.earlier, frame.gate = f"{node.name}/", earlier, gate
        self._needs_gates |= call.function.needs_all_edges
        self._copy_all(body, frame)
        self._needs_gates = outer_needs_gates

        effects = call.function.effects(self._library)
        body.wait(node.name, (*gate, *(frame.copies[name][0] for name in effects)))
        results = self._results(frame)
        types = resources.types_with_values(call.types(head.signature.output_arg), results)
        earlier = reduce(or_, (uses for _, uses in frame.copies.values()), earlier)
        return _relayed(body, f"{node.name}/output", results, types, (node.name,)), earlier

    def _branch(
        self, body: Body, node: NodeRecord, inputs: list[Bound], earlier: int
    ) -> tuple[list[Bound], int]:
        """Copy a conditional or a loop, with functions that take and give the variables' values."""
        inputs = [
            x._replace(name=body.current.get(x.variable, x.name)) if x.variable else x
            for x in inputs
        ]
        with naming(f"node {node.name!r}"):
            copy = self.specialiser.specialised(node, inputs, self._assigned)
        for x in {x.variable: x for x in inputs if x.variable}.values():
            earlier = self._present(body, x, earlier, x.variable in copy.changed)[1]
        names = self._plain(body, copy.node, inputs)
        body.current |= {variable: names[index] for variable, index in copy.changed.items()}
        return [
            x._replace(name=name) for x, name in zip(copy.results, names, strict=False)
        ], earlier


def _relayed(
    body: Body, stem: str, values: Sequence[Bound], types: Sequence[AttrValue], after: Names
) -> list[Bound]:
    """Pass each value through an Identity that waits for `after`."""
    names = (body.names.claim(f"{stem}_{index}") for index in range(len(values)))
    return [
        x._replace(name=body.add(name, "Identity", [x.name], after, T=kind))
        for name, x, kind in zip(names, values, types, strict=True)
    ]


def _reads(node: NodeRecord, first: Bound) -> bool:
    """Return whether an op that passes its input on takes a reference's value, not the reference."""
    return resources.is_reference(first) and not node.op.startswith("Ref")
