"""Calls of SameDiff's Java API that write each op, in the notation of support/java_api.py.

An op that is listed here is drawn this way only, so that its node is what Java's builders really write.
"""

CALLS = {}


def _add(ops, *expressions):
    """`ops` are words such as "op=method", or "op" where they agree. `{}` stands for the method."""
    for word in ops.split():
        op, method = word.split("=")[0], word.split("=")[-1]
        CALLS.setdefault(op, []).extend(text.replace("{}", method) for text in expressions)


_AXES = "one_of([0], [1], [-1], [0, 1], [])"
# Java reads stray memory if it keeps a negative axis.
_KEPT_AXES = "one_of([0], [1], [0, 1], [])"
_CONDITIONS = """one_of(Conditions.greaterThan, Conditions.lessThan, Conditions.greaterThanOrEqual,
    Conditions.lessThanOrEqual, Conditions.absLessThan, Conditions.absGreaterThan, Conditions.epsEquals,
    Conditions.epsNotEquals)(1.0)"""
_WHOLE = 'N(*S).castTo("FLOAT")'
_REDUCE = 'one_of("NONE", "SUM", "MEAN_BY_WEIGHT", "MEAN_BY_NONZERO_WEIGHT_COUNT")'

_add("crelu=cReLU", "nn.{}(X(*S))")
_add("dropout dropout_inverted=dropoutInverted", "nn.{}(X(*S), 1.0)")
_add("ones_as=onesLike zeroslike=zerosLike rank size", "sd.{}(X(*S))")
_add("size_at", "sd.sizeAt(X(*Q), one_of(0, 1))")
_add("zero_fraction", f"math.zeroFraction({_WHOLE})")
_add(
    """reversedivide=rdiv reversesubtract=rsub squaredsubtract=squaredDifference tf_atan2=atan2
    floordiv=floorDiv floormod=floorMod mod""",
    "math.{}(X(*S), X(*S))",
    "math.{}(X(*Q), X(Q[-1]))",
)
_add(
    "floordiv=floorDiv floormod=floorMod mod", "math.{}(N(*S).sub(N(*S).mul(4.0)), N(*S).add(1.0))"
)
_add("max_scalar=scalarMax scalar_min=scalarMin set_scalar=scalarSet", "sd.{}(X(*S), 0.7)")
_add("fmod_scalar", "sd.scalarFloorMod(X(*S), one_of(0.7, -2.0))")
_add("log_x", "math.log(P(*S), 3.0)")
_add("step", f"math.step({_WHOLE}, 1.0)")
_add("and=and_ or=or_ xor", "math.{}(B(*S), B(*S))")
_add("bitwise_and=and_ bitwise_or=or_ bitwise_xor=xor", "bitwise.{}(N(*S).sub(N(*S)), N(*S))")
_add("mergeadd=mergeAdd mergeavg=mergeAvg mergemax=mergeMax", "math.{}([X(*S), X(*S), X(*S)])")
_add(
    "match_condition_transform", f"sd.matchCondition({_WHOLE}.mul(math.sign(X(1))), {_CONDITIONS})"
)
_add("match_condition", f"sd.matchConditionCount({_WHOLE}, {_CONDITIONS}, flag(), one_of([0], []))")
_add("cas", f"sd.replaceWhere({_WHOLE}, 5.0, {_CONDITIONS})")
_add("car", f"sd.replaceWhere({_WHOLE}, X(*S), {_CONDITIONS})")
_add("Where", "sd.where(X(*S), X(*S), B(*S))", "sd.where(B(4, *S))")

_add("any", f"sd.any(B(*Q), {_AXES})")
_add(
    """asum amax=reduceAMax amin=reduceAmin amean=reduceAmean reduce_norm1=norm1 reduce_norm2=norm2
    reduce_normmax=normMax reduce_sqnorm=squaredNorm""",
    f"math.{{}}(X(*Q), flag(), {_KEPT_AXES})",
)
_add("countZero countNonZero", f"math.{{}}(N(*Q), flag(), {_KEPT_AXES})")
_add(
    "entropy logentropy=logEntropy shannonentropy=shannonEntropy",
    f"math.{{}}(P(*Q).div(4.0), flag(), {_KEPT_AXES})",
)
_add(
    """cosinedistance=cosineDistance cosinesimilarity=cosineSimilarity euclidean=euclideanDistance
    manhattan=manhattanDistance jaccarddistance=jaccardDistance""",
    f"math.{{}}(P(*Q), P(*Q), {_AXES})",
    "math.{}(P(*Q), P(*Q), flag(), False, [1])",
)
_add("dot", f"sd.dot(X(*Q), X(*Q), {_AXES})")
_add("var=variance std=standardDeviation", f"sd.{{}}(X(*Q), flag(), flag(), {_AXES})")
_add("moments", "math.moments(X(*Q), one_of([0], [1], [0, 1]), flag())")
_add("standardize", "math.standardize(X(*Q), one_of([1], [-1], [0, 1]))")
_add("reduce_logsumexp", f"math.logSumExp(X(*Q), {_AXES})")
_add("clipbynorm", f"math.clipByNorm(X(*Q), one_of(1.0, 3.0), {_AXES})")
_add("cumsum cumprod", "sd.{}(X(*Q), flag(), flag(), one_of([0], [1], [-1]))")

