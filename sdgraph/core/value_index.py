"""The index behind `Graph.producer` and `Graph.consumers`."""

from itertools import chain, repeat

from sdgraph.core.attributes import NO_ATTRS, NestedGraph, find_nested
from sdgraph.core.content import Content
from sdgraph.core.errors import UnknownName


class ValueIndex:
    """For each value, the rows of the nodes that produce it and of those that read it, in order."""

    def __init__(self, content: Content) -> None:
        self._producers: dict[str, list[int]] = {}
        self._consumers: dict[str, list[int]] = {}
        nodes = content.nodes.all_columns()
        for row, outputs in enumerate(nodes.outputs):
            for name in set(outputs):
                self._producers.setdefault(name, []).append(row)
        all_attrs = nodes.attrs if content.nodes.may_nest else repeat(NO_ATTRS)
        for row, (inputs, attrs) in enumerate(zip(nodes.inputs, all_attrs, strict=False)):
            read = set(inputs)
            for _, graph in find_nested(attrs, NestedGraph) if attrs else ():
                read.update(graph._outer_reads(1))
            for name in read:
                self._consumers.setdefault(name, []).append(row)
        listed = chain(content.inputs, content.outputs, content.stored_names(), content.declared)
        self._names = {*listed, *self._producers, *self._consumers} - {""}

    def producers(self, name: str) -> list[int]:
        return self._producers.get(self._known(name), [])

    def consumers(self, name: str) -> list[int]:
        return self._consumers.get(self._known(name), [])

    def _known(self, name: str) -> str:
        if not isinstance(name, str) or name not in self._names:
            raise UnknownName(f"no value is named {name!r}", name, self._names)
        return name
