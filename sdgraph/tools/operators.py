"""A dialect's operators, described as plain data or exported as an OpList."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sdgraph.core.errors import naming
from sdgraph.frameworks.registry import DIALECTS, op_list_bytes, read_op_list
from sdgraph.storage.location import LocalPath
from sdgraph.tools.locating import PathLike, path_text
from sdgraph.tools.translating import require_dialect

if TYPE_CHECKING:
    from sdgraph.ops.definition import Arg, Attr, OpDef


def _definitions(dialect: str) -> Mapping[str, "OpDef"]:
    require_dialect(dialect)
    return DIALECTS[dialect].operators()


def operators(dialect: str) -> dict[str, dict[str, Any]]:
    """Return a dialect's operators by name, each as `sdgraph ops --json` prints it."""
    ops = _definitions(dialect)
    return {name: _describe_op(ops[name]) for name in sorted(ops)}


def _describe_op(op: "OpDef") -> dict[str, object]:
    traits = (
        "visible_outputs",
        "mutated_inputs",
        "ignored_inputs",
        "in_place",
        "layouts",
        "graph_inputs",
    )
    return {
        "name": op.name,
        "inputs": list(map(_describe_arg, op.inputs)),
        "outputs": list(map(_describe_arg, op.outputs)),
        "attrs": list(map(_describe_attr, op.attrs.values())),
        "flags": list(op.flags),
        "deprecation": op.deprecation
        and dict(zip(("version", "explanation"), op.deprecation, strict=True)),
        "op_type": op.op_type.name,
        "op_class": op.op_class.name,
        "traits": {name: getattr(op, name) for name in traits if getattr(op, name)}
        | ({"shape_rule": True} if op.shape_rule else {}),
    }


def _describe_arg(arg: "Arg") -> dict[str, object]:
    from sdgraph.ops.notation import spell_arg

    return arg._asdict() | {"text": spell_arg(arg)}


def _describe_attr(attr: "Attr") -> dict[str, object]:
    from sdgraph.ops.notation import spell_attr

    return attr._asdict() | {"input_type": attr.input_type.name, "text": spell_attr(attr)}


def export_operators(dialect: str, path: PathLike) -> Path:
    """Write a dialect's operators as a TensorFlow OpList; as text if the name ends in txt."""
    from sdgraph.storage.output import Output

    ops, target = _definitions(dialect), path_text(path)
    data = op_list_bytes([ops[name] for name in sorted(ops)], target.lower().endswith("txt"))
    with Output(target, {}) as output:
        output.model.write(data)
    return Path(target)


def custom_operators(path: PathLike | None) -> Mapping[str, "OpDef"]:
    """Read the user's operator definitions from an OpList file, if there is one."""
    if path is None:
        return {}
    with naming(path_text(path)):
        return read_op_list(LocalPath(path_text(path)).open())
