"""The small part of a file by which its format is recognised."""

from sdgraph.storage.byte_source import ByteSource

SAMPLE_BYTES = 4096


class Sample:
    """A file's `head` and `tail`, of at most SAMPLE_BYTES each, with its `size` and its `path`.

    Every format is shown every file, so a format must rule out other files cheaply. It may follow
    offsets, a few bytes at a time, with `read` or `sample[offset]`. It calls `whole` only if the head
    shows a kind of text that cannot be judged by its ends, and that any reader would parse in full.
    """

    __slots__ = ("file", "head", "path", "size")

    def __init__(self, file: ByteSource) -> None:
        self.file, self.path, self.size = file, file.path, file.size
        self.head = file.read(0, SAMPLE_BYTES)

    @property
    def tail(self) -> bytes:
        return self.read(max(0, self.size - SAMPLE_BYTES), min(self.size, SAMPLE_BYTES))

    def read(self, offset: int, size: int) -> bytes:
        """Return a few bytes from anywhere in the file."""
        if offset + size <= len(self.head):
            return self.head[offset : offset + size]
        return self.file.read(offset, size)

    def __getitem__(self, offset: int) -> int:
        return self.head[offset] if offset < SAMPLE_BYTES else self.file.read(offset, 1)[0]

    def whole(self) -> memoryview:
        """Return all of a text file."""
        return self.file.view(0, self.size)
