"""Recognising a GraphDef by its content."""

import re

from sdgraph.core.errors import FormatError, UnsupportedError
from sdgraph.encodings.protobuf import wire
from sdgraph.encodings.text_start import starts_with_field
from sdgraph.storage.location import Location
from sdgraph.storage.sample import SAMPLE_BYTES, Sample

is_text = starts_with_field("node", "library", "version", "versions", "debug_info")

_NODE, _OP, _VERSIONS = 1, 2, 4
_OP_NAME = re.compile(rb"[A-Za-z_][\w>./-]*")
_SAVED_MODEL = ("saved_model.pb", "saved_model.pbtxt")
_FREEZE_IT = (
    "is a TensorFlow SavedModel, whose weights lie in a checkpoint. Freeze it first, in TensorFlow: "
    "from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2; "
    "model = tf.saved_model.load(FOLDER); "
    "frozen = convert_variables_to_constants_v2(model.signatures['serving_default']); "
    "tf.io.write_graph(frozen.graph, '.', 'frozen.pb', as_text=False)"
)


def recognises(sample: Sample) -> bool:
    """Return whether the file starts as a GraphDef, text or binary, or is one without nodes."""
    if is_text(sample):
        return True
    try:
        if sample[0] != _NODE << 3 | wire.DELIMITED:
            fields = [field[:2] for field in wire.scan(sample, 0, min(sample.size, 256))]
            is_bare = all(2 <= number <= 5 for number, _ in fields)
            return sample.size <= 256 and is_bare and (_VERSIONS, wire.DELIMITED) in fields
        # The first node has a name and then an op, even if the rest is cut off.
        size, start = wire.read_varint(sample, 1, sample.size)
        for number, wire_type, _, body, stop in wire.scan(
            sample, start, min(start + size, sample.size)
        ):
            if number != 1:
                return (number, wire_type) == (_OP, wire.DELIMITED) and bool(
                    _OP_NAME.fullmatch(sample.read(body, min(stop - body, SAMPLE_BYTES)))
                )
    except FormatError:
        pass
    return False


def near_miss(sample: Sample) -> UnsupportedError | None:
    """Explain the main file of a SavedModel."""
    return UnsupportedError(_FREEZE_IT) if sample.path.lower().endswith(_SAVED_MODEL) else None


def near_miss_folder(folder: Location) -> UnsupportedError | None:
    """Explain the folder of a SavedModel."""
    return UnsupportedError(_FREEZE_IT) if any(map(folder.file_named, _SAVED_MODEL)) else None
