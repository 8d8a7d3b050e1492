"""Opening a .fb file. It reads the header and the root, and no node or tensor."""

from functools import partial

from sdgraph.core.content import Audit, Content
from sdgraph.fb.read.flat_file import SAMEDIFF, FlatFile
from sdgraph.fb.read.graphs import StoredContent
from sdgraph.storage.source import Source


def read(source: Source) -> Content:
    """Return the file's main graph. Its fields are decoded when they are first used."""
    file = FlatFile(source.file)
    source.audit = partial(_audit, file)
    source.has_checksums = file.header is not None
    tables = file.main_graph()
    if tables.dialect != SAMEDIFF:
        return StoredContent(tables)
    from sdgraph.fb.samediff.reader import SameDiffContent

    if not tables.annex:
        # No header gives this file's length, so find a cut by reading what lies at its end.
        # SameDiff builds backwards from there, and begins with the first variable.
        tables.root.vector("nodes")
        variables = tables.root.vector("variables")
        first = variables.take(range(min(1, variables.count)))
        first.strings("name")
        first.child("ndarray", lambda array: array.numbers("shape"))
    return SameDiffContent(tables)


def _audit(file: FlatFile) -> Audit:
    from sdgraph.fb.verify.verifier import FlatAudit

    return FlatAudit(file)
