import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, TensorProto, helper, numpy_helper
from support.compare import bits, is_view, plain, through
from support.onnx_files import (
    adder,
    assert_valid,
    info,
    model_of,
    stored_and_back,
    varied_model,
    write,
)

import sdgraph
from sdgraph import Graph, Node, Value
from sdgraph.frameworks.onnx import attributes, versions
from sdgraph.frameworks.onnx.messages import pb

NUMERIC = [code for code in TensorProto.DataType.values() if code not in (0, TensorProto.STRING)]
UNKNOWN_FIELD = b"\xfa\x07\x03abc"


@pytest.fixture
def opened(tmp_path):
    return lambda model: sdgraph.open(write(model, tmp_path / "m.onnx"))


def saved(graph, tmp_path):
    return onnx.load(sdgraph.save(graph, tmp_path / "saved.onnx")[0])


def test_a_varied_model_comes_back_byte_for_byte(tmp_path):
    assert stored_and_back(varied_model(), tmp_path) == varied_model().SerializeToString()


def test_what_the_graph_shows(opened, tmp_path):
    graph = opened(varied_model())
    assert plain(through(graph, tmp_path / "m.fb")) == plain(graph)
    assert (graph.inputs, graph.outputs) == (("x", "s"), ("z", "x"))
    assert (graph.opsets, graph.metadata) == (
        {"": 21, "my.ops": 1, "local": 1},
        {"licence": "none"},
    )
    assert [graph.values[name] for name in "xsyz"] == [
        Value("float32", ["batch", None]),
        Value(),
        Value("float32"),
        Value("float32", [2]),
    ]
    assert {name: array.tolist() for name, array in graph.tensors.items()} == {
        "w": [[0, 1, 2], [3, 4, 5]],
        "flag": True,
        "halves": [1.5, -2],
        "names": ["名前", ""],
        "sparse": [[0, 5, 0], [0, 6, 0]],
        "c": [3, 4],
        "axes": [0],
    }
    branch = graph.node("if").attrs["then_branch"]
    assert all(map(is_view, (graph.tensors["w"], graph.tensors["c"], branch.tensors["inner"])))
    odd = graph.nodes[-1]
    assert (odd.name, odd.domain, odd.inputs, odd.outputs) == (
        "",
        "my.ops",
        ("x", "", "w"),
        ("", "odd"),
    )
    assert [odd.attrs[key] for key in ("rate", "text", "raw", "words", "none", "noted")] == [
        float(np.float32(0.1)),
        "größe",
        b"\xff\0",
        ("a", "b"),
        (),
        3,
    ]
    leak = graph.functions["Leak"]
    assert (leak.inputs, leak.tensors["one"]) == (("a",), 1)
    assert leak.nodes[1].attrs == {"alpha": {"ref_attr_name": "alpha", "type": "FLOAT"}}


def all_messages(message):
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for item in [value] if hasattr(value, "ListFields") else value:
                yield from all_messages(item)


def test_unknown_fields_are_kept_in_every_message(tmp_path):
    model = varied_model()
    for message in list(all_messages(model)):
        message.MergeFromString(UNKNOWN_FIELD)
    assert stored_and_back(model, tmp_path) == model.SerializeToString()


def test_empty_fields_stay_present_and_absent_ones_absent(tmp_path):
    present, absent = varied_model(), varied_model()
    for message in list(all_messages(present)):
        for field in ("name", "domain", "doc_string", "denotation", "ref_attr_name"):
            if field in message.DESCRIPTOR.fields_by_name and not getattr(message, field):
                setattr(message, field, "")
    for message in list(all_messages(absent)):
        for field, value in message.ListFields():
            is_optional = field.name == "name" and isinstance(message, onnx.GraphProto)
            is_kind = field.name == "type" and isinstance(message, AttributeProto)
            if value in ("", 0) or is_optional or is_kind:
                message.ClearField(field.name)
    for model in (present, absent):
        assert stored_and_back(model, tmp_path) == model.SerializeToString()


