"""Whole networks with seeded weights, frozen by real TensorFlow."""

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

keras = tf.keras


def _small():
    layers = keras.layers
    body = layers.Conv2D(4, 3, activation="relu"), layers.GlobalAveragePooling2D(), layers.Dense(3)
    return keras.Sequential([keras.Input((64, 64, 3)), *body])


def _recurrent():
    layers = keras.layers
    return keras.Sequential(
        [
            keras.Input((None, 12)),
            layers.Bidirectional(layers.LSTM(16, return_sequences=True)),
            layers.GRU(8, return_sequences=True),
            layers.LSTM(8),
            layers.Dense(5),
        ]
    )


MODELS = {
    "MobileNetV2": lambda: keras.applications.MobileNetV2(weights=None, classifier_activation=None),
    "ResNet50": lambda: keras.applications.ResNet50(weights=None, classifier_activation=None),
    "LSTM": _recurrent,
    "Small": _small,
}


def frozen(name, path, lowers_control_flow=True):
    """Writes a GraphDef from `x:0`, of any batch, to `Identity:0`. Gives an input and its result."""
    keras.utils.set_random_seed(0)
    model, random = MODELS[name](), np.random.default_rng(0)
    for weight in model.weights:
        # As Keras starts them, the signal would fade to nothing, and normalising would do nothing.
        if "kernel" in weight.name and len(weight.shape) == 4:
            fan_in = np.prod(weight.shape[: 2 if "depthwise" in weight.path else 3])
            weight.assign(random.normal(0, fan_in**-0.5, weight.shape))
        elif len(weight.shape) == 1 and weight.dtype == "float32":
            weight.assign(weight + random.uniform(-0.3, 0.3, weight.shape))
    spec = tf.TensorSpec(model.inputs[0].shape, name="x")
    function = tf.function(lambda x: model(x)).get_concrete_function(spec)
    graph = convert_variables_to_constants_v2(function, lowers_control_flow).graph
    path.write_bytes(graph.as_graph_def().SerializeToString())
    x = random.standard_normal([2, *(size or 7 for size in spec.shape[1:])], np.float32)
    return x, function(tf.constant(x)).numpy()
