"""Writing a .fb file: the structure, the payloads, the annex, and last the header."""

from sdgraph.core.content import Content
from sdgraph.core.edited_content import edit_of
from sdgraph.core.errors import warn
from sdgraph.encodings.flatbuffers.schema import MAX_OFFSET
from sdgraph.fb.header import ALIGNMENT, HEADER_BYTES, IDENTIFIER, Header
from sdgraph.fb.read.flat_file import SAMEDIFF
from sdgraph.fb.samediff.writer import SameDiffLayout
from sdgraph.fb.write.graphs import Layout
from sdgraph.fb.write.payloads import PayloadWriter
from sdgraph.storage.output import Output


def write(content: Content, output: Output) -> None:
    """Write a graph, with its nested graphs and tensors, as one .fb file."""
    layout_type = SameDiffLayout if content.dialect == SAMEDIFF else Layout
    payloads = PayloadWriter()
    layout = layout_type(content, payloads)
    while layout.structure.size + payloads.farthest_array_end >= MAX_OFFSET:
        # The structure's size is known only now, and it pushes some payloads past 2 GiB.
        payloads.reserved, payloads.farthest_array_end = layout.structure.size, 0
        layout = layout_type(content, payloads)

    structure = layout.structure
    end = structure.size + payloads.end
    annex_offset = end + -end % ALIGNMENT
    file = output.model
    output.expect(annex_offset)
    file.reserve(annex_offset)
    file.write_all([bytes(HEADER_BYTES), *structure.body])
    annex = layout.annex(payloads.write(file))
    file.write(bytes(annex_offset - end))
    file.write(annex)
    header = Header(
        layout.positions.item(0),
        IDENTIFIER,
        layout.version,
        annex_offset,
        len(annex),
        structure.size,
    )
    file.seek(0)
    file.write(header._replace(checksum=header.checksum_of([*structure.body, annex])).pack())
    if content.dialect == SAMEDIFF and not content.outputs and "outputs" in edit_of(content).fields:
        warn("SameDiff cannot say that there are no outputs; they will be those that no node reads")
