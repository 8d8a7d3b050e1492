"""Telling a protobuf message in text form by its first field."""

import re
from collections.abc import Callable

from sdgraph.storage.mapping import MappedFile

_SPACE = rb"(?:\s|#[^\n]*+)*+"


def starts_with_field(*names: str) -> Callable[[MappedFile], bool]:
    fields = "|".join(names).encode()
    pattern = re.compile(rb"(?:\xef\xbb\xbf)?%b(?:%b)%b[:{<]" % (_SPACE, fields, _SPACE))
    return lambda file: pattern.match(file.data) is not None
