"""Damaging files, and putting them through all that sdgraph does."""

import re
import shutil
import struct
import warnings
from contextlib import suppress

import numpy as np
import xxhash

import sdgraph
from sdgraph.encodings.sorted_table import read_table, table_bytes
from sdgraph.storage.byte_source import Buffer
from support.compare import plain

_NUMBERS = [
    0,
    1,
    2,
    4,
    0x7F,
    0x80,
    0xFF,
    0xFFFF,
    0x7FFFFFFF,
    0x80000000,
    (1 << 32) - 4,
    1 << 40,
    -1,
]
_WORDS = [
    b"-1",
    b"0",
    b"1e999",
    b"99999999999999999999",
    b"null",
    b'""',
    b"[]",
    b"{}",
    b'"\\ud800"',
    b"true",
]


def mutated(data, random):
    data = bytearray(data)
    if random.random() < 0.1:
        return bytes(data[: random.randrange(len(data))])
    for _ in range(random.choice([1, 1, 1, 2, 3, 8])):
        at, other = (random.randrange(len(data) or 1) for _ in range(2))
        size, way = random.choice([1, 2, 4, 4, 8]), random.randrange(9)
        tokens = list(re.finditer(rb'"[^"]*"|\d+', data)) if way == 8 else []
        if tokens:
            old = random.choice(tokens)
            data[old.start() : old.end()] = random.choice([*_WORDS, random.choice(tokens)[0]])
        elif way < 2:
            data[at : at + 1] = bytes(b ^ 1 << random.randrange(8) for b in data[at : at + 1])
        elif way == 2:
            data[at : at + 1] = random.randbytes(1)
        elif way < 6:
            at -= at % size
            old = int.from_bytes(data[at : at + size], "little")
            new = (
                random.choice(_NUMBERS)
                if way == 3
                else old + random.choice([-8, -4, -1, 1, 4, 8, 24])
            )
            data[at : at + size] = (new % (1 << 8 * size)).to_bytes(size, "little")
        elif way == 6:
            data[at : at + size] = data[other : other + size]
        else:
            data[at : at + random.choice([0, size])] = data[other : other + random.choice([0, 30])]
    return bytes(data)


def resealed(data):
    """A .fb file with the checksum that its structure now has, as an attacker would send it."""
    if data[4:8] != b"SDGR" or len(data) < 48:
        return data
    annex, _, structure = struct.unpack_from("<3Q", data, 16)
    checksum = xxhash.xxh3_64_intdigest(data[:40] + data[48:structure] + data[annex:])
    return data[:40] + struct.pack("<Q", checksum) + data[48:]


def _with_mutated_entry(index, random):
    """A checkpoint's index with one entry damaged, and with checksums that fit."""
    table = read_table(Buffer(index))
    key = random.choice(list(table))
    return table_bytes((table | {key: mutated(table[key], random)}).items())


def damaged(specimens, random):
    files = dict(original := random.choice(specimens))
    name = random.choice([next(iter(files)), *files])
    files[name] = mutated(files[name], random)
    if random.random() < 0.7:
        files[name] = resealed(files[name])
    if name.endswith(".index") and random.random() < 0.8:
        files[name] = _with_mutated_entry(original[name], random)
    return files


