"""SMAUG files written by hand: the topology as text, and the params as protobuf's own library does."""

from sdgraph.io.protobuf import messages

pb = messages("smaug")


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
