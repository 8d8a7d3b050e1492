"""Atomic output: every file is written in full under a temporary name, and then renamed."""

import contextlib
import errno
import os
import re
import stat
import zlib
from collections.abc import Callable, Iterable, Mapping
from types import TracebackType
from typing import Self

from sdgraph.core import limits
from sdgraph.core.errors import Error
from sdgraph.core.payload import Chunk
from sdgraph.storage.byte_source import Signature
from sdgraph.storage.folders import locked, sync_folder
from sdgraph.storage.mapping import file_error
from sdgraph.storage.signals import SignalGuard
from sdgraph.storage.temporaries import temporary_path

Progress = Callable[[int, int], None]

# Pieces larger than this go straight to the kernel.
_BUFFER_BYTES = 1 << 16
_DESCRIPTOR_FOLDER = re.compile(r"/dev/fd|/proc/\d+(/task/\d+)?/fd")


class OutputFile:
    """One file that is written under a temporary name, and renamed to `path` at the end."""

    def __init__(self, path: str, on_write: Callable[[int], None]) -> None:
        self.path = path
        _require_file_name(path)
        # Writing to a link replaces the file that it points to.
        self.target = os.path.realpath(path)
        self.temporary = temporary_path(os.path.dirname(self.target))
        self._backup = f"{self.temporary}.old"
        self.old = _status(self.target)
        # The file whose owner and permissions this one takes.
        self.access = self.old
        self._on_write = on_write
        if self.old and not stat.S_ISREG(self.old.st_mode):
            raise Error(f"{path}: exists, and is not a regular file")

    def open(self) -> None:
        """Create the temporary file."""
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
        """Give the file its owner and permissions, and close it. `sync` waits for the disk."""
        if self._stream.closed:
            return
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
        """Move the file into place, unless that has been done."""
        if os.path.exists(self.temporary):
            os.replace(self.temporary, self.target)

    def keep_old(self) -> None:
        """Keep a hard link to the old file for `undo`, where the file system has hard links."""
        # Another save may have come first.
        self.old = _status(self.target)
        with contextlib.suppress(OSError):
            os.link(self.target, self._backup)

    def undo(self) -> None:
        """Reverse `rename`, as far as that is possible."""
        with contextlib.suppress(OSError):
            if not os.path.exists(self.temporary):
                os.replace(self._backup, self.target) if self.old else os.unlink(self.target)

    def discard(self) -> None:
        """Close the file, and remove whatever is left under temporary names."""
        with contextlib.suppress(OSError, AttributeError):
            self._stream.close()
        self.unlink()

    def unlink(self) -> None:
        """Remove the temporary names. Unlike `discard`, it is safe in a signal handler."""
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
        # The most bytes of tensors in one shard, if the caller has chosen that.
        self.shard_bytes: int | None = None
        self._progress = progress
        self._written = self._expected = 0
        self._side_files: list[OutputFile] = []
        self._claims: list[str] = []
        self._list_obsolete: Callable[[], Iterable[str]] | None = None
        self._guard = SignalGuard(self._unlink_temporaries)
        # Saving over the source replaces all of its files. Saving elsewhere may touch none.
        self._source_files = source_files = [os.path.realpath(source) for source in sources]
        try:
            self.model = OutputFile(path, self._count)
        except (OSError, ValueError) as error:
            raise file_error(path, error) from None
        self._protected = set() if source_files[:1] == [self.model.target] else set(source_files)
        self._refuse_protected(self.model)

    def is_source(self, path: str) -> bool:
        """Whether the path leads to a file of the model that is being saved."""
        return os.path.realpath(path) in self._source_files

    def _refuse_protected(self, file: OutputFile) -> None:
        if file.target in self._protected and file.old:
            raise Error(
                f"{file.path}: belongs to the source model, and would be overwritten; choose "
                "another name"
            )

    def write_side_file(self, path: str, chunks: Iterable[Chunk]) -> None:
        """Write another file of the model, and close it, since a process can keep only so many open."""
        file = self.add_side_file(path)
        file.write_all(chunks)
        file.finish(sync=self.is_replacing or bool(file.old))

    @property
    def is_replacing(self) -> bool:
        return bool(self.model.old)

    def add_side_file(self, path: str) -> OutputFile:
        """Start another file of the model."""
        file = OutputFile(path, self._count)
        # The weights of a private model stay private under a new name.
        file.access = file.old or self.model.old
        self._refuse_protected(file)
        if file.target == self.model.target:
            raise Error(f"{path}: is the same file as {self.path}")
        self._side_files.append(file)
        file.open()
        return file

    def claim(self, path: str) -> bool:
        """Keep other saves from choosing this name until the end. Return False if one has it."""
        folder, name = os.path.split(os.path.realpath(path))
        marker = os.path.join(folder, f".sdgraph-{zlib.crc32(os.fsencode(name)):08x}.tmp")
        try:
            os.close(os.open(marker, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666))
        except FileExistsError:
            return False
        self._claims.append(marker)
        return True

    def remove_afterwards(self, list_obsolete: Callable[[], Iterable[str]]) -> None:
        """Have the replaced model's files removed, but none that the source model uses.

        They are listed just before the renames, since another save may replace the model until then.
        """
        self._list_obsolete = list_obsolete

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
            self._guard.install()
            self._open()
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            if error is None:
                self._commit([*self._side_files, self.model])
        except OSError as failure:
            error = failure
        finally:
            self._discard()
            self._guard.remove()
        if isinstance(error, OSError):
            raise file_error(self.path, error) from error

    def _open(self) -> None:
        self.model.open()

    def _discard(self) -> None:
        for file in (*self._side_files, self.model):
            file.discard()
        self._release_claims()

    def _unlink_temporaries(self) -> None:
        for file in (*self._side_files, self.model):
            file.unlink()
        self._release_claims()

    def _release_claims(self) -> None:
        while self._claims:
            with contextlib.suppress(OSError):
                os.unlink(self._claims.pop())

    def _commit(self, files: list[OutputFile]) -> None:
        replacing = any(file.old for file in files)
        for file in files:
            file.finish(sync=replacing)
        folder = os.path.dirname(self.model.target)
        # One rename is atomic by itself.
        needs_lock = self._side_files or self._list_obsolete
        with locked(folder) if needs_lock else contextlib.nullcontext(), self._guard.deferring():
            obsolete = list(self._list_obsolete()) if self._list_obsolete else []
            try:
                self._rename(files)
            finally:
                if not os.path.exists(self.model.temporary):
                    if replacing or obsolete:
                        sync_folder(folder)
                    self._remove(obsolete)

    def _rename(self, files: list[OutputFile]) -> None:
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

    def _remove(self, obsolete: list[str]) -> None:
        for path in obsolete:
            if os.path.realpath(path) not in self._protected:
                with contextlib.suppress(OSError):
                    os.unlink(path)


def _require_file_name(path: str) -> None:
    if not os.path.basename(path):
        raise Error(f"{path}: is not the name of a file")
    if path == "-" or _leads_to_descriptor(path):
        raise Error(f"{path}: sdgraph writes files, and cannot write to a stream; name a file")


def _leads_to_descriptor(path: str) -> bool:
    """Whether the path leads to an open descriptor, as /dev/stdout does.

    Renaming onto such a path would replace the file that the shell has opened.
    """
    seen = set()
    while path not in seen and os.path.lexists(path):
        seen.add(path)
        folder = os.path.realpath(os.path.dirname(path))
        if _DESCRIPTOR_FOLDER.fullmatch(folder):
            return True
        if os.path.islink(path):
            path = os.path.join(folder, os.readlink(path))
    return False


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except FileNotFoundError:
        return None
