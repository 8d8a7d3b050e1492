"""What holds for weights in every format."""

import gc
import multiprocessing
import pickle
import re
import struct
import subprocess
import sys
import tracemalloc
import weakref
import zipfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import flatc_view, onnx_files, tensorflow_files
from support.compare import is_view, plain, through
from support.graphs import holding, varied_graph

import sdgraph
from sdgraph import Graph, LazyTensor, Value
from sdgraph.core.payload import CHUNK_BYTES
from sdgraph.fb import writer
from sdgraph.fb.write import payloads as payload_writer

NAMES = ["m.fb", "m.onnx", "m.safetensors", "m.safetensors.index.json", "m.npz", "m_topo.pbtxt"]
GRID = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture(params=NAMES)
def path(request, tmp_path):
    return tmp_path / request.param


LAYOUTS = pytest.mark.parametrize(
    "array",
    [
        np.asfortranarray(GRID),
        np.repeat(GRID, 2, 1)[:, ::2],
        GRID[::-1].copy()[::-1],
        GRID.astype(">f4"),
    ],
    ids=["column-major", "strided", "reversed", "big-endian"],
)
# The dialects whose formats NAMES lacks, each with a file's name.
OTHER_FILES = [
    ("tensorflow", "m.pb"),
    ("tensorflow", "m.pbtxt"),
    ("mxnet", "m-symbol.json"),
    ("nnvm", "m.json"),
    ("samediff", "m.fb"),
]


@LAYOUTS
def test_any_layout_reads_back_the_same(path, array):
    assert through(holding(array, path), path).tensors["w"].tolist() == [[0, 1, 2], [3, 4, 5]]


@LAYOUTS
@pytest.mark.parametrize(("dialect", "name"), OTHER_FILES)
def test_any_layout_reads_back_the_same_in_any_dialect(tmp_path, dialect, name, array):
    graph = Graph(tensors={"w:0": array}, outputs=["w:0"], dialect=dialect)
    assert through(graph, tmp_path / name).tensors["w:0"].tolist() == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize(("dialect", "name"), OTHER_FILES)
def test_saving_over_the_open_file_in_any_dialect(tmp_path, dialect, name):
    graph = Graph(tensors={"w:0": np.float32([1, 2, 3])}, outputs=["w:0"], dialect=dialect)
    opened = through(graph, tmp_path / name)
    view = opened.tensors["w:0"]
    assert through(opened, tmp_path / name).tensors["w:0"].tolist() == view.tolist() == [1, 2, 3]


def test_saving_over_the_open_file(path):
    graph = through(holding(np.float32([1, 2, 3]), path), path)
    view = graph.tensors["w"]
    assert is_view(view)
    assert through(graph, path).tensors["w"].tolist() == view.tolist() == [1, 2, 3]
    graph.close()
    for file in path.parent.iterdir():
        file.unlink()
    gc.collect()
    assert view.tolist() == [1, 2, 3]


def test_a_writable_graph_keeps_its_changes_to_itself(path):
    sdgraph.save(holding(GRID, path), path)
    graph = sdgraph.open(path, writable=True)
    graph.tensors["w"][0, 0] = 9
    assert sdgraph.open(path).tensors["w"][0, 0] == 0
    assert pickle.loads(pickle.dumps(graph)).tensors["w"][0, 0] == 9
    assert through(graph, path).tensors["w"].tolist() == [[9, 1, 2], [3, 4, 5]]


def test_a_graph_pickles_by_reference_until_its_file_is_replaced(path):
    graph = through(holding(np.ones(100_000, np.float32), path), path)
    pickled = pickle.dumps(graph)
    assert len(pickled) < 2000
    assert is_view(pickle.loads(pickled).tensors["w"])
    edited = pickle.dumps(graph.replace(name="edited"))
    sdgraph.save(holding(GRID, path), path)
    with pytest.raises(sdgraph.Error, match="has been replaced"):
        pickle.loads(pickled)
    assert pickle.loads(edited).tensors["w"].sum() == 100_000


