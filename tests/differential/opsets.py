"""Moving an ONNX model to another opset, judged by onnxruntime before and after."""

import re
from dataclasses import replace

import onnx

import sdgraph
from differential import onnx_nesting
from differential.onnx_models import drawn_model, drawn_opset, newest_opset
from differential.onnx_runs import results_of
from differential.verdicts import Invalid, Wrong, require_equal
from sdgraph.frameworks.onnx.opsets import calls, down, up
from sdgraph.frameworks.samediff import from_onnx

# The first that onnxruntime runs.
_OLDEST = 7
_NOT_DRAWN = {
    "they are random": """Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform
        RandomUniformLike""",
    "they give no tensors": "Optional SplitToSequence",
    "onnxruntime has no kernel for them on both sides of a change": """DeformConv GlobalLpPool
        MaxRoiPool""",
}
# A model that sdgraph wrote itself, by way of SameDiff.
_TRANSLATED = "translated"


def _changes():
    """For each op, the opsets at which it appears or changes."""
    found = {}
    for schema in onnx.defs.get_all_schemas_with_history():
        if not schema.domain and schema.since_version <= newest_opset():
            found.setdefault(schema.name, set()).add(max(schema.since_version, _OLDEST))
    return {op: sorted(opsets) for op, opsets in found.items()}


_CHANGES = _changes()
_OPS = sorted(
    {
        *(op for op, _ in (*up.STEPS, *down.STEPS)),
        *calls.UNFOLDED,
        *(op for op, opsets in _CHANGES.items() if len(opsets) > 1),
    }
    - {*" ".join(_NOT_DRAWN.values()).split(), *onnx_nesting.WRAPPERS}
)
RULES = [*_OPS, *onnx_nesting.WRAPPERS, _TRANSLATED]


def attempt(rule, draw, folder):
    if rule == _TRANSLATED:
        drawn, target = _translated(draw, folder), draw.choice([11, 11, 12, 13, 15, 17, 21])
    else:
        op = draw.choice(_OPS) if rule in onnx_nesting.WRAPPERS else rule
        drawn = drawn_model(op, draw, opset=drawn_opset(op, draw, _OLDEST))
        if rule != op or draw.chance(0.15):
            wrapper = rule if rule != op else draw.choice(onnx_nesting.WRAPPERS)
            drawn = onnx_nesting.WRAPPERS[wrapper](drawn, draw)
        target = _target(op, drawn.model.opset_import[0].version, draw)
    expected = drawn.expected()
    onnx.save(drawn.model, folder / "source.onnx")
    moved = _moved(folder / "source.onnx", target)
    if moved.opsets[""] != target:
        raise Wrong(f"its opset is {moved.opsets['']}, not {target}")
    sdgraph.save(moved, folder / "moved.onnx")
    model = onnx.load(folder / "moved.onnx")
    try:
        found = list(results_of(model, drawn.feeds).values())
    except Wrong as error:
        _require_kernels(drawn.model, model, str(error))
        raise Wrong(f"at opset {target}, {error}") from None
    require_equal(found, expected, drawn.scale, others=drawn.others)


def _target(op, source, draw):
    """Mostly just across one of the op's changes."""
    near = [since - (since <= source) for since in _CHANGES[op]]
    anywhere = [opset for opset in range(_OLDEST, newest_opset() + 1) if opset != source]
    likely = [opset for opset in near if opset in anywhere]
    return draw.choice(likely if likely and draw.chance(0.6) else anywhere)


def _require_kernels(source, moved, failure):
    """onnxruntime lacks some ops and dtypes at some opsets. That excuses no op that we chose."""
    before, after = ({node.op_type for node in onnx_nesting.all_nodes(m)} for m in (source, moved))
    lacking = re.search(r"NOT_IMPLEMENTED.*? for (\w+)\(", failure)
    if lacking and lacking[1] not in after - before:
        raise Invalid(failure)


def _moved(path, target):
    try:
        return sdgraph.translate(sdgraph.open(path), "onnx", opset=target)
    except sdgraph.UnsupportedError as error:
        # Only a dtype is left for the check of the result to find.
        if re.search(
            r"cannot bring it to opset \d+: (?!.*(unsupported|inconsistent) type)", str(error)
        ):
            raise Wrong(f"a step wrote an invalid node: {error}") from None
        raise


def _translated(draw, folder):
    op = draw.choice(sorted(from_onnx.rules | from_onnx.compositions))
    drawn = drawn_model(op, draw, dtypes=["float32", "int64", "int32", "bool"])
    drawn.expected()
    onnx.save(drawn.model, folder / "drawn.onnx")
    try:
        graph = sdgraph.translate(sdgraph.open(folder / "drawn.onnx"), "samediff")
        sdgraph.save(sdgraph.translate(graph, "onnx"), folder / "translated.onnx")
    except sdgraph.UnsupportedError as error:
        raise Invalid(str(error)) from None
    return replace(drawn, model=onnx.load(folder / "translated.onnx"))
