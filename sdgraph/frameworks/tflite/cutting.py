"""Completing a part that was cut out of a graph."""

from itertools import chain

from sdgraph.core.content import Content
from sdgraph.core.graph import content_of
from sdgraph.core.quantization import OpaqueQuantization
from sdgraph.frameworks.tflite import residue
from sdgraph.frameworks.tflite.options import called_subgraphs, intermediates_of


def completed_part(part: Content, whole: Content) -> Content:
    """Return the part with the values that describe it, and with only the functions that it calls."""
    described = set(chain.from_iterable(map(intermediates_of, part.nodes.records())))
    for name, value in part.declared.items():
        if isinstance(value.encoding, OpaqueQuantization):
            kept = residue.of_value(whole, name)
            described.update(filter(None, (kept.get("scales"), kept.get("zero_points"))))

    called, pending = set[str](), [part]
    while pending:
        names = chain.from_iterable(map(called_subgraphs, pending.pop().nodes.records()))
        new = (set(names) & whole.functions.keys()) - called
        called |= new
        pending += (content_of(whole.functions[name]) for name in new)
    return part.changed(
        declared={**part.declared, **{n: v for n, v in whole.declared.items() if n in described}},
        tensors={**part.tensors, **{n: whole.tensors[n] for n in whole.tensors if n in described}},
        functions={name: graph for name, graph in whole.functions.items() if name in called},
    )
