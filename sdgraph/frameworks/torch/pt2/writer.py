"""Writing a program's archive, in the layout that it came in."""

import json
import zipfile
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from sdgraph.core.content import Content
from sdgraph.core.encoding import decoded_on_access
from sdgraph.core.errors import UnsupportedError, naming, some_of, warn
from sdgraph.core.payload import Array
from sdgraph.core.shapes import Shape, c_strides
from sdgraph.core.tensors import Tensor
from sdgraph.frameworks.torch.aten import residue
from sdgraph.frameworks.torch.aten.functional import Functional
from sdgraph.frameworks.torch.aten.residue import Json, well_formed
from sdgraph.frameworks.torch.pickling import Pickler
from sdgraph.frameworks.torch.pt2.archive import FLAT, RAW, TABLES, paths_of
from sdgraph.frameworks.torch.pt2.codec import code_of_element, tagged
from sdgraph.frameworks.torch.pt2.graph_writer import CPU, GraphWriter, tensor_meta
from sdgraph.frameworks.torch.pt2.signature import flat_call, metadata_of, weight_in
from sdgraph.frameworks.torch.writer import add_member, aligned_member, write_checkpoint
from sdgraph.storage.omissions import warn_left_out, warn_of_name
from sdgraph.storage.output import Output

# For a graph that came from no archive.
_PROGRAM = {
    "graph_module": {"module_call_graph": [], "metadata": {}, "treespec_namedtuple_fields": {}},
    "range_constraints": {},
    "schema_version": {"major": 8, "minor": 14},
    "verifiers": ["TRAINING"],
}
_MEMBERS = {
    "archive_format": b"pt2",
    "archive_version": b"0",
    ".data/version": b"6\n",
    "byteorder": b"little",
}
_ATEN_OPSET = 10


class _Weight(NamedTuple):
    """A weight to write. `stored` has its axes in the order of its strides."""

    name: str
    kept: Json
    shape: Shape
    strides: Shape
    stored: Tensor


def write(content: Content, output: Output) -> None:
    """Write the program and its weights, and the other members that its archive had."""
    with well_formed("what it keeps of its torch.export archive"):
        _refuse_shared_state(content)
        version = residue.kept_in(content.residue).get("program", _PROGRAM)["schema_version"]
        writer = GraphWriter(content, (version["major"], version["minor"]))
        weights = {name: _weight(content, name) for name in content.tensors}
        program, is_same_call = _program(content, writer, weights)
        layout, model = writer.kept.get("layout", RAW), writer.kept.get("model", "model")
        folder, paths = writer.kept.get("folder", "model/"), paths_of(layout, model)
        members = residue.members_in(content.residue) or dict(_MEMBERS)
        if not is_same_call or paths.samples not in members:
            members[paths.samples] = b""
        if "byteorder" in members:
            members["byteorder"] = b"little"
        text = json.dumps(program).encode()
        tables = [[w for w in weights.values() if w.kept["table"] == table] for table in TABLES]
        output.expect(sum({w.stored.identity: w.stored.nbytes for w in weights.values()}.values()))
        stream: Any = output.model
        with zipfile.ZipFile(stream, "w") as archive:
            if layout != FLAT:
                add_member(archive, f"{folder}archive_format", [members.pop("archive_format")])
            add_member(archive, folder + paths.program, [text])
            for path, table in zip(paths.tables, tables, strict=True):
                (_write_raw if layout == RAW else _write_pickled)(archive, folder + path, table)
            for name, data in members.items():
                add_member(archive, folder + name, [data])
    own = metadata_of(program)
    warn_left_out(
        "pt2", "metadata", [k for k, text in content.metadata.items() if own.get(k) != text]
    )
    warn_left_out("pt2", "functions", content.functions)
    warn_of_name("pt2", content)


def _refuse_shared_state(content: Content) -> None:
    """Refuse a write to a weight that overlaps another, since each gets a storage of its own."""
    overlapping = {name for name in content.tensors if residue.overlaps(content, name)}
    if written := overlapping and sorted(overlapping & Functional(content).updates().keys()):
        raise UnsupportedError(f"it writes to {some_of(written)}, which share their memory")


def _weight(content: Content, name: str) -> _Weight:
    """Keep a weight's strides where they only reorder its axes: later views may depend on them."""
    tensor, layout = content.tensors[name], residue.layout_of(content, name)
    is_float = "float" in tensor.element.name
    new = {"table": TABLES[0], "name": name, "is_param": is_float, "requires_grad": False}
    kept = new | residue.of_value(content, name).get("weight", {})
    kept["requires_grad"] &= is_float
    with naming(f"tensor {name!r}"):
        code_of_element(tensor.element)
    shape, plain = tensor.shape, c_strides(tensor.shape)
    if layout is None or tuple(layout.sizes) != shape:
        return _Weight(name, kept, shape, plain, tensor)
    order = sorted(range(len(shape)), key=lambda axis: -layout.strides[axis])
    reordered = tuple(shape[axis] for axis in order)
    pairs = zip(order, c_strides(reordered), strict=True)
    if not tensor.size or any(shape[axis] > 1 and layout.strides[axis] != n for axis, n in pairs):
        return _Weight(name, kept, shape, plain, tensor)
    if (moved := [axis for axis in order if shape[axis] > 1]) != sorted(moved):
        source = tensor

        def transposed() -> Array:
            source.verify()
            return np.ascontiguousarray(source.load().transpose(order), source.element.dtype)

        identity = tensor.identity, *order
        tensor = decoded_on_access(tensor.element, reordered, transposed, identity=identity)
    return _Weight(name, kept, shape, tuple(layout.strides), tensor)


