"""What a format's reader is given."""

from collections.abc import Callable

from sdgraph.core.content import Audit
from sdgraph.core.errors import Error
from sdgraph.core.problems import Report
from sdgraph.storage.byte_source import ByteSource, Signature
from sdgraph.storage.location import Location, MissingFile
from sdgraph.storage.sample import Sample

# The placeholders that a checkout has for files that are not downloaded, by how they start.
POINTERS = {
    b"version https://git-lfs": "a Git LFS pointer; fetch the file itself with `git lfs pull`",
    b"/annex/objects/": "a git-annex pointer; fetch the file itself with `git annex get`",
}
_LONGEST_POINTER = 1024


class Source:
    """A model that is being opened: its file, the caller's options, and the side files so far."""

    def __init__(
        self, location: Location, params: Location | None, writable: bool, report: Report
    ) -> None:
        self.location = location
        self.path = location.path
        self.file = file = location.open(writable)
        self.sample = Sample(file)
        # The second file of a pair, if the caller has given it.
        self.params = params
        self.writable = writable
        self.report = report
        # The files that have been opened, by path, and their total size.
        self.files: dict[str, Signature] = {self.path: file.signature}
        self.total_size = file.size
        self.has_checksums = False
        # Why the first tensor that has a type but no data lacks it.
        self.missing_data: str | None = None
        # A reader sets this if its format's bytes can be verified.
        self.audit: Callable[[], Audit] | None = None

    def open(self, location: Location) -> ByteSource:
        """Open another file of the model. It is recorded, so that a save will not overwrite it."""
        file = location.open(self.writable, is_one_of_many=True)
        if location.path not in self.files:
            self.total_size += file.size
        self.files[location.path] = file.signature
        for start, what in POINTERS.items() if file.size <= _LONGEST_POINTER else ():
            if file.read(0, len(start)) == start:
                raise MissingFile(f"{location.path}: is {what}")
        return file

    def require_unchanged(self) -> None:
        """Raise if a save has replaced the model meanwhile: the side files may be the new one's."""
        if len(self.files) > 1 and self.location.current_signature() not in (
            None,
            self.file.signature,
        ):
            raise Error("was replaced while it was being opened; open it again")

    def search_locations(self) -> list[Location]:
        """Return the places beside which a params file may lie: the model, and what it links to."""
        if not self.location.has_siblings:
            return []
        target = self.location.resolved()
        return [self.location] if target.path == self.path else [self.location, target]
