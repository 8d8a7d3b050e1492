"""Pictures of a graph, for Netron and for Graphviz."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sdgraph.frameworks.format import Format

if TYPE_CHECKING:
    from sdgraph.core.content import Content
    from sdgraph.storage.output import Output


class Dot(Format):
    """A picture for Graphviz. It is written, and never read."""

    name = "dot"
    endings = (".dot", ".gv")
    examples = (("X.dot", "a picture, for Graphviz"),)
    dialects = None
    holds_quantization = holds_blocks = True

    def write(self, content: Content, output: Output) -> None:
        from sdgraph.tools.drawing.writer import write

        write(content, output)
