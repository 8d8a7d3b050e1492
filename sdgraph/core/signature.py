"""A model's entry points."""

from collections.abc import Mapping
from typing import NamedTuple

from sdgraph.core.value import Value


class Signature(NamedTuple):
    """A way to call a model. `inputs` and `outputs` map its own keys to the names of values."""

    inputs: Mapping[str, str]
    outputs: Mapping[str, str]
    # The types of those values, by name.
    values: Mapping[str, Value]
    # The entry of `graph.functions` that has them, if one does.
    function: str | None = None
    # In a SavedModel, the tags of its meta graph, and its method's name.
    tags: tuple[str, ...] = ()
    method: str = ""
