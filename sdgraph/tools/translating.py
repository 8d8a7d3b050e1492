"""Translating a graph to another dialect, with the same numbers. ONNX's operators are the hub."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from sdgraph.core import limits
from sdgraph.core.content import Content
from sdgraph.core.errors import Error, UnsupportedError, naming
from sdgraph.core.graph import Graph, content_of, graph_from, origin_of
from sdgraph.core.value import Value, element_in
from sdgraph.frameworks.dialect import HUB, FromOnnx, ToOnnx
from sdgraph.frameworks.registry import DIALECTS, dialect_named
from sdgraph.tools.opening import Model, as_graph
from sdgraph.tools.ranks import implied_ranks, unranked, warn_of_unknown_ranks, with_ranks

if TYPE_CHECKING:
    from sdgraph.translation.lowering import Lowering


def translate(
    graph: Model, dialect: str, *, opset: int | None = None, backend: str | None = None
) -> Graph:
    """Return the graph in another dialect's operators.

    Weights stay views, or become lazy transforms of views. `opset` is for ONNX. `backend` is for a
    dialect that has several, such as SMAUG's "reference" and "smv".
    """
    graph = as_graph(graph)
    origin = origin_of(graph)
    with naming(origin.path if origin else "the graph"):
        if origin:
            origin.require_intact()
        content = translated(content_of(graph), dialect, opset, backend)
    return graph if content is content_of(graph) else graph_from(content, origin)


def translated(
    content: Content, dialect: str, opset: int | None = None, backend: str | None = None
) -> Content:
    """Translate a graph's content. It is returned as it is if nothing has to change."""
    require_dialect(dialect)
    require_options(dialect, opset, backend)
    is_other_backend = (
        backend is not None and backend.lower() != content.metadata.get("backend", "").lower()
    )
    is_translated = content.dialect != dialect or is_other_backend
    if is_translated:
        require_rules(content.dialect, dialect)
        source = entry_graph(content)
        content = through_hub(source, dialect, backend)
        warn_of_attachments(dialect, source)
    if opset is not None:
        from sdgraph.frameworks.onnx.opsets import at_opset

        content = at_opset(content, opset)
    if is_translated and dialect == HUB:
        warn_of_unknown_ranks(content)
    return content


def entry_graph(content: Content, outputs: Collection[str] = ()) -> Content:
    """Return the graph that a call of the model runs. For most models, that is the model itself."""
    return dialect_named(content.dialect).entry_graph(content, outputs)


def warn_of_attachments(target: str, source: Content) -> None:
    """Warn that what a model has besides its graph, such as labels, is left out."""
    from sdgraph.storage.omissions import warn_left_out

    warn_left_out(target, "attachments", dialect_named(source.dialect).attachments(source))


def require_dialect(dialect: str) -> None:
    """Raise Error unless a dialect has this name."""
    if not isinstance(dialect, str) or dialect not in DIALECTS:
        raise Error(f"there is no dialect {dialect!r}; there are {', '.join(DIALECTS)}")


def require_options(dialect: str | None, opset: int | None, backend: str | None) -> None:
    """Refuse an option that does not apply to a result in this dialect."""
    result = dialect or "weights alone"
    if opset is not None and dialect != HUB:
        raise Error(f"an opset is for onnx, but the result is {result}; leave out --opset")
    if backend is not None and not dialect_named(dialect).backends:
        takers = " or ".join(name for name, entry in DIALECTS.items() if entry.backends)
        raise Error(f"a backend is for {takers}, but the result is {result}; leave out --backend")
    if opset is not None and type(opset) is not int:
        raise Error(f"there is no opset {opset!r}; give a whole number")
    if backend is not None and not (isinstance(backend, str) and backend):
        raise Error(f"there is no backend {backend!r}; give its name")


def require_rules(source: str | None, target: str) -> None:
    """Refuse a pair of dialects between which nothing translates."""
    _rules_to_onnx(source)
    _rules_from_onnx(target)


