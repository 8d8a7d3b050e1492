"""MXNet exports Gluon's networks with random weights, each with an input and its result.

It needs an old numpy, so this runs in an environment of its own: write_networks.py FOLDER.
"""

import sys
from pathlib import Path

import mxnet as mx
import numpy as np
from mxnet.gluon import nn, rnn
from mxnet.gluon.model_zoo.vision import get_model


def export(name, layers, *shape):
    network = nn.HybridSequential()
    network.add(*layers)
    network.initialize(mx.init.Xavier())
    network.hybridize()
    x = mx.nd.random.normal(shape=shape)
    network(x)
    # Biases and statistics start as 0 or 1, which would hide a mix-up.
    for parameter in network.collect_params().values():
        if len(parameter.shape) == 1:
            parameter.set_data(parameter.data() + mx.nd.random.uniform(-0.1, 0.1, parameter.shape))
    folder = Path(sys.argv[1], name)
    folder.mkdir()
    np.savez(folder / "io.npz", **{"in/data": x.asnumpy(), "out/0": network(x).asnumpy()})
    network.export(str(folder / "m"))


mx.random.seed(0)
for model, side in (("resnet18_v2", 64), ("mobilenetv2_0.25", 64), ("squeezenet1.1", 224)):
    export(model, [get_model(model)], 2, 3, side, side)
for layer in (rnn.LSTM, rnn.GRU, rnn.RNN):
    recurrent = layer(8, 2, bidirectional=True, input_size=5)
    export(layer.__name__, [recurrent, nn.LayerNorm(), nn.Dense(3, flatten=False)], 7, 2, 5)
