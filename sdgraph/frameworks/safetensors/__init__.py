"""safetensors files, whole or in shards."""

from __future__ import annotations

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


class Safetensors(Format):
    """One file, or an index and its shards."""

    name = "safetensors"
    endings = (".safetensors", ".index.json")
    sharded_ending = ".safetensors"
    examples = (("X.safetensors", "the weights alone (X.safetensors.index.json for shards)"),)

    def recognises(self, sample: Sample) -> bool:
        from sdgraph.frameworks.safetensors.recognise import recognises

        return recognises(sample)

    def models_at(self, location: Location) -> Sequence[Location]:
        from sdgraph.encodings.shard_index import unsharded

        return unsharded(location.children(), (".safetensors",))

    def read(self, source: Source) -> Content:
        from sdgraph.frameworks.safetensors.reader import read

        return read(source)

    def write(self, content: Content, output: Output) -> None:
        from sdgraph.frameworks.safetensors.writer import write

        write(content, output)


FRAMEWORK = Framework([Safetensors()])
