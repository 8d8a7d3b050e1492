"""What a program says of its inputs and outputs: their kinds, their nesting and their sizes' ranges."""

import json

from sdgraph.frameworks.torch.aten.residue import Json
from sdgraph.frameworks.torch.pt2.codec import checked, tagged

# The kinds of input that the archive has the data of.
WEIGHT_KINDS = ("parameter", "buffer", "tensor_constant")
_LEAF: Json = {"type": None, "context": None, "children_spec": []}


def weight_in(spec: Json) -> tuple[str, str] | None:
    """Return the table that has an input's data, and its name there; or None if it is no weight."""
    kind, fields = tagged(spec)
    if kind not in WEIGHT_KINDS:
        return None
    is_constant = kind == "tensor_constant" or fields.get("persistent") is False
    return "constants" if is_constant else "weights", checked(fields[f"{kind}_name"], str)


def metadata_of(program: Json) -> dict[str, str]:
    """Return the version of torch, and the ranges of the open dims, as text."""
    ranges = []
    for symbol, bounds in program.get("range_constraints", {}).items():
        parts = bounds["min_val"], symbol, bounds["max_val"]
        ranges.append(" <= ".join(str(part) for part in parts if part is not None))
    found = {
        "torch_version": str(program.get("torch_version", "")),
        "dim_ranges": "; ".join(ranges),
    }
    return {key: text for key, text in found.items() if text}


def _tuple_of(children: list[Json]) -> Json:
    return {"type": "builtins.tuple", "context": "null", "children_spec": children}


def flat_call(inputs: list[str], output_count: int) -> Json:
    """Return the entry for a module that takes its inputs one by one, and gives a tuple or one value."""
    keywords = {"type": "builtins.dict", "context": "[]", "children_spec": []}
    signature = {
        "inputs": [],
        "outputs": [],
        "in_spec": json.dumps([1, _tuple_of([_tuple_of([_LEAF] * len(inputs)), keywords])]),
        "out_spec": json.dumps(
            [1, _LEAF if output_count == 1 else _tuple_of([_LEAF] * output_count)]
        ),
        "forward_arg_names": inputs,
    }
    return {"fqn": "", "signature": signature}
