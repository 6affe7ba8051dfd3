"""Research models in the calling convention of the Time-Series-Library, each with one habit of real ones."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from torch import nn

from skts import (
    AdapterClassifier,
    AdapterDetector,
    AdapterImputer,
    AdapterRegressor,
    Windowizer,
    forecast,
    load,
    save,
)
from skts.nn.configs import usual_defaults

from .registry import Research, ResearchTasks, pipeline, waves
from .test_tasks import samples


class Strict(Research):
    def forward(self, x_enc, x_mark_enc, x_dec, x_mark_dec):
        c = self.configs
        assert (c.seq_len, c.label_len, c.pred_len, c.horizon, c.enc_in, c.dec_in, c.c_out) == (24, 12, 6, 6, 2, 2, 2)
        assert (c.task_name, c.embed, c.d_model, c.d_ff, c.dropout) == ("long_term_forecast", "timeF", 512, 2048, 0)
        assert x_dec.shape[1] == 18 and torch.equal(x_dec[:, :12], x_enc[:, 12:]) and not x_dec[:, 12:].any()
        if c.expected is None:
            assert x_mark_enc is None and x_mark_dec is None
        else:
            assert (c.freq, x_mark_enc.shape[2]) == c.expected and torch.equal(x_mark_dec[:, :12], x_mark_enc[:, 12:])
            assert (x_mark_dec.diff(dim=1)[:, 11:] != 0).any(2).all()  # the horizon's marks move on too
        return super().forward(x_enc, x_mark_enc, x_dec, x_mark_dec)


@pytest.mark.parametrize(
    ("freq", "expected"),
    [
        ("s", ("s", 6)),
        ("min", ("t", 5)),
        ("h", ("h", 4)),
        ("B", ("d", 3)),
        ("W", ("w", 2)),
        ("QS", ("m", 1)),
        ("YS", None),
    ],
)
def test_adapter_follows_the_research_convention(freq, expected):
    frame = waves(300, freq, start="1700")
    config = {"dropout": 0, "expected": expected}
    model = AdapterRegressor(module=Strict, config=config, pred_len=6, lr=2e-2, max_epochs=10, random_state=0)
    pipe = pipeline().set_params(m=model).fit(frame[:-6])
    assert (forecast(pipe, frame[:-6]) - frame[-6:]).abs().to_numpy().mean() < 0.15


def test_adapter_names_what_is_wrong():
    for model, error, message in [
        (AdapterRegressor(module=lambda c: nn.Linear(c.width, 1)), AttributeError, "configs.width"),
        (AdapterRegressor(module=Research, config={"seq_len": 96}), ValueError, "seq_len=96.*24"),
        (AdapterRegressor(), ValueError, "'module' parameter"),
    ]:
        with pytest.raises(error, match=message):
            pipeline().set_params(m=model).fit(waves())


def forecaster(module, config=None, win=None, **params):
    settings = {"pred_len": 6, "max_epochs": 1, "random_state": 0} | params
    return make_pipeline(Windowizer(24, **win or {}), AdapterRegressor(module=module, config=config, **settings))


class Linear(nn.Module):
    def __init__(self, configs):
        super().__init__()
        self.configs, self.linear = configs, nn.Linear(configs.seq_len, configs.pred_len)

    def forward(self, x_enc, x_mark_enc, x_dec, x_mark_dec):
        return self.linear(x_enc.mT).mT


class InPlace(Linear):
    def forward(self, x_enc, *others):
        x_enc = x_enc - x_enc.mean(1, keepdim=True).detach()
        x_enc /= (x_enc.var(1, keepdim=True) + 1e-5).sqrt()
        return super().forward(x_enc, *others)


def test_a_model_that_normalises_in_place_learns_a_known_covariate():
    frame = waves(600)[["a"]].assign(price=np.random.default_rng(0).normal(size=600))
    frame["a"] += 2 * frame.price
    pipe = forecaster(InPlace, win={"known": "price"}, max_epochs=12, lr=1e-2).fit(frame[:-6])
    assert (forecast(pipe, frame[:-6], future=frame[-6:]).a - frame.a[-6:]).abs().mean() < 0.4


@pytest.mark.parametrize(("freq", "letter"), [("h", "h"), ("15min", "t"), ("D", "h")])
def test_other_embeddings_get_whole_number_marks(freq, letter):
    seen = []

    class Tables(Linear):
        def forward(self, x_enc, x_mark_enc, x_dec, x_mark_dec):
            seen.append((self.configs.freq, x_mark_enc[0], x_mark_dec[0]))
            return super().forward(x_enc, x_mark_enc, x_dec, x_mark_dec)

    frame = waves(200, freq, start="2021-12-30")
    ahead = forecast(forecaster(Tables, {"embed": "fixed"}).fit(frame), frame).index
    for marks, times in [(seen[-1][1], frame.index[-24:]), (seen[-1][2][-6:], ahead)]:
        expected = [times.month, times.day, times.day_of_week, times.hour] + [times.minute // 15] * (letter == "t")
        assert seen[-1][0] == letter and marks.tolist() == np.column_stack(expected).tolist()


class LastChannel(Linear):
    def forward(self, x_enc, *others):
        return super().forward(x_enc[..., -1:], *others)


@pytest.mark.parametrize("target", ["a", "b"])
def test_features_ms_puts_the_target_last(target):
    frame, seen = waves(400), []

    class Watching(LastChannel):
        def forward(self, x_enc, *others):
            seen.append(x_enc[0, :, -1])
            return super().forward(x_enc, *others)

    past = frame[:-6]
    pipe = forecaster(Watching, {"features": "MS"}, max_epochs=10, lr=1e-2).fit(past, past[target])
    assert (forecast(pipe, past)[target] - frame[target][-6:]).abs().mean() < 0.2
    assert np.corrcoef(seen[-1], past[target][-24:])[0, 1] > 0.99


class WholeWindow(Linear):
    def forward(self, x_enc, x_mark_enc, x_dec, x_mark_dec):
        extended = nn.functional.pad(x_enc, (0, 0, 0, self.configs.pred_len)) + x_mark_dec[..., :1]
        return super().forward(x_enc, None, None, None) + extended[:, -self.configs.pred_len :]


class Broken(Linear):
    def forward(self, *inputs):
        raise RuntimeError("its own fault")


class NoBranch(Linear):
    def forward(self, *inputs):
        return None


@pytest.mark.parametrize(
    ("module", "config", "error", "message"),
    [
        (LastChannel, None, ValueError, "2 channels.*'features': 'MS'"),
        (LastChannel, {"features": "MS"}, ValueError, "one column as y"),
        (WholeWindow, None, ValueError, "config={'label_len': 24}"),
        (Linear, {"label_len": 25}, ValueError, "label_len=25"),
        (Broken, None, RuntimeError, "its own fault"),
        (NoBranch, None, ValueError, "None for task_name='long_term_forecast'"),
    ],
)
def test_a_mismatch_is_named(module, config, error, message):
    with pytest.raises(error, match=message):
        forecaster(module, config).fit(waves())


def test_the_remedy_for_label_len_works():
    assert forecast(forecaster(WholeWindow, {"label_len": 24}).fit(waves()), waves()).shape == (6, 2)


class ReadsLate(Linear):
    def forward(self, *inputs):
        return self.configs.gain * super().forward(*inputs)


def test_only_a_setting_that_is_never_read_gets_a_warning():
    with pytest.warns(UserWarning, match="never read") as caught:
        forecaster(ReadsLate, {"gain": 1, "gian": 2, "label_len": 3}).fit(waves())
    assert [str(each.message) for each in caught] == [
        "The module never read config['gian'], so it has no effect. Did you mean 'gain'?"
    ]
    forecaster(lambda configs: vars(configs) and Linear(configs), {"any": 1}).fit(waves())


@pytest.mark.parametrize(
    ("lengths", "expected"), [((96, 96), (96, 16, 3)), ((336, 720), (48, 16, 3)), ((36, 6), (6, 12, 2))]
)
def test_defaults_divide_the_lengths(lengths, expected):
    defaults = usual_defaults(*lengths)
    assert (defaults["seg_len"], defaults["patch_len"], defaults["down_sampling_layers"]) == expected
    assert (defaults["features"], defaults["use_norm"], defaults["channel_independence"]) == ("M", 1, 1)


class Checked(ResearchTasks):
    """Asserts each task's convention, and makes a float32 tensor as real models do."""

    def forward(self, x, marks, x_dec, x_mark_dec, mask=None):
        assert self.configs.pred_len == 0 and x_dec is None and x_mark_dec is None and x.isfinite().all()
        if self.configs.task_name == "classification":
            assert marks.shape == x.shape[:2] and not x[marks == 0].any() and (marks.diff() <= 0).all()
        elif self.configs.task_name == "imputation":
            assert marks.shape == (*x.shape[:2], 4) and not x[mask == 0].any() and mask.sum(1).all()
        else:
            assert marks is None and mask is None
        return super().forward(x @ torch.eye(x.shape[2]), marks, x_dec, x_mark_dec, mask)


