"""Saying what a file is, and what to do, when it is in no format that sdgraph reads."""

import os
import re
from itertools import islice

from sdgraph.core.errors import Error, FormatError, UnsupportedError
from sdgraph.encodings.protobuf import wire
from sdgraph.storage.mapping import MappedFile
from sdgraph.storage.source import POINTERS, Source

_AGAIN_AS_FB = (
    "which sdgraph does not read; in Java, load it and write a plain .fb with SameDiff.asFlatFile"
)
_PYTORCH = "a PyTorch pickle, which sdgraph never loads; export it as safetensors or ONNX"
_FROM_KERAS = 'load it in Keras, and call model.export("model.onnx", format="onnx")'
_CAFFE2 = "a Caffe2 net, which sdgraph does not read; export it with caffe2.python.onnx.frontend"
_CAFFE = "a Caffe model, which sdgraph does not read; convert it to ONNX first"
# What people mistake for a model, by how it starts.
_NOT_MODELS: dict[bytes | tuple[bytes, ...], str] = {
    (b"\xff\xfe", b"\xfe\xff"): "UTF-16 text; save it as UTF-8",
    b"\x1f\x8b": "compressed with gzip; unpack it first",
    b"\xfd7zXZ": "compressed with xz; unpack it first",
    b"GGUF": "a GGUF file, which sdgraph does not read",
    b"\x89HDF": f"an HDF5 file, which sdgraph does not read; if it is a Keras model, {_FROM_KERAS}",
    b"\x93NUMPY": "a single .npy array; save it with numpy.savez",
    b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46": _PYTORCH,
    (b"<!DOCTYPE", b"<!doctype", b"<html"): "a web page; the download probably failed",
}
# ZIP archives, by the name of a member.
_ARCHIVES = {
    r"(^|/)model(\.sdnb)?$|\.sdnb$": f"a SameDiff SDZ container, {_AGAIN_AS_FB}",
    r"(^|/)archive_format$|serialized_exported_program": (
        "a torch.export archive, which sdgraph does not read; export it with torch.onnx.export"
    ),
    r"data\.pkl$": _PYTORCH,
    r"(^|/)model\.weights\.(h5|npz)$": f"a Keras archive, which sdgraph does not read; {_FROM_KERAS}",
    r"(^|/)(coefficients\.bin|configuration\.json)$": (
        "a DL4J network, which sdgraph does not read: of DL4J's files, it reads SameDiff's .fb"
    ),
}
_CAFFE_TEXT = re.compile(rb"(?m)^(?:(op)\s*\{\s*(?:in|out)put:|layers?\s*\{)")
_NAME = re.compile(rb"[ -~]+")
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


def refuse_containers(file: MappedFile) -> None:
    """Refuse the files that a reader would take for its own, and then call damaged."""
    start = file.data[:8]
    if start[:4] == b"SDNB":
        raise UnsupportedError(f"is a SameDiff SDNB container, {_AGAIN_AS_FB}")
    if start[4:] == b"TFL3":
        raise UnsupportedError(
            "is a TFLite model, which sdgraph does not read; use tf2onnx --tflite"
        )
    if start[:4] == b"PK\x03\x04":
        _refuse_archive(file)


def _refuse_archive(file: MappedFile) -> None:
    from sdgraph.encodings.zip import list_members, locate_members

    names = [member.filename for member in list_members(file)]
    if all(name.endswith(".npy") for name in names):
        return
    for pattern, what in _ARCHIVES.items():
        if any(re.search(pattern, name) for name in names):
            raise UnsupportedError(f"is {what}")
    if not any(name.lower().endswith(".npy") for name in names):
        members = locate_members(file)
        if members and not any(member.start(6) == b"\x93NUMPY" for member in members):
            raise UnsupportedError("is a ZIP archive that holds no arrays; unpack it first")


def refuse_caffe(file: MappedFile) -> None:
    """Refuse Caffe's and Caffe2's nets, which start as a SMAUG topology does."""
    if match := _CAFFE_TEXT.search(file.data, 0, 4096):
        raise UnsupportedError(f"is {_CAFFE2 if match[1] else _CAFFE}")
    try:
        for number, wire_type, _, start, stop in islice(wire.scan(file.data, 0, file.size), 2):
            if (number, wire_type) not in ((2, wire.DELIMITED), (100, wire.DELIMITED)):
                continue
            fields = islice(wire.scan(file.data, start, stop), 1000)
            named = {
                field
                for field, kind, _, body, end in fields
                if kind == wire.DELIMITED and _NAME.fullmatch(file.data, body, end)
            }
            # An operator's output and type, or a layer's type and top. SMAUG's field 2 is a number.
            if named >= {2, 4}:
                raise UnsupportedError(f"is {_CAFFE2 if number == 2 else _CAFFE}")
    except FormatError:
        pass


def unrecognised(source: Source, formats: str) -> Error:
    head = source.file.data[:32]
    for start, what in (*POINTERS.items(), *_NOT_MODELS.items()):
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
        f"is not in a format that sdgraph reads ({formats}), or is damaged at its start"
    )