def laid_out(files, folder):
    """The model's path, in a folder that holds nothing else."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name, data in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(data)
    return folder / next(iter(files))


def exercise(path):
    """Open, walk, check and convert. Only sdgraph.Error may stop any of them. Gives check's errors."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        problems, seen = sdgraph.check(path), None
        try:
            graph = sdgraph.open(path)
            seen = plain(graph)
            graph.op_counts()
        except sdgraph.FormatError:
            assert problems, "check passed a file that cannot be read"
        except sdgraph.Error:
            pass
        with suppress(sdgraph.Error):
            graph = sdgraph.open(path)
            sdgraph.peak_memory(graph)
            for node in graph.nodes[:2]:
                graph.node(node.name)
        with suppress(sdgraph.Error):
            sdgraph.infer(sdgraph.open(path))
        for name in (
            "out.fb",
            "out.onnx",
            "out_topo.pb",
            "out.npz",
            "out.pb",
            "out.json",
            "out.dot",
            "out.tflite",
            "out.index",
            "out.pt",
            "out.gguf",
            f"out {path.name}",
        ):
            with suppress(sdgraph.Error):
                sdgraph.convert(path, path.with_name(name))
        for dialect in ("samediff", "smaug"):
            with suppress(sdgraph.Error):
                sdgraph.convert(path, path.with_name(f"{dialect}.fb"), ops=dialect)
        with suppress(sdgraph.Error):
            sdgraph.convert(path, path.with_name("folder"), to_format="savedmodel")
        with suppress(sdgraph.Error):
            graph = sdgraph.open(path)
            for name in list(graph.tensors)[:3]:
                sdgraph.tensor_stats(graph, name)
            differences = sdgraph.diff(graph, path.with_name("out.fb"))
            assert problems or not differences, "diff tells a graph from its .fb"
        assert not list(path.parent.glob(".*")), "a temporary file was left"
        if path.with_name("out.fb").exists() and not problems and seen:
            assert plain(sdgraph.open(path.with_name("out.fb"))) == seen, (
                "storing changed the graph"
            )
    return problems


_ODD_NUMBERS = [0, 1, -1, 2, 3, -7, 40, 1 << 20, (1 << 31) - 1, -(1 << 31)]


def _odd(value, random):
    """Something like the value, or something else altogether."""
    if random.random() < 0.15:
        return random.choice([None, (), "", "NCHW", "float16", "variant", 0.5, True, {"func": "f"}])
    if isinstance(value, tuple) and value:
        place = random.randrange(len(value))
        return (
            *value[:place],
            *[_odd(value[place], random)] * random.choice([1, 1, 1, 0, 2]),
            *value[place + 1 :],
        )
    if isinstance(value, str):
        return re.sub(r"-?\d+", lambda m: str(random.choice([m[0], *_ODD_NUMBERS])), value)
    return not value if isinstance(value, bool) else random.choice(_ODD_NUMBERS)


def miswired(graph, ops, random):
    """A graph that any file could hold, with a wrong op, edge, attribute or small constant."""
    nodes, tensors = list(graph.nodes), dict(graph.tensors)
    values = [name for node in nodes for name in node.outputs]
    small = [name for name, a in tensors.items() if a.dtype.kind == "i" and 0 < a.size < 9]
    for _ in range(random.choice([1, 1, 2, 4])):
        row, way = random.randrange(len(nodes)), random.randrange(4)
        node = nodes[row]
        if way == 0 and node.inputs:
            nodes[row] = node.replace(op=random.choice(ops))
        elif way == 1 and values:
            inputs, place = list(node.inputs), random.randrange(len(node.inputs) + 1)
            inputs[place : place + 1] = [random.choice(values)] * random.choice([1, 1, 0])
            nodes[row] = node.replace(inputs=inputs)
        elif way == 2 and small:
            name = random.choice(small)
            tensors[name] = array = tensors[name].copy()
            array.flat[random.randrange(array.size)] = np.int64(random.choice(_ODD_NUMBERS)).astype(
                array.dtype
            )
        elif node.attrs:
            name = random.choice(list(node.attrs))
            nodes[row] = node.replace(attrs={**node.attrs, name: _odd(node.attrs[name], random)})
    return graph.replace(nodes=nodes, tensors=tensors)


def exercise_meaning(graph, folder):
    """Whatever reads a graph's meaning may raise only sdgraph.Error. Gives the ONNX file, if any."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        sdgraph.check(graph)
        for name, ops in (
            ("m.dot", None),
            ("m.fb", "samediff"),
            ("m.fb", "smaug"),
            ("m.onnx", None),
        ):
            (folder / name).unlink(missing_ok=True)
            with suppress(sdgraph.Error):
                sdgraph.save(sdgraph.translate(graph, ops) if ops else graph, folder / name)
    return next(folder.glob("m.onnx"), None)
