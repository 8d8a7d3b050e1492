"""The command group: exit codes, errors and warnings."""

import signal
import sys
import warnings

import click

import sdgraph

from .check import check
from .convert import convert
from .deferred import defer_ml_dtypes
from .describe import hint
from .diff import diff
from .info import info
from .listings import nodes, tensors
from .ops import ops
from .run import run
from .terminal import complain, print_error, silence
from .view import view

# The commands whose exit status is their answer.
_VERDICTS = ("check", "diff")
_EXIT_SIGNALS = [
    number
    for name in ("HUP", "QUIT", "TERM", "XCPU", "ALRM", "VTALRM", "PROF", "USR1", "USR2", "PWR")
    if (number := getattr(signal, f"SIG{name}", None))
]


class _Commands(click.Group):
    """The command group. It turns errors and warnings into messages and an exit status."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if not (args[0] in self.commands or args[0].startswith("-") or ctx.resilient_parsing):
            ctx.fail(f"there is no command {args[0]!r}{hint(args[0], self.commands)}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> None:
        status = 0
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = lambda message, *_, **__: complain("warning", message)
            try:
                status = self._status_of(ctx)
                sys.stdout.flush()
            except BrokenPipeError:
                silence(sys.stdout)
                # The reader has what it wanted, but a verdict that was cut short is no success.
                status = status or int(ctx.invoked_subcommand in _VERDICTS)
            except OSError as error:
                silence(sys.stdout)
                complain("error", f"{error.filename or 'the output'}: {error.strerror}")
                status = 1
        ctx.exit(status)

    def _status_of(self, ctx: click.Context) -> int:
        try:
            super().invoke(ctx)
        except click.exceptions.Exit as ending:
            return ending.exit_code
        except sdgraph.Error as error:
            print_error(error)
            return 1
        except MemoryError:
            complain("error", "there is not enough memory")
            return 1
        return 0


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


def _exit_on_signal(number: int, frame: object) -> None:
    """Exit by an exception, so that a conversion can remove its temporary files."""
    # A closing terminal sends SIGHUP twice, and the second must not interrupt the clean-up.
    for other in _EXIT_SIGNALS:
        signal.signal(other, signal.SIG_IGN)
    sys.exit(128 + number)


def main() -> None:
    """Run the command line."""
    for number in _EXIT_SIGNALS:
        # Under nohup, SIGHUP stays ignored.
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, _exit_on_signal)
    defer_ml_dtypes()
    commands(prog_name="sdgraph")
