"""Loading and parsing protobuf messages. A private pool lets them live beside a framework's own."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf.message import DecodeError, EncodeError

from sdgraph.core.errors import FormatError, UnsupportedError
from sdgraph.core.payload import Chunk

# The classes of messages are made at run time, so their fields cannot be typed.
Message = Any

MAX_MESSAGE_BYTES = (1 << 31) - 1


def messages(compiled: Path) -> SimpleNamespace:
    """Load a descriptor set, and return the classes of its files as attributes."""
    pool, types = descriptor_pool.DescriptorPool(), dict[str, Any]()
    for file in descriptor_pb2.FileDescriptorSet.FromString(compiled.read_bytes()).file:
        pool.Add(file)
        types |= pool.FindFileByName(file.name).message_types_by_name
    return SimpleNamespace(**{key: message_factory.GetMessageClass(t) for key, t in types.items()})


def parse(kind: type[Message], data: Chunk) -> Message:
    """Parse a message from its binary form."""
    try:
        return kind.FromString(data)
    except (DecodeError, UnicodeDecodeError, RecursionError):
        raise FormatError(
            f"is not a valid {kind.DESCRIPTOR.name}: it is damaged or cut short"
        ) from None


def parse_text(kind: type[Message], text: str) -> Message:
    """Parse a message from its text form."""
    try:
        # The binary parser holds it to the same depth as a binary file.
        message = text_format.Parse(text, kind(), descriptor_pool=kind.DESCRIPTOR.file.pool)
        return parse(kind, message.SerializeToString())
    except text_format.ParseError as error:
        line = f"line {error.GetLine()}: " if error.GetLine() else ""
        reason = str(error).partition(" : ")[2] if line else str(error)
        raise FormatError(f"{line}{_shorten(reason)}") from None
    except (ValueError, OverflowError, RecursionError, EncodeError) as error:
        raise FormatError(
            f"is not a valid {kind.DESCRIPTOR.name}: {_shorten(str(error))}"
        ) from None


def _shorten(reason: str) -> str:
    """Shorten the parser's reason, which quotes a line that may be the whole file."""
    return reason if len(reason) <= 300 else f"{reason[:100]} ... {reason[-150:]}"


def to_text(message: Message, *, utf8: bool) -> bytes:
    """Return a message's text form. Unknown fields are refused, since that form would lose them."""
    known = type(message)()
    known.CopyFrom(message)
    known.DiscardUnknownFields()
    if known.ByteSize() != message.ByteSize():
        raise UnsupportedError(
            "the model has protobuf fields that the text form cannot carry; write it as binary"
        )
    return text_format.MessageToString(message, as_utf8=utf8).encode()


def to_line(message: Message) -> str:
    """Return a message's text form on one line."""
    return text_format.MessageToString(message, as_one_line=True)


def enum_name(message: Message, field: str) -> str | int:
    """Return the name of an enum field's value, or the number if it has none."""
    number: int = getattr(message, field)
    values = message.DESCRIPTOR.fields_by_name[field].enum_type.values
    return next((value.name for value in values if value.number == number), number)


def assign(message: Message, field: str, value: object) -> None:
    """Set a scalar, an enum by its name, or a repeated field."""
    descriptor = message.DESCRIPTOR.fields_by_name[field]
    if descriptor.enum_type and isinstance(value, str):
        if value not in descriptor.enum_type.values_by_name:
            names = ", ".join(descriptor.enum_type.values_by_name)
            raise UnsupportedError(f"{field} cannot be {value!r}; it is one of {names}")
        value = descriptor.enum_type.values_by_name[value].number
    try:
        if isinstance(value, tuple):
            getattr(message, field).extend(value)
        else:
            setattr(message, field, value)
    except (TypeError, ValueError, AttributeError, OverflowError):
        raise UnsupportedError(f"{field} cannot be {value!r}") from None


def find_messages(roots: Iterable[Message], kind: type[Message]) -> Iterator[Message]:
    """Yield the messages of one type, however deep they lie inside the roots."""
    pending = list(roots)
    while pending:
        message = pending.pop()
        if isinstance(message, kind):
            yield message
            continue
        for field, value in message.ListFields():
            if field.message_type:
                pending += [value] if hasattr(value, "ListFields") else value
