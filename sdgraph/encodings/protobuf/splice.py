"""Cutting tensors out of a protobuf message, and putting them back, without copying their payloads.

A reader swaps each tensor for a small stand-in, and gives the library what is left. A writer has the
library serialise stand-ins, and swaps each for pieces that stream the payload.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from sdgraph.core import limits
from sdgraph.core.payload import Chunk
from sdgraph.encodings.protobuf import wire
from sdgraph.encodings.protobuf.messages import Message

Item = TypeVar("Item")

# For each field that leads to tensors, the route inside it. None is a tensor.
Route = dict[int, "Route | None"]


class Pieces(NamedTuple):
    """Bytes of a known size, in parts. A part that is an iterable is read only when it is written."""

    size: int
    parts: list[Chunk | Iterable[Chunk]]

    def chunks(self) -> Iterator[Chunk]:
        for part in self.parts:
            yield from [part] if isinstance(part, bytes | memoryview) else part


def route_through(root: type[Message], fields: Mapping[str, Iterable[str]]) -> Route:
    """Build the route from a message type to its tensors.

    `fields` lists the fields to follow in each message. A message that it lacks is a tensor.
    """
    routes: dict[str, Route] = {name: {} for name in fields}
    pending = [root.DESCRIPTOR]
    for message in pending:
        for name in fields.get(message.name, ()) if not routes.get(message.name) else ():
            field = message.fields_by_name[name]
            routes[message.name][field.number] = routes.get(field.message_type.name)
            pending.append(field.message_type)
    return routes[root.DESCRIPTOR.name]


def splice(
    data: Chunk,
    route: Route,
    swap: Callable[[int, int], Pieces],
    is_worth_entering: Callable[[int, int], bool],
    span: tuple[int, int] | None = None,
) -> Pieces:
    """Return the message, or a span of its fields, with `swap(start, stop)` in place of each tensor."""
    start, end = span or (0, len(data))
    return _splice_range(data, start, end, route, swap, is_worth_entering, 0)


# Not a closure of `splice`: one that calls itself is a cycle, and would keep the file mapped.
def _splice_range(
    data: Chunk,
    start: int,
    end: int,
    route: Route,
    swap: Callable[[int, int], Pieces],
    is_worth_entering: Callable[[int, int], bool],
    depth: int,
) -> Pieces:
    limits.enforce("the nesting of messages", depth, limits.MAX_MESSAGE_NESTING)
    parts: list[Chunk | Iterable[Chunk]] = []
    size, copied = end - start, start
    for number, wire_type, head, body, stop in wire.scan(data, start, end):
        if number not in route or wire_type != wire.DELIMITED:
            continue
        inner = route[number]
        if inner is None:
            new = swap(body, stop)
        elif not depth or is_worth_entering(body, stop):
            new = _splice_range(data, body, stop, inner, swap, is_worth_entering, depth + 1)
        else:
            continue
        new_head = wire.field_head(number, new.size)
        parts.append(b"".join((data[copied:head], new_head)) if copied < head else new_head)
        parts += new.parts
        size += len(new_head) + new.size - (stop - head)
        copied = stop
    if copied < end:
        parts.append(data[copied:end])
    return Pieces(size, parts)


class StandIns(list[Item]):
    """Items, each with a token that no file can hold by chance or by design."""

    def __init__(self) -> None:
        self.mark = os.urandom(12)

    def token_for(self, item: Item) -> bytes:
        """Add an item, and return its token."""
        self.append(item)
        return self.mark + (len(self) - 1).to_bytes(4, "little")

    def item_for(self, token: bytes) -> Item:
        """Return the item of the token that these bytes end in."""
        return self[int.from_bytes(token[-4:], "little")]

    def swapped(self, message: bytes, route: Route, swap: Callable[[Item], Pieces]) -> Pieces:
        """Return the message with `swap(item)` in place of each tensor, which must end in a token."""
        return splice(
            message,
            route,
            lambda start, stop: swap(self.item_for(message[start:stop])),
            lambda start, stop: message.find(self.mark, start, stop) >= 0,
        )
