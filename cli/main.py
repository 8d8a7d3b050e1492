"""The command group: exit codes, errors and warnings."""

import os
import signal
import sys
import warnings
from typing import Any

import click

import sdgraph

from .check import check
from .convert import convert
from .describe import hint
from .diff import diff
from .info import info
from .listings import nodes, tensors
from .ops import ops
from .run import run
from .terminal import complain, printable, say
from .view import view


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if not (args[0] in self.commands or args[0].startswith("-") or ctx.resilient_parsing):
            ctx.fail(f"there is no command {args[0]!r}{hint(args[0], self.commands)}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = lambda message, *_, **__: complain("warning", message)
            try:
                result = super().invoke(ctx)
                sys.stdout.flush()
                return result
            except sdgraph.Error as error:
                complain("error", Exception.__str__(error))
                for line in error.details:
                    say(f"  {printable(line)}", sys.stderr)
            except MemoryError:
                complain("error", "there is not enough memory")
            except BrokenPipeError:
                # The reader has what it wanted. Python's last flush must not find the pipe again.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                ctx.exit(0)
        raise click.exceptions.Exit(1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="sdgraph-toolkit", prog_name="sdgraph")
def commands() -> None:
    """Store, inspect and convert neural-network graphs.

    \b
    Examples:
      sdgraph convert lenet_topo.pbtxt lenet.fb
      sdgraph info lenet.fb
      sdgraph tensors lenet.fb 'conv*'

    Exit status: 0 for success, 1 for a refused input, a problem found or a difference, 2 for wrong
    usage. For completion in bash: eval "$(_SDGRAPH_COMPLETE=bash_source sdgraph)"
    """


for command in (convert, info, tensors, nodes, view, check, diff, run, ops):
    commands.add_command(command)


def main() -> None:
    # Ending by an exception lets a conversion remove its temporary files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    commands(prog_name="sdgraph")
