"""sdgraph tensors, and sdgraph nodes"""

from fnmatch import fnmatchcase

import click

import sdgraph

from .describe import (
    Json,
    all_graphs,
    attribute_json,
    encoding_cells,
    hint,
    number_text,
    shape_text,
    size_text,
    tensor_json,
    value_json,
)
from .inspecting import open_to_inspect
from .options import PATH, Shapes, json_option, reading_options, shape_option, signature_option
from .terminal import complain, print_json, print_table


def _matches(pattern: str | None, *names: str) -> bool:
    return pattern is None or any(pattern in name or fnmatchcase(name, pattern) for name in names)


@click.command()
@click.argument("file", type=PATH)
@click.argument("pattern", required=False)
@click.option(
    "--stats", is_flag=True, help="Read them, for their range, mean, zeros, NaN and infinity."
)
@reading_options
@signature_option
@json_option
def tensors(
    file: str,
    pattern: str | None,
    stats: bool,
    from_format: str | None,
    params: str | None,
    signature: str | None,
    as_json: bool,
) -> None:
    """List a model's weights, without reading them.

    PATTERN keeps the names that contain it, or that match it with * and ?.
    """
    with open_to_inspect(file, from_format, params, signature) as graph:
        every = [
            (prefix + n, holder, n) for prefix, holder in all_graphs(graph) for n in holder.tensors
        ]
        found: list[Json] = [
            tensor_json(path, holder.values[name])
            | (sdgraph.tensor_stats(holder, name) if stats else {})
            for path, holder, name in every
            if _matches(pattern, path)
        ]
    if as_json:
        print_json(attribute_json(found) if stats else found)
    else:
        more = ["min", "max", "mean", "zeros", "nan", "inf"] * stats
        encodings = encoding_cells(found)
        rows = (
            [t["name"], t["dtype"], shape_text(t["shape"]), size_text(t["bytes"]), *encoding]
            + [f"{key}={number_text(t[key])}" for key in more]
            for t, encoding in zip(found, encodings, strict=True)
        )
        header = ["name", "dtype", "shape", "size"] + ["encoding"] * any(encodings)
        print_table(rows, header=header + [""] * len(more), right=[3])
    if pattern and not found:
        complain(
            "warning", f"no tensor matches {pattern!r}{hint(pattern, (path for path, *_ in every))}"
        )


@click.command()
@click.argument("file", type=PATH)
@click.argument("pattern", required=False)
@reading_options
@signature_option
@shape_option
@json_option
def nodes(
    file: str,
    pattern: str | None,
    from_format: str | None,
    params: str | None,
    signature: str | None,
    shapes: Shapes,
    as_json: bool,
) -> None:
    """List a model's nodes, with their edges and attributes.

    PATTERN keeps the nodes whose name or op contains it, or matches it with * and ?.
    """
    with open_to_inspect(file, from_format, params, signature) as graph:
        found = [
            (prefix + node.name, node, list(map(holder.values.get, node.outputs)))
            for prefix, holder in all_graphs(sdgraph.infer(graph, shapes) if shapes else graph)
            for node in holder.nodes
            if _matches(pattern, prefix + node.name, node.op)
        ]
    if as_json:
        print_json([_node_json(*entry) for entry in found])
        return
    rows = ([name or "-", node.op, _node_text(node, types)] for name, node, types in found)
    print_table(rows, header=["name", "op", "inputs -> outputs, attributes"])
    if pattern and not found:
        complain("warning", f"no node matches {pattern!r}")


def _node_json(
    name: str, node: sdgraph.Node, types: list[sdgraph.Value | None]
) -> dict[str, object]:
    return {
        "name": name,
        "op": node.op,
        "domain": node.domain,
        "inputs": node.inputs,
        "outputs": node.outputs,
        "output_values": list(map(value_json, node.outputs, types)),
        "after": node.after,
        "attrs": attribute_json(node.attrs),
    }


def _node_text(node: sdgraph.Node, types: list[sdgraph.Value | None]) -> str:
    inputs = ", ".join(name or "-" for name in node.inputs)
    outputs = ", ".join(
        f"{name} [{shape_text(value.shape)}]" if value and value.shape is not None else name or "-"
        for name, value in zip(node.outputs, types, strict=True)
    )
    parts = [f"{inputs} -> {outputs}".strip()]
    parts += [f"after {', '.join(node.after)}"] if node.after else []
    parts += [f"domain={node.domain}"] if node.domain else []
    parts += [str(node.attrs)]
    return "  ".join(parts)
