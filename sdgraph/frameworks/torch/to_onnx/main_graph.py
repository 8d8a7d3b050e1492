"""A program's main graph in functional form, with the inputs and outputs that its translation has."""

import numpy as np

from sdgraph.core.content import Content
from sdgraph.core.errors import UnsupportedError, some_of
from sdgraph.core.node import NodeRecord
from sdgraph.core.node_table import RecordTable
from sdgraph.core.tensors import ArrayTensor
from sdgraph.frameworks.torch.aten import residue
from sdgraph.frameworks.torch.aten.arguments import Read
from sdgraph.frameworks.torch.aten.functional import Call, Functional
from sdgraph.frameworks.torch.pt2.signature import require_sizes_in_range

# Outputs, each with its name and its value.
_Ends = list[tuple[str, str]]


class MainGraph:
    """A weight that the program writes to becomes an input. An input's new value is an output."""

    def __init__(self, source: Content) -> None:
        for name in (*source.inputs, *source.outputs):
            if "complex" in str(source.type_of(name).dtype_name):
                raise UnsupportedError(
                    f"{name!r} is complex, which ONNX runtimes do not take or give"
                )
        require_sizes_in_range(source)
        self._source, self.notes = source, list[str]()
        functional, finals = _with_final_names(source)
        self._functional = functional
        updates = functional.updates()
        changed = [name for name in source.inputs if name in updates]
        self.needed = functional.needed([*finals, *(updates[name] for name in changed)], updates)
        read = {name for node in self.needed for name in node.inputs}
        state = [name for name in updates if name in functional.tensors and name in read]

        ends = self._with_constants(list(zip(source.outputs, finals, strict=True)))
        ends += [(functional.names.claim(f"{n}/next"), updates[n]) for n in (*changed, *state)]
        # The outputs whose nodes only give a value their name.
        self.renamed: set[str] = set()
        outputs = self._named(ends)
        self.defaults = {name: functional.tensors[name] for name in state}
        self.content = source.changed(
            nodes=RecordTable(functional.nodes),
            inputs=(*source.inputs, *state),
            outputs=outputs,
            declared={**source.declared, **{name: source.type_of(name) for name in state}},
            tensors={
                n: tensor for n, tensor in functional.tensors.items() if n not in self.defaults
            },
        )
        own = {name for node in source.nodes.records() for name in node.outputs}
        made = {name for node in functional.nodes for name in node.outputs}
        self.internal = (made | functional.tensors.keys()) - own
        self._note_writes(changed, state)

    def _with_constants(self, ends: _Ends) -> _Ends:
        """Add the outputs that are plain numbers, at their positions."""
        left_out = 0
        for position, number in residue.constant_outputs(self._source).items():
            if isinstance(number, bool | int | float):
                name = self._functional.names.claim(f"output_{position}")
                self._functional.tensors[name] = ArrayTensor(np.asarray(number))
                ends.insert(position - left_out, (name, name))
            else:
                left_out += 1
                self.notes.append(f"its output {position} is {number!r:.40}, and was left out")
        return ends

    def _named(self, ends: _Ends) -> tuple[str, ...]:
        """Return unique names for the outputs, and add a node for each whose value has another."""
        outputs, given = dict[str, None](), {*self._source.inputs, *self._functional.tensors}
        for name, value in ends:
            if name in outputs or (name in given and name != value):
                name = self._functional.names.claim(name)
            outputs[name] = None
            if name != value:
                self.renamed.add(name)
                call = Call("alias", {"self": Read(value)}, -1)
                self.needed.append(NodeRecord(name, "alias", (value,), (name,), residue=call))
                self._functional.nodes.append(self.needed[-1])
        return tuple(outputs)

    def _note_writes(self, inputs: list[str], state: list[str]) -> None:
        if inputs:
            self.notes.append(
                f"it writes to its input {some_of(inputs)}; the new value is the output whose name "
                "adds '/next'"
            )
        if state:
            self.notes.append(
                f"its state lasts between calls, and is now the inputs {some_of(state)}, which in ONNX "
                "default to the initial state; to go on from a call, feed each the output whose name "
                "adds '/next'"
            )


def _with_final_names(content: Content) -> tuple[Functional, list[str]]:
    """Rewrite a program, and return its outputs' values. An output's name is for its last value."""
    functional = Functional(content)
    finals = [functional.final(name) for name in content.outputs]
    if outdated := [n for n, final in zip(content.outputs, finals, strict=True) if n != final]:
        functional = Functional(content, reserved=outdated)
        finals = [functional.final(name) for name in content.outputs]
    return functional, finals
