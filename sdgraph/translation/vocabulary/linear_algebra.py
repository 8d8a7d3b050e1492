"""Factoring and solving, for batches of square matrices. Each is a loop with one round for each row."""

import math
from typing import NamedTuple

from sdgraph.translation.builder import INT64, Builder
from sdgraph.translation.control import for_loop
from sdgraph.translation.refs import Ref
from sdgraph.translation.vocabulary.arithmetic import reduce_axes, swap_last_axes


class Factors(NamedTuple):
    """The rows of a matrix, in the order `rows`, are the product of a lower and an upper triangle."""

    # Both triangles. The lower one's diagonal is ones, and is left out.
    triangles: Ref
    rows: Ref
    # 1 or -1, as the number of exchanges is even or odd.
    sign: Ref


def _places(b: Builder, x: Ref) -> tuple[Ref, Ref]:
    """Return the indices of a square matrix's rows, as a column, and of its columns."""
    columns = b.count_to(b.dim(x, -1))
    return b.Unsqueeze(columns, [1]), columns


def _row(b: Builder, x: Ref, index: Ref) -> Ref:
    return b.Gather(x, b.as_indices(index), axis=-2)


def _column(b: Builder, x: Ref, index: Ref) -> Ref:
    return b.Gather(x, b.as_indices(index), axis=-1)


def _in_order(b: Builder, x: Ref, rows: Ref) -> Ref:
    """Return each matrix's rows in the order that its column of `rows` gives."""
    return b.GatherElements(x, b.Expand(rows, b.Shape(x)), axis=x.rank - 2)


def lu_factors(b: Builder, x: Ref) -> Factors:
    """Eliminate, with the largest number of each column as its pivot."""
    rows, columns = _places(b, x)
    batch = b.Shape(x, end=-2)

    def step(k: Ref, matrix: Ref, order: Ref, sign: Ref) -> list[Ref]:
        sizes = b.Where(b.Less(rows, k), -1, b.Abs(_column(b, matrix, k)))
        best = b.ArgMax(sizes, axis=x.rank - 2)
        exchange = b.Where(b.Equal(rows, k), best, b.Where(b.Equal(rows, best), k, rows))
        matrix = _in_order(b, matrix, exchange)
        top, left = _row(b, matrix, k), _column(b, matrix, k)
        pivot = _column(b, top, k)
        shares = b.Where(b.Equal(pivot, 0), left, b.Div(left, pivot))
        below = b.Where(b.Greater(columns, k), b.Sub(matrix, b.Mul(shares, top)), matrix)
        below = b.Where(b.Equal(columns, k), shares, below)
        return [
            b.Where(b.Greater(rows, k), below, matrix),
            _in_order(b, order, exchange),
            b.Where(b.Equal(best, k), sign, b.Neg(sign)),
        ]

    first = [x, b.Expand(rows, b.vector([batch, 1, 1])), b.fill(b.vector([batch, 1, 1]), 1, x)]
    triangles, order, sign = for_loop(b, b.dim(x, -1), first, step)
    triangles.dims = x.dims
    return Factors(triangles, order, b.Squeeze(sign, [-2, -1]))


def solve_triangle(b: Builder, x: Ref, y: Ref, is_lower: bool, has_ones: bool = False) -> Ref:
    """Solve `x @ result = y`, reading only one triangle of `x`. Its diagonal may count as ones."""
    rows, size = _places(b, x)[0], b.reshape(b.dim(x, -1), [])

    def step(count: Ref, rest: Ref) -> list[Ref]:
        k = count if is_lower else b.Sub(b.Sub(size, 1), count)
        column, found = _column(b, x, k), _row(b, rest, k)
        found = found if has_ones else b.Div(found, _row(b, column, k))
        is_later = b.Greater(rows, k) if is_lower else b.Less(rows, k)
        rest = b.Where(is_later, b.Sub(rest, b.Mul(column, found)), rest)
        return [b.Where(b.Equal(rows, k), found, rest)]

    y = b.Expand(y, b.vector([b.Shape(x, end=-2), 1, 1]))
    (result,) = for_loop(b, size, [y], step)
    result.dims = y.dims
    return result


def solve(b: Builder, x: Ref, y: Ref) -> Ref:
    """Solve `x @ result = y`."""
    triangles, rows, _ = lu_factors(b, x)
    half = solve_triangle(b, triangles, _in_order(b, y, rows), is_lower=True, has_ones=True)
    return solve_triangle(b, triangles, half, is_lower=False)


def identity_like(b: Builder, x: Ref) -> Ref:
    """Return identity matrices in the shape of `x`."""
    return b.Expand(b.cast(b.Equal(*_places(b, x)), x), b.Shape(x))


def log_determinant(b: Builder, x: Ref) -> tuple[Ref, Ref]:
    """Return the determinant's sign, and the logarithm of its magnitude."""
    triangles, _, sign = lu_factors(b, x)
    pivots = b.Where(b.Equal(*_places(b, x)), triangles, 1)
    signs = reduce_axes(b, "Prod", b.Sign(pivots), [-2, -1], False)
    return b.Mul(sign, signs), reduce_axes(b, "Sum", b.Log(b.Abs(pivots)), [-2, -1], False)


def cholesky(b: Builder, x: Ref) -> Ref:
    """Return the lower triangle whose product with its transpose is `x`, or NaN if there is none."""
    rows, columns = _places(b, x)

    def step(k: Ref, matrix: Ref, failures: Ref) -> list[Ref]:
        left = _column(b, matrix, k)
        pivot = _row(b, left, k)
        shares = b.Div(left, b.Sqrt(pivot))
        rest = b.Sub(matrix, b.Mul(shares, swap_last_axes(b, shares)))
        matrix = b.Where(b.Greater(columns, k), rest, b.Where(b.Equal(columns, k), shares, matrix))
        return [matrix, b.Add(failures, b.cast(b.LessOrEqual(pivot, 0), INT64))]

    none = b.fill(b.vector([b.Shape(x, end=-2), 1, 1]), 0, INT64)
    lower, failures = for_loop(b, b.dim(x, -1), [x, none], step)
    lower.dims = x.dims
    return b.Where(b.Less(rows, columns), 0, b.Where(b.Greater(failures, 0), math.nan, lower))
