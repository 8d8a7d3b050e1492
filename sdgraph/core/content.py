"""What a graph holds, as readers make it and writers take it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from itertools import chain
from typing import Any, Protocol

from sdgraph.core.node import Names, NodeColumns
from sdgraph.core.node_table import NodeTable, RecordTable
from sdgraph.core.problems import Report
from sdgraph.core.tensors import Tensor
from sdgraph.core.value import UNKNOWN, Value


@dataclass(eq=False, repr=False)
class Content:
    """Never changed once a Graph has it. A reader may subclass it to decode fields on demand."""

    name: str = ""
    dialect: str | None = None
    nodes: NodeTable = field(default_factory=lambda: RecordTable([]))
    tensors: Mapping[str, Tensor] = field(default_factory=dict)
    # The types that the model states. A tensor has a type without being here.
    declared: Mapping[str, Value] = field(default_factory=dict)
    inputs: Names = ()
    outputs: Names = ()
    metadata: Mapping[str, str] = field(default_factory=dict)
    opsets: Mapping[str, int] = field(default_factory=dict)
    # Graphs, by name.
    functions: Mapping[str, Any] = field(default_factory=dict)
    # What the source format says that this model has no place for; see residue.py.
    residue: Any = None
    value_residues: Mapping[str, Any] = field(default_factory=dict)

    def verify(self) -> None:
        """Raise if it is read from a file whose nodes, names and shapes fail their checksum.

        Every way to copy a part of a graph calls this, as a part does not know its Origin.
        """
        self.nodes.verify()

    def changed(self, **changes: Any) -> "Content":
        self.verify()
        kept = {f.name: getattr(self, f.name) for f in fields(Content) if f.name not in changes}
        return Content(**kept, **changes)

    def type_of(self, name: str) -> Value:
        """A tensor's own type comes before what is declared for it."""
        if name in self.tensors:
            return tensor_type(self.tensors[name])
        return self.declared.get(name, UNKNOWN)

    def stored_names(self) -> Iterable[str]:
        """The values whose contents the model stores. SameDiff's sequences are among them."""
        sequences = self.residue.get("sequences", ()) if isinstance(self.residue, dict) else ()
        return chain(self.tensors, sequences)

    def __reduce__(self) -> tuple[Any, ...]:
        self.verify()
        values = (getattr(self, f.name) for f in fields(Content))
        return Content, tuple(dict(v) if isinstance(v, Mapping) else v for v in values)


def tensor_type(tensor: Tensor) -> Value:
    return Value(tensor.element, tensor.shape)


@dataclass(eq=False)
class Origin:
    """The files that a graph was read from."""

    format: str
    # As the caller spelled it, for messages.
    path: str
    # Each file's absolute path, with what tells it from a replacement. The model's own comes first.
    files: dict[str, tuple[int, ...]]
    audit: Callable[[], "Audit"] | None = None
    # A function and its arguments that open the same files again, for pickling.
    reopen: tuple[Any, ...] | None = None

    def require_sound(self) -> None:
        """Whatever copies the graph calls this, so that damage never gets a fresh checksum."""
        if self.audit:
            self.audit().require_sound()


class Audit(Protocol):
    """Verifies the bytes of an opened file, where its format has more to verify than a reader sees."""

    def require_sound(self) -> None:
        """Raise if the structure is damaged."""

    def check_structure(self, report: Report) -> bool:
        """Whether it is safe to go on and read the graph."""

    def check_graph(self, content: Content, nodes: NodeColumns, report: Report) -> bool:
        """For the main graph, and for each nested one. Whether its edges can be read."""

    def check_rest(self, report: Report) -> None:
        """Whatever reading the graphs and their tensors did not reach."""
