"""GGUF, the format of llama.cpp: typed metadata, and weights that may be quantised in blocks."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from sdgraph.frameworks.format import Format
from sdgraph.frameworks.framework import Framework

if TYPE_CHECKING:
    from collections.abc import Sequence

    from sdgraph.core.content import Content
    from sdgraph.storage.location import Location
    from sdgraph.storage.output import Output
    from sdgraph.storage.sample import Sample
    from sdgraph.storage.source import Source


class Gguf(Format):
    """One file, or the first of a split and its siblings."""

    name = "gguf"
    endings = (".gguf",)
    examples = (("X.gguf", "GGUF (weights alone)"),)
    holds_blocks = True
    needs_float32_vectors = True

    def recognises(self, sample: Sample) -> bool:
        return sample.head.startswith(b"GGUF")

    def models_at(self, location: Location) -> Sequence[Location]:
        is_model = re.compile(
            r"(?!.*-(?!00001)\d{5}-of-\d{5}\.gguf$)[^.].*\.gguf", re.I | re.S
        ).fullmatch
        return [file for file in location.children() if is_model(file.name)]

    def read(self, source: Source) -> Content:
        from sdgraph.frameworks.gguf.reader import read

        return read(source)

    def write(self, content: Content, output: Output) -> None:
        from sdgraph.frameworks.gguf.writer import write

        write(content, output)


FRAMEWORK = Framework([Gguf()])
