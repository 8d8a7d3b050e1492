"""SameDiff: its operators, and its .fb files, which sdgraph uses for graphs of any dialect."""

from __future__ import annotations

from typing import TYPE_CHECKING

# Imported at once, so that opening the first .fb file pays for no import.
from sdgraph.fb import reader, recognise
from sdgraph.frameworks.dialect import Dialect, FromOnnx, ToOnnx
from sdgraph.frameworks.format import Format
from sdgraph.frameworks.framework import Framework

if TYPE_CHECKING:
    from collections.abc import Mapping

    from sdgraph.core.content import Content
    from sdgraph.frameworks.dialect import Checker
    from sdgraph.ops.definition import OpDef
    from sdgraph.storage.output import Output
    from sdgraph.storage.sample import Sample
    from sdgraph.storage.source import Source


class FlatGraphFormat(Format):
    """An sd.graph FlatBuffer. The code is in sdgraph/fb."""

    name = "fb"
    endings = (".fb",)
    examples = (("X.fb", "sd.graph FlatBuffers; holds any model, losslessly"),)
    dialects = None
    holds_quantization = holds_blocks = True

    def recognises(self, sample: Sample) -> bool:
        return recognise.recognises(sample)

    def read(self, source: Source) -> Content:
        return reader.read(source)

    def write(self, content: Content, output: Output) -> None:
        from sdgraph.fb.writer import write

        write(content, output)

    def advice(self, dialect: str) -> str | None:
        if dialect == SameDiffDialect.name:
            return None
        return f"it holds {dialect}'s operators; for a file that SameDiff runs, add --ops samediff"


class SameDiffDialect(Dialect):
    """SameDiff's operators."""

    name = "samediff"
    repeated_names = "error"
    loop_ops = ("next_iteration",)
    self_reading_ops = ("merge",)

    def operators(self) -> Mapping[str, OpDef]:
        from sdgraph.frameworks.samediff.ops import OPS

        return OPS

    def checker(self, main: Content, custom: Mapping[str, OpDef]) -> Checker:
        from sdgraph.frameworks.samediff import checker

        return checker.Checker(main, custom)

    def to_onnx(self) -> ToOnnx:
        from sdgraph.frameworks.samediff.to_onnx import ROLES, frontend, rules

        return ToOnnx({*rules, *ROLES}, frontend)

    def from_onnx(self) -> FromOnnx:
        from sdgraph.frameworks.samediff.from_onnx import compositions, rules, target

        return FromOnnx(rules, compositions, target, keeps_encoded=True)


FRAMEWORK = Framework([FlatGraphFormat()], [SameDiffDialect()])
