"""Saying a graph in another dialect, with the same numbers. ONNX's operators are the hub."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from sdgraph.core import limits
from sdgraph.core.content import Content
from sdgraph.core.errors import Error, UnsupportedError, naming
from sdgraph.core.graph import Graph, content_of, graph_from, origin_of, require_graph
from sdgraph.frameworks.table import DIALECTS, dialect_named, module_of

if TYPE_CHECKING:
    from sdgraph.ops.lowering import Lowering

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
    if not isinstance(dialect, str) or dialect not in DIALECTS:
        raise Error(f"there is no dialect {dialect!r}; there are {', '.join(DIALECTS)}")
    if (opset is not None and dialect != HUB) or (backend is not None and dialect != "smaug"):
        raise Error(f"an opset is for onnx, and a backend for smaug, but the result is {dialect}")
    is_other_backend = (
        backend and str(backend).lower() != content.metadata.get("backend", "").lower()
    )
    if content.dialect != dialect or is_other_backend:
        require_rules(content.dialect, dialect)
        content = _through_hub(content, dialect, backend)
    return content if opset is None else module_of(HUB, "opsets").at_opset(content, opset)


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
    from sdgraph.ops.builder import Builder
    from sdgraph.ops.lowering import Lowering
    from sdgraph.ops.rules import Rules

    wanted, compositions = Rules(), Rules()
    if dialect != HUB:
        target = module_of(dialect, "from_onnx")
        wanted, compositions = target.rules, target.compositions
    frontend = module_of(content.dialect, "to_onnx").frontend(content, wanted | compositions)
    return Lowering(frontend, Builder(dialect == HUB, _most_steps(content), compositions), dialect)


def _through_hub(content: Content, dialect: str, backend: str | None) -> Content:
    from sdgraph.ops.assembly import Assembler, schedule
    from sdgraph.ops.rules import tell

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
    tell(lowering.b.warnings | (target.warnings if target else {}))
    own = ("backend", "mem_policy") if "smaug" in (content.dialect, dialect) else ()
    kept = {key: text for key, text in content.metadata.items() if key not in own}
    return result.changed(name=content.name, metadata={**kept, **result.metadata})
