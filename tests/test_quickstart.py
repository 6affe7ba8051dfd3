"""The quickstart on files as spreadsheets save them."""

import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

SCRIPT = str(Path(__file__).parents[1] / "docs" / "examples" / "quickstart.py")


@pytest.fixture
def quickstart(tmp_path, monkeypatch):
    def run(content, *options):
        Path("data.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        monkeypatch.setattr(sys, "argv", ["quickstart", "data.csv", *options])
        return runpy.run_path(SCRIPT)

    monkeypatch.chdir(tmp_path)
    yield run
    plt.close("all")


def test_a_german_export(quickstart):
    days, sales = pd.date_range("2024-01-01", periods=120), 1000.5 + 100 * (np.arange(120) % 7)
    rows = [f"{day:%d.%m.%Y};{value:_.2f};".replace(".50", ",50").replace("_", ".") for day, value in zip(days, sales)]
    text = "\r\n".join(["Bericht;;", "Tag;Erlös;", *rows[::-1], ";;"])
    ahead = quickstart(text.encode("cp1252"), "--decimal=,", "--encoding=cp1252", "--skip=1", "--steps=3")["ahead"]
    assert ahead.index[0] == pd.Timestamp("2024-04-30")
    assert ahead["Erlös", 0.5].tolist() == pytest.approx([1100.5, 1200.5, 1300.5], abs=25)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("t;v\n2024-01-01;1,5\n2024-01-02;2\n", "'1,5', which is not a number"),
        ("t\tv\n2024-01-01\t1.500\n2024-01-02\t900\n", "decimals or thousands"),
        ("t|v\n01/02/2024|1\n02/02/2024|2\n03/02/2024|3\n", "swapped"),
        ("t,v\n2024-01-01,1\nTotal,1\n", "'Total', which is not a date"),
        ("t,a,v\n2024-01-01,1,\n2024-01-02,1,\n", "'v' is empty"),
        ("2024-01-01,1\n2024-01-02,2\n", "needs a header"),
        ("Report,\nt,v\n2024-01-01,1\n", "--skip"),
        ("t,é\n".encode("cp1252"), "--encoding"),
    ],
)
def test_what_cannot_be_read_is_named(quickstart, capsys, content, cause):
    with pytest.raises(SystemExit):
        quickstart(content)
    assert cause in capsys.readouterr().err.split("error:")[1]
