"""NNVM's and MXNet's files, made by hand."""

import json
import struct

import numpy as np

FLAGS = {"float32": 0, "float64": 1, "int32": 4, "int64": 6}


def variable(name, **attrs):
    return {"op": "null", "name": name, "inputs": [], **({"attrs": attrs} if attrs else {})}


def call(op, name, inputs, **attrs):
    entries = [[entry, 0, 0] if isinstance(entry, int) else entry for entry in inputs]
    texts = {key: str(value) for key, value in attrs.items()}
    return {"op": op, "name": name, "inputs": entries, **({"attrs": texts} if attrs else {})}


def graph_of(*nodes, heads=None, mxnet=True):
    graph = {
        "nodes": list(nodes),
        "arg_nodes": [row for row, node in enumerate(nodes) if node["op"] == "null"],
        "heads": heads or [[len(nodes) - 1, 0, 0]],
    }
    return graph | {"attrs": {"mxnet_version": ["int", 10901]}} if mxnet else graph


def _names(names):
    return struct.pack("<Q", len(names)) + b"".join(
        struct.pack("<Q", len(n.encode())) + n.encode() for n in names
    )


def mxnet_array(array, era=2, device=(1, 0)):
    magic = {
        0: b"",
        1: b"\xc8\xfa\x93\xf9",
        2: b"\xc9\xfa\x93\xf9\0\0\0\0",
        3: b"\xca\xfa\x93\xf9\0\0\0\0",
    }[era]
    shape = struct.pack(f"<i{array.ndim}{'q' if era else 'I'}", array.ndim, *array.shape)
    return magic + shape + struct.pack("<3i", *device, FLAGS[array.dtype.name]) + array.tobytes()


def mxnet_params(arrays):
    """Each is an array, or its bytes in the file."""
    parts = [a if isinstance(a, bytes) else mxnet_array(a) for a in arrays.values()]
    return struct.pack("<3Q", 0x112, 0, len(parts)) + b"".join(parts) + _names(list(arrays))


def tvm_params(arrays):
    data = (
        struct.pack("<2Q", 0xF7E58D4F05049CB7, 0)
        + _names(list(arrays))
        + struct.pack("<Q", len(arrays))
    )
    for array in arrays.values():
        head = 0xDD5E40F096B4A13F, 0, 1, 0, array.ndim, 2, 32, 1, *array.shape, array.nbytes
        data += struct.pack(f"<QQiiiBBH{array.ndim}qq", *head) + array.tobytes()
    return data


def row_sparse():
    """Of shape 3x2, with row 1 holding 5 and 6."""
    head = struct.pack("<Iii2qi2q3i", 0xF993FAC9, 1, 2, 1, 2, 2, 3, 2, 1, 0, 0)
    return head + struct.pack("<iiq", 6, 1, 1) + struct.pack("<2fq", 5, 6, 1)


def write(folder, graph, params=None):
    is_mxnet = "mxnet_version" in graph.get("attrs", ()) or "param" in graph["nodes"][0]
    path = folder / ("m-symbol.json" if is_mxnet else "m.json")
    path.write_text(json.dumps(graph))
    if params is not None:
        data = (mxnet_params if is_mxnet else tvm_params)(params)
        (folder / ("m-0003.params" if is_mxnet else "m.params")).write_bytes(data)
    return path


def small_mxnet():
    nodes = [
        variable("data", __shape__="(0, 3)"),
        variable("w"),
        *map(variable, ("gamma", "beta", "mean", "var")),
    ]
    nodes += [
        call("FullyConnected", "fc", [0, 1], num_hidden=2, no_bias=True),
        call("BatchNorm", "bn", [6, 2, 3, [4, 0, 1], [5, 0, 1]], fix_gamma=False),
        call("SliceChannel", "split", [7], num_outputs=2),
    ]
    arrays = {"arg:w": np.arange(6, dtype=np.float32).reshape(2, 3)}
    arrays |= {
        name: np.float32([1, 2]) for name in ("arg:gamma", "arg:beta", "aux:mean", "aux:var")
    }
    return graph_of(*nodes, heads=[[8, 1, 0]]), arrays


def small_nnvm():
    nodes = [
        variable("data", shape="(1, 3)"),
        variable("w"),
        call("dense", "fc", [0, 1], units=2, use_bias=False),
    ]
    nodes.append(call("reshape", "r", [2], shape="(-1,)") | {"control_deps": [2]})
    return graph_of(*nodes, mxnet=False), {"w": np.ones((2, 3), np.float32)}


def case_files(folder):
    """A corpus case's graph and params; either may be None."""
    graphs = [
        path for path in folder.glob("*.json") if path.name not in ("tensors.json", "shapes.json")
    ]
    return next(iter(graphs), None), next(folder.glob("*.params"), None)
