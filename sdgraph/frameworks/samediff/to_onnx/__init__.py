"""SameDiff's operators in ONNX.

SameDiff runs an op from its positional arguments, and its properties can be stale. So a rule gets
the slots, as `ints`, `floats`, `bools`, `types`, `dimensions` and `scalar`. Only the few ops that keep
settings nowhere else get their `properties`.
"""

from collections.abc import Collection

from sdgraph.core.attributes import EmptyList
from sdgraph.core.content import Content
from sdgraph.core.errors import UnsupportedError
from sdgraph.core.node import NodeRecord
from sdgraph.core.tensors import Tensor
from sdgraph.core.value import element_in
from sdgraph.frameworks.samediff.to_onnx import (
    images,
    indexing,
    linear_algebra,
    losses,
    math,
    nn,
    recurrent,
    reductions,
    shape,
)
from sdgraph.frameworks.samediff.to_onnx.control import in_standard_form
from sdgraph.translation.builder import Builder, constant
from sdgraph.translation.lowering import Frontend
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules
from sdgraph.translation.rules import require as require

rules = Rules()
for _module in (images, indexing, linear_algebra, losses, math, nn, recurrent, reductions, shape):
    rules.update(_module.rules)
ROLES = {name: name for name in ("switch", "merge", "enter", "exit", "loop_cond")}
ROLES |= {"next_iteration": "next", "Assert": "control", "noop": "control"}

_SLOTS = {
    "extraInteger": "ints",
    "extraParams": "floats",
    "extraBools": "bools",
    "extraTypes": "types",
    "extraStrings": "strings",
    "dimensions": "dimensions",
    "scalar": "scalar",
}


def frontend(content: Content, wanted: Collection[str]) -> Frontend:
    """Return the frontend that translates this graph to ONNX."""

    def finish(b: Builder, result: Ref, node: NodeRecord, index: int) -> Ref:
        """Cast a result to its variable's dtype, whatever the op computed."""
        return b.cast(result, element_in(content.type_of(node.outputs[index])) or result)

    return Frontend(
        in_standard_form(content),
        rules,
        _call,
        ROLES,
        lambda node: node.attrs.get("frameName"),
        finish,
        merge_takes_first=False,
    )


def _call(node: NodeRecord) -> tuple[str, dict[str, object], tuple[str, ...]]:
    """Return a node's op, its rule's keywords, and those of them that the rule may ignore."""
    slots: dict[str, object] = {
        _SLOTS[k]: v
        for k, v in node.attrs.items()
        if k in _SLOTS and v != () and not isinstance(v, EmptyList)
    }
    if "scalar" in slots:
        if not isinstance(scalar := slots["scalar"], Tensor):
            raise UnsupportedError("its scalar is no array")
        slots["scalar"] = constant(scalar)
    if node.op in reductions.WITH_PROPERTIES:
        slots["properties"] = node.attrs
    # Java repeats a scalar among the floats, and an op's result type among the types.
    return node.op, slots, ("floats", "types") if "scalar" in slots else ("types",)
