import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

import skts

from .registry import panel, pipeline, small, waves

DATA = waves(400)


@pytest.fixture
def ax():
    yield plt.subplots()[1]
    plt.close("all")


def lines(ax):
    return {line.get_label(): np.asarray(line.get_ydata()) for line in ax.lines}


@pytest.mark.parametrize("convert", [lambda d: d, pl.from_pandas])
def test_forecast_of_one_series_of_a_panel(ax, convert):
    frame = panel()
    history = convert(frame[frame.time < "2022-06-25"])
    ahead = skts.forecast(pipeline(win={"id_col": "id"}).fit(history), history, quantiles=[0.1, 0.5, 0.9])
    assert skts.plot_forecast(history, ahead, convert(frame), id="s1", id_col="id", ax=ax) is ax
    assert_allclose(lines(ax)["actual"], frame.y[frame.id == "s1"][-6:])
    assert_allclose(lines(ax)["forecast"], lines(ax)["actual"], rtol=0.05)
    assert len(ax.collections) == 1


@pytest.mark.parametrize("X", [DATA, DATA.to_numpy(), DATA.to_period(), DATA.reset_index(drop=True)])
def test_point_forecast(ax, X):
    ahead = skts.forecast(pipeline().fit(X[:300]), X[:300])
    drawn = lines(skts.plot_forecast(X[:300], ahead, X[300:], ax=ax))
    assert_allclose(drawn["forecast"], np.asarray(ahead)[:, 0])
    assert_allclose(drawn["actual"], DATA.a[300:306])


def test_backtest(ax):
    result = skts.backtest(pipeline().fit(DATA[:304]), DATA, start=304, stride=2, quantiles=[0.1, 0.9])
    assert_allclose(result.plot(ax, by="step").lines[0].get_ydata(), result.metrics("step")["mae"])
    both = result.plot(target="b")
    assert len(both.figure.axes) == 2
    assert_allclose(lines(both)["actual"], DATA.b[304:])


def test_a_long_backtest_shows_its_latest_steps(ax):
    data = waves(2000)
    result = skts.backtest(pipeline().fit(data[:302]), data, start=302)
    assert_allclose(lines(result.plot(ax))["actual"], data.a[-336:])
    assert len(lines(result.plot(last=None))["actual"]) == 1698
    assert_allclose(result.plot(by="origin").lines[0].get_ydata(), result.metrics("origin")["mae"])


def test_a_panel_shows_its_worst_series_first_and_its_calibration(ax):
    frame = panel().assign(shop=1)
    frame.loc[(frame.id == "s2") & (frame.time > "2022-06-10"), "y"] *= 2
    pipe = pipeline(win={"id_col": ["shop", "id"]}).fit(frame[frame.time < "2022-06-01"])
    result = skts.backtest(pipe, frame, start="2022-06-01", gap=2, quantiles=[0.1, 0.5, 0.9])
    first = result.plot()
    assert len(first.figure.axes) == 3 and first.get_title("left") == "1, s2"
    assert result.plot(id=(1, "s0")).get_title("left") == "1, s0"
    rows = result.to_frame()
    below = [(rows.actual < rows[f"q{level}"]).mean() for level in (0.1, 0.5, 0.9)]
    assert_allclose(lines(result.plot_calibration(ax))["observed"], below)
    assert skts.plot_forecast(frame, skts.forecast(pipe, frame), id=(1, "s1")).get_title("left") == "1, s1"
    with pytest.raises(ValueError, match="no forecast of id='s0'"):
        result.plot(id="s0")


def test_model_plots(ax):
    pipe = pipeline(solver="adam", max_epochs=3).fit(DATA)
    assert lines(skts.plot_history(pipe, ax=ax))["validation"].tolist() == pipe["m"].history_[:, "valid_loss"]
    assert_allclose(skts.plot_weights(pipe, "trend").images[0].get_array(), pipe["m"].trend_coef_)
    parts = lines(skts.plot_decomposition(pipe, DATA, target="b"))
    assert_allclose(parts["trend"] + parts["seasonal"], DATA.b[-24:])
    with pytest.raises(ValueError, match="solved exactly"):
        skts.plot_history(pipeline().fit(DATA))


def test_task_plots(ax):
    gappy = DATA.assign(b=DATA.b.mask(DATA.index.hour == 3))
    filled = small("DLinear", "Imputer").fit_transform(gappy)
    assert_allclose(lines(skts.plot_imputation(gappy, filled, ax=ax))["imputed"][3::24], filled.b[3::24])
    pipe = make_pipeline(skts.Windowizer(8), small("DLinear", "Detector")).fit(DATA)
    assert len(lines(skts.plot_anomalies(pipe, DATA))["anomaly"]) == 4
