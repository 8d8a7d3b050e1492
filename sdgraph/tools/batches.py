"""Converting many models at once, in local processes or on any executor."""

import inspect
import os
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import Executor, Future, as_completed
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from sdgraph.core.errors import Error, InternalError, collecting_warnings, name_error, warn
from sdgraph.storage.mapping import file_error
from sdgraph.storage.temporaries import BATCH_TAG, remove_leftovers
from sdgraph.tools.changes import checked_changes
from sdgraph.tools.converting import convert
from sdgraph.tools.locating import PathLike, is_url, path_text
from sdgraph.tools.processes import run_in_processes

Source = TypeVar("Source", bound=PathLike)
# A source and its destination.
_Job = tuple[str, str]


class _Outcome(NamedTuple):
    """What a worker sends back."""

    result: list[Path] | Error
    warnings: list[str]


def convert_many(
    models: Mapping[Source, PathLike],
    executor: Executor | None = None,
    *,
    jobs: int | None = None,
    progress: Callable[[int, int], None] | None = None,
    **options: Any,
) -> dict[Source, list[Path] | Error]:
    """Convert each source, a path or a URL, to its destination. `options` are those of `convert`.

    Return, for each source, the paths written or the Error that stopped it. One that fails does not
    stop the others. Missing folders are made.

    The work runs in `jobs` local processes, by default one for each core, or on a `concurrent.futures`
    executor, whose workers must see the same files. `progress` is called with the number of models
    done, and of all.
    """
    options = _checked_options(options)
    if not isinstance(models, Mapping):
        raise Error(f"expected a mapping of sources to destinations, not {type(models).__name__}")
    if executor is not None and not isinstance(executor, Executor):
        raise Error(
            f"{type(executor).__name__} is no concurrent.futures executor; of a Dask client, give "
            "its get_executor()"
        )
    if jobs is not None and (executor is not None or type(jobs) is not int or jobs < 1):
        raise Error("jobs must be a positive number, and cannot be given with an executor")
    if progress is not None and not callable(progress):
        raise Error(f"progress must be a function, not {type(progress).__name__}")
    work = [(path_text(source), path_text(target)) for source, target in models.items()]
    _require_separate(work)

    tag, results = os.urandom(4).hex(), dict[int, list[Path] | Error]()
    # Another machine's workers have another current folder.
    sent = work if executor is None else [(_absolute(a), _absolute(b)) for a, b in work]
    task = partial(_convert_one, tag, options)
    outcomes = _run_on(executor, task, sent) if executor else run_in_processes(task, sent, jobs)
    try:
        with closing(outcomes):
            for index, outcome in outcomes:
                results[index] = _reported(work[index], sent[index], outcome)
                if progress:
                    progress(len(results), len(work))
    finally:
        # Only this function's own processes are sure to have ended after an interruption.
        if executor is None or len(results) == len(work):
            for folder in {os.path.dirname(os.path.realpath(target)) for _, target in work}:
                remove_leftovers(folder, tag)
    return {source: results[index] for index, source in enumerate(models)}


def _checked_options(options: dict[str, Any]) -> dict[str, Any]:
    """Refuse an option that would fail every model, and return them in a form that can be sent."""
    known = list(inspect.signature(convert).parameters)[2:]
    if unknown := options.keys() - known:
        raise Error(f"convert has no option {min(unknown)!r}; it has {', '.join(known)}")
    if options.get("params") is not None:
        raise Error("params names one model's weights, so it cannot be given for many")
    options = {k: list(v) if isinstance(v, Iterator) else v for k, v in options.items()}
    names = inspect.signature(checked_changes).parameters
    checked_changes(**{name: options[name] for name in names if name in options})
    return options


def _require_separate(work: list[_Job]) -> None:
    """Refuse two jobs that write one file, or of which one writes what the other reads."""

    def key(path: str) -> str:
        # Some file systems ignore case.
        try:
            return os.path.realpath(path).casefold().removesuffix(".index.json")
        except ValueError as error:
            raise file_error(path, error) from None

    writers: dict[str, int] = {}
    for index, (source, target) in enumerate(work):
        if is_url(target):
            raise Error(f"{target}: sdgraph reads URLs, but writes only local files")
        if (other := writers.setdefault(key(target), index)) != index:
            raise Error(
                f"{work[other][0]} and {source} would both be written as {target}; nothing was written"
            )
    for index, (source, _) in enumerate(work):
        if not is_url(source) and (other := writers.get(key(source), index)) != index:
            raise Error(f"{source} is a source, and converting {work[other][0]} would replace it")


def _absolute(path: str) -> str:
    return path if is_url(path) else os.path.join(os.getcwd(), path)


def _run_on(
    executor: Executor, task: Callable[[_Job], _Outcome], work: list[_Job]
) -> Generator[tuple[int, _Outcome | BaseException], None, None]:
    """Yield each job's index and its outcome, or the executor's error, as they finish."""
    futures: dict[Future[_Outcome], int] = {}
    try:
        for index, job in enumerate(work):
            try:
                futures[executor.submit(task, job)] = index
            except RuntimeError as error:
                yield index, error
        for future in as_completed(futures):
            failure = Error("it was cancelled") if future.cancelled() else future.exception()
            yield futures[future], failure or future.result()
    finally:
        for future in futures:
            future.cancel()


def _convert_one(tag: str, options: dict[str, Any], job: _Job) -> _Outcome:
    """Convert one model, in a worker."""
    (source, target), token = job, BATCH_TAG.set(tag)
    with collecting_warnings() as warnings:
        try:
            os.makedirs(os.path.dirname(target.rstrip(os.sep)) or ".", exist_ok=True)
            return _Outcome(convert(source, target, **options), warnings)
        except Error as error:
            return _Outcome(error, warnings)
        except OSError as error:
            return _Outcome(file_error(target, error), warnings)
        except MemoryError:
            return _Outcome(Error("there is not enough memory"), warnings)
        except Exception as error:
            return _Outcome(InternalError(f"a bug in sdgraph: {error!r}"), warnings)
        finally:
            BATCH_TAG.reset(token)


def _reported(job: _Job, sent: _Job, outcome: _Outcome | BaseException) -> list[Path] | Error:
    """Issue a job's warnings, and return its result in the caller's own paths."""
    source, target = job
    if isinstance(outcome, BaseException):
        return Error(f"{source}: its worker failed: {outcome or type(outcome).__name__}")
    for message in outcome.warnings:
        warn(message if message.startswith(f"{source}: ") else f"{source}: {message}")
    if isinstance(result := outcome.result, Error):
        result.args = (Exception.__str__(result).removeprefix(f"{sent[0]}: "),)
        return name_error(result, source)
    folder = sent[1].removesuffix(target)
    return [path.relative_to(folder) if folder else path for path in result]
