"""Cleaning up before a signal ends the process."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType

# The signals that a terminal, a user or a scheduler sends to end a process.
_TERMINATING = [
    number
    for name in ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGXCPU")
    if (number := getattr(signal, name, None))
]


class SignalGuard:
    """Calls `clean_up` when a signal is about to end the process, and then lets it do so.

    A signal that the program handles or ignores is left alone. Only the main thread can be guarded.
    """

    def __init__(self, clean_up: Callable[[], None]) -> None:
        self._clean_up = clean_up
        self._process = os.getpid()
        self._replaced: dict[int, SignalGuard | signal.Handlers] = {}
        self._is_deferring = False
        self._pending: int | None = None

    def install(self) -> None:
        """Take over the signals that would end the process."""
        with suppress(ValueError):
            for number in _TERMINATING:
                old = signal.getsignal(number)
                if old is signal.SIG_DFL or isinstance(old, SignalGuard):
                    signal.signal(number, self)
                    self._replaced[number] = old

    def remove(self) -> None:
        """Put the earlier handlers back."""
        for number, old in self._replaced.items():
            if signal.getsignal(number) is self:
                signal.signal(number, old)

    @contextmanager
    def deferring(self) -> Iterator[None]:
        """Let the block finish before a signal takes effect."""
        self._is_deferring = True
        try:
            yield
        finally:
            self._is_deferring = False
            if self._pending:
                self(self._pending, None)

    def __call__(self, number: int, frame: FrameType | None) -> None:
        # A forked worker inherits the handler, but the files are its parent's.
        if os.getpid() == self._process:
            if self._is_deferring:
                self._pending = number
                return
            self._clean_up()
        signal.signal(number, self._replaced.get(number, signal.SIG_DFL))
        signal.raise_signal(number)
