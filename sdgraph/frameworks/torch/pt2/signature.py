"""What a program says of its inputs and outputs: their kinds, their nesting and their sizes' ranges."""

import json

from sdgraph.core.content import Content
from sdgraph.core.errors import UnsupportedError
from sdgraph.frameworks.torch.aten.residue import Json, kept_in, of_value, well_formed
from sdgraph.frameworks.torch.pt2.codec import checked, size_of, tagged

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
    ranges = [_range_text(*pair) for pair in program.get("range_constraints", {}).items()]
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


def require_sizes_in_range(content: Content) -> None:
    """Refuse an input that was given a size outside the range that its open dim was exported for."""
    with well_formed("what it keeps of its torch.export archive"):
        ranges = kept_in(content.residue).get("program", {}).get("range_constraints", {})
        for name in content.inputs:
            exported = map(size_of, of_value(content, name).get("meta", {}).get("sizes", ()))
            for symbol, size in zip(exported, content.type_of(name).shape or (), strict=False):
                if symbol in ranges and isinstance(size, int):
                    low, high = ranges[symbol]["min_val"] or 0, ranges[symbol]["max_val"]
                    # Exporting assumes that a size is at least 2, but torch then takes 0 and 1 too.
                    if (low > 2 and size < low) or (high is not None and size > high):
                        raise UnsupportedError(
                            f"input {name!r} has the size {size}, but the program was exported for "
                            f"{_range_text(symbol, ranges[symbol])}"
                        )


def _range_text(symbol: object, bounds: Json) -> str:
    parts = bounds["min_val"], symbol, bounds["max_val"]
    return " <= ".join(str(part) for part in parts if part is not None)
