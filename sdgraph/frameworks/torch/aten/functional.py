"""Rewrites a program so that no op writes to memory.

Each tensor is a *place*: a base, or a view of another place. An op that writes gives its place a new
value, which is written back into each place on the way to the base. The base's other views are then
stale, and are taken again when they are next read. Where it is not sure that two bases share memory, a
write to one makes the other unreadable, so that such a program is refused.
"""

from collections import ChainMap
from collections.abc import Collection, Hashable, Iterable, MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sdgraph.core import limits
from sdgraph.core.content import Content
from sdgraph.core.errors import Error, FormatError, UnsupportedError
from sdgraph.core.graph import content_of
from sdgraph.core.names import UniqueNames
from sdgraph.core.node import NodeRecord
from sdgraph.core.tensors import Tensor
from sdgraph.core.value import Value
from sdgraph.frameworks.torch.aten import residue
from sdgraph.frameworks.torch.aten.aliasing import (
    IN_PLACE_VIEWS,
    Sharing,
    may_return_itself,
    sharing_of,
)
from sdgraph.frameworks.torch.aten.arguments import (
    Arguments,
    Read,
    arguments_of,
    completed,
    mapped,
    reads_in,
)
from sdgraph.frameworks.torch.aten.schemas import WRAPPERS, Schema, full_name, schema_named


class Call(NamedTuple):
    """The residue of a rewritten node. Its arguments read the rewritten values."""

    op: str
    arguments: Arguments
    # The row of the main graph's node that it comes from, or -1.
    row: int
    # The types that the program states for the results.
    stated: Sequence[Value] = ()
    # The values that it reads which are Python's numbers.
    numbers: Collection[str] = ()
    # Whether the result must get the dtype of the first argument.
    is_in_place: bool = False
    # For a view: it is to give its first argument instead, with this result replaced by this value.
    writes_back: tuple[int, str] | None = None
    # That of the first argument, for an op that reads memory by strides.
    layout: residue.Layout | None = None
    problem: Error | None = None


@dataclass(eq=False)
class _Group:
    """Bases that may share memory, with the time and the value of the last write to one."""

    time: int = 0
    written: str = ""
    joined: "_Group | None" = None

    def leader(self) -> "_Group":
        group = self
        while group.joined:
            group.joined = group.joined.joined or group.joined
            group = group.joined
        return group


@dataclass(eq=False)
class _Place:
    """A tensor of the program. `value` is what it held at `time`."""

    value: str
    time: int
    group: _Group = field(default_factory=_Group)
    # For a view: the node that takes it from `parent`, and which of the results it is.
    parent: "_Place | None" = None
    view: tuple[NodeRecord, int] | None = None
    is_written: bool = False
    is_reshaped: bool = False
    # An earlier place that may be this very tensor, and so share a shape that is changed in place.
    twin: "_Place | None" = None

    def __post_init__(self) -> None:
        self.base: _Place = self.parent.base if self.parent else self
        # A base is unreadable after a later write to its group.
        self.valid_until = self.time


_Scope = MutableMapping[str, _Place]


