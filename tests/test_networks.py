"""Worked numbers, options that the vectors do not cover, and the faults of the reference."""

import inspect

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from torch.nn import functional as F
from torch.testing import assert_close

from skts.nn import Layout
from skts.nn.convolution import spectral_convolution
from skts.nn.decomposition import decompose, recombine, strongest_frequencies
from skts.nn.dlinear import DLinear
from skts.nn.dropout import Dropout
from skts.nn.informer import ProbSparse, decoder_input
from skts.nn.normalization import Bridge, InstanceNorm

from .registry import FAMILIES, every_family, pipeline, small, waves


def network(family, seq_len=24, pred_len=5, marks=2, **params):
    model = small(family, **params)
    names = list(inspect.signature(model._backbone).parameters)[1:]
    torch.manual_seed(0)
    layout = Layout(seq_len, pred_len, 3, marks, "standard")
    return model._backbone(layout, **{name: getattr(model, name) for name in names})


def batch(seq_len=24, pred_len=5, size=4):
    generator = torch.Generator().manual_seed(1)
    return torch.randn(size, seq_len, 3, generator=generator), torch.rand(
        size, seq_len + pred_len, 2, generator=generator
    )


def test_worked_numbers():
    _, loc, scale = InstanceNorm("standard")(torch.arange(1.0, 13).view(1, 12, 1))
    assert_allclose([loc.item(), scale.item()], [6.5, 3.452], atol=1e-3)
    assert_allclose(decompose(torch.arange(1.0, 7), 3)[1], [4 / 3, 2, 3, 4, 5, 17 / 3], rtol=1e-6)
    assert_allclose(decompose(torch.arange(1.0, 5), 2)[1], [1, 1.5, 2.5, 3.5])
    assert network("PatchTST", 12, patch_len=4, stride=2).patches == 6
    assert network("TimesNet", 8).encode(*batch(8)).shape[1] == 13
    assert network("TimeMixer", down_sampling_layers=2).coarsen(torch.zeros(1, 24, 3), None)[0].shape[1] == 12
    started = decoder_input(torch.arange(97.0, 105).view(1, 8, 1), None, 4, 5)[0]
    assert started.ravel().tolist() == [101, 102, 103, 104, 0, 0, 0, 0, 0]
    x = batch()[0]
    assert_close(DLinear(Layout(24, 2, 3), kernel_size=5, individual=False)(x), x.mean(1, True).expand(-1, 2, -1))


