"""sdgraph info"""

import math
from collections import Counter

import click

import sdgraph

from .describe import (
    Json,
    count_text,
    encoding_cells,
    shape_text,
    size_text,
    tensors_json,
    value_json,
)
from .inspecting import open_to_inspect
from .options import PATH, Shapes, json_option, reading_options, shape_option, signature_option
from .terminal import print_json, print_table, say, styled


@click.command()
@click.argument("file", type=PATH)
@reading_options
@signature_option
@shape_option
@json_option
def info(
    file: str,
    from_format: str | None,
    params: str | None,
    signature: str | None,
    shapes: Shapes,
    as_json: bool,
) -> None:
    """Summarise a model: format, inputs, outputs, ops and weights."""
    with open_to_inspect(file, from_format, params, signature) as graph:
        summary = {"file": file} | _summary(sdgraph.infer(graph, shapes) if shapes else graph)
    if as_json:
        print_json(summary)
    else:
        _print_summary(summary)


def _summary(graph: sdgraph.Graph) -> Json:
    tensors, values = list(tensors_json(graph)), graph.values
    encodings = Counter(tensor["encoding"]["name"] for tensor in tensors if "encoding" in tensor)
    signatures = {name: _signature_json(s) for name, s in sdgraph.signatures(graph).items()}
    optional = {"encodings": dict(encodings), "signatures": signatures}
    return {
        "format": graph.format,
        "dialect": graph.dialect,
        "name": graph.name,
        "nodes": len(graph.nodes),
        "tensors": len(tensors),
        "parameters": sum(math.prod(tensor["shape"]) for tensor in tensors),
        "tensor_bytes": sum(tensor["bytes"] or 0 for tensor in tensors),
        "peak_activation_bytes": sdgraph.peak_memory(graph),
        "multiply_adds": sdgraph.multiply_adds(graph),
        "inputs": [value_json(name, values.get(name)) for name in graph.inputs],
        "outputs": [value_json(name, values.get(name)) for name in graph.outputs],
        "ops": dict(graph.op_counts().most_common()),
        "opsets": dict(graph.opsets),
        "functions": list(graph.functions),
        "metadata": dict(graph.metadata),
    } | {key: found for key, found in optional.items() if found}


def _signature_json(signature: sdgraph.Signature) -> Json:
    return {
        side: {key: value_json(name, signature.values[name]) for key, name in entries.items()}
        for side, entries in (("inputs", signature.inputs), ("outputs", signature.outputs))
    } | {"tags": signature.tags, "method": signature.method}


def _signature_rows(name: str, signature: Json) -> list[list[str]]:
    facts = {"tags": ", ".join(signature["tags"]), "method": signature["method"]}
    return [
        [name, side.removesuffix("s"), key, *_type_rows([value])[0][:3]]
        for side in ("inputs", "outputs")
        for key, value in signature[side].items()
    ] + [[name, fact, "", text, "", ""] for fact, text in facts.items() if text]


def _type_rows(values: list[Json]) -> list[list[str]]:
    return [
        [value["name"], value["dtype"] or "?", shape_text(value["shape"]), *encoding]
        for value, encoding in zip(values, encoding_cells(values), strict=True)
    ]


def _print_summary(summary: Json) -> None:
    weights = [count_text(summary["tensors"], "tensor")]
    if summary["tensors"]:
        weights += [
            count_text(summary["parameters"], "parameter"),
            size_text(summary["tensor_bytes"]),
        ]
    weights += [f"{count:,} {name}" for name, count in summary.get("encodings", {}).items()]
    peak, work = summary["peak_activation_bytes"], summary["multiply_adds"]
    facts = {
        "file": summary["file"],
        "format": summary["format"],
        "dialect": summary["dialect"] or "none (weights alone)",
        "name": summary["name"],
        "opsets": ", ".join(
            f"{domain or 'default'} {n}" for domain, n in summary["opsets"].items()
        ),
        "nodes": f"{summary['nodes']:,}",
        "functions": f"{len(summary['functions']):,}" if summary["functions"] else "",
        "weights": ", ".join(weights),
        "memory": "" if peak is None else f"{size_text(peak)} of activations at the peak",
        "compute": "" if work is None else count_text(work, "multiply-add"),
    }
    print_table([key, text] for key, text in facts.items() if text)
    sections = {key: _type_rows(summary[key]) for key in ("inputs", "outputs")}
    sections["signatures"] = [
        row
        for name, signature in summary.get("signatures", {}).items()
        for row in _signature_rows(name, signature)
    ]
    sections["ops"] = [[op, f"{count:,}"] for op, count in summary["ops"].items()]
    sections["metadata"] = [
        [key, text if len(text) <= 80 else f"{text[:77]}..."]
        for key, text in summary["metadata"].items()
    ]
    for title, rows in sections.items():
        if rows:
            say()
            say(styled(title, bold=True, fg="cyan"))
            print_table(rows, right=[1] if title == "ops" else [], indent="  ")
