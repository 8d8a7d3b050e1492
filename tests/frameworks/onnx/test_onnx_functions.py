"""Translating from ONNX takes the right function, attribute, default, opset and definition."""

import re

import numpy as np
import pytest
from support.closeness import assert_close
from support.onnx_text import model_of, opened, run_at_opset
from support.translation import quietly

import sdgraph

X = np.float32([[[-1, 2], [3, -4]]])
SIGNATURE = "(float[1, 2, 2] x) => (float[1, 2, 2] y)"


def function(body, head="F (a) => (b)", domain="d", overload="", opset=18):
    imports = f'["": {opset}, "d": 1]'
    return f'<domain: "{domain}", overload: "{overload}", opset_import: {imports}> {head} {{ {body} }} '


def calling(body, *functions, opset=18, stored=""):
    return model_of(SIGNATURE, body, opset, "".join(functions), stored, '"d": 1, "e": 1')


def in_samediff(model, folder):
    return sdgraph.run(sdgraph.translate(opened(model, folder), "samediff"), {"x": X})["y"]


def in_smaug(model, folder):
    return sdgraph.run(quietly(sdgraph.translate, opened(model, folder), "smaug"), {"x": X})["y"]


def at_opset_13(model, folder):
    return run_at_opset(model, 13, folder, x=X)["y"]


NEGATE, ABSOLUTE = "b = Neg(a)", "b = Abs(a)"
LEAKY = function("b = LeakyRelu <alpha: float = @k> (a)", "F <k: float = 0.5> (a) => (b)")
FILLED = function(
    "s = Shape(a) c = ConstantOfShape <value: tensor = @t> (s) b = Add(a, c)",
    "F <t: tensor = float[1] {7}> (a) => (b)",
)
CALLS = {
    "the second overload": (
        calling("y = d.F:two(x)", function(NEGATE), function(ABSOLUTE, overload="two")),
        abs(X),
    ),
    "the one without an overload": (
        calling("y = d.F(x)", function(NEGATE, overload="one"), function(ABSOLUTE)),
        abs(X),
    ),
    "an overload that calls another": (
        calling(
            "y = d.F:one(x)",
            function("c = d.F:two(a) b = Neg(c)", overload="one"),
            function(ABSOLUTE, overload="two"),
        ),
        -abs(X),
    ),
    "the second domain": (
        calling("y = e.F(x)", function(NEGATE), function(ABSOLUTE, domain="e")),
        abs(X),
    ),
    "ONNX's op before a function": (
        calling("y = Abs(x)", function(NEGATE, "Abs (a) => (b)", domain="")),
        abs(X),
    ),
    "a function with an op's name": (
        calling("y = d.Abs(x)", function(NEGATE, "Abs (a) => (b)")),
        -X,
    ),
    "a default": (calling("y = d.F(x)", LEAKY), np.maximum(X, X / 2)),
    "an attribute before its default": (
        calling("y = d.F <k = 0.25> (x)", LEAKY),
        np.maximum(X, X / 4),
    ),
    "a default that a caller passes no value for": (
        calling("y = d.G(x)", LEAKY, function("b = d.F <k: float = @j> (a)", "G <j> (a) => (b)")),
        np.maximum(X, X / 2),
    ),
    "a default tensor": (calling("y = d.F(x)", FILLED), X + 7),
    "an input that is left out": (
        calling(
            'y = d.F(x, "", one)',
            function("b = Clip(a, low, high)", "F (a, low, high) => (b)"),
            stored="float one = {1}",
        ),
        np.minimum(X, 1),
    ),
}


@pytest.mark.parametrize("result_of", [in_samediff, in_smaug, at_opset_13])
@pytest.mark.parametrize("name", CALLS)
def test_the_function_that_is_called(tmp_path, name, result_of):
    model, expected = CALLS[name]
    np.testing.assert_allclose(result_of(model, tmp_path), expected, 1e-6)


