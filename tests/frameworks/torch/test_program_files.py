"""Reading and writing torch.export archives, without torch."""

import json
import random
import warnings
import zipfile

import numpy as np
import pytest
from support.program_files import GRAPH, PROGRAM, changed_program, members_of, write_archive
from support.weight_cases import every_case

import sdgraph
from sdgraph.core import late_content
from sdgraph.core.errors import InternalError
from sdgraph.frameworks.torch.pt2.symbols import dim_of
from sdgraph.frameworks.torch.pt2.targets import split_target

WEIGHTS = "m/data/weights/model_weights_config.json"


def program_in(path):
    members = members_of(path)
    return json.loads(
        next(members[n] for n in members if n.endswith(("model.json", "program.json")))
    )


def nodes_in(program):
    return program["graph_module"]["graph"]["nodes"]


def test_a_program_opens_with_the_names_of_its_module():
    graph = sdgraph.open(PROGRAM)
    assert (graph.format, graph.dialect, graph.inputs) == ("pt2", "aten", ("x",))
    assert [graph.values[name].shape for name in graph.outputs] == [("s77", 3), ("3*s77",)]
    assert graph.metadata["dim_ranges"] == "0 <= s77 <= 64"
    assert set(graph.tensors) == {"first.weight", "first.bias", "tied.weight", "calls"}
    weight = graph.tensors["first.weight"]
    assert weight.ravel().tolist() == [n / 8 for n in range(9)]
    assert np.shares_memory(weight, graph.tensors["tied.weight"]) and not weight.flags.owndata
    assert graph.node("mul_") == sdgraph.Node(
        "mul_", "mul_.Tensor", ["slice_1"], ["mul_"], {"other": 2}
    )
    assert graph.node("reshape").attrs["shape"] == ({"input": 1},)
    assert [path for path, _ in graph.subgraphs()] == ["cond/true_graph", "cond/false_graph"]
    assert sdgraph.check(graph, warnings=True) == []


def test_a_large_programs_weights_need_no_node(tmp_path, monkeypatch):
    sdgraph.convert(PROGRAM, tmp_path / "whole.fb")
    monkeypatch.setattr(late_content, "FEWEST_ITEMS", 0)
    sdgraph.convert(PROGRAM, tmp_path / "late.fb")
    assert (tmp_path / "late.fb").read_bytes() == (tmp_path / "whole.fb").read_bytes()

    changed_program(path := tmp_path / "m.pt2", lambda program: nodes_in(program)[0].pop("target"))
    graph = sdgraph.open(path)
    assert graph.tensors["first.weight"].shape == (3, 3)
    with pytest.raises(sdgraph.FormatError, match=r"m\.pt2: its program is damaged"):
        graph.op_counts()
    assert "is damaged" in str(sdgraph.check(path)[0])


def require_round_trip(path, folder):
    sdgraph.convert(path, folder / "m.fb")
    sdgraph.convert(folder / "m.fb", back := folder / "back.pt2")
    assert program_in(back) == program_in(path)
    assert sdgraph.diff(path, back) == sdgraph.check(back, warnings=True) == []
    others = [
        {
            n: data
            for n, data in members_of(each).items()
            if "sample" in n or "example" in n or "version" in n
        }
        for each in (path, back)
    ]
    assert others[0] == others[1] != {}


def test_it_comes_back_from_fb(tmp_path):
    require_round_trip(PROGRAM, tmp_path)
    config = json.loads(members_of(tmp_path / "back.pt2")[WEIGHTS])["config"]
    assert config["first.weight"]["path_name"] == config["tied.weight"]["path_name"]


@every_case("export")
def test_real_programs_come_back_from_fb(case, tmp_path):
    require_round_trip(case / "model.pt2", tmp_path)


def test_an_archive_that_was_zipped_again(tmp_path):
    members = {f"größe 1/{name}": data for name, data in reversed(members_of(PROGRAM).items())}
    members[f"größe 1/{GRAPH}"] = (
        b"\xef\xbb\xbf" + json.dumps(program_in(PROGRAM), indent=1, sort_keys=True).encode()
    )
    path = write_archive(tmp_path / "M.ZIP", members, zipfile.ZIP_DEFLATED)
    assert sdgraph.diff(path, PROGRAM) == []
    require_round_trip(path, tmp_path)


def test_a_weight_whose_name_a_value_has_keeps_its_placeholder(tmp_path):
    members = {n: data.replace(b'"first.bias"', b'"gt"') for n, data in members_of(PROGRAM).items()}
    path = write_archive(tmp_path / "m.pt2", members)
    assert sdgraph.open(path).node("linear").inputs[2] == "p_first_bias"
    require_round_trip(path, tmp_path)


