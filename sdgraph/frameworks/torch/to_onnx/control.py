"""Conditionals and loops. A rule gets each nested graph as a function."""

from collections.abc import Callable, Sequence

from sdgraph.frameworks.torch.to_onnx.table import Table
from sdgraph.translation.builder import BOOL, Builder
from sdgraph.translation.control import if_else, scan_loop, while_loop
from sdgraph.translation.refs import Ref

rules = Table()
Body = Callable[..., list[Ref]]
Refs = Sequence[Ref]


@rules.op("higher_order:cond", is_dynamic=True)
def _cond(b: Builder, predicate: Ref, if_true: Body, if_false: Body, operands: Refs) -> list[Ref]:
    holds = b.reshape(b.cast(predicate, BOOL), [])
    return if_else(b, holds, lambda: if_true(*operands), lambda: if_false(*operands))


@rules.op("higher_order:while_loop", is_dynamic=True)
def _while_loop(
    b: Builder, condition: Body, body: Body, carried: Refs, operands: Refs
) -> list[Ref]:
    return while_loop(
        b, carried, lambda *v: condition(*v, *operands)[0], lambda *v: body(*v, *operands)
    )


@rules.op("higher_order:scan", is_dynamic=True)
def _scan(b: Builder, body: Body, carried: Refs, mapped: Refs, operands: Refs) -> list[Ref]:
    def step(index: Ref, *values: Ref) -> list[Ref]:
        return body(*values, *(b.Gather(x, index) for x in mapped), *operands)

    return scan_loop(b, b.dim(mapped[0], 0), carried, step)


@rules.op("higher_order:map_impl", is_dynamic=True)
def _map(b: Builder, body: Body, mapped: Refs, operands: Refs) -> list[Ref]:
    return _scan(b, body, (), mapped, operands)
