"""SMAUG: a topology of protobuf nodes with a params file beside it, and its operators."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sdgraph.core.errors import Error, FormatError
from sdgraph.frameworks.dialect import Dialect, FromOnnx, ToOnnx
from sdgraph.frameworks.format import Format
from sdgraph.frameworks.framework import Framework

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from sdgraph.core.content import Content
    from sdgraph.core.node import NodeRecord
    from sdgraph.core.problems import Report
    from sdgraph.frameworks.dialect import Checker
    from sdgraph.ops.definition import OpDef
    from sdgraph.storage.output import Output
    from sdgraph.storage.sample import Sample
    from sdgraph.storage.source import Source


class SmaugFormat(Format):
    """A topology, text or binary, and its params."""

    name = "smaug"
    endings = ("_topo.pbtxt", "_topo.txt", "_topo.pb", ".pbtxt")
    examples = (
        ("X_topo.pbtxt", "SMAUG, with X_params.pb beside it (X_topo.pb for a binary topology)"),
    )
    dialects = ("smaug",)
    takes_params = True
    has_lookalikes = True

    def recognises(self, sample: Sample) -> bool:
        from sdgraph.frameworks.smaug.recognise import recognises

        return recognises(sample)

    def near_miss(self, sample: Sample) -> Error | None:
        if not sample.path.lower().endswith("_params.pb"):
            return None
        return FormatError("is not a model: if these are SMAUG's params, name the topology instead")

    def read(self, source: Source) -> Content:
        from sdgraph.frameworks.smaug.reader import read

        return read(source)

    def write(self, content: Content, output: Output) -> None:
        from sdgraph.frameworks.smaug.writer import write

        write(content, output)


class SmaugDialect(Dialect):
    """SMAUG's operators."""

    name = "smaug"
    repeated_names = "error"
    data_ops = ("Data",)
    backends = ("reference", "smv")
    own_metadata = ("backend", "mem_policy")

    def operators(self) -> Mapping[str, OpDef]:
        from sdgraph.frameworks.smaug.ops import OPS

        return OPS

    def checker(self, main: Content, custom: Mapping[str, OpDef]) -> Checker:
        from sdgraph.frameworks.smaug import checker

        return checker.Checker(main, custom)

    def infer(self, content: Content, report: Report) -> Content:
        from sdgraph.frameworks.smaug.checker import infer

        return infer(content, report)

    def attrs_with_defaults(
        self, node: NodeRecord, opsets: Mapping[str, int]
    ) -> Mapping[str, object]:
        from sdgraph.frameworks.smaug.checker import attrs_with_defaults

        return attrs_with_defaults(node, opsets)

    def completed_part(self, part: Content, whole: Content) -> Content:
        from sdgraph.frameworks.smaug.cutting import with_data_nodes

        return with_data_nodes(part, list(whole.nodes.records()))

    def multiply_adds(self, content: Content) -> int | None:
        from sdgraph.ops.multiply_adds import RESULT, by_filter, count_layers

        def product(shape: Callable[[int], tuple[int, ...]], attrs: object) -> int:
            return shape(RESULT)[0] * shape(1)[0] * shape(1)[1]

        if "ConvolutionDepthwise" in content.nodes.op_counts():
            return None
        return count_layers(content, {"Convolution3d": by_filter(1, 0), "InnerProduct": product})

    def to_onnx(self) -> ToOnnx:
        from sdgraph.frameworks.smaug.to_onnx import ROLES, frontend, rules

        return ToOnnx({*rules, *ROLES}, frontend)

    def from_onnx(self) -> FromOnnx:
        from sdgraph.frameworks.smaug.from_onnx import compositions, rules, target

        return FromOnnx(rules, compositions, target)


FRAMEWORK = Framework([SmaugFormat()], [SmaugDialect()])
