"""Running jobs in local processes, so that one that kills its process fails alone."""

import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")


def run_in_processes(
    task: Callable[[Job], Result], jobs: Sequence[Job], count: int | None
) -> Generator[tuple[int, Result | BaseException], None, None]:
    """Yield each job's index and its result as they finish, or an exception if its process ended.

    Closing the generator ends the processes, and waits for them. Unlike a ProcessPoolExecutor, it
    knows which job a dead process had, and the other processes go on.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    waiting = deque(enumerate(jobs))
    # By the parent's end of each process's pipe.
    processes: dict[Connection, multiprocessing.Process] = {}
    running: dict[Connection, int] = {}

    def start() -> Connection:
        ours, theirs = multiprocessing.Pipe()
        arguments = task, theirs, [ours, *processes]
        process = multiprocessing.Process(target=_serve, args=arguments, daemon=True)
        with theirs:
            process.start()
        processes[ours] = process
        return ours

    def give_job(pipe: Connection) -> None:
        running[pipe], job = waiting.popleft()
        # A process that has ended shows when its result is read.
        with suppress(OSError):
            pipe.send(job)

    try:
        while waiting or running:
            while waiting and len(processes) < (count or cores or 1):
                give_job(start())
            ready = wait(list(running))
            for pipe in [pipe for pipe in running if pipe in ready]:
                index = running.pop(pipe)
                try:
                    result = pipe.recv()
                except (EOFError, OSError):
                    pipe.close()
                    (process := processes.pop(pipe)).join()
                    result = ChildProcessError(f"it ended with status {process.exitcode}")
                else:
                    if waiting:
                        give_job(pipe)
                yield index, result
    finally:
        for pipe, process in processes.items():
            process.terminate()
            pipe.close()
        for process in processes.values():
            process.join()


def _serve(task: Callable[[Job], Result], pipe: Connection, others: list[Connection]) -> None:
    """Run the jobs that come through the pipe, until the parent closes it or ends."""
    for other in others:
        other.close()
    # Ctrl-C is for the parent, which then ends this process. On that signal, saving cleans up.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    with suppress(EOFError, ConnectionError):
        while True:
            pipe.send(task(pipe.recv()))
