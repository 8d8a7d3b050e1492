"""The frontend for programs: it runs the rules on a program's functional form."""

from collections.abc import Collection, Mapping
from functools import partial

import numpy as np

from sdgraph.core.content import Content
from sdgraph.core.errors import FormatError, UnsupportedError, some_of
from sdgraph.core.graph import Graph, content_of
from sdgraph.core.node import NodeRecord
from sdgraph.core.node_table import RecordTable
from sdgraph.core.tensors import ArrayTensor
from sdgraph.core.value import Value, element_in
from sdgraph.frameworks.torch.aten import residue
from sdgraph.frameworks.torch.aten.arguments import Argument, Read, mapped
from sdgraph.frameworks.torch.aten.functional import Call, Functional
from sdgraph.frameworks.torch.aten.schemas import schema_named
from sdgraph.frameworks.torch.pt2.signature import require_sizes_in_range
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
    """A weight that the program writes to becomes an input. An input's new value is an output."""

    def __init__(self, content: Content, rules: AtenRules) -> None:
        self._rules, self._notes = rules, list[str]()
        # The outputs whose nodes only give a value their name.
        self._renamed: set[str] = set()
        self._bodies: dict[int, tuple[Functional, list[NodeRecord], list[str]]] = {}
        for name in (*content.inputs, *content.outputs):
            if "complex" in str(content.type_of(name).dtype_name):
                raise UnsupportedError(
                    f"{name!r} is complex, which ONNX runtimes do not take or give"
                )
        require_sizes_in_range(content)
        functional, finals = _with_final_names(content)
        updates = functional.updates()
        changed = [name for name in content.inputs if name in updates]
        self._needed = functional.needed([*finals, *map(updates.__getitem__, changed)], updates)
        read = {name for node in self._needed for name in node.inputs}
        state = [name for name in updates if name in functional.tensors and name in read]

        ends = list(zip(content.outputs, finals, strict=True))
        ends = self._with_constants(content, functional, ends)
        ends += [(functional.names.claim(f"{n}/next"), updates[n]) for n in (*changed, *state)]
        outputs, fixed = dict[str, None](), {*content.inputs, *functional.tensors}
        for name, value in ends:
            if name in outputs or (name in fixed and name != value):
                name = functional.names.claim(name)
            outputs[name] = None
            if name != value:
                self._renamed.add(name)
                call = Call("alias", {"self": Read(value)}, -1)
                self._needed.append(NodeRecord(name, "alias", (value,), (name,), residue=call))
                functional.nodes.append(self._needed[-1])
        rewritten = content.changed(
            nodes=RecordTable(functional.nodes),
            inputs=(*content.inputs, *state),
            outputs=tuple(outputs),
            declared={**content.declared, **{name: content.type_of(name) for name in state}},
            tensors={
                name: tensor for name, tensor in functional.tensors.items() if name not in state
            },
        )
        super().__init__(rewritten, rules, self._call)
        self.defaults = {name: functional.tensors[name] for name in state}
        own = {name for node in content.nodes.records() for name in node.outputs}
        made = {name for node in functional.nodes for name in node.outputs}
        self.internal = (made | functional.tensors.keys()) - own
        if changed:
            self._notes.append(
                f"it writes to its input {some_of(changed)}; the new value is the output whose name "
                "adds '/next'"
            )
        if state:
            self._notes.append(
                f"its state lasts between calls, and is now the inputs {some_of(state)}, which in ONNX "
                "default to the initial state; to go on from a call, feed each the output whose name "
                "adds '/next'"
            )

    def _with_constants(
        self, content: Content, functional: Functional, ends: list[tuple[str, str]]
    ) -> list[tuple[str, str]]:
        """Add the outputs that are plain numbers, at their positions."""
        ends, left_out = list(ends), 0
        for position, number in residue.constant_outputs(content).items():
            if isinstance(number, bool | int | float):
                name = functional.names.claim(f"output_{position}")
                functional.tensors[name] = ArrayTensor(np.asarray(number))
                ends.insert(position - left_out, (name, name))
            else:
                left_out += 1
                self._notes.append(f"its output {position} is {number!r:.40}, and was left out")
        return ends

    def needed(self, nodes: list[NodeRecord], given: Collection[str]) -> list[NodeRecord]:
        self.lowering.b.warnings.update({note: [] for note in self._notes})
        return self._needed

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
            if not self._renamed.isdisjoint(node.outputs):
                self._release_name(results[0])

            if call.is_in_place and isinstance(x, Ref) and not x.parts:
                results = [b.cast(results[0], x)]
            return [
                _as_stated(b, result, stated, index > 0)
                for index, (result, stated) in enumerate(zip(results, call.stated, strict=False))
            ] + results[len(call.stated) :]

    def _release_name(self, ref: Ref) -> None:
        """Let an output take over a value that the program has no name for, which saves an Identity."""
        if ref.step and ref.name in self.internal and ref.name not in self._renamed:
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


def _with_final_names(content: Content) -> tuple[Functional, list[str]]:
    """Rewrite a program, and return its outputs' values. An output's name is for its last value."""
    functional = Functional(content)
    finals = [functional.final(name) for name in content.outputs]
    if outdated := [n for n, final in zip(content.outputs, finals, strict=True) if n != final]:
        functional = Functional(content, reserved=outdated)
        finals = [functional.final(name) for name in content.outputs]
    return functional, finals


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
