"""TFLite's matrix products."""

from sdgraph.frameworks.tflite.to_onnx.activations import activation
from sdgraph.frameworks.tflite.to_onnx.quantized import (
    INT32,
    Stated,
    dequantized,
    dynamic_product,
    integer_product,
    quantized,
    real_operands,
    scales_in,
    signed,
    weight_scales,
)
from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary.arithmetic import swap_last_axes

computing = Rules()


@computing.op("FULLY_CONNECTED")
def _fully_connected(
    b: Builder,
    x: Ref,
    w: Ref,
    bias: Ref | None = None,
    *,
    fused_activation_function: str,
    keep_num_dims: bool,
    asymmetric_quantize_inputs: bool,
    stated: Stated,
) -> Ref:
    """Without `keep_num_dims`, an input of any shape is cut into rows as long as the weights'."""
    require(fused_activation_function != "TANH", "LiteRT's kernels disagree on a fused TANH")
    require(w.rank == 2, "its weights are no matrix")
    is_matrix = x.dims is not None and x.rank == 2 and x.dims[1] == w.shape[1]
    # onnxruntime's optimiser leaves only a Gemm of quantised values as exact as it is.
    outer = b.Shape(x, end=-1) if keep_num_dims and not is_matrix and not x.is_float else None
    if outer or not (keep_num_dims or is_matrix):
        x = b.reshape(x, [-1, b.dim(w, 1)])
    if x.is_float and not w.is_float:
        weights = b.Transpose(signed(b, w), perm=[1, 0])
        scales = weight_scales(stated.inputs[1], 0)
        rows = b.Unsqueeze(x, [0]) if x.dims is not None and x.rank == 1 else x
        y = dynamic_product(b, rows, weights, scales, asymmetric_quantize_inputs)
        y = y if rows is x else b.Squeeze(y, [0])
    else:
        x, w, bias = real_operands(
            b, x, w, bias, stated.inputs[0], stated.inputs[1], stated.outputs[0]
        )
        if x.dims is not None and x.rank == 2:
            y, bias = b.Gemm(x, w, bias, transB=1), None
        else:
            y = b.MatMul(x, b.Transpose(w, perm=[1, 0]))
    y = b.Add(y, b.reshape(bias, [-1])) if bias else y
    y = quantized(b, activation(b, y, fused_activation_function), stated.outputs[0])
    return b.reshape(y, [outer, b.dim(w, 0)]) if outer else y


@computing.op("BATCH_MATMUL")
def _batch_matmul(
    b: Builder,
    x: Ref,
    y: Ref,
    *,
    adj_x: bool,
    adj_y: bool,
    asymmetric_quantize_inputs: bool,
    stated: Stated,
) -> Ref:
    x = swap_last_axes(b, x, adj_x)
    if x.is_float and not y.is_float:
        scales = weight_scales(stated.inputs[1], y.rank - 1 - adj_y)
        weights = swap_last_axes(b, signed(b, y), adj_y)
        return dynamic_product(b, x, weights, scales, asymmetric_quantize_inputs)
    if stated.element is INT32:
        # The sums of the integers' products. Neither scales nor zero points count.
        require(x.element.name == "int8", f"it multiplies {x.element} into int32")
        return b.cast(integer_product(b, b.cast(x, INT32), 0, swap_last_axes(b, y, adj_y)), INT32)
    x, y = (
        dequantized(b, *pair) for pair in zip((x, y), map(scales_in, stated.inputs), strict=True)
    )
    return quantized(b, b.MatMul(x, swap_last_axes(b, y, adj_y)), stated.outputs[0])
