"""`make sweep`: architectures of torchvision, timm and transformers, with random weights, against torch.

Each is exported as it is and after `run_decompositions()`, and run at the sample's size and, where dims
stay open, at another. Arguments choose the names that contain them. It exits 1 if any is wrong.
"""

import sys
import tempfile
import warnings
from collections import Counter
from copy import deepcopy
from functools import partial
from pathlib import Path

import timm
import torch
import torchvision
import transformers
from support.torch_programs import BOUND, Called, error_of, export, tokens
from torch.utils._pytree import tree_leaves

import sdgraph

TORCHVISION = """alexnet convnext_tiny densenet121 efficientnet_b0 googlenet inception_v3 mnasnet0_5
    mobilenet_v3_small regnet_y_400mf resnext50_32x4d shufflenet_v2_x0_5 squeezenet1_1 swin_t swin_v2_t
    vgg11_bn deeplabv3_mobilenet_v3_large lraspp_mobilenet_v3_large r2plus1d_18"""
TIMM = """beit_base_patch16_224 cait_xxs24_224 coatnet_nano_rw_224 convmixer_768_32 convnextv2_atto
    deit_tiny_distilled_patch16_224 dla34 edgenext_xx_small efficientformerv2_s0 eva02_tiny_patch14_224
    fastvit_t8 ghostnet_050 gmlp_ti16_224 halonet26t levit_128s maxvit_pico_rw_256 mobilevit_xxs
    nf_regnet_b0 poolformer_s12 pvt_v2_b0 repvgg_a0 resnest14d tf_efficientnetv2_b0 volo_d1_224
    xcit_nano_12_p16_224"""
TEXT = """albert bert bloom deberta-v2 distilbert electra falcon gemma2 gpt2 gpt_neox gptj llama mamba
    mistral mixtral modernbert mpnet opt phi qwen3 roberta xlnet"""
TEXT_TO_TEXT = "bart t5"
IMAGES = "clip_vision_model dinov2 segformer siglip_vision_model yolos"
SOUND = "hubert wav2vec2 wavlm"
_SMALL = {
    **dict.fromkeys(("hidden_size", "d_model", "embedding_size"), 32),
    **dict.fromkeys(("intermediate_size", "hidden_dim", "ffn_dim", "d_ff", "d_inner"), 48),
    **dict.fromkeys(("num_hidden_layers", "decoder_layers", "num_decoder_layers"), 2),
    **dict.fromkeys(("num_attention_heads", "decoder_attention_heads"), 4),
    **dict.fromkeys(("head_dim", "d_head", "rotary_dim"), 8),
    "num_key_value_heads": 2,
    "vocab_size": 99,
    "pad_token_id": 1,
    "word_embed_proj_dim": 32,
}


def _images(size, batch, rank=2):
    return [torch.randn(batch, 3, *[4] * (rank - 2), size, size)]


def from_torchvision(name):
    options = {"weights_backbone": None} if name.endswith("large") else {}
    options |= {"init_weights": True} if name.startswith(("googlenet", "inception")) else {}
    size = {"inception_v3": 299, "r2plus1d_18": 32}.get(name, 96)
    model = torchvision.models.get_model(name, **options)
    return model, partial(_images, size, rank=3 if name == "r2plus1d_18" else 2), [0]


def from_timm(name):
    model = timm.create_model(name, **{"depth": 2} if name.startswith(("beit", "cait")) else {})
    return model, partial(_images, model.pretrained_cfg["input_size"][-1]), [0]