def _rules_to_onnx(source: str | None) -> ToOnnx:
    dialect = dialect_named(source)
    if rules := dialect.to_onnx():
        return rules
    if not source:
        raise UnsupportedError("it has no dialect to translate from")
    raise UnsupportedError(dialect.why_no_rules or f"sdgraph cannot translate from {source}")


def _rules_from_onnx(target: str) -> FromOnnx | None:
    """Return the target's rules, or None for the hub, which needs none."""
    rules = DIALECTS[target].from_onnx()
    if rules is None and target != HUB:
        targets = ", ".join(name for name in DIALECTS if name == HUB or DIALECTS[name].from_onnx())
        raise UnsupportedError(f"sdgraph cannot translate to {target}, only to {targets}")
    return rules


def _step_limit(content: Content) -> int:
    """Return the limit on the number of nodes that translating this graph may create."""
    return limits.most_unfolded(len(content.nodes))


def lowering_of(content: Content, dialect: str) -> "Lowering":
    """Prepare the lowering of a graph to the ONNX ops that `dialect` has rules for."""
    from sdgraph.translation import kernel_fixes
    from sdgraph.translation.builder import Builder
    from sdgraph.translation.lowering import Lowering
    from sdgraph.translation.rules import Rules

    source, wanted, compositions = _rules_to_onnx(content.dialect), Rules(), kernel_fixes.rules
    if target := _rules_from_onnx(dialect):
        wanted, compositions = Rules(target.rules | target.compositions), target.compositions
    frontend = source.frontend(content, wanted)
    keeps_encoded = bool(target and target.keeps_encoded)
    builder = Builder(dialect == HUB, _step_limit(content), compositions, keeps_encoded)
    return Lowering(frontend, builder, dialect)


def through_hub(content: Content, dialect: str, backend: str | None = None) -> Content:
    """Translate a graph through ONNX. Its inputs and outputs get a rank wherever one follows."""
    from sdgraph.translation.rules import emit_warnings

    require_rules(content.dialect, dialect)
    content = with_ranks(content, implied_ranks(content))
    result, warnings = lowered(content, dialect, backend)
    if dialect == HUB and unranked(result, result.inputs):
        # The translation may show a rank that the source's own ops do not.
        inputs = set(result.inputs)
        if ranks := {n: rank for n, rank in implied_ranks(result).items() if n in inputs}:
            result, warnings = lowered(with_ranks(content, ranks), dialect, backend)
    if dialect == HUB:
        stated = {
            name: Value(element_in(result.type_of(name)), content.type_of(name).shape)
            for name in unranked(result, result.outputs)
        }
        result = result.changed(declared={**result.declared, **stated}) if stated else result
    emit_warnings(warnings)
    return result


def lowered(
    content: Content, dialect: str, backend: str | None
) -> tuple[Content, dict[str, list[str]]]:
    """Return the translation, and the nodes that each of its warnings is about."""
    from sdgraph.translation.assembly import Assembler, schedule

    rules = _rules_from_onnx(dialect)
    target = rules.target(backend) if rules else None
    lowering = lowering_of(content, dialect)
    outputs, scope = lowering.run(also=target)
    if target:
        result: Content = target.translate(
            lowering.inputs, outputs, scope, lowering.failures, _step_limit(content)
        )
    else:
        steps = schedule(list(outputs.values()), _step_limit(content))
        assembler = Assembler(HUB, "Identity", scope, shares_constants=True)
        result = assembler.content(lowering.inputs, steps, outputs)
        result.opsets = {"": lowering.b.opset_needed, **assembler.opsets}
        result.tensors = {**result.tensors, **lowering.defaults}
    warnings = lowering.b.warnings | (target.warnings if target else {})
    own = {*dialect_named(content.dialect).own_metadata, *DIALECTS[dialect].own_metadata}
    kept = {key: text for key, text in content.metadata.items() if key not in own}
    return result.changed(name=content.name, metadata={**kept, **result.metadata}), warnings
