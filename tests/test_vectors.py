"""The networks that users run give the reference implementation's outputs."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

from skts.nn import Layout
from skts.nn.dlinear import DLinear
from skts.nn.heads import Classifier
from skts.nn.informer import Informer, ProbSparse
from skts.nn.patchtst import PatchTST
from skts.nn.timemixer import TimeMixer
from skts.nn.timesnet import TimesNet


class Vector:
    def __init__(self, name):
        with np.load(Path(__file__).parent / "vectors" / f"{name}.npz") as file:
            self.config = json.loads(str(file["config"]))
            self.arrays = {key: torch.from_numpy(file[key]) for key in file if key != "config"}

    def __getitem__(self, name):
        return self.arrays[f"weight/{name}"]

    def options(self, *names):
        return {name: self.config[name] for name in names} | {"dropout": 0.0}

    def layout(self, normalization):
        marks = 4 * ("marks" in self.arrays)
        return Layout(24, self.config.get("pred_len", 0), 3, marks, normalization)

    def layer(self, ours, theirs):
        return {f"{ours}.{part}": self[f"{theirs}.{part}"].squeeze(-1) for part in ("weight", "bias")} | (
            {f"{ours}.bias": self[f"{theirs}.bias"]}
        )

    def embedding(self, theirs):
        columns = [self[f"{theirs}.value_embedding.tokenConv.weight"].mT.flatten(1)]
        if "marks" in self.arrays:
            columns.append(self[f"{theirs}.temporal_embedding.embed.weight"])
        return torch.cat(columns, 1)

    def attention(self, ours, theirs, norm):
        state = self.layer(f"{ours}.query", f"{theirs}.query_projection")
        for part in ("weight", "bias"):
            pair = [self[f"{theirs}.{name}_projection.{part}"] for name in ("key", "value")]
            state[f"{ours}.key_value.{part}"] = torch.cat(pair)
        return state | self.layer(f"{ours}.out", f"{theirs}.out_projection") | self.layer(f"{ours}.norm", norm)

    def feed(self, ours, theirs, norm):
        state = self.layer(f"{ours}.expand", f"{theirs}.conv1") | self.layer(f"{ours}.contract", f"{theirs}.conv2")
        return state | self.layer(f"{ours}.norm", f"{theirs}.{norm}")

    def encoder_layer(self, ours, position, index):
        theirs = f"encoder.attn_layers.{index}"
        state = self.attention(f"{ours}.{position}", f"{theirs}.attention", f"{theirs}.norm1")
        return state | self.feed(f"{ours}.{position + 1}", theirs, "norm2")

    def check(self, net, state, device, alone=False):
        net.load_state_dict(net.state_dict() | state)
        net.to(device).train(alone)
        arrays = {key: value.to(device) for key, value in self.arrays.items()}
        inputs = {"x": arrays["x"]}
        if "marks" in arrays:
            inputs["marks"] = torch.cat([arrays[key] for key in ("marks", "future_marks") if key in arrays], 1)
        if "observed" in arrays:
            inputs["observed"] = arrays["observed"].bool()
            inputs["x"] = inputs["x"].masked_fill(~inputs["observed"], torch.nan)
        if "valid_steps" in arrays:
            inputs["valid"] = arrays["valid_steps"].bool()
            inputs["x"] = inputs["x"].masked_fill(~inputs["valid"][..., None], 1e6)
        batches = [slice(i, i + 1) for i in range(4)] if alone else [slice(None)]
        out = torch.cat([net(**{key: value[rows] for key, value in inputs.items()}) for rows in batches])
        torch.testing.assert_close(out, arrays["output"], atol=1e-5, rtol=0)


@pytest.mark.parametrize("individual", [False, True])
def test_dlinear(individual, bare_device):
    v = Vector("dlinear_forecast" + "_individual" * individual)

    def get(layer, part):
        if individual:
            return torch.stack([v[f"Linear_{layer}.{i}.{part}"] for i in range(3)])
        return v[f"Linear_{layer}.{part}"]

    state = {"seasonal": get("Seasonal", "weight"), "trend": get("Trend", "weight")}
    state["bias"] = get("Seasonal", "bias") + get("Trend", "bias")
    v.check(DLinear(v.layout(None), kernel_size=5, individual=individual), state, bare_device)


@pytest.mark.parametrize("training", [False, True])
def test_patchtst(training, bare_device):
    v = Vector("patchtst_forecast")
    options = v.options("patch_len", "stride", "d_model", "n_heads", "e_layers", "d_ff", "activation")
    options["dropout"] = 1e-12  # drops nothing, but takes the path of training
    state = {"embed.weight": v["patch_embedding.value_embedding.weight"]} | v.layer("norm", "encoder.norm")
    state |= v.encoder_layer("layers", 0, 0) | v.encoder_layer("layers", 2, 1) | v.layer("head", "head.linear")
    state["head.weight"] = state["head.weight"].view(8, 8, -1).mT.flatten(1)
    v.check(PatchTST(v.layout("standard"), head_dropout=0.0, **options), state, bare_device, alone=training)


@pytest.mark.parametrize("task", ["forecast", "impute", "reconstruct", "classify"])
def test_timesnet(task, bare_device):
    v = Vector(f"timesnet_{task}")
    build = partial(TimesNet, embed="timeF", **v.options("top_k", "num_kernels", "d_model", "d_ff", "e_layers"))
    state = {"embed.weight": v.embedding("enc_embedding")} | v.layer("norm", "layer_norm")
    for block in range(2):
        for ours, theirs in (("expand", 0), ("contract", 2)):
            kernels = [f"model.{block}.conv.{theirs}.kernels.{i}" for i in range(3)]
            state |= {f"blocks.{block}.{ours}.kernels.{i}": v[f"{k}.weight"] for i, k in enumerate(kernels)}
            state[f"blocks.{block}.{ours}.bias"] = sum(v[f"{k}.bias"] for k in kernels) / 3
    if task == "classify":
        net = Classifier(build, v.layout(None), classes=3, dropout=0.0)
        state = {f"backbone.{key}": value for key, value in state.items()} | v.layer("logits", "projection")
    else:
        net = build(v.layout("standard"))
        state |= v.layer("project", "projection")
        state |= v.layer("stretch", "predict_linear") if task == "forecast" else {}
    v.check(net, state, bare_device, alone=True)


@pytest.mark.parametrize("variant", ["", "_max", "_mixed_channels"])
def test_timemixer(variant, bare_device):
    v = Vector(f"timemixer_forecast{variant}")
    independent = bool(v.config["channel_independence"])
    options = v.options(*(key for key in v.config if key.startswith(("down_", "d_", "e_"))))
    net = TimeMixer(
        v.layout("standard"),
        channel_independence=independent,
        decomp_method="moving_avg",
        kernel_size=5,
        top_k=5,
        embed="timeF",
        **options,
    )
    state = {"embed": v.embedding("enc_embedding")} | v.layer("project", "projection_layer")
    for ours, theirs in (("gain", "weight"), ("shift", "bias")):
        state[ours] = torch.stack([v[f"normalize_layers.{i}.affine_{theirs}"] for i in range(3)])
    for i in range(3):
        state |= v.layer(f"heads.{i}", f"predict_layers.{i}")
        if not independent:
            state |= v.layer(f"trend_heads.{i}.0", f"out_res_layers.{i}")
            state |= v.layer(f"trend_heads.{i}.1", f"regression_layers.{i}")
    for block in range(2):
        ours, theirs = f"blocks.{block}", f"pdm_blocks.{block}"
        for j in (0, 2):
            state |= v.layer(
                f"{ours}.{'contract' if j else 'expand'}", f"{theirs}.{'out_' * independent}cross_layer.{j}"
            )
            for i in range(2):
                mixing = f"{theirs}.mixing_multi_scale"
                state |= v.layer(f"{ours}.down.{i}.{j}", f"{mixing}_season.down_sampling_layers.{i}.{j}")
                state |= v.layer(f"{ours}.up.{i}.{j}", f"{mixing}_trend.up_sampling_layers.{1 - i}.{j}")
    v.check(net, state, bare_device)


def test_informer(bare_device):
    v = Vector("informer_forecast")
    names = "label_len factor distil d_model n_heads e_layers d_layers d_ff activation"
    net = Informer(v.layout(None), embed="timeF", **v.options(*names.split()))
    state = {"embed.weight": v.embedding("enc_embedding"), "decoder_embed.weight": v.embedding("dec_embedding")}
    state |= v.encoder_layer("encoder", 0, 0) | v.encoder_layer("encoder", 3, 1)
    state |= v.layer("encoder.2.conv", "encoder.conv_layers.0.downConv")
    for part in ("weight", "bias", "running_mean", "running_var"):
        state[f"encoder.2.norm.{part}"] = v[f"encoder.conv_layers.0.norm.{part}"]
    layer = "decoder.layers.0"
    state |= v.attention("decoder.0.own", f"{layer}.self_attention", f"{layer}.norm1")
    state |= v.attention("decoder.0.cross", f"{layer}.cross_attention", f"{layer}.norm2")
    state |= v.feed("decoder.0.feed", layer, "norm3") | v.layer("encoder.5", "encoder.norm")
    state |= v.layer("decoder_norm", "decoder.norm") | v.layer("project", "decoder.projection")
    sparse = [name for name, module in net.named_modules() if isinstance(module, ProbSparse)]
    state |= {f"{name}.sample": v.arrays[f"key_sample_{i}"] for i, name in enumerate(sparse)}
    v.check(net, state, bare_device)
