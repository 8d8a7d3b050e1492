"""What the steps of both directions have in common."""

import onnx

from sdgraph.frameworks.onnx.opsets.sites import Site, ints
from sdgraph.translation.rules import require

# Those whose axes became an input at opset 18. ReduceSum's did at 13.
REDUCTIONS = """ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin
ReduceProd ReduceSumSquare"""


def unchanged(site: Site) -> None:
    """The newer op only takes more, or is described in other words."""


def with_axes_stated(site: Site) -> None:
    """onnx's inference does not find the default axes of MeanVarianceNormalization."""
    site.set(axes=site.get("axes", [0, 2, 3]))


def with_mask_unread(site: Site) -> None:
    """Dropout's mask changes its type at opset 10, and its meaning at 12."""
    require(not any(map(site.is_read, filter(None, site.node.output[1:]))), "its mask is read")
    site.conversion.absorbed.update(filter(None, site.node.output[1:]))
    del site.node.output[1:]


def same_on_8_bit_floats(site: Site) -> None:
    """For the types without a negative zero, infinity saturates from opset 24, and was NaN before."""
    to = site.get("to") or site.type_proto(1).tensor_type.elem_type
    is_changed = to in (onnx.TensorProto.FLOAT8E4M3FNUZ, onnx.TensorProto.FLOAT8E5M2FNUZ)
    require(not (is_changed and site.get("saturate", 1)), "opset 24 saturates infinity otherwise")


def reshaped_exactly(site: Site, shape: str, rank: int) -> None:
    """Reshape the node's result where 0 is a size, at an opset at which it copies the input's dim.

    The input first gets a dim of 0 wherever the shape has one, which it can as it is empty then.
    """
    if rank:
        site.after("Reshape", ints(*[1] * rank, -1))
        site.after("Slice", ints(*[0] * rank), site.before("Abs", shape), ints(*range(rank)))
    site.after("Reshape", shape)
