"""Exporting torch's modules, and holding our translation against them."""

import warnings

import numpy as np
import timm
import torch
import transformers
from torch.utils._pytree import tree_leaves

import sdgraph

# Of the largest magnitude in an output.
BOUND = 1e-4


class Called(torch.nn.Module):
    """A module of transformers, which takes its tensors by position and gives its first results."""

    def __init__(self, model, *names, **options):
        super().__init__()
        self.model, self.names, self.options = model, names, options

    def forward(self, *tensors):
        results = self.model(**dict(zip(self.names, tensors, strict=True)), **self.options)
        return tuple(each for each in results.to_tuple()[:2] if isinstance(each, torch.Tensor))


def _open_shapes(inputs, open_axes):
    shapes = torch.export.ShapesCollection()
    for x in inputs:
        shapes[x] = {axis: torch.export.Dim.AUTO for axis in open_axes if axis < x.dim()}
    return shapes


def export_onnx(module, inputs, path, open_axes=()):
    """Save torch's own ONNX export of a module, in one file."""
    shapes = _open_shapes(inputs, open_axes).dynamic_shapes(module, tuple(inputs))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(module, tuple(inputs), dynamic_shapes=shapes, verbose=False).save(path)
    return path


def export(module, inputs, path, open_axes=(), decomposes=False):
    """Save a module's program. `open_axes` are open in every input, if the module allows that."""
    shapes = _open_shapes(inputs, open_axes)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.export.export(module, tuple(inputs), dynamic_shapes=shapes)
        torch.export.save(program.run_decompositions() if decomposes else program, path)
    return path


def error_of(model, module, inputs):
    """The largest error of a translation, as a share of the largest magnitude in its output."""
    graph = sdgraph.open(model)
    found = sdgraph.run(graph, {n: x.numpy() for n, x in zip(graph.inputs, inputs, strict=False)})
    with torch.no_grad():
        expected = [y.numpy() for y in tree_leaves(module(*inputs))]
    errors = []
    for ours, theirs in zip(found.values(), expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert np.isfinite(theirs).all() and theirs.any(), "the module's own result is of no use"
        errors.append(abs(ours.astype(float) - theirs).max() / abs(theirs.astype(float)).max())
    return np.max(errors)


def tokens(batch, length, vocabulary=90):
    """Ids, and a mask that pads the last row."""
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[-1, -3:] = 0
    return torch.randint(3, vocabulary, (batch, length)), mask


def _text(name, kind=transformers.AutoModel):
    model = Called(kind.from_pretrained(name), "input_ids", "attention_mask", use_cache=False)
    return model, lambda n: tokens(n, 7 * n, 20_000), [0, 1]


def _pictures(n):
    return [torch.randn(n, 3, 224, 224)]


# Each gives a module, a function from a batch size to inputs, and the axes to leave open.
PUBLISHED = {
    "resnet18": lambda: (timm.create_model("resnet18.a1_in1k", pretrained=True), _pictures, [0]),
    "vit": lambda: (
        Called(
            transformers.AutoModelForImageClassification.from_pretrained(
                "google/vit-base-patch16-224"
            ),
            "pixel_values",
        ),
        _pictures,
        [0],
    ),
    "minilm": lambda: _text("sentence-transformers/all-MiniLM-L6-v2"),
    "distilgpt2": lambda: _text("distilbert/distilgpt2", transformers.AutoModelForCausalLM),
    "whisper": lambda: (
        Called(
            transformers.AutoModel.from_pretrained("openai/whisper-tiny").encoder, "input_features"
        ),
        lambda n: [torch.randn(n, 80, 3000).clamp(-1, 1)],
        [0],
    ),
}
