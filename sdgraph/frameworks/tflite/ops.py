"""TFLite's operators. A builtin op's attributes are the fields of its options in the schema."""

from dataclasses import replace
from typing import Any

from sdgraph.encodings.flatbuffers.schema import Field
from sdgraph.frameworks.tflite.codes import CUSTOM
from sdgraph.frameworks.tflite.options import (
    INTERMEDIATES,
    attribute_fields,
    default_attrs,
    enum_names,
    holds_subgraphs,
    options_type,
)
from sdgraph.ops import kinds
from sdgraph.ops.definition import Attr, Attrs, OpDef
from sdgraph.ops.notation import OpTable
from sdgraph.ops.signatures import plain_attrs

OPS = OpTable()
# The ops of `OPS` whose nodes have the domain "custom".
CUSTOM_OPS = (
    "Convolution2DTransposeBias",
    "MaxPoolingWithArgmax2D",
    "MaxUnpooling2D",
    "TFLite_Detection_PostProcess",
)

# The schema's default for these is 0, which no kernel takes.
_POSITIVE = ("block_size", "filter_height", "filter_width", "num_splits", "rank")
_NHWC: dict[str, Any] = {"layouts": ("NHWC",)}
_GATES = ("input", "forget", "cell", "output")


def _attr(table: str, attr: str, name: str, field: Field) -> Attr:
    if holds_subgraphs(name) or field.enum or field.kind == "string":
        kind = "string"
    else:
        kind = {"?": "bool", "f": "float"}.get(field.kind, "int")
    is_bytes = field.is_vector and field.kind == "B"
    kind = "string" if is_bytes else f"list({kind})" if field.is_vector else kind
    is_positive = name in _POSITIVE or name.startswith(("stride_", "dilation_"))
    default = default_attrs(table).get(attr)
    is_required = (is_positive and not default) or (holds_subgraphs(name) and field.is_scalar)
    allowed = tuple(enum_names(field.enum).values()) if field.enum else None
    return Attr(
        attr,
        kind,
        is_required,
        None if is_required else default,
        1 if is_positive else None,
        None,
        allowed,
    )


def _add(names: str, inputs: str, outputs: str = "output", **traits: Any) -> None:
    """Define builtin ops, with the attributes that their options have."""
    OPS.add(names, inputs, "", outputs, **traits)
    for op in names.split():
        table = options.table if (options := options_type(op)) else None
        fields = attribute_fields(table).items() if table else ()
        attrs = {attr: _attr(str(table), attr, *field) for attr, field in fields}
        if "LSTM" in op:
            attrs[INTERMEDIATES] = Attr(INTERMEDIATES, "list(string)", False)
        OPS[op] = replace(OPS[op], attrs=attrs)


def _lstm_weights(prefix: str = "") -> str:
    """Return the 17 weights of one direction. Without an input gate, it is 1 - the forget gate."""
    groups = (("input_to_{}", _GATES), ("recurrent_to_{}", _GATES))
    names = [form.format(g) + "?" * (g == "input") for form, gates in groups for g in gates]
    names += [f"cell_to_{gate}?" for gate in ("input", "forget", "output")]
    names += [f"{gate}_bias" + "?" * (gate == "input") for gate in _GATES]
    return ", ".join(f"{prefix}{name}: any" for name in (*names, "projection?", "projection_bias?"))


def _optional(form: str) -> str:
    return ", ".join(f"{form.format(gate)}?: any" for gate in _GATES)


