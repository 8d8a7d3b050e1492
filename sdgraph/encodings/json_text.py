"""Parsing JSON from a file."""

import json
from collections import Counter

from sdgraph.core.errors import FormatError
from sdgraph.core.payload import Chunk


def parse_json(data: Chunk) -> object:
    """Parse UTF-8 JSON. A key that occurs twice in one object is an error."""
    try:
        return json.loads(str(data, "utf-8-sig"), object_pairs_hook=_object_without_repeats)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"is not valid JSON: {error}") from None


def _object_without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    members = dict(pairs)
    if len(members) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise FormatError(f"has the key {key!r} twice in one JSON object")
    return members
