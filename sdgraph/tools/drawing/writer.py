"""Writing a picture for Graphviz."""

from collections.abc import Iterator

from sdgraph.core.content import Content
from sdgraph.storage.output import Output
from sdgraph.tools.drawing.picture import Picture

_COLOURS = {
    "Layer": "#cfdcf2",
    "Pool": "#d3e8d3",
    "Normalization": "#d3e8e0",
    "Activation": "#f2d5d1",
    "Shape": "#eadfd9",
    "Tensor": "#eadfd9",
}
# Graphviz takes backslashes and HTML entities in a label for markup.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
_LONGEST_LINE = 120


def write(content: Content, output: Output) -> None:
    """Write the graph in Graphviz's DOT language."""
    output.model.write("".join(f"{line}\n" for line in _lines(Picture(content))).encode())


def _label(*lines: str) -> str:
    """Quote lines as one label. Long lines are shortened, and empty ones are left out."""
    short = (
        line if len(line) <= _LONGEST_LINE else line[:_LONGEST_LINE] + "..."
        for line in lines
        if line
    )
    texts = ("".join(c if c.isprintable() else repr(c)[1:-1] for c in line) for line in short)
    return '"' + '\\n" + "'.join(text.translate(_ESCAPES) for text in texts) + '"'


def _lines(picture: Picture) -> Iterator[str]:
    """Yield the lines of the file. The model's names appear only in labels, never as identifiers."""
    yield "digraph {"
    yield '  node [shape=box, style="rounded,filled", fillcolor="#eeeeee"];'
    yield "  node [fontname=Helvetica, fontsize=10];"
    yield "  edge [fontname=Helvetica, fontsize=9];"
    producers = {
        edge.number: f"n{n}" for n, box in enumerate(picture.boxes) for edge in box.outputs
    }
    for edge in picture.inputs:
        producers[edge.number] = f"i{edge.number}"
        yield f"  i{edge.number} [shape=ellipse, label={_label(edge.name)}];"
    reads = [(f"o{n}", edge) for n, edge in enumerate(picture.outputs)]
    for place, edge in reads:
        yield f"  {place} [shape=ellipse, label={_label(edge.name)}];"
    for number, box in enumerate(picture.boxes):
        weights = [f"{label}: {e.type}" for label, e in box.inputs if e.is_weight]
        label = _label(box.op, box.name, *weights, *(f"{k}={v}" for k, v in box.attrs.items()))
        colour = f', fillcolor="{_COLOURS[box.family]}"' if box.family in _COLOURS else ""
        yield f"  n{number} [label={label}{colour}];"
        reads += [(f"n{number}", edge) for _, edge in box.inputs]
    for reader, edge in reads:
        if edge.number in producers:
            label = _label(str(edge.type) if edge.type.dtype_name else "")
            yield f"  {producers[edge.number]} -> {reader} [label={label}];"
    yield "}"
