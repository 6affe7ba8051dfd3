"""Nothing that a model reads over its horizon shows whether a row existed."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skts import Windowizer, backtest, forecast, load, save

from .registry import pipeline

DAYS = pd.date_range("2024-01-01", periods=120)
RECOVERABLE = ["weekday", "weekend", "month", "payday", "holiday", "weather", "brand"]


def shop(seed=0, items=12):
    """Every item on every day, with sales that are pure noise."""
    random = np.random.default_rng(seed)
    frame = pd.MultiIndex.from_product([range(items), DAYS], names=["id", "t"]).to_frame(index=False)
    return frame.assign(
        sold=5.0 * (random.random(len(frame)) < 0.6),
        weekday=frame.t.dt.day_name(),
        weekend=frame.t.dt.day_of_week > 4,
        month=frame.t.dt.month,
        payday=frame.t.dt.day == 15,
        holiday=np.tile(np.where(random.random(120) < 0.1, "feast", None), items),
        weather=np.tile(random.normal(size=120), items),
        brand=np.where(frame.id % 2, "own", "other"),
        promo=random.random(len(frame)) < 0.2,
    )


def rows_with_a_sale(frame):
    return frame[(frame.sold > 0) | (frame.t == DAYS[0]) | (frame.t == DAYS[-1]) | (frame.id == 0)]


@given(st.integers(0, 999), st.sampled_from([None, 0]))
def test_known_columns_are_the_same_whichever_rows_exist(seed, fill_absent):
    full = shop(seed).drop(columns="promo")
    sales = rows_with_a_sale(full)
    win = Windowizer(7, id_col="id", known=RECOVERABLE, fill_absent=fill_absent).fit(sales[sales.t < DAYS[80]])
    assert_array_equal(win.read(sales)[1].panel.known, win.read(full)[1].panel.known)


def test_one_series_alone_recovers_the_calendar_and_what_training_showed(tmp_path):
    full = shop().drop(columns="promo")
    sales = rows_with_a_sale(full)
    save(Windowizer(7, id_col="id", known=RECOVERABLE, fill_absent=0).fit(sales), tmp_path / "win")
    win = load(tmp_path / "win")
    assert_array_equal(win.transform(sales[sales.id == 3]).panel.known, win.transform(full[full.id == 3]).panel.known)
    one = sales.loc[sales.id == 3, ["t", "sold", "weekday", "month", "payday"]]
    known = (
        Windowizer(7, known=["weekday", "month"], fill_absent=0).fit_transform(one.drop(columns="payday")).panel.known
    )
    assert_array_equal(known[:, 0], DAYS.month)
    assert_array_equal(known[:, 1], pd.factorize(DAYS.day_name(), sort=True)[0])


@pytest.mark.parametrize("lost", ["promo", "weather"])
def test_a_column_that_cannot_be_recovered_is_left_out(lost):
    full = shop()[["id", "t", "sold", "weekday", lost]]
    sales = rows_with_a_sale(full)
    sales = sales if lost == "promo" else sales[sales.t != DAYS[50]]  # no item shows the weather of that day
    win = Windowizer(7, id_col="id", known=["weekday", lost], fill_absent=0)
    with pytest.warns(UserWarning, match=rf"\['{lost}'\] are left out.*add the absent rows"):
        win.fit(sales)
    assert win.schema_.known_columns == ["weekday"]
    assert_array_equal(win.transform(sales).panel.known, win.transform(full).panel.known)
    assert lost in win.fit(full).schema_.known_columns  # the remedy works
    with pytest.raises(ValueError, match=f"'{lost}' has no value at .* Add the absent rows"):
        win.transform(sales.assign(t=sales.t + pd.Timedelta("700D")))
    assert len(win.read(sales, as_history=True)[1]) == len(sales)


def test_without_fill_absent_no_mask_marks_an_absent_row():
    sales = rows_with_a_sale(shop())[["id", "t", "sold", "promo"]]
    assert not np.isnan(Windowizer(7, id_col="id", known="promo").fit_transform(sales).panel.known).any()


def test_an_item_that_was_quiet_for_long_has_zeros_before_its_next_sale():
    sales = shop(items=2)[["id", "t", "sold"]].assign(sold=1.0).query("id == 0 or t < '2024-02-01' or t > '2024-04-01'")
    win = Windowizer(5, id_col="id", fill_absent=0).fit(sales[sales.t < DAYS[60]])
    later = sales[sales.t >= DAYS[60]]
    assert_array_equal(win.transform(later)[int((later.id == 1).argmax())], 0)


@pytest.fixture(scope="module")
def fitted():
    full = shop()
    sales = rows_with_a_sale(full)
    pipe = pipeline(seq_len=14, pred_len=7, win={"id_col": "id", "known": [*RECOVERABLE, "promo"], "fill_absent": 0})
    with pytest.warns(UserWarning, match="left out"):
        return pipe.set_params(m__max_epochs=3, m__epoch_size=512).fit(sales[sales.t < DAYS[90]]), full, sales


def test_noise_cannot_be_forecast(fitted):
    pipe, full, sales = fitted
    assert backtest(pipe, sales, start=DAYS[90]).metrics()["mse"] > 0.9 * full.sold.var()
    ahead = forecast(pipe, sales[sales.t < DAYS[90]], future=full.drop(columns=["sold", "promo"]).fillna("none"))
    assert ahead.sold.mean() == pytest.approx(full.sold.mean(), rel=0.25)


@pytest.mark.parametrize("seed", range(3))
def test_rows_in_the_horizon_change_no_forecast_or_quantile(fitted, seed):
    pipe, full, sales = fitted
    other = pd.concat(
        [
            sales[sales.t < DAYS[113]],
            rows_with_a_sale(full.assign(sold=shop(seed + 1).sold))[lambda d: d.t >= DAYS[113]],
        ]
    )
    first, second = (backtest(pipe, X, start=DAYS[113], quantiles=[0.1, 0.9]).to_frame() for X in (sales, other))
    forecasts = first.select_dtypes(float).columns.drop("actual")
    assert len(forecasts) == 3 and not first.actual.equals(second.actual)
    assert_allclose(first[forecasts], second[forecasts], rtol=1e-6)
