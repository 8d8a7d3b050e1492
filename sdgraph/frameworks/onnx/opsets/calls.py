"""Replacing a node by the body of a function: a local one, or ONNX's definition of its op."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Any

import onnx
from onnx import helper

from sdgraph.core import limits
from sdgraph.core.errors import FormatError, naming
from sdgraph.frameworks.onnx.messages import DEFAULT_DOMAINS
from sdgraph.frameworks.onnx.opsets.changes import changed_ops, is_defined, required_schema
from sdgraph.frameworks.onnx.opsets.sites import (
    Conversion,
    Site,
    graphs_in,
    names_defined,
    replace_nodes,
    standard_nodes,
)
from sdgraph.frameworks.onnx.versions import default_opset
from sdgraph.ops.onnx_types import schema_of
from sdgraph.translation.rules import require, rule_errors

_ACTIVATIONS = ("Gelu", "HardSwish", "Mish", "Swish")
# Below their first opset, these are replaced by ONNX's definitions of them in other ops.
UNFOLDED = {*_ACTIVATIONS, "CastLike", "GreaterOrEqual", "GroupNormalization", "LessOrEqual"}


def unfold_functions(conversion: Conversion) -> None:
    """Inline every call of a local function. Steps need types, which a function's nodes lack."""
    model = conversion.model
    functions = {(f.domain, f.name, f.overload): f for f in model.functions}
    if len(functions) < len(model.functions):
        raise FormatError("two of its functions have the same domain, name and overload")
    # One of ONNX's own operators comes before a function of its name.
    functions = {k: f for k, f in functions.items() if not onnx.defs.has(k[1], domain=k[0])}
    count = sum(len(graph.node) for graph in graphs_in(model.graph))
    count += sum(len(function.node) for function in model.functions)
    most = limits.most_unfolded(count)
    depth = 0
    while any(_key(node) in functions for graph in graphs_in(model.graph) for node in graph.node):
        limits.enforce("the nesting of calls", depth := depth + 1, limits.MAX_GRAPH_NESTING)
        for graph in list(graphs_in(model.graph)):
            nodes = []
            for node in graph.node:
                if function := functions.get(_key(node)):
                    with naming(f"function {function.name!r}"):
                        _adopt_opsets(conversion, function)
                        nodes += _instantiate(conversion, function, node, function.attribute_proto)
                    count += function.ByteSize() // 64 + len(function.node)
                    limits.enforce("the number of nodes, with calls unfolded,", count, most)
                else:
                    nodes.append(node)
            replace_nodes(graph, nodes)
    used = {node.domain for graph in graphs_in(model.graph) for node in graph.node}
    spent = {function.domain for function in model.functions} - used - set(DEFAULT_DOMAINS)
    for entry in [entry for entry in model.opset_import if entry.domain in spent]:
        model.opset_import.remove(entry)
    del model.functions[:]


def _key(node: onnx.NodeProto) -> tuple[str, str, str]:
    return node.domain, node.op_type, node.overload


def _adopt_opsets(conversion: Conversion, function: onnx.FunctionProto) -> None:
    """Add a function's opsets to the model's. Refuse an op that the two define differently."""
    own = {entry.domain: entry.version for entry in function.opset_import}
    conversion.opset = conversion.opset or default_opset(own)
    imports = conversion.model.opset_import
    known = {entry.domain: entry.version for entry in imports}
    for domain in sorted(own.keys() - known.keys() - set(DEFAULT_DOMAINS)):
        imports.add(domain=domain, version=own[domain])
    if default_opset(own) in (0, conversion.opset) and own.items() <= known.items():
        return
    for graph in graphs_in(onnx.GraphProto(node=function.node)):
        for node in graph.node:
            is_standard = node.domain in DEFAULT_DOMAINS
            inner = default_opset(own) if is_standard else own.get(node.domain)
            outer = conversion.opset if is_standard else known.get(node.domain)
            if inner and outer:
                schemas = [schema_of(node.op_type, node.domain, n) for n in (inner, outer)]
                require(
                    len({schema and schema.since_version for schema in schemas}) == 1,
                    f"its opset {inner} and the model's {outer} define {node.op_type} differently",
                )


