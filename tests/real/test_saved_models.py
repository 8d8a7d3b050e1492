"""SavedModels and checkpoints, against TensorFlow's own loader."""

import re
import shlex

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
import tensorflow as tf
from saved_model_programs import PROGRAMS, X, save, save_version_1, session_of_version_1, v1
from support.saved_model_cases import case_named, every_case, require_within_bound
from support.tflite_cases import Case

import sdgraph

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(state lasts|no place for assets|only checks|its default|rank)"
)


def loaded(folder, key=None):
    """A function that calls a signature in one session, so that state lasts."""
    session = v1.Session(graph=tf.Graph())
    with session.graph.as_default():
        definitions = v1.saved_model.loader.load(session, ["serve"], str(folder)).signature_def
    signature = definitions[key or ("predict" if "predict" in definitions else "serving_default")]
    outputs = {name: info.name for name, info in signature.outputs.items()}
    return lambda feeds: session.run(
        outputs, {signature.inputs[k].name: a for k, a in feeds.items()}
    )


def frozen(path):
    session = v1.Session(graph=tf.Graph())
    with session.graph.as_default():
        tf.import_graph_def(v1.GraphDef.FromString(path.read_bytes()), name="")
    return lambda names, feeds: session.run(
        [f"{n}:0" for n in names], {f"{k}:0": a for k, a in feeds.items()}
    )


def require_close(found, expected):
    if np.asarray(expected).dtype == object:
        assert [n.encode() if isinstance(n, str) else n for n in found.flat] == list(expected.flat)
    else:
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5, strict=True)


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_signature_streams_as_in_tensorflow(name, tmp_path):
    feeds = PROGRAMS[name](tmp_path / "model")
    assert sdgraph.check(tmp_path / "model") == []
    for target in ("m.fb", "m.onnx", "m.pb"):
        sdgraph.convert(tmp_path / "model", tmp_path / target)
    onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
    assert sdgraph.check(tmp_path / "m.pb") == []
    sdgraph.convert(tmp_path / "m.fb", tmp_path / "back", to_format="savedmodel")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    names = [output.name for output in session.get_outputs()]

    theirs, back = loaded(tmp_path / "model"), loaded(tmp_path / "back")
    runs = [(session.run, {}), (frozen(tmp_path / "m.pb"), {})]
    for _ in range(4):
        expected, again = theirs(feeds), back(feeds)
        for run, state in runs:
            found = dict(zip(names, run(names, feeds | state), strict=True))
            state |= {
                n.removesuffix("/next"): np.asarray(a)
                for n, a in found.items()
                if n not in expected
            }
            for key, array in expected.items():
                require_close(found[key], array)
                np.testing.assert_array_equal(again[key], array)


@every_case(is_runnable=True)
def test_a_real_model_comes_back_and_freezes(name, tmp_path):
    case, key = case_named(name), case_named(name).facts["signature"]
    sdgraph.convert(case.path, tmp_path / "m.fb")
    sdgraph.convert(tmp_path / "m.fb", tmp_path / "back", to_format="savedmodel")
    expected = loaded(case.path, key)(case.feeds)
    np.testing.assert_equal(loaded(tmp_path / "back", key)(case.feeds), expected)

    sdgraph.convert(case.path, tmp_path / "m.pb", signature=key)
    names = list(case.expected)
    found = map(np.asarray, frozen(tmp_path / "m.pb")(names, case.feeds))
    require_within_bound(case, dict(zip(names, found, strict=True)))


