import io
import zipfile

import ml_dtypes
import numpy as np
import pytest
from support.compare import bits, is_view

import sdgraph

GRID = np.arange(24).reshape(2, 3, 4)
NUMBERS = {
    **{
        name: GRID.astype(name)
        for name in [
            "?",
            "u1",
            "i1",
            "u2",
            "i2",
            "f2",
            "u4",
            "i4",
            "f4",
            "c8",
            "u8",
            "i8",
            "f8",
            "c16",
            ">f4",
            ">c8",
        ]
    },
    "columns": np.asfortranarray(GRID),
    "big columns": np.asfortranarray(GRID.astype(">i2")),
    "scalar": np.array(7.0),
    "/层/empty.npy": np.zeros((0, 2), np.float32),
    "long": np.arange(2_100_001, dtype=">f4"),
}
TEXT = {"words": np.array([["a", "名前"], ["", "d"]]).T, "bytes": np.array([b"\xff", b"ab"])}


def all_bits(arrays):
    return [(name, bits(array)) for name, array in arrays.items()]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_numpys_archives_open_and_numpy_reads_ours(tmp_path, save):
    save(tmp_path / "a.npz", **NUMBERS, **TEXT)
    tensors = sdgraph.open(tmp_path / "a.npz").tensors
    assert all_bits(tensors) == all_bits(NUMBERS | TEXT)
    assert {is_view(tensors[name]) for name in NUMBERS} == {save is np.savez}
    sdgraph.convert(tmp_path / "a.npz", tmp_path / "a.fb")
    sdgraph.convert(tmp_path / "a.fb", tmp_path / "b.npz")
    with np.load(tmp_path / "b.npz") as back:
        assert all_bits(back) == all_bits(NUMBERS | TEXT)
    ours = sdgraph.open(tmp_path / "b.npz").tensors
    assert {ours[name].ctypes.data % 64 for name in NUMBERS} == {0}


def test_an_empty_archive(tmp_path):
    (path,) = sdgraph.save({}, tmp_path / "a.npz")
    assert len(sdgraph.open(path).tensors) == len(np.load(path).files) == 0


@pytest.mark.parametrize(
    ("name", "array", "message"),
    [
        ("w", np.zeros(2, ml_dtypes.bfloat16), "cannot name the dtype bfloat16"),
        ("w", np.array(["a\0"], object), "ends in a zero"),
        ("w", np.array(["a", b"\xff"], object), "not all UTF-8"),
        ("a\0b", 1, "cannot have this name"),
    ],
)
def test_what_it_cannot_hold_is_refused(tmp_path, name, array, message):
    with pytest.raises(sdgraph.UnsupportedError, match=f"tensor .*{message}"):
        sdgraph.save({"first": 1, name: array}, tmp_path / "a.npz")
    assert list(tmp_path.iterdir()) == []


def npy(array):
    data = io.BytesIO()
    np.save(data, array)
    return data.getvalue()


@pytest.mark.parametrize(
    ("member", "message"),
    [
        (npy(np.array([{}], object)), "pickled"),
        (npy(np.zeros(2, "i4,f4")), "structured"),
        (npy(np.zeros(2, ml_dtypes.bfloat16)), "without their type"),
        (npy(np.zeros(2, "datetime64[s]")), "is not one that"),
        (npy(np.zeros(2))[:-1], "has 15 bytes"),
        (npy(np.zeros(2)).replace(b"(2,)", b"(x,)"), "header is damaged"),
        (
            npy(np.zeros(0, "U1"))
            .replace(b"U1", b"U0")
            .replace(b"(0,), }" + b" " * 12, b"(1000000000000,), }"),
            "limit",
        ),
        (b"notes", "not a .npy array"),
    ],
    ids=lambda case: case if isinstance(case, str) else "",
)
def test_a_bad_member_is_named(tmp_path, member, message):
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("w.npy", member)
    with pytest.raises(sdgraph.Error, match=rf"a\.npz: tensor 'w': .*{message}"):
        sdgraph.open(tmp_path / "a.npz")


@pytest.mark.parametrize("order", "CF")
def test_converting_checks_the_crc(tmp_path, order):
    np.savez(tmp_path / "a.npz", w=np.full((2, 2), 0x41, np.uint8, order))
    (tmp_path / "a.npz").write_bytes((tmp_path / "a.npz").read_bytes().replace(b"AAAA", b"AABA"))
    with pytest.raises(sdgraph.FormatError, match="tensor 'w': its bytes do not match"):
        sdgraph.convert(tmp_path / "a.npz", tmp_path / "a.fb")


def test_a_directory_that_hides_a_member_is_refused(tmp_path):
    np.savez(tmp_path / "a.npz", a=1, b=2)
    data = bytearray((tmp_path / "a.npz").read_bytes())
    # The first entry's comment now covers the second entry.
    data[data.index(b"PK\x01\x02") + 32] = 128
    (tmp_path / "a.npz").write_bytes(data)
    with pytest.raises(sdgraph.FormatError, match="directory"):
        sdgraph.open(tmp_path / "a.npz")
