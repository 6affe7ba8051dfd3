"""ChronosRegressor, on Chronos-Bolt's smallest model and on a tiny Chronos-2 with random weights."""

import sys

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.pipeline import make_pipeline

import skts
from skts import ChronosRegressor, Windowizer, forecast
from skts.estimators import ensemble
from skts.forecasting import pretrained

from .registry import panel, waves
from .test_ensemble import BAND, PANEL, quick, shop

TINY = "amazon/chronos-bolt-tiny"


def bolt(**params):
    return ChronosRegressor(**{"pred_len": 7, "model": TINY, "precision": "float32"} | params)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    from chronos.chronos2 import Chronos2CoreConfig, Chronos2Model

    sizes = {"context_length": 64, "input_patch_size": 8, "input_patch_stride": 8, "output_patch_size": 8}
    config = Chronos2CoreConfig(d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2, initializer_factor=1.0)
    config.chronos_config = sizes | {"quantiles": pretrained.DECILES, "use_reg_token": True}
    config.chronos_pipeline_class = "Chronos2Pipeline"
    path = tmp_path_factory.mktemp("chronos")
    with torch.random.fork_rng():
        torch.manual_seed(0)
        Chronos2Model(config).save_pretrained(path)
    return path


@pytest.mark.filterwarnings("ignore::skts.ShortHistoryWarning")
def test_forecasts_equal_the_librarys():
    from chronos import BaseChronosPipeline

    frame = panel()
    frame.loc[[100, 115], "y"] = np.nan
    pipe = make_pipeline(Windowizer(256, **PANEL), bolt()).fit(frame)
    inputs = [torch.tensor(y.to_numpy()) for _, y in frame.groupby("id").y]
    theirs = BaseChronosPipeline.from_pretrained(TINY).predict_quantiles(inputs, 7, BAND)[0]
    np.testing.assert_allclose(forecast(pipe, frame, quantiles=BAND), theirs.reshape(-1, 3), rtol=1e-4)


def test_both_kinds_of_covariates_reach_the_model_as_in_the_library(folder):
    from chronos import BaseChronosPipeline

    frame = shop(47, 2).assign(visits=np.random.default_rng(0).random(94))
    past, ahead = frame[frame.time < "2022-02-12"], frame[frame.time >= "2022-02-12"]
    pipe = make_pipeline(Windowizer(40, known=["promo", "kind"], **PANEL), bolt(model=folder, clip=None))
    ours = forecast(pipe.fit(past, past.y), past, future=ahead[["id", "time", "promo"]], quantiles=BAND)
    one, covariates = past[past.id == 1], {"promo": ahead.promo.to_numpy()[7:]}
    inputs = {"target": one.y.to_numpy(), "future_covariates": covariates}
    inputs["past_covariates"] = {name: one[name].to_numpy() for name in ("visits", "promo")}
    theirs = BaseChronosPipeline.from_pretrained(folder).predict_quantiles([inputs], 7, pretrained.DECILES)[0][0][0]
    np.testing.assert_allclose(ours.loc[1], np.sort(theirs)[:, ::4], rtol=1e-4, atol=0.01)


def test_any_levels_rise_and_totals_have_a_band():
    frame = waves()
    pipe = make_pipeline(Windowizer(64), bolt()).fit(frame)
    levels = [0.001, 0.05, 0.1, 0.33, 0.9, 0.99]
    assert (np.diff(forecast(pipe, frame, quantiles=levels)["a"]) > 0).all()
    assert (np.diff(forecast(pipe, frame, quantiles=BAND, cumulative=True)["a"]) > 0).all()
    assert skts.backtest(pipe, frame, start=200).metrics()["mase"] < 1  # it trained on none of these rows


def test_bfloat16_keeps_a_high_level():
    frame = waves() + 1e6
    made = [
        forecast(make_pipeline(Windowizer(64), bolt(precision=precision)).fit(frame), frame)
        for precision in ("float32", "bf16")
    ]
    np.testing.assert_allclose(*made, rtol=0, atol=0.1)


def test_a_file_holds_the_revision_and_loading_opens_no_model(tmp_path, monkeypatch):
    frame = waves()
    pipe = make_pipeline(Windowizer(64), bolt()).fit(frame)
    skts.save(pipe, tmp_path / "model")
    with monkeypatch.context() as patch:
        pretrained.open_pipeline.cache_clear()
        patch.setitem(sys.modules, "chronos", None)
        copy = skts.load(tmp_path / "model")
        with pytest.raises(ImportError, match=r"\.\[pretrained\]"):
            forecast(copy, frame)
    assert len(copy[-1].revision_) == 40 and (tmp_path / "model").stat().st_size < 100_000
    pd.testing.assert_frame_equal(forecast(copy), forecast(pipe, frame))


def test_offline_the_error_says_what_to_pass(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(OSError, match="pass model= the folder"):
        make_pipeline(Windowizer(64), bolt(model="nobody/nothing")).fit(waves())


def test_the_ensemble_opens_a_model_only_when_asked(monkeypatch):
    monkeypatch.setattr(ensemble, "ChronosRegressor", bolt)
    pipe = make_pipeline(Windowizer(64), quick(pretrained=True)).fit(waves())
    assert pipe[-1].leaderboard_.error["Chronos"] > 0
    monkeypatch.setitem(sys.modules, "chronos", None)
    with pytest.raises(ImportError, match="pip install"):
        pipe.fit(waves())
    assert "Chronos" not in pipe.set_params(ensembleregressor__pretrained=False).fit(waves())[-1].weights_


@pytest.mark.filterwarnings("ignore::skts.ShortHistoryWarning")
def test_an_outage_keeps_the_last_level_and_a_wide_band():
    frame = waves()
    frame.iloc[-40:, 0] = np.nan
    band = forecast(make_pipeline(Windowizer(24), bolt()).fit(frame), frame, quantiles=BAND)["a"].to_numpy()
    np.testing.assert_allclose(band[:, 1], frame.a.iloc[-41])
    assert (np.ptp(band, 1) > 2 * frame.a.std()).all()
