"""Verifying a whole .fb file: its tables, its links and its checksums."""

from sdgraph.core.content import Content
from sdgraph.core.errors import Error, FormatError, naming, warn
from sdgraph.core.node import NodeColumns
from sdgraph.core.problems import Report
from sdgraph.encodings.flatbuffers.verifier import TableVerifier
from sdgraph.fb.header import ALIGNMENT
from sdgraph.fb.read.flat_file import BAD_CHECKSUM, FlatFile
from sdgraph.fb.read.nodes import StoredNodes
from sdgraph.fb.read.payloads import PayloadTable
from sdgraph.fb.verify.links import verify_links
from sdgraph.fb.write.payloads import next_offset, padding_before
from sdgraph.storage.byte_source import read_and_release

# How messages name a table: a noun, and the field that holds its name.
_NOUNS = {"FlatNode": ("node", "name"), "FlatVariable": ("variable", "name")}


class FlatAudit:
    """The `Audit` of a .fb file, ours or SameDiff's."""

    def __init__(self, file: FlatFile) -> None:
        self._file = file

    def require_intact(self) -> None:
        """Raise if the structure is damaged. Saving checks the payloads as it copies them."""
        path = self._file.file.path
        with naming(path):
            if self._file.header:
                self._file.verify()
            elif unknown := self._verify_samediff(Report(path)).unknown_fields:
                warn(
                    f"{path}: its {', '.join(sorted(unknown))} tables have fields "
                    "that are not in sdgraph's schema; those were left out"
                )

    def _verify_samediff(self, report: Report) -> TableVerifier:
        root = self._file.main_graph().root
        verifier = TableVerifier(root.region, report, _NOUNS)
        verifier.verify(root.kind, list(root.positions), lambda _: "")
        return verifier

    def check_structure(self, report: Report) -> bool:
        """Check the checksum and every table. Return whether it is safe to read the graph."""
        file = self._file
        if not file.annex or not file.header:
            return self._verify_samediff(report).is_valid
        if not file.matches_checksum():
            report.add("", BAD_CHECKSUM)
        if file.payloads:
            file.payloads.hashed.clear()
        annex = TableVerifier(file.annex.region, report, _NOUNS)
        annex.verify("Annex", list(file.annex.positions), lambda _: "annex")
        positions = file.annex.vector("graphs").all().scalars("position") if annex.is_valid else []
        if annex.is_valid and positions[:1] != [file.header.root]:
            report.add("the annex", "its first graph is not the file's root")
        graphs = TableVerifier(file.structure, report, _NOUNS, external=("FlatArray.buffer",))
        graphs.verify(
            "FlatGraph", [file.header.root, *positions[1:]], lambda n: f"graphs[{n}]" if n else ""
        )
        return annex.is_valid and graphs.is_valid

    def check_graph(self, content: Content, nodes: NodeColumns, report: Report) -> bool:
        """Check one graph's references. Return whether its edges can be read."""
        stored = content.nodes
        return not isinstance(stored, StoredNodes) or verify_links(stored, nodes, report)

    def check_rest(self, report: Report) -> None:
        """Check the payloads that no tensor led to, and the bytes between all payloads."""
        if payloads := self._file.payloads:
            _check_placement(payloads, report)
            for row in range(len(payloads.offsets)):
                try:
                    if row not in payloads.hashed:
                        payloads.verify(row)
                except Error as error:
                    report.add(f"payload {row}", error)


def _check_placement(payloads: PayloadTable, report: Report) -> None:
    """Check that each payload starts where the format says, after the right padding."""
    file, header = payloads.file, payloads.header
    end = header.structure_size
    for row, (offset, size) in enumerate(
        zip(payloads.offsets.tolist(), payloads.sizes.tolist(), strict=True)
    ):
        if offset != next_offset(end) or offset + size > header.annex_offset:
            raise FormatError(f"payload {row} does not start on the next {ALIGNMENT}-byte boundary")
        if read_and_release(file, end, offset - end) != padding_before(offset - end, size):
            report.add(f"payload {row}", "its length or the padding before it is damaged")
        end = offset + size
    if header.annex_offset != end + -end % ALIGNMENT or any(
        read_and_release(file, end, header.annex_offset - end)
    ):
        report.add("the annex", "the padding before it is damaged")
