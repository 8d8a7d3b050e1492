"""Recognising JSON and protobuf's text form by how a file starts."""

import re
from collections.abc import Callable

from sdgraph.storage.sample import Sample

_BOM = rb"(?:\xef\xbb\xbf)?"
_SPACE_OR_COMMENTS = rb"(?:\s|#[^\n]*+)*+"
_JSON_OBJECT = re.compile(rb"%b\s*+(?:(\{)|\Z)" % _BOM)


def is_json_object(sample: Sample) -> bool:
    """Whether the file starts as a JSON object does."""
    match = _JSON_OBJECT.match(sample.head)
    if match and not match[1]:
        # The head is all white space.
        match = _JSON_OBJECT.match(sample.whole())
    return bool(match and match[1])


def starts_with_field(*names: str) -> Callable[[Sample], bool]:
    """Return a test for a protobuf message in text form whose first field is one of `names`."""
    start = re.compile(rb"%b%b(\w*+)%b([:{<]|\Z)" % (_BOM, _SPACE_OR_COMMENTS, _SPACE_OR_COMMENTS))
    fields = {name.encode() for name in names}

    def test(sample: Sample) -> bool:
        match = start.match(sample.head)
        if match and not match[2]:
            # Comments fill the head.
            match = start.match(sample.whole())
        return bool(match and match[2] and match[1] in fields)

    return test
