"""TensorFlow's factorisations and solvers. Where TensorFlow stops at a singular matrix, they go on."""

import math

from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary import linear_algebra
from sdgraph.translation.vocabulary.arithmetic import swap_last_axes

rules = Rules()


def _wide(b: Builder, x: Ref, is_transposed: bool = False) -> Ref:
    """Return real matrices in double precision, so that TensorFlow's rounding is the larger."""
    require(x.is_float and x.rank >= 2, "it takes only matrices of floats")
    return swap_last_axes(b, b.cast(x, "float64"), is_transposed)


rules["Cholesky"] = lambda b, x: linear_algebra.cholesky(b, _wide(b, x))


@rules.op("MatrixSolve")
def _solve(b: Builder, x: Ref, y: Ref, *, adjoint: bool) -> Ref:
    return linear_algebra.solve(b, _wide(b, x, adjoint), _wide(b, y))


@rules.op("MatrixInverse")
def _invert(b: Builder, x: Ref, *, adjoint: bool) -> Ref:
    x = _wide(b, x, adjoint)
    return linear_algebra.solve(b, x, linear_algebra.identity_like(b, x))


@rules.op("MatrixTriangularSolve")
def _solve_triangle(b: Builder, x: Ref, y: Ref, *, lower: bool, adjoint: bool) -> Ref:
    is_lower = bool(lower) != bool(adjoint)
    return linear_algebra.solve_triangle(b, _wide(b, x, adjoint), _wide(b, y), is_lower)


@rules.op("MatrixSolveLs")
def _least_squares(b: Builder, x: Ref, y: Ref, weight: Ref, *, fast: bool) -> Ref:
    """Solve the normal equations, in the smaller of their two forms."""
    require(fast, "fast=False needs the matrix's rank, which depends on rounding")
    x, y, across = _wide(b, x), _wide(b, y), _wide(b, x, True)
    is_tall = x.size(-2) >= x.size(-1)
    gram = b.MatMul(across, x) if is_tall else b.MatMul(x, across)
    gram = b.Add(gram, b.Mul(linear_algebra.identity_like(b, gram), weight))
    found = linear_algebra.solve(b, gram, b.MatMul(across, y) if is_tall else y)
    return found if is_tall else b.MatMul(across, found)


@rules.op("Lu")
def _factor(b: Builder, x: Ref) -> list[Ref]:
    """It keeps the input's precision, on which the choice of pivots depends."""
    require(x.is_float and x.rank >= 2, "it takes only matrices of floats")
    triangles, rows, _ = linear_algebra.lu_factors(b, x)
    return [triangles, b.Squeeze(rows, [-1])]


@rules.op("LogMatrixDeterminant")
def _log_determinant(b: Builder, x: Ref) -> list[Ref]:
    sign, size = linear_algebra.log_determinant(b, _wide(b, x))
    is_finite = b.Less(b.Abs(size), math.inf)
    return [b.Where(is_finite, sign, 0), b.Where(b.IsNaN(size), -math.inf, size)]