@pytest.mark.parametrize("name", ["m.fb", "m.onnx"])
def test_an_edited_graph_pickles_whole(tmp_path, name):
    model = onnx_files.varied_model()
    sdgraph.convert(onnx_files.write(model, tmp_path / "first.onnx"), tmp_path / name)
    copy = pickle.loads(pickle.dumps(sdgraph.open(tmp_path / name).replace()))
    assert onnx.load(sdgraph.save(copy, tmp_path / "back.onnx")[0]) == model


def shared_kibibytes(graph, barrier):
    array = graph.tensors["w"]
    array.sum()
    barrier.wait(60)
    for block in re.split(r"\n(?=[0-9a-f]+-)", Path("/proc/self/smaps").read_text()):
        if block.partition("\n")[0].endswith("m.fb"):
            shared = sum(map(int, re.findall(r"Shared_\w+:\s+(\d+)", block)))
    barrier.wait(60)
    return shared


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_two_workers_share_one_files_pages(tmp_path):
    graph = through({"w": np.ones(16 << 20, np.uint8)}, tmp_path / "m.fb")
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(2, context) as pool:
        shared = list(pool.map(shared_kibibytes, [graph] * 2, [manager.Barrier(2)] * 2))
    assert min(shared) >= 16 << 10


@pytest.mark.parametrize("name", NAMES[:-1])
def test_lazy_tensors_are_loaded_once_and_one_at_a_time(tmp_path, name):
    made = []

    def load():
        assert sum(array() is not None for array in made) <= 1
        array = np.full(1000, len(made), np.int16)
        made.append(weakref.ref(array))
        return array

    graph = Graph(tensors={f"t{n}": LazyTensor("int16", [1000], load) for n in range(5)})
    assert graph.values["t3"] == Value("int16", [1000])
    assert made == []
    assert [array[0] for array in through(graph, tmp_path / name).tensors.values()] == [
        0,
        1,
        2,
        3,
        4,
    ]
    assert len(made) == 5


def test_a_lazy_tensor_that_breaks_its_promise_writes_nothing(path):
    with pytest.raises(sdgraph.Error, match="tensor 'w': LazyTensor promised"):
        sdgraph.save(holding(LazyTensor("float32", [3], lambda: GRID), path), path)
    assert list(path.parent.iterdir()) == []