@every_case(is_runnable=True)
def test_tensorflow_computes_with_replaced_weights(name, tmp_path):
    case, key = case_named(name), case_named(name).facts["signature"]
    graph = sdgraph.open(tmp_path / sdgraph.convert(case.path, tmp_path / "m.fb")[0])
    keys = tf.train.load_checkpoint(
        str(case.path / "variables/variables")
    ).get_variable_to_dtype_map()
    changed = {
        n: graph.tensors[n] * np.float32(0.75) for n, dtype in keys.items() if dtype == tf.float32
    }
    edited = graph.replace(tensors={**graph.tensors, **changed})
    sdgraph.save(edited, tmp_path / "back", format="savedmodel")
    reader = tf.train.load_checkpoint(str(tmp_path / "back/variables/variables"))
    for entry, array in changed.items():
        np.testing.assert_array_equal(reader.get_tensor(entry), array)
    assert not (tmp_path / "back/fingerprint.pb").exists()

    expected = {k: np.asarray(a) for k, a in loaded(tmp_path / "back", key)(case.feeds).items()}
    assert any(not np.array_equal(expected[k], case.expected[k]) for k in expected)
    ours = sdgraph.run(sdgraph.open(tmp_path / "back", signature=key), case.feeds)
    require_within_bound(Case(None, case.facts, {}, expected), ours)


@every_case()
def test_every_tensor_is_tensorflows(name, tmp_path):
    path = case_named(name).path
    prefix = path / "variables/variables" if path.is_dir() else path.with_suffix("")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("warnings.warn", lambda *_, **__: None)
        sdgraph.convert(path, tmp_path / "copy.index")
    graph = sdgraph.open(path)
    for reader in map(tf.train.load_checkpoint, (str(prefix), str(tmp_path / "copy"))):
        assert set(reader.get_variable_to_shape_map()) == set(sdgraph.open(prefix).tensors)
        for key in reader.get_variable_to_shape_map():
            ours, theirs = graph.tensors[key], np.asarray(reader.get_tensor(key))
            if ours.dtype == object:
                ours = np.array(
                    [n.encode() if isinstance(n, str) else n for n in ours.flat], object
                )
                theirs = np.array(
                    theirs.ravel().tolist() if theirs.shape else [reader.get_tensor(key)], object
                )
            np.testing.assert_array_equal(ours, theirs, strict=True)


def test_tensorflow_reads_a_new_checkpoint(tmp_path):
    names = "bool int8 uint16 int64 uint64 float16 float64 complex64"
    arrays = {name: np.arange(6).reshape(2, 3).astype(name) for name in names.split()}
    arrays |= {"名": np.ones(3, ml_dtypes.bfloat16), "none": np.zeros((0, 2)), "one": np.float32(2)}
    arrays |= {f"many/{n:05}/{'x' * 200}": np.int32(n) for n in range(3000)}
    sdgraph.save(arrays | {"text": np.array([b"", b"\xff" * 300], object)}, tmp_path / "w.index")
    reader = tf.train.load_checkpoint(str(tmp_path / "w"))
    assert reader.get_tensor("text").tolist() == [b"", b"\xff" * 300]
    for name, array in arrays.items():
        np.testing.assert_array_equal(reader.get_tensor(name), array, strict=True)


def test_far_slices_and_an_iterator_come_back(tmp_path):
    w = np.arange(3 * 2**20, dtype=np.float32).reshape(3, -1)
    items = iter(tf.data.Dataset.range(9))
    next(items)
    policy = tf.train.experimental.MaxShardSizePolicy(3_000_001)
    options = tf.train.CheckpointOptions(experimental_sharding_callback=policy)
    tf.train.Checkpoint(w=tf.Variable(w)).write(str(tmp_path / "a"), options)
    tf.train.Checkpoint(items=items).write(str(tmp_path / "i"))
    np.testing.assert_array_equal(
        sdgraph.open(tmp_path / "a").tensors["w/.ATTRIBUTES/VARIABLE_VALUE"], w
    )
    for name in "ai":
        sdgraph.convert(tmp_path / name, tmp_path / "m.fb")
        for path in sdgraph.convert(tmp_path / "m.fb", tmp_path / "b.index"):
            assert path.read_bytes() == path.with_name(name + path.name[1:]).read_bytes()


