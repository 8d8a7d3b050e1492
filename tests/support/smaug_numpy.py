"""A model of SMAUG's operators in numpy, for where its program is not installed.

It reads the files' own messages, and shares no code with sdgraph's rules. It knows what each operator
computes, NaN and infinity included. It does not know how SMV tiles a node, or what lies in the padding
of a row, so it gives the intended result where those make SMAUG abort or give garbage.
"""

from graphlib import TopologicalSorter

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from support.smaug_files import Aborted, array_of, name_of, pb

_LOWEST = np.finfo(np.float32).min
_FIXED = {
    "LReLU": {"lrelu_params": {"slope": 0.1}},
    "ELU": {"elu_params": {"alpha": 0.1}},
    "SELU": {"elu_params": {"alpha": 1.6733, "lambda_param": 1.0507}},
    "HardTanh": {"hard_tanh_params": {"min": -1, "max": 1}},
}
_PAIRWISE = {
    "EltwiseAdd": np.add,
    "EltwiseMul": np.multiply,
    "Less": np.less,
    "LessEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterEqual": np.greater_equal,
}


def run(topology, params):
    """The results by name, of the nodes that nothing reads."""
    nodes = {node.name: node for node in topology.nodes}
    entries, outputs = {entry.name: entry for entry in params.data_array}, {}
    for name in TopologicalSorter({n.name: n.parents for n in topology.nodes}).static_order():
        node = nodes[name]
        edges = zip(node.parents, node.src_tensors_indices, strict=True)
        inputs = [outputs[parent][index] for parent, index in edges]
        if name_of(node, "op") == "Data":
            outputs[name] = [array_of(node.input_tensors[0], entries[node.input_tensors[0].name])]
        else:
            with np.errstate(all="ignore"):
                outputs[name] = _results(node, inputs, topology.backend == "SMV")
    read = {parent for node in topology.nodes for parent in node.parents}
    return {nodes[name].output_tensors[0].name: outputs[name][0] for name in nodes.keys() - read}


def _require(holds, reason):
    if not holds:
        raise Aborted(reason)


def _results(node, inputs, is_smv):
    """None is a dead value."""
    op, shapes = name_of(node, "op"), [tuple(t.shape.dims) for t in node.output_tensors]
    if op == "Merge":
        return [next((x for x in inputs if x is not None), None)]
    if any(x is None for x in inputs):
        return [None] * len(shapes)
    if op == "Switch":
        return [None, inputs[0]] if inputs[1].item() else [inputs[0], None]
    if (results := _moved(op, node, inputs, shapes)) is None:
        dtype = np.float16 if is_smv else np.float32
        _require(all(x.dtype == dtype for x in inputs), f"{op} does not take this dtype")
        result = _computed(op, node, [x.astype(np.float32) for x in inputs], is_smv)
        results = [result if result.dtype == bool else result.astype(dtype)]
    _require([result.shape for result in results] == shapes, f"{op} gives other shapes")
    return results


def _moved(op, node, inputs, shapes):
    x = inputs[0]
    match op:
        case "Reshape":
            return [x.reshape(shapes[0])]
        case "Repeat":
            return [np.tile(x, np.floor_divide(shapes[0], x.shape))]
        case "Concat":
            return [np.concatenate(inputs, node.params.concat_params.concat_axis)]
        case "Split":
            axis = node.params.split_params.split_axis
            return np.split(x, np.cumsum([shape[axis] for shape in shapes[:-1]], dtype=int), axis)
        case "Reorder":
            _require(x.dtype != bool, "Reorder does not take bool")
            layout = name_of(node.output_tensors[0].shape, "layout")
            if x.ndim == 4 and layout in ("NC", "CN"):
                return [x.reshape(len(x), -1).T if layout == "CN" else x.reshape(len(x), -1)]
            orders = {"NHWC": (0, 2, 3, 1), "NCHW": (0, 3, 1, 2)}
            return [x.transpose(orders[layout]) if x.ndim == 4 else x.swapaxes(-1, -2)]
    return None


