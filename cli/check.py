"""sdgraph check"""

from dataclasses import asdict

import click

import sdgraph

from .describe import count_text
from .options import PATH, json_option, reading_options
from .terminal import print_json, printable, say, styled

_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}


@click.command()
@click.argument("files", type=PATH, nargs=-1, required=True, metavar="FILE...")
@reading_options
@click.option(
    "--op-list", type=PATH, metavar="OPLIST.pb", help="Custom operators, as a TensorFlow OpList."
)
@json_option
def check(
    files: tuple[str, ...],
    from_format: str | None,
    params: str | None,
    op_list: str | None,
    as_json: bool,
) -> None:
    """Find damage and faults: in the bytes, the checksums, the graph and its operators.

    The exit status is 1 if any file has an error. Warnings alone do not count.
    """
    results = []
    for file in files:
        try:
            problems = sdgraph.check(
                file, format=from_format, params=params, op_list=op_list, warnings=True
            )
        except sdgraph.Error as error:
            problems = [sdgraph.Problem("", str(error).removeprefix(f"{file}: "))]
        errors = sum(problem.severity == "error" for problem in problems)
        results.append({"file": file, "ok": not errors, "problems": list(map(asdict, problems))})
        if not as_json:
            _print_findings(file, problems, errors)
    if as_json:
        print_json(results)
    if not all(result["ok"] for result in results):
        raise click.exceptions.Exit(1)


def _print_findings(file: str, problems: list[sdgraph.Problem], errors: int) -> None:
    verdict = styled(count_text(errors, "error"), fg="red") if errors else styled("ok", fg="green")
    say(f"{printable(file)}: {verdict}")
    for problem in problems:
        label = styled(f"{problem.severity}:", fg=_COLOURS[problem.severity])
        say(f"  {label} {printable(str(problem))}")
