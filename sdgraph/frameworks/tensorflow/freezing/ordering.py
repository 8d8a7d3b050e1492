"""Making sure that the uses of an assigned variable come in one order."""

from sdgraph.core.errors import UnsupportedError
from sdgraph.frameworks.tensorflow.freezing.loading import Resource


class Ordering:
    """Gives each use a bit. A use must have the bits of those that it could otherwise race with."""

    def __init__(self) -> None:
        self._next_bit = 1
        self._last_write: dict[Resource, int] = {}
        self._reads_since: dict[Resource, int] = {}

    def use(self, variable: Resource, earlier: int, writes: bool) -> int:
        """Record a use that comes after the uses in `earlier`. Return those, with its own bit."""
        needed = self._last_write.get(variable, 0) | writes * self._reads_since.get(variable, 0)
        if needed & ~earlier:
            raise race(variable)
        bit, self._next_bit = self._next_bit, self._next_bit << 1
        if writes:
            self._last_write[variable], self._reads_since[variable] = bit, 0
        else:
            self._reads_since[variable] = self._reads_since.get(variable, 0) | bit
        return earlier | bit


def race(variable: Resource) -> UnsupportedError:
    return UnsupportedError(
        f"it uses and assigns the variable {variable.node.name!r} in no fixed order, so TensorFlow's "
        "own result may vary"
    )
