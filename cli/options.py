"""The options that several commands share."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])
Shapes = dict[str, list[int | str | None]]

FORMAT = click.Choice(
    ["fb", "safetensors", "npz", "onnx", "tensorflow", "mxnet", "nnvm", "smaug"],
    case_sensitive=False,
)
OUTPUT_FORMAT = click.Choice([*FORMAT.choices, "dot"], case_sensitive=False)
DIALECT = click.Choice(
    ["samediff", "smaug", "onnx", "tensorflow", "nnvm", "mxnet", "tvm"], case_sensitive=False
)
_DIM = re.compile(r"\?|-1|[0-9]{1,18}|[A-Za-z_]\w*")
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


def part_options(command: Command) -> Command:
    for flag, text in (
        ("output", "Keep only what this value needs."),
        ("input", "Cut the graph here, or make this weight an input."),
    ):
        option = click.option(
            f"--{flag}", f"{flag}s", multiple=True, metavar="NAME", help=f"{text} Repeatable."
        )
        command = option(command)
    return command


json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def _shapes(ctx: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> Shapes:
    shapes: Shapes = {}
    for text in texts:
        name, equals, dims = text.rpartition("=")
        words = [word.strip() for word in dims.split(",")] if dims else []
        if not equals or not all(_DIM.fullmatch(word) for word in words):
            raise click.BadParameter(f"{text!r} is not such as data=1,3,224,224")
        shapes[name] = [None if w in ("?", "-1") else int(w) if w.isdecimal() else w for w in words]
    return shapes


shape_option = click.option(
    "--shape",
    "shapes",
    multiple=True,
    callback=_shapes,
    metavar="NAME=1,3,224,224",
    help="An input's shape, from which the others follow. A dim may be ? or a name. Repeatable.",
)
