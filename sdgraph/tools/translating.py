"""Saying a graph in another dialect, with the same numbers. ONNX's operators are the hub."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from sdgraph.core import limits
from sdgraph.core.content import Content
from sdgraph.core.errors import Error, UnsupportedError, naming
from sdgraph.core.graph import Graph, content_of, graph_from, origin_of, require_graph
from sdgraph.core.value import Value, element_in
from sdgraph.frameworks.registry import DIALECTS, dialect_named, module_of
from sdgraph.tools.ranks import implied_ranks, unranked, warn_of_unknown_ranks, with_ranks

if TYPE_CHECKING:
    from sdgraph.translation.lowering import Lowering

HUB = "onnx"


def translate(
    graph: Graph, dialect: str, *, opset: int | None = None, backend: str | None = None
) -> Graph:
    """The graph in another dialect's operators. Weights stay views, or become lazy transforms of them.

    `opset` is for ONNX. `backend`, "reference" or "smv", is for SMAUG.
    """
    origin = origin_of(require_graph(graph))
    with naming(origin.path if origin else "the graph"):
        if origin:
            origin.require_sound()
        content = translated(content_of(graph), dialect, opset, backend)
    return graph if content is content_of(graph) else graph_from(content, origin)


def has_rules(dialect: str | None, direction: str) -> bool:
    package = dialect_named(dialect).package
    return bool(
        package and dialect != "tvm" and find_spec(f"sdgraph.frameworks.{package}.{direction}")
    )


def translated(
    content: Content, dialect: str, opset: int | None = None, backend: str | None = None
) -> Content:
    require_dialect(dialect)
    require_options(dialect, opset, backend)
    is_other_backend = (
        backend is not None and backend.lower() != content.metadata.get("backend", "").lower()
    )
    is_translated = content.dialect != dialect or is_other_backend
    if is_translated:
        content = through_hub(content, dialect, backend)
    if opset is not None:
        content = module_of(HUB, "opsets").at_opset(content, opset)
    if is_translated and dialect == HUB:
        warn_of_unknown_ranks(content)
    return content


def require_dialect(dialect: str) -> None:
    if not isinstance(dialect, str) or dialect not in DIALECTS:
        raise Error(f"there is no dialect {dialect!r}; there are {', '.join(DIALECTS)}")


def require_options(dialect: str | None, opset: int | None, backend: str | None) -> None:
    """Refuses an option that a result in this dialect has no use for."""
    result = dialect or "weights alone"
    if opset is not None and dialect != HUB:
        raise Error(f"an opset is for onnx, but the result is {result}; leave out --opset")
    if backend is not None and dialect != "smaug":
        raise Error(f"a backend is for smaug, but the result is {result}; leave out --backend")
    if opset is not None and type(opset) is not int:
        raise Error(f"there is no opset {opset!r}; give a whole number")
    if backend is not None and not (isinstance(backend, str) and backend):
        raise Error(f"there is no backend {backend!r}; give its name")


def require_rules(source: str | None, target: str) -> None:
    if source == "tvm":
        raise UnsupportedError(
            "is a compiled TVM graph: its arithmetic lies in a separate library, so it cannot be "
            "translated"
        )
    if not has_rules(source, "to_onnx"):
        raise UnsupportedError(
            f"sdgraph cannot translate from {source}"
            if source
            else "it has no dialect to translate from"
        )
    if target != HUB and not has_rules(target, "from_onnx"):
        targets = ", ".join(
            name for name in DIALECTS if name == HUB or has_rules(name, "from_onnx")
        )
        raise UnsupportedError(f"sdgraph cannot translate to {target}, only to {targets}")


def _most_steps(content: Content) -> int:
    return max(limits.MIN_UNFOLDED_NODES, limits.MAX_UNFOLDING_RATIO * len(content.nodes))


def lowering_of(content: Content, dialect: str) -> "Lowering":
    from sdgraph.translation import kernel_fixes
    from sdgraph.translation.builder import Builder
    from sdgraph.translation.lowering import Lowering
    from sdgraph.translation.rules import Rules

    wanted, compositions = Rules(), kernel_fixes.rules
    if dialect != HUB:
        target = module_of(dialect, "from_onnx")
        wanted, compositions = target.rules | target.compositions, target.compositions
    frontend = module_of(content.dialect, "to_onnx").frontend(content, wanted)
    return Lowering(frontend, Builder(dialect == HUB, _most_steps(content), compositions), dialect)


def through_hub(content: Content, dialect: str, backend: str | None = None) -> Content:
    """Translates a graph. Its inputs and outputs get a rank wherever one follows."""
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
    """The translation, and the nodes that each of its warnings is about."""
    from sdgraph.translation.assembly import Assembler, schedule

    target = None if dialect == HUB else module_of(dialect, "from_onnx").target(backend)
    lowering = lowering_of(content, dialect)
    outputs, scope = lowering.run(also=target)
    if target:
        result: Content = target.translate(
            lowering.inputs, outputs, scope, lowering.failures, _most_steps(content)
        )
    else:
        steps = schedule(list(outputs.values()), _most_steps(content))
        result = Assembler(HUB, "Identity", scope).content(lowering.inputs, steps, outputs)
        result.opsets = {"": lowering.b.opset_needed}
    warnings = lowering.b.warnings | (target.warnings if target else {})
    own = ("backend", "mem_policy") if "smaug" in (content.dialect, dialect) else ()
    kept = {key: text for key, text in content.metadata.items() if key not in own}
    return result.changed(name=content.name, metadata={**kept, **result.metadata}), warnings
