"""Atomic output of a model that is a folder. It is built under a temporary name, and then swapped in."""

import contextlib
import filecmp
import os
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from sdgraph.core.errors import Error
from sdgraph.storage.byte_source import Signature
from sdgraph.storage.folders import exchange, locked, sync_folder
from sdgraph.storage.location import require_relative
from sdgraph.storage.mapping import file_error
from sdgraph.storage.output import Output, OutputFile, Progress
from sdgraph.storage.temporaries import temporary_path


class FolderLayout(NamedTuple):
    """What the output must know of a format's folders."""

    # The name of the file that `Output.model` becomes.
    main_file: str
    # The names by which a folder is known to hold a model.
    main_files: Sequence[str]
    # Lists the files of the model in a folder, by their paths in it. Only those may be removed.
    owned_files: Callable[[str], Collection[str]]


class FolderOutput(Output):
    """The files of one model in a folder. Side files are named by their paths in it.

    The folder's other files stay. If it holds a model, it is exchanged for a new folder that has links
    to them. If it holds none, the new files move in, with the main one last.
    """

    def __init__(
        self,
        path: str,
        layout: FolderLayout,
        sources: Mapping[str, Signature],
        progress: Progress | None,
    ) -> None:
        if os.path.basename(path) in layout.main_files:
            path = os.path.dirname(path) or "."
        if path in ("", "-"):
            raise Error(f"{path}: is not the name of a folder")
        try:
            self._folder = os.path.realpath(path)
        except (OSError, ValueError) as error:
            raise file_error(path, error) from None
        if os.path.lexists(self._folder) and not os.path.isdir(self._folder):
            raise Error(f"{path}: exists, and is not a folder")
        self._layout, self._names = layout, [layout.main_file]
        # A folder without a model may be a mount point, or the only place that can be written to.
        is_inside = os.path.isdir(self._folder) and not self.is_replacing
        parent = self._folder if is_inside else os.path.dirname(self._folder)
        self._staging = temporary_path(parent)
        super().__init__(os.path.join(self._staging, layout.main_file), sources, progress)
        self.path = path

    @property
    def is_replacing(self) -> bool:
        return any(os.path.lexists(self._old(name)) for name in self._layout.main_files)

    @property
    def paths(self) -> list[str]:
        return [os.path.join(self.path, name) for name in self._names]

    def _old(self, name: str) -> str:
        return os.path.join(self._folder, name)

    def _new(self, name: str) -> str:
        return os.path.join(self._staging, name)

    def add_side_file(self, path: str) -> OutputFile:
        require_relative(path)
        if os.path.normpath(path) in (*self._layout.main_files, *self._names):
            raise Error(f"two of its files are named {path!r}")
        self._names.append(os.path.normpath(path))
        os.makedirs(os.path.dirname(self._new(path)), exist_ok=True)
        return super().add_side_file(self._new(path))

    def _open(self) -> None:
        # A replacement stays private until it has the old folder's permissions.
        os.mkdir(self._staging, 0o700 if self.is_replacing else 0o777)
        super()._open()

    def _discard(self) -> None:
        super()._discard()
        self._unlink_temporaries()

    def _unlink_temporaries(self) -> None:
        shutil.rmtree(self._staging, ignore_errors=True)

    def _commit(self, files: list[OutputFile]) -> None:
        for file in files:
            file.finish(sync=self.is_replacing)
            file.rename()
        parent = os.path.dirname(self._folder)
        with locked(parent), self._guard.deferring():
            if not os.path.lexists(self._folder):
                os.rename(self._staging, self._folder)
            elif self.is_replacing:
                self._replace()
                sync_folder(parent)
            else:
                self._move_in()

    def _require_no_loss(self, name: str) -> None:
        old = self._old(name)
        if not (os.path.isfile(old) and filecmp.cmp(old, self._new(name), shallow=False)):
            raise Error(
                f"{name!r} is there already, and is no file of an older model; move it away, or "
                "choose another folder"
            )

    def _move_in(self) -> None:
        for name in self._names:
            if os.path.lexists(self._old(name)):
                self._require_no_loss(name)
        with contextlib.ExitStack() as undo:
            for name in reversed(self._names):
                if not os.path.lexists(self._old(name)):
                    os.makedirs(os.path.dirname(self._old(name)), exist_ok=True)
                    os.rename(self._new(name), self._old(name))
                    undo.callback(os.unlink, self._old(name))
            undo.pop_all()

    def _replace(self) -> None:
        if os.path.join(os.getcwd(), "").startswith(os.path.join(self._folder, "")):
            raise Error("cannot be replaced while it is the working directory; go up from it first")
        owned = set(map(os.path.normpath, self._layout.owned_files(self._folder)))
        self._refuse_source_files(owned)
        if os.path.dirname(self._staging) == self._folder:
            # Another save has put a model there in the meantime.
            beside = os.path.join(os.path.dirname(self._folder), os.path.basename(self._staging))
            os.rename(self._staging, beside)
            self._staging = beside
        folders = self._carry_over(owned)
        for name in reversed(folders):
            shutil.copymode(self._old(name), self._new(name))
            sync_folder(self._new(name))
        exchange(self._staging, self._folder)

    def _refuse_source_files(self, owned: Collection[str]) -> None:
        mains = (os.path.realpath(self._old(name)) for name in self._layout.main_files)
        if self._source_files and self._source_files[0] not in mains:
            for name in owned:
                if self._old(name) in self._protected:
                    raise Error(f"{name!r} belongs to the source model, and would be replaced")

    def _carry_over(self, owned: Collection[str]) -> list[str]:
        """Give the new folder what is not the old model's. Return the folders that both have."""
        folders = ["."]
        for name, entry in _entries(self._folder):
            if entry.is_dir(follow_symlinks=False):
                os.makedirs(self._new(name), exist_ok=True)
                folders.append(name)
            elif name in owned:
                if os.path.isfile(self._new(name)) and entry.is_file():
                    shutil.copymode(entry.path, self._new(name))
            elif os.path.lexists(self._new(name)):
                self._require_no_loss(name)
            else:
                _link(entry.path, self._new(name))
        return folders


def _entries(folder: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield all that is under a folder, with its path in it. A folder comes before what it holds."""
    pending = [""]
    while pending:
        inner = pending.pop()
        for entry in list(os.scandir(os.path.join(folder, inner))):
            name = os.path.join(inner, entry.name)
            yield name, entry
            if entry.is_dir(follow_symlinks=False):
                pending.append(name)


def _link(old: str, new: str) -> None:
    try:
        os.link(old, new, follow_symlinks=False)
    except (OSError, NotImplementedError):
        # Some file systems have no hard links.
        shutil.copy2(old, new, follow_symlinks=False)