@pytest.mark.parametrize(
    ("text", "dim"),
    [
        ("Integer(12)", 12),
        ("2*s0 + 1", "2*s0 + 1"),
        ("Mul(Integer(8), Symbol('s70', positive=True, integer=True))", "8*s70"),
        ("FloorDiv(Add(Symbol('s0'), Integer(-1)), Integer(2))", "(s0 + -1)//2"),
        ("Max(Integer(1), Pow(Symbol('u0'), Integer(2)))", "Max(1, u0**2)"),
    ],
)
def test_symbolic_sizes_become_text(text, dim):
    assert dim_of(text) == dim


@pytest.mark.parametrize(
    "text", ["", "s0; 1", "Add(", "a)", "__import__('os').system('x')", "f(" * 999]
)
def test_other_text_is_no_size(text):
    with pytest.raises(sdgraph.Error):
        dim_of(text)


@pytest.mark.parametrize(
    ("target", "parts"),
    [
        ("torch.ops.aten.relu.default", ("", "relu")),
        ("torch.ops.torchvision.nms.default", ("torchvision", "nms")),
        ("_operator.mul", ("_operator", "mul")),
        ("os.system", ("python", "os.system")),
    ],
)
def test_targets_stay_text(tmp_path, target, parts):
    assert split_target(target) == parts
    path = changed_program(tmp_path / "m.pt2", lambda p: nodes_in(p)[5].update(target=target))
    sdgraph.convert(path, tmp_path / "back.pt2")
    assert program_in(tmp_path / "back.pt2") == program_in(path)


def _first_weight(config):
    return config["config"]["first.weight"]


@pytest.mark.parametrize(
    ("change", "member", "message"),
    [
        (lambda p: p["schema_version"].update(major=9), GRAPH, r"schema version 9\.20"),
        (lambda p: nodes_in(p)[0]["inputs"][0].update(arg={"as_new": 1}), GRAPH, "'as_new'"),
        (lambda p: p.pop("graph_module"), GRAPH, "its program is damaged"),
        (lambda c: c["config"].pop("first.bias"), WEIGHTS, "needs the weight 'first.bias'"),
        (lambda c: _first_weight(c).update(path_name="../x"), WEIGHTS, "lacks its member"),
        (
            lambda c: _first_weight(c).update(use_pickle=True),
            WEIGHTS,
            "'first.weight': is an object",
        ),
        (lambda c: _first_weight(c)["tensor_meta"].update(dtype=8), WEIGHTS, "reaches past"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, change, member, message):
    with pytest.raises(sdgraph.Error, match=message):
        sdgraph.convert(changed_program(tmp_path / "m.pt2", change, member), tmp_path / "m.fb")
    assert not (tmp_path / "m.fb").exists()


def test_compiled_code_is_left_out_or_named(tmp_path):
    members = members_of(PROGRAM) | {"m/data/aotinductor/model/a.so": b"\x7fELF"}
    with pytest.warns(UserWarning, match=r"compiled code, '.*a\.so', is left out"):
        assert len(sdgraph.open(write_archive(tmp_path / "m.pt2", members)).nodes) == 11
    del members[GRAPH]
    with pytest.raises(sdgraph.UnsupportedError, match="only AOTInductor's compiled code"):
        sdgraph.open(write_archive(tmp_path / "m.pt2", members))


def test_check_finds_damage_and_wrong_calls(tmp_path):
    def messages(path):
        return " ".join(problem.message for problem in sdgraph.check(path))

    data = PROGRAM.read_bytes().replace(np.float32(5 / 8).tobytes(), bytes(4))
    (tmp_path / "bits.pt2").write_bytes(data)
    assert "checksum" in messages(tmp_path / "bits.pt2")
    path = changed_program(tmp_path / "m.pt2", lambda p: nodes_in(p)[3]["inputs"].pop())
    assert "lacks the argument 'other'" in messages(path)
    path = changed_program(
        path, lambda p: p["graph_module"]["graph"]["tensor_values"]["gt"].update(dtype=7)
    )
    assert "but the program states float32" in messages(path)


def _places(tree):
    for key in (
        tree if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ()
    ):
        if key not in ("metadata", "device"):
            yield tree, key
            yield from _places(tree[key])


def try_changed_json(folder, seed):
    choose = random.Random(seed).choice

    def change(program):
        places = list(_places(program))
        (tree, key), (other, its_key) = choose(places), choose(places)
        values = [
            None,
            True,
            -1,
            0,
            2,
            2**63,
            0.5,
            "",
            "x",
            [],
            {},
            json.loads(json.dumps(other[its_key])),
        ]
        tree[key] = choose(values)
        if choose(range(6)) == 0:
            del tree[key]

    path = changed_program(folder / "m.pt2", change, choose([GRAPH] * 5 + [WEIGHTS]))
    for work in (
        sdgraph.check,
        *(lambda p, e=e: sdgraph.convert(p, folder / f"o.{e}") for e in ("fb", "pt2", "onnx")),
    ):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)
                work(path)
        except sdgraph.Error as error:
            assert not isinstance(error, InternalError), seed


def test_json_of_another_structure_raises_only_our_error(tmp_path):
    for seed in range(40):
        try_changed_json(tmp_path, seed)
