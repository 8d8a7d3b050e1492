"""The interface for where a model is, and its implementation for local files and folders."""

import os

from sdgraph.core.errors import FormatError
from sdgraph.storage.byte_source import ByteSource, Signature
from sdgraph.storage.mapping import MappedFile, signature_of


class MissingFile(FormatError):
    """A side file does not exist, or is only a pointer."""


class Location:
    """Where a file or a folder is. It need not exist. Readers find all other files through it.

    For a file that stands alone, such as a buffer, set `path` and override `open`. For a file in a
    folder, also set `has_siblings` and override the other methods. Failures raise `sdgraph.Error`.
    """

    # Its name in messages, as the caller wrote it.
    path: str
    has_siblings: bool = False
    # False if siblings can be found only by their exact names, as on a web server.
    lists_siblings: bool = True

    @property
    def name(self) -> str:
        """The last step of its path."""
        return os.path.basename(self.path)

    def open(self, writable: bool = False, is_one_of_many: bool = False) -> ByteSource:
        """Return the file's bytes. One of many files should not hold a descriptor or a connection."""
        raise NotImplementedError

    def current_signature(self) -> Signature | None:
        """Return the signature that `open` would give now, or None if that is not known."""
        return None

    def resolved(self) -> "Location":
        """Return it with all links followed. Two names of one file then have the same `path`."""
        return self

    def exists(self) -> bool:
        """Whether the name is taken, if only by a broken link."""
        return True

    def is_folder(self) -> bool:
        return False

    def is_link(self) -> bool:
        return False

    def children(self) -> "list[Location]":
        """List what it holds, in the order of their names, if it is a folder."""
        return []

    def sibling_names(self) -> list[str]:
        """List the names in the folder that it lies in, or none if that cannot be done."""
        return []

    def sibling(self, name: str) -> "Location":
        """Return the place of that name beside it. A name from a file must go to `side_file`."""
        raise MissingFile(
            f"its file {name!r} cannot be found, since a model in memory has no folder; open the "
            "model by its path"
        )

    def side_file(self, name: str) -> "Location":
        """Return a file that the model names, and raise MissingFile if it is not there.

        The name is not trusted: one that leads out of the model's folder raises FormatError. An
        override calls `require_relative` first, and then checks its own kind of links.
        """
        require_relative(name)
        return self.sibling(name)


def require_relative(name: str) -> None:
    """Raise unless the name is a path that only goes down from a folder."""
    steps = name.replace("\\", "/").split("/")
    if not name or "\0" in name or not name.isprintable():
        raise FormatError(f"{name!r} is not the name of a file")
    if not steps[0] or ".." in steps or os.path.splitdrive(name)[0]:
        raise FormatError(f"its file {name!r} lies outside the model's folder")


class LocalPath(Location):
    """A file or a folder of the local file system."""

    has_siblings = True

    def __init__(self, path: str) -> None:
        self.path = path

    def open(self, writable: bool = False, is_one_of_many: bool = False) -> ByteSource:
        return MappedFile(self.path, writable, is_one_of_many)

    def current_signature(self) -> Signature | None:
        try:
            return signature_of(os.stat(self.path))
        except OSError:
            return None

    def resolved(self) -> Location:
        return LocalPath(os.path.realpath(self.path))

    def exists(self) -> bool:
        return os.path.lexists(self.path)

    def is_folder(self) -> bool:
        return os.path.isdir(self.path)

    def is_link(self) -> bool:
        return os.path.islink(self.path)

    def children(self) -> list[Location]:
        try:
            names = sorted(os.listdir(self.path))
        except (OSError, ValueError):
            return []
        return [LocalPath(os.path.join(self.path, name)) for name in names]

    def sibling_names(self) -> list[str]:
        try:
            return os.listdir(os.path.dirname(self.path) or ".")
        except OSError:
            return []

    def sibling(self, name: str) -> Location:
        return LocalPath(os.path.join(os.path.dirname(self.path), name))

    def side_file(self, name: str) -> Location:
        require_relative(name)
        real_folder = os.path.dirname(os.path.realpath(self.path))
        for folder in (os.path.dirname(self.path), real_folder):
            path = os.path.join(folder, name)
            if not os.path.exists(path):
                continue
            target = os.path.realpath(path)
            inside = os.path.join(os.path.realpath(folder), "")
            # In a download cache, the model and its data are both links into one folder of blobs.
            if target.startswith(inside) or os.path.dirname(target) == real_folder:
                return LocalPath(path)
            raise FormatError(f"its file {name!r} is a link that leaves the model's folder")
        raise MissingFile(
            f"its file {self.sibling(name).path} does not exist; download or copy it beside the model"
        )


def sibling_in_any_case(location: Location, stem: str, ending: str) -> Location | None:
    """Find the sibling `stem + ending`, or else the one whose ending differs from that only in case."""
    name = stem + ending
    if (exact := location.sibling(name)).exists():
        return exact
    found = sorted(
        other
        for other in location.sibling_names()
        if other.lower() == name.lower() and other.startswith(stem)
    )
    if len(found) > 1:
        raise FormatError(
            f"both {found[0]} and {found[1]} could belong to it; choose with --params"
        )
    return location.sibling(found[0]) if found else None
