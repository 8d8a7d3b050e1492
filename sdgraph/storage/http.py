"""Opening a file over HTTP, on fsspec's session. Each reply's headers must show the same file."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any

from fsspec.asyn import sync

from sdgraph.core.errors import Error, FormatError, warn
from sdgraph.core.payload import CHUNK_BYTES
from sdgraph.storage.byte_source import Buffer, ByteSource
from sdgraph.storage.remote_file import LEAST_FETCH, RemoteFile, spooled

_PARTIAL, _UNSATISFIABLE = 206, 416
_RANGE = re.compile(r"bytes (\d{1,19})-(\d{1,19})/(\d{1,19})")


class _Reply:
    """One request, whose body is read only when asked for."""

    def __init__(self, system: Any, url: str, start: int | None = None, stop: int = 0) -> None:
        self._loop = system.loop
        self._response = sync(self._loop, self._get, system, url, start, stop)
        self.status: int = self._response.status
        self.headers: Mapping[str, str] = self._response.headers

    async def _get(self, system: Any, url: str, start: int | None, stop: int) -> Any:
        headers = {**system.kwargs.get("headers", {}), "Accept-Encoding": "identity"}
        headers |= {} if start is None else {"Range": f"bytes={start}-{stop - 1}"}
        session = await system.set_session()
        response = await session.get(system.encode_url(url), **system.kwargs | {"headers": headers})
        if response.status >= 300 and response.status != _UNSATISFIABLE:
            response.close()
            message = f"the server says {response.status} {response.reason}"
            raise (FileNotFoundError if response.status in (404, 410) else OSError)(message)
        return response

    def __enter__(self) -> "_Reply":
        return self

    def __exit__(self, *exception: object) -> None:
        self._loop.call_soon_threadsafe(self._response.release)

    def body(self) -> Iterator[bytes]:
        while chunk := sync(self._loop, self._response.content.read, CHUNK_BYTES):
            yield chunk

    @property
    def version(self) -> str | None:
        """What the server changes when the file changes."""
        return self.headers.get("ETag") or self.headers.get("Last-Modified")

    @property
    def span(self) -> tuple[int, int, int] | None:
        """The start and the stop of its range, and the size of the file; or None if it has no range."""
        match = _RANGE.fullmatch(self.headers.get("Content-Range", ""))
        is_plain = self.headers.get("Content-Encoding", "identity") == "identity"
        if self.status != _PARTIAL or not (match and is_plain):
            return None
        return int(match[1]), int(match[2]) + 1, int(match[3])

    def exactly(self, size: int) -> bytes:
        data = bytearray()
        for chunk in self.body():
            data += chunk
            if len(data) > size:
                break
        if len(data) != size:
            raise FormatError(f"the server sent {len(data):,} bytes, where {size:,} were asked for")
        return bytes(data)


def open_http(
    system: Any, url: str, label: str, guarded: Callable[[], AbstractContextManager[None]]
) -> ByteSource:
    """Open a file by ranges, or download it if they could not be trusted.

    `guarded` turns the failure of a later request into an Error.
    """
    with _Reply(system, url, 0, LEAST_FETCH) as first:
        span, version = first.span, first.version
        if first.status == _UNSATISFIABLE:
            return Buffer(b"", label)
        if first.status != _PARTIAL:
            return _downloaded(first, label, "ignores ranges")
        if span and span[:2] == (0, min(LEAST_FETCH, span[2])) and (version or span[1] == span[2]):
            size, head = span[2], first.exactly(span[1])
        else:
            with _Reply(system, url) as whole:
                return _downloaded(whole, label, "cannot show that ranges are of one version")

    def fetch(start: int, stop: int) -> bytes:
        with guarded(), _Reply(system, url, start, stop) as reply:
            if reply.version != version or (reply.span and reply.span[2] != size):
                raise Error("has changed on the server since it was opened; open it again")
            if reply.span != (start, stop, size):
                raise Error(f"the server did not send the range from {start:,} to {stop:,}")
            return reply.exactly(stop - start)

    return RemoteFile(label, size, fetch, head)


def _downloaded(reply: _Reply, label: str, reason: str) -> ByteSource:
    if reply.status != 200:
        raise Error(f"the server says {reply.status}, and does not send the file")
    if int(reply.headers.get("Content-Length", LEAST_FETCH + 1)) > LEAST_FETCH:
        warn(f"{label}: the server {reason}, so all of the file is downloaded")
    return spooled(label, reply.body())