_add(
    """ABS CEIL FLOOR NEG RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 ROUND SIGN SQUARE LEAKY_RELU FAKE_QUANT
    STABLEHLO_ABS STABLEHLO_FLOOR STABLEHLO_NEGATE""",
    "x",
    **kinds.UNARY,
)
_add(
    """COS ELU EXP GELU HARD_SWISH LOG LOGISTIC RSQRT SIN SQRT TANH STABLEHLO_CBRT STABLEHLO_COSINE
    STABLEHLO_EXPONENTIAL STABLEHLO_LOG STABLEHLO_LOGISTIC STABLEHLO_RSQRT STABLEHLO_TANH""",
    "x",
    **kinds.FLOATING,
)
_add("LOGICAL_NOT", "x: bool", "output: bool", **kinds.UNARY)
_add(
    "BITCAST BUCKETIZE CAST COMPLEX_ABS DEQUANTIZE IMAG QUANTIZE REAL STABLEHLO_CONVERT",
    "x",
    "output: U",
    **kinds.CONVERTING,
)
_add(
    "ADD MAXIMUM MINIMUM MUL SQUARED_DIFFERENCE BITWISE_XOR",
    "x, y",
    **kinds.BROADCAST,
    **kinds.COMMUTATIVE,
)
_add("ATAN2 DIV FLOOR_DIV FLOOR_MOD POW RIGHT_SHIFT SUB", "x, y", **kinds.BROADCAST)
_add("PRELU", "x, alpha", **kinds.BROADCAST)
_add("LOGICAL_AND LOGICAL_OR", "x: bool, y: bool", "output: bool", **kinds.BROADCAST)
_add(
    """STABLEHLO_ADD STABLEHLO_AND STABLEHLO_DIVIDE STABLEHLO_MAXIMUM STABLEHLO_MINIMUM
    STABLEHLO_MULTIPLY STABLEHLO_OR STABLEHLO_POWER STABLEHLO_REMAINDER STABLEHLO_SHIFT_LEFT
    STABLEHLO_SUBTRACT""",
    "x, y",
    **kinds.PAIRWISE,
)
_add(
    "EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL STABLEHLO_COMPARE",
    "x, y",
    "output: bool",
    **kinds.BROADCAST_COMPARING,
)
_add("ADD_N", "inputs...", **kinds.PAIRWISE, **kinds.AGGREGATE)
_add("SELECT SELECT_V2 STABLEHLO_SELECT", "condition: bool, x, y")
_add("STABLEHLO_CLAMP", "low, x, high")

_add(
    "MEAN REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM",
    "x, axes: int32",
    **kinds.REDUCING,
)
_add("ARG_MAX ARG_MIN", "x, axis: I", "output: J", **kinds.INDEX_REDUCING)
_add("CUMSUM", "x, axis: int32")
_add("L2_NORMALIZATION LOG_SOFTMAX", "x", **kinds.NORMALISING)
_add("SOFTMAX", "x", "output: U", **kinds.NORMALISING)
_add("LOCAL_RESPONSE_NORMALIZATION", "x", **kinds.NORMALISING, **_NHWC)
_add("RFFT2D", "x: float32, fft_length: int32", "output: complex64")

_add("CONV_2D DEPTHWISE_CONV_2D", "x, weights: W, bias?: B", **_NHWC)
_add("CONV_3D", "x, weights, bias?", layouts=("NDHWC",))
_add("TRANSPOSE_CONV CONV_3D_TRANSPOSE", "shape: int32, weights: W, x, bias?: B")
_add("FULLY_CONNECTED", "x, weights: W, bias?: B", "output: U, workspace?: any")
_add("BATCH_MATMUL STABLEHLO_CONVOLUTION STABLEHLO_DOT_GENERAL", "x, y: W", "output: U")
_add("AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D", "x", **_NHWC)
_add("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", "x, size: int32", **_NHWC)
_add("DEPTH_TO_SPACE SPACE_TO_DEPTH", "x", **kinds.MOVING, **_NHWC)
_add(
    "NON_MAX_SUPPRESSION_V4",
    "boxes, scores, most: int32, iou_threshold, score_threshold",
    "indices: int32, count: int32",
)
_add(
    "NON_MAX_SUPPRESSION_V5",
    "boxes, scores, most: int32, iou_threshold, score_threshold, sigma",
    "indices: int32, scores, count: int32",
)