_add("fill", 'sd.fill(sd.shape(X(*S)), one_of("FLOAT", "DOUBLE", "INT"), 2.0)')
_add("reverse", "sd.reverse(X(*Q), one_of([0], [1], [0, 1], [-1]))")
_add("reverse_sequence", "sd.reverseSequence(X(3, 4, 2), N(3).add(1.0), 1, 0)")
_add("meshgrid", "math.meshgrid([X(size) for size in Q], flag())")
_add("gather_nd", "sd.gatherNd(X(3, 4, 3), N(*S, upto(3)))")
_add("embedding_lookup", 'math.embeddingLookup(W(3, upto(4)), N(upto(5)), "MOD")')
_add("onehot", "sd.oneHot(N(*S), 3)", 'sd.oneHot(N(*S), 4, one_of(0, 1, -1), 2.0, -1.0, "DOUBLE")')
_add(
    "sequence_mask",
    'sd.sequenceMask(N(*S), upto(4), "FLOAT")',
    'sd.sequenceMask(N(4).add(1.0), "INT")',
    # Java scrambles the mask unless this width is past the longest sequence.
    'sd.sequenceMask(N(4), C(2 + upto(3)), "FLOAT")',
)
_add(
    "scatter_add=Add scatter_sub=Sub scatter_mul=Mul scatter_max=Max scatter_min=Min",
    "sd.scatter{}(X(3, *S), N(4), X(4, *S))",
)
_add("segment_sum=Sum segment_mean=Mean", "sd.segment{}(X(4, *S), C([0, one_of(0, 1), 1, 2]))")
_add(
    "unsorted_segment_sum=Sum unsorted_segment_mean=Mean", "sd.unsortedSegment{}(X(6, *S), N(6), 3)"
)
_add("diag", "math.diag(X(upto(4)))")
_add("diag_part=diagPart trace matrix_determinant=matrixDeterminant", "math.{}(X(3, 3))")
_add("matrix_set_diag", "math.setDiag(X(2, 3, 3), X(2, 3))")
_add("triu", "linalg.triu(X(*Q), one_of(-1, 0, 1))")
_add("matrix_band_part", "linalg.matrixBandPart(X(*Q), one_of(-1, 0, 1), one_of(-1, 0, 1))")
_add("eye", "math.eye(3, upto(4)).add(X(1))")
_add("tri", 'linalg.tri("FLOAT", 3, upto(4), one_of(-1, 0, 1)).add(X(1))')

_STEADY = "U(3, 3).add(C([[4.0, 0, 0], [0, 4, 0], [0, 0, 4]]))"
_add("matrix_inverse", f"linalg.matrixInverse({_STEADY})")
_add("solve", f"linalg.solve({_STEADY}, X(3, 2))")
_add("triangular_solve", f"linalg.triangularSolve({_STEADY}, X(3, 2), flag(), False)")
_add("cholesky", f"linalg.cholesky((lambda x: x.mmul(sd.transpose(x)))({_STEADY}))")
_add("cross", "math.cross(X(*S, 3), X(*S, 3))")
_add(
    "tensordot",
    "sd.tensorMmul(X(2, 4), X(4, 5), [1], [0])",
    "sd.tensorMmul(X(2, 3, 4), X(5, 4), [2], [1])",
)

_add("relu_layer", "nn.reluLayer(X(2, 3), W(3, 4), W(4))")
_add("prelu", "nn.prelu(X(2, 3, 4), W(3, 1), [2])", "nn.prelu(X(2, 3, 4, 2), W(3), [2, 3])")
_MASK = 'one_of(lambda: None, lambda: B(2, 5).castTo("FLOAT"))()'
_add(
    "dot_product_attention",
    f"nn.dotProductAttention(X(2, 3, 4), X(2, 3, 5), X(2, 6, 5), {_MASK}, flag())",
    f"nn.dotProductAttention(X(2, 3, 3, 4), X(2, 3, 3, 5), X(2, 3, 6, 5), {_MASK}, flag())",
)
_add(
    "multi_head_dot_product_attention",
    f"""nn.multiHeadDotProductAttention(X(2, 3, 4), X(2, 6, 5), X(2, 2, 5), W(2, 4, 3), W(2, 4, 6),
    W(2, 3, 2), W(6, 7), {_MASK}, flag())""",
)


