"""sdgraph view"""

import sys
import time
from contextlib import suppress

import click

import sdgraph

from .inspecting import open_to_inspect
from .options import (
    PATH,
    Shapes,
    json_option,
    part_options,
    reading_options,
    shape_option,
    signature_option,
)
from .terminal import print_json, say


@click.command()
@click.argument("file", type=PATH)
@reading_options
@signature_option
@shape_option
@part_options
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="N",
    help="By default, any that is free.",
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@json_option
def view(
    file: str,
    from_format: str | None,
    params: str | None,
    signature: str | None,
    shapes: Shapes,
    inputs: tuple[str, ...],
    outputs: tuple[str, ...],
    port: int,
    no_browser: bool,
    as_json: bool,
) -> None:
    """Show a model in Netron, until Ctrl-C.

    The page is served on this machine only, and no weight is read. It needs the [view] extra.
    """
    graph = open_to_inspect(file, from_format, params, signature)
    graph = sdgraph.infer(graph, shapes) if shapes else graph
    if inputs or outputs:
        graph = sdgraph.extract(graph, inputs or None, outputs or None)
    with sdgraph.view(graph, port=port) as url, suppress(KeyboardInterrupt):
        print_json({"url": url}) if as_json else say(url)
        sys.stdout.flush()
        say("Press Ctrl-C to stop.", sys.stderr)
        if not no_browser and sys.stdout.isatty():
            click.launch(url)
        while True:
            time.sleep(3600)
