"""Recognising the models that sdgraph does not read, to tell the user what to do with them."""

import re
from itertools import islice

from sdgraph.core.errors import FormatError, UnsupportedError
from sdgraph.storage.sample import Sample
from sdgraph.storage.source import Source

_AGAIN_AS_FB = (
    "which sdgraph does not read; in Java, load it and write a plain .fb with SameDiff.asFlatFile"
)
_FROM_KERAS = 'load it in Keras, and call model.export("model.onnx", format="onnx")'
_CAFFE2 = "a Caffe2 net, which sdgraph does not read; export it with caffe2.python.onnx.frontend"
_CAFFE = "a Caffe model, which sdgraph does not read; convert it to ONNX first"
# Files that no format takes for its own, by how they start.
UNSUPPORTED_STARTS = {
    b"\x89HDF": f"an HDF5 file, which sdgraph does not read; if it is a Keras model, {_FROM_KERAS}",
}
# ZIP archives, by the name of a member.
_ARCHIVES = {
    r"(^|/)model(\.sdnb)?$|\.sdnb$": f"a SameDiff SDZ container, {_AGAIN_AS_FB}",
    r"(^|/)model\.weights\.(h5|npz)$": f"a Keras archive, which sdgraph does not read; {_FROM_KERAS}",
    r"(^|/)(coefficients\.bin|configuration\.json)$": (
        "a DL4J network, which sdgraph does not read: of DL4J's files, it reads SameDiff's .fb"
    ),
}
_CAFFE_TEXT = rb"(?m)^(?:(op)\s*\{\s*(?:in|out)put:|layers?\s*\{)"
_LONGEST_NAME = 1 << 16


def refuse_containers(source: Source) -> None:
    """Refuse the files that a reader would take for its own, and then call damaged."""
    magic = source.sample.head[:4]
    if magic == b"SDNB":
        raise UnsupportedError(f"is a SameDiff SDNB container, {_AGAIN_AS_FB}")
    # A PyTorch checkpoint starts with its pickle, and its own reader lists the rest.
    if magic == b"PK\x03\x04" and not re.match(rb"(?s:.{30})[^/]*/data\.pkl", source.sample.head):
        _refuse_archive(source)


def _refuse_archive(source: Source) -> None:
    from sdgraph.encodings.zip import list_members, locate_members

    names = [member.filename for member in list_members(source.file)]
    if all(name.endswith(".npy") for name in names):
        return
    for pattern, what in _ARCHIVES.items():
        if any(re.search(pattern, name) for name in names):
            raise UnsupportedError(f"is {what}")
    known = ".npy", "/data.pkl", "archive_format", "serialized_exported_program.json"
    if not any(name.lower().endswith(known) for name in names):
        members = locate_members(source.file)
        if members and not any(member.start(6) == b"\x93NUMPY" for member in members):
            raise UnsupportedError("is a ZIP archive that holds no arrays; unpack it first")


def refuse_lookalikes(sample: Sample) -> None:
    """Refuse Caffe's and Caffe2's nets, which have no magic number and start as SMAUG's do."""
    from sdgraph.encodings.protobuf import wire

    if match := re.search(_CAFFE_TEXT, sample.head):
        raise UnsupportedError(f"is {_CAFFE2 if match[1] else _CAFFE}")
    try:
        for number, wire_type, _, start, stop in islice(wire.scan(sample, 0, sample.size), 2):
            if (number, wire_type) not in ((2, wire.DELIMITED), (100, wire.DELIMITED)):
                continue
            # An operator's output and type, or a layer's type and top. SMAUG's field 2 is a number.
            named = {
                field
                for field, kind, _, body, end in islice(wire.scan(sample, start, stop), 1000)
                if field in (2, 4)
                and kind == wire.DELIMITED
                and re.fullmatch(rb"[ -~]+", sample.read(body, min(end - body, _LONGEST_NAME)))
            }
            if len(named) == 2:
                raise UnsupportedError(f"is {_CAFFE2 if number == 2 else _CAFFE}")
    except FormatError:
        pass
