"""The problems that `check` collects and returns."""

from dataclasses import dataclass

from sdgraph.core import limits
from sdgraph.core.problems import Report, Severity


@dataclass(frozen=True)
class Problem:
    """One finding of `check`. `item` is such as "node 'conv'", or "" for the model as a whole."""

    item: str
    message: str
    severity: Severity = "error"

    def __str__(self) -> str:
        return f"{self.item}: {self.message}" if self.item else self.message


class TooManyProblems(Exception):
    """Ends a check that has found as many errors as it may list."""


class ProblemList(Report):
    """A report that collects the faults instead of raising, for `check`."""

    lists_all = True

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.problems: list[Problem] = []
        self.errors = 0
        self._listed: set[Problem] = set()
        self._faulty: set[str] = set()

    def add(self, item: str, message: object, severity: Severity = "error") -> None:
        text = str(message).removeprefix(f"{self.path}: ").removeprefix(f"{item}: ")
        problem = Problem(item, text, severity)
        if problem in self._listed:
            return
        if severity == "error":
            if self.errors >= limits.MAX_LISTED_PROBLEMS:
                raise TooManyProblems
            self.errors += 1
            # The item may follow the name of its file.
            self._faulty |= {item, item.partition(": ")[2]}
        elif len(self.problems) - self.errors >= limits.MAX_LISTED_PROBLEMS:
            return
        self._listed.add(problem)
        self.problems.append(problem)

    def add_flaw(self, item: str, message: object) -> None:
        self.add(item, message)

    def mentions(self, item: str) -> bool:
        return item in self._faulty
