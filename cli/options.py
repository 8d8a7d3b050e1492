"""The options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

FORMAT = click.Choice(["fb", "safetensors", "npz", "onnx", "smaug"], case_sensitive=False)
# The library reports a missing or unreadable file, as it does any other refused input.
PATH = click.Path(readable=False)


def reading_options(command: Command) -> Command:
    command = click.option(
        "--params",
        type=PATH,
        metavar="FILE",
        help="The weights of a model of two files, if they are not beside it under the usual name.",
    )(command)
    return click.option(
        "--from",
        "from_format",
        type=FORMAT,
        help="The input's format. By default its content tells.",
    )(command)


json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
