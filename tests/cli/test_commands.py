import json
import os
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from support.graphs import chain, varied_graph
from support.paths import TINY

import sdgraph
from sdgraph.frameworks.registry import FORMATS
from sdgraph_cli.choices import FORMAT
from sdgraph_cli.main import commands


@pytest.fixture
def varied(tmp_path):
    return sdgraph.save(varied_graph(), tmp_path / "varied.fb")[0]


def test_convert_there_and_back(cli, tmp_path):
    assert cli("convert", TINY, tmp_path / "m.fb").stdout.startswith(f"wrote {tmp_path / 'm.fb'}")
    written = json.loads(
        cli("convert", tmp_path / "m.fb", tmp_path / "b_topo.pbtxt", "--json").stdout
    )
    assert written["files"][0] == {
        "path": str(tmp_path / "b_topo.pbtxt"),
        "bytes": TINY.stat().st_size,
    }
    assert written["files"][1]["path"] == str(tmp_path / "b_params.pb")


def test_formats_by_flag(cli, tmp_path):
    assert "choose with --to" in cli("convert", TINY, tmp_path / "model").stderr
    assert cli("convert", TINY, tmp_path / "model", "--to", "fb", "--from", "smaug").exit_code == 0
    assert (
        "in the format fb, not smaug" in cli("info", tmp_path / "model", "--from", "smaug").stderr
    )
    assert list(FORMAT.choices) == list(FORMATS)


def test_info(cli, varied):
    summary = json.loads(cli("info", varied, "--json").stdout)
    assert summary["inputs"] == [{"name": "x", "dtype": "float32", "shape": ["batch", None, 2]}]
    assert (summary["format"], summary["dialect"], summary["nodes"], summary["tensors"]) == (
        "fb",
        "onnx",
        4,
        7,
    )
    assert summary["tensor_bytes"] == 24 + 8 + 2 + 2 * 8
    text = cli("info", TINY).stdout
    assert "weights  3 tensors, 740 parameters, 2.9 KiB" in text
    assert "  image/input0  float32  1x1x8x8" in text


def test_tensors(cli, varied):
    assert json.loads(cli("tensors", varied, "loop*", "--json").stdout) == [
        {"name": "loop/body/bias", "dtype": "float32", "shape": [2], "bytes": 8}
    ]
    assert cli("tensors", varied, "scal").stdout == "scalar  float64  scalar  8 B\n"
    assert "no tensor matches 'zzz'" in cli("tensors", varied, "zzz").stderr


def test_nodes(cli, varied):
    listed = json.loads(cli("nodes", varied, "--json").stdout)
    assert [node["name"] for node in listed] == [
        "merge",
        "loop",
        "",
        "",
        "loop/body/inner",
        "twice/inner",
    ]
    assert listed[1]["attrs"]["table"] == {"dtype": "int16", "shape": [4], "values": [0, 1, 2, 3]}
    assert cli("nodes", varied, "Merge").stdout == "merge  Merge  x, next -> merged\n"
    assert "body=<graph of 1 node>" in cli("nodes", varied).stdout


def test_json_is_strict(cli, tmp_path):
    node = sdgraph.Node("n", "Op", attrs={"a": float("nan"), "b": np.float32([np.inf])})
    sdgraph.save(sdgraph.Graph([node]), tmp_path / "g.fb")
    attrs = json.loads(cli("nodes", tmp_path / "g.fb", "--json").stdout)[0]["attrs"]
    assert (attrs["a"], attrs["b"]["values"]) == ("NaN", ["Infinity"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [('// net\n{"nodes": []}', "starts with '// net"), ('{"n_layer": 12}', "neither an NNVM")],
)
def test_json_that_is_no_model_is_told_why(tmp_path, text, cause):
    (tmp_path / "m.JSON").write_text(text)
    with pytest.raises(sdgraph.FormatError, match=cause):
        sdgraph.open(tmp_path / "m.JSON")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(200)), "not in a format that sdgraph reads"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (TINY.read_text().encode("utf-16"), "UTF-16"),
        (TINY.read_bytes()[:333], "line "),
        (None, "No such file"),
    ],
    ids=["empty", "picture", "pointer", "utf-16", "truncated", "missing"],
)
def test_bad_input_is_one_message_and_no_output(cli, tmp_path, content, cause):
    path = tmp_path / "bad_topo.pbtxt"
    if content is not None:
        path.write_bytes(content)
    for words in (
        ["convert", path, tmp_path / "out.fb"],
        ["info", path],
        ["nodes", path],
        ["tensors", path],
    ):
        result = cli(*words)
        assert (result.exit_code, result.stdout) == (1, "")
        assert result.stderr.startswith(f"error: {path}: ")
        assert cause in result.stderr
        assert result.stderr.count("\n") == 1
    assert {file.name for file in tmp_path.iterdir()} <= {path.name}