def test_a_frozen_graph_becomes_a_saved_model(tmp_path):
    feeds = PROGRAMS["partitioned"](tmp_path / "model")
    sdgraph.convert(tmp_path / "model", tmp_path / "m.pb")
    sdgraph.convert(tmp_path / "m.pb", tmp_path / "new", to_format="savedmodel")
    model = tf.saved_model.load(str(tmp_path / "new"))
    found = model.signatures["serving_default"](x=tf.constant(X))
    np.testing.assert_array_equal(found["y"], loaded(tmp_path / "model")(feeds)["y"])


def _decoded(blobs):
    one = lambda blob: tf.image.resize(tf.io.decode_png(blob, 3), [4, 4])  # noqa: E731
    return tf.map_fn(one, blobs, fn_output_signature=tf.float32)


_FRONTS = {
    "one image": lambda blobs: tf.cast(
        tf.io.decode_image(blobs[0], 3, expand_animations=False), tf.float32
    ),
    "many images": _decoded,
    "examples": lambda blobs: tf.io.parse_example(
        blobs, {"f": tf.io.FixedLenFeature([3], tf.float32)}
    )["f"],
    "sound": lambda blobs: tf.audio.decode_wav(blobs[0], 3).audio,
}


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("front", _FRONTS)
def test_the_printed_flags_cut_off_a_decoder(front, version, tmp_path):
    def call(blobs):
        return {"y": tf.reduce_sum(_FRONTS[front](blobs) * w, -1)}

    if version == 2:
        w = tf.Variable([1.0, 2, 3])
        save(tmp_path / "model", call, w, blobs=np.array([""], object))
    else:
        with session_of_version_1() as session:
            blobs, w = v1.placeholder(tf.string, [None]), v1.Variable([1.0, 2, 3])
            save_version_1(tmp_path / "model", session, {"blobs": blobs}, call(blobs)).save()
    with pytest.raises(sdgraph.UnsupportedError, match="to cut off") as caught:
        sdgraph.convert(tmp_path / "model", tmp_path / "m.onnx")
    (name,) = shlex.split(re.search("give (--input .*)", str(caught.value))[1])[1::2]
    sdgraph.convert(tmp_path / "model", tmp_path / "m.onnx", inputs=[name])
    graph = sdgraph.open(tmp_path / "m.onnx")
    (only,) = graph.inputs
    x = np.ones([size or 3 for size in graph.values[only].shape or [3]], graph.values[only].dtype)
    assert set(sdgraph.run(graph, {only: x})["y"].flat) == {6}


def _racing(folder):
    with session_of_version_1() as session:
        x, state = v1.placeholder(tf.float32, []), v1.Variable(1.0, use_resource=False)
        save_version_1(folder, session, {"x": x}, {"y": state * x, "z": v1.assign(state, x)}).save()


def _assigned_in_a_branch(folder):
    with session_of_version_1() as session:
        x, state = v1.placeholder(tf.float32, []), v1.Variable(1.0, use_resource=False)
        y = v1.cond(x > 0, lambda: v1.assign_add(state, x), lambda: x)
        save_version_1(folder, session, {"x": x}, {"y": y}).save()


def _generator(folder):
    source = tf.random.Generator.from_seed(1)
    save(folder, lambda x: {"y": x + source.normal([3])}, source, x=X)


def _inserting(folder):
    table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, -1)

    def call(ids):
        if ids[0] > 0:
            table.insert(ids, ids)
        return {"y": table.lookup(ids)}

    save(folder, call, table, ids=np.int64([1]))


@pytest.mark.parametrize("target", ["m.onnx", "m.pb"])
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (_racing, "in no fixed order"),
        (_assigned_in_a_branch, "a conditional or a loop of version 1"),
        (_generator, "cannot freeze what it does to the variable"),
        (_inserting, "cannot freeze what it does to the table"),
    ],
)
def test_what_cannot_be_frozen_is_refused(make, message, target, tmp_path):
    make(tmp_path / "model")
    with pytest.raises(sdgraph.UnsupportedError, match=message):
        sdgraph.convert(tmp_path / "model", tmp_path / target)
    assert not (tmp_path / target).exists()
