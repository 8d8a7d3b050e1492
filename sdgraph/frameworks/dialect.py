"""The interface of a dialect: the operators that a graph's nodes use, and what they mean."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from sdgraph.core.value import UNKNOWN

if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

    from sdgraph.core.content import Content
    from sdgraph.core.node import NodeColumns, NodeRecord
    from sdgraph.core.problems import Report
    from sdgraph.core.signature import Signature
    from sdgraph.core.value import Value
    from sdgraph.ops.definition import OpDef
    from sdgraph.translation.lowering import Frontend
    from sdgraph.translation.rules import Rules
    from sdgraph.translation.targets import Target

    # Gets a node, and a function that gives a value's rank if that is known. Yields each value whose
    # rank the node decides, with that rank.
    RankRule = Callable[[NodeRecord, Callable[[str], int | None]], Iterable[tuple[str, int | None]]]

# Every translation goes through this dialect.
HUB = "onnx"


class Checker(Protocol):
    """Checks what the nodes of one model mean. It is called for the main graph and each nested one."""

    def check(self, content: Content, nodes: NodeColumns, report: Report) -> object:
        """Add the graph's problems to the report."""


class ToOnnx(NamedTuple):
    """A dialect's rules to ONNX."""

    # The names of the ops that translate.
    ops: Collection[str]
    # Gets a graph, and the ONNX ops that the final target takes.
    frontend: Callable[[Content, Collection[str]], Frontend]


class FromOnnx(NamedTuple):
    """A dialect's rules from ONNX."""

    rules: Rules
    # For the ONNX ops that are first said in simpler ones.
    compositions: Rules
    # Gets one of the dialect's backends, or None.
    target: Callable[[str | None], Target]
    # Whether it can decode weights of int8 or float16 as it runs. If not, they become float32.
    keeps_encoded: bool = False


class Dialect:
    """An operator set. Subclass it, set the attributes, and override the methods that it supports.

    Each default suits a dialect of which nothing is known: its graphs are stored, cut and compared,
    and their names and edges are checked. Every dialect is declared when sdgraph is imported, so each
    method imports the code that it needs.
    """

    # What `Graph.dialect` and --ops call it, in lower case.
    name: str = ""
    # How bad it is for two nodes to have one name; None if it is normal.
    repeated_names: Literal["error", "warning"] | None = None
    # Whether each node must come after those whose results it reads.
    is_ordered: bool = False
    # The ops whose outputs may lead back to an earlier node.
    loop_ops: Collection[str] = ()
    # The ops that may read their own output.
    self_reading_ops: Collection[str] = ()
    # The ops whose payload is the tensor of their output's name.
    constant_ops: Collection[str] = ()
    # The ops whose output is an input of the graph.
    input_ops: Collection[str] = ()
    # The ops that read a stored tensor, which a model without its weights lacks. In such a dialect,
    # types are parameters of the nodes, and cannot be changed.
    data_ops: Collection[str] = ()
    # Whether the dtype and the quantisation that a model states for a value decide what its node
    # computes. They are then never inferred again, and an input's cannot be changed.
    has_stated_dtypes: bool = False
    # The choices for --backend, in lower case. A graph's own is its metadata entry "backend".
    backends: Sequence[str] = ()
    # The metadata keys that mean something only in this dialect. Translating drops them.
    own_metadata: Collection[str] = ()
    # Why nothing translates from it, if there is more to say than that no rules exist.
    why_no_rules: str = ""

    def operators(self) -> Mapping[str, OpDef]:
        """The definitions of its ops, by name."""
        return {}

    def traits(self) -> Mapping[str, OpDef]:
        """Definitions of which only the classes and traits are read. They may be quicker to get."""
        return self.operators()

    def checker(self, main: Content, custom: Mapping[str, OpDef]) -> Checker | None:
        """A checker for one model. `custom` has the user's own definitions."""
        return None

    def infer(self, content: Content, report: Report) -> Content | None:
        """The graph with its values' types. With None, they are found by translating it to ONNX."""
        return None

    def rank_rule(self) -> RankRule | None:
        """The rule by which an input of unknown rank gets the rank that its readers need."""
        return None

    def attrs_with_defaults(
        self, node: NodeRecord, opsets: Mapping[str, int]
    ) -> Mapping[str, object]:
        """A node's attributes in a form in which two nodes of one meaning are equal."""
        return node.attrs

    def input_type(self, content: Content, node: NodeRecord) -> Value:
        """The type that a node of `input_ops` states for its input."""
        return UNKNOWN

    def with_types_stated(
        self,
        content: Content,
        inputs: Collection[str],
        stale_shapes: Collection[str],
        stale_dtypes: Collection[str],
    ) -> Content:
        """Update the attributes that repeat the types of `inputs`, and drop those of stale values."""
        return content

    def types_at_cut(self, content: Content, names: Collection[str]) -> Mapping[str, Value]:
        """What the nodes next to these values say of their types, without inference."""
        return {}

    def idle_outputs(self, content: Content) -> Collection[str]:
        """The outputs that are no results, and so are left out when the graph is cut."""
        return ()

    def state_values(self, content: Content) -> Collection[str]:
        """The values that last between calls, and so have neither data nor a producer."""
        return ()

    def needed_nodes(
        self, content: Content, outputs: Collection[str], cut: Collection[str]
    ) -> list[NodeRecord] | None:
        """The nodes that `outputs` need, through state too. With None, the edges decide."""
        return None

    def completed_part(self, part: Content, whole: Content) -> Content:
        """A part that was cut out of `whole`, with whatever else it needs, such as nodes for inputs."""
        return part

    def signatures(self, content: Content) -> Mapping[str, Signature]:
        """A model's entry points, by name."""
        return {}

    def with_signature(self, content: Content, name: str) -> Content:
        """The model with one of its `signatures` as the main graph."""
        raise NotImplementedError

    def entry_graph(self, content: Content, outputs: Collection[str] = ()) -> Content:
        """The graph that a call of the model runs, if the model is more than that graph.

        Tools that compute, cut or infer work on it. It also keeps the values named in `outputs`.
        """
        return content

    def aliases(self, content: Content) -> Mapping[str, str]:
        """The values of an `entry_graph`, by the other names that they had in their model."""
        return {}

    def why_names_are_fixed(self, content: Content) -> str:
        """Why the model's values cannot be renamed or dropped, or "" if they can."""
        return ""

    def multiply_adds(self, content: Content) -> int | None:
        """The multiply-adds of a graph whose sizes are known. With None, its translation is counted."""
        return None

    def attachments(self, content: Content) -> Mapping[str, bytes]:
        """What a model has for its users besides the graph, such as labels. Translating drops it."""
        return {}

    def to_onnx(self) -> ToOnnx | None:
        """Its rules to ONNX, if it has any."""
        return None

    def from_onnx(self) -> FromOnnx | None:
        """Its rules from ONNX, if it has any."""
        return None
