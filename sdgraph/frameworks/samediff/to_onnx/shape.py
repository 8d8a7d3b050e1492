"""SameDiff's shape operators in ONNX. Most take a list either among their integers or as an input."""

from sdgraph.translation.builder import INT64, Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary.nn import along, flip, strided_slice, symmetric_pad
from sdgraph.translation.vocabulary.shapes import reverse_sequence, slice_of_size

Ints = tuple[int, ...]
rules = Rules()
_C_ORDER, _F_ORDER = -ord("c"), -ord("f")


@rules.op("shape_of")
def _shape_of(b: Builder, x: Ref, *, ints: Ints = ()) -> Ref:
    return b.Shape(x)


rules["rank"] = lambda b, x: b.const(x.rank)
rules["size"] = lambda b, x: b.Size(x)
rules["size_at"] = lambda b, x, *, ints: b.reshape(b.dim(x, ints[0]), [])
rules["ones_as"] = lambda b, x: b.fill(b.Shape(x), 1, x)
rules["zeroslike"] = lambda b, x: b.fill(b.Shape(x), 0, x)
rules["fill"] = lambda b, shape, *, floats: b.fill(b.as_indices(shape), floats[0])
rules["reverse"] = lambda b, x, *, ints: flip(b, x, ints)
rules["reverse_sequence"] = lambda b, x, lengths, *, ints: reverse_sequence(
    b, x, lengths, seq_dim=ints[0], batch_dim=(*ints, 0)[1]
)


@rules.op("meshgrid")
def _meshgrid(b: Builder, *vectors: Ref, ints: Ints = (1,)) -> list[Ref]:
    """In Cartesian order, the first two vectors change places."""
    axes = list(range(len(vectors)))
    if ints[0] and axes[1:]:
        axes[:2] = 1, 0
    shape = b.vector(b.Shape(vectors[place]) for place in axes)
    return [
        b.Expand(along(b, x, axis, len(axes)), shape) for x, axis in zip(vectors, axes, strict=True)
    ]


@rules.op("reshape")
def _reshape(b: Builder, x: Ref, shape: Ref | None = None, *, ints: Ints = ()) -> Ref:
    require(ints[:1] != (_F_ORDER,), "it is in Fortran order")
    if shape is not None and shape.tensor is None:
        return b.reshape(x, [shape])
    return b.reshape(x, shape.ints if shape else ints[ints[:1] == (_C_ORDER,) :])


@rules.op("permute transpose")
def _permute(b: Builder, x: Ref, order: Ref | None = None, *, ints: Ints = ()) -> Ref:
    return b.Transpose(
        x,
        perm=[axis % x.rank for axis in (order.ints if order else ints)]
        or list(range(x.rank))[::-1],
    )


@rules.op("expand_dims")
def _expand_dims(b: Builder, x: Ref, axis: Ref | None = None, *, ints: Ints = ()) -> Ref:
    """SameDiff leaves a 1x1 matrix as it is."""
    return x if x.dims == (1, 1) else b.Unsqueeze(x, ints or (axis and axis.ints))


@rules.op("squeeze")
def _squeeze(b: Builder, x: Ref, axes: Ref | None = None, *, ints: Ints = ()) -> Ref:
    """SameDiff keeps an axis that is not of size 1."""
    listed = ints or (axes.ints if axes else ()) or range(x.rank)
    found = [axis for axis in listed if x.size(axis) == 1]
    return b.Squeeze(x, found) if found else x


@rules.op("concat")
def _concat(b: Builder, *parts: Ref, ints: Ints = (), bools: Ints = (False,)) -> Ref:
    axis, parts = (parts[-1].ints[0], parts[:-1]) if bools[0] else (ints[0], parts)
    filled = [part for part in parts if part.dims != (0,)] or parts[:1]
    return b.Concat(
        *(b.Unsqueeze(part, [0]) if part.dims == () else part for part in filled), axis=axis
    )


@rules.op("stack")
def _stack(b: Builder, *parts: Ref, ints: Ints = (0,)) -> Ref:
    return b.Concat(*(b.Unsqueeze(part, ints[:1]) for part in parts), axis=ints[0])


@rules.op("unstack")
def _unstack(b: Builder, x: Ref, *, ints: Ints) -> list[Ref]:
    return [b.Gather(x, b.const(index, "int64"), axis=ints[0]) for index in range(b.output_count)]


@rules.op("split")
def _split(b: Builder, *inputs: Ref, ints: Ints) -> list[Ref]:
    x, *axis = sorted(inputs, key=lambda ref: ref.dims == ())
    return b.add(
        "Split",
        [x],
        {"axis": (*(axis[0].ints if axis else ints[1:]), 0)[0], "num_outputs": ints[0]},
        ints[0],
    )


