"""Finding a graph's faults of type and shape by translating it."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress

from sdgraph.core import limits
from sdgraph.core.content import Content
from sdgraph.core.errors import FormatError, UnsupportedError
from sdgraph.core.problems import Report
from sdgraph.core.value import Value
from sdgraph.translation.builder import Builder
from sdgraph.translation.lowering import Frontend, Lowering
from sdgraph.translation.rules import Rules


def checked_types(
    content: Content, frontend: Callable[[Content, Collection[str]], Frontend], report: Report
) -> Mapping[str, Value]:
    """Return the values' types, as far as there are rules. The first conflict goes to the report."""
    most = limits.most_unfolded(len(content.nodes))
    # What else stops it is reported by other checks, or is no fault.
    with suppress(FormatError, UnsupportedError):
        lowering = Lowering(frontend(content, ()), Builder(True, most, Rules()), "onnx")
        try:
            return lowering.types()
        finally:
            if lowering.failures.conflict:
                report.add("", lowering.failures.conflict)
    return {}
