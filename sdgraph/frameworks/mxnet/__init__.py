"""MXNet: its operators, in NNVM's container."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sdgraph.frameworks.dialect import ToOnnx
from sdgraph.frameworks.framework import Framework
from sdgraph.frameworks.nnvm import NnvmDialect, NnvmFormat

if TYPE_CHECKING:
    from collections.abc import Mapping

    from sdgraph.frameworks.nnvm.dialect_spec import DialectSpec
    from sdgraph.ops.definition import OpDef
    from sdgraph.storage.sample import Sample


class MxnetFormat(NnvmFormat):
    """A symbol file and its .params."""

    name = "mxnet"
    endings = ("-symbol.json", ".json", ".params")
    examples = (("X-symbol.json", "MXNet, with X-0000.params beside it"),)
    dialects = ("mxnet",)

    def spec(self) -> DialectSpec:
        from sdgraph.frameworks.mxnet.ops import MXNET

        return MXNET

    def recognises(self, sample: Sample) -> bool:
        from sdgraph.frameworks.nnvm.recognise import is_mxnet_file

        return is_mxnet_file(sample)


class MxnetDialect(NnvmDialect):
    """MXNet's operators."""

    name = "mxnet"

    def spec(self) -> DialectSpec:
        from sdgraph.frameworks.mxnet.ops import MXNET

        return MXNET

    def operators(self) -> Mapping[str, OpDef]:
        from sdgraph.frameworks.mxnet.ops import OPS

        return OPS

    def to_onnx(self) -> ToOnnx:
        from sdgraph.frameworks.mxnet.to_onnx import frontend, rules

        return ToOnnx(rules, frontend)


FRAMEWORK = Framework([MxnetFormat()], [MxnetDialect()])
