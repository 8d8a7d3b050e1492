"""Readers need only `view` of a ByteSource, and ask it for little."""

import numpy as np
import pytest
from support.mutation import laid_out
from support.specimens import MAKERS, specimens

import sdgraph
from sdgraph.storage.byte_source import Buffer, ByteSource
from sdgraph.storage.location import Location
from sdgraph.storage.sample import SAMPLE_BYTES, Sample
from sdgraph.tools.detect import recognised_format


class Recorder(ByteSource):
    """Gives copies, as a remote file would, and records the ranges."""

    def __init__(self, data, path="recorded"):
        self.path, self.size, self.ranges, self._data = path, len(data), [], data

    def view(self, offset, size):
        assert offset >= 0
        assert size >= 0
        part = self._data[offset : offset + size]
        self.ranges.append((offset, len(part)))
        return memoryview(part)

    @property
    def total(self):
        return sum(size for _, size in self.ranges)


class Folder(Location):
    """One of the files of a folder that is not on any disk."""

    has_siblings = True

    def __init__(self, files, path):
        self.files, self.path = files, path

    def open(self, writable=False, is_one_of_many=False):
        return self.files[self.path]

    def exists(self):
        return self.path in self.files

    def sibling_names(self):
        return list(self.files)

    def sibling(self, name):
        return Folder(self.files, name)


@pytest.mark.parametrize("name", ["m.fb", "m.safetensors"])
def test_one_weight_costs_a_small_share_of_the_file(tmp_path, name):
    arrays = {f"w{n}": np.full((128, 128), n, np.float32) for n in range(100)}
    file = Recorder(sdgraph.save(arrays, tmp_path / name)[0].read_bytes())
    graph = sdgraph.open(Folder({name: file}, name))
    assert file.total < file.size / 100
    np.testing.assert_array_equal(graph.tensors["w57"], arrays["w57"])
    assert arrays["w57"].nbytes < file.total < file.size / 50
    assert len(file.ranges) <= 10


@pytest.mark.filterwarnings("ignore:.*no node reads its tensor")
@pytest.mark.parametrize("kind", MAKERS)
def test_every_reader_works_through_the_two_interfaces(tmp_path, kind):
    for number, files in enumerate(specimens(kind, tmp_path)):
        folder = laid_out(files, tmp_path / str(number)).parent
        model = next(iter(files))
        location = Folder({name: Recorder(data, name) for name, data in files.items()}, model)
        sdgraph.convert(location, tmp_path / "a.fb")
        sdgraph.convert(folder / model, tmp_path / "b.fb")
        assert (tmp_path / "a.fb").read_bytes() == (tmp_path / "b.fb").read_bytes()
        assert sdgraph.diff(location, folder / model) == []


@pytest.mark.parametrize("ending", ["fb", "safetensors", "npz", "onnx", "pb", "params"])
def test_a_binary_format_is_recognised_from_a_few_bytes(tmp_path, ending):
    arrays, to = {"w": np.ones(100_000, np.float32)}, "mxnet" if ending == "params" else None
    path = sdgraph.save(arrays, tmp_path / f"m.{ending}", format=to)[0]
    file = Recorder(path.read_bytes())
    assert recognised_format(Sample(file)).name == sdgraph.open(path).format
    assert file.total < SAMPLE_BYTES + 200


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("# licence\n" * 1000 + "node {}", "tensorflow"),
        (" " * (SAMPLE_BYTES - 2) + "nodes {}", "smaug"),
        (" " * 9000 + '{"nodes": []}', "nnvm"),
        ('{"nodes": [],' + " " * 9000 + '"mxnet_version": 1' + " " * 9000 + "}", "mxnet"),
        ("{" + " " * 9000 + '"weight_map": {}' + " " * 9000 + "}", "safetensors"),
    ],
    ids=lambda value: value[-12:].strip(),
)
def test_text_is_recognised_by_what_lies_past_its_head(text, name):
    assert recognised_format(Sample(Buffer(text.encode()))).name == name


@pytest.mark.parametrize("strides", [None, (4, 8), (-12, 4), (24, -8), (0, 4)])
def test_an_array_asks_for_just_the_bytes_under_it(strides):
    data, layout = np.arange(40, dtype="<i4").tobytes(), (80, np.dtype("<i4"), (2, 3), strides)
    file, expected = Recorder(data), Buffer(data).array(*layout)
    np.testing.assert_array_equal(file.array(*layout), expected)
    assert file.ranges == [(4 * expected.min(), 4 * (expected.max() - expected.min() + 1))]