@rules.op("split_v")
def _split_v(
    b: Builder, x: Ref, sizes: Ref, axis: Ref | None = None, *, ints: Ints = ()
) -> list[Ref]:
    return b.add(
        "Split",
        [x, sizes.ints],
        {"axis": (*(ints or (axis.ints if axis else ())), 0)[0]},
        sizes.size(0),
    )


@rules.op("gather")
def _gather(
    b: Builder,
    x: Ref,
    indices: Ref | None = None,
    axis: Ref | None = None,
    *,
    ints: Ints = (0,),
    bools: Ints = (),
) -> Ref:
    listed = b.const(ints[1] if len(ints) == 2 else ints[1:], "int64")
    return b.Gather(x, b.cast(indices or listed, "int64"), axis=axis.ints[0] if axis else ints[0])


@rules.op("strided_slice stridedslice")
def _strided_slice(b: Builder, x: Ref, *bounds: Ref, ints: Ints) -> Ref:
    (no_begin, ellipsis, no_end, new, shrink), count = ints[:5], (len(ints) - 5) // 3
    begin, end, strides = [ref.ints for ref in bounds] or [
        list(ints[5 + n * count :][:count]) for n in range(3)
    ]
    is_followed = 0 < ellipsis < (1 << len(begin)) // 2
    unread = no_end | ellipsis | new | shrink
    for kind, is_wrong in (
        ("a negative end", any(n < 0 and not unread >> place & 1 for place, n in enumerate(end))),
        ("a backward slice", min(strides, default=1) < 0),
        ("what follows a long ellipsis", is_followed and len(x.dims or ()) > len(begin)),
    ):
        if is_wrong:
            b.warn(
                f"SameDiff 1.0.0-M2.1 gets {kind} wrong; the translation does what the node says"
            )
    return strided_slice(b, x, begin, end, strides, (no_begin, no_end, ellipsis, new, shrink))


@rules.op("slice")
def _slice(b: Builder, x: Ref, *bounds: Ref, ints: Ints = ()) -> Ref:
    if any(ref.tensor is None for ref in bounds):
        return slice_of_size(b, x, *bounds)
    begin, sizes = [ref.ints for ref in bounds] or (ints[: len(ints) // 2], ints[len(ints) // 2 :])
    return b.Slice(
        x, begin, [(1 << 63) - 1 if n < 0 else at + n for at, n in zip(begin, sizes, strict=True)]
    )


@rules.op("pad")
def _pad(
    b: Builder,
    x: Ref,
    paddings: Ref,
    value: Ref | None = None,
    *,
    ints: Ints,
    floats: tuple[float, ...] = (0,),
) -> Ref:
    pairs = paddings.value.reshape(-1, 2)
    if ints[0] == 2:
        return symmetric_pad(b, x, pairs.tolist())
    filler = b.reshape(b.cast(value, x), []) if value else floats[0]
    return b.Pad(x, pairs.T.ravel().tolist(), filler, mode=("constant", "reflect")[ints[0]])


@rules.op("tile")
def _tile(b: Builder, x: Ref, repeats: Ref | None = None, *, ints: Ints = ()) -> Ref:
    return b.Tile(x, b.as_indices(repeats) if repeats and len(ints) != x.rank else ints)


@rules.op("broadcast_to")
def _broadcast_to(b: Builder, x: Ref, shape: Ref) -> Ref:
    return b.Expand(x, b.as_indices(shape))


@rules.op("range")
def _range(b: Builder, *bounds: Ref, floats: tuple[float, ...] = ()) -> Ref:
    """A last step that is not whole counts only if the limit lies further from 0 than it does."""
    bounds = bounds or tuple(map(b.const, floats))
    require(len(bounds) == 3, "it needs a start, a limit and a step")
    start, limit, delta = (b.reshape(b.cast(ref, bounds[0]), []) for ref in bounds)
    if not start.is_float and delta.tensor is not None and abs(delta.value) == 1:
        return b.Range(start, limit, delta)
    first, end, step = (
        b.cast(x, "float64" if x.is_float else INT64) for x in (start, limit, delta)
    )
    whole = b.cast(b.Div(b.Sub(end, first), step), INT64)
    last = b.Add(first, b.Mul(b.cast(whole, step), step))
    is_short = b.Less(*(b.Abs(b.cast(x, "float64")) for x in (last, end)))
    places = b.count_to(b.Add(whole, b.cast(is_short, INT64)))
    return b.Add(start, b.Mul(b.cast(places, start), delta))
