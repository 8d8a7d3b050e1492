"""The dtypes and ranks that LiteRT's kernels take."""

from collections.abc import Sequence

from sdgraph.core.elements import ELEMENTS, Element
from sdgraph.core.errors import UnsupportedError
from sdgraph.translation.rules import require

# Narrow integers are left out where a kernel would take them for quantised numbers.
_OPS_BY_DTYPES = {
    "float32": """ATAN2 AVERAGE_POOL_2D BATCH_MATMUL CEIL CONV_2D CONV_3D COS DEPTHWISE_CONV_2D ELU EXP
        FLOOR FULLY_CONNECTED GELU HARD_SWISH LEAKY_RELU LOG LOGISTIC LOG_SOFTMAX MAX_POOL_2D MEAN PRELU
        RELU RELU6 RELU_N1_TO_1 RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR ROUND SIN SOFTMAX SQRT TANH
        TRANSPOSE_CONV""",
    "float32 int32": "ABS ARG_MAX ARG_MIN DIV POW SIGN",
    "float32 int32 int64": """ADD CUMSUM DEPTH_TO_SPACE EQUAL FLOOR_MOD GREATER GREATER_EQUAL LESS
        LESS_EQUAL MAXIMUM MINIMUM MIRROR_PAD MUL NEG NOT_EQUAL PAD PADV2 RANGE REDUCE_MAX REDUCE_MIN
        REDUCE_PROD REVERSE_SEQUENCE SCATTER_ND SPACE_TO_DEPTH SPLIT_V SUB SUM TOPK_V2""",
    "bool": "LOGICAL_AND LOGICAL_NOT LOGICAL_OR",
    "float32 int32 int64 int8 uint8 int16 bool": """BROADCAST_TO CONCATENATION EXPAND_DIMS GATHER RESHAPE
        SELECT_V2 SQUEEZE STRIDED_SLICE TRANSPOSE""",
    "float32 int32 int64 uint8 bool": "TILE",
}
_DTYPES = {op: dtypes.split() for dtypes, ops in _OPS_BY_DTYPES.items() for op in ops.split()}
_WIDER = {
    **dict.fromkeys(("bool", "int8", "uint8", "int16", "uint16"), ("int32", "float32")),
    "int32": ("int64",),
    "uint32": ("int64",),
}
_RANKS = {
    **dict.fromkeys(("BROADCAST_TO", "EXPAND_DIMS", "RESHAPE", "SQUEEZE", "TRANSPOSE"), 8),
    **dict.fromkeys(
        ("BATCH_MATMUL", "MIRROR_PAD", "PAD", "PADV2", "SELECT_V2", "STRIDED_SLICE"), 5
    ),
}
# XNNPACK has no more, and several of LiteRT's own kernels abort on more.
_USUAL_RANK = 6

# The dtypes of a graph's inputs and outputs.
_HELD = {*_WIDER, "bfloat16", "float16", "float32", "int64"}


def require_held(element: Element) -> None:
    require(element.name in _HELD, f"LiteRT does not compute in {element}")


def computing_type(op: str, element: Element) -> Element:
    """Return the dtype in which an op can compute exactly on this one, or refuse."""
    require_held(element)
    for name in (element.name, *_WIDER.get(element.name, ())):
        if name in _DTYPES[op]:
            return ELEMENTS[name]
    raise UnsupportedError(f"LiteRT has no {op} for {element}")


def has_kernel(op: str, element: Element) -> bool:
    return element.name in _DTYPES[op]


def require_ranks(op: str, ranks: Sequence[int]) -> None:
    most = _RANKS.get(op, _USUAL_RANK)
    require(max(ranks, default=0) <= most, f"LiteRT's {op} takes at most {most} axes")
