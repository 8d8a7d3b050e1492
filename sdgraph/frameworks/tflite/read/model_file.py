"""An open .tflite file. Its whole structure is verified before anything is read from it."""

from functools import cached_property

import numpy as np

from sdgraph.core import limits
from sdgraph.core.errors import FormatError, UnsupportedError
from sdgraph.core.payload import Array
from sdgraph.core.problems import Report
from sdgraph.encodings.flatbuffers.columns import Columns
from sdgraph.encodings.flatbuffers.region import Region
from sdgraph.encodings.flatbuffers.rows import read_root
from sdgraph.encodings.flatbuffers.schema import MAX_OFFSET
from sdgraph.encodings.flatbuffers.tables import Record, Tables
from sdgraph.encodings.flatbuffers.verifier import TableVerifier
from sdgraph.frameworks.tflite.codes import ELEMENT_OF_TYPE
from sdgraph.frameworks.tflite.generated.schema import SCHEMA
from sdgraph.storage.byte_source import ByteSource

VERSION = 3
# An offset of 0 or 1 says that the bytes are inside the FlatBuffer.
FIRST_OUTSIDE = 2

_NOUNS = {"Tensor": ("tensor", "name"), "SubGraph": ("subgraph", "name")}
# The bits of an element, by its type as a byte. They are 0 where the shape does not give the size.
_BITS = np.zeros(256)
_BITS[list(ELEMENT_OF_TYPE)] = [element.bits for element in ELEMENT_OF_TYPE.values()]


