"""ONNX: its models, which are read and written without the onnx package, and its operators."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sdgraph.frameworks.dialect import Dialect, ToOnnx
from sdgraph.frameworks.format import Format
from sdgraph.frameworks.framework import Framework

if TYPE_CHECKING:
    from collections.abc import Collection, Mapping

    from sdgraph.core.content import Content
    from sdgraph.core.node import NodeRecord
    from sdgraph.core.problems import Report
    from sdgraph.core.value import Value
    from sdgraph.frameworks.dialect import Checker, RankRule
    from sdgraph.ops.definition import OpDef
    from sdgraph.storage.output import Output
    from sdgraph.storage.sample import Sample
    from sdgraph.storage.source import Source


class OnnxFormat(Format):
    """A ModelProto, with any external data."""

    name = "onnx"
    endings = (".onnx",)
    examples = (("X.onnx", "ONNX, with X.onnx.data beside it if it needs external data"),)
    dialects = ("onnx",)
    takes_bare_weights = True

    def recognises(self, sample: Sample) -> bool:
        from sdgraph.frameworks.onnx.recognise import recognises

        return recognises(sample)

    def read(self, source: Source) -> Content:
        from sdgraph.frameworks.onnx.lazy_model import read

        return read(source)

    def write(self, content: Content, output: Output) -> None:
        from sdgraph.frameworks.onnx.writer import write

        write(content, output)


class OnnxDialect(Dialect):
    """ONNX's operators, which are the hub of all translation."""

    name = "onnx"
    is_ordered = True
    constant_ops = ("Constant",)

    def operators(self) -> Mapping[str, OpDef]:
        from sdgraph.frameworks.onnx.ops import OPS

        return OPS

    def traits(self) -> Mapping[str, OpDef]:
        from sdgraph.frameworks.onnx.ops import TRAITS

        return TRAITS

    def checker(self, main: Content, custom: Mapping[str, OpDef]) -> Checker:
        from sdgraph.frameworks.onnx import checker

        return checker.Checker(main, custom)

    def infer(self, content: Content, report: Report) -> Content:
        from sdgraph.frameworks.onnx.checker import infer

        return infer(content, report)

    def rank_rule(self) -> RankRule:
        from sdgraph.frameworks.onnx.stated_types import needed_ranks

        return needed_ranks

    def attrs_with_defaults(
        self, node: NodeRecord, opsets: Mapping[str, int]
    ) -> Mapping[str, object]:
        from sdgraph.frameworks.onnx.checker import attrs_with_defaults

        return attrs_with_defaults(node, opsets)

    def with_types_stated(
        self,
        content: Content,
        inputs: Collection[str],
        stale_shapes: Collection[str],
        stale_dtypes: Collection[str],
    ) -> Content:
        from sdgraph.frameworks.onnx.stated_types import with_types_stated

        return with_types_stated(content, inputs, stale_shapes, stale_dtypes)

    def types_at_cut(self, content: Content, names: Collection[str]) -> Mapping[str, Value]:
        from sdgraph.frameworks.onnx.stated_types import types_at_cut

        return types_at_cut(content, names)

    def multiply_adds(self, content: Content) -> int | None:
        from sdgraph.frameworks.onnx.layers import LAYERS
        from sdgraph.ops.multiply_adds import count_layers

        is_known = {"", "ai.onnx"}.issuperset(content.nodes.all_columns().domains)
        return count_layers(content, LAYERS) if is_known else None

    def to_onnx(self) -> ToOnnx:
        """Its nodes are replayed on the builder, so that a target's rules can take them."""
        from sdgraph.frameworks.onnx.to_onnx import frontend

        return ToOnnx((), frontend)


FRAMEWORK = Framework([OnnxFormat()], [OnnxDialect()])
