"""The bytes of a file on a server, which are fetched by ranges."""

import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator

from sdgraph.core.payload import Chunk
from sdgraph.storage.byte_source import Buffer, ByteSource
from sdgraph.storage.mapping import MappedFile, file_error

# A request costs as much time as this many bytes, so none asks for fewer.
LEAST_FETCH = 64 << 10
_MOST_FETCH, _KEPT_BYTES, _KEPT_RANGES = 16 << 20, 40 << 20, 256


def spooled(path: str, chunks: Iterable[Chunk]) -> ByteSource:
    """Return bytes that are too many for memory, in a temporary file that has no name."""
    try:
        with tempfile.TemporaryFile() as stream:
            stream.writelines(chunks)
            stream.flush()
            file = MappedFile(path, False, True, stream.fileno())
    except OSError as error:
        raise file_error(f"{path}: its temporary copy", error) from None
    file.signature = ()
    return file


class RemoteFile(ByteSource):
    """Keeps the latest ranges, and reads further ahead the longer reading goes on in order.

    `fetch(start, stop)` gives exactly those bytes, of the version that the file had when it was opened.
    """

    def __init__(
        self, path: str, size: int, fetch: Callable[[int, int], bytes], head: bytes = b""
    ) -> None:
        self.path, self.size, self._fetch = path, size, fetch
        # Each is a start and its bytes. The latest comes last.
        self._ranges: list[tuple[int, ByteSource]] = [(0, Buffer(head))]
        self._whole: ByteSource | None = None
        self._run_start = self._run_stop = 0
        self._lock = threading.Lock()

    def view(self, offset: int, size: int) -> memoryview:
        stop = min(offset + size, self.size)
        if offset >= stop:
            return memoryview(b"")
        with self._lock:
            if self._whole is None and stop - offset == self.size > _KEPT_BYTES:
                # A reader that needs all of it keeps views, which should not fill the memory.
                self._whole = spooled(self.path, self._pieces(0, self.size))
            if self._whole:
                return self._whole.view(offset, size)
            pieces = list(self._pieces(offset, stop))
        return pieces[0] if len(pieces) == 1 else memoryview(b"".join(pieces))

    def release(self, offset: int, size: int) -> None:
        if self._whole:
            self._whole.release(offset, size)

    def _pieces(self, offset: int, stop: int) -> Iterator[memoryview]:
        while offset < stop:
            kept = (each for each in reversed(self._ranges) if 0 <= offset - each[0] < each[1].size)
            start, data = next(kept, None) or self._fetched(offset, stop)
            yield (piece := data.view(offset - start, stop - offset))
            offset += len(piece)

    def _fetched(self, start: int, stop: int) -> tuple[int, ByteSource]:
        if not 0 <= start - self._run_stop <= LEAST_FETCH:
            self._run_start = start
        # Reading ahead by half of the run so far wastes at most a third of what is fetched.
        wanted = max(stop - start, LEAST_FETCH, (start - self._run_start) // 2)
        later = (first for first, _ in self._ranges if first > start)
        self._run_stop = min(start + min(wanted, _MOST_FETCH), self.size, *later)
        self._ranges.append((start, Buffer(self._fetch(start, self._run_stop))))
        while (
            len(self._ranges) > _KEPT_RANGES
            or sum(data.size for _, data in self._ranges) > _KEPT_BYTES
        ):
            del self._ranges[0]
        return self._ranges[-1]
