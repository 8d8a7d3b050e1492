"""Choosing a format: by content for a file to read, and by name for one to write."""

import os
import re

from sdgraph.core.errors import Error, FormatError, UnsupportedError
from sdgraph.frameworks.table import FORMATS, Format
from sdgraph.io.source import Source

# A picture is written, and never read.
_WRITTEN = FORMATS | {"dot": Format("dot", "sdgraph.tools.drawing", (".dot", ".gv"), None)}
_AGAIN_AS_FB = (
    "which sdgraph does not read; in Java, load it and write a plain .fb with SameDiff.asFlatFile"
)
# What people mistake for a model, by how it starts.
_NOT_MODELS: dict[bytes | tuple[bytes, ...], str] = {
    b"version https://git-lfs": "a Git LFS pointer; fetch the file itself with `git lfs pull`",
    (b"\xff\xfe", b"\xfe\xff"): "UTF-16 text; save it as UTF-8",
    b"\x1f\x8b": "compressed with gzip; unpack it first",
    b"GGUF": "a GGUF file, which sdgraph does not read",
    b"\x89HDF": "an HDF5 file, which sdgraph does not read",
    b"\x93NUMPY": "a single .npy array; save it with numpy.savez",
    (b"<!DOCTYPE", b"<!doctype", b"<html"): "a web page; the download probably failed",
}
_SDZ_MEMBER = re.compile(r"(^|/)model(\.sdnb)?$|\.sdnb$")


_SAVED_MODEL = ("saved_model.pb", "saved_model.pbtxt")
_FREEZE_IT = (
    "is a TensorFlow SavedModel, whose weights lie in a checkpoint. Freeze it first, in TensorFlow: "
    "from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2; "
    "model = tf.saved_model.load(FOLDER); "
    "frozen = convert_variables_to_constants_v2(model.signatures['serving_default']); "
    "tf.io.write_graph(frozen.graph, '.', 'frozen.pb', as_text=False)"
)


def refuse_saved_model(path: str) -> None:
    if any(os.path.isfile(os.path.join(path, name)) for name in _SAVED_MODEL):
        raise UnsupportedError(f"{path}: {_FREEZE_IT}")


def _format_named(name: str, formats: dict[str, Format]) -> Format:
    if not isinstance(name, str) or name not in formats:
        raise Error(f"there is no format {name!r}; there are {', '.join(formats)}")
    return formats[name]


def input_format(source: Source, name: str | None) -> Format:
    chosen = None if name is None else _format_named(name, FORMATS)
    if not source.file.size:
        raise FormatError("is empty")
    _refuse_containers(source)
    if chosen and chosen.recognises(source):
        return chosen
    found = next((entry for entry in FORMATS.values() if entry.recognises(source)), None)
    if chosen and found and not (chosen.container and chosen.container == found.container):
        raise FormatError(f"is in the format {found.name}, not {chosen.name}")
    if result := chosen or found:
        return result
    raise _unrecognised(source)


def _refuse_containers(source: Source) -> None:
    start = source.file.data[:4]
    if start == b"SDNB":
        raise UnsupportedError(f"is a SameDiff SDNB container, {_AGAIN_AS_FB}")
    if start == b"PK\x03\x04":
        from sdgraph.io.archive import list_members

        names = [member.filename for member in list_members(source.file)]
        if all(name.endswith(".npy") for name in names):
            return
        if any(map(_SDZ_MEMBER.search, names)):
            raise UnsupportedError(f"is a SameDiff SDZ container, {_AGAIN_AS_FB}")
        if any(name.endswith("data.pkl") for name in names):
            raise UnsupportedError(
                "is a PyTorch pickle, which sdgraph never loads; export it as safetensors or ONNX"
            )


def _unrecognised(source: Source) -> Error:
    head = source.file.data[:32]
    for start, what in _NOT_MODELS.items():
        if head.startswith(start):
            return FormatError(f"is {what}")
    if source.path.lower().endswith(_SAVED_MODEL):
        return UnsupportedError(_FREEZE_IT)
    if source.path.lower().endswith("_params.pb"):
        return FormatError("is not a model: if these are SMAUG's params, name the topology instead")
    if source.path.lower().endswith(".json"):
        return FormatError(
            "is neither an NNVM or MXNet graph nor a safetensors index, "
            "which are plain JSON objects with 'nodes' or a 'weight_map'"
            if head.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")
            else f"is no JSON object: it starts with {head[:12].decode(errors='replace')!r}"
        )
    return FormatError(
        f"is not in a format that sdgraph reads ({', '.join(FORMATS)}), or is damaged at its start"
    )


def output_format(
    path: str, name: str | None, dialect: str | None, source_format: str | None
) -> Format:
    """Where an ending serves two formats, the dialect decides; for weights alone, their source."""
    if name is not None:
        return _format_named(name, _WRITTEN)
    lowered = path.lower()
    ranks = {
        entry: (
            len(ending),
            dialect in (entry.dialects or ()) if dialect else entry.name == source_format,
        )
        for entry in _WRITTEN.values()
        for ending in reversed(entry.endings)
        if lowered.endswith(ending)
    }
    best = [entry for entry, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) == 1:
        return best[0]
    if best:
        raise Error(
            f"{path}: could be {' or '.join(entry.name for entry in best)}; choose with --to"
        )
    usual = ", ".join(entry.endings[0] for entry in _WRITTEN.values())
    raise Error(f"{path}: its name says no format; end it in one of {usual}, or choose with --to")
