"""Writing payloads and taking their checksums at the same time."""

import contextlib
from collections.abc import Iterable

import xxhash

from sdgraph.core.payload import Chunk
from sdgraph.storage.output import OutputFile

# Hashing a smaller file is faster than starting a thread, and a smaller chunk than waking it.
_THREAD_FILE_BYTES = 32 << 20
_THREAD_CHUNK_BYTES = 512 << 10


class HashingWriter:
    """Writes and hashes chunks. In a large file, a thread hashes each while the kernel copies it."""

    def __init__(self, file: OutputFile, size: int) -> None:
        self._file = file
        self._helper = None
        if size >= _THREAD_FILE_BYTES:
            # Python refuses a thread while it exits, which is when some programs save.
            with contextlib.suppress(RuntimeError):
                from concurrent.futures import ThreadPoolExecutor

                helper = ThreadPoolExecutor(1)
                # Start the thread now: if that fails later, a chunk stays queued, to be hashed twice.
                helper.submit(lambda: None)
                self._helper = helper

    def write(self, chunks: Iterable[Chunk]) -> int:
        """Write the chunks of one payload, and return their checksum."""
        digest = xxhash.xxh3_64()
        for chunk in chunks:
            hashing = None
            if self._helper and len(chunk) >= _THREAD_CHUNK_BYTES:
                with contextlib.suppress(RuntimeError):
                    hashing = self._helper.submit(digest.update, chunk)
            self._file.write(chunk)
            # Both finish first, since the next chunk may reuse the buffer or release its pages.
            if hashing:
                hashing.result()
            else:
                digest.update(chunk)
        return digest.intdigest()

    def close(self) -> None:
        if self._helper:
            self._helper.shutdown()
