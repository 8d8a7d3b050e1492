"""The formats. A format's code is imported only when a file needs it."""

from importlib import import_module
from typing import NamedTuple

from sdgraph.core.content import Content
from sdgraph.io.output import Output
from sdgraph.io.source import Source


class Format(NamedTuple):
    name: str
    # Holds `recognise.py`, `reader.py` and `writer.py`.
    package: str
    endings: tuple[str, ...]
    # The dialects that it holds; None for any, and none for weights alone.
    dialects: tuple[str, ...] | None
    takes_params: bool = False

    def recognises(self, source: Source) -> bool:
        return bool(import_module(f"{self.package}.recognise").recognises(source.file))

    def read(self, source: Source) -> Content:
        content: Content = import_module(f"{self.package}.reader").read(source)
        return content

    def write(self, content: Content, output: Output) -> None:
        import_module(f"{self.package}.writer").write(content, output)


# In the order in which they are tried on a file: those with the surest signs first.
FORMATS = {
    entry.name: entry
    for entry in (
        Format("fb", "sdgraph.flat", (".fb",), None),
        Format(
            "smaug",
            "sdgraph.frameworks.smaug",
            ("_topo.pbtxt", "_topo.txt", "_topo.pb", ".pbtxt"),
            ("smaug",),
            takes_params=True,
        ),
    )
}