def _program(
    content: Content, writer: GraphWriter, weights: dict[str, _Weight]
) -> tuple[Json, bool]:
    """Return the program, and whether it is still called with inputs like its samples."""
    kept_inputs = writer.kept.get("inputs", ())
    stored = [s for s in kept_inputs if s.get("value") in weights and weight_in(s["spec"])]
    read = {name for node in writer.nodes for name in node.inputs} | set(content.outputs)
    listed = {slot["value"] for slot in stored}
    stored += [_new_slot(weights[name]) for name in weights if name in read and name not in listed]
    given = [s for s in kept_inputs if not weight_in(s["spec"])]
    has_same_inputs = "inputs" in writer.kept and [
        s["value"] for s in given if "value" in s
    ] == list(content.inputs)
    inputs = stored + (given if has_same_inputs else [{"value": name} for name in content.inputs])

    has_same_outputs = writer.is_as_kept("outputs", content.outputs)
    updates = [s for s in writer.kept.get("outputs", ()) if "updates" in s]
    updates = [s for s in updates if {s["value"], s["updates"]} <= writer.names.keys()]
    outputs = updates + [s for s in writer.slots("outputs", content.outputs) if "updates" not in s]

    graph = writer.graph(inputs, outputs)
    program = dict(writer.kept.get("program", _PROGRAM))
    module = program["graph_module"] | {
        "graph": graph,
        "signature": {
            "input_specs": [_spec(writer, slot, "user_input") for slot in inputs],
            "output_specs": [_spec(writer, slot, "user_output") for slot in outputs],
        },
    }
    if not (has_same_inputs and has_same_outputs):
        calls = module["module_call_graph"]
        flat = flat_call([writer.names[name] for name in content.inputs], len(content.outputs))
        for same, keys in (
            (has_same_inputs, ("in_spec", "forward_arg_names")),
            (has_same_outputs, ("out_spec",)),
        ):
            flat["signature"] |= (
                {key: calls[0]["signature"].get(key) for key in keys} if same else {}
            )
        module["module_call_graph"] = [
            flat,
            *({"fqn": c["fqn"], "signature": None} for c in calls[1:]),
        ]
    is_same_call = has_same_inputs and writer.retyped.isdisjoint(content.inputs)
    if not is_same_call and program.get("guards_code"):
        warn("the program's checks of its inputs were made for other inputs, and were left out")
        program["guards_code"] = []
    opsets = {domain or "aten": version for domain, version in content.opsets.items()}
    return program | {
        "graph_module": module,
        "opset_version": opsets or {"aten": _ATEN_OPSET},
    }, is_same_call


def _new_slot(weight: _Weight) -> Json:
    name = weight.kept["name"]
    spec: Json = {"buffer": {"buffer_name": name, "persistent": weight.kept["table"] == TABLES[0]}}
    return {
        "value": weight.name,
        "spec": {"parameter": {"parameter_name": name}} if weight.kept["is_param"] else spec,
    }


def _spec(writer: GraphWriter, slot: Json, default_kind: str) -> Json:
    """Return what the signature says of an input or an output, with the value's present name."""
    if "constant" in slot:
        return slot["spec"]
    kind, fields = tagged(slot.get("spec", {default_kind: {}}))
    argument = writer.argument(slot)
    return {kind: fields | {"arg": argument if kind == default_kind else tagged(argument)[1]}}


def _write_raw(archive: zipfile.ZipFile, path: str, weights: list[_Weight]) -> None:
    """Write each storage as a member, and then the list of the tensors."""
    folder, stem = path.rpartition("/")[0], "weight" if "/weights/" in f"/{path}" else "tensor"
    files, config = dict[Hashable, str](), {}
    for weight in weights:
        if (key := weight.stored.identity) not in files:
            files[key] = f"{stem}_{len(files)}"
            with naming(f"tensor {weight.name!r}"):
                add_member(archive, f"{folder}/{files[key]}", weight.stored.chunks())
        meta = tensor_meta(code_of_element(weight.stored.element), weight.shape, weight.strides)
        meta |= {
            "requires_grad": weight.kept["requires_grad"],
            "device": weight.kept.get("device") or CPU,
        }
        config[weight.kept["name"]] = {
            "path_name": files[key],
            "is_param": weight.kept["is_param"],
            "use_pickle": False,
            "tensor_meta": meta,
        }
    add_member(archive, path, [json.dumps({"config": config}).encode()])


def _write_pickled(archive: zipfile.ZipFile, path: str, weights: list[_Weight]) -> None:
    def leaf(weight: _Weight) -> Json:
        flags = {
            "is_parameter": weight.kept["is_param"],
            "requires_grad": weight.kept["requires_grad"],
        }
        return {"kind": "tensor", "name": weight.name, **flags}

    pickled = Pickler(
        {"kind": "dict", "pairs": [[weight.kept["name"], leaf(weight)] for weight in weights]},
        {weight.name: weight.stored for weight in weights},
        {weight.name: (weight.shape, weight.strides) for weight in weights},
    )
    with aligned_member(archive, path) as inside:
        write_checkpoint(inside, pickled)
