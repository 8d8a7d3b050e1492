"""Conditionals and loops in TFLite, whose subgraphs take every value that they read as an input."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sdgraph.frameworks.tflite.from_onnx.assembly import Subgraph
from sdgraph.frameworks.tflite.from_onnx.shape import sliced
from sdgraph.frameworks.tflite.from_onnx.target import INT32, TFLite, carried
from sdgraph.ops.dims import OPEN
from sdgraph.translation.builder import BOOL, INT64
from sdgraph.translation.refs import Body, Ref
from sdgraph.translation.rules import Rules, require

rules = Rules()


def _captured(*bodies: Body) -> list[Ref]:
    """Return the computed ONNX values that bodies read from outside."""
    found: dict[Ref, None] = {}
    for body in bodies:
        own, reads = {*body.inputs}, [*body.results]
        for step in body.steps:
            own.update(step.outputs)
            reads += filter(None, step.inputs)
            reads += _captured(*(each for each in step.attrs.values() if isinstance(each, Body)))
        require(not any(ref.is_list for ref in (*own, *reads)), "TFLite has no lists of tensors")
        found |= {ref: None for ref in reads if ref not in own and ref.tensor is None}
    return list(found)


def _stand_in(ref: Ref) -> Ref:
    return Ref(carried(ref.element), ref.dims)


@contextmanager
def _standing_for(t: TFLite, sources: Sequence[Ref]) -> Iterator[list[Ref]]:
    """Let new inputs of a subgraph stand for these ONNX values, in this block."""
    outer, inputs = [t.operand(ref) for ref in sources], list(map(_stand_in, sources))
    for source, ref in zip(sources, inputs, strict=True):
        t.bind(source, ref)
    yield inputs
    for source, ref in zip(sources, outer, strict=True):
        t.bind(source, ref)


def _results(t: TFLite, body: Body) -> list[Ref]:
    t.translate_steps(body.steps)
    return [_passed(t, ref) for ref in body.results]


def _passed(t: TFLite, source: Ref) -> Ref:
    """Return a value for another subgraph, which knows no scales."""
    return t.plain(t.operand(source), carried(source.element))


@rules.op("If")
def _if(t: TFLite, condition: Ref, *, then_branch: Body, else_branch: Body) -> list[Ref]:
    captured, branches = _captured(then_branch, else_branch), {}
    for name, body in (("then_subgraph", then_branch), ("else_subgraph", else_branch)):
        with _standing_for(t, captured) as inputs:
            branches[name] = Subgraph(inputs, _results(t, body))
    inputs = [condition, *(_passed(t, ref) for ref in captured)]
    return t.step("IF", inputs, list(map(_stand_in, t.source.outputs)), branches)


@rules.op("Loop")
def _loop(t: TFLite, count: Ref | None, goes_on: Ref, *starts: Ref, body: Body) -> list[Ref]:
    """The variables are the index, the condition and ONNX's own. Each scan output adds two more.

    Those are its rows so far, flat behind one spare element, and the shape of a row.
    """
    captured, kept = _captured(body), len(body.inputs)
    fixed = [*(_passed(t, ref) for ref in captured), *([t.reshape(count, ())] if count else [])]
    first = [t.const(0, INT64), t.reshape(goes_on, ())]
    first += [t.plain(ref, ref.element) for ref in starts]
    types = list(map(_stand_in, body.inputs))
    for row in body.results[kept - 1 :]:
        first += [t.const([0], carried(row.element)), t.const([1] * (row.rank + 1))]
        types += [Ref(carried(row.element), (OPEN,)), Ref(INT32, (row.rank + 1,))]
    types += map(_stand_in, fixed)

    with _standing_for(t, [*body.inputs, *captured]) as given:
        inputs = [*given[:kept], *map(_stand_in, types[kept : len(first)]), *given[kept:]]
        inputs += map(_stand_in, types[len(inputs) :])
        again, *results = _results(t, body)
    following = [t.op("ADD", inputs[0], 1), t.reshape(again, ()), *results[: kept - 2]]
    for row in results[kept - 2 :]:
        rows = inputs[len(following)], t.reshape(row, [OPEN])
        following.append(t.op("CONCATENATION", *rows, dims=[OPEN], axis=0))
        following.append(t.vector([-1, *(t.dim(row, axis) for axis in range(row.rank))]))

    tested = list(map(_stand_in, types))
    holds = tested[1]
    if count:
        holds = t.op("LOGICAL_AND", holds, t.op("LESS", tested[0], tested[-1], dtype=BOOL))
    subgraphs = {
        "cond_subgraph": Subgraph(tested, [holds]),
        "body_subgraph": Subgraph(inputs, [*following, *inputs[len(first) :]]),
    }
    last = t.step("WHILE", [*first, *fixed], list(map(_stand_in, types)), subgraphs)
    finals = last[2:kept]
    for place, y in zip(range(kept, len(first), 2), t.source.outputs[kept - 2 :], strict=True):
        flat = sliced(t, last[place], {0: (1, 2**31 - 1, 1)}, [OPEN])
        finals.append(t.reshape(flat, y.shape, last[place + 1]))
    return finals
