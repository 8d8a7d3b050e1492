"""SavedModels that TensorFlow makes. Each program writes one into a folder, and gives feeds for it."""

from contextlib import contextmanager

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.ops import lookup_ops

v1 = tf.compat.v1
X = np.float32([[1, -2, 3], [0.5, 4, -1]])
PROGRAMS = {}


def program(function):
    PROGRAMS[function.__name__] = function
    return function


def _spec(array):
    return tf.TensorSpec([None, *array.shape[1:]], tf.as_dtype(array.dtype))


def save(folder, call, held, **feeds):
    """Save `call` as the default signature, with the objects that it uses."""
    module = tf.Module()
    module.held = held
    specs = {key: tf.TensorSpec.from_spec(_spec(array), key) for key, array in feeds.items()}
    tf.saved_model.save(module, folder, tf.function(call).get_concrete_function(**specs))
    return feeds


@contextmanager
def session_of_version_1():
    v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default(), v1.Session() as session:
            yield session
    finally:
        v1.enable_control_flow_v2()


def save_version_1(folder, session, inputs, outputs, **options):
    session.run(v1.global_variables_initializer())
    builder = v1.saved_model.Builder(str(folder))
    signatures = {"predict": v1.saved_model.predict_signature_def(inputs, outputs)}
    builder.add_meta_graph_and_variables(session, ["serve"], signatures, **options)
    return builder


@program
def counter(folder):
    """`serving_default` gives `y = x @ w + total`, after adding `sum(x)` to `total` if that is positive.

    `look_up` gives the line of each id in the asset, or -1.
    """
    (folder.parent / "ids.txt").write_text("30\n10\n20\n")
    module = tf.Module()
    module.w = tf.Variable(np.arange(6, dtype=np.float32).reshape(3, 2), name="w")
    module.total = tf.Variable(100.0, name="total")
    lines = tf.lookup.TextFileInitializer(
        str(folder.parent / "ids.txt"), tf.int64, -2, tf.int64, -1
    )
    module.table = tf.lookup.StaticHashTable(lines, -1)

    def call(x):
        if tf.reduce_sum(x) > 0:
            module.total.assign_add(tf.reduce_sum(x))
        return {"y": x @ module.w + module.total}

    signatures = {
        "serving_default": tf.function(call, input_signature=[_spec(X)]),
        "look_up": tf.function(
            lambda ids: {"line": module.table.lookup(ids)},
            input_signature=[tf.TensorSpec([None], tf.int64)],
        ),
    }
    tf.saved_model.save(module, folder, signatures)
    return {"x": X}


@program
def partitioned(folder):
    """`predict` gives `y = x @ w` for `w = arange(6)`, which is stored as the key `w:0` in two columns.

    The meta graph `train` has `twice`, which gives `2 * x @ w`.
    """
    with session_of_version_1() as session:
        x = v1.placeholder(tf.float32, [None, 3], "input")
        w = v1.get_variable(
            "w",
            initializer=tf.constant(np.arange(6, dtype=np.float32).reshape(3, 2)),
            partitioner=v1.fixed_size_partitioner(2, axis=1),
            use_resource=False,
        )
        y, shift = x @ w, v1.Variable(0.0, name="shift", use_resource=False)
        saver = v1.train.Saver({"w": w, "shift:0": shift})
        builder = save_version_1(folder, session, {"x": x}, {"y": y + shift}, saver=saver)
        twice = v1.saved_model.predict_signature_def({"x": x}, {"y": 2 * y})
        builder.add_meta_graph(["train"], {"twice": twice}, saver=saver)
        builder.save(as_text=True)
    return {"x": X}


@program
def assigned_in_loops_and_branches(folder):
    a, b, c = tf.Variable(1.0), tf.Variable([1.0, 2, 3]), tf.Variable(0)

    @tf.function
    def bump(first, second):
        first.assign_sub(0.25)
        return second + 0

    def call(x):
        before = a + 0
        for row in x:
            b.assign(b * 0.5 + row)
            if b[0] > a:
                a.assign_add(1.0)
        branches = [lambda: bump(a, a), lambda: a * 2, lambda: tf.reduce_sum(b.assign_add(b))]
        chosen = tf.switch_case(c % 3, branches)
        c.assign_add(1)
        return {"before": before, "chosen": chosen, "after": a * b}

    return save(folder, call, [a, b, c], x=X)


@program
def scattered(folder):
    table = tf.Variable(np.arange(12, dtype=np.float32).reshape(4, 3))

    def call(x, at):
        table.scatter_add(tf.IndexedSlices(x, at))
        tf.raw_ops.ResourceScatterMax(resource=table.handle, indices=at[:1], updates=4.0)
        table.scatter_nd_sub([[0, 1], [2, 2]], [1.0, 2.0])
        table[1:3, ::-2].assign(x[:, :2])
        shape = tf.raw_ops.VariableShape(input=table.handle)
        return {"rows": tf.gather(table, at), "one": table.gather_nd([[1, 1]]), "shape": shape}

    return save(folder, call, table, x=X, at=np.int32([3, 0]))


