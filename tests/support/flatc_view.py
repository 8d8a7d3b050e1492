"""Reading a .fb file with flatc's classes and numpy alone."""

import math
from pathlib import Path

import numpy as np

from sdgraph.fb.generated.Annex import Annex
from sdgraph.fb.generated.FlatArray import FlatArray
from sdgraph.fb.generated.FlatGraph import FlatGraph

DTYPES = {1: "?", 3: "f2", 5: "f4", 6: "f8", 7: "i1", 8: "i2", 9: "i4", 10: "i8"}
DTYPES |= {11: "u1", 12: "u2", 13: "u4", 14: "u8", 17: "u2"}
UTF8 = 50


def decode_file(path):
    graph = FlatGraph.GetRootAs(Path(path).read_bytes())
    # Without its partner, slot 9 is not strings.
    return decode(graph, skip=["MetadataKeys"] if graph.MetadataValuesIsNone() else [])


def decode(table, skip=()):
    """Every field that the class has an accessor for. An absent vector is None."""
    if isinstance(table, bytes):
        return table.decode()
    if not hasattr(table, "Init"):
        return table
    if isinstance(table, FlatArray):
        return decode_array(table)
    names = [
        name for name in vars(type(table)) if name[0].isupper() and name not in ("Init", *skip)
    ]
    fields = {}
    for name in names:
        if name.startswith("GetRoot") or name.endswith(
            ("Length", "IsNone", "AsNumpy", "HasIdentifier")
        ):
            continue
        read = getattr(table, name)
        if not hasattr(table, f"{name}Length"):
            fields[name] = decode(read())
        elif getattr(table, f"{name}IsNone")():
            fields[name] = None
        else:
            fields[name] = [decode(read(i)) for i in range(getattr(table, f"{name}Length")())]
    return fields


def decode_array(array):
    """The shape vector, the DType and the values, whatever their byte order and string layout."""
    info = array.ShapeAsNumpy().tolist()
    rank = info[0]
    shape, strides = info[1 : rank + 1], info[rank + 1 : 2 * rank + 1]
    data = b"" if array.BufferIsNone() else array.BufferAsNumpy().tobytes()
    if info[-3] & 8:
        values = None
    elif array.Dtype() == UTF8:
        values = _strings(data, math.prod(shape))
    elif array.Dtype() in DTYPES:
        dtype = np.dtype("<>"[array.ByteOrder()] + DTYPES[array.Dtype()])
        view = np.ndarray(shape, dtype, data, strides=[step * dtype.itemsize for step in strides])
        values = view.astype(dtype.newbyteorder("<")).tobytes()
    else:
        values = data
    return {"info": info, "shape": tuple(shape), "dtype": array.Dtype(), "values": values}


def _strings(data, count):
    order, start = (">", 8) if any(data[:8]) else ("<", 0)
    offsets = np.frombuffer(data, f"{order}i8", count + 1, start) + start + 8 * (count + 1)
    return [data[offsets[i] : offsets[i + 1]] for i in range(count)]


def edges(graph):
    """Each node's input names, found through the variables' ids."""
    names = {(v["Id"]["First"], v["Id"]["Second"]): v["Name"] for v in graph["Variables"]}
    assert len(names) == len(graph["Variables"])
    names[0, 0] = ""
    return [
        tuple(names[p["First"], p["Second"]] for p in node["InputPaired"])
        for node in graph["Nodes"]
    ]


def property_value(record):
    items = next((record[kind] for kind in "BILDSA" if record[kind]), [])
    return tuple(items) if record["Shape"] else items[0] if items else None


def decode_annex(path):
    data = Path(path).read_bytes()
    return decode(Annex.GetRootAs(data[int.from_bytes(data[16:24], "little") :]))


def payload(path, row):
    annex = decode_annex(path)
    start = annex["PayloadOffsets"][row]
    return Path(path).read_bytes()[start : start + annex["PayloadSizes"][row]]
