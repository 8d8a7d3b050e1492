"""What a TensorFlow graph's attributes say of its values' types, without any inference."""

from collections.abc import Callable, Collection, Iterator, Mapping

from sdgraph.core.content import Content
from sdgraph.core.errors import UnsupportedError
from sdgraph.core.graph import Graph, content_of, graph_from
from sdgraph.core.node import NodeRecord
from sdgraph.core.node_table import RecordTable
from sdgraph.core.residue import tag_residue
from sdgraph.core.shapes import Dim
from sdgraph.core.value import UNKNOWN, Value, element_in, refined
from sdgraph.frameworks.tensorflow.messages import TENSORFLOW, TYPE_NAMES, code_for, element_named
from sdgraph.frameworks.tensorflow.naming import (
    PLACEHOLDERS,
    definition,
    is_shape,
    placeholder_type,
)
from sdgraph.frameworks.tensorflow.writer import residue_of
from sdgraph.ops.definition import Arg, Attrs, OpDef, args_by_position
from sdgraph.ops.signatures import plain_attrs

# The ranks that ops need of their first inputs.
_INPUT_RANKS: dict[str, tuple[int, ...]] = {
    op: ranks
    for ranks, ops in {
        (4, 4): "Conv2D DepthwiseConv2dNative",
        (5, 5): "Conv3D",
        (4,): "AvgPool MaxPool MaxPoolV2 MaxPoolWithArgmax LRN DepthToSpace SpaceToDepth "
        "ResizeArea ResizeBicubic ResizeBilinear ResizeNearestNeighbor ExtractImagePatches "
        "Dilation2D CropAndResize FusedBatchNorm FusedBatchNormV2",
        (5,): "AvgPool3D MaxPool3D",
        (1, 4, 4): "Conv2DBackpropInput",
        (2, 2): "MatMul SoftmaxCrossEntropyWithLogits",
        (2, 1): "SparseSoftmaxCrossEntropyWithLogits InTopK InTopKV2 NonMaxSuppressionV2 "
        "NonMaxSuppressionV3 NonMaxSuppressionV4 NonMaxSuppressionV5",
        (0, 0, 0): "Range LinSpace",
        (1, 0): "Fill",
    }.items()
    for op in ops.split()
}
_IMAGE_DECODERS = ("DecodeJpeg", "DecodeAndCropJpeg", "DecodePng", "DecodeBmp")


def types_of(args: tuple[Arg, ...], attrs: Attrs, count: int) -> Iterator[str | None]:
    """Yield the type of each input or output, with "_ref" for a reference.

    It is None where the caller of a function decides it.
    """
    for arg, place in args_by_position(args, attrs, count):
        kind = arg.type or attrs.get(arg.type_attr or arg.type_list_attr)
        kind = kind[place] if arg.type_list_attr and isinstance(kind, tuple) else kind
        yield (f"{kind}_ref" if arg.is_ref else kind) if isinstance(kind, str) else None


def edge_types(node: NodeRecord, functions: Mapping[str, OpDef]) -> list[tuple[str, str]]:
    """Return the node's inputs and outputs, each with the type that its attributes give it."""
    if (op := definition(node.op, functions)) is None:
        return []
    attrs = op.with_defaults(plain_attrs(op, node.attrs))
    return [
        (name, kind)
        for names, args in ((node.inputs, op.inputs), (node.outputs, op.outputs))
        for name, kind in zip(names, types_of(args, attrs, len(names)), strict=False)
        if kind
    ]


def output_shapes(node: NodeRecord) -> dict[str, tuple[Dim, ...]]:
    """Return the shapes that the node's attributes give its outputs."""
    attrs = node.attrs

    def size(name: str) -> int | None:
        number = attrs.get(name)
        return number if isinstance(number, int) and number > 0 else None

    listed = attrs.get("_output_shapes")
    if node.op == "DecodeWav":
        listed = (size("desired_samples"), size("desired_channels")), ()
    elif node.op in _IMAGE_DECODERS and not listed:
        listed = ((None, None, size("channels")),)
    elif node.op.startswith("IteratorGetNext"):
        listed = attrs.get("output_shapes")
    if not isinstance(listed, tuple) or len(listed) != len(node.outputs):
        return {}
    return {
        name: shape for name, shape in zip(node.outputs, listed, strict=True) if is_shape(shape)
    }


