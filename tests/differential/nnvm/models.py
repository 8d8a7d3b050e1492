"""A drawn call as graph JSON and .params, and what sdgraph makes of those."""

import json

from support.nnvm_files import call, graph_of, variable

import sdgraph
from differential.nnvm.calls import Weight
from differential.onnx_runs import results_of
from differential.verdicts import Wrong


class Model:
    def __init__(self, drawn, spec):
        draw, self._spec, self._call = drawn.draw, spec, drawn
        self.arrays, self._stored, self._variables = {}, {}, []
        # Some graphs are all constants, to try the folding.
        is_constant = draw.chance(0.08)
        for place, value in enumerate(drawn.inputs):
            name, is_weight = f"x{place}", isinstance(value, Weight)
            array = self.arrays[name] = value.array if is_weight else value
            shape = array.shape if is_weight else draw.declared(array.shape, open_rank=True)
            self._variables.append(self._variable(name, array.dtype.name, shape))
            if is_constant or draw.chance(0.8 if is_weight else 0.1):
                self._stored[f"arg:{name}" if spec.is_mxnet else name] = array

    def _variable(self, name, dtype, shape):
        attrs = {"__dtype__": str(self._spec.flags.index(dtype))}
        if shape:
            unknown = -1 if self._call.may_be_empty else 0
            attrs["__shape__"] = str(tuple(unknown if size is None else size for size in shape))
        return variable(name, **attrs)

    def graph(self):
        drawn, row = self._call, len(self._variables)
        node = call(drawn.name, "y", range(row), **drawn.attrs)
        heads = [[row, place, 0] for place in range(drawn.output_count)]
        graph = graph_of(*self._variables, node, heads=heads, mxnet=self._spec.is_mxnet)
        if self._spec.is_mxnet:
            graph["attrs"]["mxnet_version"] = ["int", drawn.version]
        if drawn.may_be_empty:
            graph["attrs"]["is_np_shape"] = ["int", 1]
        return graph

    def translated_results(self, folder, expected):
        """Our outputs on onnxruntime. Raises Wrong if our inference contradicts `expected`."""
        dialect = self._spec.dialect
        source, params = folder / "m.json", folder / "m.params"
        for path in folder.iterdir():
            path.unlink()
        source.write_text(json.dumps(self.graph()))
        if self._stored:
            sdgraph.save(self._stored, params, format=dialect)
        with sdgraph.open(source, format=dialect) as graph:
            # A file cannot state the rank of a scalar.
            scalars = {name: () for name in graph.inputs if not self.arrays[name].ndim}
            _require_types(sdgraph.infer(graph, scalars), expected)
            outputs = graph.outputs
        sdgraph.convert(source, folder / "m.onnx", from_format=dialect, shapes=scalars)
        found = results_of(folder / "m.onnx", self.arrays)
        return [found[name] for name in outputs]


def _require_types(graph, expected):
    for name, array in zip(graph.outputs, expected, strict=True):
        value = graph.values[name]
        dims = array.shape if value.shape is None else value.shape
        pairs = zip(dims, array.shape, strict=False)
        differs = any(isinstance(dim, int) and dim != size for dim, size in pairs)
        if differs or len(dims) != array.ndim or value.dtype != array.dtype:
            raise Wrong(f"{name} is inferred as {value}, but is {array.dtype}{array.shape}")
