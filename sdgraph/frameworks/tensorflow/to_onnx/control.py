"""TensorFlow's calls, conditionals and loops. The lowering handles those of version 1, by role."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from sdgraph.frameworks.tensorflow.naming import CONSTS, PLACEHOLDERS
from sdgraph.translation.builder import BOOL, Builder
from sdgraph.translation.control import if_else, loop_with_invariants
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require

rules = Rules()
# The ops that the lowering handles itself, without a rule.
ROLES = {name: name.lower() for name in ("Switch", "Merge", "Enter", "Exit")}
ROLES |= {"NextIteration": "next", "LoopCond": "loop_cond", "Assert": "control"}
ROLES |= dict.fromkeys((*CONSTS, *PLACEHOLDERS), "source")


class Function(NamedTuple):
    """What a rule gets for an attribute that names a function of the library."""

    inline: Callable[..., list[Ref]]
    # The indices at which the function returns its argument unchanged.
    passed_through: frozenset[int]


rules["NoOp"] = lambda b: []
rules["IdentityN"] = lambda b, *inputs: inputs


@rules.op("Identity Snapshot DeepCopy StopGradient PreventGradient GuaranteeConst CheckNumerics")
@rules.op("EnsureShape PlaceholderWithDefault DebugGradientIdentity")
def _identity(b: Builder, x: Ref, *, shape: object = None) -> Ref:
    if b.node_op == "PlaceholderWithDefault":
        b.warn("keeps its default; name it with --input to feed it")
    return x


@rules.op("PartitionedCall StatefulPartitionedCall")
def _call(
    b: Builder, *inputs: Ref, f: Function, config_proto: object = "", executor_type: object = ""
) -> list[Ref]:
    return f.inline(*inputs)


def _as_bool(b: Builder, x: Ref) -> Ref:
    """Convert a condition to bool: a scalar is true unless it is 0, any other tensor unless empty."""
    require(not x.element.is_text, "its condition is a string")
    return b.Greater(b.Size(x), 0) if x.dims else b.cast(x, BOOL)


@rules.op("If StatelessIf")
def _if(
    b: Builder, x: Ref, *inputs: Ref, then_branch: Function, else_branch: Function
) -> list[Ref]:
    return if_else(
        b, _as_bool(b, x), *(partial(f.inline, *inputs) for f in (then_branch, else_branch))
    )


@rules.op("Case StatelessCase")
def _case(b: Builder, index: Ref, *inputs: Ref, branches: Sequence[Function]) -> list[Ref]:
    """Choose the branch by a binary search. An index out of range takes the last branch."""

    def among(low: int, high: int) -> list[Ref]:
        if high - low == 1:
            return branches[low].inline(*inputs)
        middle = (low + high) // 2
        is_low = b.And(b.GreaterOrEqual(index, 0), b.Less(index, middle))
        return if_else(b, is_low, partial(among, low, middle), partial(among, middle, high))

    return among(0, len(branches))


@rules.op("While StatelessWhile")
def _while(b: Builder, *inputs: Ref, cond: Function, body: Function) -> list[Ref]:
    def holds(*values: Ref) -> Ref:
        (result,) = cond.inline(*values)
        return _as_bool(b, result)

    return loop_with_invariants(b, inputs, body.passed_through, holds, body.inline)
