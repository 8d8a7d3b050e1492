"""sdgraph diff"""

from dataclasses import asdict
from functools import partial

import click

import sdgraph

from .choices import FORMAT
from .describe import Json, attribute_json, count_text
from .options import PATH, Shapes, json_option, shape_option, signature_option
from .terminal import complain, print_json, print_table, printable, say, showing_notes, styled

_SIGNS = {"added": ("+", "green"), "removed": ("-", "red"), "changed": ("~", "yellow")}
_TOLERANCE = click.FloatRange(0)


@click.command()
@click.argument("files", type=PATH, nargs=2, metavar="A B")
@click.option(
    "--rtol", type=_TOLERANCE, metavar="R", help="Numbers may differ by this much of A's."
)
@click.option("--atol", type=_TOLERANCE, metavar="A", help="Numbers may differ by this much.")
@click.option("--ignore-dtype", is_flag=True, help="Compare only the numbers of tensors.")
@click.option("--stats", is_flag=True, help="List each tensor's relative L2 error and cosine.")
@click.option("--run", is_flag=True, help="Compare what they compute, instead of what they hold.")
@click.option(
    "--feed", type=PATH, metavar="IN.npz", help="The inputs of --run. By default, seeded numbers."
)
@shape_option
@click.option(
    "--from",
    "formats",
    type=FORMAT,
    multiple=True,
    help="The format of both; or twice, of each. By default their content tells.",
)
@click.option(
    "--params",
    type=PATH,
    metavar="FILE",
    multiple=True,
    help="A's weights, if they are not beside it under the usual name; a second time, B's.",
)
@signature_option
@json_option
def diff(
    files: tuple[str, str],
    rtol: float | None,
    atol: float | None,
    ignore_dtype: bool,
    stats: bool,
    run: bool,
    feed: str | None,
    shapes: Shapes,
    formats: tuple[str, ...],
    params: tuple[str, ...],
    signature: str | None,
    as_json: bool,
) -> None:
    """Show how model B differs from model A, in any two formats. Exits 1 if it does.

    With --run, which also works across dialects, both run on the same inputs, and it names the
    first value that has the same name in both and differs. Both run through sdgraph's own
    translation to ONNX, so this does not check that translation.
    """
    if (feed or shapes) and not run:
        raise click.UsageError("--feed and --shape are for --run")
    if run and (stats or ignore_dtype):
        raise click.UsageError("--stats and --ignore-dtype are for the tensors, and not for --run")
    if max(len(formats), len(params)) > 2:
        raise click.UsageError("--from and --params may each be given twice at most")
    sides = zip(files, (formats * 2 or [None] * 2), (*params, None, None), strict=False)
    openers = [
        partial(sdgraph.open, file, format=name, params=weights or None)
        for file, name, weights in sides
    ]
    a, b = graphs = [opener() for opener in openers]
    if signature is not None:
        # One of them may be the translation of that signature, and so have none.
        has_any = [bool(sdgraph.signatures(graph)) for graph in graphs]
        a, b = (
            opener(signature=signature) if has or not any(has_any) else graph
            for opener, graph, has in zip(openers, graphs, has_any, strict=True)
        )
    if shapes:
        a, b = sdgraph.infer(a, shapes), sdgraph.infer(b, shapes)
    feeds = dict(sdgraph.open(feed).tensors) if feed else None
    with showing_notes():
        found = sdgraph.diff(
            a, b, rtol=rtol, atol=atol, run=run, feeds=feeds, ignore_dtype=ignore_dtype
        )
    figures = sdgraph.diff_stats(a, b) if stats else {}
    if as_json:
        result = {"equal": not found, "differences": list(map(asdict, found))}
        print_json(attribute_json(result | ({"stats": figures} if stats else {})))
    else:
        measured = {row["name"] for row in figures.get("tensors", ()) if row["relative_l2"]}
        for difference in found:
            if not (
                difference.kind == "tensor" and difference.count and difference.name in measured
            ):
                say(_line(difference))
        if stats:
            _print_stats(figures["tensors"], figures["total"])
        if not found:
            say("they compute the same" if run else "no differences")
        if not run and a.dialect and b.dialect and a.dialect != b.dialect:
            complain("note", "to compare two dialects by what they compute, add --run")
    raise click.exceptions.Exit(1 if found else 0)


def _print_stats(tensors: list[Json], total: Json) -> None:
    """Print the tensors whose numbers differ, and the total of all."""
    changed = [row for row in tensors if row["relative_l2"]]
    label = f"total ({len(changed):,} of {count_text(len(tensors), 'tensor')} changed)"
    rows = [
        [
            row["name"],
            f"{row['relative_l2']:.3e}",
            "-" if row["cosine"] is None else f"{row['cosine']:.8f}",
            f"{row['max_abs_error']:.3e}",
            f"{row['elements']:,}",
        ]
        for row in (*changed, total | {"name": label})
    ]
    titles = ["tensor", "relative L2", "cosine", "largest error", "elements"]
    print_table([titles, *rows], right=[1, 2, 3, 4])


def _line(difference: sdgraph.Difference) -> str:
    sign, colour = _SIGNS[difference.change]
    kind = "they first part at" if difference.kind == "value" else difference.kind
    detail = f": {difference.detail}" if difference.detail else ""
    return f"{styled(f'{sign} {kind}', fg=colour)} {printable(f'{difference.name!r}{detail}')}"
