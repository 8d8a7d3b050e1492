"""sdgraph convert"""

import sys
from typing import Any

import click

import sdgraph

from .change_options import change_options
from .choices import (
    BACKEND,
    DIALECT,
    OUTPUT_FORMAT,
    advice_for,
    format_examples,
    is_folder_of_models,
)
from .describe import files_json
from .options import (
    PATH,
    dtype_option,
    json_option,
    part_options,
    reading_options,
    shape_option,
    signature_option,
    single_option,
)
from .progress import ProgressBar
from .terminal import complain, print_json, print_written


class _Convert(click.Command):
    """A command whose help lists the formats, including those of other packages."""

    def format_help_text(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        super().format_help_text(ctx, formatter)
        with formatter.section("The ending of DST chooses the format"):
            formatter.write_dl(format_examples())


@click.command(cls=_Convert)
@click.argument("sources", type=PATH, nargs=-1, required=True, metavar="SRC...")
@click.argument("dst", type=PATH)
@reading_options
@signature_option
@single_option(
    "--to",
    "to_format",
    type=OUTPUT_FORMAT,
    help="The output's format. By default the name chooses.",
)
@single_option("--ops", type=DIALECT, help="Translate to this dialect, where the format holds any.")
@shape_option
@dtype_option
@part_options
@single_option("--opset", type=click.IntRange(1), metavar="N", help="The ONNX opset to write.")
@single_option(
    "--backend",
    type=BACKEND,
    help="The backend, for a dialect that has several; smv is an accelerator, in float16.",
)
@change_options
@single_option("--jobs", type=click.IntRange(1), metavar="N", help="Convert N models at a time.")
@single_option(
    "--scheduler",
    type=click.STRING,
    metavar="ADDRESS",
    help="Convert on a running Dask cluster, whose workers see the same files.",
)
@json_option
def convert(
    sources: tuple[str, ...],
    dst: str,
    jobs: int | None,
    scheduler: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Convert a model from one format to another, or many into a folder.

    Operators are translated where the format needs others, or on --ops.
    DST may be SRC. If anything fails, nothing is written.

    With several sources, or a DST that ends in a slash, DST is a folder and --to names the format.
    A model that fails does not stop the others.
    """
    options = {name: None if value == () else value for name, value in options.items()}
    if len(sources) > 1 or jobs or scheduler or is_folder_of_models(dst, options["to_format"]):
        from .batch import convert_batch

        convert_batch(sources, dst, jobs, scheduler, as_json, options)
        return
    with ProgressBar() as bar:
        progress = bar.update if sys.stderr.isatty() else None
        paths = sdgraph.convert(sources[0], dst, progress=progress, **options)
    if not options["ops"] and not as_json and (note := advice_for(dst, options["to_format"])):
        complain("note", note)
    if as_json:
        print_json({"files": files_json(paths)})
    else:
        print_written(files_json(paths))