class ModelFile:
    """The tables of a file, and where each buffer's bytes are."""

    def __init__(self, file: ByteSource, report: Report) -> None:
        self.file = file
        data = file.view(0, MAX_OFFSET + 1)
        self.region = region = Region(SCHEMA, data, file.path, len(data))
        verifier = TableVerifier(region, report, _NOUNS)
        verifier.verify_root("Model")
        if not verifier.is_valid:
            raise FormatError("is damaged or cut short, so its graph was not checked")
        self.root = root = read_root(region, "Model")
        if (version := root.scalars("version")[0]) != VERSION:
            raise UnsupportedError(f"has TFLite's schema version {version}, and only 3 is in use")
        self.subgraphs = root.vector("subgraphs")
        if not self.subgraphs.count:
            raise region.damaged("it has no subgraph")
        # Where the last byte that the model refers to ends.
        self.end = verifier.end
        self._unknown_tables = verifier.unknown_fields
        self._locate_buffers()
        subgraphs = self.subgraphs.columns(range(self.subgraphs.count))
        tensors, tensor_counts = subgraphs.flat_children("tensors")
        self._check_tensors(tensors)
        self._check_operators(subgraphs, tensor_counts)
        # Each subgraph's first row in the arrays that describe all tensors.
        self.first_tensors: list[int] = [0, *np.cumsum(tensor_counts).tolist()]
        self._check_trailer()

    def _require_indices(
        self, indices: Array, counts: Array | int, what: str, low: int = 0
    ) -> None:
        if (is_bad := (indices >= counts) | (indices < low)).any():
            raise self.region.damaged(f"{what} {indices[is_bad][0]:,}, which does not exist")

    def _outside(self, tables: Columns, offset_field: str, size_field: str) -> tuple[Array, Array]:
        """Return the offsets and sizes of bytes outside the FlatBuffer, after checking their bounds."""
        offsets = tables.scalar_array(offset_field)
        if not (is_outside := offsets >= FIRST_OUTSIDE).any():
            return is_outside, is_outside
        sizes, limit = tables.scalar_array(size_field) * is_outside, self.file.size
        if offsets.max() > limit or sizes.max() > limit or (offsets + sizes).max() > limit:
            raise FormatError(f"is cut short: it refers to bytes past its {limit:,}")
        self.end = max(self.end, int((offsets + sizes).max()))
        return (offsets * is_outside).astype(np.int64), sizes.astype(np.int64)

    def _locate_buffers(self) -> None:
        vector = self.root.vector("buffers")
        self.buffers = vector.columns(range(vector.count))
        starts, sizes = self.buffers.vector_extents("data")
        offsets, lengths = self._outside(self.buffers, "offset", "size")
        self.is_outside = (offsets > 0) & (sizes == 0)
        self.buffer_starts = np.where(self.is_outside, offsets, starts)
        self.buffer_sizes = np.where(self.is_outside, lengths, sizes)

    def _check_tensors(self, tensors: Columns) -> None:
        """Check that each constant's buffer is long enough, and note which tensors have data."""
        self.tensor_buffers = buffers = tensors.scalar_array("buffer")
        self._require_indices(buffers, max(1, len(self.buffer_sizes)), "a tensor has buffer")
        # LiteRT takes buffer 0 for empty, whatever it holds.
        sizes = np.append(0, self.buffer_sizes[1:])[buffers]
        dims, ranks = tensors.flat_numbers("shape")
        limits.enforce("the rank", int(ranks.max(initial=0)), limits.MAX_RANK)
        with np.errstate(all="ignore"):
            counts = np.multiply.reduceat(np.append(dims, 1.0), np.cumsum(ranks) - ranks)
            counts[ranks == 0] = 1
            bits = counts * _BITS[tensors.scalar_array("type").view(np.uint8)]
        is_sparse = tensors.has("sparsity")
        self.has_data = sizes > 0
        # These may be constants, though their buffers are empty.
        self.needs_no_data = (counts == 0) | is_sparse
        if (is_short := self.has_data & (bits > 8 * sizes) & ~is_sparse).any():
            row = int(is_short.argmax())
            raise self.region.damaged(
                f"tensor {tensors.strings('name')[row] or row!r} has {sizes[row]:,} bytes, but its "
                f"shape needs {bits[row] / 8:,.0f}"
            )
        self._tensors = tensors

    def _check_operators(self, subgraphs: Columns, tensor_counts: Array) -> None:
        operators, counts = subgraphs.flat_children("operators")
        limits.enforce("the number of nodes", operators.count, limits.MAX_NODES)
        codes = self.root.vector("operator_codes").count
        self._require_indices(operators.scalar_array("opcode_index"), codes, "an operator has code")
        owners = (
            (subgraphs, tensor_counts, "a subgraph"),
            (
                operators,
                np.repeat(tensor_counts, counts),
                "an operator",
            ),
        )
        for tables, bounds, owner in owners:
            for field in tables.fields.keys() & ("inputs", "outputs", "intermediates"):
                indices, lengths = tables.flat_numbers(field)
                self._require_indices(indices, bounds.repeat(lengths), f"{owner} has tensor", -1)
        self._outside(operators, "large_custom_options_offset", "large_custom_options_size")

    def _check_trailer(self) -> None:
        """Refuse an appended archive that is cut short."""
        if self.file.read(self.end, 1024).lstrip(b"\0").startswith(b"PK\x03\x04"):
            from sdgraph.encodings.zip import locate_members

            try:
                locate_members(self.file)
            except UnsupportedError:
                pass
            except FormatError as error:
                raise FormatError(f"its appended files: {error}") from None

    @cached_property
    def states_ranks(self) -> bool:
        """Whether the file is new enough to tell scalars from unknown ranks."""
        return bool(self._tensors.scalar_array("has_rank").any())

    @cached_property
    def codes(self) -> list[Record]:
        return self.root.vector("operator_codes").all().records()

    @cached_property
    def signatures(self) -> dict[int, list[tuple[int, Record]]]:
        """The SignatureDefs of each subgraph, each with its position among all of them."""
        found: dict[int, list[tuple[int, Record]]] = {}
        for position, record in enumerate(
            self.root.children("signature_defs", Tables.records)[0] or ()
        ):
            if record["subgraph_index"] >= self.subgraphs.count:
                raise self.region.damaged("a signature has a subgraph that does not exist")
            found.setdefault(record["subgraph_index"], []).append((position, record))
        return found

    def buffer(self, index: int, what: str) -> bytes:
        """Return a copy of a buffer's bytes. `what` is the item that refers to it."""
        if not 0 <= index < len(self.buffer_sizes):
            raise self.region.damaged(f"{what} has buffer {index:,}, which does not exist")
        return self.file.read(self.buffer_starts.item(index), self.buffer_sizes.item(index))

    @cached_property
    def unread_part(self) -> str | None:
        """What the file has that sdgraph cannot read, and that a copy would therefore lack."""
        if self._unknown_tables:
            return (
                f"its {', '.join(sorted(self._unknown_tables))} tables have fields from a newer "
                "TFLite schema than sdgraph's"
            )
        if self._tensors.scalar_array("external_buffer").any():
            return "it keeps weights in external buffers, which sdgraph does not read"
        return None

    def require_whole(self) -> None:
        """Refuse to copy a model of which a part cannot be read."""
        if self.unread_part:
            raise UnsupportedError(
                f"{self.file.path}: {self.unread_part}; it can be inspected, but not converted"
            )
