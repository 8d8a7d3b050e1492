"""GGUF files, against the gguf package and llama.cpp."""

import ctypes
import subprocess

import gguf
import numpy as np
import pytest
from support.paths import ROOT
from support.weight_cases import BLOCKS, every_case, model_of

import sdgraph
from sdgraph.encodings.blocks.decoders import DECODERS
from sdgraph.encodings.blocks.encoding import BLOCK_SIZES

LLAMA = ROOT / ".tools/llama"
Types = gguf.GGMLQuantizationType


def written(path, fill):
    writer = gguf.GGUFWriter(path, "test")
    fill(writer)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def small(writer):
    """What tests/data has."""
    original = np.linspace(-1, 1, 128, dtype=np.float32).reshape(2, 64)
    writer.add_uint16("count", 7)
    writer.add_float32("epsilon", 1e-5)
    writer.add_bool("flag", True)
    writer.add_array("tokens", ["a", "名", ""])
    writer.add_tensor("q8", gguf.quantize(original, Types.Q8_0), raw_dtype=Types.Q8_0)
    writer.add_tensor("original", original)


def test_the_small_file_is_the_packages(tmp_path):
    assert sdgraph.diff(written(tmp_path / "m.gguf", small), BLOCKS) == []


def test_the_sizes_are_the_packages():
    sizes = {name: gguf.GGML_QUANT_SIZES[Types[name]] for name in BLOCK_SIZES}
    # The package has 40 bytes for this one, and llama.cpp's ggml_type_size has 36.
    assert sizes | {"Q8_1": (32, 36)} == BLOCK_SIZES


@pytest.mark.parametrize("name", DECODERS)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_random_blocks_decode_to_the_same_bits(name, tmp_path):
    blocks = np.random.default_rng(0).integers(0, 256, (5000, BLOCK_SIZES[name][1]), np.uint8)
    path = written(tmp_path / "m.gguf", lambda w: w.add_tensor("w", blocks, raw_dtype=Types[name]))
    ours, native = (
        sdgraph.open(path).tensors["w"],
        np.empty((5000, BLOCK_SIZES[name][0]), np.float32),
    )
    symbol = f"dequantize_row_{name.lower().replace('_k', '_K')}"
    decode = getattr(ctypes.CDLL(str(LLAMA / "lib/libggml-base.so")), symbol)
    decode(*(ctypes.c_void_p(a.ctypes.data) for a in (blocks, native)), ctypes.c_int64(native.size))
    for theirs in (gguf.dequantize(blocks, Types[name]), native):
        # A NaN's bits depend on the order of the operands.
        assert ((ours.view("I") == theirs.view("I")) | (np.isnan(ours) & np.isnan(theirs))).all()


def test_the_package_reads_a_new_file(tmp_path):
    arrays = {
        name: np.arange(6).reshape(2, 3).astype(name)
        for name in ("float16", "int8", "int64", "float64")
    }
    sdgraph.save(
        sdgraph.Graph(tensors=arrays, metadata={"general.alignment": "128", "名": "v"}),
        tmp_path / "m.gguf",
    )
    reader = gguf.GGUFReader(tmp_path / "m.gguf")
    assert (reader.alignment, reader.fields["名"].contents()) == (128, "v")
    for tensor, array in zip(reader.tensors, arrays.values(), strict=True):
        np.testing.assert_array_equal(tensor.data, array, strict=True)


@every_case("gguf")
def test_llama_cpp_generates_the_same_from_what_we_write(case, tmp_path):
    if "llama" not in case.name:
        pytest.skip("it is no language model")

    def generated(path):
        flags = ["-m", path, "-p", "a", "-n", "12", "--temp", "0", "-no-cnv", "-t", "1"]
        return subprocess.check_output(
            [LLAMA / "bin/llama-completion", *flags], stdin=subprocess.DEVNULL
        )

    sdgraph.convert(model_of(case), tmp_path / "m.fb")
    expected = generated(model_of(case))
    for name in ("joined.gguf", "m-00001-of-00002.gguf"):
        assert generated(sdgraph.convert(tmp_path / "m.fb", tmp_path / name)[0]) == expected != b""
