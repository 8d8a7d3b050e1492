"""Matrix products, attention and distances."""

import math
import re
from collections.abc import Sequence
from string import ascii_letters

from sdgraph.frameworks.torch.to_onnx.activations import is_all_masked
from sdgraph.frameworks.torch.to_onnx.operands import Ints, axis_of
from sdgraph.frameworks.torch.to_onnx.reductions import vector_norm
from sdgraph.frameworks.torch.to_onnx.shapes import repeat_each
from sdgraph.frameworks.torch.to_onnx.table import Table
from sdgraph.frameworks.torch.to_onnx.views import broadcast_together
from sdgraph.translation.builder import BOOL, Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import require
from sdgraph.translation.vocabulary.arithmetic import reduce_axes, swap_last_axes
from sdgraph.translation.vocabulary.indexing import diagonal_offsets

rules = Table()
# A larger weight is often tied to an embedding, and stays one tensor if it is not transposed.
_MOST_TRANSPOSED = 16 << 20


@rules.op("bmm.default dot linalg_matmul matmul mm.default mv vdot")
def _matmul(b: Builder, x: Ref, y: Ref) -> Ref:
    return b.MatMul(x, y)


rules.op("ger outer", promotes=2)(
    lambda b, x, y: (b.And if x.element is BOOL else b.Mul)(b.Unsqueeze(x, [1]), y)
)


@rules.op("linear")
def linear(b: Builder, x: Ref, w: Ref, bias: Ref | None) -> Ref:
    if x.is_float and x.rank == w.rank == 2 and 0 not in w.shape:
        return b.Gemm(x, w, bias, transB=1)
    if x.is_float and w.rank == 2 and w.tensor and w.tensor.nbytes > _MOST_TRANSPOSED:
        y = b.Gemm(b.Reshape(x, [-1, w.size(1)]), w, bias, transB=1)
        return b.reshape(y, [b.Shape(x, end=-1), w.size(0)])
    y = b.MatMul(x, swap_last_axes(b, w))
    return b.Add(y, bias) if bias else y


@rules.op("addmm.default addmv baddbmm.default")
def _addmm(b: Builder, bias: Ref, x: Ref, y: Ref, *, beta: float, alpha: float) -> Ref:
    """With a beta of 0 the bias is not read, so that a NaN in it has no effect."""
    if x.is_float and x.rank == y.rank == 2 and alpha == beta == 1 and 0 not in y.shape:
        return b.Gemm(x, y, bias)
    product = b.MatMul(x, y) if alpha == 1 else b.Mul(b.MatMul(x, y), alpha)
    return b.Add(product, bias if beta == 1 else b.Mul(bias, beta)) if beta else product


@rules.op("bilinear", widens=True)
def _bilinear(b: Builder, x: Ref, y: Ref, w: Ref, bias: Ref | None) -> Ref:
    product = _einsum(b, "...i,oij,...j->...o", [x, w, y])
    return b.Add(product, bias) if bias else product


@rules.op("einsum", widens=True)
def _einsum(b: Builder, equation: str, tensors: Sequence[Ref]) -> Ref:
    """Write out the ellipses and the result's labels, on which runtimes differ from torch."""
    given, arrow, wanted = equation.replace(" ", "").partition("->")
    terms, free = given.split(","), [c for c in ascii_letters if c not in equation]
    require(
        len(terms) == len(tensors) and re.fullmatch(r"([a-zA-Z,]|\.\.\.)*", given + wanted),
        "its equation does not fit its operands",
    )
    counts = [
        x.rank - len(term) + 3 if "..." in term else 0
        for x, term in zip(tensors, terms, strict=True)
    ]
    spread = "".join(free[: max(counts)])
    terms = [
        term.replace("...", spread[len(spread) - n :])
        for term, n in zip(terms, counts, strict=True)
    ]
    once = "".join(sorted(c for c in given if c.isalpha() and given.count(c) == 1))
    wanted = wanted.replace("...", spread) if arrow else spread + once
    # Runtimes take only small letters, and do not broadcast a label.
    labels = dict.fromkeys("".join(terms))
    require(len(labels) <= 26, "it has more than 26 labels")
    sizes = {
        c: (x, n)
        for x, term in zip(tensors, terms, strict=True)
        for n, c in enumerate(term)
        if x.shape[n] != 1
    }
    operands = [
        b.Expand(x, b.vector(b.dim(*sizes[c]) if c in sizes else 1 for c in term))
        if any(c in sizes and x.shape[n] == 1 for n, c in enumerate(term))
        else x
        for x, term in zip(tensors, terms, strict=True)
    ]
    small = str.maketrans("".join(labels), ascii_letters[: len(labels)])
    while len(operands) > 2:
        later = "".join(terms[2:]) + wanted
        kept = "".join(c for c in dict.fromkeys(terms[0] + terms[1]) if c in later)
        pair = b.Einsum(*operands[:2], equation=f"{terms[0]},{terms[1]}->{kept}".translate(small))
        operands[:2], terms[:2] = [pair], [kept]
    return b.Einsum(*operands, equation=f"{','.join(terms)}->{wanted}".translate(small))