_add("RESHAPE", "x, shape?: int32", **kinds.RESHAPING)
_add("EXPAND_DIMS", "x, axis: I", **kinds.RESHAPING)
_add("SQUEEZE STABLEHLO_RESHAPE", "x", **kinds.RESHAPING)
_add(
    "DENSIFY MATRIX_DIAG STABLEHLO_BROADCAST_IN_DIM STABLEHLO_SLICE STABLEHLO_TRANSPOSE",
    "x",
    **kinds.MOVING,
)
_add("RANK SHAPE", "x", "output: I", ignored_inputs=(0,))
_add("ZEROS_LIKE", "x", ignored_inputs=(0,))
_add("TRANSPOSE", "x, order: int32", **kinds.MOVING)
_add("REVERSE_V2", "x, axes: int32", **kinds.MOVING)
_add("REVERSE_SEQUENCE", "x, lengths: I", **kinds.MOVING)
_add("TILE", "x, counts: I", **kinds.MOVING)
_add("BROADCAST_TO", "x, shape: I", **kinds.MOVING)
_add("BROADCAST_ARGS", "first, second")
_add("CONCATENATION PACK STABLEHLO_CONCATENATE", "inputs...", **kinds.MOVING)
_add("SPLIT", "axis: int32, x", "outputs...", **kinds.MOVING)
_add("SPLIT_V", "x, sizes: I, axis: int32", "outputs...", **kinds.MOVING)
_add("UNPACK", "x", "outputs...", **kinds.MOVING)
_add("SLICE", "x, begin: I, size: I", **kinds.MOVING)
_add("STRIDED_SLICE", "x, begin: I, end: I, strides: I", **kinds.MOVING)
_add("MIRROR_PAD", "x, pads: I", **kinds.MOVING)
_add("PAD PADV2", "x, pads: I, value?", **kinds.MOVING)
_add("STABLEHLO_PAD", "x, value", **kinds.MOVING)
_add("DILATE", "x, dilations: int32, value", **kinds.MOVING)
_add("SPACE_TO_BATCH_ND", "x, block_shape: int32, pads: int32", **kinds.MOVING)
_add("BATCH_TO_SPACE_ND", "x, block_shape: int32, crops: int32", **kinds.MOVING)
_add("FILL", "shape: I, value")
_add("RANGE", "start, limit, step")

_add("GATHER GATHER_ND STABLEHLO_GATHER", "x, indices: I", **kinds.MOVING)
_add("EMBEDDING_LOOKUP", "indices: int32, table: W")
_add("EMBEDDING_LOOKUP_SPARSE", "ids: int32, indices: int32, shape: int32, weights, table")
_add("SCATTER_ND", "indices: I, updates, shape: I")
_add("SPARSE_TO_DENSE", "indices: I, shape: I, values, default")
_add("DYNAMIC_UPDATE_SLICE", "x, update, start: I")
_add("MATRIX_SET_DIAG", "x, diagonal")
_add("ONE_HOT", "indices: I, depth: int32, on, off")
_add("SEGMENT_SUM", "x, ids: int32")
_add(
    "UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM",
    "x, ids: int32, count: int32",
)
_add("TOPK_V2", "x, k: I", "values, indices: J")
_add("UNIQUE", "x", "values, indices: I")
_add("WHERE", "x", "output: int64")

_add(
    "RNN UNIDIRECTIONAL_SEQUENCE_RNN",
    "x, weights: W, recurrent: W, bias: B, state",
    mutated_inputs=(4,),
)
_add(
    "BIDIRECTIONAL_SEQUENCE_RNN",
    "x, fw_weights: W, fw_recurrent: W, fw_bias, fw_state, bw_weights: W, bw_recurrent: W, bw_bias, "
    "bw_state, aux?, fw_aux_weights?: W, bw_aux_weights?: W",
    "output, bw_output?",
    mutated_inputs=(4, 8),
)
_add("SVDF", "x, weights: W, time_weights: V, bias?: B, state: S", mutated_inputs=(4,))
_add(
    "UNIDIRECTIONAL_SEQUENCE_LSTM",
    f"x, {_lstm_weights()}, hidden, cell: C, {_optional('{}_norm')}",
    mutated_inputs=(18, 19),
)
# With the kernel type BASIC it has five inputs and four outputs, and otherwise those of the op above.
_add("LSTM", "x, rest...: any", "outputs...: any", mutated_inputs=(18, 19))
_add(
    "BIDIRECTIONAL_SEQUENCE_LSTM",
    f"x, {_lstm_weights('fw_')}, {_lstm_weights('bw_')}, fw_hidden, fw_cell, bw_hidden, bw_cell, aux?, "
    f"{_optional('fw_aux_to_{}')}, {_optional('bw_aux_to_{}')}",
    "output, bw_output?",
    mutated_inputs=(35, 36, 37, 38),
)

