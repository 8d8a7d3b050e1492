"""TensorFlow: its files, which are read and written without TensorFlow, and its operators."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sdgraph.core.residue import format_of
from sdgraph.frameworks.dialect import Dialect, ToOnnx
from sdgraph.frameworks.framework import Framework
from sdgraph.frameworks.tensorflow.formats import CheckpointFormat, GraphDefFormat, SavedModelFormat

if TYPE_CHECKING:
    from collections.abc import Collection, Mapping

    from sdgraph.core.content import Content
    from sdgraph.core.node import NodeRecord
    from sdgraph.core.signature import Signature
    from sdgraph.core.value import Value
    from sdgraph.frameworks.dialect import Checker, RankRule
    from sdgraph.ops.definition import OpDef


class TensorFlowDialect(Dialect):
    """TensorFlow's operators."""

    name = "tensorflow"
    repeated_names = "error"
    loop_ops = ("NextIteration", "RefNextIteration")
    # A checkpoint key can be the name of its variable's output.
    constant_ops = ("Const", "HostConst", "VarHandleOp", "Variable", "VariableV2")
    input_ops = ("Placeholder", "PlaceholderV2")

    def operators(self) -> Mapping[str, OpDef]:
        from sdgraph.frameworks.tensorflow.ops import OPS

        return OPS

    def checker(self, main: Content, custom: Mapping[str, OpDef]) -> Checker:
        if _is_saved_model(main):
            from sdgraph.frameworks.tensorflow.saved_model.checker import SavedModelChecker

            return SavedModelChecker(main, custom)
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

    def signatures(self, content: Content) -> Mapping[str, Signature]:
        if not _is_saved_model(content):
            return {}
        from sdgraph.frameworks.tensorflow.saved_model.signatures import signatures_of

        return signatures_of(content)

    def with_signature(self, content: Content, name: str) -> Content:
        from sdgraph.frameworks.tensorflow.saved_model.choosing import with_signature

        return with_signature(content, name)

    def entry_graph(self, content: Content, outputs: Collection[str] = ()) -> Content:
        if not _is_saved_model(content):
            return content
        from sdgraph.frameworks.tensorflow.freezing.signature import frozen

        return frozen(content, outputs)

    def aliases(self, content: Content) -> Mapping[str, str]:
        from sdgraph.frameworks.tensorflow.writer import residue_of

        return dict(residue_of(content).aliases)

    def why_names_are_fixed(self, content: Content) -> str:
        return "its signatures and objects refer to the names" * _is_saved_model(content)

    def attachments(self, content: Content) -> Mapping[str, bytes]:
        if not _is_saved_model(content):
            return {}
        from sdgraph.frameworks.tensorflow.saved_model.model import attachments

        return attachments(content)

    def to_onnx(self) -> ToOnnx:
        from sdgraph.frameworks.tensorflow.to_onnx import ROLES, frontend, rules

        return ToOnnx({*rules, *ROLES}, frontend)


def _is_saved_model(content: Content) -> bool:
    return format_of(content.residue) == SavedModelFormat.name


FRAMEWORK = Framework(
    [CheckpointFormat(), SavedModelFormat(), GraphDefFormat()], [TensorFlowDialect()]
)
