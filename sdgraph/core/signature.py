"""A model's entry points."""

from collections.abc import Mapping
from typing import NamedTuple


class Signature(NamedTuple):
    """A way to call a model. `inputs` and `outputs` map its own keys to the names of values."""

    inputs: Mapping[str, str]
    outputs: Mapping[str, str]
    # The entry of `graph.functions` that has those values; None for the graph itself.
    function: str | None = None
