"""The Encoding interface, with a block encoding that is defined here."""

import pickle

import numpy as np
import pytest

import sdgraph
from sdgraph.core.compact import CSR, REPEATED, ROW_SPARSE, SPARSE
from sdgraph.core.elements import ELEMENTS
from sdgraph.core.encoding import EncodedTensor, Encoding, encoding_of, parts_of
from sdgraph.core.graph import content_of
from sdgraph.core.payload import regroup
from sdgraph.core.tensors import ArrayTensor

BLOCK = np.dtype([("scale", "<f2"), ("codes", "i1", 4)])
BLOCKS = np.array([(0.5, [1, 2, 3, 4]), (2, [-1, 0, 1, 2]), (1, [9, 9, 9, 9])], BLOCK)
DECODED = np.array([[0.5, 1, 1.5, 2], [-2, 0, 2, 4], [9, 9, 9, 9]], np.float32)


def dequantise(data):
    blocks = np.frombuffer(data, BLOCK)
    return blocks["codes"] * blocks["scale"].astype(np.float32)[:, None]


class Blocks(Encoding):
    def decode(self, tensor):
        return dequantise(tensor.parts[0].load()).reshape(tensor.shape)

    def chunks(self, tensor):
        for chunk in regroup(tensor.parts[0].chunks(), BLOCK.itemsize):
            yield dequantise(chunk).tobytes()


class OnlyInChunks(ArrayTensor):
    """Its chunks end in the middle of blocks."""

    def load(self):
        raise AssertionError("the whole tensor was loaded")

    def chunks(self):
        data = self._array.tobytes()
        return (data[start : start + 7] for start in range(0, len(data), 7))


def quantised(part_type=ArrayTensor, **options):
    parts = (part_type(BLOCKS.view(np.uint8)),)
    return EncodedTensor(ELEMENTS["float32"], DECODED.shape, Blocks(), parts, **options)


def stored(graph):
    return content_of(graph).tensors["w"]


@pytest.mark.parametrize("ending", [".fb", ".safetensors", ".npz"])
def test_a_format_without_the_encoding_gets_the_elements_in_chunks(tmp_path, ending):
    sdgraph.save({"w": quantised(OnlyInChunks)}, tmp_path / f"model{ending}")
    assert np.array_equal(sdgraph.open(tmp_path / f"model{ending}").tensors["w"], DECODED)


def test_editing_and_pickling_keep_the_encoding():
    graph = sdgraph.Graph(tensors={"old": quantised()})
    copy = pickle.loads(pickle.dumps(graph.replace(tensors={"w": graph.tensors["old"]})))
    assert isinstance(encoding_of(stored(copy)), Blocks)
    assert parts_of(stored(copy))[0].load().tobytes() == BLOCKS.tobytes()
    assert np.array_equal(copy.tensors["w"], DECODED)
    assert not copy.tensors["w"].flags.writeable


def test_a_write_outdates_the_parts():
    graph = sdgraph.Graph(tensors={"w": quantised(writable=True)})
    graph.tensors["w"][0, 0] = 7
    assert (encoding_of(stored(graph)), parts_of(stored(graph))) == (None, ())
    assert pickle.loads(pickle.dumps(graph)).tensors["w"][0, 0] == 7


COMPACT = [
    (SPARSE, [[5, 6], [1, 2]], [[0, 5], [6, 0]]),
    (SPARSE, [[5, 6], [[0, 1], [1, 1]]], [[0, 5], [0, 6]]),
    (REPEATED, [[5, 6]], [[5, 6], [6, 6]]),
    (ROW_SPARSE, [[[5, 6]], [1]], [[0, 0], [5, 6]]),
    (CSR, [[5, 6], [0, 1, 2], [1, 0]], [[0, 5], [6, 0]]),
]


@pytest.mark.parametrize(("encoding", "parts", "dense"), COMPACT)
def test_compact_encodings_survive_fb_and_pickling(tmp_path, encoding, parts, dense):
    tensor = encoding.tensor((2, 2), *(ArrayTensor(np.array(part)) for part in parts))
    sdgraph.save({"w": tensor}, tmp_path / "model.fb")
    copy = pickle.loads(pickle.dumps(sdgraph.open(tmp_path / "model.fb").replace(name="copy")))
    assert encoding_of(stored(copy)) is encoding
    assert copy.tensors["w"].tolist() == dense


@pytest.mark.parametrize(("encoding", "parts"), [case[:2] for case in COMPACT])
def test_parts_must_fit(encoding, parts):
    indices = [ArrayTensor(np.array(part)) for part in parts[1:]]
    with pytest.raises(sdgraph.FormatError, match="shape 2x2 cannot be made of"):
        encoding.tensor((2, 2), ArrayTensor(np.ones(5)), *indices)
