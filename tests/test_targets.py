"""Recognising y among the channels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import PowerTransformer, QuantileTransformer

from skts import Windowizer
from skts.series.targets import Targets

random = np.random.default_rng(0)
DATA = pd.DataFrame(
    {"other": random.normal(size=400), "sold": random.lognormal(3, 0.6, 400)}, pd.date_range("2024", periods=400)
)
WINDOWS = Windowizer(7).fit(DATA).transform(DATA)


def fitted(transformer, shift=0.0):
    transformer.fit(DATA[["sold"]].to_numpy() + shift)
    return lambda x: transformer.transform(np.asarray(x)[:, None] + shift)[:, 0]


FORMULAS = {
    "log": np.log,
    "log1p": np.log1p,
    "shifted": lambda x: np.log10(x + 7.5),
    "root": np.sqrt,
    "cube root": np.cbrt,
    "reciprocal": lambda x: 1 / x,
    "minus log": lambda x: -np.log(x),
    "arcsinh": np.arcsinh,
    "box-cox": fitted(PowerTransformer("box-cox")),
    "yeo-johnson": fitted(PowerTransformer()),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_a_formula_holds_far_beyond_the_training_range(name):
    function, later = FORMULAS[name], np.array([0.5, 20, 5000])
    targets, _ = Targets.find(WINDOWS, function(DATA.sold.to_numpy()))
    assert targets.names == ["sold"] and targets.channels == [1]
    assert_allclose(targets.from_channel_units(later[:, None])[:, 0], function(later), rtol=1e-5)
    assert_allclose(targets.to_channel_units(function(later)[:, None])[:, 0], later, rtol=1e-4)


@pytest.mark.parametrize("function", [fitted(QuantileTransformer(n_quantiles=99)), lambda x: -np.tanh(x / 40)])
def test_any_other_monotone_function_is_a_table(function):
    y = function(DATA.sold.to_numpy())
    targets, _ = Targets.find(WINDOWS, y)
    linear, windows = targets.in_units_of_y(WINDOWS)
    assert linear.curves is None
    assert_allclose(linear.on_panel(windows, None)[:, 0], y, atol=1e-9)
    assert_array_equal(windows.panel.values[:, 0], DATA.other)


def test_what_only_resembles_a_channel_is_not_one():
    for y in [(2 * DATA.sold).rename("revenue"), np.log(DATA.sold).rename("other"), 1.0 * (DATA.sold > 20)]:
        assert Targets.find(WINDOWS, y)[0].channels is None
    assert Targets.find(WINDOWS, DATA.sold.rename("y"))[0].channels == [1]
    rising = DATA[["sold"]].cumsum()
    assert Targets.find(Windowizer(7).fit_transform(rising), DATA.other.abs().cumsum().to_numpy())[0].channels is None


def test_a_filled_zero_has_no_logarithm():
    rows = DATA.drop(DATA.index[50])
    windows = Windowizer(7, fill_absent=0).fit_transform(rows)
    with pytest.raises(ValueError, match="log1p"):
        Targets.find(windows, np.log(rows.sold))[0].in_units_of_y(windows)


def test_the_past_and_the_steps_ahead():
    targets, y = Targets.find(WINDOWS, np.log(DATA.sold))
    assert_allclose(targets.past(WINDOWS)[10, :, 0], y[3:10, 0])
    assert_allclose(targets.ahead(WINDOWS, 3, y)[-2, :, 0], [*y[-2:, 0], np.nan])