def from_transformers(name):
    default = transformers.AutoConfig.for_model(name)
    derived = {key for key in _SMALL if isinstance(getattr(type(default), key, None), property)}
    sizes = {
        k: n
        for k, n in _SMALL.items()
        if k not in derived and type(getattr(default, k, "")) in (int, type(None))
    }
    sizes = (
        {} if name == "segformer" else sizes | ({"image_size": [64, 96]} if name == "yolos" else {})
    )
    sizes = {default.attribute_map.get(key, key): size for key, size in sizes.items()}
    model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(name, **sizes))
    if name in IMAGES.split():
        return Called(model, "pixel_values"), partial(_images, 224), [0]
    if name in SOUND.split():
        return (
            Called(model, "input_values"),
            lambda batch: [torch.randn(batch, 2000 * batch)],
            [0, 1],
        )
    names = ["input_ids", "attention_mask", *["decoder_input_ids"] * (name in TEXT_TO_TEXT.split())]
    options = {"use_mems": False} if name == "xlnet" else {"use_cache": False}

    def inputs(batch):
        return [*tokens(batch, 5 * batch), tokens(batch, 5 * batch)[0]][: len(names)]

    return Called(model, *names, **options), inputs, [0, 1]


MODELS = {
    **dict.fromkeys(TORCHVISION.split(), from_torchvision),
    **dict.fromkeys(TIMM.split(), from_timm),
    **dict.fromkeys(f"{TEXT} {TEXT_TO_TEXT} {IMAGES} {SOUND}".split(), from_transformers),
}


def with_lively_weights(module, inputs):
    """Zeros, ones and tiny layer scales would hide mistakes, and so would the statistics of no batch."""
    with torch.no_grad():
        for weight in module.parameters():
            if weight.numel() == 1 or not weight.std():
                weight += torch.randn_like(weight) * 0.1
        for part in module.eval().modules():
            if isinstance(part, torch.nn.modules.batchnorm._BatchNorm):
                part.train().momentum = 1.0
        module(*inputs)
    return module.eval()


def rounding_of(module, inputs):
    """How far torch's float32 is from its float64. A deep random network can magnify rounding."""
    with torch.no_grad():
        wide = deepcopy(module).double()(
            *(x.double() if x.is_floating_point() else x for x in inputs)
        )
        pairs = zip(tree_leaves(module(*inputs)), tree_leaves(wide), strict=True)
    return max(float((y - exact).abs().max() / exact.abs().max()) for y, exact in pairs)


def verdict_of(module, inputs, open_axes, decomposes, folder):
    sample, other = inputs(2), inputs(3)
    try:
        program = export(module, sample, folder / "m.pt2", open_axes, decomposes)
    except Exception as error:
        return "not exported", str(error).strip().splitlines()[0][:150]
    try:
        (translated, *_) = sdgraph.convert(program, folder / "m.onnx")
    except sdgraph.UnsupportedError as error:
        return "refused", "; ".join(" ".join(line.split()) for line in error.details) or str(error)
    graph = sdgraph.open(program)
    shapes = [graph.values[name].shape for name in graph.inputs]
    is_open = all(
        isinstance(dim, str) or dim == size
        for shape, x in zip(shapes, other, strict=True)
        for dim, size in zip(shape, x.shape, strict=True)
    )
    try:
        error = max(
            error_of(translated, module, each) for each in [inputs(2), other][: 1 + is_open]
        )
    except (AssertionError, sdgraph.Error) as failure:
        return "wrong", repr(failure)[:300]
    detail = f"{error:.1e}{', at two sizes' * is_open}"
    if not error <= BOUND and error <= 4 * (own := rounding_of(module, other)):
        return (
            "right" if own < 10 * BOUND else "unstable",
            f"{detail}; torch's own rounding is {own:.1e}",
        )
    return "right" if error <= BOUND else "wrong", detail


def main(patterns):
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    counts = Counter()
    for name, make in MODELS.items():
        if not patterns or any(pattern in name for pattern in patterns):
            torch.manual_seed(0)
            module, inputs, open_axes = make(name)
            module = with_lively_weights(module, inputs(8))
            for form in ("as exported", "decomposed"):
                with tempfile.TemporaryDirectory() as folder:
                    found = verdict_of(
                        module, inputs, open_axes, form == "decomposed", Path(folder)
                    )
                counts[form, found[0]] += 1
                print(f"{name}, {form}: {found[0]}, {found[1]}", flush=True)
    print(
        *(f"{form}: {count} {verdict}" for (form, verdict), count in sorted(counts.items())),
        sep="\n",
    )
    return int(any(verdict == "wrong" for _, verdict in counts))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
