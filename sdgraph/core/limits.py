"""Every limit on input. docs/limits.md explains them, and a test checks that the two agree."""

from sdgraph.core.errors import UnsupportedError

MAX_NODES = 10_000_000
MAX_UNLISTED_OUTPUTS = 100_000
MAX_RANK = 32
MAX_GRAPH_NESTING = 24
MAX_VALUE_NESTING = 16
MAX_MESSAGE_NESTING = 90
MAX_PICKLE_NESTING = 100
MAX_HEADER_BYTES = 100_000_000
MAX_TEXT_BYTES = 1 << 30
MAX_EXPANDED_BYTES = 256 << 20
MAX_EXPANSION_RATIO = 1_100
MAX_SHARING_RATIO = 32
MIN_SHARING_BYTES = 1 << 20
MIN_UNFOLDED_NODES = 200_000
MAX_UNFOLDING_RATIO = 100
MAX_SHARDS = 100_000
MAX_OTHER_FILES = 1_000
MAX_OTHER_BYTES = 16 << 20
MAX_LISTED_PROBLEMS = 1_000


def enforce(what: str, found: int, limit: int) -> None:
    """Raise UnsupportedError if `found` is over the limit."""
    if found > limit:
        raise UnsupportedError(f"{what} is {found:,}, over sdgraph's limit of {limit:,}")


def enforce_expansion(stored_bytes: int, expanded_bytes: int) -> None:
    """Refuse to turn a few stored bytes into a great many."""
    limit = max(MAX_EXPANDED_BYTES, MAX_EXPANSION_RATIO * stored_bytes)
    enforce(f"the expanded size of {stored_bytes:,} stored bytes", expanded_bytes, limit)


def most_unfolded(nodes: int) -> int:
    """Return how many nodes a graph of this many may become, when calls and loops are unfolded."""
    return max(MIN_UNFOLDED_NODES, MAX_UNFOLDING_RATIO * nodes)


class OutputBudget:
    """Limits the number of outputs that a file's nodes may claim.

    A few bytes can say that a node has any number of outputs, and each of them needs a name.
    """

    def __init__(self, file_size: int) -> None:
        self._limit = MAX_UNLISTED_OUTPUTS + file_size
        self._spent = 0

    def spend(self, count: int, name: str) -> None:
        self._spent += count * (1 + len(name) // 64)
        enforce("the number of outputs", self._spent, self._limit)