@program
def batch_norm_in_training(folder):
    layer = keras.layers.BatchNormalization()
    layer.build((None, 3))
    held = [weight.value for weight in layer.weights]
    return save(folder, lambda x: {"y": layer(x, training=True) + layer(x)}, held, x=X)


@program
def tables(folder):
    (folder.parent / "words.csv").write_bytes("7,猫,1.5\r\n9,dog,-2e3\r\n".encode())
    lookup = tf.lookup
    path = str(folder.parent / "words.csv")
    columns = lookup.StaticHashTable(
        lookup.TextFileInitializer(path, tf.string, 1, tf.float32, 2, delimiter=","), 0.5
    )
    names = lookup.StaticHashTable(
        lookup.KeyValueTensorInitializer(np.int64([1, 2**60]), ["one", "far"]), "?"
    )
    vectors = lookup.experimental.MutableHashTable(tf.string, tf.float32, [9.0, 9.0])
    vectors.insert(["dog", "eel"], [[1.0, 2.0], [3.0, 4.0]])

    def call(words, ids):
        found = tf.cond(
            ids[0] > 0, lambda: columns.lookup(words), lambda: tf.zeros(tf.shape(words))
        )
        return {"column": found, "name": names.lookup(ids), "vector": vectors.lookup(words)}

    words = np.array(["猫", "dog", ""], object)
    return save(folder, call, [columns, names, vectors], words=words, ids=np.int64([2**60, 5]))


@program
def keras_preprocessing(folder):
    words, x = keras.Input((2,), dtype="string", name="words"), keras.Input((3,), name="x")
    ids = keras.layers.StringLookup(vocabulary=["a", "b"])(words)
    scaled = keras.layers.Normalization(mean=[1, 2, 3], variance=[4, 5, 6])(x)
    joined = keras.layers.Concatenate()(
        [keras.layers.Flatten()(keras.layers.Embedding(3, 2)(ids)), scaled]
    )
    keras.Model([words, x], keras.layers.Dense(2)(keras.layers.Dropout(0.5)(joined))).export(
        folder, verbose=False
    )
    return {"words": np.array([["a", "z"], ["b", "b"]], object), "x": X}


@program
def audio_front(folder):
    mel = tf.Variable(np.random.default_rng(0).random((17, 4), np.float32))

    def call(wave):
        spectrum = tf.signal.stft(wave, 24, 8, 32)
        again = tf.signal.inverse_stft(spectrum * tf.complex(0.5, 0.0), 24, 8, 32)
        return {"mel": tf.math.log(tf.abs(spectrum) @ mel + 1), "again": again}

    return save(folder, call, mel, wave=np.random.default_rng(1).random((2, 80), np.float32))


@program
def checked_and_printed(folder):
    w = tf.Variable(2.0)

    def call(x):
        tf.debugging.assert_less(x, 100.0)
        tf.print("x is", x, output_stream=f"file://{folder.parent / 'log'}")
        return {"y": x * w, "same": x * w, "w": w}

    return save(folder, call, w, x=X)


@program
def version_1_flow(folder):
    with session_of_version_1() as session:
        x = v1.placeholder(tf.float32, [None, 3])
        old, new = (v1.Variable([1.0, 2, 3], use_resource=is_new) for is_new in (False, True))
        call = tf.function(lambda y: y * new + 1)
        y = v1.cond(x[0, 0] > 0, lambda: call(x) + old, lambda: x - tf.gather(new, 1))
        body = lambda n, y: (n + 1, call(y) * old / 4 + tf.gather(new, n))  # noqa: E731
        _, y = v1.while_loop(lambda n, _: n < 3, body, (0, y))
        save_version_1(folder, session, {"x": x}, {"y": y}).save()
    return {"x": X}


@program
def version_1_state(folder):
    with session_of_version_1() as session:
        x = v1.placeholder(tf.float32, [None, 3])
        state = v1.Variable([1.0, 2, 3], use_resource=False)
        scale = v1.Variable(tf.fill([3], 0.5), collections=[v1.GraphKeys.LOCAL_VARIABLES])
        following = state * scale + tf.reduce_sum(x, 0)
        with tf.control_dependencies([v1.assign(state, following)]):
            y = following * 2
        from_ids = lookup_ops.index_to_string_table_from_tensor(["a", "b", "c"])
        name = from_ids.lookup(tf.argmax(y)[None])
        main_op = tf.group(v1.local_variables_initializer(), v1.tables_initializer())
        save_version_1(folder, session, {"x": x}, {"y": y, "name": name}, main_op=main_op).save()
    return {"x": X}
