"""Making .tflite files with FlatBuffers' own builder, and reading them with its own tables."""

import io
import zipfile

import flatbuffers
import numpy as np
from flatbuffers import flexbuffers, number_types
from flatbuffers.table import Table

from sdgraph.frameworks.tflite.generated import enums
from sdgraph.frameworks.tflite.generated.schema import SCHEMA
from sdgraph.frameworks.tflite.options import options_type

_KINDS = dict(
    zip(
        "?bBhHiIqQfd",
        "Bool Int8 Uint8 Int16 Uint16 Int32 Uint32 Int64 Uint64 Float32 Float64".split(),  # noqa: SIM905
        strict=True,
    )
)


def _place(builder, kind, record):
    """`record` may have "newer": a number for a field after the schema's last."""
    table, offsets = SCHEMA[kind], {}
    given = {name: value for name, value in record.items() if value is not None}
    for name, value in given.items():
        if (field := table.fields.get(name)) and not field.is_scalar:
            member = field.members and field.members.get(given[f"{name}_type"], "AbsOptions")
            offsets[name] = _place_value(builder, field, member or field.kind, value)
    builder.StartObject(table.vtable_size // 2)
    for name, value in given.items():
        if name == "newer":
            builder.PrependInt32Slot(table.vtable_size // 2 - 2, value, 0)
            continue
        field = table.fields[name]
        if name in offsets:
            builder.PrependUOffsetTRelativeSlot(field.slot // 2 - 2, offsets[name], 0)
        else:
            number = getattr(enums, field.enum)[value] if isinstance(value, str) else value
            getattr(builder, f"Prepend{_KINDS[field.kind]}Slot")(
                field.slot // 2 - 2, number, field.default
            )
    return builder.EndObject()


def _place_value(builder, field, kind, value):
    if not field.is_vector:
        return builder.CreateString(value) if kind == "string" else _place(builder, kind, value)
    if field.holds_numbers:
        numbers = np.frombuffer(value, "B") if isinstance(value, bytes) else np.array(value, kind)
        builder.Prep(field.alignment or 1, numbers.nbytes)
        return builder.CreateNumpyVector(numbers)
    items = [_place(builder, kind, item) for item in value]
    builder.StartVector(4, len(items), 4)
    for item in reversed(items):
        builder.PrependUOffsetTRelative(item)
    return builder.EndVector()


def build(record):
    builder = flatbuffers.Builder()
    builder.Finish(_place(builder, "Model", record), b"TFL3")
    return bytes(builder.Output())


def _record(data, position, kind):
    table, record = Table(data, position), {}
    for name, field in SCHEMA[kind].fields.items():
        at = table.Offset(field.slot)
        flags = field.holds_numbers and getattr(number_types, f"{_KINDS[field.kind]}Flags")
        if field.is_scalar:
            record[name] = repr(table.Get(flags, position + at) if at else field.default)
        elif not at:
            record[name] = None
        elif field.holds_numbers:
            record[name] = table.GetVectorAsNumpy(flags, at).tobytes()
        elif field.is_vector:
            starts = range(table.Vector(at), table.Vector(at) + 4 * table.VectorLen(at), 4)
            record[name] = [_record(data, table.Indirect(start), field.kind) for start in starts]
        elif field.kind == "string":
            record[name] = table.String(position + at)
        else:
            member = field.members and field.members[int(record[f"{name}_type"])]
            record[name] = _record(data, table.Indirect(position + at), member or field.kind)
    for offset, size in (
        ("offset", "size"),
        ("large_custom_options_offset", "large_custom_options_size"),
    ):
        if kind in ("Buffer", "Operator") and int(record.get(offset, 0)) > 1:
            record[offset] = data[int(record[offset]) :][: int(record[size])]
    return record


def contents(data):
    """Every field of a file, with the bytes that an offset points at in its place."""
    return _record(data, int.from_bytes(data[:4], "little"), "Model")


def with_files(data, files):
    """The model with a ZIP archive appended, as the metadata tools do it."""
    stream = io.BytesIO(data)
    with zipfile.ZipFile(stream, "a") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return stream.getvalue()


def packed_strings(items):
    offsets = np.cumsum([4 * (len(items) + 2), *map(len, items)])
    return np.array([len(items), *offsets], "<i4").tobytes() + b"".join(items)


def _bytes_of(array):
    if array.dtype == object:
        return packed_strings(array.ravel().tolist())
    if array.dtype.name != "int4":
        return array.tobytes()
    codes = (
        np.append(array.astype(np.int8).ravel(), np.zeros(array.size % 2, np.int8)).view("B") & 15
    )
    return (codes[::2] | codes[1::2] << 4).tobytes()


class Subgraph:
    """Methods return a tensor's index. `scale` makes a tensor quantised."""

    def __init__(self, model, name):
        self.model, self.index = model, len(model.record["subgraphs"])
        self.record = {"tensors": [], "inputs": [], "outputs": [], "operators": [], "name": name}
        self.tensors = self.record["tensors"]
        model.record["subgraphs"].append(self.record)

    def tensor(self, dtype="float32", shape=(), scale=None, zero=0, axis=0, **fields):
        record = {"shape": [1 if d is None else d for d in shape], "type": str(dtype).upper()}
        if None in shape:
            record["shape_signature"] = [-1 if d is None else d for d in shape]
        if scale is not None:
            scales = np.ravel(scale)
            zeros = np.broadcast_to(zero, scales.shape)
            record["quantization"] = {
                "scale": scales,
                "zero_point": zeros,
                "quantized_dimension": axis,
            }
        self.tensors.append({"name": f"t{len(self.tensors)}"} | record | fields)
        return len(self.tensors) - 1

    def constant(self, array, **fields):
        array = np.asarray(array)
        dtype = "string" if array.dtype == object else array.dtype.name
        buffer = self.model.buffer(_bytes_of(array))
        return self.tensor(dtype, **{"shape": array.shape, "buffer": buffer} | fields)

    def input(self, *arguments, **fields):
        self.record["inputs"].append(self.tensor(*arguments, **fields))
        return self.record["inputs"][-1]

    def output(self, *tensors):
        self.record["outputs"] += tensors

    def op(self, op, inputs, outputs, fields=None, **options):
        """An op that is not in capitals is a custom one. Returns the first output."""
        record = {"inputs": [-1 if i is None else i for i in inputs], "outputs": list(outputs)}
        if op.isupper():
            number = enums.BuiltinOperator[op]
            code = {"deprecated_builtin_code": min(number, 127), "builtin_code": number}
            code["version"] = 2 if op == "BROADCAST_TO" else 1
            if kind := options_type(op):
                record |= {f"{kind.union}_type": kind.number, kind.union: options}
        else:
            code = {"deprecated_builtin_code": 32, "builtin_code": 32, "custom_code": op}
            record["custom_options"] = bytes(flexbuffers.Dumps(options)) if options else None
        codes = self.model.record["operator_codes"]
        codes += [code] * (code not in codes)
        self.record["operators"].append(
            record | {"opcode_index": codes.index(code)} | (fields or {})
        )
        return next(iter(outputs), None)

    def signature(self, key, inputs, outputs):
        sides = {"inputs": inputs, "outputs": outputs}
        self.model.record.setdefault("signature_defs", []).append(
            {"signature_key": key, "subgraph_index": self.index}
            | {
                side: [{"name": n, "tensor_index": t} for n, t in m.items()]
                for side, m in sides.items()
            }
        )


class Model:
    def __init__(self):
        self.record = {"version": 3, "operator_codes": [], "subgraphs": [], "buffers": [{}]}
        self.main = self.subgraph("main")

    def subgraph(self, name):
        return Subgraph(self, name)

    def buffer(self, data):
        self.record["buffers"].append({"data": data})
        return len(self.record["buffers"]) - 1

    def metadata(self, name, data):
        self.record.setdefault("metadata", []).append({"name": name, "buffer": self.buffer(data)})

    def __bytes__(self):
        return build(self.record)

    def write(self, path):
        path.write_bytes(bytes(self))
        return path


def quantized_cnn():
    """Float in and out, and int8 inside with a scale for each channel."""
    model, random = Model(), np.random.default_rng(0)
    g = model.main
    x = g.input("float32", (None, 4, 4, 2), name="image")
    q = g.op("QUANTIZE", [x], [g.tensor("int8", (None, 4, 4, 2), 0.05, -3, name="q")])
    scales = np.float32([0.01, 0.02, 0.03])
    w = g.constant(random.integers(-127, 128, (3, 3, 3, 2), np.int8), scale=scales, name="w")
    bias = g.constant(np.int32([5, -70, 0]), scale=scales * np.float32(0.05), name="bias")
    y = g.tensor("int8", (None, 2, 2, 3), 0.1, -128, name="conv")
    g.op("CONV_2D", [q, w, bias], [y], stride_w=2, stride_h=2, fused_activation_function="RELU")
    flat = g.tensor("int8", (None, 12), 0.1, -128, name="flat")
    g.op("RESHAPE", [y, g.constant(np.int32([-1, 12]), name="shape")], [flat])
    g.output(g.op("DEQUANTIZE", [flat], [g.tensor("float32", (None, 12), name="scores")]))
    g.signature("serving_default", {"pixels": x}, {"logits": g.record["outputs"][0]})
    model.record["description"] = "a small one"
    model.metadata("min_runtime_version", b"1.14.0".ljust(16, b"\0"))
    return model


def counter():
    """Adds its input to a resource variable that starts at [10, 20], and runs an RNN on the sum."""
    model = Model()
    g, start = model.main, model.subgraph("start")
    handle = start.op("VAR_HANDLE", [], [start.tensor("resource")], shared_name="total")
    start.op("ASSIGN_VARIABLE", [handle, start.constant(np.float32([[10, 20]]))], [])
    g.op("CALL_ONCE", [], [], init_subgraph_index=start.index)
    handle = g.op("VAR_HANDLE", [], [g.tensor("resource")], shared_name="total")
    old = g.op("READ_VARIABLE", [handle], [g.tensor(shape=(1, 2), name="old")])
    new = g.op("ADD", [old, g.input(shape=(1, 2), name="x")], [g.tensor(shape=(1, 2), name="sum")])
    g.op("ASSIGN_VARIABLE", [handle, new], [])
    weights = [g.constant(np.float32(a)) for a in ([[1, 0], [0, -1]], [[0.5, 0], [0, 0.5]], [0, 1])]
    hidden = g.tensor(shape=(1, 2), name="hidden", is_variable=True)
    g.output(g.op("RNN", [old, *weights, hidden], [g.tensor(shape=(1, 2), name="y")]))
    return model


def doubling_loop():
    """Doubles x until its first number reaches 100. The signature "negate" is a second entry."""
    model = Model()
    g, condition, body, other = model.main, *map(model.subgraph, ("condition", "body", "other"))
    x = condition.input(shape=(1,))
    limit = condition.constant(np.float32([100]))
    condition.output(condition.op("LESS", [x, limit], [condition.tensor("bool", (1,))]))
    x = body.input(shape=(1,))
    body.output(body.op("ADD", [x, x], [body.tensor(shape=(1,))]))
    x, y = g.input(shape=(1,), name="x"), g.tensor(shape=(1,), name="y")
    g.output(g.op("WHILE", [x], [y], cond_subgraph_index=1, body_subgraph_index=2))
    g.signature("double", {"x": x}, {"y": y})
    x = other.input(shape=(2,), name="a")
    other.output(other.op("NEG", [x], [other.tensor(shape=(2,), name="b")]))
    other.signature("negate", {"in": x}, {"out": 1})
    return model


SPARSE = np.float32([[1, 0, 2, 3], [0, 4, 0, 0], [0, 0, 5, 0], [0, 0, 0, 6]])


def varied():
    """One of everything that only has to be stored."""
    model = Model()
    g = model.main
    x = g.input(shape=(None, 4), name="x", has_rank=True)
    levels = [{"dense_size": 2}, {"format": "SPARSE_CSR"}, {"dense_size": 2}, {"dense_size": 2}]
    levels[1] |= {"array_segments_type": 3, "array_segments": {"values": bytes([0, 2, 3])}}
    levels[1] |= {"array_indices_type": 2, "array_indices": {"values": [0, 1, 1]}}
    sparsity = {"traversal_order": [0, 1, 2, 3], "block_map": [0, 1], "dim_metadata": levels}
    blocks = np.float32([1, 0, 0, 4, 2, 3, 0, 0, 5, 0, 0, 6])
    sparse = g.constant(blocks, shape=(4, 4), sparsity=sparsity, name="sparse")
    dense = g.op("DENSIFY", [sparse], [g.tensor(shape=(4, 4), name=None)])
    y = g.tensor(shape=(None, 4), name="x", quantization={"min": [-1.0], "max": [1.5]})
    g.op("FULLY_CONNECTED", [x, dense, None], [y], {"mutating_variable_inputs": [False] * 3})
    words = g.constant(np.array([b"a", b"", "名".encode()], object), name="words")
    nibbles = g.tensor("int4", (3,), 0.5, buffer=model.buffer(bytes([0x7F, 0x08])), name="nibbles")
    longer = g.tensor("int16", (1,), buffer=model.buffer(bytes(range(6))), name="longer")
    tied = g.tensor("uint8", (2, 3), buffer=len(model.record["buffers"]) - 1, name="tied")
    scales = g.constant(np.float16([[0.5], [2]]), name="scales")
    details = {"scales": scales, "zero_points": -1, "block_size": 2}
    blockwise = g.constant(np.int8([[1, 2], [3, 4]]), name="blockwise")
    g.tensors[blockwise]["quantization"] = {"details_type": 2, "details": details}
    empty = g.tensor("int32", (0,), name="empty", buffer=model.buffer(b""))
    inner = g.tensor("int16", (0,), 0.25, name="inner")
    z = g.tensor(shape=(), name="z", quantization={})
    operands = [y, words, nibbles, longer, tied, blockwise, empty]
    g.op("Mine", operands, [z], {"intermediates": [inner]}, count=3, rate=0.5, mode="fast", on=True)
    listed = g.tensor(
        "variant", variant_tensors=[{"shape": [2], "type": "INT32", "has_rank": True}]
    )
    g.op("FlexThing", [z], [listed], {"custom_options": b"\x01\x02\xff", "debug_metadata_index": 0})
    wrong = {"builtin_options_type": 9, "builtin_options": {"beta": 2.0}}
    g.output(g.op("ADD", [y, y], [g.tensor(shape=(None, 4), name="sum")], wrong), z)
    g.op("STABLEHLO_TRANSPOSE", [y], [g.tensor(shape=(4, None))], permutation=[1, 0])
    codes = model.record["operator_codes"]
    codes[1] |= {"builtin_code": 0, "version": 8}
    codes += [{"deprecated_builtin_code": 127, "builtin_code": 900}, dict(codes[0])]
    g.record["operators"].append({"opcode_index": len(codes) - 2, "inputs": [y]})
    g.record["operators"][0]["opcode_index"] = len(codes) - 1
    model.buffer(b"nothing uses these bytes")
    model.metadata("TFLITE_METADATA", b"\x08\0\0\0M001\xff")
    model.metadata("note", "été".encode())
    model.metadata("note", b"again")
    model.record["metadata_buffer"] = [len(model.record["buffers"]) - 3]
    return model
