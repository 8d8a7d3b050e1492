"""Graphs that Java builds through SameDiff's own API, against our translation of their files."""

import pytest
from differential.draws import Draw
from differential.verdicts import require_equal
from support.java_api import calls_of
from support.translation import on_onnxruntime, quietly

import sdgraph

_CONV = 'dict(kH=3, kW=3, paddingMode="SAME")'
_POOL = "dict(kH=2, kW=2, sH=2, sW=2)"
_LSTM = """dict(weights=W(3, 16), rWeights=W(4, 16), bias=W(16)), dict(lstmdataformat="NTS",
    directionMode="FWD", gateAct="SIGMOID", cellAct="TANH", outAct="TANH", retFullSequence=True,
    retLastH=True, retLastC=True)"""
_HEADS = "W(2, 3, 6), W(2, 3, 6), W(2, 3, 6), W(6, 6)"

# In the notation of support/java_api.py.
GRAPHS = {
    "mlp": "nn.softmax(nn.linear(nn.relu(nn.linear(X(2, 5), W(5, 8), W(8)), 0.0), W(8, 3), W(3)))",
    "scalar_arithmetic": "X(2, 3).add(1.0).mul(2.0).rsub(3.0).div(4.0).pow(2.0).rdiv(5.0)",
    "scalar_bounds": "sd.scalarMin(sd.scalarMax(X(2, 3), -0.5), 0.5)",
    "scalar_remainder": "math.step(sd.scalarFloorMod(X(2, 3), 0.7), 0.1)",
    "gelu": "nn.gelu(nn.linear(X(2, 5), W(5, 4), W(4))).add(nn.preciseGelu(X(2, 4)))",
    "hard_activations": "nn.hardSigmoid(nn.hardTanh(X(2, 3))).mul(nn.logSigmoid(X(2, 3)))",
    "smooth_activations": "nn.selu(nn.elu(nn.swish(nn.softplus(nn.softsign(X(2, 3))))))",
    "leaky_activations": "nn.cReLU(nn.prelu(nn.leakyRelu(X(2, 3, 4), 0.2), W(3, 1), [2]))",
    "dropout": "nn.dropout(nn.reluLayer(X(2, 3), W(3, 4), W(4)), 1.0)",
    "layer_norm": "nn.layerNorm(X(2, 6), W(6), W(6), False, [1])",
    "batch_norm": "nn.batchNorm(X(2, 3, 4, 4), W(3), WP(3), W(3), W(3), 0.001, [1])",
    "padding": 'nn.biasAdd(nn.pad(X(2, 3), C([[1, 0], [0, 2]]), "REFLECT", 0.0), W(5), False)',
    "attention": """nn.dotProductAttention(X(2, 3, 4), X(2, 3, 5), X(2, 6, 5), B(2,
        5).castTo("FLOAT"), True)""",
    "self_attention": f"""(lambda x: nn.multiHeadDotProductAttention(x, x, x, {_HEADS}, None,
        True))(X(2, 6, 4))""",
    "top_k": "nn.topK(X(2, 5), 2.0, True)",
    "lenet": f"""nn.linear(cnn.maxPooling2d(nn.relu(cnn.conv2d(X(2, 1, 6, 6), W(3, 3, 1, 4),
        W(4), {_CONV}),
        0.0), {_POOL}).reshape([-1, 36]), W(36, 3), W(3))""",
    "conv1d": 'cnn.conv1d(X(2, 3, 9), W(3, 3, 4), W(4), dict(k=3, s=2, paddingMode="SAME")).mean([2])',
    "causal_conv1d": 'cnn.conv1d(X(2, 3, 9), W(2, 3, 4), dict(k=2, d=2, paddingMode="CAUSAL"))',
    "conv3d": """cnn.conv3d(X(1, 2, 4, 4, 4), W(2, 2, 2, 2, 3), dict(kD=2, kH=2, kW=2,
        dataFormat='NCDHW'))""",
    "deconv2d": "cnn.deconv2d(X(2, 3, 4, 4), W(2, 2, 5, 3), W(5), dict(kH=2, kW=2, sH=2, sW=2))",
    "separable": f"cnn.separableConv2d(X(2, 3, 5, 5), W(3, 3, 3, 2), W(1, 1, 6, 4), W(4), {_CONV})",
    "depthwise": f"""cnn.avgPooling2d(cnn.depthWiseConv2d(X(2, 3, 6, 6), W(3, 3, 3, 1),
        {_CONV}), {_POOL})""",
    "upsampling": 'cnn.spaceToDepth(cnn.upsampling2d(X(2, 3, 2, 2), 2, 2, True), 2, "NCHW")',
    "response_norm": """cnn.localResponseNormalization(X(2, 3, 3, 6), dict(alpha=0.1, beta=0.5,
        bias=1.0, depth=2))""",
    "im2col": "cnn.im2Col(X(1, 2, 4, 4), dict(kH=2, kW=2))",
    "lstm": f"rnn.lstmLayer(X(2, 5, 3), {_LSTM})",
    "gru": "rnn.gru(X(5, 2, 3), X(2, 4), W(3, 12), W(4, 12), W(12))",
    "gru_cell": """rnn.gruCell(X(2, 3), X(2, 4),
        dict(ruWeight=W(7, 8), cWeight=W(7, 4), ruBias=W(8), cBias=W(4)))""",
    "counted_loop": """sd.whileLoop([C(0.0), X(2, 3)], lambda v: v[0].lt(3.0),
        lambda v: [v[0].add(1.0), v[1].mul(2.0)])[1]""",
    "recurrent_loop": """(lambda w, x: sd.whileLoop([C(0), C([[0.0, 0.0]])], lambda v:
        v[0].lt(4.0), lambda v:
        [v[0].add(1.0), nn.tanh(v[1].mmul(w).add(sd.gather(x, v[0], 0)))])[1])(W(2, 2), X(4, 2))""",
    "conditional": """(lambda x, w: sd.ifCond(lambda _: x.sum([]).gt(0.0), lambda _: x.mmul(w),
        lambda _: x.neg()))(X(2, 3), W(3, 3))""",
    "trigonometry": "math.atan2(math.asin(U(2, 3)), math.cosh(math.tan(U(2, 3))))",
    "logarithms": "math.log1p(math.expm1(P(2, 3))).add(math.log(P(2, 3), 2.0)).mul(math.erfc(X(2, 3)))",
    "rounding": "math.round(X(2, 3)).add(math.floorDiv(X(2, 3), P(2, 3))).sub(math.cube(X(2, 3)))",
    "norms": "(lambda x: x.div(sd.norm2(x, True, [1])).add(sd.norm1(x, True, [0])))(X(3, 4))",
    "statistics": """(lambda x: x.sub(x.mean(True, [1])).div(sd.standardDeviation(x, True,
        True, [1])))(X(3, 4))""",
    "distances": """math.cosineSimilarity(X(3, 4), X(3, 4),
        [1]).add(math.euclideanDistance(X(3, 4), X(3, 4), [1]))""",
    "running_sums": "math.logSumExp(sd.cumsum(X(3, 4), False, True, [1]), [0])",
    "logic": "sd.where(X(2, 3), X(2, 3), math.and_(X(2, 3).gt(0.0), math.isFinite(X(2, 3))))",
    "clipping": "math.clipByNorm(math.clipByValue(X(2, 3), -1.0, 1.0), 1.0, [1])",
    "embedding": 'math.embeddingLookup(W(3, 4), N(5), "MOD").add(sd.oneHot(N(5), 4))',
    "indexing": "sd.reverse(X(4, 5).get([SDIndex.interval(1, 3), SDIndex.all()]), [1])",
    "scatter": "sd.gatherNd(sd.scatterAdd(X(3, 3), N(4), X(4, 3)), N(5, 2))",
    "shapes": """(lambda x: sd.fill(sd.shape(x), 'FLOAT',
        2.0).add(sd.onesLike(x)).add(sd.zerosLike(x)))(X(2, 3))""",
    "joining": "sd.stack(0, [sd.tile(X(1, 2), [2, 2]), sd.concat(1, [X(2, 1), sd.transpose(X(3, 2))])])",
    "cross_entropy": "loss.softmaxCrossEntropy(nn.softmax(X(2, 3)), X(2, 3), None)",
    "regression_loss": "loss.meanSquaredError(X(2, 3), X(2, 3), None).add(loss.l2Loss(W(3, 3)))",
    "linear_algebra": "linalg.solve(linalg.triu(U(3, 3)).add(math.eye(3).mul(3.0)), X(3, 2))",
    "resizing": """image.adjustContrast(image.imageResize(P(1, 3, 4, 3), C([5, 7]),
        "ResizeBilinear"), 1.5)""",
    "bits": "bitwise.xor(bitwise.and_(N(2, 3), N(2, 3)), N(2, 3))",
}
# Java's own topK takes `sorted` for the count.
REFUSED = ("im2col", "top_k")


@pytest.mark.parametrize("name", GRAPHS)
def test_it_has_javas_numbers_or_is_refused(name, judge, tmp_path):
    program, arrays, feeds = calls_of(GRAPHS[name], Draw(name))
    expected = judge.build_and_run(tmp_path / "m.fb", program, arrays)
    if name in REFUSED:
        with pytest.raises(sdgraph.UnsupportedError, match="cannot translate 1 of"):
            sdgraph.convert(tmp_path / "m.fb", tmp_path / "m.onnx")
        return
    (path,) = quietly(sdgraph.convert, tmp_path / "m.fb", tmp_path / "m.onnx")
    found = on_onnxruntime(path, feeds)
    require_equal([found[key] for key in expected], list(expected.values()), 2.0)