@rules.op("tensordot")
def _tensordot(b: Builder, x: Ref, y: Ref, own: Ints, other: Ints) -> Ref:
    left, right = list(ascii_letters[: x.rank]), list(ascii_letters[x.rank : x.rank + y.rank])
    for first, second in zip(own, other, strict=True):
        right[second] = left[first]
    kept = "".join(c for c in left + right if (c in left) != (c in right))
    return _einsum(b, f"{''.join(left)},{''.join(right)}->{kept}", [x, y])


@rules.op("scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu", widens=True)
def _attention(
    b: Builder,
    query: Ref,
    key: Ref,
    value: Ref,
    *,
    attn_mask: Ref | None,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool = False,
) -> Ref:
    """A query that may attend to nothing gives zeros."""
    require(not dropout_p, "it drops at random; export the model after calling eval()")
    if enable_gqa or b.node_op.endswith("for_cpu"):
        counts = [query.size(-3) // x.size(-3) for x in (key, value)]
        key, value = (
            repeat_each(b, x, n, -3) if n > 1 else x
            for x, n in zip((key, value), counts, strict=True)
        )
    factor = (
        b.Reciprocal(b.Sqrt(b.cast(b.reshape(b.dim(query, -1), []), query)))
        if scale is None
        else scale
    )
    scores = b.Mul(b.MatMul(query, swap_last_axes(b, key)), factor)
    mask = attn_mask
    if mask and mask.element is BOOL:
        mask = b.Where(mask, b.const(0, query), b.const(-math.inf, query))
    if is_causal:
        is_seen = b.LessOrEqual(diagonal_offsets(b, b.dim(query, -2), b.dim(key, -2)), 0)
        mask = b.Where(is_seen, b.cast(mask, query) if mask else b.const(0, query), -math.inf)
    scores = b.Add(scores, b.cast(mask, query)) if mask else scores
    y = b.MatMul(b.Softmax(scores, axis=-1), value)
    if not (mask and attn_mask):
        return y
    is_empty = is_all_masked(b, mask, -1)
    return y if is_empty.tensor and not is_empty.value.any() else b.Where(is_empty, 0, y)


@rules.op("_cdist_forward cdist", widens=True)
def _cdist(b: Builder, x: Ref, y: Ref, p: float) -> Ref:
    return vector_norm(b, b.Sub(b.Unsqueeze(x, [-2]), b.Unsqueeze(y, [-3])), p, -1)


@rules.op("_pdist_forward pdist", widens=True)
def _pdist(b: Builder, x: Ref, p: float) -> Ref:
    pairs = b.NonZero(b.Greater(diagonal_offsets(b, b.dim(x, 0), b.dim(x, 0)), 0))
    return vector_norm(b, b.Sub(*(b.Gather(x, b.Gather(pairs, b.const(n))) for n in (0, 1))), p, -1)


@rules.op("pairwise_distance", promotes=2, floats=True, widens=True)
def _pairwise_distance(b: Builder, x: Ref, y: Ref, p: float, eps: float, keepdim: bool) -> Ref:
    return vector_norm(b, b.Add(b.Sub(x, y), eps), p, -1, keepdim)


@rules.op("cosine_similarity", promotes=2, floats=True, widens=True)
def _cosine_similarity(b: Builder, x: Ref, y: Ref, dim: int, eps: float) -> Ref:
    pair = broadcast_together(b, [x, y])
    units = (b.Div(each, b.Max(vector_norm(b, each, 2, dim, True), eps)) for each in pair)
    return reduce_axes(b, "Sum", b.Mul(*units), [axis_of(pair[0], dim)], False)


@rules.op("linalg_cross", widens=True)
def _cross(b: Builder, x: Ref, y: Ref, *, dim: int) -> Ref:
    def turned(each: Ref, by: int) -> Ref:
        return b.Gather(each, [(n + by) % 3 for n in range(3)], axis=dim)

    return b.Sub(b.Mul(turned(x, 1), turned(y, 2)), b.Mul(turned(x, 2), turned(y, 1)))
