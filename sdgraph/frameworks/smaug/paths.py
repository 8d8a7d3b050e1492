"""Where a topology's params file lies."""

import os
import re

from sdgraph.storage.source import find_in_any_case

_ENDING = re.compile(r"(_topo)?(\.[^.]*)?$", re.IGNORECASE)


def params_beside(topology: str) -> tuple[str, bool]:
    """The params file's path, and whether it exists."""
    folder, name = os.path.split(topology)
    stem = _ENDING.sub("", name, count=1)
    usual = os.path.join(folder, f"{stem}_params.pb")
    found = find_in_any_case(usual, keep=len(stem))
    return found or usual, found is not None
