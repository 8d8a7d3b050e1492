"""Write the table of ATen's operators from the installed torch. Run it where torch is."""

import json
import re
from pathlib import Path

import torch

TABLE = Path(__file__).parent.parent / "sdgraph/frameworks/torch/aten/schemas.tsv"
# torch gives these defaults as the numbers of its own enums.
_ENUMS = {("MemoryFormat", 0): "contiguous", ("ScalarType", 4): "int64"}


def plain(text: str) -> str:
    """Remove the marks of aliasing from a schema's text."""
    return re.sub(r"(?<=Tensor)\([a-z]!?( -> \*)?\)", "", text)


def parameter(argument: torch.Argument, signature: str) -> str:
    kind = re.findall(rf"([^\s(]+) {argument.name}[=,)]", signature)[0]
    text = f"{'*' * argument.kwarg_only}{argument.name}{'!' * argument.is_write}: {kind}"
    if not argument.has_default_value():
        return text
    default = argument.default_value
    if type(default) is int:
        default = _ENUMS.get((kind.rstrip("?"), default), default)
    return f"{text} = {json.dumps(default)}"


def rows() -> dict[str, str]:
    found = {}
    for schema in torch._C._jit_get_all_schemas():
        name = f"{schema.name}.{schema.overload_name}".rstrip(".")
        if (
            name.startswith("aten::")
            and torch._C._dispatch_has_kernel(name)
            and not re.search("backward|_foreach_|_test_", name)
            and not any(argument.is_out for argument in schema.arguments)
        ):
            signature, results = plain(str(schema)).rsplit(" -> ", 1)
            kinds = [result.split()[0] for result in results.strip("()").split(", ") if result]
            is_view = any(r.alias_info and not r.alias_info.is_write for r in schema.returns)
            parameters = "; ".join(parameter(argument, signature) for argument in schema.arguments)
            found[name.removeprefix("aten::")] = (
                f"{parameters}\t{' '.join(kinds)}\t{'view' * is_view}"
            )
    return found


if __name__ == "__main__":
    heading = (
        f"# From torch {torch.__version__}, by scripts/aten_schemas.py. schemas.py explains it.\n"
    )
    lines = [f"{name}\t{row}".rstrip("\t") + "\n" for name, row in sorted(rows().items())]
    TABLE.write_text(heading + "".join(lines), "utf-8", newline="\n")
