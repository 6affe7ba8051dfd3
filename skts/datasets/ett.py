"""The Electricity Transformer Temperature data (Zhou et al., 2021; CC BY-ND 4.0)."""

from os import PathLike

import pandas as pd
import pooch

BASE_URL = "https://raw.githubusercontent.com/zhouhaoyi/ETDataset/main/ETT-small/"
SHA256 = {
    "ETTh1": "f18de3ad269cef59bb07b5438d79bb3042d3be49bdeecf01c1cd6d29695ee066",
    "ETTh2": "a3dc2c597b9218c7ce1cd55eb77b283fd459a1d09d753063f944967dd6b9218b",
    "ETTm1": "6ce1759b1a18e3328421d5d75fadcb316c449fcd7cec32820c8dafda71986c9e",
}


def fetch_ett(
    name: str = "ETTh1", *, data_home: str | PathLike[str] | None = None, base_url: str = BASE_URL
) -> pd.DataFrame:
    """Download a data set of transformer loads and oil temperature once, check it and read it.

    Parameters
    ----------
    name : {"ETTh1", "ETTh2", "ETTm1"}, default="ETTh1"
        Two years of hourly or quarter-hourly data.
    data_home : path, default=None
        Where to keep the file; by default the user's cache folder.
    base_url : str, default=the authors' repository
        A mirror to download from.

    Returns
    -------
    DataFrame
        Seven columns, indexed by ``date``. ``OT`` is the oil temperature.
    """
    if name not in SHA256:
        raise ValueError(f"name={name!r} must be one of {list(SHA256)}.")
    url, folder = f"{base_url.rstrip('/')}/{name}.csv", data_home or pooch.os_cache("skts")
    path = pooch.retrieve(url, f"sha256:{SHA256[name]}", fname=f"{name}.csv", path=folder)
    return pd.read_csv(path, index_col="date", parse_dates=True)
