"""Models and cases for the tests of translation."""

import os
import re
import textwrap
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

import sdgraph
from sdgraph.frameworks.registry import DIALECTS
from support import nnvm_files, tensorflow_files
from support.paths import ROOT


def on_onnxruntime(model, feeds):
    """The outputs by name, of a ModelProto or a path. The model must pass onnx.checker too."""
    onnxruntime = pytest.importorskip("onnxruntime")
    is_path = isinstance(model, Path | str)
    graph = (onnx.load(model, load_external_data=False) if is_path else model).graph
    # The checker wants a rank for every input and output, which not every source has.
    tensors = [
        i.type.tensor_type for i in (*graph.input, *graph.output) if i.type.HasField("tensor_type")
    ]
    if all(tensor.HasField("shape") for tensor in tensors):
        onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model if is_path else model.SerializeToString(), options)
    return dict(
        zip(
            (output.name for output in session.get_outputs()), session.run(None, feeds), strict=True
        )
    )


def error_of(found, expected):
    """The largest difference, against the largest value."""
    assert found.shape == expected.shape
    found, expected = found.astype(float), expected.astype(float)
    return np.abs(found - expected).max(initial=0) / (np.abs(expected).max(initial=0) or 1)


def quietly(work, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return work(*arguments, **options)


def light_model(name, folder):
    """One of ONNX's networks without weights, given seeded ones. Gives its path and its feeds."""
    model = onnx.load(Path(onnx.__path__[0], f"backend/test/data/light/light_{name}.onnx"))
    graph, random = model.graph, np.random.default_rng(0)
    shapes = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    variances = {node.input[4] for node in graph.node if node.op_type == "BatchNormalization"}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shape = shapes[node.input[0]]
        values = random.standard_normal(shape, np.float32) * np.float32(
            (2 / shape[1:].prod()) ** 0.5 if len(shape) > 1 else 0.3
        )
        graph.initializer.append(
            numpy_helper.from_array(
                abs(values) + 0.5 if node.output[0] in variances else values, node.output[0]
            )
        )
        graph.node.remove(node)
    inputs = [info for info in graph.input if info.name not in shapes]
    del graph.input[:]
    graph.input.extend(inputs)
    model.ir_version = 4
    onnx.save(model, folder / f"{name}.onnx")
    return folder / f"{name}.onnx", {
        inputs[0].name: random.standard_normal((1, 3, 224, 224), np.float32)
    }


@cache
def onnx_cases():
    return quietly(collect_testcases, None)


def cases_for(rules, folder):
    """ONNX's own cases of the ops that have rules: each name, graph, feeds and expected outputs.

    The first input is fed. The others are bound as weights, as far as the target needs that.
    """
    for case in onnx_cases():
        nodes, (inputs, outputs) = case.model.graph.node, case.data_sets[0]
        if len(nodes) != 1 or nodes[0].op_type not in rules:
            continue
        arrays = [
            numpy_helper.to_array(a) if isinstance(a, onnx.TensorProto) else a
            for a in (*inputs, *outputs)
        ]
        if not all(isinstance(array, np.ndarray | np.generic) for array in arrays):
            continue
        path = folder / f"{case.name}.onnx"
        path.write_bytes(case.model.SerializeToString())
        graph = sdgraph.open(path)
        given = dict(zip(graph.inputs, map(np.asarray, arrays), strict=False))
        bound = graph.replace(
            inputs=graph.inputs[:1], tensors={name: given[name] for name in graph.inputs[1:]}
        )
        yield case.name, [graph, bound], given, list(map(np.asarray, arrays[len(inputs) :]))


def tally(dialect, folder, run, **options):
    """The cases' names by verdict: lists of the right and the wrong, and the refused by reason.

    `run` gets a graph and its feeds.
    """
    found, target = {"right": [], "refused": {}, "wrong": []}, DIALECTS[dialect].from_onnx()
    for name, graphs, given, expected in cases_for(target.rules | target.compositions, folder):
        name, agreements = name.removeprefix("test_"), []
        for graph in graphs:
            try:
                result = quietly(sdgraph.translate, graph, dialect, **options)
            except sdgraph.UnsupportedError as error:
                reason = reason_of(error)
                continue
            try:
                if options.get("backend") == "smv":
                    expected = _from_halves(graphs[0], given, expected)
                outputs = run(result, {key: given[key] for key in result.inputs})
                pairs = zip((outputs[key] for key in result.outputs), expected, strict=True)
                agreements.append(all(_agrees(*pair, options.get("backend")) for pair in pairs))
            except sdgraph.UnsupportedError as error:
                # `run` may translate the result back.
                reason = f"on the way back: {reason_of(error)}"
            except (sdgraph.Error, RuntimeError) as error:
                agreements.append(False)
                name = f"{name}: {str(error)[:300]}"
        if agreements:
            found["right" if all(agreements) else "wrong"].append(name)
        else:
            found["refused"].setdefault(reason, []).append(name)
    return found


def reason_of(refusal):
    """The first reason that an UnsupportedError gives, without its file, node or advice."""
    reason = refusal.details[0].split("  ")[-1].strip() if refusal.details else str(refusal)
    return re.sub(r"^/\S+: |; give --shape.*", "", reason)


def require_named_refusals(refused, name):
    """Fail unless `refused`, which is {reason: cases}, is what tests/data/refusals/NAME.txt lists.

    There a reason is a line, and its cases are indented below it. With SDGRAPH_RECORD=1 the file is
    written instead, and its diff is to be reviewed.
    """
    path = ROOT / f"tests/data/refusals/{name}.txt"
    if os.environ.get("SDGRAPH_RECORD"):
        wrapper = textwrap.TextWrapper(100, "    ", "    ", break_on_hyphens=False)
        blocks = (
            f"{why}\n{wrapper.fill(' '.join(sorted(refused[why])))}\n" for why in sorted(refused)
        )
        path.write_text("".join(blocks))
    blocks = re.findall(r"^(\S.*)\n((?: .*\n)+)", path.read_text(), re.MULTILINE)
    listed = {(case, why) for why, cases in blocks for case in cases.split()}
    found = {(case, why) for why, cases in refused.items() for case in cases}
    changes = [f"newly refused: {case}: {why}" for case, why in sorted(found - listed)]
    changes += [f"no longer refused: {case}: {why}" for case, why in sorted(listed - found)]
    assert not changes, "\n".join(changes)


def _from_halves(graph, given, expected):
    """Where float16 is too coarse for a case's inputs, what onnxruntime makes of the rounded ones."""
    floats = {name: array for name, array in given.items() if array.dtype == np.float32}
    rounded = {name: array.astype(np.float16).astype(np.float32) for name, array in floats.items()}
    if all(np.allclose(rounded[name], floats[name], 0, 0.5, True) for name in floats):
        return expected
    return list(sdgraph.run(graph, given | rounded).values())


def _agrees(found, expected, backend):
    if backend == "smv":
        return found.shape == expected.shape and error_of(found, expected) < 1e-2
    tolerance = 2e-3 if expected.dtype == np.float16 else 1e-5
    same_type = (found.shape, found.dtype) == (expected.shape, expected.dtype)
    return same_type and np.allclose(
        found.astype(float), expected.astype(float), 100 * tolerance, tolerance, equal_nan=True
    )


def tensorflow_verdict(case, folder, is_strict=True):
    """ "right", or "refused: ..." or "wrong: ...". If it `is_strict`, frozen variables are fed."""
    feeds, expected = tensorflow_files.feeds_and_results(case["io.npz"])
    source, target = (folder / f"{case['case']}{is_strict}.{ending}" for ending in ("pb", "onnx"))
    source.write_bytes(case["model.pb"])
    if is_strict:
        data, fed = tensorflow_files.with_variables_fed(case["model.pb"])
        feeds |= {name: sdgraph.open(source).tensors[name].copy() for name in fed}
        source.write_bytes(data)
    try:
        quietly(sdgraph.convert, source, target, outputs=list(expected))
    except sdgraph.UnsupportedError as refusal:
        return f"refused: {reason_of(refusal)}"
    try:
        found = on_onnxruntime(target, {name: feeds[name] for name in sdgraph.open(target).inputs})
    except Exception as error:
        return f"wrong: {error}"
    for name, array in expected.items():
        is_typed = array.dtype.kind in "SU" or found[name].dtype == array.dtype
        if not (is_typed and tensorflow_files.is_close(found[name], array)):
            return f"wrong: {name} is {found[name]!r}, not {array!r}"
    return "right"


def nnvm_results(folder, target, has_shapes=True):
    """Pairs of what a case's folder gives as ONNX, and what it expects."""
    source = nnvm_files.case_files(folder)[0]
    feeds, expected = tensorflow_files.feeds_and_results((folder / "io.npz").read_bytes())
    shapes = {name: array.shape for name, array in feeds.items()} if has_shapes else None
    sdgraph.convert(source, target, shapes=shapes)
    graph = sdgraph.open(target)
    assert set(graph.inputs) == set(feeds)
    if has_shapes:
        onnx.checker.check_model(target, full_check=True)
    # A file need not state an input's dtype, which is then float32.
    found = on_onnxruntime(target, {n: a.astype(graph.values[n].dtype) for n, a in feeds.items()})
    return [(found[name], expected[str(place)]) for place, name in enumerate(graph.outputs)]