@pytest.mark.parametrize("raw", [True, False], ids=["raw", "typed"])
@pytest.mark.parametrize("code", NUMERIC, ids=TensorProto.DataType.Name)
def test_every_dtype_in_both_encodings(opened, tmp_path, code, raw):
    dtype = helper.tensor_dtype_to_np_dtype(code)
    values = np.float32([1, -2, 0.5, 4, -1, 100, 3, -0.0, 7]).astype(
        np.int8 if "int" in dtype.name else "f4"
    )
    array = (abs(values) + 1 if "e8m0" in dtype.name else values).astype(dtype)
    arrays = {"matrix": array.reshape(3, 3), "scalar": array[1].reshape(()), "empty": array[:0]}
    model = model_of(
        initializers=[
            numpy_helper.from_array(a, name)
            if raw
            else helper.make_tensor(name, code, a.shape, a.ravel())
            for name, a in arrays.items()
        ]
    )
    graph = opened(model)
    for tensor in model.graph.initializer:
        assert bits(graph.tensors[tensor.name]) == bits(numpy_helper.to_array(tensor))
    holds_raw_bytes = raw or dtype.name in ("float32", "float64", "complex64", "complex128")
    assert is_view(graph.tensors["matrix"]) == (
        holds_raw_bytes and code not in (21, 22, 23, 25, 26, 27, 28)
    )
    assert stored_and_back(model, tmp_path) == model.SerializeToString()


def test_bit_patterns_written_as_negative_numbers(opened, tmp_path):
    model = model_of(
        initializers=[TensorProto(name="h", dims=[2], data_type=10, int32_data=[-16384, 15360])]
    )
    assert opened(model).tensors["h"].tolist() == [-2, 1]
    assert stored_and_back(model, tmp_path) == model.SerializeToString()


def test_unpacked_and_split_typed_fields(tmp_path):
    floats = b"\x25" + np.float32(1).tobytes() + b"\x22\x08" + np.float32([2, 3]).tobytes()
    tensors = [b"\x08\x03\x10\x01\x42\x01f" + floats, b"\x08\x02\x10\x07\x42\x01i\x38\x05\x38\x06"]
    graph = b"".join(b"\x2a" + bytes([len(tensor)]) + tensor for tensor in tensors)
    # A second `graph` field merges into the first.
    data = adder().SerializeToString() + b"\x3a" + bytes([len(graph)]) + graph
    (tmp_path / "m.onnx").write_bytes(data)
    found = sdgraph.open(tmp_path / "m.onnx")
    assert (found.tensors["f"].tolist(), found.tensors["i"].tolist()) == ([1, 2, 3], [5, 6])
    assert saved(found, tmp_path) == onnx.load_from_string(data)


@pytest.mark.parametrize(
    ("attribute", "value", "expected"),
    [
        ("value_float", 1.5, np.float32(1.5)),
        ("value_floats", [1.0, 2.0], np.float32([1, 2])),
        ("value_int", -3, np.int64(-3)),
        ("value_ints", [4], np.int64([4])),
        ("value_string", "é", np.array("é", object)),
        ("value_strings", [b"a", b"\xff"], np.array(["a", b"\xff"], object)),
    ],
)
def test_each_spelling_of_a_constant(opened, tmp_path, attribute, value, expected):
    result = info("c", expected.shape, helper.np_dtype_to_tensor_dtype(expected.dtype))
    model = model_of(
        [helper.make_node("Constant", [], ["c"], **{attribute: value})], outputs=[result]
    )
    graph = opened(model)
    assert bits(graph.tensors["c"]) == bits(expected)
    assert stored_and_back(model, tmp_path) == model.SerializeToString()
    edited = saved(graph.replace(tensors={"c": np.eye(2)}), tmp_path)
    assert assert_valid(edited).run(None, {})[0].tolist() == [[1, 0], [0, 1]]
    (new,) = edited.graph.node[0].attribute
    assert (new.name, numpy_helper.to_array(new.t).tolist()) == ("value", [[1, 0], [0, 1]])


def test_a_constant_needs_exactly_one_value(opened, tmp_path):
    graph = opened(model_of([helper.make_node("Constant", [], ["c"], "n", value_int=1)]))
    with pytest.raises(sdgraph.UnsupportedError, match="node 'n': has no value"):
        saved(graph.replace(tensors={}), tmp_path)
    with pytest.raises(sdgraph.UnsupportedError, match="both in its attrs and in tensors"):
        saved(graph.replace(nodes=[graph.nodes[0].replace(attrs={"value_int": 2})]), tmp_path)


def test_faulty_models_are_stored_as_they_are(opened, tmp_path):
    twice = [numpy_helper.from_array(np.int8([n]), "w") for n in (1, 2)]
    nodes = [
        helper.make_node("Constant", [], ["w"], value_int=3),
        helper.make_node("Constant", [], ["void"]),
        helper.make_node("LeakyRelu", ["missing"], ["w"], alpha=1),
    ]
    model = model_of(nodes, twice, [info("x"), info("x", [3])])
    model.metadata_props.extend([onnx.StringStringEntryProto(key="k", value=v) for v in "ab"])
    assert {name: a.tolist() for name, a in opened(model).tensors.items()} == {"w_1": [1], "w": [2]}
    assert stored_and_back(model, tmp_path) == model.SerializeToString()


