"""Converting a file: open, extract, infer, translate, save."""

from collections.abc import Callable, Iterable
from pathlib import Path

from sdgraph.core.errors import Error, naming
from sdgraph.core.graph import content_of, graph_from, origin_of
from sdgraph.core.residue import format_of
from sdgraph.tools.detect import output_format
from sdgraph.tools.extracting import extract
from sdgraph.tools.inferring import Shapes, infer, value_named, with_input_types
from sdgraph.tools.opening import PathLike, open, path_text
from sdgraph.tools.saving import save
from sdgraph.tools.translating import translate


def convert(
    src: PathLike,
    dst: PathLike,
    *,
    from_format: str | None = None,
    to_format: str | None = None,
    params: PathLike | None = None,
    ops: str | None = None,
    shapes: Shapes | None = None,
    inputs: Iterable[str] | None = None,
    outputs: Iterable[str] | None = None,
    opset: int | None = None,
    backend: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> list[Path]:
    """Open `src` and save it as `dst`, which may be the same file. Gives the paths written.

    On the way it is cut to `inputs` and `outputs`, given `shapes`, and translated to the dialect `ops`,
    or to the one that the format needs.
    """
    with open(src, format=from_format, params=params) as opened:
        graph, content = opened, content_of(opened)
        if inputs is not None or outputs is not None:
            # The types at a cut follow from the shapes of the whole model's inputs.
            early = {
                n: s
                for n, s in (shapes or {}).items()
                if value_named(content, n, content.inputs) in content.inputs
            }
            with naming(path_text(src)):
                graph = graph_from(with_input_types(content, early, {}), origin_of(opened))
            graph = extract(graph, inputs, outputs)
            shapes = {name: shape for name, shape in (shapes or {}).items() if name not in early}
            shapes |= {
                name: graph.values[name].shape or () for name in early if name in graph.inputs
            }
        chosen = output_format(
            path_text(dst), to_format, ops or graph.dialect, format_of(content.residue)
        )
        if ops and chosen.dialects and ops not in chosen.dialects:
            raise Error(f"{path_text(dst)}: the format {chosen.name} cannot hold {ops} operators")
        dialects = chosen.dialects or (graph.dialect,)
        dialect = ops or (graph.dialect if graph.dialect in (*dialects, None) else dialects[0])
        if shapes:
            graph = infer(graph, shapes)
        if dialect and (dialect != graph.dialect or opset is not None or backend):
            graph = translate(graph, dialect, opset=opset, backend=backend)
        return save(graph, dst, format=chosen.name, progress=progress)
