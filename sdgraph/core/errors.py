"""The exceptions that callers see, and warnings."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from types import TracebackType

_MOST_CANDIDATES = 20_000
_collected = ContextVar[list[str] | None]("collected", default=None)


class Error(Exception):
    """Anything that sdgraph refuses. The message names the file, the item and the cause."""

    # Further lines, such as one for each operator that could not be translated.
    details: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "\n  ".join([Exception.__str__(self), *self.details])


class FormatError(Error):
    """A file is damaged, or is not what it claims to be."""


class UnsupportedError(Error):
    """The input is valid, but sdgraph or the target format cannot express it."""


class InternalError(Error):
    """A bug in sdgraph. It ends the work at once, and never counts as a refusal."""


class UnknownName(Error, KeyError):
    """A failed look-up by name. It is also a KeyError, as Mapping requires."""

    def __init__(self, message: str, name: object = None, known: Iterable[str] = ()) -> None:
        super().__init__(message)
        self._name, self._known = name, known

    def __str__(self) -> str:
        """Add the hint. That is slow and waits until now, since Mapping.get discards the error."""
        return Exception.__str__(self) + hint(self._name, self._known)

    def __reduce__(self) -> tuple[object, ...]:
        return UnknownName, (str(self),)


class naming:
    """A context manager that puts `item` in front of the message of any Error raised in it."""

    __slots__ = ("item",)

    def __init__(self, item: object) -> None:
        self.item = item

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if isinstance(error, Error):
            name_error(error, self.item)
        elif isinstance(error, UnicodeEncodeError):
            raise name_error(not_unicode(error), self.item) from None


def not_unicode(error: UnicodeEncodeError) -> Error:
    """Return the error for half a surrogate pair, which only JSON and Python can hold."""
    return UnsupportedError(f"{error.object[:200]!r} is not valid Unicode")


def name_error(error: Error, item: object) -> Error:
    """Put `item` in front of the error's message, unless it is there, and return the error."""
    if not str(error).startswith(f"{item}: "):
        error.args = (f"{item}: {Exception.__str__(error)}",)
    return error


def warn(message: str) -> None:
    if (messages := _collected.get()) is None:
        warnings.warn(message, UserWarning, stacklevel=2)
    else:
        messages.append(message)


@contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """Put this thread's warnings into a list, instead of issuing them."""
    messages: list[str] = []
    token = _collected.set(messages)
    try:
        yield messages
    finally:
        _collected.reset(token)


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 node" or "2,000 nodes"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some_of(names: list[str], most: int = 3) -> str:
    """List the first few names, for a message."""
    shown = ", ".join(map(repr, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def hint(mistyped: object, known: Iterable[str]) -> str:
    """Return "; did you mean ...?" with the closest known name, or "" if none is close."""
    from difflib import get_close_matches

    candidates = [name for name in islice(known, _MOST_CANDIDATES) if len(name) < 500]
    close = get_close_matches(mistyped[:500], candidates, 1) if isinstance(mistyped, str) else []
    return "".join(f"; did you mean {name!r}?" for name in close)
