"""The frontend for programs: it runs the rules on a program's functional form."""

from collections.abc import Collection, Mapping
from functools import partial

from sdgraph.core.content import Content
from sdgraph.core.errors import FormatError
from sdgraph.core.graph import Graph, content_of
from sdgraph.core.node import NodeRecord
from sdgraph.core.value import Value, element_in
from sdgraph.frameworks.torch.aten.arguments import Argument, Read, mapped
from sdgraph.frameworks.torch.aten.functional import Call, Functional
from sdgraph.frameworks.torch.aten.schemas import schema_named
from sdgraph.frameworks.torch.to_onnx.main_graph import MainGraph
from sdgraph.frameworks.torch.to_onnx.operands import Symbolic
from sdgraph.frameworks.torch.to_onnx.signals import ON_COMPLEX
from sdgraph.frameworks.torch.to_onnx.table import AtenRules
from sdgraph.frameworks.torch.to_onnx.writes import written_back
from sdgraph.ops.dims import Conflict, dims_of, merged
from sdgraph.translation.builder import Builder, constant
from sdgraph.translation.lowering import Frontend
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import require, rule_errors
from sdgraph.translation.vocabulary.complex_numbers import from_parts, parts_of


class AtenFrontend(Frontend):
    """Gives each rule its call's arguments, and holds its results against the stated types."""

    def __init__(self, content: Content, rules: AtenRules) -> None:
        self._rules, self._main = rules, MainGraph(content)
        self._bodies: dict[int, tuple[Functional, list[NodeRecord], list[str]]] = {}
        super().__init__(self._main.content, rules, self._call)
        self.defaults, self.internal = self._main.defaults, self._main.internal

    def needed(self, nodes: list[NodeRecord], given: Collection[str]) -> list[NodeRecord]:
        self.lowering.b.warnings.update({note: [] for note in self._main.notes})
        return self._main.needed

    def _call(self, node: NodeRecord) -> tuple[str, Mapping[str, object], Collection[str]]:
        call: Call = node.residue
        if call.problem:
            raise call.problem
        return call.op, call.arguments, ()

    def apply(
        self,
        b: Builder,
        node: NodeRecord,
        rule: str,
        inputs: list[Ref | None],
        keywords: dict[str, object],
    ) -> list[Ref]:
        call: Call = node.residue
        refs = {name: ref for name, ref in zip(node.inputs, inputs, strict=True) if ref}

        def resolved(read: Read) -> Argument:
            ref = refs[read.name]
            if read.name in call.numbers:
                return ref.value.item() if ref.tensor else Symbolic(ref)
            return (
                from_parts(*parts_of(b, ref))
                if ref.tensor and "complex" in ref.element.name
                else ref
            )

        arguments = {
            name: partial(self._run_body, value)
            if isinstance(value, Graph)
            else mapped(value, resolved)
            for name, value in call.arguments.items()
        }
        schema, first = schema_named(rule), next(iter(arguments), "")
        assert schema

        def run(x: Argument) -> list[Ref]:
            return self._rules.by_op[rule](
                b, schema, arguments | {first: x, "layout_of_self": call.layout}
            )

        with rule_errors():
            x = arguments.get(first)
            if call.writes_back:
                (index, value), b.output_count = call.writes_back, len(call.stated)
                return [written_back(b, rule, arguments, refs[value], lambda x: run(x)[index])]
            has_parts = any(isinstance(each, Ref) and each.parts for each in arguments.values())
            if has_parts and rule in ON_COMPLEX:
                return [ON_COMPLEX[rule](b, *arguments.values())]
            results = run(x)
            if not self._main.renamed.isdisjoint(node.outputs):
                self._release_name(results[0])

            if call.is_in_place and isinstance(x, Ref) and not x.parts:
                results = [b.cast(results[0], x)]
            return [
                _as_stated(b, result, stated, index > 0)
                for index, (result, stated) in enumerate(zip(results, call.stated, strict=False))
            ] + results[len(call.stated) :]

    def _release_name(self, ref: Ref) -> None:
        """Let an output take over a value that the program has no name for, which saves an Identity."""
        if ref.step and ref.name in self.internal and ref.name not in self._main.renamed:
            ref.name = ""

    def _run_body(self, graph: Graph, *operands: Ref) -> list[Ref]:
        """Translate a nested graph in place, and return its results."""
        content = content_of(graph)
        if id(graph) not in self._bodies:
            functional = Functional(content)
            finals = [functional.final(name) for name in content.outputs]
            require(not functional.updates(), "its body writes to one of its operands")
            self._bodies[id(graph)] = functional, functional.needed(finals, {}), finals
        functional, nodes, finals = self._bodies[id(graph)]
        if len(operands) != len(content.inputs):
            raise FormatError("its body has other inputs than the node has operands")
        given = {name: constant(tensor) for name, tensor in functional.tensors.items()}
        return self.lowering.inlined(
            nodes, given | dict(zip(content.inputs, operands, strict=True)), finals
        )


def _as_stated(b: Builder, result: Ref, stated: Value, is_secondary: bool) -> Ref:
    """Hold a result against the type that torch found for it, and take the names of its open dims."""
    element = element_in(stated) or result.element
    # The dtype of a norm's statistics depends on the device.
    if is_secondary and result.is_float and "float" in element.name:
        result = b.cast(result, element)
    dims = result.dims if stated.shape is None else dims_of(stated.shape)
    both = dims if result.dims is None or dims is None else merged(dims, result.dims)
    if element is not result.element or (both is None and dims is not None):
        raise Conflict(f"it gives {result.type}, but the program states {stated}")
    if result.step and result.step.guard == b.guard:
        result.dims = both
    return result