def test_every_truncation_of_our_own_file_is_refused_on_opening(varied):
    data = varied.read_bytes()
    for size in (*range(60), len(data) // 2, len(data) - 1):
        varied.write_bytes(data[:size])
        with pytest.raises(sdgraph.FormatError):
            sdgraph.open(varied)


def test_wrong_usage_exits_2(cli):
    assert cli("convert", TINY).exit_code == 2
    assert cli("info", TINY, "--from", "keras").exit_code == 2


@pytest.mark.parametrize("name", commands.commands)
def test_help(cli, name):
    assert name in cli("--help").stdout
    assert "--json" in cli(name, "--help").stdout


def test_a_closed_pipe_ends_quietly(tmp_path):
    sdgraph.save(chain(20_000), tmp_path / "g.fb")
    command = [sys.executable, "-m", "sdgraph_cli", "nodes", tmp_path / "g.fb"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"n0 ")
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def with_closed_pipe(stream, *words):
    """The exit status of the command, if nobody reads that stream."""
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, stream: pipe}
        done = subprocess.run([sys.executable, "-m", "sdgraph_cli", *words], **streams)
    assert not done.stderr
    return done.returncode


@pytest.mark.parametrize("count", [1, 2000])
def test_a_verdict_that_nobody_reads_is_not_success(tmp_path, count):
    nodes = [sdgraph.Node(f"n{n}", "Op", [f"missing{n}"]) for n in range(count)]
    (faulty,) = sdgraph.save(sdgraph.Graph(nodes), tmp_path / "faulty.fb")
    (empty,) = sdgraph.save({}, tmp_path / "empty.fb")
    assert with_closed_pipe("stdout", "diff", empty, faulty) == 1
    assert with_closed_pipe("stdout", "check", faulty) == 1


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_verdict_that_cannot_be_written_is_an_error():
    command = [sys.executable, "-m", "sdgraph_cli", "diff", TINY, TINY]
    with open("/dev/full", "w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (1, "error: the output: No space left on device\n")


def test_a_warning_that_nobody_reads_does_not_end_a_conversion(tmp_path):
    (path,) = sdgraph.save(sdgraph.Graph(metadata={"left": "out"}), tmp_path / "m.fb")
    assert with_closed_pipe("stderr", "convert", path, tmp_path / "m.npz") == 0
    assert (tmp_path / "m.npz").exists()
    assert with_closed_pipe("stderr", "convert", tmp_path / "missing", tmp_path / "m.npz") == 1


def test_stats(cli, tmp_path):
    weights = {
        "a": np.float16([0, -2, 5, np.nan, np.inf, -np.inf]),
        "b": np.array(["text"]),
        "c": np.zeros(0),
    }
    weights |= {
        "d": np.full(1 << 19, 1e308),
        "e": np.uint64([2**64 - 1, 1]),
        "f": np.array([0, 1j]),
    }
    (path,) = sdgraph.save(weights, tmp_path / "m.fb")
    found = json.loads(cli("tensors", path, "--stats", "--json").stdout)
    assert [[t[key] for key in ("min", "max", "mean", "zeros", "nan", "inf")] for t in found] == [
        [-2, 5, 1, 1, 1, 2],
        [None] * 6,
        [None, None, None, 0, 0, 0],
        [1e308, 1e308, pytest.approx(1e308), 0, 0, 0],
        [1, 2**64 - 1, 2.0**63, 0, 0, 0],
        [None, None, None, 1, 0, 0],
    ]
    assert cli("tensors", path, "a", "--stats").stdout.split()[-6:] == [
        "min=-2",
        "max=5",
        "mean=1",
        "zeros=1",
        "nan=1",
        "inf=2",
    ]


def test_mistyped_names_get_a_hint(cli, tmp_path):
    assert "did you mean 'info'?" in cli("inof").stderr
    assert "did you mean 'filters/input0'?" in cli("tensors", TINY, "filtres/input0").stderr
    assert (
        "did you mean 'dense'?"
        in cli("convert", TINY, tmp_path / "m.fb", "--output", "dnse").stderr
    )
    with pytest.raises(KeyError, match="did you mean 'filters/input0'"):
        sdgraph.open(TINY).tensors["filtres/input0"]


@pytest.mark.parametrize(
    ("words", "offers"),
    [("di", ["plain,diff"]), ("convert a b --ops sm", ["plain,smaug"]), ("info m", ["file,m"])],
)
def test_completion(words, offers):
    asked = {
        "_SDGRAPH_COMPLETE": "bash_complete",
        "COMP_WORDS": f"sdgraph {words}",
        "COMP_CWORD": str(len(words.split())),
    }
    result = CliRunner().invoke(commands, prog_name="sdgraph", env=asked)
    assert result.stdout.split() == offers
