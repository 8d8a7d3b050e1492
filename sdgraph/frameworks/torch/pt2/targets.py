"""A node's target, such as `torch.ops.aten.add.Tensor`, as a domain and an op. It stays text."""

import re

from sdgraph.core.node import NodeRecord

_MODULES = ("_operator", "math", "torch")
# The domain of a target in any other form, which is then the op as it is.
_UNKNOWN = "python"
# Where torch 2.4 has `no_grad`.
_OLD_WRAPPERS = "torch._higher_order_ops.wrap."


def split_target(target: str) -> tuple[str, str]:
    """Return the domain, which is empty for ATen, and the op, without the overload `default`."""
    if target.startswith(_OLD_WRAPPERS):
        return "higher_order", target.removeprefix(_OLD_WRAPPERS)
    if match := re.fullmatch(r"torch\.ops\.(\w+)\.(.+?)(\.default)?|(\w+)\.(\w+)", target):
        domain, op = match[1] or match[4], match[2] or match[5]
        node = NodeRecord("", op, domain="" if domain == "aten" else domain)
        if target_of(node) == target:
            return node.domain, op
    return _UNKNOWN, target


def target_of(node: NodeRecord) -> str:
    if node.domain == _UNKNOWN:
        return node.op
    if node.domain in _MODULES:
        return f"{node.domain}.{node.op}"
    overload = "" if "." in node.op or node.domain == "higher_order" else ".default"
    return f"torch.ops.{node.domain or 'aten'}.{node.op}{overload}"
