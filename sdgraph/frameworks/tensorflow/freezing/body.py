"""The graph or the function that freezing is building."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sdgraph.core.attributes import Attrs, AttrValue
from sdgraph.core.names import UniqueNames
from sdgraph.core.node import Names, NodeRecord
from sdgraph.core.residue import tag_residue
from sdgraph.core.tensors import Tensor
from sdgraph.frameworks.tensorflow.freezing.loading import Resource
from sdgraph.frameworks.tensorflow.messages import TENSORFLOW, TYPE_CODES, pb


class Bound(NamedTuple):
    """What a value of the source has become.

    A variable's handle, or a reference to it, becomes the variable's first value. So one that is only
    read needs nothing more: it reaches branches and loops as any tensor does.
    """

    name: str
    resource: Resource | None = None
    # A bit for each use of an assigned variable that surely comes before this value.
    earlier: int = 0
    # The handle has passed a Switch or an Enter.
    is_routed: bool = False
    # The reference variable whose memory it shares, and that variable's value when it was taken.
    shares: tuple[Resource, str] | None = None

    @property
    def variable(self) -> Resource | None:
        return self.resource if self.resource and not self.resource.is_table else None


def node_of(value: str) -> str:
    """Return the name of the node that `Body.add` has added for a value."""
    return value.removesuffix(":0")


class Body:
    """Nodes with unique names, and their constants."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self.nodes: list[NodeRecord] = []
        self.tensors: dict[str, Tensor] = {}
        self.names = UniqueNames()
        for name in dict.fromkeys(reserved):
            self.names.claim(name)
        # The present value of each variable that the signature assigns.
        self.current: dict[Resource, str] = {}

    def add(
        self, name: str, op: str, inputs: Sequence[str], after: Names = (), **attrs: AttrValue
    ) -> str:
        """Add a node of one output under a name that has been claimed, and return that output."""
        self.nodes.append(NodeRecord(name, op, tuple(inputs), (f"{name}:0",), attrs, "", after))
        return f"{name}:0"

    def add_beside(self, name: str, op: str, inputs: Sequence[str], **attrs: AttrValue) -> str:
        """Add a node that serves the node of that name."""
        return self.add(self.names.claim(f"{name}/{op}"), op, inputs, (), **attrs)

    def wait(self, name: str, after: Names) -> None:
        """Add a node that only waits."""
        self.nodes.append(NodeRecord(name, "NoOp", after=after))

    def constant(self, name: str, tensor: Tensor, dtype: AttrValue, after: Names = ()) -> str:
        """Add a Const under a name that has been claimed."""
        residue = None
        if isinstance(dtype, str) and dtype.startswith("q") and dtype in TYPE_CODES:
            kept = pb.NodeResidue(tensors={"value": {"rest": {"dtype": TYPE_CODES[dtype]}}})
            residue = tag_residue(TENSORFLOW, kept.SerializeToString(deterministic=True))
        attrs: Attrs = {"dtype": dtype}
        self.nodes.append(NodeRecord(name, "Const", (), (f"{name}:0",), attrs, "", after, residue))
        self.tensors[f"{name}:0"] = tensor
        return f"{name}:0"
