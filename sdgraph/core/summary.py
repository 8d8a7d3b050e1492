"""A short summary of a graph in HTML, for notebooks. It reads no weight."""

from collections import Counter
from html import escape

from sdgraph.core.content import Content
from sdgraph.core.errors import counted
from sdgraph.core.node import Names

_MOST_ITEMS, _LONGEST_LINE = 8, 200


def summary_html(content: Content, format_name: str | None) -> str:
    """Return a table of the graph's kind, inputs, outputs, weights and commonest ops."""

    def typed(names: Names) -> list[str]:
        lines = [f"{name}: {content.type_of(name)}" for name in names[:_MOST_ITEMS]]
        return lines + [f"and {len(names) - len(lines):,} more"] * (len(names) > len(lines))

    tensors = list(content.tensors.values())
    weights = (
        f"{counted(len(tensors), 'tensor')}, {counted(sum(t.size for t in tensors), 'parameter')}"
    )
    dtypes = Counter(tensor.element.name for tensor in tensors)
    kind = [format_name, content.dialect or "weights alone"]
    rows = {
        "graph": [content.name, ", ".join(dict.fromkeys(filter(None, kind)))],
        "inputs": typed(content.inputs),
        "outputs": typed(content.outputs),
        "weights": [weights, _commonest(dtypes)],
        "nodes": [counted(len(content.nodes), "node"), _commonest(content.nodes.op_counts())],
    }
    cells = (
        (title, "<br>".join(escape(line[:_LONGEST_LINE]) for line in lines if line))
        for title, lines in rows.items()
    )
    # Without the classes, a notebook would typeset a name between two dollar signs.
    start, left = '<table class="tex2jax_ignore mathjax_ignore">', ' style="text-align:left"'
    body = (
        f"<tr><th{left}>{title}</th><td{left}>{text}</td></tr>" for title, text in cells if text
    )
    return f"{start}{''.join(body)}</table>"


def _commonest(counts: Counter[str]) -> str:
    shown = [f"{name} {count:,}" for name, count in counts.most_common(_MOST_ITEMS)]
    return ", ".join(shown + ["..."] * (len(counts) > len(shown)))
