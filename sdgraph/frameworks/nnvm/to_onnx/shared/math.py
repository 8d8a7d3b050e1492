"""The arithmetic and reductions that nnvm.top and MXNet share: whole rules, and parts of rules."""

from collections.abc import Callable

from sdgraph.frameworks.nnvm import geometry
from sdgraph.frameworks.nnvm.to_onnx.shared.shape import Ints
from sdgraph.translation.builder import BOOL, Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules
from sdgraph.translation.vocabulary.arithmetic import reduce_axes, rounded_away, truncated
from sdgraph.translation.vocabulary.nn import along

rules = Rules()

rules.same_as("abs=Abs negative=Neg sigmoid=Sigmoid tanh=Tanh exp=Exp log=Log sqrt=Sqrt")
rules["relu"] = lambda b, x: b.Relu(x) if x.is_float else b.Max(x, 0)
rules["floor"] = lambda b, x: b.Floor(x) if x.is_float else x
rules["ceil"] = lambda b, x: b.Ceil(x) if x.is_float else x
rules["trunc"] = lambda b, x: truncated(b, x) if x.is_float else x
rules["round"] = lambda b, x: rounded_away(b, x) if x.is_float else x
rules["logical_not"] = lambda b, x: b.Not(b.cast(x, BOOL))

# By the stem of an op's name. Each dialect makes its pairwise, broadcasting and scalar ops from these.
BINARY: dict[str, Callable[..., Ref]] = {
    name: lambda b, x, y, _op=op: b.add(_op, [x, y], {})[0]
    for name, op in {
        **{op.lower(): op for op in ("Add", "Sub", "Mul", "Div", "Max", "Min", "Pow")},
        **{op.lower(): op for op in ("Equal", "Greater", "Less")},
        "greater_equal": "GreaterOrEqual",
        "less_equal": "LessOrEqual",
    }.items()
}
BINARY["not_equal"] = lambda b, x, y: b.Not(b.Equal(x, y))
for _op in ("And", "Or", "Xor"):
    BINARY[f"logical_{_op.lower()}"] = lambda b, x, y, _op=_op: b.add(
        _op, [b.cast(x, BOOL), b.cast(y, BOOL)], {}
    )[0]


@rules.op("where")
def _where(b: Builder, condition: Ref, x: Ref, y: Ref) -> Ref:
    rows = along(b, condition, 0, x.rank) if condition.rank == 1 else condition
    return b.Where(b.cast(rows, BOOL), x, y)


@rules.op("sum mean prod max min")
def reduce_listed_axes(
    b: Builder,
    x: Ref,
    *,
    axis: Ints | None,
    keepdims: bool,
    exclude: bool,
    dtype: str | None = None,
) -> Ref:
    how, axes = (
        b.node_op.removesuffix("_axis").title(),
        geometry.reduced_axes(x.rank, axis, exclude),
    )
    if x.element is BOOL:
        return reduce_axes(b, "Min" if how in ("Min", "Prod") else "Max", x, axes, keepdims)
    if how == "Mean" and not x.is_float:
        return integer_mean(b, x, axes, keepdims)
    return reduce_axes(b, how, x, axes, keepdims)


def integer_mean(b: Builder, x: Ref, axes: Ints, keepdims: bool) -> Ref:
    """Average integers. The sum and the count are in the tensor's dtype, and wrap around."""
    count = b.cast(b.ReduceProd(b.Gather(b.Shape(x), list(axes)), keepdims=0), x) if axes else None
    total = reduce_axes(b, "Sum", x, axes, keepdims)
    return b.Div(total, count) if count else total


def index_of_extreme(
    b: Builder, x: Ref, axes: Ints, keepdims: bool, finds_nan: bool = False
) -> Ref:
    """Compute argmax or argmin, as the node's op says, with `axes` flattened into one.

    With `finds_nan`, the first NaN wins over any number.
    """
    kept = [axis for axis in range(x.rank) if axis not in axes]
    rows = b.Transpose(x, perm=[*kept, *axes])
    if len(axes) != 1:
        rows = b.reshape(rows, [*(b.dim(x, n) for n in kept), -1])
    places = (b.ArgMax if b.node_op == "argmax" else b.ArgMin)(rows, axis=-1, keepdims=0)
    if finds_nan and x.is_float:
        nans = b.cast(b.IsNaN(rows), "uint8")
        has_nan = b.cast(reduce_axes(b, "Max", nans, [len(kept)], False), BOOL)
        places = b.Where(has_nan, b.ArgMax(nans, axis=-1, keepdims=0), places)
    return b.Unsqueeze(places, list(axes)) if keepdims and axes else places


def contract(b: Builder, x: Ref, y: Ref) -> Ref:
    """Multiply two tensors, summing over the last axis of `x` and the first of `y`."""
    if y.rank == 2 or max(x.rank, y.rank) <= 2:
        return b.MatMul(x, y)
    product = b.MatMul(x, b.reshape(y, [b.dim(y, 0), -1]))
    return b.reshape(product, [b.Shape(x, end=-1), b.Shape(y, start=1)])
