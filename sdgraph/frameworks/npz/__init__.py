"""NumPy's .npz archives."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sdgraph.core.errors import Error, FormatError
from sdgraph.frameworks.format import Format
from sdgraph.frameworks.framework import Framework

if TYPE_CHECKING:
    from sdgraph.core.content import Content
    from sdgraph.storage.output import Output
    from sdgraph.storage.sample import Sample
    from sdgraph.storage.source import Source


class Npz(Format):
    """An archive of arrays."""

    name = "npz"
    endings = (".npz",)
    examples = (("X.npz", "the weights alone"),)

    def recognises(self, sample: Sample) -> bool:
        from sdgraph.frameworks.npz.recognise import recognises

        return recognises(sample)

    def near_miss(self, sample: Sample) -> Error | None:
        if not sample.head.startswith(b"\x93NUMPY"):
            return None
        return FormatError("is a single .npy array; save it with numpy.savez")

    def read(self, source: Source) -> Content:
        from sdgraph.frameworks.npz.reader import read

        return read(source)

    def write(self, content: Content, output: Output) -> None:
        from sdgraph.frameworks.npz.writer import write

        write(content, output)


FRAMEWORK = Framework([Npz()])
