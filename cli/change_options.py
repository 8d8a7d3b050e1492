"""The options of `convert` that change a model."""

import click

import sdgraph

from .choices import byte_count
from .options import Command, single_option


def _parse_renames(
    ctx: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, str]:
    rules: dict[str, str] = {}
    for text in texts:
        old, _, new = text.partition("=")
        if not old or not new or "=" in new:
            raise click.BadParameter(f"{text!r} is not such as old=new, or 'model.*=*'")
        if new.count("*") not in (0, old.count("*")):
            raise click.BadParameter(
                f"in {text!r}, give the new name as many * as the old, or none"
            )
        if rules.setdefault(old, new) != new:
            raise click.BadParameter(f"{old!r} is given two new names")
    return rules


def _size(text: str) -> int:
    try:
        return byte_count(text)
    except sdgraph.Error as error:
        raise click.BadParameter(str(error)) from None


def change_options(command: Command) -> Command:
    """Add --cast, --rename, --only, --drop, --simplify and --shard-size to a command."""
    options = [
        single_option(
            "--cast",
            type=click.Choice(["float16", "bfloat16", "float32"], case_sensitive=False),
            help="Store floating-point weights in this dtype. A graph keeps its inputs' and outputs'.",
        ),
        click.option(
            "--rename",
            multiple=True,
            callback=_parse_renames,
            metavar="OLD=NEW",
            help="Rename tensors or other values, as in 'model.*=*'. Repeatable.",
        ),
        click.option(
            "--only", multiple=True, metavar="PATTERN", help="Keep only these tensors. Repeatable."
        ),
        click.option(
            "--drop", multiple=True, metavar="PATTERN", help="Leave out these tensors. Repeatable."
        ),
        click.option(
            "--simplify",
            is_flag=True,
            help="Fold constants, and remove nodes that ONNX does not need.",
        ),
        single_option(
            "--shard-size",
            type=click.types.FuncParamType(_size),
            metavar="2GB",
            help="Write shards with at most this much of tensors in each, and their index.",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command
