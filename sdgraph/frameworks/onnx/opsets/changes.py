"""What ONNX's schemas say of the change of an op from one opset to the next."""

from collections.abc import Callable
from functools import cache

from onnx import defs, helper

from sdgraph.core.errors import UnsupportedError
from sdgraph.frameworks.onnx.opsets.sites import Site
from sdgraph.ops.onnx_types import schema_of
from sdgraph.translation.rules import require

# Each change in these opsets has a step, unless it only adds dtypes, or attributes and inputs whose
# absence means what the op meant before. Outside them, the op's description must be the same too.
_REVIEWED = range(7, 29)
# A hint about memory, which opset 6 dropped.
_HINT = "consumed_inputs"

Step = Callable[[Site], None]


class Steps(dict[tuple[str, int], Step]):
    """A table of steps, by op and by the opset at which it changed. A step edits a node in place."""

    def at(self, since: int, ops: str) -> Callable[[Step], Step]:
        """Register a step for the change at opset `since` of these ops, separated by spaces."""

        def register(step: Step) -> Step:
            self.update({(op, since): step for op in ops.split()})
            return step

        return register


@cache
def changed_ops(opset: int) -> frozenset[str]:
    """Return the ops that this opset adds, or defines anew."""
    schemas = defs.get_all_schemas_with_history()
    return frozenset(s.name for s in schemas if not s.domain and s.since_version == opset)


def required_schema(op: str, opset: int) -> defs.OpSchema:
    """Return the schema of one of ONNX's own ops, and refuse an op that the opset lacks."""
    if (schema := schema_of(op, "", opset)) is None:
        raise UnsupportedError(f"ONNX has no {op} at opset {opset}")
    return schema


def is_defined(op: str, opset: int) -> bool:
    schema = schema_of(op, "", opset)
    return schema is not None and not schema.deprecated


def require_same_meaning(op: str, since: int) -> None:
    require(schema_of(op, "", since - 1), f"it first appears in opset {since}")
    require(keeps_meaning(op, since), f"its definition changes at opset {since}")


@cache
def keeps_meaning(op: str, since: int) -> bool:
    """Return whether every node of the older op means the same under the newer one."""
    old, new = required_schema(op, since - 1), required_schema(op, since)
    old_defaults, new_defaults = _defaults(old), _defaults(new)
    return (
        not (old.deprecated or new.deprecated)
        and all(new_defaults.get(name, ...) == value for name, value in old_defaults.items())
        and not any(a.required for name, a in new.attributes.items() if name not in old_defaults)
        and (new.min_input <= old.min_input and new.max_input >= old.max_input)
        and (new.min_output <= old.min_output and new.max_output >= old.max_output)
        and (since in _REVIEWED or bool(new.doc and _words(new) == _words(old)))
    )


def _defaults(schema: defs.OpSchema) -> dict[str, object]:
    return {
        name: helper.get_attribute_value(a.default_value) if a.default_value.name else None
        for name, a in schema.attributes.items()
        if name != _HINT
    }


def _words(schema: defs.OpSchema) -> list[str]:
    """Return the words of the op's description, and of its attributes' descriptions."""
    described = [a for name, a in sorted(schema.attributes.items()) if name != _HINT]
    return " ".join([schema.doc or "", *(a.description for a in described)]).split()


def fit_to_older(site: Site, since: int) -> None:
    """Drop the attributes, inputs and outputs that the older op lacks. Refuse any that is in use."""
    node = site.node
    old, new = (required_schema(node.op_type, opset) for opset in (since - 1, since))
    for attribute in list(node.attribute):
        if (name := attribute.name) not in old.attributes and name in new.attributes:
            value = helper.get_attribute_value(attribute)
            is_default = set(value) <= {1} if name == "dilations" else value == _defaults(new)[name]
            require(is_default, f"{name}={site.get(name)!r:.60} needs opset {since}")
            site.pop(name)
    for names, most, formals in (
        (node.input, old.max_input, new.inputs),
        (node.output, old.max_output, new.outputs),
    ):
        for name, formal in zip(names[most:], formals[most:], strict=False):
            require(not name, f"its {formal.name} needs opset {since}")
        del names[most:]
