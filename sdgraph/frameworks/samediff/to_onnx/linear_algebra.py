"""SameDiff's products of tensors, and its solvers, in ONNX."""

from string import ascii_letters

from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary import linear_algebra

Ints = tuple[int, ...]
rules = Rules()

rules["matrix_determinant"] = lambda b, x: b.Det(x)
rules["cholesky"] = lambda b, x: linear_algebra.cholesky(b, x)


@rules.op("solve")
def _solve(b: Builder, x: Ref, y: Ref, *, bools: Ints = (False,)) -> Ref:
    require(not bools[0], "it solves for the adjoint")
    return linear_algebra.solve(b, b.cast(x, "float64"), b.cast(y, "float64"))


rules["matrix_inverse"] = lambda b, x: _solve(b, x, linear_algebra.identity_like(b, x))


@rules.op("triangular_solve")
def _solve_triangle(b: Builder, x: Ref, y: Ref, *, bools: Ints = (True, False)) -> Ref:
    require(not any(bools[1:]), "it solves for the adjoint")
    return linear_algebra.solve_triangle(b, x, y, bool(bools[0]))


@rules.op("cross")
def _cross(b: Builder, x: Ref, y: Ref) -> Ref:
    def product(first: list[int], second: list[int]) -> Ref:
        return b.Mul(b.Gather(x, first, axis=-1), b.Gather(y, second, axis=-1))

    return b.Sub(product([1, 2, 0], [2, 0, 1]), product([2, 0, 1], [1, 2, 0]))


@rules.op("tensordot")
def _tensordot(b: Builder, x: Ref, y: Ref, *, ints: Ints, bools: Ints = ()) -> Ref:
    """The integers are the number of axes of `x` to sum over and those axes, then the same for `y`."""
    require(not any(bools), "it transposes")
    summed, others = ints[1 : 1 + ints[0]], ints[2 + ints[0] :]
    of_x, of_y = ascii_letters[: x.rank], list(ascii_letters[x.rank :][: y.rank])
    for axis, other in zip(summed, others, strict=True):
        of_y[other] = of_x[axis]
    kept = (letter for letter in (*of_x, *of_y) if (letter in of_x) != (letter in of_y))
    return b.Einsum(x, y, equation=f"{of_x},{''.join(of_y)}->{''.join(kept)}")
