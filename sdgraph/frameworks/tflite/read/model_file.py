"""An open .tflite file. The bounds of its whole structure are checked before anything is read."""

from functools import cached_property

from sdgraph.core.errors import FormatError, UnsupportedError
from sdgraph.core.payload import Array
from sdgraph.core.problems import Report
from sdgraph.encodings.flatbuffers.columns import Columns
from sdgraph.encodings.flatbuffers.region import Region
from sdgraph.encodings.flatbuffers.rows import read_root
from sdgraph.encodings.flatbuffers.schema import MAX_OFFSET
from sdgraph.encodings.flatbuffers.survey import Surveyor
from sdgraph.encodings.flatbuffers.tables import Record, Tables
from sdgraph.frameworks.tflite.generated.schema import SCHEMA
from sdgraph.storage.byte_source import ByteSource

VERSION = 3
# An offset of 0 or 1 says that the bytes are inside the FlatBuffer.
FIRST_OUTSIDE = 2
LARGE_OPTIONS = ("large_custom_options_offset", "large_custom_options_size")

_NOUNS = {"Tensor": ("tensor", "name"), "SubGraph": ("subgraph", "name")}
_SURVEYOR = Surveyor(SCHEMA)


class ModelFile:
    """The tables of a file, and where its buffers' bytes are."""

    def __init__(self, file: ByteSource, report: Report) -> None:
        self.file = file
        data = file.view(0, MAX_OFFSET + 1)
        self.region = region = Region(SCHEMA, data, file.path, len(data))
        self._survey = _SURVEYOR.survey(data, "Model")
        self._unknown_tables: set[str] = set()
        # Where the last byte that the model refers to ends.
        self.end = self._survey.end if self._survey else self.verify(report)
        self.root = root = read_root(region, "Model")
        if (version := root.scalars("version")[0]) != VERSION:
            raise UnsupportedError(f"has TFLite's schema version {version}, and only 3 is in use")
        self.subgraphs, self.buffers = root.vector("subgraphs"), root.vector("buffers")
        if not self.subgraphs.count:
            raise region.damaged("it has no subgraph")
        if self._may_have("Buffer.offset"):
            self._include_outside(self.buffers.columns(range(self.buffers.count)), "offset", "size")
        if self._may_have(f"Operator.{LARGE_OPTIONS[0]}"):
            self._include_outside(self._of_all_subgraphs("operators"), *LARGE_OPTIONS)
        if self.end < file.size:
            self._check_trailer()

    def verify(self, report: Report) -> int:
        """Report what is wrong with the structure, and raise if anything is. Return where it ends."""
        from sdgraph.encodings.flatbuffers.verifier import TableVerifier

        verifier = TableVerifier(self.region, report, _NOUNS)
        verifier.verify_root("Model")
        if not verifier.is_valid:
            raise FormatError("is damaged or cut short, so its graph was not checked")
        self._unknown_tables = verifier.unknown_fields
        return verifier.end

    def _may_have(self, label: str) -> bool:
        return self._survey is None or label in self._survey.fields

    def _of_all_subgraphs(self, field: str) -> Columns:
        return self.subgraphs.columns(range(self.subgraphs.count)).flat_children(field)[0]

    def _include_outside(self, tables: Columns, offset_field: str, size_field: str) -> None:
        """Check the bounds of the bytes that lie outside the FlatBuffer."""
        offsets, limit = tables.scalar_array(offset_field), self.file.size
        sizes = tables.scalar_array(size_field) * (offsets >= FIRST_OUTSIDE)
        if max(array.max(initial=0) for array in (offsets, sizes, offsets + sizes)) > limit:
            raise FormatError(f"is cut short: it refers to bytes past its {limit:,}")
        self.end = max(self.end, int((offsets + sizes).max(initial=0)))

    def _check_trailer(self) -> None:
        """Refuse an appended archive that is cut short."""
        start = self.file.read(self.end, 1024).lstrip(b"\0")[:4]
        if start and b"PK\x03\x04".startswith(start):
            from sdgraph.encodings.zip import list_members

            try:
                list_members(self.file)
            except FormatError as error:
                raise FormatError(f"what is appended to it {error}") from None

    def extents(self, buffers: Tables) -> list[tuple[int, int]]:
        """Return where each of some buffers starts, and its size."""
        fields = buffers.targets("data"), buffers.scalars("offset"), buffers.scalars("size")
        found = []
        for data, offset, size in zip(*fields, strict=True):
            inside = self.region.extent(data, 1, "Buffer.data") if data else (0, 0)
            found.append(inside if inside[1] or offset < FIRST_OUTSIDE else (offset, size))
        return found

    @cached_property
    def all_extents(self) -> list[tuple[int, int]]:
        return self.extents(self.buffers.all())

    @cached_property
    def tensor_buffers(self) -> Array:
        """The buffer of each tensor of all subgraphs."""
        return self._of_all_subgraphs("tensors").scalar_array("buffer")

    def require_indices(self, indices: Array, count: int, what: str, lowest: int = 0) -> None:
        """Raise unless all are indices into a list of this length. `what` starts the message."""
        if len(indices) and (indices.max() >= count or indices.min() < lowest):
            bad = indices[(indices >= count) | (indices < lowest)][0]
            raise self.region.damaged(f"{what} {bad:,}, which does not exist")

    @cached_property
    def states_ranks(self) -> bool:
        """Whether the file is new enough to tell scalars from unknown ranks."""
        return bool(self._of_all_subgraphs("tensors").scalar_array("has_rank").any())

    @cached_property
    def codes(self) -> list[Record]:
        return self.root.vector("operator_codes").all().records()

    @cached_property
    def signatures(self) -> dict[int, list[tuple[int, Record]]]:
        """The SignatureDefs of each subgraph, each with its position among all of them."""
        found: dict[int, list[tuple[int, Record]]] = {}
        for position, record in enumerate(self.root.vector("signature_defs").all().records()):
            if record["subgraph_index"] >= self.subgraphs.count:
                raise self.region.damaged("a signature has a subgraph that does not exist")
            found.setdefault(record["subgraph_index"], []).append((position, record))
        return found

    def buffer(self, index: int, what: str) -> bytes:
        """Return a copy of a buffer's bytes. `what` is the item that refers to it."""
        if not 0 <= index < self.buffers.count:
            raise self.region.damaged(f"{what} has buffer {index:,}, which does not exist")
        return self.file.read(*self.extents(self.buffers.row(index))[0])

    @cached_property
    def unread_part(self) -> str | None:
        """What the file has that sdgraph cannot read, and that a copy would therefore lack."""
        if self._unknown_tables:
            return (
                f"its {', '.join(sorted(self._unknown_tables))} tables have fields from a newer "
                "TFLite schema than sdgraph's"
            )
        has_field = self._may_have("Tensor.external_buffer")
        if has_field and self._of_all_subgraphs("tensors").scalar_array("external_buffer").any():
            return "it keeps weights in external buffers, which sdgraph does not read"
        return None

    def require_whole(self) -> None:
        """Refuse to copy a model of which a part cannot be read."""
        if self.unread_part:
            raise UnsupportedError(
                f"{self.file.path}: {self.unread_part}; it can be inspected, but not converted"
            )
