"""sdgraph and whichever TensorFlow is installed, in one process."""

import numpy as np
import tensorflow as tf

import sdgraph


def test_a_saved_model_gives_tensorflows_numbers(tmp_path):
    module = tf.Module()
    module.w = tf.Variable(np.random.default_rng(0).random((3, 2), np.float32))
    call = tf.function(lambda x: {"y": tf.nn.softmax(x @ module.w)})
    signature = call.get_concrete_function(tf.TensorSpec([None, 3], name="x"))
    tf.saved_model.save(module, str(tmp_path / "model"), signatures=signature)
    x = np.float32([[1, 2, 3], [0, -1, 5]])
    for name in ("m.onnx", "m.tflite"):
        (path,) = sdgraph.convert(tmp_path / "model", tmp_path / name)
        np.testing.assert_allclose(sdgraph.run(path, {"x": x})["y"], call(x)["y"], 1e-6)
