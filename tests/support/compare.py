import hashlib
import mmap

import numpy as np

import sdgraph


def is_view(array):
    """Of a mapped file."""
    while isinstance(array, np.ndarray | memoryview):
        array = array.obj if isinstance(array, memoryview) else array.base
    return isinstance(array, mmap.mmap)


def bits(array):
    """Shape, dtype and little-endian C-order bytes; or the items, for text."""
    array = np.asarray(array)
    if array.dtype.kind in "OUS":
        return array.shape, "text", array.ravel().tolist()
    little = array.byteswap() if array.dtype.byteorder == ">" else array
    return array.shape, array.dtype.name, little.tobytes()


def summary(array):
    """As the corpus describes a tensor."""
    shape, dtype, data = bits(array)
    if dtype == "text":
        dtype, data = "string", "\0".join(data).encode()
    return {"dtype": dtype, "shape": list(shape), "sha256": hashlib.sha256(data).hexdigest()}


def plain(value):
    """All that the public API shows of a graph or an attribute, in a form that == compares exactly."""
    if isinstance(value, sdgraph.Graph):
        return {
            **{f: getattr(value, f) for f in ("name", "dialect", "inputs", "outputs")},
            **{f: list(getattr(value, f).items()) for f in ("metadata", "opsets")},
            "values": dict(value.values),
            "functions": plain(value.functions),
            "tensors": plain(value.tensors),
            "nodes": [
                (n.name, n.op, n.inputs, n.outputs, n.domain, n.after, plain(n.attrs))
                for n in value.nodes
            ],
        }
    if isinstance(value, np.ndarray):
        return bits(value)
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    if hasattr(value, "items"):
        return [(key, plain(item)) for key, item in value.items()]
    return type(value).__name__, repr(value)


def through(graph, path):
    sdgraph.save(graph, path)
    return sdgraph.open(path)
