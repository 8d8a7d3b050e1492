"""TFLite (LiteRT): its FlatBuffer, which is read and written without it, and its operators."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from sdgraph.frameworks.dialect import Dialect, FromOnnx, ToOnnx
from sdgraph.frameworks.format import Format
from sdgraph.frameworks.framework import Framework

if TYPE_CHECKING:
    from collections.abc import Collection, Mapping

    from sdgraph.core.content import Content
    from sdgraph.core.node import NodeRecord
    from sdgraph.core.signature import Signature
    from sdgraph.frameworks.dialect import Checker
    from sdgraph.ops.definition import OpDef
    from sdgraph.storage.output import Output
    from sdgraph.storage.sample import Sample
    from sdgraph.storage.source import Source


class TFLiteFormat(Format):
    """A TFLite FlatBuffer, with whatever is appended to it."""

    name = "tflite"
    endings = (".tflite", ".lite")
    examples = (("X.tflite", "TFLite (LiteRT)"),)
    dialects = ("tflite",)
    holds_quantization = True

    def recognises(self, sample: Sample) -> bool:
        return sample.head[4:8] == b"TFL3"

    def read(self, source: Source) -> Content:
        from sdgraph.frameworks.tflite.read.graphs import read

        return read(source)

    def write(self, content: Content, output: Output) -> None:
        from sdgraph.frameworks.tflite.write.model import write

        write(content, output)


class TFLiteDialect(Dialect):
    """TFLite's builtin operators, and custom ones in the domain "custom"."""

    name = "tflite"
    is_ordered = True
    has_stated_dtypes = True
    own_metadata = (
        "buffer_location",
        "keep_stablehlo_constant",
        "min_runtime_version",
        "reduced_precision_support",
    )

    def operators(self) -> Mapping[str, OpDef]:
        from sdgraph.frameworks.tflite.ops import OPS

        return OPS

    def checker(self, main: Content, custom: Mapping[str, OpDef]) -> Checker:
        from sdgraph.frameworks.tflite import checker

        return checker.Checker(main, custom)

    def attrs_with_defaults(
        self, node: NodeRecord, opsets: Mapping[str, int]
    ) -> Mapping[str, object]:
        from sdgraph.frameworks.tflite.options import attrs_with_defaults

        return attrs_with_defaults(node)

    def state_values(self, content: Content) -> Collection[str]:
        from sdgraph.frameworks.tflite.state import variable_tensors

        return variable_tensors(content)

    def needed_nodes(
        self, content: Content, outputs: Collection[str], cut: Collection[str]
    ) -> list[NodeRecord]:
        from sdgraph.frameworks.tflite.state import needed_nodes

        return needed_nodes(content, outputs, cut)

    def completed_part(self, part: Content, whole: Content) -> Content:
        from sdgraph.frameworks.tflite.cutting import completed_part

        return completed_part(part, whole)

    def signatures(self, content: Content) -> Mapping[str, Signature]:
        from sdgraph.frameworks.tflite.signatures import signatures_of

        return signatures_of(content)

    def with_signature(self, content: Content, name: str) -> Content:
        from sdgraph.frameworks.tflite.signatures import with_signature

        return with_signature(content, name)

    def attachments(self, content: Content) -> Mapping[str, bytes]:
        from sdgraph.frameworks.tflite.metadata import attachments

        return attachments(content)

    def multiply_adds(self, content: Content) -> int | None:
        from sdgraph.ops.multiply_adds import by_filter, count_layers

        layers = {
            **dict.fromkeys(("CONV_2D", "FULLY_CONNECTED"), by_filter(1, 0)),
            **dict.fromkeys(("CONV_3D", "DEPTHWISE_CONV_2D"), by_filter(1, -1)),
            **dict.fromkeys(("CONV_3D_TRANSPOSE", "TRANSPOSE_CONV"), by_filter(1, -1, counted=2)),
        }
        others = re.compile("MATMUL|LSTM|RNN|SVDF|STABLEHLO|[a-z]|CUSTOM")
        is_plain = not any(map(others.search, content.nodes.op_counts()))
        return count_layers(content, layers) if is_plain else None

    def to_onnx(self) -> ToOnnx:
        from sdgraph.frameworks.tflite.to_onnx import frontend, rules

        return ToOnnx({op.removeprefix("custom:") for op in rules}, frontend)

    def from_onnx(self) -> FromOnnx:
        from sdgraph.frameworks.tflite.from_onnx import compositions, rules, target

        return FromOnnx(rules, compositions, target, keeps_encoded=True)


FRAMEWORK = Framework([TFLiteFormat()], [TFLiteDialect()])
