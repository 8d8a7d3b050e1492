"""Finding where a model's nodes and initializers lie, without decoding them."""

import re
from typing import NamedTuple

import numpy as np

from sdgraph.core import limits
from sdgraph.core.errors import FormatError
from sdgraph.core.payload import Array
from sdgraph.encodings.protobuf import wire
from sdgraph.encodings.protobuf.columns import repeated_run
from sdgraph.encodings.protobuf.payload_fields import Spans
from sdgraph.frameworks.onnx.messages import GRAPH_FIELD
from sdgraph.storage.byte_source import ByteSource

# The numbers of fields: of a ModelProto, a GraphProto and a TensorProto.
_OPSET, _FUNCTION = 8, 25
_NODE, _INITIALIZER, _VALUE_INFO, _SPARSE = 1, 5, 13, 15
_NAME, _EXTERNAL_DATA, _DATA_LOCATION = 8, 13, 14
# The key that names the file of an external tensor, with its tag and length.
_LOCATION = re.compile(rb"\n\x08location")
# A larger node holds weights, which are not to be searched.
_LARGEST_NODE = 1 << 16


class ModelIndex(NamedTuple):
    """The ranges of a model's fields in its file, each with its tag."""

    # The model's own fields but the graph, and the graph's but the nodes.
    model_spans: Spans
    graph_spans: Spans
    # Where each node starts, and where the last ends.
    node_bounds: Array
    initializers: dict[str, tuple[int, int]]
    # The initializers that are in other files.
    external: list[str]


def index_of(file: ByteSource, fewest: int) -> ModelIndex | None:
    """Return the index of a model that has at least so many nodes and initializers.

    Return None for one that is damaged, or is laid out in an unusual way, or that has other files
    than those of its initializers. Only reading all of it tells what to do then.
    """
    try:
        return _index_of(file, fewest)
    except (FormatError, UnicodeDecodeError):
        return None


def _index_of(file: ByteSource, fewest: int) -> ModelIndex | None:
    data = file.view(0, file.size)
    fields = list(wire.scan(data, 0, len(data)))
    graphs = [field for field in fields if field[0] == GRAPH_FIELD]
    if len(graphs) != 1 or graphs[0][1] != wire.DELIMITED or all(f[0] != _OPSET for f in fields):
        return None
    _, _, head, position, end = graphs[0]
    model_spans, nodes = [(0, head), (end, len(data))], [position]
    if position < end and data[position] == _NODE << 3 | wire.DELIMITED:
        nodes, position = repeated_run(data, position, end)
        nodes.append(position)
    limits.enforce("the number of nodes", len(nodes) - 1, limits.MAX_NODES)
    graph_spans, initializers, external = [(position, end)], dict[str, tuple[int, int]](), []
    while position < end:
        number, kind, head, start, position = next(wire.scan(data, position, end))
        if number in (_NODE, _SPARSE) or kind != wire.DELIMITED:
            return None
        if number == _VALUE_INFO and data[head] < 0x80:
            position = repeated_run(data, head, end)[1]
        elif number == _INITIALIZER:
            own = {field[0]: field for field in wire.scan(data, start, position)}
            if _NAME not in own or own[_NAME][1] != wire.DELIMITED:
                return None
            if (name := str(data[own[_NAME][3] : own[_NAME][4]], "utf-8")) in initializers:
                return None
            initializers[name] = head, position
            external += [name] * (_EXTERNAL_DATA in own or _DATA_LOCATION in own)
            file.release(head, position - head)

    bounds = np.array(nodes, np.int64)
    if len(nodes) + len(initializers) <= fewest or np.diff(bounds).max(initial=0) > _LARGEST_NODE:
        return None
    others = [(field[2], field[4]) for field in fields if field[0] not in (GRAPH_FIELD, _OPSET)]
    if any(field[0] == _FUNCTION and field[4] - field[3] > _LARGEST_NODE for field in fields):
        return None
    if any(_LOCATION.search(data, *span) for span in ((nodes[0], nodes[-1]), *others)):
        return None
    return ModelIndex(model_spans, graph_spans, bounds, initializers, external)