@given(st.integers(1, 12), st.integers(1, 30))
def test_dlinear_weights_and_gradients_match_decomposing_the_window(steps, width):
    x, weight = torch.randn(2, 4, steps, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    season, trend = decompose(x, width)
    assert_close(x @ recombine(weight.flip(1), weight, width).T, season @ weight.flip(1).T + trend @ weight.T)
    net = DLinear(Layout(steps, 2, 1), kernel_size=width, individual=False).double()
    seasonal, trend = decompose(x, width)
    losses = (net(x[..., None]).square().sum(), (seasonal @ net.seasonal.T + trend @ net.trend.T).square().sum())
    assert_close(*(torch.autograd.grad(loss, [net.seasonal, net.trend]) for loss in losses))


@given(st.integers(1, 9), st.integers(1, 14), st.integers(0, 5))
def test_spectral_convolution_is_convolution(height, width, reach):
    generator, padding = torch.Generator().manual_seed(0), (min(reach, height - 1), min(reach, width - 1))
    shapes = (2, 3, height, width), (4, 3, 2 * padding[0] + 1, 2 * padding[1] + 1), (4,)
    parts = [torch.randn(shape, generator=generator, requires_grad=True) for shape in shapes]
    outputs = spectral_convolution(*parts), F.conv2d(*parts, padding=padding)
    assert_close(*outputs, atol=1e-4, rtol=0)
    assert_close(*(torch.autograd.grad(out.sin().mean(), parts) for out in outputs), atol=1e-4, rtol=0)


def test_bridge():
    x = torch.tensor([np.nan, 2, np.nan, np.nan, 8, np.nan]).view(1, 6, 1)
    assert_allclose(Bridge(~x.isnan(), 1, x.dtype)(x.nan_to_num(99)).ravel(), [2, 2, 4, 6, 8, 8], rtol=1e-6)
    assert_allclose(Bridge(~x.isnan(), 0.5, x.dtype)(x.nan_to_num(99)).ravel()[[0, 1, 4, 5]], [1, 2, 8, 4], rtol=1e-6)
    assert not Bridge(x.isinf(), 1, x.dtype)(x.nan_to_num(99)).any()  # nothing is observed


def test_dropout_masks_are_fresh_and_unbiased():
    torch.manual_seed(0)
    first, second = (Dropout(0.3)(torch.ones(200_000)) for _ in range(2))
    assert_allclose([first.mean(), (first == 0).float().mean()], [1, 0.3], atol=0.005)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.01


VARIANTS = [(family, {}) for family in FAMILIES] + [
    ("DLinear", {"individual": True, "kernel_size": 4}),
    ("PatchTST", {"patch_len": 99, "stride": 99, "d_model": 7, "activation": "relu", "head_dropout": 0.1}),
    ("TimesNet", {"top_k": 99, "d_model": 7, "embed": None}),
    ("TimeMixer", {"down_sampling_method": "conv", "kernel_size": 6, "d_model": 7}),
    ("TimeMixer", {"decomp_method": "dft", "top_k": 99, "down_sampling_window": 3}),
    ("TimeMixer", {"channel_independence": False, "down_sampling_method": "conv", "decomp_method": "dft"}),
    ("TimeMixer", {"down_sampling_layers": 0}),
    ("Informer", {"e_layers": 3, "d_layers": 2, "d_model": 9, "n_heads": 3, "factor": 1}),
    ("Informer", {"e_layers": 2, "distil": False, "label_len": 0}),
]


@pytest.mark.parametrize(("family", "params"), VARIANTS)
@pytest.mark.parametrize("seq_len", [1, 23])
def test_a_window_is_the_same_alone_in_any_batch_and_again(family, params, seq_len, bare_device):
    net = network(family, seq_len, **params).to(bare_device)
    x, marks = (part.to(bare_device) for part in batch(seq_len))
    net(x, None, marks).sum().backward()
    assert all(weight.grad is None or weight.grad.isfinite().all() for weight in net.parameters())
    together = net.eval()(x, None, marks)
    assert together.shape == (4, 5, 3) and torch.equal(together, net(x, None, marks))
    assert_close(torch.cat([net(x[[i]], None, marks[[i]]) for i in range(4)]), together, atol=2e-5, rtol=0)


@pytest.mark.parametrize(("family", "params"), [variant for variant in VARIANTS if variant[0] != "TimesNet"])
def test_no_fixed_device_and_no_reading_back(family, params):
    """Meta tensors have no values to read, and cannot be mixed with tensors made on the CPU."""
    x, marks = (part.to("meta") for part in batch())
    assert network(family, **params).to("meta")(x, x > 0, marks).is_meta


def test_timesnet_trains_on_held_periods_and_keeps_learning_its_spectrum():
    net, marks = network("TimesNet", pred_len=0, top_k=1), batch(pred_len=0)[1]
    six, eight = (torch.sin(2 * torch.pi * torch.arange(24.0) / p).view(1, 24, 1).expand(4, 24, 3) for p in (6, 8))
    net(six, None, marks)
    shapes = net.hold_shapes()
    for _ in range(20):
        net(eight, None, marks)
    assert net.periods() == [[6]]
    assert net.hold_shapes() != shapes and net.periods() == [[8]]
    assert net.to("meta")(six.to("meta"), None, marks.to("meta")).is_meta  # a held step reads nothing back


def test_timesnet_predicts_with_the_periods_of_training():
    net = network("TimesNet", pred_len=0, top_k=1)
    wave = torch.sin(2 * torch.pi * torch.arange(24.0) / 6).view(1, 24, 1).expand(4, 24, 3)
    net(wave, None, batch(pred_len=0)[1])
    x, marks = batch(pred_len=0)
    net.eval()(x, None, marks)
    assert net.periods() == [[6]]
    assert net.to("meta")(x.to("meta"), None, marks.to("meta")).is_meta  # nothing more is read back
    assert pipeline("TimesNet").fit(waves())["m"].periods_.shape == (1, 2)


def test_informer_saves_its_key_samples():
    first, second = network("Informer", factor=1).eval(), network("Informer", factor=1).eval()
    second.encoder[0].sample.zero_()
    x, marks = batch()
    assert not torch.equal(first(x, None, marks), second(x, None, marks))
    second.load_state_dict(first.state_dict())
    assert torch.equal(first(x, None, marks), second(x, None, marks))


@pytest.mark.parametrize("causal", [False, True])
def test_informer_heads_are_merged_in_order(causal):
    sparse, x = ProbSparse(8, 4, 0.0, 99, 10, 10, causal).eval(), torch.randn(2, 10, 8)
    q, k, v = (part.view(2, 10, 4, 2).transpose(1, 2) for part in (sparse.query(x), *sparse.key_value(x).chunk(2, 2)))
    full = F.scaled_dot_product_attention(q, k, v, is_causal=causal).transpose(1, 2).flatten(2)
    assert_close(sparse(x), sparse.norm(x + sparse.out(full)))


def test_timemixer_gives_each_window_its_own_marks():
    net, (x, marks) = network("TimeMixer").eval(), batch()
    moved = (net(x, None, marks) - net(x, None, torch.cat([1 - marks[:1], marks[1:]]))).abs().amax(1)
    assert (moved[0] > 1e-4).all() and not moved[1:].any()


def test_timemixer_trains_its_convolution():
    net, (x, marks) = network("TimeMixer", down_sampling_method="conv"), batch()
    net(x, None, marks).square().sum().backward()
    assert net.pool.weight.grad.any() and "pool.weight" in net.state_dict()


def test_timemixer_drops_the_oldest_steps_and_keeps_each_groups_first_mark():
    steps = torch.arange(7.0).view(1, 7, 1)
    pooled, marks = network("TimeMixer").coarsen(steps, steps)
    assert pooled.ravel().tolist() == [1.5, 3.5, 5.5] and marks.ravel().tolist() == [1, 3, 5]


def test_dft_ranks_each_sequence_alone():
    slow, fast = (torch.sin(2 * torch.pi * torch.arange(24.0) / period) for period in (12, 4))
    kept = strongest_frequencies(torch.stack([100 * slow + fast + 7, 0.1 * slow + fast]), 1)
    assert_close(kept, torch.stack([100 * slow, fast]), atol=1e-3, rtol=0)


@every_family
def test_windows_over_5000_steps(family):
    net = (
        network(family, 5001, 0 if family == "TimesNet" else 5, d_model=2)
        if family != "DLinear"
        else network(family, 5001)
    )
    x, marks = batch(5001, size=1)
    with torch.no_grad():
        assert net.eval()(x, None, marks).isfinite().all()


@every_family
def test_a_channel_with_nothing_observed_is_finite(family):
    (x, marks), observed = batch(pred_len=0), torch.ones(4, 24, 3, dtype=torch.bool)
    observed[..., 1] = False
    assert network(family, pred_len=0)(x.masked_fill(~observed, torch.nan), observed, marks).isfinite().all()