def test_functions_of_one_name(opened, tmp_path):
    model = adder()
    for domain, overload in (("a", ""), ("b", ""), ("b", "fast")):
        model.functions.append(helper.make_function(domain, "F", [], [], [], [], overload=overload))
    assert list(opened(model).functions) == ["a::F", "b::F", "b::F:fast"]
    assert stored_and_back(model, tmp_path) == model.SerializeToString()


def test_an_edit_changes_only_what_was_edited(opened, tmp_path):
    graph, expected = opened(varied_model()), varied_model()
    odd = graph.nodes[-1]
    edited = graph.replace(
        nodes=[*graph.nodes[:-1], odd.replace(attrs={**odd.attrs, "noted": 4, "rate": 1})],
        tensors={**graph.tensors, "halves": np.float16([3, 4, 5]), "c": np.float32([0, 0])},
        values={**graph.values, "y": Value("int8", [1])},
    )
    by_name = {attribute.name: attribute for attribute in expected.graph.node[-1].attribute}
    by_name["noted"].i, by_name["rate"].f = 4, 1
    expected.graph.initializer[2].CopyFrom(helper.make_tensor("halves", 10, [3], [3, 4, 5]))
    expected.graph.node[0].attribute[0].t.raw_data = bytes(8)
    expected.graph.value_info[0].CopyFrom(info("y", [1], TensorProto.INT8))
    assert saved(edited, tmp_path) == expected


def test_a_new_weight_in_an_old_model_is_listed_as_an_input(opened, tmp_path):
    model = adder()
    model.ir_version, model.opset_import[0].version = 3, 8
    model.graph.input.append(info("w"))
    graph = opened(model)
    edited = saved(graph.replace(tensors={**graph.tensors, "new": np.ones(1)}), tmp_path)
    assert_valid(edited)
    assert (edited.ir_version, edited.graph.input[-1].name) == (3, "new")


def test_a_graph_built_by_hand_passes_the_checker_and_runs(tmp_path):
    alpha = {"ref_attr_name": "slope", "type": "FLOAT"}
    body = [
        Node("", "LeakyRelu", ["a"], ["t"], {"alpha": alpha}),
        Node("", "Mul", ["t", "two"], ["b"]),
    ]
    pair = Value("float32", [2])
    branch = Graph([Node("", "Elu", ["y"], ["e"], {"alpha": 3})], outputs=["e"], values={"e": pair})
    graph = Graph(
        [
            Node("", "Twice", ["x"], ["y"], {"slope": 0.5}, domain="mine"),
            Node("", "Constant", [], ["yes"]),
            Node("", "If", ["yes"], ["z"], {"then_branch": branch, "else_branch": branch}),
        ],
        {"yes": np.bool_(True)},
        ["x"],
        ["z"],
        {"x": pair, "z": pair},
        dialect="onnx",
        opsets={"": 17, "mine": 1},
        functions={"Twice": Graph(body, {"two": np.float32(2)}, ["a"], ["b"])},
    )
    model = saved(graph, tmp_path)
    onnx.checker.check_model(model, full_check=True)
    (result,) = (
        pytest.importorskip("onnxruntime")
        .InferenceSession(model.SerializeToString())
        .run(None, {"x": np.float32([-1, 1])})
    )
    np.testing.assert_allclose(result, [3 * np.expm1(-1), 2], rtol=1e-6)