_add("IF", "condition: bool, inputs*: any", "outputs*: any", **kinds.CONDITIONAL)
_add("STABLEHLO_CASE", "index: int32, inputs*: any", "outputs*: any", **kinds.CONDITIONAL)
_add("WHILE STABLEHLO_WHILE", "inputs*: any", "outputs*: any", **kinds.LOOP)
_add(
    "CALL DELEGATE STABLEHLO_COMPOSITE STABLEHLO_CUSTOM_CALL",
    "inputs*: any",
    "outputs*: any",
    **kinds.CALL,
)
_add("CALL_ONCE", "", "", **kinds.CALL, **kinds.STATEFUL)
_add("HASHTABLE VAR_HANDLE", "", "handle: resource", **kinds.STATEFUL)
_add("READ_VARIABLE", "handle: resource", **kinds.STATEFUL)
_add("ASSIGN_VARIABLE", "handle: resource, value", "", **kinds.STATEFUL)
_add("HASHTABLE_FIND", "handle: resource, keys: K, default", **kinds.STATEFUL)
_add("HASHTABLE_IMPORT", "handle: resource, keys: K, values", "", **kinds.STATEFUL)
_add("HASHTABLE_SIZE", "handle: resource", "output: int64", **kinds.STATEFUL)
_add("HASHTABLE_LOOKUP", "wanted: int32, keys: int32, values", "output, hits: uint8")

_add("RANDOM_STANDARD_NORMAL RANDOM_UNIFORM", "shape: I", **kinds.RANDOM)
_add("MULTINOMIAL", "logits, count: int32", "output: I", **kinds.RANDOM)
_add("STABLEHLO_RNG_BIT_GENERATOR", "state: uint64", "next_state: uint64, output", **kinds.RANDOM)
_add("STABLEHLO_IOTA", "")
_add("SKIP_GRAM", "x: string", "output: string")
_add("LSH_PROJECTION", "seeds: float32, x, weights?: float32", "output: int32")
_add(
    """CONCAT_EMBEDDINGS REDUCE_WINDOW STABLEHLO_DYNAMIC_SLICE STABLEHLO_DYNAMIC_UPDATE_SLICE
    STABLEHLO_REDUCE STABLEHLO_REDUCE_WINDOW STABLEHLO_SCATTER STABLEHLO_SORT""",
    "inputs...: any",
    "outputs...: any",
)

_RAW = "custom_options: string"
OPS.add("Convolution2DTransposeBias", "x, weights, bias", _RAW, **_NHWC)
OPS.add("MaxPoolingWithArgmax2D", "x", _RAW, "output, indices", **_NHWC)
OPS.add("MaxUnpooling2D", "x, indices", _RAW, **_NHWC)
OPS.add(
    "TFLite_Detection_PostProcess",
    "offsets, scores, anchors",
    "max_detections: int >= 0; max_classes_per_detection: int >= 1; num_classes: int >= 1; "
    "detections_per_class: int >= 0 = 100; use_regular_nms: bool = false; nms_score_threshold: float; "
    "nms_iou_threshold: float; y_scale: float; x_scale: float; h_scale: float; w_scale: float",
    "boxes: float32, classes: float32, scores: float32, count: float32",
)


def definition_of(op: str, domain: str) -> OpDef | None:
    """Return the definition of a builtin op, or of a custom one that sdgraph knows."""
    return OPS.get(op) if domain == (CUSTOM if op in CUSTOM_OPS else "") else None


def typed_attrs(op: OpDef, attrs: Attrs) -> Attrs:
    """Return the attributes as LiteRT reads them. A custom op ignores those that it does not know."""
    plain = plain_attrs(op, attrs)
    if op.name not in CUSTOM_OPS:
        return plain
    return {
        name: bool(value) if op.attrs[name].type == "bool" and type(value) is int else value
        for name, value in plain.items()
        if name in op.attrs
    }
