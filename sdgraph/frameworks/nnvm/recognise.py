"""Telling NNVM's files by their content, and MXNet's from the rest."""

import re

from sdgraph.storage.mapping import MappedFile

MXNET_MAGIC = (0x112).to_bytes(8, "little")
TVM_MAGIC = (0xF7E58D4F05049CB7).to_bytes(8, "little")

_JSON_OBJECT = re.compile(rb"(?:\xef\xbb\xbf)?\s*+\{")
_GRAPH_KEY = re.compile(rb'"(?:nodes|arg_nodes|heads)"\s*+:\s*+\[')
# Its version, a key of its oldest era, or an op that nnvm.top would spell otherwise.
_MXNET_SIGN = re.compile(
    rb'"(?:mxnet_version"\s*+:|backward_source_id"\s*+:|op"\s*+:\s*+"(?:_?[A-Z]|_[a-z]+_scalar"))'
)


def is_graph(file: MappedFile) -> bool:
    return bool(_JSON_OBJECT.match(file.data) and _GRAPH_KEY.search(file.data))


def is_mxnets(file: MappedFile) -> bool:
    return file.data[:8] == MXNET_MAGIC or (is_graph(file) and bool(_MXNET_SIGN.search(file.data)))


def recognises(file: MappedFile) -> bool:
    return file.data[:8] == TVM_MAGIC or (is_graph(file) and not _MXNET_SIGN.search(file.data))
