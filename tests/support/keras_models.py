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


def _seeded(name):
    """The model, and the random numbers that its weights were drawn from."""
    keras.utils.set_random_seed(0)
    model, random = MODELS[name](), np.random.default_rng(0)
    for weight in model.weights:
        # As Keras starts them, the signal would fade to nothing, and normalising would do nothing.
        if "kernel" in weight.name and len(weight.shape) == 4:
            fan_in = np.prod(weight.shape[: 2 if "depthwise" in weight.path else 3])
            weight.assign(random.normal(0, fan_in**-0.5, weight.shape))
        elif len(weight.shape) == 1 and weight.dtype == "float32":
            weight.assign(weight + random.uniform(-0.3, 0.3, weight.shape))
    return model, random


def as_tflite(name, path, kind="float"):
    """Writes what TensorFlow's converter makes of a model, for a batch of 1."""
    model, random = _seeded(name)
    shape = [1, *(size or 7 for size in model.inputs[0].shape[1:])]
    function = tf.function(lambda x: model(x)).get_concrete_function(tf.TensorSpec(shape, name="x"))
    converter = tf.lite.TFLiteConverter.from_concrete_functions(
        [convert_variables_to_constants_v2(function, False)]
    )
    converter.optimizations = [] if kind == "float" else [tf.lite.Optimize.DEFAULT]
    if kind == "float16":
        converter.target_spec.supported_types = [tf.float16]
    if kind in ("int8", "int16"):
        samples = random.standard_normal((4, 1, *shape), np.float32)
        converter.representative_dataset = lambda: map(list, samples)
    if kind == "int16":
        ops = tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
        converter.target_spec.supported_ops = [ops]
    path.write_bytes(converter.convert())
    return random.standard_normal(shape, np.float32)


def frozen(name, path, lowers_control_flow=True):
    """Writes a GraphDef from `x:0`, of any batch, to `Identity:0`. Gives an input and its result."""
    model, random = _seeded(name)
    spec = tf.TensorSpec(model.inputs[0].shape, name="x")
    function = tf.function(lambda x: model(x)).get_concrete_function(spec)
    graph = convert_variables_to_constants_v2(function, lowers_control_flow).graph
    path.write_bytes(graph.as_graph_def().SerializeToString())
    x = random.standard_normal([2, *(size or 7 for size in spec.shape[1:])], np.float32)
    return x, function(tf.constant(x)).numpy()


def exported(name, path):
    """Writes a SavedModel as Keras exports it. Gives an input and its result."""
    model, random = _seeded(name)
    model.export(path, verbose=False)
    x = random.standard_normal([2, *(size or 7 for size in model.inputs[0].shape[1:])], np.float32)
    return x, model(x).numpy()
