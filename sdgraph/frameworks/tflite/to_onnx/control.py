"""TFLite's calls, conditionals, loops and resource variables."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import NamedTuple

from sdgraph.frameworks.tflite.state import Variable
from sdgraph.frameworks.tflite.to_onnx.variables import Variables
from sdgraph.translation.builder import BOOL, Builder
from sdgraph.translation.control import if_else, loop_with_invariants
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require

moving = Rules()


class Function(NamedTuple):
    """What a rule gets for an attribute that names a subgraph."""

    inline: Callable[..., list[Ref]]
    # The indices at which it returns its argument unchanged.
    passed_through: frozenset[int]
    # The variables that it may change.
    written: Collection[Variable]


moving["STABLEHLO_COMPOSITE"] = lambda b, *inputs, decomposition_subgraph: (
    decomposition_subgraph.inline(*inputs)
)
moving["READ_VARIABLE"] = lambda b, handle, *, variables: variables.read(handle)
moving["ASSIGN_VARIABLE"] = lambda b, handle, x, *, variables: variables.assign(handle, x) or []


@moving.op("VAR_HANDLE")
def _handle(
    b: Builder, *, container: str | None, shared_name: str | None, variables: Variables
) -> Ref:
    return variables.handle(b, Variable(False, container or "", shared_name or ""))


@moving.op("CALL_ONCE")
def _initialize(b: Builder, *, init_subgraph: Function, variables: Variables) -> list[Ref]:
    require(not b.guard, "it runs only under a condition")
    variables.initialize(init_subgraph.inline, init_subgraph.written)
    return []


def _as_flag(b: Builder, results: Sequence[Ref]) -> Ref:
    require(len(results) == 1 and results[0].element is BOOL, "its condition is not one bool")
    return b.reshape(results[0], [])


@moving.op("IF")
def _if(
    b: Builder,
    x: Ref,
    *inputs: Ref,
    then_subgraph: Function,
    else_subgraph: Function,
    variables: Variables,
) -> list[Ref]:
    changing = variables.changing({*then_subgraph.written, *else_subgraph.written}, inputs)
    arguments, count = [*inputs, *variables.values_of(changing)], b.output_count
    branches = (
        partial(variables.threaded, f.inline, changing, *arguments)
        for f in (then_subgraph, else_subgraph)
    )
    results = if_else(b, _as_flag(b, [x]), *branches)
    variables.set(changing, results[count:])
    return results[:count]


@moving.op("WHILE")
def _while(
    b: Builder, *inputs: Ref, cond_subgraph: Function, body_subgraph: Function, variables: Variables
) -> list[Ref]:
    require(not cond_subgraph.written, "its condition changes a variable")
    changing = variables.changing(body_subgraph.written, inputs)

    def holds(*values: Ref) -> Ref:
        results = variables.threaded(cond_subgraph.inline, changing, *values)
        return _as_flag(b, results[: len(results) - len(changing)])

    def step(*values: Ref) -> list[Ref]:
        following = variables.threaded(body_subgraph.inline, changing, *values)
        require(len(following) == len(values), "its body does not renew each variable")
        return following

    initial = [*inputs, *variables.values_of(changing)]
    results = loop_with_invariants(b, initial, body_subgraph.passed_through, holds, step)
    variables.set(changing, results[len(inputs) :])
    return results[: len(inputs)]
