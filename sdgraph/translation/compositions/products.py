"""Einsum in transposes and products."""

from collections.abc import Sequence
from string import ascii_letters

from sdgraph.ops.dims import differ
from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require

rules = Rules()


def _labels(equation: str, terms: Sequence[Ref]) -> tuple[list[str], str]:
    """Return a letter for each axis of each term, and of the result."""
    given, arrow, wanted = equation.replace(" ", "").partition("->")
    spare = "".join(letter for letter in ascii_letters if letter not in equation)
    texts = given.split(",")
    hidden = [
        x.rank - len(text) + 3 if "..." in text else 0 for x, text in zip(terms, texts, strict=True)
    ]
    if not arrow:
        wanted = "..." + "".join(sorted(c for c in given if c.isalpha() and given.count(c) == 1))
    labels = [text.replace("...", spare[:n][::-1]) for text, n in zip(texts, hidden, strict=True)]
    return labels, wanted.replace("...", spare[: max(hidden)][::-1])


def _arrange(b: Builder, x: Ref, labels: str, order: str) -> Ref:
    """Transpose `x` to the order of labels, and sum over the axes that the order lacks."""
    if summed := [axis for axis, label in enumerate(labels) if label not in order]:
        x, labels = b.ReduceSum(x, summed, keepdims=0), "".join(c for c in labels if c in order)
    return b.Transpose(x, perm=[labels.index(label) for label in order]) if order else x


def _merge_axes(b: Builder, x: Ref, *counts: int) -> Ref:
    """Merge the last axes into one axis for each count, which says how many go into it."""
    first = x.rank - sum(counts)
    sizes: list[int | Ref] = [b.dim(x, axis) for axis in range(first)]
    for count in counts:
        sizes.append(
            b.ReduceProd(b.Gather(b.Shape(x), range(first, first + count))) if count else 1
        )
        first += count
    return x if set(counts) == {1} else b.reshape(x, sizes)


@rules.op("Einsum")
def einsum(b: Builder, y: Ref, *terms: Ref, equation: str) -> Ref:
    """Write an Einsum of one or two terms with Transpose, ReduceSum and MatMul."""
    labels, wanted = _labels(equation, terms)
    require(len(terms) <= 2, "it has more than two terms")
    require(all(len(set(each)) == len(each) for each in labels), "it takes a diagonal")
    if len(terms) == 1:
        return _arrange(b, terms[0], labels[0], wanted)
    (p, q), (of_p, of_q) = terms, labels
    batch, rows, columns = (
        "".join(c for c in wanted if (c in of_p, c in of_q) == found)
        for found in ((True, True), (True, False), (False, True))
    )
    inner = "".join(c for c in of_p if c in of_q and c not in wanted)
    require(
        not any(differ(p.shape[of_p.index(c)], q.shape[of_q.index(c)]) for c in inner),
        "it broadcasts an axis that it sums over",
    )
    p, q = (
        _arrange(b, p, of_p, batch + rows + inner),
        _arrange(b, q, of_q, batch + inner + columns),
    )
    product = b.MatMul(
        _merge_axes(b, p, len(rows), len(inner)), _merge_axes(b, q, len(inner), len(columns))
    )
    sizes = [b.dim(product, axis) for axis in range(len(batch))]
    sizes += [b.dim(p, len(batch) + n) for n in range(len(rows))]
    sizes += [b.dim(q, len(batch + inner) + n) for n in range(len(columns))]
    whole = product if len(rows) == len(columns) == 1 else b.reshape(product, sizes)
    return _arrange(b, whole, batch + rows + columns, wanted)