def unfold_definitions(conversion: Conversion) -> None:
    """Inline the definitions of the ops that the opset before the present one lacks."""
    opset = conversion.opset
    ops = {op for op in UNFOLDED & changed_ops(opset) if not is_defined(op, opset - 1)}
    while any(node.op_type in ops for node in standard_nodes(conversion.model.graph)):
        for site in conversion.sites(ops, opset):
            with naming(site.failure), rule_errors():
                schema = required_schema(site.node.op_type, opset)
                defaults = [a.default_value for a in schema.attributes.values()]
                site.nodes = _instantiate(conversion, _definition(site), site.node, defaults)


def _definition(site: Site) -> onnx.FunctionProto:
    node = site.node
    # onnx's type stubs lack the members of OpSchema that this uses.
    schema: Any = required_schema(node.op_type, site.opset)
    if node.op_type in _ACTIVATIONS:
        dtype = site.dtype().name
        require(dtype in ("float16", "float32"), f"runtimes lack its parts for {dtype}")
    if schema.has_context_dependent_function:
        types = [site.type_proto(place).SerializeToString() for place in range(len(node.input))]
        require(all(types), "the types of its inputs are not known")
        data = schema.get_context_dependent_function_with_opset_version(
            site.opset, node.SerializeToString(), types
        )
    else:
        data = schema.get_function_with_opset_version(site.opset)
    require(data, f"it first appears in opset {site.opset}")
    return onnx.FunctionProto.FromString(data)


def _instantiate(
    conversion: Conversion,
    function: onnx.FunctionProto,
    call: onnx.NodeProto,
    defaults: Sequence[onnx.AttributeProto],
) -> list[onnx.NodeProto]:
    """Return a copy of the function's nodes, with the call's values and attributes."""
    require(
        len(call.input) <= len(function.input) and len(call.output) <= len(function.output),
        "a call has more inputs or outputs than it has",
    )
    body = onnx.GraphProto(node=function.node)
    label = call.name or "".join(call.output[:1])
    given = dict.fromkeys(function.input, "") | dict(zip(function.input, call.input, strict=False))
    results = [(own, name) for own, name in zip(function.output, call.output, strict=False) if name]
    made = set(names_defined(body))
    names = given | {own: name for own, name in results if own in made}
    attrs = {attribute.name: attribute for attribute in (*defaults, *call.attribute)}
    _rename(conversion, body, ChainMap(names), attrs, label)
    for node in body.node:
        node.name = node.name and conversion.fresh(f"{label}/{node.name}")
    # A result may be an input, or be given twice.
    copies = [(_renamed(names, own), name) for own, name in results if names.get(own) != name]
    return [*body.node, *(helper.make_node("Identity", [old], [new]) for old, new in copies)]


def _rename(
    conversion: Conversion,
    graph: onnx.GraphProto,
    names: ChainMap[str, str],
    attrs: Mapping[str, onnx.AttributeProto],
    label: str,
) -> None:
    """Rename the values of a function's body in place, and resolve its attribute references."""
    for name in names_defined(graph):
        if name and name not in names.maps[0]:
            names[name] = conversion.fresh(f"{label}/{name}")
    stored = (*graph.initializer, *(sparse.values for sparse in graph.sparse_initializer))
    for info in (*graph.input, *graph.output, *graph.value_info):
        info.name = names.get(info.name, info.name)
    for tensor in stored:
        tensor.name = names[tensor.name]
    for node in graph.node:
        node.input[:] = [_renamed(names, name) for name in node.input]
        node.output[:] = [_renamed(names, name) for name in node.output]
        for place, attribute in reversed(list(enumerate(node.attribute))):
            if not attribute.ref_attr_name:
                for inner in (attribute.g,) if attribute.HasField("g") else attribute.graphs:
                    _rename(conversion, inner, names.new_child(), attrs, label)
            elif attribute.ref_attr_name in attrs:
                name = attribute.name
                attribute.CopyFrom(attrs[attribute.ref_attr_name])
                attribute.name = name
            else:
                del node.attribute[place]


def _renamed(names: Mapping[str, str], name: str) -> str:
    if name and name not in names:
        raise FormatError(f"nothing in its body produces {name!r}")
    return name and names[name]
