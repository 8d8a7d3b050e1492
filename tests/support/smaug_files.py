"""SMAUG files, written and read with protobuf's own library in place of sdgraph's writer and reader."""

import math

import numpy as np
from google.protobuf import text_format

from sdgraph.frameworks.smaug.nodes import pb

# By numpy's name: SMAUG's, and the field that holds the values.
_TYPES = {
    "float16": ("Float16", "half_data"),
    "float32": ("Float32", "float_data"),
    "float64": ("Float64", "double_data"),
    "int32": ("Int32", "int_data"),
    "int64": ("Int64", "int64_data"),
    "bool": ("Bool", "bool_data"),
}


class Aborted(Exception):
    """SMAUG does not run the model to its end."""


def tensor(name, dims=(1, 2), dtype="Float32", layout="NC", alignment=0):
    shape = "".join(f"dims: {dim} " for dim in dims) + f"layout: {layout} alignment: {alignment}"
    return f'{{ name: "{name}" data_type: {dtype} shape {{ {shape} }} data_format: Uncompressed }}'


def data(name, stored=None, **description):
    ends = (
        tensor(stored or f"{name}/input0", **description),
        tensor(f"{name}/output0", **description),
    )
    return f'nodes {{ name: "{name}" op: Data input_tensors {ends[0]} output_tensors {ends[1]} }}\n'


def node(name, op, parents, params=None, outputs=1):
    """A parent is a name, or a name and an output's index."""
    text = f'name: "{name}" op: {op} '
    for parent, index in (p if isinstance(p, tuple) else (p, 0) for p in parents):
        text += f'parents: "{parent}" src_tensors_indices: {index} '
        text += f"input_tensors {tensor(f'{parent}/output{index}')} "
    text += "".join(f"output_tensors {tensor(f'{name}/output{i}')} " for i in range(outputs))
    return f"nodes {{ {text}{'' if params is None else f'params {{ {params} }}'} }}\n"


def write(folder, nodes, entries=None, backend="Reference"):
    """`entries` holds each TensorData's fields; None writes no params file."""
    path = folder / "m_topo.pbtxt"
    path.write_text(f'name: "m"\n{"".join(nodes)}backend: "{backend}"\nmem_policy: AllAcp\n')
    if entries is not None:
        params = pb.TensorDataArray(data_array=[pb.TensorData(**entry) for entry in entries])
        (folder / "m_params.pb").write_bytes(params.SerializeToString())
    return path


def params_of(topology):
    return topology.with_name(topology.name.split("_topo")[0] + "_params.pb")


def name_of(message, field):
    """The name of the value of an enum."""
    values = message.DESCRIPTOR.fields_by_name[field].enum_type.values
    return next(value.name for value in values if value.number == getattr(message, field))


def array_of(description, entry):
    """A TensorData's values, without their padding."""
    kind = name_of(description, "data_type")
    dtype, field = next((key, field) for key, (name, field) in _TYPES.items() if name == kind)
    *rows, width = description.shape.dims
    stored = width + -width % (description.shape.alignment or 1)
    values = np.array(getattr(entry, field), "i4" if dtype == "float16" else dtype).view(dtype)
    return values[: math.prod(rows) * stored].reshape(*rows, stored)[..., :width]


def entry_of(name, array, alignment):
    margins = [(0, 0)] * (array.ndim - 1) + [(0, -array.shape[-1] % (alignment or 1))]
    values = np.pad(array, margins).ravel()
    if array.dtype == np.float16:
        values = np.pad(values, (0, values.size % 2)).view("i4")
    return pb.TensorData(name=name, **{_TYPES[array.dtype.name][1]: values.tolist()})


def read(path, feeds):
    """A model's GraphProto and TensorDataArray. `feeds` replace the stored tensors of their names."""
    topology = text_format.Parse(path.read_text(), pb.GraphProto())
    params = pb.TensorDataArray.FromString(params_of(path).read_bytes())
    for entry in params.data_array:
        if entry.name in feeds:
            entry.CopyFrom(entry_of(entry.name, feeds[entry.name], 8 * (topology.backend == "SMV")))
    return topology, params


class Model:
    """A model in the making. Each method adds a node, and gives its outputs as (name, index)."""

    def __init__(self, backend):
        self.topology = pb.GraphProto(name="m", backend=backend, mem_policy="AllDma")
        self.params, self.arrays = pb.TensorDataArray(), {}
        self.is_smv = backend == "SMV"
        self.dtype = "float16" if self.is_smv else "float32"

    def data(self, array, layout):
        (output,) = self.node("Data", [], [array.shape], layout, array.dtype.name)
        stored = self.topology.nodes[-1].input_tensors.add()
        stored.CopyFrom(self.described(output))
        stored.name = f"{output[0]}/input0"
        self.params.data_array.append(entry_of(stored.name, array, 8 * self.is_smv))
        self.arrays[stored.name] = array
        return output

    def node(self, op, inputs, shapes, layout, dtype=None, **params):
        name = f"n{len(self.topology.nodes)}"
        outputs = [
            {
                "name": f"{name}/output{index}",
                "data_type": _TYPES[dtype or self.dtype][0],
                "shape": {"dims": dims, "layout": layout, "alignment": 8 * self.is_smv},
            }
            for index, dims in enumerate(shapes)
        ]
        self.topology.nodes.add(
            name=name,
            op=op,
            parents=[parent for parent, _ in inputs],
            src_tensors_indices=[index for _, index in inputs],
            input_tensors=list(map(self.described, inputs)),
            output_tensors=outputs,
            params=params or None,
        )
        return [(name, index) for index in range(len(shapes))]

    def described(self, output):
        name, index = output
        return self.topology.nodes[int(name[1:])].output_tensors[index]

    def write(self, folder):
        path = folder / "m_topo.pbtxt"
        path.write_text(text_format.MessageToString(self.topology))
        params_of(path).write_bytes(self.params.SerializeToString())
        return path