def test_weights_alone_make_a_valid_model(tmp_path):
    onnx.checker.check_model(saved({"w": np.ones(2)}, tmp_path))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"opsets": {}}, "needs opsets"),
        ({"dialect": "other"}, "cannot translate from other"),
        ({"nodes": [Node("n", "Op", after=["m"])]}, "node 'n': ONNX has no control edges"),
        ({"nodes": [Node("n", "Op", attrs={"a": None})]}, "node 'n': attribute 'a'"),
        ({"nodes": [Node("n", "Op", attrs={"a": [[1]]})]}, "no kind of attribute"),
        ({"nodes": [Node("n", "Op", attrs={"a": [1, "b"]})]}, "no kind of attribute"),
        ({"nodes": [Node("n", "Op", attrs={"a": [np.ones(1), 1]})]}, "no kind of attribute"),
        ({"nodes": [Node("n", "Op", attrs={"a": 1e39})]}, "no kind of attribute"),
        ({"nodes": [Node("n", "Op", attrs={"a": 1 << 63})]}, "no kind of attribute"),
        ({"nodes": [Node("n", "Op", attrs={"a": {"b": 1}})]}, "no kind of attribute"),
        ({"nodes": [Node("\ud800", "Op")]}, "not valid Unicode"),
        ({"nodes": [Node("n", "Op", ["\ud800"])]}, "not valid Unicode"),
        ({"metadata": {"k": "\ud800"}}, "not valid Unicode"),
        ({"tensors": {"\ud800": 1}}, "not valid Unicode"),
        ({"values": {"v": Value("float8_e3m4")}}, "value 'v': ONNX has no dtype"),
    ],
)
def test_what_onnx_cannot_say_is_refused(tmp_path, changes, message):
    graph = Graph([Node("n", "Op")], dialect="onnx", opsets={"": 17}).replace(**changes)
    with pytest.raises(sdgraph.UnsupportedError, match=message):
        sdgraph.save(graph, tmp_path / "m.onnx")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"dims": [3], "raw_data": bytes(8)}, "has 8 bytes, but float32 of shape 3 needs 12"),
        ({"dims": [3], "data_type": 7, "int64_data": [1]}, "has 1 value in int64_data"),
        ({"dims": [1 << 40], "data_type": 8}, "has 0 values in string_data"),
        ({"dims": [-1]}, "negative dim"),
        ({"data_type": 99}, "data_type 99"),
        ({"data_type": 2, "int32_data": [256]}, "does not fit in 8 bits"),
        ({"segment": {"begin": 0}}, "segment"),
    ],
)
def test_a_bad_tensor_is_named(opened, fields, message):
    model = model_of(initializers=[TensorProto(**{"name": "w", "data_type": 1} | fields)])
    with pytest.raises(sdgraph.Error, match=rf"m\.onnx: tensor 'w': .*{message}"):
        opened(model).tensors["w"]


def test_every_truncation_is_refused(tmp_path):
    data = adder().SerializeToString()
    for size in range(len(data)):
        (tmp_path / f"{size}.onnx").write_bytes(data[:size])
        with pytest.raises(sdgraph.FormatError, match=rf"{size}\.onnx: "):
            sdgraph.open(tmp_path / f"{size}.onnx")


def test_reading_and_writing_import_neither_onnx_nor_ml_dtypes(tmp_path):
    code = (
        "import sys, sdgraph; sdgraph.convert(sys.argv[1], sys.argv[1])\n"
        "print({'onnx', 'ml_dtypes'} & set(sys.modules))"
    )
    path = write(varied_model(), tmp_path / "m.onnx")
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True) == "set()\n"


def test_our_messages_are_onnxs():
    pending, seen = [(pb.ModelProto.DESCRIPTOR, onnx.ModelProto.DESCRIPTOR)], set()
    for ours, theirs in pending:
        for field in ours.fields if theirs.full_name not in seen else ():
            real = theirs.fields_by_name[field.name]
            is_opaque = field.type == field.TYPE_BYTES and real.message_type
            assert (field.number, field.is_packed) == (real.number, real.is_packed)
            assert field.has_presence == real.has_presence
            assert field.type == real.type or is_opaque
            if field.message_type:
                pending.append((field.message_type, real.message_type))
            if field.enum_type:
                for value in field.enum_type.values:
                    assert real.enum_type.values_by_name[value.name].number == value.number
        seen.add(theirs.full_name)
    assert len(seen) > 15


def test_attribute_kinds_and_ir_versions_are_onnxs():
    for schema in onnx.defs.get_all_schemas_with_history():
        for name, attribute in (
            schema.attributes.items() if schema.domain in ("", "ai.onnx.ml") else ()
        ):
            kind = attribute.type.name
            if (name, kind) == ("p", "FLOAT"):
                continue  # Only in opset 1.
            if kind in ("FLOAT", "INT", "FLOATS", "INTS", "STRINGS"):
                made = attributes.plain_attribute(
                    name, () if "S" in kind else 1, schema.name, schema.domain
                )
                assert AttributeProto.AttributeType.Name(made.type) == kind, (schema.name, name)
    for opset in range(9, max(row[2] for row in helper.VERSION_TABLE) + 1):
        expected = helper.find_min_ir_version_for([helper.make_opsetid("", opset)])
        assert versions.ir_version_for({"": opset}, False, 1) == expected


def test_a_constant_of_an_old_opset_has_its_value():
    graph = sdgraph.Graph(
        [Node("c", "Constant", [], ["y"])],
        {"y": np.ones(2)},
        outputs=["y"],
        dialect="onnx",
        opsets={"": 9},
    )
    assert sdgraph.check(graph) == []
