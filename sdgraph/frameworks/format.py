"""The interface of a format: how a model lies on disk."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from sdgraph.core.content import Content
    from sdgraph.core.errors import Error
    from sdgraph.storage.folder_output import FolderLayout
    from sdgraph.storage.location import Location
    from sdgraph.storage.output import Output
    from sdgraph.storage.sample import Sample
    from sdgraph.storage.source import Source


class Format:
    """A file format. Subclass it, set the attributes, and override the methods that it supports.

    Every format is declared when sdgraph is imported, so each method imports the code that it needs.
    Storing is lossless: what the graph has no place for goes into residue, from which `write` restores
    it. Bad input raises `sdgraph.Error`, and nothing else.
    """

    # For --from and --to, in lower case.
    name: str
    # The endings that choose it for writing, in lower case. The first is the usual one. A format
    # that is written as a folder has none.
    endings: Sequence[str]
    # For the help of `convert`: pairs such as ("X.onnx", "ONNX").
    examples: Sequence[tuple[str, str]] = ()
    # The names that the main file of a folder can have. Such a name chooses it for its own models.
    main_files: Sequence[str] = ()
    # The dialects that it holds. Other graphs are translated to the first. None stands for any
    # dialect, and no dialects for weights alone.
    dialects: Sequence[str] | None = ()
    # Whether a model is a pair of files, of which --params can name the second.
    takes_params: bool = False
    # Whether it holds tensors that no node reads, with their shapes.
    takes_bare_weights: bool = False
    # Whether it holds values' quantisation. Otherwise it gets the numbers that weights stand for.
    holds_quantization: bool = False
    # Whether it holds quantised blocks. Otherwise it gets the numbers that they stand for.
    holds_blocks: bool = False
    # False if it holds only a model's `entry_graph`.
    holds_whole_models: bool = True
    # The ending of a file that can be written in shards instead. Their index adds ".index.json".
    sharded_ending: str = ""
    # Whether its runtimes need the tensors of rank 0 and 1 in float32, so that a cast leaves them.
    needs_float32_vectors: bool = False
    # Formats of one container can be mistaken for each other, so --from may overrule the content.
    container: str = ""
    # Whether `recognises` may accept models that sdgraph does not read, which are then ruled out.
    has_lookalikes: bool = False

    def recognises(self, sample: Sample) -> bool:
        """Whether the file is in this format, judged by its head and its tail. It must not raise.

        Accept a file that is damaged further on, so that `read` can say what is wrong with it.
        """
        return False

    def near_miss(self, sample: Sample) -> Error | None:
        """Return an error that says what to do, if a file of no format seems meant for this one."""
        return None

    def models_at(self, location: Location) -> Sequence[Location]:
        """Return the main file of each of its models that a folder holds, or a prefix stands for."""
        return ()

    def near_miss_folder(self, folder: Location) -> Error | None:
        """Return an error that says what to do, if a folder seems meant for this format."""
        return None

    def read(self, source: Source) -> Content:
        """Read the model's index. Tensors stay views, whose bounds are checked here.

        Ask `source.file` for the ranges that are needed. Find other files through `source.location`,
        and open them with `source.open`.
        """
        raise NotImplementedError

    def write(self, content: Content, output: Output) -> None:
        """Write a graph that is in one of `dialects`. The files appear only if this returns."""
        raise NotImplementedError

    def folder_output(self, content: Content) -> FolderLayout | None:
        """Return how to write the graph as a folder, if a model of this format is one."""
        return None

    def weights(self, content: Content, target: str) -> Content:
        """Return what `target`, a format of weights alone, gets of a graph that this format has read."""
        return content

    def other_values(self, content: Content) -> Mapping[str, str]:
        """Return, as text, what a file of weights has besides its tensors and its metadata."""
        return {}

    def residue_for_names(self, content: Content, names: Mapping[str, str | None]) -> object:
        """Return the residue for when tensors and `other_values` get these names. None drops one."""
        return content.residue

    def holds_only_weights(self, path: str) -> bool:
        """Whether a file of this name gets no graph."""
        return self.dialects is not None and not self.dialects

    def advice(self, dialect: str) -> str | None:
        """Return a note for a user who has stored `dialect` in this format without giving --ops."""
        return None
