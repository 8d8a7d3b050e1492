"""How the axes of a node's inputs become those of its results, written with labels as in einsum."""

from collections.abc import Callable, Collection, Hashable, Sequence
from typing import NamedTuple

from sdgraph.frameworks.onnx.editing import op_groups as ops
from sdgraph.frameworks.onnx.editing.facts import Call, Unknown
from sdgraph.frameworks.onnx.editing.shape_rules import slices

# None marks an axis that the node needs at its present size.
Labels = Sequence[Hashable]


class Links(NamedTuple):
    """The labels of a node's axes. All axes of an input that is not listed need their sizes.

    Along a label, the node treats each place alone, unless the label is in `mixed` or in no result.
    """

    inputs: Sequence[Labels]
    outputs: Sequence[Labels]
    mixed: Collection[Hashable] = ()
    # The mixed labels along which the result has another size.
    resized: Collection[Hashable] = ()
    # Whether an input may have size 1 along a label.
    broadcasts: bool = True


def _plain(rank: int, fixed: Collection[int] = ()) -> Labels:
    return [None if axis in fixed else axis for axis in range(rank)]


def _first(c: Call, fixed: Collection[int] = (), mixed: Collection[int] = ()) -> Links:
    """The links of a node whose results have the axes of its first input."""
    return Links([_plain(c[0].rank, fixed)], [_plain(c[0].rank, fixed)], mixed)


def _broadcast(c: Call) -> Links:
    rank = max(x.rank for x in c.given)
    return Links([range(rank - x.rank, rank) for x in c.given], [range(rank)])


def _window(c: Call) -> Links:
    spatial = range(2, c[0].rank)
    return _first(c, [1], spatial)._replace(resized=spatial)


def _reduced(c: Call, axes: Collection[int]) -> Links:
    kept = [a for a in range(c[0].rank) if a not in axes]
    return Links(
        [range(c[0].rank)], [_plain(c[0].rank, axes) if c.attrs.get("keepdims", 1) else kept]
    )


def _reduce(c: Call) -> Links:
    every = range(0 if c.attrs.get("noop_with_empty_axes") else c[0].rank)
    return _reduced(c, c.axes(1) or every)


def _softmax(c: Call) -> Links:
    axis = c.axis(c.attrs.get("axis", 1 if c.opset < 13 else -1))
    return _first(c, mixed=range(axis, c[0].rank) if c.opset < 13 else [axis])


def _batch_norm(c: Call) -> Links:
    if c.attrs.get("training_mode"):
        raise Unknown
    return _first(c, [1] if c.attrs.get("spatial", 1) else range(1, c[0].rank))


def _matmul(c: Call) -> Links:
    a, b = c[0].rank, c[3 if c.op == "QLinearMatMul" else 1].rank
    # Scales and zero points for each row would have to follow the rows.
    if c.has(2) and c[2].static not in ((), (1,)):
        raise Unknown
    batch = max(a, b, 2) - 2
    left = [*range(batch - max(a - 2, 0), batch), "m", "k"][-a:]
    right = [*range(batch - b + 2, batch), "k", "n"] if b > 1 else ["k"]
    result = [*range(batch), *["m"] * (a > 1), *["n"] * (b > 1)]
    return Links([left, (), (), right] if c.op == "QLinearMatMul" else [left, right], [result])


def _gemm(c: Call) -> Links:
    left, right = "km" if c.attrs.get("transA") else "mk", "nk" if c.attrs.get("transB") else "kn"
    return Links([left, right, "mn"[2 - c[2].rank :] if c.has(2) else ()], ["mn"])


def _einsum(c: Call) -> Links:
    terms, arrow, result = c.attrs["equation"].replace(" ", "").partition("->")
    if not arrow:
        raise Unknown

    def labels(term: str, count: int) -> Labels:
        head, _, tail = term.partition("...")
        return [*head, *range(-count, 0), *tail]

    pairs = list(zip(terms.split(","), c.given, strict=True))
    counts = [x.rank - len(term.replace("...", "")) for term, x in pairs]
    inputs = [labels(term, count) for (term, _), count in zip(pairs, counts, strict=True)]
    return Links(inputs, [labels(result, max(counts) * ("..." in result))], broadcasts=False)


def _gather(c: Call) -> Links:
    axis, data = c.axis(c.attrs.get("axis", 0)), range(c[0].rank)
    indices = [("index", n) for n in range(c[1].rank)]
    return Links(
        [_plain(c[0].rank, [axis]), indices], [[*data[:axis], *indices, *data[axis + 1 :]]]
    )


def _gather_elements(c: Call) -> Links:
    axis = c.axis(c.attrs.get("axis", 0))
    partial = [n for n in range(c[0].rank) if n == axis or c[0].shape[n] != c[1].shape[n]]
    result = _plain(c[0].rank, set(partial) - {axis})
    return Links([_plain(c[0].rank, partial), result], [result], broadcasts=False)


def _concat(c: Call) -> Links:
    labels = _plain(c[0].rank, [c.axis(c.attrs["axis"])])
    return Links([labels] * len(c.inputs), [labels], broadcasts=False)


