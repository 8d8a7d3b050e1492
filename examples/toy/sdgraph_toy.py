"""A framework outside sdgraph: a text format whose lines are steps applied to one vector.

toy 3
scale 2.5
relu
"""

import sdgraph
from sdgraph.core.graph import content_of
from sdgraph.frameworks.dialect import Dialect, ToOnnx
from sdgraph.frameworks.format import Format
from sdgraph.frameworks.framework import Framework


class ToyFormat(Format):
    name = "toy"
    endings = (".toy",)
    examples = (("X.toy", "steps on one vector"),)
    dialects = ("toy",)

    def recognises(self, sample):
        return sample.head.startswith(b"toy ")

    def read(self, source):
        try:
            (_, size), *steps = (line.split() for line in source.file.text().splitlines())
            values = {"v0": sdgraph.Value("float32", [int(size)])}
            nodes = [
                sdgraph.Node(f"n{n}", op, [f"v{n}"], [f"v{n + 1}"], _attrs(*words))
                for n, (op, *words) in enumerate(steps)
            ]
        except (TypeError, ValueError) as error:
            raise sdgraph.FormatError(f"has a line that is no step: {error}") from None
        outputs = [f"v{len(nodes)}"]
        return content_of(sdgraph.Graph(nodes, {}, ["v0"], outputs, values, dialect="toy"))

    def write(self, content, output):
        nodes = list(content.nodes.records())
        chain = [content.inputs, *(node.outputs for node in nodes)]
        if chain != [*(node.inputs for node in nodes), content.outputs]:
            raise sdgraph.UnsupportedError("toy holds only one chain of steps")
        lines = [f"toy {content.type_of(content.inputs[0]).shape[0]}"]
        lines += [" ".join([node.op, *map(repr, node.attrs.values())]) for node in nodes]
        output.model.write("".join(f"{line}\n" for line in lines).encode())


def _attrs(factor=None):
    return {} if factor is None else {"factor": float(factor)}


class ToyDialect(Dialect):
    name = "toy"

    def to_onnx(self):
        from sdgraph.translation.lowering import Frontend
        from sdgraph.translation.rules import Rules

        rules = Rules()
        rules.same_as("relu=Relu")

        @rules.op("scale")
        def scale(b, x, *, factor):
            return b.Mul(x, factor)

        def frontend(content, wanted):
            return Frontend(content, rules, lambda node: (node.op, node.attrs, ()))

        return ToOnnx(rules, frontend)


FRAMEWORK = Framework([ToyFormat()], [ToyDialect()])
