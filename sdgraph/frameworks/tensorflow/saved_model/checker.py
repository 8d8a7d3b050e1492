"""Checking that TensorFlow could load a SavedModel."""

from collections.abc import Mapping

from sdgraph.core.content import Content
from sdgraph.core.node import NodeColumns
from sdgraph.core.problems import Report
from sdgraph.frameworks.tensorflow.checker import Checker
from sdgraph.frameworks.tensorflow.freezing.library import Library
from sdgraph.frameworks.tensorflow.freezing.loading import Loaded
from sdgraph.frameworks.tensorflow.saved_model.model import residue_of, split
from sdgraph.frameworks.tensorflow.saved_model.signatures import missing_values
from sdgraph.ops.definition import OpDef


class SavedModelChecker(Checker):
    """Also checks the signatures, what is restored from the checkpoint, and the tables' files."""

    def __init__(self, main: Content, custom: Mapping[str, OpDef]) -> None:
        super().__init__(main, custom)
        self._main = main

    def check(self, content: Content, nodes: NodeColumns, report: Report) -> None:
        super().check(content, nodes, report)
        if content is not self._main:
            return
        residue = residue_of(content)
        for key, name in missing_values(content, residue.meta_graph):
            report.add(f"signature {key!r}", f"names {name!r}, which no node makes")
        graph, variables = split(content, residue)
        library = Library(graph, residue.meta_graph.meta_info_def.stripped_op_list)
        for fault in Loaded(graph, residue, variables, library).faults:
            report.add("", fault)
