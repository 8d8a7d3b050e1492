"""What one framework brings to sdgraph."""

from collections.abc import Sequence

from sdgraph.frameworks.dialect import Dialect
from sdgraph.frameworks.format import Format


class Framework:
    """A framework's formats and dialects.

    Each of sdgraph's own is the `FRAMEWORK` of a folder, and has a line in registry.py. Another
    package names its own in the entry-point group `sdgraph.frameworks`.
    """

    def __init__(self, formats: Sequence[Format] = (), dialects: Sequence[Dialect] = ()) -> None:
        self.formats, self.dialects = formats, dialects
