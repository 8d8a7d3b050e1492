"""NNVM: its container of graph JSON and .params, which MXNet shares, and the nnvm.top operators."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sdgraph.core.errors import Error
from sdgraph.frameworks.dialect import Dialect, ToOnnx
from sdgraph.frameworks.format import Format
from sdgraph.frameworks.framework import Framework

if TYPE_CHECKING:
    from collections.abc import Collection, Mapping, Sequence

    from sdgraph.core.content import Content
    from sdgraph.core.node import NodeRecord
    from sdgraph.core.problems import Report
    from sdgraph.core.value import Value
    from sdgraph.frameworks.dialect import Checker
    from sdgraph.frameworks.nnvm.dialect_spec import DialectSpec
    from sdgraph.ops.definition import OpDef
    from sdgraph.storage.output import Output
    from sdgraph.storage.sample import Sample
    from sdgraph.storage.source import Source


class NnvmFormat(Format):
    """Graph JSON and its .params. MXNet's format is a subclass."""

    name = "nnvm"
    endings: Sequence[str] = (".json", ".params")
    examples: Sequence[tuple[str, str]] = (
        ("X.json", "NNVM or TVM, with X.params beside it"),
        ("X.params", "MXNet's or TVM's weights alone"),
    )
    dialects: Sequence[str] = ("nnvm", "tvm")
    takes_params = True
    takes_bare_weights = True
    container = "nnvm"

    def spec(self) -> DialectSpec:
        """Return the operators and dtype numbers that the shared code works with."""
        from sdgraph.frameworks.nnvm.ops import NNVM

        return NNVM

    def holds_only_weights(self, path: str) -> bool:
        return path.lower().endswith(".params")

    def recognises(self, sample: Sample) -> bool:
        from sdgraph.frameworks.nnvm.recognise import recognises

        return recognises(sample)

    def near_miss(self, sample: Sample) -> Error | None:
        from sdgraph.frameworks.nnvm.recognise import near_miss

        return near_miss(sample)

    def read(self, source: Source) -> Content:
        from sdgraph.frameworks.nnvm.container import read_model

        return read_model(source, self.spec())

    def write(self, content: Content, output: Output) -> None:
        from sdgraph.frameworks.nnvm.container import write_model

        write_model(content, output, self.spec())


class NnvmDialect(Dialect):
    """The nnvm.top operators. The container's other dialects are subclasses."""

    name = "nnvm"
    constant_ops = ("null",)
    input_ops = ("null",)

    def spec(self) -> DialectSpec:
        """Return the operators and dtype numbers that the shared code works with."""
        from sdgraph.frameworks.nnvm.ops import NNVM

        return NNVM

    def operators(self) -> Mapping[str, OpDef]:
        from sdgraph.frameworks.nnvm.ops import OPS

        return OPS

    def checker(self, main: Content, custom: Mapping[str, OpDef]) -> Checker:
        from sdgraph.frameworks.nnvm import analysis

        return analysis.Checker(self.spec(), main, custom)

    def infer(self, content: Content, report: Report) -> Content:
        from sdgraph.frameworks.nnvm.analysis import infer

        return infer(self.spec(), content, report)

    def attrs_with_defaults(
        self, node: NodeRecord, opsets: Mapping[str, int]
    ) -> Mapping[str, object]:
        from sdgraph.frameworks.nnvm.analysis import attrs_with_defaults

        return attrs_with_defaults(self.spec(), node, opsets)

    def input_type(self, content: Content, node: NodeRecord) -> Value:
        from sdgraph.frameworks.nnvm.container import type_of_variable

        return type_of_variable(content, node, self.spec())

    def with_types_stated(
        self,
        content: Content,
        inputs: Collection[str],
        stale_shapes: Collection[str],
        stale_dtypes: Collection[str],
    ) -> Content:
        from sdgraph.frameworks.nnvm.stated_types import with_types_stated

        return with_types_stated(self.spec(), content, inputs, stale_shapes, stale_dtypes)

    def to_onnx(self) -> ToOnnx | None:
        from sdgraph.frameworks.nnvm.to_onnx import frontend, rules

        return ToOnnx(rules, frontend)


class TvmDialect(NnvmDialect):
    """A compiled TVM graph, whose nodes are calls into a library."""

    name = "tvm"
    why_no_rules = (
        "is a compiled TVM graph: its arithmetic lies in a separate library, so it cannot be "
        "translated"
    )

    def operators(self) -> Mapping[str, OpDef]:
        from sdgraph.frameworks.nnvm.ops import TVM_OPS

        return TVM_OPS

    def traits(self) -> Mapping[str, OpDef]:
        return super().operators()

    def to_onnx(self) -> None:
        return None


FRAMEWORK = Framework([NnvmFormat()], [NnvmDialect(), TvmDialect()])
