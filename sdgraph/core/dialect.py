"""What a dialect says about the shape of its graphs, apart from its operators' signatures."""

from typing import Literal, NamedTuple


class Dialect(NamedTuple):
    name: str
    # Holds `ops.py`, `meaning.py` and the rules; None for a dialect that is not ours.
    package: str | None = None
    # How bad it is for two nodes to have one name; None if it is normal.
    repeated_names: Literal["error", "warning"] | None = None
    # The ops whose outputs may lead back to an earlier node.
    loop_ops: tuple[str, ...] = ()
    # The ops that may read their own output.
    self_reading_ops: tuple[str, ...] = ()
    # The ops whose payload is the tensor of their output's name.
    constant_ops: tuple[str, ...] = ()
    # The ops whose output is an input of the graph.
    input_ops: tuple[str, ...] = ()
    # The ops that read a stored tensor, which a model without its weights lacks.
    data_ops: tuple[str, ...] = ()
    # Whether each node must come after those whose results it reads.
    is_ordered: bool = False
