"""An opened .fb file: its regions, and where each graph's tables are."""

from collections.abc import Hashable
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from sdgraph.core import limits
from sdgraph.core.errors import FormatError
from sdgraph.encodings.flatbuffers.region import Region
from sdgraph.encodings.flatbuffers.rows import Rows, TableVector
from sdgraph.fb.header import ANNEX_IDENTIFIER, HEADER_BYTES, read_header
from sdgraph.fb.read.arrays import ArrayReader
from sdgraph.fb.read.items import ItemReader
from sdgraph.fb.read.payloads import PayloadTable
from sdgraph.fb.schema import SCHEMA
from sdgraph.storage.byte_source import ByteSource

SAMEDIFF = "samediff"
BAD_CHECKSUM = "is damaged: its nodes, names and shapes do not match their checksum"


class FlatFile:
    """An open .fb file. In one that SameDiff wrote, `header`, `annex` and `payloads` are None."""

    def __init__(self, file: ByteSource) -> None:
        self.file = file
        self.header = header = read_header(file)
        self.annex: Rows | None = None
        self._owners: dict[int, Hashable] = {}
        self._is_verified = False
        if header is None:
            self.structure = Region(SCHEMA, file.view(0, file.size), file.path, file.size)
            return
        stored = header.structure_size + header.annex_size
        self.structure = Region(SCHEMA, file.view(0, header.structure_size), file.path, stored)
        region = Region(
            SCHEMA, file.view(header.annex_offset, header.annex_size), file.path, stored
        )
        if region.data[4:8] != ANNEX_IDENTIFIER:
            raise region.damaged("the annex is not where the header says")
        self.annex = Rows(region, "Annex", [region.number("I", 0, "the annex")])

    def matches_checksum(self) -> bool:
        """Return whether the structure and the annex match. SameDiff's files have no checksum."""
        if not self.header or not self.annex:
            return True
        header = self.header
        parts = chain(
            self.file.chunks(HEADER_BYTES, header.structure_size - HEADER_BYTES),
            self.file.chunks(header.annex_offset, header.annex_size),
        )
        return header.checksum == header.checksum_of(parts)

    def release_structure(self) -> None:
        """Hint that the pages of the tables will not be needed soon."""
        self.file.release(0, self.structure.size)

    def verify(self) -> None:
        """Raise unless it matches its checksum. Only the first call reads the file."""
        self._is_verified = self._is_verified or self.matches_checksum()
        if not self._is_verified:
            raise FormatError(f"{self.file.path}: {BAD_CHECKSUM}")

    @cached_property
    def payloads(self) -> PayloadTable | None:
        return (
            PayloadTable(self.file, self.header, self.annex) if self.header and self.annex else None
        )

    @cached_property
    def arrays(self) -> ArrayReader:
        return ArrayReader(self.file, self.payloads)

    def items(self) -> ItemReader:
        """Return a new reader of the annex's items, with a size limit of its own."""
        assert self.annex and self.payloads
        return ItemReader(self.annex.region, self.payloads)

    @property
    def graph_count(self) -> int:
        return self.annex.vector("graphs").count if self.annex else 1

    def main_graph(self) -> "GraphTables":
        """Return the tables of the root graph."""
        position = self.structure.number("I", 0, "the root")
        if self.annex:
            annex = self.annex.vector("graphs").row(0)
            dialect = annex.strings("dialect")[0]
            return GraphTables(self, Rows(self.structure, "FlatGraph", [position]), annex, dialect)
        root = Rows(self.structure, "FlatGraph", [position])
        if not root.targets("metadataValues")[0]:
            root = Rows(self.structure, "FlatGraphM21", [position])
        return GraphTables(self, root, None, SAMEDIFF)

    def nested_graph(self, index: int, outer: "GraphTables", owner: Hashable) -> "GraphTables":
        """Return the tables of graph `index`, which the item `owner` of the graph `outer` holds.

        Graphs must form a tree. If one were held twice, a small file could expand without end.
        """
        assert self.annex
        if index <= outer.number or self._owners.setdefault(index, (outer.number, owner)) != (
            outer.number,
            owner,
        ):
            raise self.structure.damaged(f"nested graph {index} is held in more than one place")
        limits.enforce("the nesting of graphs", outer.depth + 1, limits.MAX_GRAPH_NESTING)
        if not self._graphs_are_disjoint:
            raise self.structure.damaged("its graphs overlap")
        annex = self.annex.vector("graphs").row(index)
        root = Rows(self.structure, "FlatGraph", annex.scalars("position"))
        return GraphTables(self, root, annex, annex.strings("dialect")[0], index, outer.depth + 1)

    @cached_property
    def _graphs_are_disjoint(self) -> bool:
        """Whether the structure is large enough for each graph to have its own nodes and variables."""
        assert self.annex
        rows = 0
        for position in self.annex.vector("graphs").all().scalars("position"):
            root = Rows(self.structure, "FlatGraph", [position])
            rows += root.vector("nodes").count + root.vector("variables").count
        return 8 * rows <= self.structure.size


class GraphTables(NamedTuple):
    """One graph's FlatGraph and GraphAnnex. `number` is its index in the annex."""

    file: FlatFile
    root: Rows
    annex: Rows | None
    dialect: str | None
    number: int = 0
    depth: int = 0

    def annexes(self, name: str, rows: TableVector) -> TableVector | None:
        """Return the annex's table for each of the "nodes" or "variables", or None if it has none."""
        annexes = self.annex.vector(name) if self.annex else None
        if annexes and annexes.count not in (0, rows.count):
            raise rows.region.damaged(
                f"the annex has {annexes.count:,} {name}, the graph {rows.count:,}"
            )
        return annexes if annexes and annexes.count else None


def op_prefix(dialect: str | None) -> str:
    """Return what opName starts with, so that SameDiff never takes another's op for its own."""
    return "" if dialect == SAMEDIFF else f"{dialect or 'unknown'}:"
