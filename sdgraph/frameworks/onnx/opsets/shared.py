"""What the steps of both directions have in common."""

import onnx

from sdgraph.frameworks.onnx.opsets.sites import Site, ints
from sdgraph.translation.rules import require

# Those whose axes became an input at opset 18. ReduceSum's did at 13.
REDUCTIONS = """ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin
ReduceProd ReduceSumSquare"""


def unchanged(site: Site) -> None:
    """Leave the node as it is. The newer op only takes more, or is described in other words."""


def state_default_axes(site: Site) -> None:
    """Write out the default axes of MeanVarianceNormalization, which onnx's inference misses."""
    site.set(axes=site.get("axes", [0, 2, 3]))


def drop_unread_mask(site: Site) -> None:
    """Drop Dropout's mask, unless it is read. Its type changes at opset 10, its meaning at 12."""
    require(not any(map(site.is_read, filter(None, site.node.output[1:]))), "its mask is read")
    site.conversion.absorbed.update(filter(None, site.node.output[1:]))
    del site.node.output[1:]


def require_same_saturation(site: Site) -> None:
    """Refuse a saturating cast to an 8-bit float without a negative zero.

    For those types, infinity saturates from opset 24, and was NaN before.
    """
    to = site.get("to") or site.type_proto(1).tensor_type.elem_type
    is_changed = to in (onnx.TensorProto.FLOAT8E4M3FNUZ, onnx.TensorProto.FLOAT8E5M2FNUZ)
    require(not (is_changed and site.get("saturate", 1)), "opset 24 saturates infinity otherwise")


def reshape_allowing_zero(site: Site, shape: str, rank: int) -> None:
    """Reshape the node's result where 0 is a size, at an opset at which it copies the input's dim.

    The input first gets a dim of 0 wherever the shape has one, which it can as it is empty then.
    """
    if rank:
        site.after("Reshape", ints(*[1] * rank, -1))
        site.after("Slice", ints(*[0] * rank), site.before("Abs", shape), ints(*range(rank)))
    site.after("Reshape", shape)
