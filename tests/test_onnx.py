import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skts import Windowizer, forecast, onnx_inputs, to_onnx

from .registry import every_family, every_family_mostly_slow, panel, pipeline, small, waves
from .test_tasks import samples


def run(estimator, folder, *feeds, quantiles=None):
    to_onnx(estimator, folder / "model.onnx", quantiles=quantiles)
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    return [session.run(None, feed)[-1] for feed in feeds]


@every_family_mostly_slow
def test_forecasts_with_panels_gaps_and_covariates(family, tmp_path):
    frame = panel((120, 90, 150, 15, 60), (1, 10, 0.1, 3, 2))
    frame = frame.assign(y=frame.y.mask(frame.index % 13 == 0), other=frame.y**2, price=frame.index % 4)
    frame["kind"] = np.where(frame.index % 3, "a", "b")
    train = frame[(frame.time < "2022-06-01") & (frame.id < "s3")]
    options = {"e_layers": 2} if family == "Informer" else {}
    pipe = pipeline(family, win={"id_col": "id", "known": ["price", "kind"]}, clip=(0.5, None), lr=1e-2, **options)
    pipe.fit(train, 2 * train.y + 0.1)
    history, future = (
        frame[frame.time < "2022-06-25"],
        frame[frame.time >= "2022-06-25"].replace({"kind": {"b": "new"}}),
    )
    feed = onnx_inputs(pipe, history, future=future)
    whole, one = run(pipe, tmp_path, feed, {name: value[:1] for name, value in feed.items()})
    assert_allclose(whole.reshape(-1, 1), forecast(pipe, history, future=future), atol=1e-4, rtol=0)
    assert_allclose(one, whole[:1], atol=1e-4)


@pytest.mark.parametrize("family", ["DLinear", "TiDE"])
def test_quantiles_of_counts_and_of_logarithms(family, tmp_path):
    frame = panel(scales=(1, 10, 0.1))
    noise = np.random.default_rng(0).normal(size=len(frame))
    growth = np.exp(frame.groupby("id").cumcount() / 30 + noise / 20)
    frame["y"] = frame.y * (growth if family == "DLinear" else noise > 0.5)
    pipe = pipeline(family, win={"id_col": "id"}).fit(frame)
    assert family != "DLinear" or pipe["m"].uses_logarithms_
    (bands,) = run(pipe, tmp_path, onnx_inputs(pipe, frame), quantiles=[0.05, 0.5, 0.95])
    assert_allclose(bands.reshape(-1, 3), forecast(pipe, frame, quantiles=[0.05, 0.5, 0.95]), rtol=1e-3, atol=1e-3)


@every_family
def test_classifiers(family, tmp_path):
    model, X = small(family, "Classifier", lr=1e-2).fit(*samples(60)), samples(7, seed=1)[0]
    assert_allclose(run(model, tmp_path, onnx_inputs(model, X))[0], model.predict_proba(X), atol=1e-4)


def test_ready_made_windows_in_extreme_units(tmp_path):
    X = 1e9 + np.random.default_rng(0).normal(size=(60, 5))
    model = small("DLinear").fit(X[:50], X[:50, -1] - 1e9)
    assert_allclose(run(model, tmp_path, onnx_inputs(model, X[50:]))[0], model.predict(X[50:]), atol=1e-4)


def test_what_cannot_be_exported_is_named(tmp_path):
    for estimator, name in [
        (make_pipeline(StandardScaler(), pipeline()), "StandardScaler"),
        (make_pipeline(Windowizer(4), small("DLinear", "Detector")), "DLinearDetector"),
        (pipeline("TimeMixer", decomp_method="dft"), "dft"),
    ]:
        with pytest.raises(ValueError, match=name):
            to_onnx(estimator.fit(waves()), tmp_path / "model.onnx")
