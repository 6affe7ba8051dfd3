"""Every snippet and example of the manual runs."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import pytest

import skts

ROOT = Path(__file__).parents[1]
PAGES = [
    path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in path.read_text("utf-8")
]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


def generated_ett():
    return skts.datasets.make_hourly(days=36).rename(columns={"temperature": "OT"})


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_snippets(page, monkeypatch):
    """A page's snippets share their variables. A comment `# -> text` says what its line shows."""
    monkeypatch.setattr(skts.datasets, "fetch_ett", generated_ett)  # which would download
    names = {"__name__": "snippet"}
    for snippet in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S):
        checked = re.sub(r"(?m)^(\S.*?) +# -> (.*)$", lambda line: f"assert str({line[1]}) == {line[2]!r}", snippet)
        exec(compile(checked, str(page), "exec"), names)
    assert len(names) > 2


def test_the_reference_lists_every_public_name():
    listed = set(re.findall(r"\w+", (ROOT / "docs" / "api.md").read_text("utf-8")))
    assert set(skts.__all__) <= listed


@pytest.fixture
def example(monkeypatch):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        return runpy.run_path(str(ROOT / "docs" / "examples" / f"{name}.py"), run_name="__main__")

    return run


def test_quickstart(example):
    generated = example("quickstart")
    assert Path("forecast.png").exists() and generated["ahead"].shape == (24, 3)
    generated["df"][::-1].to_csv("newest_first.csv", index=False)
    assert (example("quickstart", "newest_first.csv")["ahead"] - generated["ahead"]).abs().max().max() < 1e-6


@pytest.mark.slow
def test_day_ahead_load(example):
    names = example("day_ahead_load")
    blind = skts.backtest(names["blind"], names["df"][["load"]], start=len(names["train"]))
    assert names["result"].metrics()["mae"] < 0.85 * blind.metrics()["mae"]


def test_retail_panel(example):
    names = example("retail_panel")
    ahead = names["ahead"]["sold", 0.5]
    truth = names["shop"].set_index(["store", "item", "day"]).reindex(ahead.index)
    uplift = (ahead / ahead.groupby(["store", "item"]).transform("mean")).groupby(truth.promotion)
    assert uplift.mean()[True] > 1.5 * uplift.mean()[False]
    assert "item11" not in ahead.index.get_level_values("item")
    assert ahead["E", "item00"].mean() == pytest.approx(truth.sold["E", "item00"].mean(), rel=0.3)
    assert (truth.sold.groupby(["store", "item"]).sum() <= names["order"]).mean() > 0.75


def test_nightly_job(example):
    df = example("nightly_job")["df"]
    pipe = skts.load("nightly.skts")
    assert len(list(Path().glob("forecast-*.csv"))) == 3 and len(pipe[-1].history_) == 4
    assert skts.forecast(pipe).equals(skts.forecast(pipe, df))


def test_large_panel():
    names = runpy.run_path(str(ROOT / "docs" / "examples" / "large_panel.py"))
    names["work"](names["write_sales"]("sales", items=20))
    ahead = pd.read_parquet("forecasts")
    weekend = ahead.groupby(ahead.day.dt.day_of_week >= 5)["sold_q0.5"].mean()
    assert len(ahead) == 80 * 14 and weekend[True] == pytest.approx(2 * weekend[False], rel=0.1)


def test_impute(example):
    names = example("impute")
    errors = [(guess - names["whole"]).load.abs().mean() for guess in (names["filled"], names["gappy"].interpolate())]
    assert errors[0] < errors[1]


def test_classify(example):
    names = example("classify")
    assert names["model"].score(names["X_test"], names["y_test"]) > 0.85


def test_detect(example):
    blame = example("detect")["blame"]
    assert blame["2025-01-15 03:00"] == "load" and len(blame["2025-01-24":"2025-01-26"]) > 65
