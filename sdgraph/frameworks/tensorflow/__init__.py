"""TensorFlow: its GraphDef, which is read and written without TensorFlow, and its operators."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sdgraph.core.errors import Error
from sdgraph.frameworks.dialect import Dialect, ToOnnx
from sdgraph.frameworks.format import Format
from sdgraph.frameworks.framework import Framework

if TYPE_CHECKING:
    from collections.abc import Collection, Mapping

    from sdgraph.core.content import Content
    from sdgraph.core.node import NodeRecord
    from sdgraph.core.value import Value
    from sdgraph.frameworks.dialect import Checker, RankRule
    from sdgraph.ops.definition import OpDef
    from sdgraph.storage.location import Location
    from sdgraph.storage.output import Output
    from sdgraph.storage.sample import Sample
    from sdgraph.storage.source import Source


class GraphDefFormat(Format):
    """A GraphDef, binary or text."""

    name = "tensorflow"
    endings = (".pb", ".pbtxt")
    examples = (("X.pb", "TensorFlow GraphDef (X.pbtxt for text)"),)
    dialects = ("tensorflow",)
    takes_bare_weights = True

    def recognises(self, sample: Sample) -> bool:
        from sdgraph.frameworks.tensorflow.recognise import recognises

        return recognises(sample)

    def near_miss(self, sample: Sample) -> Error | None:
        from sdgraph.frameworks.tensorflow.recognise import near_miss

        return near_miss(sample)

    def near_miss_folder(self, folder: Location) -> Error | None:
        from sdgraph.frameworks.tensorflow.recognise import near_miss_folder

        return near_miss_folder(folder)

    def read(self, source: Source) -> Content:
        from sdgraph.frameworks.tensorflow.reader import read

        return read(source)

    def write(self, content: Content, output: Output) -> None:
        from sdgraph.frameworks.tensorflow.writer import write

        write(content, output)


class TensorFlowDialect(Dialect):
    """TensorFlow's operators."""

    name = "tensorflow"
    repeated_names = "error"
    loop_ops = ("NextIteration", "RefNextIteration")
    constant_ops = ("Const", "HostConst")
    input_ops = ("Placeholder", "PlaceholderV2")

    def operators(self) -> Mapping[str, OpDef]:
        from sdgraph.frameworks.tensorflow.ops import OPS

        return OPS

    def checker(self, main: Content, custom: Mapping[str, OpDef]) -> Checker:
        from sdgraph.frameworks.tensorflow import checker

        return checker.Checker(main, custom)

    def rank_rule(self) -> RankRule:
        from sdgraph.frameworks.tensorflow.stated_types import needed_ranks

        return needed_ranks

    def attrs_with_defaults(
        self, node: NodeRecord, opsets: Mapping[str, int]
    ) -> Mapping[str, object]:
        from sdgraph.frameworks.tensorflow.checker import attrs_with_defaults

        return attrs_with_defaults(node, opsets)

    def input_type(self, content: Content, node: NodeRecord) -> Value:
        from sdgraph.frameworks.tensorflow.reader import type_stated_by

        return type_stated_by(content, node)

    def with_types_stated(
        self,
        content: Content,
        inputs: Collection[str],
        stale_shapes: Collection[str],
        stale_dtypes: Collection[str],
    ) -> Content:
        from sdgraph.frameworks.tensorflow.checker import with_types_stated

        return with_types_stated(content, inputs, stale_shapes, stale_dtypes)

    def types_at_cut(self, content: Content, names: Collection[str]) -> Mapping[str, Value]:
        from sdgraph.frameworks.tensorflow.checker import types_at_cut

        return types_at_cut(content, names)

    def idle_outputs(self, content: Content) -> Collection[str]:
        from sdgraph.frameworks.tensorflow.checker import idle_outputs

        return idle_outputs(content)

    def to_onnx(self) -> ToOnnx:
        from sdgraph.frameworks.tensorflow.to_onnx import ROLES, frontend, rules

        return ToOnnx({*rules, *ROLES}, frontend)


FRAMEWORK = Framework([GraphDefFormat()], [TensorFlowDialect()])
