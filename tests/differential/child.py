"""Calling a function in a child process, so that a crash or a hang is a result like any other."""

import atexit
import os
import pickle
import select
import subprocess
import sys
from importlib import import_module
from pathlib import Path

_PATIENCE = 120


class Failed(Exception):
    """The function raised, or its process ended or hung."""


class Child:
    """`function` is "module:name". The process starts on the first call, and again after a crash."""

    def __init__(self, function, python=sys.executable, **environment):
        self._command = [str(python), "-m", "differential.child", function]
        self._environment = {"PYTHONPATH": str(Path(__file__).parents[1]), **environment}
        self._process = None
        atexit.register(self.close)

    def __call__(self, *arguments):
        if self._process is None:
            self._process = subprocess.Popen(
                self._command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | self._environment,
            )
        pickle.dump(arguments, self._process.stdin)
        self._process.stdin.flush()
        if not select.select([self._process.stdout], [], [], _PATIENCE)[0]:
            self.close()
            raise Failed("it does not finish")
        try:
            result, failure = pickle.load(self._process.stdout)
        except EOFError:
            status = self._process.wait()
            self.close()
            raise Failed(f"its process ends with status {status}") from None
        if failure:
            raise Failed(failure)
        return result

    def close(self):
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._process = None


def _serve(function):
    # Frameworks print, so the answers get a descriptor of their own.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    module, name = function.split(":")
    work = getattr(import_module(module), name)
    while sys.stdin.buffer.peek(1):
        arguments = pickle.load(sys.stdin.buffer)
        try:
            answer = work(*arguments), None
        except Exception as error:
            answer = None, f"{type(error).__name__}: {' '.join(str(error).split())[:500]}"
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    _serve(sys.argv[1])
