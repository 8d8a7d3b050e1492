"""Turns the steps of TFLite's ops into a model: its subgraphs, op versions, scales and signature."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sdgraph.core.content import Content
from sdgraph.core.graph import Graph, graph_from
from sdgraph.core.node_table import RecordTable
from sdgraph.core.quantization import Quantization
from sdgraph.core.tensors import ArrayTensor
from sdgraph.core.value import Value
from sdgraph.frameworks.tflite import residue
from sdgraph.frameworks.tflite.codes import TFLITE
from sdgraph.frameworks.tflite.from_onnx.versions import version_of
from sdgraph.translation.assembly import Assembler, schedule
from sdgraph.translation.builder import constant
from sdgraph.translation.refs import Ref, Step

SIGNATURE = "serving_default"


class Subgraph(NamedTuple):
    """The value of an attribute that names a subgraph. It reads nothing but its inputs and constants."""

    inputs: list[Ref]
    results: list[Ref]


class _Assembler(Assembler):
    def __init__(self, names: Collection[str], scales: dict[Ref, Quantization]) -> None:
        super().__init__(TFLITE, "RESHAPE", names, shares_constants=True)
        self._scales = scales
        self.copies: list[Step] = []

    def name_of(self, ref: Ref | None) -> str:
        if ref in self._scales and not ref.name:
            # Equal integers with other scales are another tensor, so it must not be shared.
            ref.name = f"{ref.step.name}/{ref.step.op}" if ref.step else "quantized"
        return super().name_of(ref)

    def node_name(self, step: Step, outputs: tuple[str, ...]) -> str:
        return ""

    def copy_step(self, ref: Ref, copy: Ref) -> Step:
        """Copy by a RESHAPE, or by a CAST to the same dtype where no constant can give the shape."""
        if ref in self._scales:
            self._scales[copy] = self._scales[ref]
        sizes = [dim if isinstance(dim, int) else -1 for dim in ref.dims or ()]
        if ref.dims is not None and sizes.count(-1) < 2:
            shape = constant(ArrayTensor(np.array(sizes, np.int32)))
            op, inputs = ("RESHAPE", [ref, shape]) if sizes else ("SQUEEZE", [ref])
        else:
            op, inputs = "CAST", [ref]
        copy.step = Step(op, inputs, [copy], {}, copy.name)
        self.copies.append(copy.step)
        return copy.step


class _Model:
    def __init__(self, scales: dict[Ref, Quantization], most_steps: int) -> None:
        self._scales, self._most_steps = scales, most_steps
        self.functions: dict[str, Graph] = {}

    def graph(
        self, inputs: Sequence[Ref], outputs: Mapping[str, Ref], names: Collection[str]
    ) -> Content:
        steps = schedule(list(outputs.values()), self._most_steps)
        for step in steps:
            step.attrs = {
                key: self._function(f"{step.name}/{key}", value)
                if isinstance(value, Subgraph)
                else value
                for key, value in step.attrs.items()
            }
        assembler = _Assembler(names, self._scales)
        content = assembler.content(inputs, steps, dict(outputs))
        steps += assembler.copies
        versions = (version_of(step, self._scales) for step in steps)
        content.nodes = RecordTable(
            [
                node._replace(residue=residue.pack({"code": version > 1 and {"version": version}}))
                for node, version in zip(content.nodes.records(), versions, strict=True)
            ]
        )
        refs = (*inputs, *(ref for step in steps for ref in (*step.inputs, *step.outputs)))
        content.declared = dict(content.declared) | {
            assembler.name_of(ref): Value(ref.element, ref.type.shape, self._scales[ref])
            for ref in refs
            if ref in self._scales
        }
        return content

    def _function(self, wanted: str, subgraph: Subgraph) -> str:
        name = f"{wanted}/{len(self.functions)}"
        self.functions[name] = Graph()
        outputs = {f"{name}/result_{place}": ref for place, ref in enumerate(subgraph.results)}
        content = self.graph(subgraph.inputs, outputs, outputs)
        self.functions[name] = graph_from(content.changed(name=name))
        return name


def assembled(
    inputs: list[Ref],
    outputs: Mapping[str, Ref],
    names: Collection[str],
    scales: dict[Ref, Quantization],
    most_steps: int,
) -> Content:
    """Return the model that computes the outputs. Its signature has the graph's own names for keys."""
    model = _Model(scales, most_steps)
    content = model.graph(inputs, outputs, names)
    ends = {"inputs": list(content.inputs), "outputs": list(content.outputs)}
    entries = {side: [{"name": n, "value": n} for n in listed] for side, listed in ends.items()}
    signature = {"signature_key": SIGNATURE, **entries}
    return content.changed(
        functions=model.functions, residue=residue.pack({"signatures": [signature], **ends})
    )
