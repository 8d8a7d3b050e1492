"""Build a small SMAUG network from scratch. It made tiny_topo.pbtxt and tiny_params.pb."""

import sys

import numpy as np

import sdgraph
from sdgraph import Node, Value

random = np.random.default_rng(0)
nodes, tensors, values = [], {}, {}


def layer(name: str, op: str, inputs: list[str], shape: tuple[int, ...], **attrs: object) -> str:
    output = f"{name}/output0"
    nodes.append(Node(name, op, inputs, [output], attrs))
    values[output] = Value("float32", shape)
    return output


def data(name: str, shape: tuple[int, ...], layout: str) -> str:
    tensors[f"{name}/input0"] = random.integers(-8, 9, shape).astype(np.float32) / 16
    return layer(name, "Data", [f"{name}/input0"], shape, layout=layout)


image = data("image", (1, 1, 8, 8), "NCHW")
filters = data("filters", (4, 1, 3, 3), "NCHW")
conv = {"padding": "SamePadding", "stride": (1, 1), "activation": "ReLU"}
x = layer("conv", "Convolution3d", [image, filters], (1, 4, 8, 8), layout="NCHW", **conv)
x = layer("pool", "MaxPooling", [x], (1, 4, 4, 4), layout="NCHW", stride=(2, 2), pool_size=(2, 2))
x = layer("flatten", "Reorder", [x], (1, 64), layout="NC")
x = layer("dense", "InnerProduct", [x, data("weights", (64, 10), "CN")], (1, 10), layout="NC")
x = layer("softmax", "Softmax", [x], (1, 10), layout="NC")

graph = sdgraph.Graph(nodes, tensors, ["image/input0"], [x], values, name="tiny", dialect="smaug")
sdgraph.save(graph, sys.argv[1] if len(sys.argv) > 1 else "tiny_topo.pbtxt")
