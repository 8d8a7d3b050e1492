"""Finding the params file of a topology."""

import re

from sdgraph.storage.location import Location, sibling_in_any_case

_ENDING = re.compile(r"(_topo)?(\.[^.]*)?$", re.IGNORECASE)
_PARAMS = "_params.pb"


def params_beside(topology: Location) -> tuple[Location, bool]:
    """Return where the params file is or would be, and whether it exists."""
    stem = _ENDING.sub("", topology.name, count=1)
    found = sibling_in_any_case(topology, stem, _PARAMS)
    return found or topology.sibling(stem + _PARAMS), found is not None
