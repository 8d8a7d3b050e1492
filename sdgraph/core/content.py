"""What a graph holds, as readers make it and writers take it."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from itertools import chain
from typing import Any, Protocol, TypedDict, Unpack

from sdgraph.core.attributes import NestedGraph
from sdgraph.core.encoding import encoding_of
from sdgraph.core.node import Names, NodeColumns
from sdgraph.core.node_table import NodeTable, RecordTable
from sdgraph.core.problems import Report
from sdgraph.core.tensors import Tensor
from sdgraph.core.value import UNKNOWN, Value, quantization_in


class Fields(TypedDict, total=False):
    """Some of the fields of a Content, in the order of its constructor's arguments."""

    name: str
    dialect: str | None
    nodes: NodeTable
    tensors: Mapping[str, Tensor]
    declared: Mapping[str, Value]
    inputs: Names
    outputs: Names
    metadata: Mapping[str, str]
    opsets: Mapping[str, int]
    functions: Mapping[str, NestedGraph]
    residue: object
    value_residues: Mapping[str, object]


FIELD_NAMES = tuple(Fields.__annotations__)


class Content:
    """The data of a Graph. It is never changed once a Graph has it.

    A reader may subclass it, to decode each field on first use.
    """

    # False if no declared type has a quantisation, which saves looking a tensor's up.
    may_quantize = True

    def __init__(
        self,
        name: str = "",
        dialect: str | None = None,
        nodes: NodeTable | None = None,
        tensors: Mapping[str, Tensor] | None = None,
        declared: Mapping[str, Value] | None = None,
        inputs: Names = (),
        outputs: Names = (),
        metadata: Mapping[str, str] | None = None,
        opsets: Mapping[str, int] | None = None,
        functions: Mapping[str, NestedGraph] | None = None,
        residue: object = None,
        value_residues: Mapping[str, object] | None = None,
    ) -> None:
        self.name = name
        self.dialect = dialect
        self.nodes = RecordTable([]) if nodes is None else nodes
        self.tensors = {} if tensors is None else tensors
        # The types that the model states. A tensor has a type without being here.
        self.declared = {} if declared is None else declared
        self.inputs = inputs
        self.outputs = outputs
        self.metadata = {} if metadata is None else metadata
        self.opsets = {} if opsets is None else opsets
        # Each is a Graph, which this module cannot import.
        self.functions: Mapping[str, Any] = {} if functions is None else functions
        # What the source format says and the graph has no place for; see residue.py.
        self.residue: Any = residue
        self.value_residues: Mapping[str, Any] = {} if value_residues is None else value_residues

    def verify(self) -> None:
        """Raise if it is read from a file whose nodes, names and shapes fail their checksum.

        Every way to copy a part of a graph calls this, as a part does not know its Origin.
        """
        self.nodes.verify()

    def changed(self, **changes: Unpack[Fields]) -> "Content":
        """Return a copy with other fields. It keeps nothing consistent: editor.py does that."""
        self.verify()
        kept = {name: getattr(self, name) for name in FIELD_NAMES if name not in changes}
        return Content(**kept, **changes)

    def type_of(self, name: str) -> Value:
        """Return a value's type, or UNKNOWN. A tensor's own type comes before a declared one."""
        if name not in self.tensors:
            return self.declared.get(name, UNKNOWN)
        tensor = self.tensors[name]
        encoding = quantization_in(self.declared.get(name, UNKNOWN)) if self.may_quantize else None
        if not encoding and (layout := encoding_of(tensor)) and layout.name:
            return Value(tensor.element, tensor.shape, layout)
        return Value(tensor.element, tensor.shape, encoding)

    def is_input(self, name: str | None) -> bool:
        return name in self._as_set("inputs")

    def is_output(self, name: str | None) -> bool:
        return name in self._as_set("outputs")

    def _as_set(self, field: str) -> frozenset[str]:
        """Return a tuple of names as a set, which is kept for as long as the field is not set again."""
        names, kept = getattr(self, field), vars(self).get(key := f"_set_of_{field}")
        if kept is None or kept[0] is not names:
            kept = vars(self)[key] = names, frozenset(names)
        found: frozenset[str] = kept[1]
        return found

    def stored_names(self) -> Iterable[str]:
        """Return the values whose data the model stores: tensors, and sequences in the residue."""
        sequences = self.residue.get("sequences", ()) if isinstance(self.residue, dict) else ()
        return chain(self.tensors, sequences)

    def __reduce__(self) -> tuple[object, ...]:
        self.verify()
        values = (getattr(self, name) for name in FIELD_NAMES)
        return Content, tuple(dict(v) if isinstance(v, Mapping) else v for v in values)


class ContentWithLateResidue(Content):
    """A content whose residue is made on first use, since that is slow or reads much."""

    def __init__(self, given: Content, make_residue: Callable[[], object]) -> None:
        self._make_residue = make_residue
        for name in FIELD_NAMES:
            if name != "residue":
                setattr(self, name, getattr(given, name))

    @cached_property
    def residue(self) -> object:
        return self._make_residue()


def tensor_type(tensor: Tensor) -> Value:
    return Value(tensor.element, tensor.shape)


class Audit(Protocol):
    """Verifies the bytes of an opened file, for a format whose reader does not read them all."""

    def require_intact(self) -> None:
        """Raise if the structure is damaged."""

    def check_structure(self, report: Report) -> bool:
        """Report damage to the structure, and return whether it is safe to read the graph."""

    def check_graph(self, content: Content, nodes: NodeColumns, report: Report) -> bool:
        """Check the main graph or a nested one, and return whether its edges can be read."""

    def check_rest(self, report: Report) -> None:
        """Check whatever reading the graphs and their tensors did not reach."""


class Origin:
    """The files that a graph was read from."""

    def __init__(
        self,
        format: str,
        path: str,
        files: dict[str, tuple[int, ...]],
        audit: Callable[[], Audit] | None = None,
        reopen: tuple[object, ...] | None = None,
        size: int = 0,
    ) -> None:
        self.format = format
        # As the caller wrote it, for messages.
        self.path = path
        # Each file's absolute path, with numbers that change if the file is replaced. The model's
        # own file comes first.
        self.files = files
        self.audit = audit
        # A function and its arguments that open the same files again, for pickling.
        self.reopen = reopen
        # The bytes of all its files, and of those in memory, which `files` leaves out.
        self.size = size

    def require_intact(self) -> None:
        """Raise if the structure of the files is damaged.

        Whatever copies the graph calls this, so that damaged data never gets a new checksum.
        """
        if self.audit:
            self.audit().require_intact()