def _computed(op, node, inputs, is_smv):
    x, layouts = inputs[0], [name_of(t.shape, "layout") for t in node.input_tensors]
    if op in _PAIRWISE:
        _require(x.shape == inputs[1].shape and len(set(layouts)) == 1, "its inputs differ")
        return _PAIRWISE[op](*inputs)
    match op:
        case "Padding":
            _require(not is_smv, "SMV has no Padding")
            return np.pad(x, np.reshape(node.params.padding_params.padding_size, (-1, 2)))
        case "Softmax":
            peaks = 0 if is_smv else np.maximum(x.max(1, keepdims=True), _LOWEST)
            powers = np.exp(x - peaks)
            return powers * (1 / (powers.sum(1, keepdims=True) + np.float32(1e-6)))
        case "InnerProduct":
            weights = inputs[1].T if layouts[1] == "NC" else inputs[1]
            result = np.einsum("ik,kj->ij", x, weights)
        case "BatchNorm":
            shape = (-1, 1, 1) if layouts[0] == "NCHW" and x.ndim == 4 else -1
            mean, reciprocal, gamma, beta = (each.reshape(shape) for each in inputs[1:])
            result = (x - mean) * (reciprocal * gamma) + beta
        case "Convolution3d" | "ConvolutionDepthwise" | "MaxPooling" | "AveragePooling":
            is_last = layouts[0] == "NHWC"
            _require(is_last or not is_smv, "SMV takes only NHWC")
            images = [each.transpose(0, 3, 1, 2) if is_last else each for each in inputs]
            result = (_pool if "Pooling" in op else _convolution)(op, node.params, is_smv, *images)
            result = result.transpose(0, 2, 3, 1) if is_last else result
        case _:
            return _activated(x, op, pb.ActivationParams(**_FIXED.get(op, {})), is_smv)
    fused = node.params.act_params
    if op in ("Convolution3d", "InnerProduct", "BatchNorm") and fused.activation:
        return _activated(result, name_of(fused, "activation"), fused, is_smv)
    return result


def _windows(x, kernel, stride):
    return sliding_window_view(x, tuple(kernel), (2, 3))[:, :, :: stride[0], :: stride[1]]


def _pool(op, params, is_smv, x):
    kernel = tuple(params.pool_params.pool_size)
    windows = _windows(x, kernel, params.pool_params.stride)
    if op == "AveragePooling":
        return windows.sum((4, 5)) * np.float32(1 / np.prod(kernel))
    _require(is_smv or kernel != (1, 1), "Reference has no 1x1 MaxPooling")
    # Reference has a kernel of its own for these two, whose answer to NaN depends on its place.
    floor = -np.inf if not is_smv and kernel in ((2, 2), (3, 3)) else _LOWEST
    return np.fmax.reduce(windows, (4, 5), initial=floor)


def _convolution(op, params, is_smv, x, w):
    kernel, stride = w.shape[2:], params.conv_params.stride
    is_same = name_of(params.conv_params, "padding") == "SamePadding"
    margins = [(0, 0)] * 2 + [(k // 2 * is_same, (k - 1) // 2 * is_same) for k in kernel]
    windows = _windows(np.pad(x, margins), kernel, stride)
    if op == "Convolution3d":
        result = np.einsum("ncyxhw,ochw->noyx", windows, w)
    else:
        _require(not is_smv, "SMV has no depthwise convolution")
        terms = (windows, w[0]) if is_same else (np.trunc(windows), np.trunc(w[0]))
        result = np.einsum("ncyxhw,chw->ncyx", *terms)
    if is_smv or np.isfinite(w).all() or not is_same:
        return result
    # Reference passes over the padding, so there an infinite weight gives no NaN.
    inside = _windows(np.pad(np.ones_like(x, bool), margins), kernel, stride)
    if op == "Convolution3d":
        products = windows[:, None] * w[:, :, None, None]
        return np.where(inside[:, None], products, 0).sum((2, 5, 6))
    return np.where(inside, windows * w[0, :, None, None], 0).sum((4, 5))


def _activated(x, op, params, is_smv):
    if is_smv and op in ("ReLU", "LReLU"):
        x = np.where(np.isnan(x), 0, x)
    match op:
        case "ReLU":
            return np.where(x < 0, 0, x)
        case "LReLU":
            return np.where(x < 0, params.lrelu_params.slope * x, x)
        case "ELU" | "SELU":
            result = np.where(x < 0, params.elu_params.alpha * np.expm1(x), x)
            return result * params.elu_params.lambda_param if op == "SELU" else result
        case "HardTanh":
            low, high = params.hard_tanh_params.min, params.hard_tanh_params.max
            return np.where(x < low, low, np.where(x > high, high, x))
        case "Sigmoid":
            return 1 / (1 + np.exp(-x))
        case "Tanh":
            return 2 / (1 + np.exp(-2 * x)) - 1
        case "Softmax":
            # As a fused activation, it does nothing.
            return x
    raise Aborted(f"SMAUG has no {op}")