@pytest.mark.parametrize("layout", ["big-endian", "column-major"])
def test_copies_go_in_chunks(path, layout):
    array = (
        np.zeros((8192, 4096), ">f4") if layout == "big-endian" else np.zeros((4096, 8192), "f4").T
    )
    tracemalloc.start()
    sdgraph.save(holding(array, path), path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < array.nbytes * (0.1 if layout == "big-endian" else 0.6)


def test_progress_is_reported(path):
    calls = []
    sdgraph.save(
        holding(np.zeros(CHUNK_BYTES, np.float32), path), path, progress=lambda *c: calls.append(c)
    )
    assert len(calls) > 4
    assert calls == sorted(calls)
    assert calls[-1][0] == calls[-1][1] >= 4 << 20


def test_tied_tensors_are_stored_once_and_stay_tied(tmp_path):
    array = np.arange(100_000, dtype=np.float32)
    graph = through({"a": array, "b": array[:]}, tmp_path / "a.fb")
    again = through(graph, tmp_path / "b.fb")
    assert np.shares_memory(again.tensors["a"], again.tensors["b"])
    assert (tmp_path / "b.fb").stat().st_size < 1.1 * array.nbytes


def test_payloads_beyond_flatbuffers_reach_are_found_through_the_annex(tmp_path, monkeypatch):
    for module in (payload_writer, writer):
        monkeypatch.setattr(module, "MAX_OFFSET", 20_000)
    weights = {"near": np.ones(100), "across": np.arange(3000.0), "far": GRID}
    graph = varied_graph().replace(tensors=weights)
    stored = through(graph, tmp_path / "m.fb")
    assert plain(stored) == plain(graph)
    assert all(map(is_view, stored.tensors.values()))
    variables = flatc_view.decode_file(tmp_path / "m.fb")["Variables"]
    assert [v["Name"] for v in variables if v["Ndarray"]] == ["near"]


@pytest.mark.filterwarnings("ignore:.*MXNet loads only in its NumPy shape mode")
@pytest.mark.parametrize(("dialect", "name"), [("onnx", "m.fb"), ("onnx", "m.onnx"), *OTHER_FILES])
def test_a_placeholder_a_scalar_and_an_empty_tensor_stay_apart(tmp_path, dialect, name):
    tensors = {"scalar:0": np.float32(0), "empty:0": np.zeros(0, np.float32)}
    values, opsets = {"x:0": Value("float32", [])}, {"": 17} if dialect == "onnx" else {}
    graph = Graph([], tensors, values, [*values, *tensors], values, dialect=dialect, opsets=opsets)
    back = through(graph, tmp_path / name)
    assert back.inputs == ("x:0",)
    assert {name: array.shape for name, array in back.tensors.items()} == {
        "scalar:0": (),
        "empty:0": (0,),
    }


WRAPS = [4194305, 4194305, 211106198978564]


def wrapping_file(kind, folder):
    data, path = bytes(16), folder / "m"
    if kind == "onnx":
        tensor = onnx.TensorProto(name="w", dims=WRAPS, data_type=1, raw_data=data)
        return onnx_files.write(onnx_files.model_of(initializers=[tensor]), path)
    if kind == "safetensors":
        header = f'{{"w":{{"dtype":"F32","shape":{WRAPS},"data_offsets":[0,16]}}}}'.encode()
        path.write_bytes(struct.pack("<Q", len(header)) + header + data)
    elif kind == "npz":
        with zipfile.ZipFile(path, "w") as archive, archive.open("w.npy", "w") as member:
            fields = {"descr": "<f4", "fortran_order": False, "shape": tuple(WRAPS)}
            np.lib.format.write_array_header_1_0(member, fields)
            member.write(data)
    elif kind == "tensorflow":
        path.write_text(tensorflow_files.const("w", "DT_FLOAT", WRAPS, "float_val: [1, 2, 3, 4]"))
    else:
        sdgraph.save({"w": np.zeros((7, 11, 13), np.float32)}, path, format=kind)
        old, new = (struct.pack("<3q", *dims) for dims in ([7, 11, 13], WRAPS))
        path.write_bytes(path.read_bytes().replace(old, new))
    return path


@pytest.mark.parametrize(
    "kind", ["onnx", "safetensors", "npz", "fb", "tensorflow", "mxnet", "nnvm"]
)
def test_a_shape_whose_product_wraps_is_refused(tmp_path, kind):
    with pytest.raises(sdgraph.FormatError, match=r"('w'|array 0).*: shape .* too large"):
        sdgraph.open(wrapping_file(kind, tmp_path)).tensors["w"]


def test_a_tiny_file_that_declares_a_huge_vector_is_refused(tmp_path):
    (path,) = sdgraph.save({"w": np.zeros((7, 11, 13), np.float32)}, tmp_path / "m.fb")
    old, new = (struct.pack("<Iq", length, 3) for length in (10, 0x7FFFFFFF))
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(sdgraph.FormatError, match="reaches outside"):
        sdgraph.open(path).tensors["w"]


SAVE_LARGE = """
import atexit, sys, threading, numpy, sdgraph
arrays = {"large": numpy.arange(9_000_001, dtype=">i4"), "small": numpy.arange(3)}
def save():
    sdgraph.save(arrays, sys.argv[1])
def refuse(thread):
    raise RuntimeError("can't start new thread")
"""


@pytest.mark.parametrize(
    "ending", ["save()", "atexit.register(save)", "threading.Thread.start = refuse; save()"]
)
def test_a_large_file_has_its_checksums_with_or_without_a_second_thread(tmp_path, ending):
    subprocess.run([sys.executable, "-c", SAVE_LARGE + ending, tmp_path / "m.fb"], check=True)
    assert not sdgraph.check(tmp_path / "m.fb")
    assert np.array_equal(sdgraph.open(tmp_path / "m.fb").tensors["large"], np.arange(9_000_001))
