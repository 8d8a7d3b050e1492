"""The index of a plain state dict must agree with reading its whole pickle."""

import io
import random
import zipfile

import numpy as np
import pytest
from support.weight_cases import STATE_DICT

import sdgraph
from sdgraph.frameworks.torch import reader
from sdgraph.frameworks.torch.state_dicts import index_state_dict

with zipfile.ZipFile(STATE_DICT) as _archive:
    MEMBERS = {name: _archive.read(name) for name in _archive.namelist()}
PICKLE = next(name for name in MEMBERS if name.endswith("data.pkl"))


def tensors_with(pickle):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, data in (MEMBERS | {PICKLE: pickle}).items():
            archive.writestr(name, data)
    try:
        tensors = sdgraph.open(stream.getvalue()).tensors.items()
        return [(name, a.dtype, a.shape, a.strides, a.tobytes()) for name, a in tensors]
    except sdgraph.Error:
        return None


def test_what_torch_writes_is_indexed():
    assert list(index_state_dict(MEMBERS[PICKLE]))[:2] == ["0.weight", "0.bias"]
    tensors = sdgraph.open(STATE_DICT).tensors
    assert np.shares_memory(tensors["0.weight"], tensors["2.weight"])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_changed_pickle_is_read_alike_with_and_without_it(monkeypatch):
    draw, indexed = random.Random(0), 0
    for _ in range(600):
        data = bytearray(MEMBERS[PICKLE])
        at = draw.randrange(len(data))
        data[at] = draw.choice([data[at] ^ 1, draw.randrange(16), draw.choice(data)])
        if index_state_dict(bytes(data)):
            indexed, found = indexed + 1, tensors_with(data)
            with monkeypatch.context() as patch:
                patch.setattr(reader, "index_state_dict", lambda _: None)
                # It takes a value from the memo also if that is only put there later.
                assert tensors_with(data) in (found, None)
    assert indexed > 50
