"""Which nodes of a graph may compute in float16.

It is much like a framework's autocast. Layers compute in float16, norms and sums do not, and any other
op does if its operands already do. It looks at constants and ops, and at no run's numbers.
"""

from enum import IntEnum

from sdgraph.frameworks.onnx.editing.op_groups import (
    ACTIVATIONS,
    MOVING,
    NORMS,
    RECURRENT,
    REDUCTIONS,
)

LAYERS = RECURRENT | {"Attention", "Conv", "ConvTranspose", "Einsum", "Gemm", "MatMul"}
# These compute in the type of their operands.
FOLLOWERS = (
    ACTIVATIONS
    | MOVING
    | {"Abs", "Add", "Clip", "Div", "Dropout", "Max", "Min", "Mul", "Neg", "PRelu", "Sub", "Where"}
    | {"AveragePool", "MaxPool", "GlobalMaxPool", "ReduceMax", "ReduceMin", "Resize", "Upsample"}
    | {"ArgMax", "ArgMin", "Cast", "IsNaN", "Shape", "Size", "Softmax"}
)
# A constant operand past this, such as a mask's, may make results that overflow.
LARGE = 1000.0
# A constant below this, such as an epsilon, loses its digits or vanishes.
SMALLEST_NORMAL = 2.0**-14

_GROWING = (REDUCTIONS - {"ReduceMax", "ReduceMean", "ReduceMin"}) | {
    *("Cosh", "CumSum", "Det", "DFT", "Exp", "Pow", "Sinh", "STFT", "Tan"),
}
_BOUNDING = NORMS | {
    *("Atan", "Cos", "Erf", "HardSigmoid", "Log", "LogSoftmax", "Reciprocal", "Sigmoid", "Sign"),
    *("Sin", "Softmax", "Softsign", "Sqrt", "Tanh"),
}


class Reach(IntEnum):
    """What float16 would do to a value's numbers."""

    # It only rounds them.
    USUAL = 0
    # They come from integers alone, such as positions, and need all their digits.
    COUNTED = 1
    # They may overflow.
    LARGE = 2


def reach_of(op: str, computed: list[Reach], has_large_constant: bool, is_square: bool) -> Reach:
    """Return the reach of a node's results. `computed` has that of each float that is no constant."""
    if op in _BOUNDING:
        return Reach.USUAL
    if op == "Div" and len(computed) == 2 and computed[1] is Reach.LARGE:
        # It is divided by its sum.
        return Reach.USUAL
    is_bound = op in ("Clip", "Min")
    if (
        op in _GROWING
        or is_square
        or Reach.LARGE in computed
        or (has_large_constant and not is_bound)
    ):
        return Reach.LARGE
    return min(computed, default=Reach.USUAL)
