"""GGUF files. tests/real/test_gguf_itself.py has them against the gguf package and llama.cpp."""

import json
import pickle
import struct

import numpy as np
import pytest
from support.weight_cases import BLOCKS, every_case, model_of, require_expected

import sdgraph
from sdgraph.encodings.blocks import encoding


@every_case("gguf")
def test_a_real_file_has_its_tensors_and_comes_back(case, tmp_path):
    path = model_of(case)
    sdgraph.convert(path, tmp_path / "m.fb")
    for model in (path, tmp_path / "m.fb"):
        require_expected(case, sdgraph.open(model))
        assert sdgraph.check(model) == []
    written = sdgraph.convert(tmp_path / "m.fb", tmp_path / path.name)
    assert {p.name: p.read_bytes() for p in written} == {
        p.name: p.read_bytes() for p in case.glob("*.gguf")
    }


def test_blocks_stay_blocks(tmp_path, cli):
    sdgraph.convert(BLOCKS, tmp_path / "m.fb")
    assert (tmp_path / "m.fb").read_bytes()[8] == 2
    first = sdgraph.open(BLOCKS)
    for graph in (
        first,
        sdgraph.open(tmp_path / "m.fb"),
        pickle.loads(pickle.dumps(first.replace())),
    ):
        value, stored = graph.values["q8"], graph.stored("q8")
        assert (value.dtype_name, value.shape, value.encoding.name, value.nbytes) == (
            "float32",
            (2, 64),
            "Q8_0",
            136,
        )
        assert stored.tobytes() in BLOCKS.read_bytes() and stored.size == 136
        np.testing.assert_allclose(graph.tensors["q8"], graph.tensors["original"], atol=0.01)
    assert "Q8_0" in cli("tensors", BLOCKS, "--stats").stdout


def test_a_quantised_model_is_compared_with_its_original(tmp_path):
    graph = sdgraph.open(BLOCKS)
    original = graph.replace(tensors={**graph.tensors, "q8": graph.tensors["original"]})
    (found,) = sdgraph.diff(original, graph)
    assert found.name == "q8" and 0 < found.max_abs_error < 0.01
    assert sdgraph.diff(original, graph, atol=0.01) == []
    assert sdgraph.tensor_stats(graph, "q8")["max"] == graph.tensors["q8"].max()


def test_another_format_gets_the_numbers_in_pieces(tmp_path, monkeypatch):
    expected = sdgraph.open(BLOCKS).tensors["q8"]
    monkeypatch.setattr(encoding, "_PIECE", 256)
    monkeypatch.setattr("sdgraph.storage.byte_source.CHUNK_BYTES", 50)
    with pytest.warns(UserWarning, match="float32 numbers of 'q8'"):
        sdgraph.convert(BLOCKS, tmp_path / "m.safetensors")
    np.testing.assert_array_equal(sdgraph.open(tmp_path / "m.safetensors").tensors["q8"], expected)


def test_metadata_is_text_and_keeps_its_types(tmp_path):
    graph = sdgraph.open(BLOCKS)
    assert dict(graph.metadata) == {
        "general.architecture": "test",
        "count": "7",
        "epsilon": "1e-05",
        "flag": "true",
        "tokens": '["a", "名", ""]',
    }
    changes = {"count": "8", "tokens": json.dumps(["b"]), "new": "9"}
    sdgraph.save(graph.replace(metadata={**graph.metadata, **changes}), tmp_path / "m.gguf")
    data = (tmp_path / "m.gguf").read_bytes()
    assert (
        b"count" + struct.pack("<IH", 2, 8) in data
        and b"new" + struct.pack("<IQ", 8, 1) + b"9" in data
    )
    assert dict(sdgraph.open(tmp_path / "m.gguf").metadata) == {**graph.metadata, **changes}
    for key, text in (
        ("count", "70000"),
        ("count", "1.5"),
        ("flag", "1"),
        ("tokens", "[1]"),
        ("epsilon", "x"),
    ):
        with pytest.raises(sdgraph.UnsupportedError, match=f"metadata '{key}'"):
            sdgraph.save(graph.replace(metadata={key: text}), tmp_path / "m.gguf")


def test_a_split_is_written_joined_and_checked(tmp_path):
    first, second = sdgraph.convert(BLOCKS, tmp_path / "ü-00001-of-00002.gguf")
    assert sdgraph.diff(tmp_path, BLOCKS) == []
    assert sdgraph.convert(first, tmp_path / "joined.gguf")[0].read_bytes() == BLOCKS.read_bytes()
    with pytest.raises(sdgraph.FormatError, match=f"open {first.name}"):
        sdgraph.open(second)
    second.write_bytes(BLOCKS.read_bytes())
    with pytest.raises(sdgraph.FormatError, match="is not file 2 of this split"):
        sdgraph.open(first)
    second.unlink()
    with pytest.raises(sdgraph.FormatError, match=f"{second.name} does not exist"):
        sdgraph.open(first)


@pytest.mark.parametrize(
    "arrays",
    [
        {"x" * 64: np.ones(1)},
        {"w": np.ones((1,) * 5)},
        {"w": np.ones((0, 3))},
        {"w": np.ones(1, "B")},
    ],
)
def test_what_llama_cpp_could_not_read_is_refused(tmp_path, arrays):
    with pytest.raises(sdgraph.UnsupportedError, match="tensor '"):
        sdgraph.save(arrays, tmp_path / "m.gguf")


def test_a_cut_file_is_refused():
    data = BLOCKS.read_bytes()
    for size in range(8, len(data) - 32, 5):
        with pytest.raises(sdgraph.FormatError):
            sdgraph.open(data[:size])


def test_a_long_vocabulary_is_passed_over(tmp_path):
    graph, tokens = sdgraph.open(BLOCKS), [f"token {n}" for n in range(30_000)]
    sdgraph.save(graph.replace(metadata={"tokens": json.dumps(tokens)}), tmp_path / "m.gguf")
    again = sdgraph.open(tmp_path / "m.gguf")
    assert json.loads(again.metadata["tokens"]) == tokens and list(again.tensors) == list(
        graph.tensors
    )