class Functional:
    """The rewritten nodes of one graph. The values in `cut` are taken as given.

    A value keeps its name where it is first computed, unless that name is among `reserved`.
    """

    def __init__(
        self, content: Content, cut: Collection[str] = (), reserved: Iterable[str] = ()
    ) -> None:
        self.nodes: list[NodeRecord] = []
        self.tensors: dict[str, Tensor] = dict(content.tensors)
        # The nodes that must run although nothing reads them, since their effects are not known.
        self._forced: list[int] = []
        self._time, self._row, self._depth = 0, -1, 0
        self._most = limits.most_unfolded(len(content.nodes))
        given = dict.fromkeys((*content.inputs, *self.tensors, *cut))
        self.names = UniqueNames(content.declared)
        for name in (*given, *reserved):
            self.names.claim(name)
        self._numbers = {
            name for name in (*content.inputs, *cut) if residue.is_number(content, name)
        }
        self._given = {name: _Place(name, 0) for name in given}
        self._tie_weights(content)
        self._scope: _Scope = dict(self._given)
        for self._row, node in enumerate(content.nodes.records()):
            self._node(content, node, self._scope, "")
            self._scope.update({name: self._given[name] for name in node.outputs if name in cut})
        self._row, self._content = -1, content

    def _tie_weights(self, content: Content) -> None:
        groups: dict[Hashable, _Group] = {}
        for name, tensor in self.tensors.items():
            key = None if residue.overlaps(content, name) else tensor.identity
            self._given[name].group = groups.setdefault(key, _Group())

    def final(self, name: str) -> str:
        """Return the value that one of the graph's names has after the last node."""
        return self._read(self._scope, name)

    def updates(self) -> dict[str, str]:
        """Return the new values of the inputs and weights that a call changes. Call it last."""
        stated = residue.updates_of(self._content).items()
        pairs = [
            (n, self.final(new)) for n, new in stated if n in self._given and new in self._scope
        ]
        for name, new in pairs:
            call = Call("copy", {"self": Read(name), "src": Read(new), "non_blocking": False}, -1)
            self._write(self._given[name], self._add(NodeRecord(name, "copy"), call, [name])[0])
        return {
            name: value
            for name, place in self._given.items()
            if (place.is_written or name in self.tensors)
            and (value := self._current(place)) != name
        }

    def needed(self, values: Iterable[str], updates: dict[str, str]) -> list[NodeRecord]:
        """Return the nodes that the values depend on, in this call or through state in a later one."""
        rows = {name: row for row, node in enumerate(self.nodes) for name in node.outputs}
        found = set(self._forced)
        pending = [*values, *(name for row in found for name in self.nodes[row].inputs)]
        later = {name: value for name, value in updates.items() if name in self.tensors}
        while pending:
            if (name := pending.pop()) in later:
                pending.append(later.pop(name))
            elif name in rows and rows[name] not in found:
                found.add(rows[name])
                pending += self.nodes[rows[name]].inputs
        return [self.nodes[row] for row in sorted(found)]

    def _add(self, node: NodeRecord, call: Call, names: Iterable[str]) -> tuple[str, ...]:
        """Add a node, and return its results' unique names."""
        limits.enforce("the number of nodes, with writes unfolded,", len(self.nodes), self._most)
        outputs = tuple(name and self.names.claim(name) for name in names)
        reads = [*reads_in(tuple(call.arguments.values())), *(call.writes_back or ())[1:]]
        inputs = tuple(dict.fromkeys(map(str, reads)))
        call = call._replace(numbers=self._numbers)
        self.nodes.append(NodeRecord(node.name, full_name(node), inputs, outputs, residue=call))
        return outputs

    def _refused(self, name: str, why: str, *reads: str) -> str:
        """Return a value that refuses the program if anything needs it."""
        call = Call("", {"reads": tuple(map(Read, reads))}, -1, problem=UnsupportedError(why))
        return self._add(NodeRecord(name, "alias"), call, [name])[0]

    def _read(self, scope: _Scope, name: str) -> str:
        if name not in scope:
            raise FormatError(f"nothing produces the value {name!r} before it is read")
        if (scope[name].twin or scope[name]).is_reshaped:
            return self._refused(name, "it is read after its shape was changed in place")
        return self._current(scope[name])

    def _current(self, place: _Place) -> str:
        """Return what a place holds now, and take its stale views again for that."""
        base, stale = place.base, []
        if (group := base.group.leader()).time > base.valid_until:
            why = (
                "it may share memory with a tensor that is written to, which depends on the strides"
            )
            return self._refused(place.value, why, place.value, group.written)
        while place.parent and place.time < base.time:
            stale.append(place)
            place = place.parent
        value = place.value
        for place in reversed(stale):
            node, index, call = self._view_of(place, value)
            value = place.value = self._add(node, call, node.outputs)[index]
            place.time = base.time
        return value

    def _view_of(self, place: _Place, parent: str) -> tuple[NodeRecord, int, Call]:
        assert place.view
        node, index = place.view
        call: Call = node.residue
        arguments = call.arguments | {next(iter(call.arguments)): Read(parent)}
        return node, index, call._replace(arguments=arguments)

    def _write(self, place: _Place, value: str) -> None:
        """Give a place, which must be current, a new value."""
        self._time += 1
        while place.parent:
            node, index, call = self._view_of(place, place.parent.value)
            place.value, place.time, place = value, self._time, place.parent
            call = call._replace(writes_back=(index, value))
            (value,) = self._add(node, call, [f"{node.name}/written"])
        place.value, place.is_written = value, True
        place.time = place.valid_until = self._time
        group = place.group.leader()
        group.time, group.written = self._time, value

    def _node(self, content: Content, node: NodeRecord, scope: _Scope, prefix: str) -> None:
        op, problem = full_name(node), None
        schema = schema_named(op)
        arguments: Arguments = {"inputs": tuple(Read(name) for name in node.inputs if name)}
        try:
            arguments = completed(op, schema, arguments_of(node)) if schema else arguments
            if op in WRAPPERS:
                self._inline(content, node, arguments, scope, prefix)
                return
        except Error as error:
            schema, problem = None, error
        stated = [content.type_of(name) for name in node.outputs]
        reading = {
            k: mapped(v, lambda r: Read(self._read(scope, r.name))) for k, v in arguments.items()
        }
        call = Call(op, reading, self._row, stated, problem=problem)
        if schema is None:
            self._forced.append(len(self.nodes))
            outputs = self._add(node, call, (name and prefix + name for name in node.outputs))
            scope.update(
                {n: _Place(v, self._time) for n, v in zip(node.outputs, outputs, strict=True)}
            )
        else:
            self._known(content, node, schema, arguments, call, scope, prefix)

    def _known(
        self,
        content: Content,
        node: NodeRecord,
        schema: Schema,
        arguments: Arguments,
        call: Call,
        scope: _Scope,
        prefix: str,
    ) -> None:
        """Add the node of an op that has a schema, and note what its results share memory with."""
        first = next(iter(arguments.values()), None)
        source = scope[first.name] if type(first) is Read else None
        written = [n for n, each in enumerate(schema.parameters.values()) if each.is_written]
        is_reshaping = node.op.partition(".")[0] in IN_PLACE_VIEWS
        is_in_place = written == [0] and len(node.outputs) == 1 and not is_reshaping
        if (written and not (is_in_place or is_reshaping)) or node.op.startswith("_assert_"):
            self._forced.append(len(self.nodes))
        if type(first) is Read and node.op.startswith("as_strided"):
            call = call._replace(layout=residue.layout_of(content, first.name))
        call = call._replace(is_in_place=is_in_place)
        outputs = self._add(node, call, (name and prefix + name for name in node.outputs))
        self._numbers.update(
            value
            for name, value in zip(node.outputs, outputs, strict=True)
            if schema.gives_numbers or (node.domain and residue.is_number(content, name))
        )
        if is_in_place and source:
            self._write(source, outputs[0])
            scope[node.outputs[0]] = source
            return
        sharing, added = sharing_of(content, node, schema, arguments), self.nodes[-1]
        shared = self._joined(scope, arguments) if sharing is Sharing.UNSURE else None
        for index, (name, value) in enumerate(zip(node.outputs, outputs, strict=True)):
            if sharing is Sharing.VIEW:
                scope[name] = _Place(value, self._time, parent=source, view=(added, index))
            else:
                scope[name] = _Place(value, self._time, shared or _Group())
        if source and sharing is not Sharing.COPY and may_return_itself(node.op):
            scope[node.outputs[0]].twin = source.twin or source
        elif source and is_reshaping:
            (source.twin or source).is_reshaped = True

    def _joined(self, scope: _Scope, arguments: Arguments) -> _Group:
        """Make one group of the arguments' bases."""
        bases = [scope[name].base for name in reads_in(tuple(arguments.values()))]
        groups = dict.fromkeys(base.group.leader() for base in bases)
        latest = max(groups, key=lambda group: group.time, default=_Group())
        # Writes from before do not concern the newcomers, which are current.
        for base in bases:
            if base.group.leader().time <= base.valid_until:
                base.valid_until = self._time
        for group in groups:
            group.joined = None if group is latest else latest
        return latest

    def _inline(
        self, content: Content, node: NodeRecord, arguments: Arguments, scope: _Scope, prefix: str
    ) -> None:
        """Put the body of `no_grad` or of `autocast` in the place of its node."""
        limits.enforce("the nesting of graphs", self._depth, limits.MAX_GRAPH_NESTING)
        body, operands = content_of(arguments["body"]), list(reads_in(tuple(arguments.values())))
        if "autocast" in node.op and arguments["enabled"]:
            devices = (residue.device_of(body, name) for name in body.declared)
            kinds = {device.get("type") for device in devices if isinstance(device, dict)}
            if not kinds or arguments["device"] in kinds:
                raise UnsupportedError("autocast is enabled, and chooses each op's dtype")
        results = [name for name in node.outputs if name]
        if (len(body.inputs), len(body.outputs)) != (len(operands), len(results)):
            raise FormatError("its body has other inputs or outputs than the node")
        if missing := [name for name in operands if name not in scope]:
            raise FormatError(f"nothing produces the value {missing[0]!r} before it is read")
        own = {inner: scope[outer] for inner, outer in zip(body.inputs, operands, strict=True)}
        for name, tensor in body.tensors.items():
            own[name] = _Place(self.names.claim(f"{prefix}{node.name}/{name}"), 0)
            self.tensors[own[name].value] = tensor
        inside: _Scope = ChainMap(own, scope)
        self._depth += 1
        for inner in body.nodes.records():
            self._node(body, inner, inside, f"{prefix}{node.name}/")
        self._depth -= 1
        for name, result in zip(results, body.outputs, strict=True):
            value = self._read(inside, result)
            call = Call("alias", {"self": Read(value)}, self._row)
            (own_value,) = self._add(node, call, [prefix + name])
            scope[name] = _Place(
                own_value, self._time, parent=inside[result], view=(self.nodes[-1], 0)
            )
            self._numbers.update([own_value] * (value in self._numbers))


def needed_nodes(
    content: Content, outputs: Collection[str], cut: Collection[str]
) -> list[NodeRecord]:
    """Return the nodes that the outputs depend on, also by what they write."""
    functional = Functional(content, cut)
    finals = [functional.final(name) for name in outputs]
    rows = {node.residue.row for node in functional.needed(finals, functional.updates())}
    return [node for row, node in enumerate(content.nodes.records()) if row in rows]
