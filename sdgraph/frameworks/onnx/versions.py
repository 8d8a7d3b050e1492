"""Choosing a model's opset and IR version.

The IR version is the lowest possible, so that most runtimes load the model.
"""

from collections.abc import Mapping

from sdgraph.core.errors import FormatError
from sdgraph.frameworks.onnx.messages import DEFAULT_DOMAINS

# Version 4 is the first in which an initializer need not be an input.
_LOWEST = 4
_FUNCTIONS = 8
# Each opset that came with a new IR version.
_IR_SINCE_OPSET = {10: 5, 11: 6, 12: 7, 15: 8, 19: 9, 21: 10, 23: 11, 24: 12, 25: 13, 28: 14}


def default_opset(opsets: Mapping[str, int]) -> int:
    """Return the opset of ONNX's own operators, whose domain has two names; 0 if there is none."""
    versions = {opsets[domain] for domain in DEFAULT_DOMAINS if domain in opsets}
    if len(versions) > 1:
        raise FormatError(
            f"it imports ONNX's operators at both opset {min(versions)} and {max(versions)}"
        )
    return max(versions, default=0)


def ir_version_for(
    opsets: Mapping[str, int], has_functions: bool, for_dtypes: int, lowest: int = _LOWEST
) -> int:
    """Return the lowest IR version that has the opsets, the functions and the dtypes."""
    opset = max(opsets.get(domain, 0) for domain in DEFAULT_DOMAINS)
    for_opset = [version for since, version in _IR_SINCE_OPSET.items() if since <= opset]
    return max(lowest, _FUNCTIONS * has_functions, for_dtypes, *for_opset)


def opset_for(ir_version: int) -> int:
    """Return the first opset that came with this IR version, for a model of weights alone."""
    return min(since for since, version in _IR_SINCE_OPSET.items() if version >= ir_version)
