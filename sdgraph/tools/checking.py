"""Checking a model: first its bytes, and then what they mean."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from typing import TYPE_CHECKING

from sdgraph.core import limits
from sdgraph.core.attributes import find_nested
from sdgraph.core.content import Audit, Content
from sdgraph.core.errors import Error
from sdgraph.core.graph import Graph, content_of, nested_in_nodes, origin_of
from sdgraph.core.node import NodeColumns, node_label
from sdgraph.core.problem_list import Problem, ProblemList, TooManyProblems
from sdgraph.core.problems import Report
from sdgraph.core.tensors import Tensor
from sdgraph.frameworks.dialect import Checker
from sdgraph.frameworks.registry import dialect_named
from sdgraph.storage.source import Source
from sdgraph.tools.check_edges import EdgeCheck
from sdgraph.tools.locating import FileLike, PathLike, location_of
from sdgraph.tools.opening import Model, read_graph, source_at
from sdgraph.tools.operators import custom_operators

if TYPE_CHECKING:
    from sdgraph.ops.definition import OpDef


def check(
    model: Model,
    *,
    format: str | None = None,
    params: FileLike | None = None,
    op_list: PathLike | None = None,
    warnings: bool = False,
) -> list[Problem]:
    """List every error in a graph or a file. `warnings` adds warnings and notes.

    `op_list` is a TensorFlow OpList of custom operators. A damaged file gives problems.
    Only a path that leads to no readable file raises.
    """
    custom = custom_operators(op_list)
    if isinstance(model, Graph):
        if format is not None or params is not None:
            raise Error("format and params are for a file, and this graph is open already")
        origin = origin_of(model)
        content, report = content_of(model), ProblemList(origin.path if origin else "")
    else:
        location = location_of(model)
        report = ProblemList(location.path)
        source = source_at(location, report, params, format)
    try:
        with _reporting(report, ""):
            if isinstance(model, Graph):
                _check(content, origin.audit() if origin and origin.audit else None, report, custom)
            else:
                _check_file(source, format, report, custom)
    except TooManyProblems:
        report.problems.append(Problem("", f"has more problems than the {report.errors:,} listed"))
    return [problem for problem in report.problems if warnings or problem.severity == "error"]


@contextmanager
def _reporting(report: Report, item: str) -> Iterator[None]:
    """Add an Error from the block to the report, instead of raising it."""
    try:
        yield
    except Error as error:
        report.add(item, error)


def _check_file(
    source: Source, format_name: str | None, report: Report, custom: Mapping[str, "OpDef"]
) -> None:
    content = content_of(read_graph(source, format_name))
    if not source.has_checksums:
        report.add("", "has no checksums, so a changed weight cannot be found", "note")
    _check(content, source.audit() if source.audit else None, report, custom)


def _check(
    content: Content, audit: Audit | None, report: Report, custom: Mapping[str, "OpDef"]
) -> None:
    if audit is None or audit.check_structure(report):
        with _reporting(report, ""):
            _Walk(content, audit, custom).graph(content, report, [], content.dialect)
    if audit:
        audit.check_rest(report)


class _Walk:
    """Checks a graph and the graphs nested in it."""

    def __init__(self, main: Content, audit: Audit | None, custom: Mapping[str, "OpDef"]) -> None:
        self._main, self._audit, self._custom = main, audit, custom
        self._checkers: dict[str | None, Checker | None] = {}
        # The tensors are kept, so that no identity is reused.
        self._verified: dict[Hashable, Tensor] = {}

    def graph(
        self,
        content: Content,
        report: Report,
        outer: Sequence[Collection[str]],
        dialect: str | None,
    ) -> set[str]:
        """Check one graph, and return the names that it reads from the graphs around it."""
        limits.enforce("the nesting of graphs", len(outer), limits.MAX_GRAPH_NESTING)
        dialect = content.dialect or dialect
        self._check_values(content, report)
        nodes = content.nodes.all_columns()
        if self._audit and not self._audit.check_graph(content, nodes, report):
            return set()
        self._check_attribute_tensors(nodes, report)

        edges = EdgeCheck(content, nodes, dialect_named(dialect), report)
        captured: dict[int, set[str]] = {}
        for row, path, graph in nested_in_nodes(content, nodes):
            inner = report.within(path)
            with _reporting(inner, ""):
                names = self.graph(content_of(graph), inner, [*outer, edges.defined], dialect)
                captured.setdefault(row, set()).update(names)
        for name, function in content.functions.items():
            inner = report.within(name)
            with _reporting(inner, ""):
                self.graph(content_of(function), inner, [()] * (len(outer) + 1), dialect)
        from_outside = edges.run(outer, captured)
        has_graph = len(content.nodes) or content.inputs or content.outputs
        if has_graph and dialect not in self._checkers:
            self._checkers[dialect] = dialect_named(dialect).checker(self._main, self._custom)
        if has_graph and (checker := self._checkers[dialect]):
            checker.check(content, nodes, report)
        return from_outside

    def _verify(self, tensor: Tensor) -> None:
        if tensor.identity not in self._verified:
            self._verified[tensor.identity] = tensor
            tensor.verify()

    def _check_values(self, content: Content, report: Report) -> None:
        for name in content.tensors:
            try:
                self._verify(content.tensors[name])
            except Error as error:
                report.add(f"tensor {name!r}", error)
        for name in content.declared:
            try:
                content.declared[name]
            except Error as error:
                report.add(f"value {name!r}", error)
        for field in ("name", "metadata", "opsets", "residue", "value_residues"):
            with _reporting(report, ""):
                getattr(content, field)

    def _check_attribute_tensors(self, nodes: NodeColumns, report: Report) -> None:
        # Most nodes share their attributes with others.
        distinct = dict(zip(map(id, nodes.attrs), count()))
        for row in distinct.values():
            for path, tensor in find_nested(nodes.attrs[row], Tensor):
                label = node_label(nodes.names[row], nodes.ops[row], row)
                with _reporting(report, f"{label}, attribute {path!r}"):
                    self._verify(tensor)
