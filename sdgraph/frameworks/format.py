"""The interface of a format: how a model lies on disk."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Sequence

    from sdgraph.core.content import Content
    from sdgraph.storage.mapping import MappedFile
    from sdgraph.storage.output import Output
    from sdgraph.storage.source import Source


class Format:
    """A file format. Subclass it, set the attributes, and override the methods that it supports.

    Every format is declared when sdgraph is imported, so each method imports the code that it needs.
    Storing is lossless: what the graph has no place for goes into residue, from which `write` restores
    it. Bad input raises `sdgraph.Error`, and nothing else.
    """

    # For --from and --to, in lower case.
    name: str
    # The endings that choose it for writing, in lower case. The first is the usual one.
    endings: Sequence[str]
    # For the help of `convert`: pairs such as ("X.onnx", "ONNX").
    examples: Sequence[tuple[str, str]] = ()
    # The dialects that it holds. Other graphs are translated to the first. None stands for any
    # dialect, and no dialects for weights alone.
    dialects: Sequence[str] | None = ()
    # Whether a model is a pair of files, of which --params can name the second.
    takes_params: bool = False
    # Whether it holds tensors that no node reads, with their shapes.
    takes_bare_weights: bool = False
    # Formats of one container can be mistaken for each other, so --from may overrule the content.
    container: str = ""

    def recognises(self, file: MappedFile) -> bool:
        """Whether the file is in this format, judged by its start and its end. It must not raise."""
        return False

    def read(self, source: Source) -> Content:
        """Read the model's index. Tensors stay views, whose bounds are checked here."""
        raise NotImplementedError

    def write(self, content: Content, output: Output) -> None:
        """Write a graph that is in one of `dialects`. The files appear only if this returns."""
        raise NotImplementedError

    def advice(self, dialect: str) -> str | None:
        """In a format of any dialect, a note for a user who has stored this one without --ops."""
        return None
