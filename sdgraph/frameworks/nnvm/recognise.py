"""Recognising NNVM's and MXNet's files by their content."""

import re

from sdgraph.core.errors import FormatError
from sdgraph.encodings.text_start import is_json_object
from sdgraph.storage.sample import Sample

MXNET_MAGIC = (0x112).to_bytes(8, "little")
TVM_MAGIC = (0xF7E58D4F05049CB7).to_bytes(8, "little")

_GRAPH_KEY = re.compile(rb'"(?:nodes|arg_nodes|heads)"\s*+:\s*+\[')
# MXNet's version, a key of its oldest files, or an op that has another name in nnvm.top.
_MXNET_PATTERN = re.compile(
    rb'"(?:mxnet_version"\s*+:|backward_source_id"\s*+:|op"\s*+:\s*+"(?:_?[A-Z]|_[a-z]+_scalar"))'
)


def _contains(sample: Sample, pattern: re.Pattern[bytes]) -> bool:
    """Search JSON text. Its keys may come in any order, so its ends cannot rule a match out."""
    search = pattern.search
    return bool(search(sample.head) or search(sample.tail) or search(sample.whole()))


def _is_graph(sample: Sample) -> bool:
    return is_json_object(sample) and _contains(sample, _GRAPH_KEY)


def is_mxnet_file(sample: Sample) -> bool:
    """Whether it is a symbol file or a .params file of MXNet."""
    return sample.head[:8] == MXNET_MAGIC or (
        _is_graph(sample) and _contains(sample, _MXNET_PATTERN)
    )


def recognises(sample: Sample) -> bool:
    """Whether it is a graph or a .params file of NNVM or TVM."""
    return sample.head[:8] == TVM_MAGIC or (
        _is_graph(sample) and not _contains(sample, _MXNET_PATTERN)
    )


def near_miss(sample: Sample) -> FormatError | None:
    """Explain a .json file that no format recognises."""
    if not sample.path.lower().endswith(".json"):
        return None
    if sample.head[:32].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
        return FormatError(
            "is neither an NNVM or MXNet graph nor a safetensors index, "
            "which are plain JSON objects with 'nodes' or a 'weight_map'"
        )
    start = sample.head[:12].decode(errors="replace")
    return FormatError(f"is no JSON object: it starts with {start!r}")
