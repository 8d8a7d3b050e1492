"""The header of many tensors has a reader of its own, which must take and refuse the same files."""

import json

import numpy as np
import pytest
from safetensors.numpy import save

import sdgraph
from sdgraph.frameworks.safetensors import header
from sdgraph.frameworks.safetensors.large_header import read_sound_header

ARRAYS = {"é": np.ones((2, 3), "f4"), "none": np.ones((0, 2), "f2"), "one": np.array(7, "i1")}


@pytest.mark.parametrize("metadata", [None, {"format": 'a "b"'}])
def test_a_sound_file_takes_the_fast_way(metadata, monkeypatch):
    data = save(ARRAYS, metadata)
    end = 8 + int.from_bytes(data[:8], "little")
    assert read_sound_header(memoryview(data)[8:end], end, len(data))
    monkeypatch.setattr(header, "LARGE_HEADER_BYTES", 0)
    assert sdgraph.diff(data, sdgraph.Graph(tensors=ARRAYS, metadata=metadata)) == []


def entry(start, stop, **fields):
    return json.dumps(
        {"dtype": "U8", "shape": [stop - start], "data_offsets": [start, stop]} | fields
    )


@pytest.mark.parametrize(
    "text",
    [
        f'"a": {entry(0, 4)}, "a": {entry(0, 4)}',
        f'"a": {entry(0, 3)}, "b": {entry(2, 4)}',
        f'"a": {entry(0, 1)}, "b": {entry(2, 4)}',
        f'"a": {entry(0, 5)}',
        f'"a": {entry(0, 3)}',
        f'"a": {entry(-1, 4)}',
        f'"a": {entry(0, 4, data_offsets=[0, 4, 4])}',
        f'"a": {entry(0, 4, shape=[2])}',
        f'"a": {entry(0, 4, shape=[-2, -2])}',
        f'"a": {entry(0, 4, shape=[4.0])}',
        f'"a": {entry(0, 4, shape=[True, 4])}',
        f'"a": {entry(0, 4, dtype="U7")}',
        f'"a": {entry(0, 1 << 70)}',
        '"a": {"dtype": "F32", "data_offsets": [0, 4], "shapes": []}',
        f'"a": {entry(0, 4)}, "__metadata__": {{"k": 1}}',
        f'"a": {entry(0, 4)}, "__metadata__": {{"k": "1", "k": "2"}}',
    ],
)
def test_a_faulty_one_gets_the_usual_message(text, monkeypatch):
    data = (len(text) + 2).to_bytes(8, "little") + f"{{{text}}}".encode() + bytes(4)
    messages = set()
    for size in (0, 1 << 30):
        monkeypatch.setattr(header, "LARGE_HEADER_BYTES", size)
        with pytest.raises(sdgraph.Error) as caught:
            sdgraph.open(data)
        messages.add(str(caught.value))
    assert len(messages) == 1