def test_classifier(tmp_path):
    model = AdapterClassifier(module=Checked, max_epochs=10, random_state=0).fit(*samples(120))
    X, y = samples(40, seed=1)
    assert model.score(X, y) > 0.9
    save(model, tmp_path / "model")
    for copy in (load(tmp_path / "model", trusted=[Checked]), pickle.loads(pickle.dumps(model))):
        assert_allclose(copy.predict_proba(X), model.predict_proba(X))
    assert len(model.set_params(warm_start=True, max_epochs=1).fit(X, y).history_) == 11


def test_imputer():
    whole = waves(600)[["a"]]
    gappy = whole.mask(pd.DataFrame({"a": np.arange(600) % 41 < 6}, whole.index))
    filled = AdapterImputer(module=Checked, seq_len=48, max_epochs=12, lr=1e-2, random_state=0).fit_transform(gappy)
    errors = [(each - whole).pow(2).mean().item() for each in (filled, gappy.interpolate(limit_direction="both"))]
    assert errors[0] < 0.5 * errors[1]


def test_detector():
    frame = waves(900)
    pipe = make_pipeline(Windowizer(24), AdapterDetector(module=Checked, max_epochs=5, random_state=0)).fit(frame[:700])
    frame.iloc[800, 0] += 3
    assert pipe.score_samples(frame[700:]).argmin() == 100
