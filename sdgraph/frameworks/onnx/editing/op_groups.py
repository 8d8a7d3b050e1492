"""Groups of ONNX's ops that the edits treat alike."""


def _ops(text: str) -> frozenset[str]:
    return frozenset(text.split())


ACTIVATIONS = _ops("""Celu Elu Erf Gelu HardSigmoid HardSwish LeakyRelu Mish Relu Selu Sigmoid
    Softsign Swish Tanh ThresholdedRelu""")
# Each element of the result depends on the same one of the first input. Other inputs are scalars.
UNARY = ACTIVATIONS | _ops("""Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Cast Ceil Clip Cos Cosh
    Dropout Exp Floor Identity IsInf IsNaN Log Neg Not Reciprocal Round Shrink Sign Sin Sinh Softplus
    Sqrt Tan""")
BROADCASTING = _ops("""Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater
    GreaterOrEqual Less LessOrEqual Max Mean Min Mod Mul Or Pow PRelu Sub Sum Where Xor""")
RESHAPING = _ops("Flatten Reshape Squeeze Unsqueeze")
MOVING = RESHAPING | _ops("""Concat DepthToSpace Expand Gather GatherElements GatherND Identity Pad
    Slice SpaceToDepth Split Tile Transpose Trilu""")
WINDOWS = _ops("AveragePool Conv ConvInteger LpPool MaxPool QLinearConv")
GLOBAL_POOLS = _ops("GlobalAveragePool GlobalLpPool GlobalMaxPool")
RECURRENT = _ops("GRU LSTM RNN")
REDUCTIONS = _ops("""ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin
    ReduceProd ReduceSum ReduceSumSquare""")
NORMS = _ops("""BatchNormalization GroupNormalization InstanceNormalization LRN LayerNormalization
    LpNormalization MeanVarianceNormalization RMSNormalization""")
# Runtimes fuse these with the layers next to them, so nothing may come between.
QUANTIZING = _ops("DequantizeLinear DynamicQuantizeLinear QuantizeLinear")
# Those that numpy or onnx.reference compute as runtimes do.
FOLDABLE = (UNARY | BROADCASTING | MOVING | REDUCTIONS) - {"Dropout"} | _ops("""ArgMax ArgMin CastLike
    ConstantOfShape CumSum Einsum EyeLike Gemm MatMul OneHot Range ScatterElements ScatterND Softmax
    TopK""")
RANDOM = _ops("""Bernoulli Dropout Multinomial RandomNormal RandomNormalLike RandomUniform
    RandomUniformLike""")