def _images(call):
    """The call in both layouts. `{x}` is an image of 4 channels, and `{layout}` its layout's name."""
    pairs = (("X(2, 4, 6, 8)", "NCHW"), ("X(2, 6, 8, 4)", "NHWC"))
    return [call.replace("{x}", x).replace("{layout}", f'"{layout}"') for x, layout in pairs]


_WINDOW = "kH=3, kW=2, sH=upto(2), sW=upto(2), pH=upto(2) - 1, dW=upto(2), dataFormat={layout}"
_LINE = 'k=3, s=upto(2), p=upto(2) - 1, d=upto(2), paddingMode=one_of("VALID", "SAME", "CAUSAL")'
_add(
    "conv1d",
    f'cnn.conv1d(X(2, 3, 8), W(3, 3, 4), W(4), dict({_LINE}, dataFormat="NCW"))',
    f'cnn.conv1d(X(2, 7, 3), W(3, 3, 4), dict({_LINE}, dataFormat="NWC"))',
)
_add(
    "deconv2d",
    *_images(f"cnn.deconv2d({{x}}, W(3, 2, 5, 4), W(5), dict({_WINDOW}, isSameMode=flag()))"),
)
_add(
    "deconv3d",
    """cnn.deconv3d(X(1, 3, 2, 3, 2), W(2, 3, 2, 4, 3), dict(kD=2, kH=3, kW=2, sD=upto(2), sH=upto(2),
    isSameMode=flag(), dataFormat="NCDHW"))""",
)
_add(
    "sconv2d",
    *_images(
        f"""cnn.separableConv2d({{x}}, W(3, 2, 4, 2), W(1, 1, 8, 3), W(3), dict({_WINDOW},
        paddingMode=one_of("VALID", "SAME")))"""
    ),
)
_add(
    "depth_to_space=depthToSpace space_to_depth=spaceToDepth", *_images("cnn.{}({x}, 2, {layout})")
)
_add("space_to_batch", "cnn.spaceToBatch(X(2, 4, 6, 3), [2, 2], [0, 0], one_of([0, 2], [1, 1]))")
_add("batch_to_space", "cnn.batchToSpace(X(8, 3, 4, 3), [2, 2], [1, 0], [0, 2])")
_add(
    "lrn",
    "cnn.localResponseNormalization(X(2, 3, 3, 6), dict(alpha=0.1, beta=0.75, bias=1.5, depth=upto(3)))",
)
_add("upsampling2d", "cnn.upsampling2d(X(2, 3, 2, 2), upto(3), upto(3), flag())")
_add("upsampling3d", "cnn.upsampling3d(X(1, 3, 2, 2, 2), flag(), upto(3), upto(2), upto(2))")
_add(
    "resize_bilinear",
    "image.resizeBiLinear(X(1, 3, 4, 2), upto(7), upto(7), *one_of((True, False), (False, flag())))",
)
_add(
    "image_resize",
    """image.imageResize(X(1, 3, 4, 2), C([upto(7), upto(7)]),
    one_of("ResizeBilinear", "ResizeNearest"))""",
)
_add("adjust_contrast_v2", "image.adjustContrast(P(2, 3, 4, 3), 1.5)")

_add("gru", "rnn.gru(X(upto(5), 2, 3), X(2, 4), W(3, 12), W(4, 12), W(12))")
_add(
    "gruCell",
    "rnn.gruCell(X(2, 3), X(2, 4), dict(ruWeight=W(7, 8), cWeight=W(7, 4), ruBias=W(8), cBias=W(4)))",
)
_add(
    "lstmBlockCell",
    """rnn.lstmCell(X(2, 3), X(2, 4), X(2, 4), dict(weights=W(7, 16), inputPeepholeWeights=W(4),
    forgetPeepholeWeights=W(4), outputPeepholeWeights=W(4), bias=W(16)), dict(peepHole=flag(),
    forgetBias=one_of(0.0, 1.0), clippingCellValue=one_of(0.0, 0.9)))""",
)

_add("cosine_distance_loss", f"loss.cosineDistance(X(2, 3), X(2, 3), WP(2, 1), {_REDUCE}, 1)")
_add("log_poisson_loss", f"loss.logPoisson(P(2, 3), X(2, 3), WP(2, 3), {_REDUCE}, flag())")
_add(
    "sparse_softmax_cross_entropy_loss_with_logits", "loss.sparseSoftmaxCrossEntropy(X(4, 3), N(4))"
)
