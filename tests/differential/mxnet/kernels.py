"""Running a graph on MXNet. This runs in MXNet's own Python, which has an old numpy and no sdgraph."""

import io

import numpy as np


def packed(array):
    """The two numpys cannot read each other's pickles."""
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def unpacked(data):
    return np.load(io.BytesIO(data))


def run(text, feeds):
    import mxnet as mx

    with mx.np_shape('"is_np_shape"' in text):
        symbol, arrays = mx.sym.load_json(text), {}
        for name, data in feeds.items():
            array = unpacked(data)
            arrays[name] = mx.nd.empty(array.shape, dtype=array.dtype)
            if array.size:
                arrays[name]._sync_copyfrom(array)
        states = {name: arrays.pop(name) for name in symbol.list_auxiliary_states()}
        executor = symbol.bind(mx.cpu(), arrays, grad_req="null", aux_states=states)
        return [packed(result.asnumpy()) for result in executor.forward(is_train=False)]
