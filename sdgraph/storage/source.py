"""What a format's reader is given."""

import os
from collections.abc import Callable
from contextlib import suppress

from sdgraph.core.content import Audit
from sdgraph.core.errors import Error, FormatError
from sdgraph.core.problems import Report
from sdgraph.storage.mapping import MappedFile, Signature, signature_of

# What stands in a checkout for a file that has not been downloaded, by how it starts.
POINTERS = {
    b"version https://git-lfs": "a Git LFS pointer; fetch the file itself with `git lfs pull`",
    b"/annex/objects/": "a git-annex pointer; fetch the file itself with `git annex get`",
}
_LONGEST_POINTER = 1024


class MissingFile(FormatError):
    """A side file does not exist, or is only a pointer."""


class Source:
    """A model's file and the side files that its reader goes on to map."""

    def __init__(self, path: str, params: str | None, writable: bool, report: Report) -> None:
        self.file = MappedFile(path, writable)
        self.path = path
        self.params = params
        self.writable = writable
        self.report = report
        self.files: dict[str, Signature] = {path: self.file.signature}
        self.has_checksums = False
        # Why the first tensor that has a type but no data lacks it.
        self.missing_data: str | None = None
        # A reader sets this if its format's bytes can be verified.
        self.audit: Callable[[], Audit] | None = None

    def map(self, path: str) -> MappedFile:
        file = MappedFile(path, self.writable, is_one_of_many=True)
        self.files[path] = file.signature
        for start, what in POINTERS.items() if file.size <= _LONGEST_POINTER else ():
            if file.data[: len(start)] == start:
                raise MissingFile(f"{path}: is {what}")
        return file

    def require_unchanged(self) -> None:
        """Raise if a save has replaced the model meanwhile: the side files may be the new one's."""
        if len(self.files) > 1:
            with suppress(OSError):
                if signature_of(os.stat(self.path)) != self.file.signature:
                    raise Error("was replaced while it was being opened; open it again")

    def search_paths(self) -> list[str]:
        """The paths beside which side files may lie: the model's, and what it links to."""
        return list(dict.fromkeys([self.path, os.path.realpath(self.path)]))


def find_in_any_case(path: str, keep: int) -> str | None:
    """`path` if it exists, else the one file that differs from it only in the case of its ending."""
    if os.path.lexists(path):
        return path
    folder, name = os.path.split(path)
    try:
        siblings = os.listdir(folder or ".")
    except OSError:
        return None
    found = sorted(s for s in siblings if s.lower() == name.lower() and s[:keep] == name[:keep])
    if len(found) > 1:
        raise FormatError(
            f"both {found[0]} and {found[1]} could belong to it; choose with --params"
        )
    return os.path.join(folder, found[0]) if found else None
