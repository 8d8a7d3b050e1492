"""Writing through a view, and the ops that do so explicitly."""

from collections.abc import Callable

from sdgraph.frameworks.torch.aten.arguments import Arguments
from sdgraph.frameworks.torch.to_onnx import views
from sdgraph.frameworks.torch.to_onnx.operands import (
    Size,
    axis_of,
    expanded_as,
    positions,
    shaped_as,
)
from sdgraph.frameworks.torch.to_onnx.table import Table, twin_of
from sdgraph.ops.dims import are_same
from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import Ref, require_real
from sdgraph.translation.rules import require
from sdgraph.translation.vocabulary.nn import END

rules = Table()

# The views that have all elements, in their order.
_WHOLE = """_unsafe_view alias alpha_dropout contiguous detach dropout feature_alpha_dropout
    feature_dropout flatten lift_fresh positive ravel reshape reshape_as resolve_conj resolve_neg
    squeeze to type_as unflatten unsqueeze view view_as"""
# These may have one element in several positions.
_REPEATING = ("as_strided", "broadcast_to", "expand", "expand_as", "unfold")


def written_back(
    b: Builder, op: str, arguments: Arguments, value: Ref, view: Callable[[Ref], Ref]
) -> Ref:
    """Return a view's first argument, with `value` in the place of the elements that the view has."""
    name, x = twin_of(op).partition(".")[0], next(iter(arguments.values()))
    require_real([x, value])
    require(x.element is value.element, "it writes through a view of another dtype")
    if name in _WHOLE.split():
        return shaped_as(b, value, x)
    if name == "slice" and all(isinstance(n, int | None) for n in list(arguments.values())[1:]):
        return _slice_scatter(b, x, value, *list(arguments.values())[1:])
    if name == "select" and isinstance(arguments["index"], int):
        return _select_scatter(b, x, value, arguments["dim"], arguments["index"])
    if name in _REPEATING:
        is_same = value.rank == x.rank and all(map(are_same, value.shape, x.shape))
        is_plain = name != "as_strided" and is_same
        is_apart = name == "unfold" and arguments["step"] >= arguments["size"]
        require(is_plain or is_apart, "it writes through a view whose elements may overlap")
    return _scattered(b, x, value, view)


def _scattered(b: Builder, x: Ref, value: Ref, view: Callable[[Ref], Ref]) -> Ref:
    """Find the view's elements by taking the same view of their positions."""
    places = b.Reshape(view(positions(b, x)), [-1])
    if places.dims == (0,):
        return x
    return shaped_as(b, b.ScatterElements(b.Reshape(x, [-1]), places, b.Reshape(value, [-1])), x)


@rules.op("slice_scatter", is_dynamic=True)
def _slice_scatter(
    b: Builder, x: Ref, value: Ref, dim: int, start: Size | None, end: Size | None, step: Size
) -> Ref:
    value, axis = b.cast(value, x), axis_of(x, dim)
    if step != 1:
        return _scattered(b, x, value, lambda x: views.sliced(b, x, dim, start, end, step))
    before = views.sliced(b, x, axis, 0, start or 0, 1)
    after = views.sliced(b, x, axis, b.Add(b.dim(before, axis), b.dim(value, axis)), END, 1)
    parts = [part for part in (before, value, after) if part.shape[axis] != 0]
    return b.Concat(*parts, axis=axis) if parts else x


@rules.op("select_scatter", is_dynamic=True)
def _select_scatter(b: Builder, x: Ref, value: Ref, dim: int, index: Size) -> Ref:
    return _slice_scatter(b, x, b.Unsqueeze(value, [axis_of(x, dim)]), dim, index, None, 1)


@rules.op("diagonal_scatter")
def _diagonal_scatter(b: Builder, x: Ref, value: Ref, offset: int, first: int, second: int) -> Ref:
    return _scattered(b, x, b.cast(value, x), lambda x: views.diagonal(b, x, offset, first, second))


@rules.op("copy")
def _copy(b: Builder, x: Ref, source: Ref) -> Ref:
    extra = source.rank - x.rank
    source = b.Squeeze(source, range(extra)) if extra > 0 else source
    return expanded_as(b, b.cast(source, x), x)
