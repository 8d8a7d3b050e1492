"""Problems found in a model."""

from dataclasses import dataclass
from typing import Literal

from sdgraph.core import limits
from sdgraph.core.errors import FormatError, UnsupportedError

Severity = Literal["error", "warning", "note"]


@dataclass(frozen=True)
class Problem:
    """One finding of `check`. `item` is such as "node 'conv'", or "" for the model as a whole."""

    item: str
    message: str
    severity: Severity = "error"

    def __str__(self) -> str:
        return f"{self.item}: {self.message}" if self.item else self.message


class Report:
    """Where a reader tells of a fault that it could read past. This one raises at the first."""

    def add(self, item: str, message: object, severity: Severity = "error") -> None:
        if severity == "error":
            kind = UnsupportedError if isinstance(message, UnsupportedError) else FormatError
            raise kind(str(Problem(item, str(message)))) from None

    def add_flaw(self, item: str, message: object) -> None:
        """An error for `check`, though the model can be opened, inspected and stored."""


class TooManyProblems(Exception):
    """Ends a check that has found as much as it will list."""


class ProblemList(Report):
    """Collects the faults instead."""

    def __init__(self) -> None:
        self.problems: list[Problem] = []
        self.errors = 0

    def add(self, item: str, message: object, severity: Severity = "error") -> None:
        if severity != "error":
            if len(self.problems) - self.errors < limits.MAX_LISTED_PROBLEMS:
                self.problems.append(Problem(item, str(message), severity))
            return
        if self.errors >= limits.MAX_LISTED_PROBLEMS:
            raise TooManyProblems
        self.errors += 1
        self.problems.append(Problem(item, str(message)))

    def add_flaw(self, item: str, message: object) -> None:
        self.add(item, message)
