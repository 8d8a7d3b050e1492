"""Seeded ONNX models of one node, for the ops that a target gets in simpler ones."""

import itertools

import numpy as np
from onnx import TensorProto, helper, numpy_helper

_random = np.random.default_rng(0)


def normal(*dims):
    return _random.standard_normal(dims, np.float32)


def case(op, fed, stored=(), opset=18, is_open=True, **attrs):
    """The model and its feeds. Where it `is_open`, so is the first dim of the first input."""
    feeds = {f"x{n}": array for n, array in enumerate(fed)}
    names = ["" if array is None else f"w{n}" for n, array in enumerate(stored)]
    inputs = [
        helper.make_tensor_value_info(
            name, TensorProto.FLOAT, ["n", *a.shape[1:]] if is_open and name == "x0" else a.shape
        )
        for name, a in feeds.items()
    ]
    graph = helper.make_graph(
        [helper.make_node(op, [*feeds, *names], ["y"], **attrs)],
        op,
        inputs,
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(a, name) for a, name in zip(stored, names, strict=True) if name],
    )
    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8
    ), feeds


def _transposed_convolutions():
    for rank, group in itertools.product((1, 2, 2, 2), (1, 2, 4)):
        kernel, strides, dilations = (_random.integers(1, n, rank).tolist() for n in (5, 4, 3))
        yield case(
            "ConvTranspose",
            [normal(2, 4, *(6, 5)[:rank])],
            [normal(4, 3, *kernel), normal(3 * group)],
            group=group,
            strides=strides,
            dilations=dilations if group == 2 else [1] * rank,
            pads=_random.integers(0, 3, 2 * rank).tolist(),
            output_padding=[int(_random.integers(stride)) for stride in strides],
        )


def _resizes():
    image = [normal(2, 3, 6, 5)]
    modes = [{"mode": "linear"}] + [
        {"nearest_mode": way}
        for way in ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
    ]
    for mode, places in itertools.product(modes, ("half_pixel", "asymmetric", "align_corners")):
        attrs = mode | {"coordinate_transformation_mode": places}
        yield case("Resize", image, [None, np.float32([1, 1, 2, 3])], **attrs)
        sizes = np.int64([2, 3, *_random.integers(1, 14, 2)])
        yield case("Resize", image, [None, None, sizes], is_open=False, **attrs)
    for mode in ("nearest", "linear"):
        yield case("Resize", image, [None, np.float32([0.6, 1.7])], axes=[2, 3], mode=mode)
        yield case("Resize", image, [np.float32([1, 1, 2, 1.5])], opset=10, mode=mode)
        yield case("Upsample", image, [np.float32([1, 1, 2, 2])], opset=9, mode=mode)


def _einsums():
    sizes = dict(zip("abcdef", (2, 3, 4, 5, 2, 3), strict=True))
    equations = """abc,cde->abde aecd,abcd->acbe acbe,aecd->abcd abcd,cde->abe ab,ab-> ab,c->cab
        abc->ac abc->ba ba ...bc,...cd->...bd a...,a...->... cb,ba abf,bc->ac"""
    for equation in equations.split():
        terms = equation.partition("->")[0].replace("...", "ef").split(",")
        yield case("Einsum", [normal(*map(sizes.get, t)) for t in terms], equation=equation)


CASES = [
    *_transposed_convolutions(),
    *_resizes(),
    *_einsums(),
    *(case("LRN", [normal(2, 7, 3, 2)], size=n, alpha=0.3, beta=0.6, bias=2.0) for n in (3, 5)),
    *(case("DepthToSpace", [normal(2, 8, 3, 2)], blocksize=2, mode=m) for m in ("DCR", "CRD")),
    case("SpaceToDepth", [normal(2, 2, 6, 3)], blocksize=3),
    *(case("Trilu", [normal(4, 5)], [np.array(k)], upper=k % 2) for k in (-1, 0, 1, 2)),
    case("HardSigmoid", [normal(2, 3)], alpha=0.7),
    case("HardSwish", [4 * normal(2, 3)]),
    case("Softsign", [normal(2, 3)]),
]
IDS = [model.graph.name for model, _ in CASES]
