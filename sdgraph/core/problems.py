"""How readers and checkers report the problems that they find in a model."""

from typing import Literal

from sdgraph.core.errors import FormatError, UnsupportedError, warn

Severity = Literal["error", "warning", "note"]


class Report:
    """Receives the faults that a reader can read past. This base class raises at the first error."""

    # Whether it is `check` that reads, which is worth a reader's slower checks too.
    lists_all = False

    def __init__(self, path: str) -> None:
        self.path = path

    def add(self, item: str, message: object, severity: Severity = "error") -> None:
        """Report a fault of `item`. `message` is a text or an Error."""
        text = f"{item}: {message}" if item else str(message)
        if severity == "error":
            raise (UnsupportedError if isinstance(message, UnsupportedError) else FormatError)(text)
        if severity == "warning":
            warn(f"{self.path}: {text}")

    def add_flaw(self, item: str, message: object) -> None:
        """Report an error that only `check` lists: the model can still be opened and stored."""

    def mentions(self, item: str) -> bool:
        """Return whether an item has an error already, so that its consequences can be left out."""
        return False

    def within(self, graph_path: str) -> "Report":
        """Return a report for a nested graph, which adds the graph's path to each item."""
        return _NestedReport(self, graph_path)


class ErrorsOnly(Report):
    """A report that raises at the first error, and ignores warnings and notes."""

    def add(self, item: str, message: object, severity: Severity = "error") -> None:
        if severity == "error":
            super().add(item, message)


class _NestedReport(Report):
    def __init__(self, outer: Report, graph_path: str) -> None:
        super().__init__(outer.path)
        self._outer = outer
        self._graph_path = graph_path

    def within(self, graph_path: str) -> Report:
        return _NestedReport(self._outer, f"{self._graph_path}/{graph_path}")

    def add(self, item: str, message: object, severity: Severity = "error") -> None:
        text = str(message).removeprefix(f"{self.path}: ").removeprefix(f"{item}: ")
        self._outer.add(f"{item or 'the graph'} in {self._graph_path!r}", text, severity)

    def mentions(self, item: str) -> bool:
        return self._outer.mentions(item)
