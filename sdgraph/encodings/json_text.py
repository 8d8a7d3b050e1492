"""JSON from a file."""

import json
from collections import Counter
from typing import Any

from sdgraph.core.errors import FormatError
from sdgraph.core.payload import Chunk


def parse_json(data: Chunk) -> Any:
    try:
        return json.loads(str(data, "utf-8-sig"), object_pairs_hook=_unambiguous)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"is not valid JSON: {error}") from None


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise FormatError(f"has the key {key!r} twice in one JSON object")
    return members
