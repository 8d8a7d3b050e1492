"""The files of a SavedModel's folder."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from sdgraph.core import limits
from sdgraph.core.errors import Error, FormatError, naming, some_of
from sdgraph.encodings.protobuf import wire
from sdgraph.encodings.protobuf.messages import Message, parse, parse_text
from sdgraph.frameworks.tensorflow.checkpoint.writer import shard_endings
from sdgraph.frameworks.tensorflow.messages import pb
from sdgraph.frameworks.tensorflow.recognise import is_saved_model_text
from sdgraph.frameworks.tensorflow.saved_model.model import FINGERPRINT, head_of
from sdgraph.storage.byte_source import ByteSource, Part
from sdgraph.storage.location import LocalPath, Location, MissingFile, require_relative
from sdgraph.storage.sample import Sample
from sdgraph.storage.source import Source

MAIN_FILES = ("saved_model.pb", "saved_model.pbtxt")
CHECKPOINT_PREFIX = "variables/variables"
ASSET_FOLDERS = ("assets/", "assets.extra/")
# What TensorFlow and Keras write beside the graph.
_USUAL_FILES = (FINGERPRINT, "keras_metadata.pb", "debug/saved_model_debug_info.pb")
# Other models in its folder, such as the result of converting it, are no part of it.
_OTHER_MODEL = re.compile(
    r".*\.(bin|dot|fb|gguf|h5|index|keras|npz|onnx(\.\d+)?(\.data)?|params|pb(txt)?|pth?|safetensors|tflite"
    r"|data-\d+-of-\d+)",
    re.IGNORECASE | re.DOTALL,
)
_META_GRAPHS = 2


def split_file(file: ByteSource) -> tuple[Message, list[ByteSource], bool]:
    """Return a SavedModel without its meta graphs, the bytes of each, and whether it is text."""
    if is_text := is_saved_model_text(Sample(file)):
        file = file.in_memory(parse_text(pb.SavedModel, file.text()).SerializeToString())
    data, metas, rest = file.view(0, file.size), list[ByteSource](), []
    for number, wire_type, start, body, stop in wire.scan(data, 0, file.size):
        if (number, wire_type) == (_META_GRAPHS, wire.DELIMITED):
            metas.append(Part(file, body, stop))
        else:
            rest.append(data[start:stop])
    if not metas:
        raise FormatError("has no meta graph")
    return parse(pb.SavedModel, b"".join(rest)), metas, is_text


def assets_of(meta_graph: Message) -> dict[str, str]:
    """Return the path of each asset in the folder, by the tensor that the loader feeds with it."""
    older = meta_graph.collection_def.get("saved_model_assets", pb.CollectionDef()).any_list.value
    assets = meta_graph.asset_file_def or [parse(pb.AssetFileDef, item.value) for item in older]
    for asset in assets:
        with naming(f"asset {asset.filename!r}"):
            require_relative(asset.filename)
    return {a.tensor_info.name: "/".join(("assets", *_steps(a.filename))) for a in assets}


def _steps(path: str) -> list[str]:
    return [step for step in path.split("/") if step not in ("", ".")]


def other_files(source: Source, heads: Sequence[Message]) -> dict[str, ByteSource]:
    """Open the files that are neither the graph nor the checkpoint, by their paths in the folder.

    The assets that the model names may have any size. Files that are no part of a SavedModel are taken
    as long as they are few and small, and the folder can be listed.
    """
    named, files = {path for head in heads for path in assets_of(head).values()}, {}
    for path in sorted(named):
        try:
            files[path] = source.open(source.location.side_file(path))
        except MissingFile as error:
            source.missing_data = source.missing_data or f"its asset {path!r}: {error}"
    # The folder is the model's own only if the graph has the name that TensorFlow looks for.
    is_own = source.location.has_siblings and source.location.name.lower() in MAIN_FILES
    if is_own and not source.location.lists_siblings:
        usual = {path: source.location.sibling(path) for path in _USUAL_FILES}
        return files | {path: source.open(file) for path, file in usual.items() if file.exists()}
    room, left_out = limits.MAX_OTHER_BYTES, []
    for count, (path, location) in enumerate(_walk(source.location) if is_own else ()):
        if count >= limits.MAX_OTHER_FILES + len(source.files):
            left_out.append(f"{path}, and all after it")
            break
        is_taken = path in named or location.path in source.files or path.lower() in MAIN_FILES
        if is_taken or location.is_folder():
            continue
        if path in _USUAL_FILES or path.startswith(ASSET_FOLDERS):
            files[path] = source.open(source.location.side_file(path))
        elif _OTHER_MODEL.fullmatch(path):
            continue
        elif (file := _readable(source.location, path)) and file.size <= room:
            files[path], room = file, room - file.size
        else:
            left_out.append(path)
    if left_out:
        message = f"of the other files in its folder, {some_of(left_out)} will not be kept with it"
        source.report.add("", message, "warning")
    return files


def _readable(model: Location, path: str) -> ByteSource | None:
    """Open a file without recording it as the model's, so that a conversion may replace it."""
    with suppress(Error):
        return model.side_file(path).open(is_one_of_many=True)
    return None


def _walk(model: Location) -> Iterator[tuple[str, Location]]:
    """Yield what is under the model's folder, but not hidden names, links to folders or other models."""
    pending = [(name, model.sibling(name)) for name in sorted(model.sibling_names(), key=_priority)]
    for path, location in pending:
        if not location.name.startswith("."):
            yield path, location
            inner = [] if location.is_link() else location.children()
            if path.startswith("assets") or not any(child.name in MAIN_FILES for child in inner):
                pending += [(f"{path}/{child.name}", child) for child in inner]


def _priority(name: str) -> tuple[bool, str]:
    return f"{name}/" not in ASSET_FOLDERS, name


def owned_files(folder: str) -> list[str]:
    """List the files of the SavedModel in a folder. A damaged one owns only those of fixed names."""
    index = f"{CHECKPOINT_PREFIX}.index"
    owned = [*MAIN_FILES, *_USUAL_FILES, index]
    owned += [CHECKPOINT_PREFIX + ending for ending in shard_endings(os.path.join(folder, index))]
    for name in MAIN_FILES:
        with suppress(Error):
            for meta in split_file(LocalPath(os.path.join(folder, name)).open())[1]:
                owned += assets_of(head_of(meta.view(0, meta.size))).values()
    return owned
