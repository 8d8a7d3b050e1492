"""The options that several commands share."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import click

import sdgraph

from .choices import FORMAT

Command = TypeVar("Command", bound=Callable[..., object])
Shapes = dict[str, list[int | str | None]]

_DIM = re.compile(r"\?|-1|[0-9]{1,18}|[A-Za-z_]\w*")
# The library reports a missing or unreadable file, as it does any other refused input.
PATH = click.Path(readable=False)


def _only_value(ctx: click.Context, option: click.Parameter, values: tuple[object, ...]) -> object:
    if len(set(values)) > 1:
        raise click.BadParameter(
            f"it is given as {values[0]!r} and as {values[-1]!r}; give it once"
        )
    if "" in values:
        raise click.BadParameter("it is empty")
    return values[0] if values else None


def single_option(
    *names: str, type: "click.ParamType[Any]", help: str, metavar: str | None = None
) -> Callable[[Command], Command]:
    """Make an option that refuses a second value, where click would keep the last."""
    return click.option(
        *names, type=type, help=help, metavar=metavar, multiple=True, callback=_only_value
    )


def reading_options(command: Command) -> Command:
    """Add --from and --params to a command."""
    command = single_option(
        "--params",
        type=PATH,
        metavar="FILE",
        help="The weights of a model of two files, if they are not beside it under the usual name.",
    )(command)
    return single_option(
        "--from",
        "from_format",
        type=FORMAT,
        help="The input's format. By default it is detected from the content.",
    )(command)


def signature_option(command: Command) -> Command:
    """Add --signature to a command."""
    return single_option(
        "--signature",
        type=click.STRING,
        metavar="NAME",
        help="The entry point, of a model that has several. `info` lists them.",
    )(command)


def part_options(command: Command) -> Command:
    """Add --input and --output to a command."""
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


def _parse_shapes(ctx: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> Shapes:
    shapes: Shapes = {}
    for text in texts:
        name, equals, dims = text.rpartition("=")
        words = [word.strip() for word in dims.split(",")] if dims else []
        if not equals or not all(_DIM.fullmatch(word) for word in words):
            raise click.BadParameter(f"{text!r} is not such as data=1,3,224,224")
        shape = [None if w in ("?", "-1") else int(w) if w.isdecimal() else w for w in words]
        if shapes.setdefault(name, shape) != shape:
            raise click.BadParameter(f"{name!r} is given two shapes")
    return shapes


def _parse_dtypes(
    ctx: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, str]:
    dtypes: dict[str, str] = {}
    for text in texts:
        name, equals, dtype = text.rpartition("=")
        if not equals:
            raise click.BadParameter(f"{text!r} is not such as data=float32")
        if not _is_dtype(dtype):
            raise click.BadParameter(
                f"{dtype!r} is not the name of a dtype, such as float32, int64, bool or string"
            )
        if dtypes.setdefault(name, dtype) != dtype:
            raise click.BadParameter(f"{name!r} is given two dtypes")
    return dtypes


def _is_dtype(name: str) -> bool:
    """Return whether this is the full name of a dtype.

    A short name is ambiguous: "float" is float32 in most frameworks, and float64 in numpy.
    """
    try:
        return sdgraph.Value(name).dtype_name == name
    except sdgraph.Error:
        return False


shape_option = click.option(
    "--shape",
    "shapes",
    multiple=True,
    callback=_parse_shapes,
    metavar="NAME=1,3,224,224",
    help="An input's shape, from which the others follow. A name or ? opens a dim. Repeatable.",
)

dtype_option = click.option(
    "--dtype",
    "dtypes",
    multiple=True,
    callback=_parse_dtypes,
    metavar="NAME=float32",
    help="An input's dtype, such as at a cut where the model states none. Repeatable.",
)