def stated_types(
    content: Content, names: Collection[str], functions: Mapping[str, OpDef]
) -> dict[str, Value]:
    """Return the types of these values, from the nodes that produce them or read them."""
    found = dict.fromkeys(names, UNKNOWN)
    for node in content.nodes.records():
        if found.keys().isdisjoint((*node.inputs, *node.outputs)):
            continue
        dtypes = ((name, Value(element_named(kind))) for name, kind in edge_types(node, functions))
        shapes = ((name, Value(None, shape)) for name, shape in output_shapes(node).items())
        for name, value in (*dtypes, *shapes):
            if name in found:
                found[name] = refined(found[name], value) or found[name]
    return found


def needed_ranks(
    node: NodeRecord, rank_of: Callable[[str], int | None]
) -> Iterator[tuple[str, int | None]]:
    """Yield the ranks that the node's inputs and outputs must have."""
    layout = node.attrs.get("data_format", "NHWC")
    if layout != "NCHW_VECT_C":
        yield from zip(node.inputs, _INPUT_RANKS.get(node.op, ()), strict=False)
    if node.op == "FusedBatchNormV3" and node.inputs and isinstance(layout, str):
        yield node.inputs[0], len(layout)
    if node.op in ("Pad", "PadV2", "MirrorPad", "Slice", "Tile") and node.inputs and node.outputs:
        yield node.inputs[0], rank_of(node.outputs[0])
    yield from ((name, len(shape)) for name, shape in output_shapes(node).items())


def with_input_attrs(
    content: Content,
    inputs: Collection[str],
    stale: Collection[str],
    functions: Mapping[str, OpDef],
) -> Content:
    """Put the declared types into Placeholders, and drop the stated shapes of stale values."""
    nodes, producer = [], content.opsets.get("", 0)
    for node in content.nodes.records():
        if node.op in PLACEHOLDERS and node.outputs and node.outputs[0] in inputs:
            node = _placeholder(node, content.type_of(node.outputs[0]), producer)
        elif any(name in inputs for name in node.inputs):
            _require_input_dtypes(content, node, inputs, functions)
        if any(name in stale for name in node.outputs):
            node = _without_shapes(node)
        nodes.append(node)
    bodies = content.functions
    if stale:
        bodies = {name: _function_without_shapes(body) for name, body in bodies.items()}
    return content.changed(nodes=RecordTable(nodes), functions=bodies)


def _function_without_shapes(function: Graph) -> Graph:
    """Drop the shapes that a function was traced with: TensorFlow's optimiser relies on them."""
    body = content_of(function)
    residue = residue_of(body)
    residue.function_rest.attr.pop("_input_shapes", None)
    for argument in residue.function_rest.arg_attr.values():
        argument.attr.pop("_output_shapes", None)
    return graph_from(
        body.changed(
            nodes=RecordTable(list(map(_without_shapes, body.nodes.records()))),
            residue=tag_residue(TENSORFLOW, residue.SerializeToString(deterministic=True)),
        )
    )


def _placeholder(node: NodeRecord, value: Value, producer: int) -> NodeRecord:
    own, attrs = placeholder_type(node.attrs, producer), dict(node.attrs)
    if (element := element_in(value)) and element is not element_in(own):
        attrs["dtype"] = TYPE_NAMES[code_for(element)]
    if value.shape is not None and value.shape != own.shape:
        attrs["shape"] = tuple(dim if isinstance(dim, int) else None for dim in value.shape)
        attrs.pop("_output_shapes", None)
    return node._replace(attrs=attrs)


def _without_shapes(node: NodeRecord) -> NodeRecord:
    attrs = {name: value for name, value in node.attrs.items() if name != "_output_shapes"}
    if node.op in ("If", "StatelessIf", "While", "StatelessWhile", "Case", "StatelessCase"):
        attrs.pop("output_shapes", None)
    return node._replace(attrs=attrs)


def _require_input_dtypes(
    content: Content, node: NodeRecord, inputs: Collection[str], functions: Mapping[str, OpDef]
) -> None:
    for name, kind in edge_types(node, functions):
        element = element_in(content.type_of(name)) if name in inputs else None
        needed = element_named(kind)
        if element and not (needed and refined(Value(element), Value(needed))):
            raise UnsupportedError(
                f"node {node.name!r}: takes {name!r} as {kind}, so that input cannot be {element}"
            )
