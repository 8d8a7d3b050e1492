"""Small sound models of every format, to be damaged. Each is its files' bytes, the model's first."""

import json
import pickle
import re
import zipfile
from pathlib import Path

import numpy as np
from safetensors.numpy import save

import sdgraph
from support import nnvm_files, onnx_files, samediff_files, tensorflow_files, tflite_files
from support.graphs import chain, varied_graph
from support.paths import ROOT, TINY
from support.program_files import PROGRAM
from support.saved_model_cases import COUNTER, PARTITIONED, files_in
from support.weight_cases import BLOCKS, STATE_DICT, TRAINING

ARRAYS = {"w": np.arange(6, dtype=np.float32).reshape(2, 3), "b": np.int8([1]), "e": np.zeros(0)}


def _files(*paths):
    return {Path(path).name: Path(path).read_bytes() for path in paths}


def _fb(folder):
    onnx_files.write(onnx_files.varied_model(), folder / "varied.onnx")
    (folder / "java.fb").write_bytes(samediff_files.build(samediff_files.training_graph()))
    (folder / "tf.pbtxt").write_text(tensorflow_files.VARIED)
    mxnet = nnvm_files.write(folder, *nnvm_files.small_mxnet())
    tflite = [files["m.tflite"] for files in _tflite(folder)]
    opened = map(
        sdgraph.open,
        (
            TINY,
            mxnet,
            *(folder / name for name in ("varied.onnx", "java.fb", "tf.pbtxt")),
            *tflite,
            COUNTER,
            TRAINING,
            BLOCKS,
        ),
    )
    for graph in (varied_graph(), chain(30), *opened):
        yield _files(*sdgraph.save(graph, folder / "m.fb"))


def _samediff(folder):
    arrays = samediff_files.constants(
        columns=samediff_files.flat_array(ARRAYS["w"], "F"),
        words=samediff_files.string_array(["a", "名"]),
        early=samediff_files.string_array(["bc"], early=True),
    )
    for root in (samediff_files.training_graph(), arrays):
        yield {"m.fb": samediff_files.build(root)}


def _smaug(folder):
    graph = sdgraph.open(TINY)
    small = graph.replace(
        nodes=graph.nodes[:3], tensors=dict(list(graph.tensors.items())[:2]), outputs=[]
    )
    halves = small.replace(
        nodes=[node.replace(attrs={**node.attrs, "alignment": 8}) for node in small.nodes],
        tensors={name: array.astype(np.float16) for name, array in small.tensors.items()},
        values={
            name: sdgraph.Value("float16", value.shape) for name, value in small.values.items()
        },
    )
    for model, name in ((small, "m_topo.pbtxt"), (halves, "m_topo.pb"), (graph, "m_topo.pb")):
        yield _files(*sdgraph.save(model, folder / name))


def _onnx(folder):
    yield _files(*sdgraph.convert(TINY, folder / "m.onnx"))
    yield {"m.onnx": onnx_files.varied_model().SerializeToString()}
    tensors = [onnx_files.external(f"t{n}", "data", offset=8 * n, length=8) for n in range(2)]
    yield {
        "m.onnx": onnx_files.model_of(initializers=tensors).SerializeToString(),
        "data": bytes(16),
    }


def _safetensors(folder):
    data = save(ARRAYS, {"k": "v"})
    yield {"m.safetensors": data}
    index = {"metadata": {"total_size": 25}, "weight_map": dict.fromkeys(ARRAYS, "shard")}
    yield {"m.index.json": json.dumps(index).encode(), "shard": data}


def _npz(folder):
    for write in (np.savez, np.savez_compressed):
        write(folder / "m.npz", **ARRAYS, f=ARRAYS["w"].T, s=np.array(["名", "ab"]))
        yield _files(folder / "m.npz")


def _tensorflow(folder):
    yield {"m.pb": tensorflow_files.parsed(tensorflow_files.VARIED).SerializeToString()}
    yield {"m.pbtxt": tensorflow_files.VARIED.encode()}


def _savedmodel(folder):
    for files in map(files_in, (COUNTER, PARTITIONED)):
        yield dict(sorted(files.items(), key=lambda item: "saved_model" not in item[0]))


def _checkpoint(folder):
    yield _files(*sdgraph.save(ARRAYS, folder / "m.index"))
    yield _files(*sdgraph.convert(ROOT / "tests/data/version2/checkpoint", folder / "m.index"))


def _torch(folder):
    yield _files(TRAINING)
    yield _files(STATE_DICT)
    # The legacy form has no checksum to hide a damaged pickle behind.
    with zipfile.ZipFile(TRAINING) as archive:
        start = b"".join(pickle.dumps(item, 2) for item in (0x1950A86A20F9469CFC6C, 1001, {}))
        storages = (
            n.to_bytes(8, "little") + archive.read(f"m/data/{key}") for key, n in enumerate((6, 2))
        )
        yield {
            "m.pt": start
            + archive.read("m/data.pkl")
            + pickle.dumps(["0", "1"], 2)
            + b"".join(storages)
        }


def _pt2(folder):
    yield _files(PROGRAM)
    # A checksum of 0 is not verified, so damage to the program reaches its reader.
    data = PROGRAM.read_bytes()
    yield {"m.pt2": re.sub(rb"(?s)(PK\x01\x02.{12}).{4}", rb"\1\0\0\0\0", data)}


def _gguf(folder):
    yield _files(BLOCKS)
    yield _files(*sdgraph.convert(BLOCKS, folder / "m-00001-of-00002.gguf"))


def _mxnet(folder):
    graph, arrays = nnvm_files.small_mxnet()
    params = nnvm_files.mxnet_params(arrays | {"arg:rows": nnvm_files.row_sparse()})
    yield {"m-symbol.json": json.dumps(graph).encode(), "m-0000.params": params}
    yield {"m.params": params}


def _nnvm(folder):
    graph, arrays = nnvm_files.small_nnvm()
    graph["attrs"] = {"shape": ["list_shape", [[1, 3], [2, 3], [1, 2], [2]]]}
    yield {"m.json": json.dumps(graph).encode(), "m.params": nnvm_files.tvm_params(arrays)}


def _tflite(folder):
    for make in (tflite_files.quantized_cnn, tflite_files.counter, tflite_files.doubling_loop):
        yield {"m.tflite": bytes(make())}
    yield {"m.tflite": tflite_files.with_files(bytes(tflite_files.varied()), {"labels": "cat"})}


MAKERS = {
    maker.__name__[1:]: maker
    for maker in (
        _fb,
        _samediff,
        _smaug,
        _onnx,
        _safetensors,
        _npz,
        _tensorflow,
        _savedmodel,
        _checkpoint,
        _torch,
        _pt2,
        _gguf,
        _mxnet,
        _nnvm,
        _tflite,
    )
}


def specimens(kind, folder):
    folder = folder / "specimens"
    folder.mkdir(exist_ok=True)
    return list(MAKERS[kind](folder))