WRONG_CALLS = {
    "an absent overload": calling("y = d.F:two(x)", function(NEGATE)),
    "an absent domain": calling("y = e.F(x)", function(NEGATE)),
    "a function among ONNX's ops": calling("y = F(x)", function(NEGATE, domain="")),
}


@pytest.mark.parametrize("name", WRONG_CALLS)
def test_no_other_function_stands_in(tmp_path, name):
    with pytest.raises(sdgraph.UnsupportedError) as caught:
        in_samediff(WRONG_CALLS[name], tmp_path)
    assert any(text in caught.value.details[0] for text in ("no function of", "ONNX has no F"))


CHANNELS = "float[2] c = {1, 2}"
REFUSED = {
    "differently": calling("y = d.F(x)", function("b = Softmax(a)", opset=11)),
    "two.* functions": calling("y = d.F(x)", function(NEGATE), function(ABSOLUTE)),
    "both opset 11 and 18": model_of(SIGNATURE, "y = Softmax(x)", imports='"ai.onnx": 11'),
    "nesting of calls": calling("y = d.F(x)", function("b = d.F(a)")),
    "the installed onnx has": calling("y = Relu(x)", opset=999),
    "training.mode": calling(
        "y, m, v = BatchNormalization <training_mode = 1> (x, c, c, c, c)", stored=CHANNELS
    ),
}


def reasons_for(result_of, model, folder):
    with pytest.raises(sdgraph.Error) as caught:
        result_of(model, folder)
    return " ".join([str(caught.value), *caught.value.details])


@pytest.mark.parametrize("result_of", [in_samediff, at_opset_13])
@pytest.mark.parametrize("reason", REFUSED)
def test_what_is_ambiguous_is_refused(tmp_path, reason, result_of):
    assert re.search(reason, reasons_for(result_of, REFUSED[reason], tmp_path))


@pytest.mark.parametrize(
    "model",
    [
        calling("y, m, v, a, b = BatchNormalization(x, c, c, c, c)", opset=9, stored=CHANNELS),
        calling('y = Dropout(x, "", on)', stored="bool on = {1}"),
        calling('s = ReduceMax <keepdims = 0> (x) on = Cast <to = 9> (s) y = Dropout(x, "", on)'),
    ],
    ids=["by unread outputs", "by a constant", "at run time"],
)
def test_training_mode_is_refused(tmp_path, model):
    assert "training mode" in reasons_for(in_samediff, model, tmp_path)


def test_a_function_may_have_an_opset_of_its_own(tmp_path):
    body = function("b = Clip <max = 1.0> (a)", opset=10)
    np.testing.assert_array_equal(
        in_samediff(calling("y = d.F(x)", body), tmp_path), np.minimum(X, 1)
    )


def test_a_definition_is_taken_as_of_the_models_opset(tmp_path):
    """Mish's newest one is in ops that only the newest opset has."""
    found = in_samediff(calling("y = Mish(x)", opset=22), tmp_path)
    np.testing.assert_allclose(found, X * np.tanh(np.log1p(np.exp(X))), 1e-5)


def test_celu_keeps_a_scalar(tmp_path):
    graph = opened(model_of("(float x) => (float y)", "y = Celu <alpha = 2.0> (x)"), tmp_path)
    found = sdgraph.run(sdgraph.translate(graph, "samediff"), {"x": np.float32(-2)})["y"]
    assert_close(found, np.float32(2 * np.expm1(-1)), 1e-6)


def test_an_initializer_that_is_also_an_input_is_a_weight_until_it_is_cut(tmp_path):
    signature = "(float[1, 2, 2] x, float[2] c) => (float[1, 2, 2] y)"
    graph = opened(model_of(signature, "d = Neg(c) y = Add(x, d)", stored=CHANNELS), tmp_path)
    assert sdgraph.translate(graph, "samediff").inputs == ("x",)
    cut = sdgraph.translate(sdgraph.extract(graph, inputs=["x", "c"]), "samediff")
    found = sdgraph.run(cut, {"x": X, "c": np.float32([5, 6])})["y"]
    np.testing.assert_array_equal(found, X - [5, 6])