def _slice(c: Call) -> Links:
    # An axis that is taken whole has an end that no size reaches.
    whole = [a for a, start, end, step in slices(c) if (start, step) == (0, 1) and _is_far(end)]
    return _first(c, [axis for axis, *_ in slices(c) if axis not in whole])


def _is_far(end: object) -> bool:
    return isinstance(end, int) and end >= 2**31 - 1


def _pad(c: Call) -> Links:
    pads, axes = c.ints("pads", 1), c.axes(3) or range(c[0].rank)
    padded = [axis for n, axis in enumerate(axes) if pads[n] or pads[n + len(axes)]]
    return _first(c, mixed=padded)._replace(resized=padded)


def _resize(c: Call) -> Links:
    if c.has(3) or c.attrs.get("coordinate_transformation_mode") == "tf_crop_and_resize":
        raise Unknown
    scales = c.attrs.get("scales") or c[len(c.inputs) - 1].array.tolist()
    axes = c.axes(len(c.inputs)) or range(c[0].rank)
    scaled = [axis for axis, scale in zip(axes, scales, strict=True) if scale != 1]
    return _first(c, mixed=scaled)._replace(resized=scaled)


def _recurrent(c: Call) -> Links:
    x, state, y = ("bt", "b.", "bt..") if c.attrs.get("layout") else ("tb", ".b", "t.b.")
    x_, state_, y_ = ([None if a == "." else a for a in each] for each in (x + ".", state + ".", y))
    if c.has(4):
        # The lengths are those of the old sequences.
        x_, y_ = ([None if a == "t" else a for a in each] for each in (x_, y_))
    return Links([x_, (), (), (), "b", state_, state_], [y_, state_, state_], "t", broadcasts=False)


def _attention(c: Call) -> Links:
    if len(c.inputs) > 4:
        raise Unknown
    inputs = [
        _plain(x.rank, range(1, 4)) if n < 3 or x.rank == 4 else () for n, x in enumerate(c.given)
    ]
    return Links(inputs, inputs[:1], broadcasts=False)


def _scaling(c: Call) -> Links:
    is_per_axis = c[1].static not in ((), (1,))
    if c.attrs.get("block_size"):
        raise Unknown
    return _first(c, [c.axis(c.attrs.get("axis", 1))] if is_per_axis else [])


LINKS: dict[str, Callable[[Call], Links]] = {
    **dict.fromkeys((*ops.UNARY, "CastLike"), _first),
    **dict.fromkeys(ops.BROADCASTING, _broadcast),
    **dict.fromkeys((*ops.WINDOWS, "ConvTranspose", "DepthToSpace", "SpaceToDepth"), _window),
    **dict.fromkeys(ops.GLOBAL_POOLS, lambda c: _reduced(c, range(2, c[0].rank))),
    **dict.fromkeys(ops.REDUCTIONS, _reduce),
    **dict.fromkeys(ops.RECURRENT, _recurrent),
    **dict.fromkeys(("ArgMax", "ArgMin"), lambda c: _reduced(c, [c.axis(c.attrs.get("axis", 0))])),
    **dict.fromkeys(("DequantizeLinear", "QuantizeLinear"), _scaling),
    **dict.fromkeys(
        ("GroupNormalization", "InstanceNormalization"),
        lambda c: _first(c, [1], range(2, c[0].rank)),
    ),
    **dict.fromkeys(("Hardmax", "LogSoftmax", "Softmax"), _softmax),
    **dict.fromkeys(
        ("LayerNormalization", "RMSNormalization"),
        lambda c: _first(c, range(c.axis(c.attrs.get("axis", -1)), c[0].rank)),
    ),
    **dict.fromkeys(("MatMul", "MatMulInteger", "QLinearMatMul"), _matmul),
    **dict.fromkeys(("Resize", "Upsample"), _resize),
    "Attention": _attention,
    "BatchNormalization": _batch_norm,
    "Concat": _concat,
    "CumSum": lambda c: _first(c, mixed=[c.axis(c.ints("", 1)[0])]),
    "Einsum": _einsum,
    "Gather": _gather,
    "GatherElements": _gather_elements,
    "Gemm": _gemm,
    "GridSample": lambda c: Links(
        [_plain(c[0].rank, range(1, c[0].rank))] * 2,
        [_plain(c[0].rank, range(1, c[0].rank))],
        broadcasts=False,
    ),
    "LpNormalization": lambda c: _first(c, mixed=[c.axis(c.attrs.get("axis", -1))]),
    "LRN": lambda c: _first(c, [1]),
    "Pad": _pad,
    "Slice": _slice,
    "Split": lambda c: _first(c, [c.axis(c.attrs.get("axis", 0))]),
    "Tile": lambda c: _first(c, [axis for axis, n in enumerate(c.ints("", 1)) if n != 1]),
    "TopK": lambda c: _first(c, [c.axis(c.attrs.get("axis", -1))]),
    "Transpose": lambda c: Links(
        [range(c[0].rank)], [c.attrs.get("perm") or range(c[0].rank)[::-1]]
    ),
    "Trilu": lambda c: _first(c, mixed=range(c[0].rank)[-2:]),
}
