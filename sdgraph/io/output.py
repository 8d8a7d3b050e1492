"""Atomic output: every file is written in full under a temporary name, and then renamed."""

import contextlib
import errno
import os
import stat
from collections.abc import Callable, Iterable, Mapping
from types import TracebackType
from typing import Self

from sdgraph.core import limits
from sdgraph.core.errors import Error
from sdgraph.core.payload import Chunk
from sdgraph.io.mapping import Signature, file_error

Progress = Callable[[int, int], None]

# Pieces larger than this go straight to the kernel.
_BUFFER_BYTES = 1 << 16


class OutputFile:
    """One file on its way to `path`."""

    def __init__(self, path: str, on_write: Callable[[int], None]) -> None:
        self.path = path
        # Writing to a link replaces the file that it points to.
        self.target = os.path.realpath(path)
        self.temporary = os.path.join(
            os.path.dirname(self.target), f".sdgraph-{os.urandom(8).hex()}.tmp"
        )
        self._backup = f"{self.temporary}.old"
        self.old = _status(self.target)
        # The file whose owner and permissions this one takes.
        self.access = self.old
        self._on_write = on_write
        if self.old and not stat.S_ISREG(self.old.st_mode):
            raise Error(f"{path}: exists, and is not a regular file")

    def open(self) -> None:
        # A replacement stays private until it has the old file's permissions.
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
        descriptor = os.open(self.temporary, flags, 0o600 if self.access else 0o666)
        self._stream = os.fdopen(descriptor, "wb", _BUFFER_BYTES)

    def reserve(self, size: int) -> None:
        """Claim the space at once: a full disk then fails early, and writing is faster."""
        if size > _BUFFER_BYTES and hasattr(os, "posix_fallocate"):
            try:
                os.posix_fallocate(self._stream.fileno(), 0, size)
            except OSError as error:
                if error.errno not in (errno.EINVAL, errno.EOPNOTSUPP):
                    raise

    def write(self, data: Chunk) -> int:
        self._stream.write(data)
        self._on_write(len(data))
        return len(data)

    def write_all(self, chunks: Iterable[Chunk]) -> None:
        for chunk in chunks:
            self.write(chunk)

    def seek(self, position: int) -> int:
        return self._stream.seek(position)

    def tell(self) -> int:
        return self._stream.tell()

    def flush(self) -> None:
        self._stream.flush()

    def finish(self, sync: bool) -> None:
        self._stream.flush()
        if self.access:
            if hasattr(os, "chown"):
                with contextlib.suppress(PermissionError):
                    os.chown(self.temporary, self.access.st_uid, self.access.st_gid)
            os.chmod(self.temporary, stat.S_IMODE(self.access.st_mode))
        if sync:
            os.fsync(self._stream.fileno())
        self._stream.close()

    def rename(self) -> None:
        if os.path.exists(self.temporary):
            os.replace(self.temporary, self.target)

    def keep_old(self) -> None:
        """So that `undo` can bring it back. Some file systems have no hard links."""
        with contextlib.suppress(OSError):
            os.link(self.target, self._backup)

    def undo(self) -> None:
        with contextlib.suppress(OSError):
            if not os.path.exists(self.temporary):
                os.replace(self._backup, self.target) if self.old else os.unlink(self.target)

    def discard(self) -> None:
        with contextlib.suppress(OSError, AttributeError):
            self._stream.close()
        for path in (self.temporary, self._backup):
            with contextlib.suppress(OSError):
                os.unlink(path)


class Output:
    """The files of one model. They take their names when the block ends without an error.

    Side files are renamed before the model's own, so that it never refers to what is not there yet.
    """

    def __init__(
        self, path: str, sources: Mapping[str, Signature], progress: Progress | None = None
    ) -> None:
        self.path = path
        # Set when a file is saved as it is, since its tensors may overlap many times over.
        self.source_bytes: int | None = None
        self._progress = progress
        self._written = self._expected = 0
        self._side_files: list[OutputFile] = []
        self._obsolete: list[str] = []
        # Saving over the source replaces all of its files. Saving elsewhere may touch none.
        self._source_files = source_files = [os.path.realpath(source) for source in sources]
        try:
            self.model = OutputFile(path, self._count)
        except (OSError, ValueError) as error:
            raise file_error(path, error) from None
        self._protected = set() if source_files[:1] == [self.model.target] else set(source_files)
        self._refuse_protected(self.model)

    def is_source(self, path: str) -> bool:
        return os.path.realpath(path) in self._source_files

    def _refuse_protected(self, file: OutputFile) -> None:
        if file.target in self._protected and file.old:
            raise Error(
                f"{file.path}: belongs to the source model, and would be overwritten; choose "
                "another name"
            )

    def side_file(self, path: str) -> OutputFile:
        file = OutputFile(path, self._count)
        # The weights of a private model stay private under a new name.
        file.access = file.old or self.model.old
        self._refuse_protected(file)
        if file.target == self.model.target:
            raise Error(f"{path}: is the same file as {self.path}")
        self._side_files.append(file)
        file.open()
        return file

    def remove_afterwards(self, path: str) -> None:
        """Have a file of the replaced model removed, unless the source model uses it."""
        if os.path.realpath(path) not in self._protected:
            self._obsolete.append(path)

    def expect(self, size: int) -> None:
        """Announce bytes to come, for the progress report."""
        self._expected += size
        if self.source_bytes is not None:
            limits.enforce_expansion(self.source_bytes, self._expected)

    def _count(self, size: int) -> None:
        self._written += size
        if self._written > self._expected:
            self.expect(self._written - self._expected)
        if self._progress:
            self._progress(self._written, self._expected)

    @property
    def paths(self) -> list[str]:
        return [self.path, *(file.path for file in self._side_files)]

    def __enter__(self) -> Self:
        try:
            self.model.open()
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        files = [*self._side_files, self.model]
        try:
            if error is None:
                self._commit(files)
        except OSError as failure:
            error = failure
        finally:
            for file in files:
                file.discard()
        if isinstance(error, OSError):
            raise file_error(self.path, error) from error

    def _commit(self, files: list[OutputFile]) -> None:
        replacing = any(file.old for file in files)
        for file in files:
            file.finish(sync=replacing)
        for file in self._side_files:
            file.keep_old()
        try:
            for file in files:
                file.rename()
        except OSError:
            for file in self._side_files:
                file.undo()
            raise
        except BaseException:
            # An interrupt between two renames must not leave half of each model.
            for file in files:
                file.rename()
            raise
        if replacing:
            _sync_folder(os.path.dirname(self.model.target))
        for path in self._obsolete:
            with contextlib.suppress(OSError):
                os.unlink(path)


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except FileNotFoundError:
        return None


def _sync_folder(folder: str) -> None:
    """Make the renames durable, where the system can."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
