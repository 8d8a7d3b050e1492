"""The frontend for translating nnvm.top and MXNet to ONNX.

A rule gets typed attributes with their defaults. It need not name one that has its default value.
"""

from collections.abc import Collection, Mapping

from sdgraph.core.content import Content
from sdgraph.core.node import NodeRecord
from sdgraph.core.problems import ErrorsOnly
from sdgraph.core.value import element_in
from sdgraph.frameworks.nnvm import analysis
from sdgraph.frameworks.nnvm.dialect_spec import VARIABLE, DialectSpec
from sdgraph.ops.dims import dims_of, merged
from sdgraph.translation.builder import Builder
from sdgraph.translation.lowering import Frontend
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require, require_attribute_types


def frontend_for(
    spec: DialectSpec, content: Content, rules: Rules, ignored: Collection[str]
) -> Frontend:
    """Return a frontend for these rules, which may ignore the attributes in `ignored`."""
    content = analysis.infer(spec, content, ErrorsOnly(""))

    def call(node: NodeRecord) -> tuple[str, Mapping[str, object], Collection[str]]:
        require(
            node.op != "tvm_op", "it is compiled, and its arithmetic lies in a separate library"
        )
        if node.op not in rules:
            return node.op, {}, ()
        op = spec.ops[node.op]
        attrs = analysis.node_attrs(op, node.attrs, content)
        require_attribute_types(op, attrs)
        at_default = {
            a.name for a in op.attrs.values() if not a.is_required and attrs[a.name] == a.default
        }
        return node.op, attrs, at_default.union(ignored)

    def finish(b: Builder, result: Ref, node: NodeRecord, index: int) -> Ref:
        """Give a result the dtype and the dims that the dialect's own inference found.

        Most ops give a vector of one where ONNX gives a scalar.
        """
        inferred = content.type_of(node.outputs[index])
        result = b.reshape(result, [1]) if result.dims == () != inferred.shape else result
        if inferred.shape is not None and not result.is_static:
            dims = dims_of(inferred.shape)
            result.dims = merged(dims, result.dims or dims) or result.dims
        return b.cast(result, element_in(inferred) or result)

    return Frontend(content, rules, call, {VARIABLE: "source"}, finish=finish)
