"""The version that an operator must declare, so that an older runtime refuses what it would misread."""

from collections.abc import Mapping

from sdgraph.core.quantization import Quantization
from sdgraph.translation.refs import Ref, Step

# By the dtype of the op's data. For CAST and QUANTIZE, that of the result counts too.
_BY_DTYPE = {
    "int8": """ADD:2 AVERAGE_POOL_2D:2 BATCH_MATMUL:2 BROADCAST_TO:3 CAST:3 CONCATENATION:2 CONV_2D:3
        DEPTHWISE_CONV_2D:3 DEQUANTIZE:2 FULLY_CONNECTED:4 GATHER:2 LOGISTIC:2 MAX_POOL_2D:2 MEAN:2
        MUL:2 PAD:2 PADV2:2 RELU:2 RELU6:2 SOFTMAX:2 SPLIT_V:2 STRIDED_SLICE:2 SUB:2 TANH:2
        TRANSPOSE:2""",
    "int16": "BROADCAST_TO:3 CONCATENATION:3 GATHER:4 TRANSPOSE:5",
    "int32": "ABS:5 SIGN:2 WHERE:2",
    "int64": "ADD:4 MUL:5 RANGE:2 SUB:4 WHERE:2",
    "uint16": "CAST:4",
    "uint32": "CAST:2",
    "bool": "GATHER:3 STRIDED_SLICE:3 TRANSPOSE:3",
    "bfloat16": "CAST:7",
    "float16": "CAST:5 DEQUANTIZE:3",
    "float32": "WHERE:2",
}
_VERSIONS = {
    (word.partition(":")[0], dtype): int(word.partition(":")[2])
    for dtype, words in _BY_DTYPE.items()
    for word in words.split()
}
_PAST_RANK_4 = {"PAD": 4, "PADV2": 4, "STRIDED_SLICE": 4, "TRANSPOSE": 4}
_BROADCAST_PAST_RANK_4 = {"DIV": 2, "MAXIMUM": 3, "MINIMUM": 3, "SUB": 3}


def version_of(step: Step, scales: Mapping[Ref, Quantization]) -> int:
    """Return the lowest version of the step's op that has all that the step uses."""
    op, attrs, inputs = step.op, step.attrs, [ref for ref in step.inputs if ref]
    x, y = inputs[0], step.outputs[0]
    found = [_VERSIONS.get((op, ref.element.name), 1) for ref in ([x, y] if op == "CAST" else [x])]
    if (rank := max(len(ref.dims or ()) for ref in inputs)) > 4:
        found.append(_PAST_RANK_4.get(op, 1))
        if inputs[-1].dims != x.dims or not x.is_static:
            found.append(_BROADCAST_PAST_RANK_4.get(op, 1))
    is_dilated = (attrs.get("dilation_h_factor", 1), attrs.get("dilation_w_factor", 1)) != (1, 1)
    is_scaled = op == "MUL" and y in scales
    features = {
        "BROADCAST_TO": 2,
        "CONV_2D": 6 * (op == "CONV_2D" and x.shape[-1] != inputs[1].shape[-1]),
        "DEPTHWISE_CONV_2D": 2 * is_dilated,
        "DEQUANTIZE": 5 * (x in scales and scales[x].axis is not None),
        "FULLY_CONNECTED": 5 * attrs.get("keep_num_dims", 0),
        "MUL": 3 * bool(is_scaled and scales[x].scale * scales[inputs[1]].scale >= scales[y].scale),
        "RESIZE_BILINEAR": 3 * attrs.get("half_pixel_centers", 0),
        "RESIZE_NEAREST_NEIGHBOR": 3 * any(attrs.values()),
        "TRANSPOSE": 8 if rank > 6 else 6 * (rank > 5),
        "TRANSPOSE_CONV": 4 if attrs.get("fused_activation_function") else 3 * (len(inputs) > 3),
    }
    return max(*found, features.get(op, 1))
