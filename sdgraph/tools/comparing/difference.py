"""One finding of `diff`."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["graph", "input", "output", "node", "tensor", "result", "value"]
Change = Literal["added", "removed", "changed"]


@dataclass(frozen=True)
class Difference:
    """One way in which two models differ.

    Where numbers were compared, `count` of them differ, and the relative error is relative to the
    first model's. A "result" is an output of a run, and a "value" is the first value of a run to
    differ.
    """

    kind: Kind
    name: str
    change: Change
    detail: str = ""
    count: int | None = None
    max_abs_error: float | None = None
    max_rel_error: float | None = None
    first_index: tuple[int, ...] | None = None

    def __str__(self) -> str:
        item = f"{self.kind} {self.name!r}" if self.name else self.kind
        return f"{item}: {self.change}" + (f": {self.detail}" if self.detail else "")
