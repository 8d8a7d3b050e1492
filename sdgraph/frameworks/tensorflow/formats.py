"""TensorFlow's formats: the GraphDef, the SavedModel and the checkpoint."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from sdgraph.core.errors import Error, FormatError, UnsupportedError, some_of
from sdgraph.frameworks.format import Format

if TYPE_CHECKING:
    from collections.abc import Sequence

    from sdgraph.core.content import Content
    from sdgraph.storage.folder_output import FolderLayout
    from sdgraph.storage.location import Location
    from sdgraph.storage.output import Output
    from sdgraph.storage.sample import Sample
    from sdgraph.storage.source import Source

# The end of a sorted table.
_TABLE_MAGIC = b"\x57\xfb\x80\x8b\x24\x75\x47\xdb"
_MOST_VERSIONS = 1000


class GraphDefFormat(Format):
    """A GraphDef, binary or text."""

    name = "tensorflow"
    endings = (".pb", ".pbtxt")
    examples = (("X.pb", "TensorFlow GraphDef (X.pbtxt for text)"),)
    dialects = ("tensorflow",)
    takes_bare_weights = True
    holds_whole_models = False

    def recognises(self, sample: Sample) -> bool:
        from sdgraph.frameworks.tensorflow.recognise import recognises

        return recognises(sample)

    def read(self, source: Source) -> Content:
        from sdgraph.frameworks.tensorflow.lazy_graph import read

        return read(source)

    def write(self, content: Content, output: Output) -> None:
        from sdgraph.frameworks.tensorflow.writer import write

        write(content, output)


class SavedModelFormat(Format):
    """A folder with meta graphs, a checkpoint and assets."""

    name = "savedmodel"
    endings = ()
    main_files = ("saved_model.pb", "saved_model.pbtxt")
    examples = (("FOLDER", "TensorFlow SavedModel, with --to savedmodel"),)
    dialects = ("tensorflow",)

    def recognises(self, sample: Sample) -> bool:
        from sdgraph.frameworks.tensorflow.recognise import is_saved_model

        return is_saved_model(sample)

    def near_miss(self, sample: Sample) -> Error | None:
        if not sample.path.lower().endswith("saved_model.cpb"):
            return None
        return UnsupportedError("is a chunked SavedModel, which sdgraph does not read")

    def models_at(self, location: Location) -> Sequence[Location]:
        # TensorFlow takes the binary form if there are both.
        files = {file.name.lower(): file for file in location.children()}
        return [files[name] for name in (*self.main_files, "saved_model.cpb") if name in files][:1]

    def near_miss_folder(self, folder: Location) -> Error | None:
        inner = [child for child in folder.children()[:_MOST_VERSIONS] if self.models_at(child)]
        names = some_of([child.name for child in inner], 8)
        return (
            Error(f"is no model, but has SavedModels in it; name one: {names}") if inner else None
        )

    def read(self, source: Source) -> Content:
        from sdgraph.frameworks.tensorflow.saved_model.reader import read

        return read(source)

    def folder_output(self, content: Content) -> FolderLayout:
        from sdgraph.frameworks.tensorflow.saved_model.files import owned_files
        from sdgraph.frameworks.tensorflow.saved_model.model import residue_of
        from sdgraph.storage.folder_output import FolderLayout

        main_file = self.main_files[residue_of(content).is_text]
        return FolderLayout(main_file, self.main_files, owned_files)

    def write(self, content: Content, output: Output) -> None:
        from sdgraph.frameworks.tensorflow.saved_model.writer import write

        write(content, output)

    def weights(self, content: Content, target: str) -> Content:
        from sdgraph.frameworks.tensorflow.saved_model.model import as_checkpoint

        return CheckpointFormat().weights(as_checkpoint(content), target)


class CheckpointFormat(Format):
    """An index, and the data files beside it."""

    name = "checkpoint"
    endings = (".index",)
    examples = (("X.index", "TensorFlow checkpoint (weights alone)"),)

    def recognises(self, sample: Sample) -> bool:
        return sample.size > len(_TABLE_MAGIC) and sample.read(sample.size - 8, 8) == _TABLE_MAGIC

    def near_miss(self, sample: Sample) -> Error | None:
        if sample.path.lower().endswith(".index"):
            return FormatError("has no footer; if it is a checkpoint's index, it is cut short")
        if match := re.fullmatch(r"(.*)\.(data-\d+-of-\d+|meta)", sample.path, re.I | re.S):
            return Error(
                f"is part of a TensorFlow checkpoint; for its weights, open {match[1]}.index"
            )
        if sample.head.startswith(b"model_checkpoint_path"):
            return Error("only lists TensorFlow checkpoints; open the .index file of one")
        return None

    def models_at(self, location: Location) -> Sequence[Location]:
        if location.is_folder() or not location.has_siblings:
            return [file for file in location.children() if file.name.lower().endswith(".index")]
        index = location.sibling(f"{location.name}.index")
        return [index] if index.exists() and not location.exists() else []

    def read(self, source: Source) -> Content:
        from sdgraph.frameworks.tensorflow.checkpoint.reader import read

        return read(source)

    def write(self, content: Content, output: Output) -> None:
        from sdgraph.frameworks.tensorflow.checkpoint.writer import write

        write(content, output)

    def weights(self, content: Content, target: str) -> Content:
        from sdgraph.frameworks.tensorflow.checkpoint.writer import exported

        return content if target == self.name else exported(content, target)
