"""sdgraph ops"""

import click

import sdgraph

from .choices import DIALECT
from .describe import Json, attribute_json, count_text, hint
from .options import PATH, json_option
from .terminal import print_json, print_table, printable, say, styled


@click.command()
@click.argument("dialect", type=DIALECT, required=False, metavar="[DIALECT")
@click.argument("op", required=False, metavar="[OP]]")
@click.option("--export", type=PATH, metavar="OPLIST.pb", help="Write them as a TensorFlow OpList.")
@json_option
def ops(dialect: str | None, op: str | None, export: str | None, as_json: bool) -> None:
    """List the dialects, list one's operators, or describe one operator."""
    if export and (op or not dialect):
        raise click.UsageError("--export writes a whole dialect: name one, and no operator")
    if dialect is None:
        counts = {name: len(sdgraph.operators(name)) for name in DIALECT.choices}
        rows = ([name, count_text(count, "op")] for name, count in counts.items())
        print_json(counts) if as_json else print_table(rows, right=[1])
    elif export:
        path = str(sdgraph.export_operators(dialect, export))
        print_json({"path": path}) if as_json else say(
            f"{styled('wrote', fg='green')} {printable(path)}"
        )
    elif op is None:
        found = sdgraph.operators(dialect)
        rows = ([name, _signature(entry)] for name, entry in found.items())
        print_json(attribute_json(found)) if as_json else print_table(rows)
    else:
        found = sdgraph.operators(dialect)
        if op not in found:
            raise sdgraph.Error(f"{dialect} has no operator {op!r}{hint(op, found)}")
        print_json(attribute_json(found[op])) if as_json else _describe(found[op])


def _signature(op: Json) -> str:
    inputs, outputs = (", ".join(arg["name"] for arg in op[side]) for side in ("inputs", "outputs"))
    return f"{inputs} -> {outputs}".strip()


def _describe(op: Json) -> None:
    say(f"{styled(op['name'], bold=True)}  {op['op_type']}, {op['op_class']}")
    deprecation = op["deprecation"]
    sections = {
        "inputs": [[arg["text"]] for arg in op["inputs"]],
        "outputs": [[arg["text"]] for arg in op["outputs"]],
        "attributes": [[attr["input_type"], attr["text"]] for attr in op["attrs"]],
        "flags": [[flag] for flag in op["flags"]],
        "traits": [[name, str(value)] for name, value in op["traits"].items()],
        "deprecated": deprecation
        and [["from version {version}".format(**deprecation), deprecation["explanation"]]],
    }
    for title, rows in sections.items():
        if rows:
            say()
            say(styled(title, bold=True, fg="cyan"))
            print_table(rows, indent="  ")
