"""A grid search and a backtest with refits, on a Dask cluster.

    python docs/examples/dask_search.py [scheduler address]

Without an address it starts two workers on this machine.
"""

import sys

import joblib
from distributed import Client
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from skts import DLinearRegressor, TimeSplit, Windowizer, backtest, datasets, scorer

df = datasets.make_hourly(days=120)


def work(n_jobs):
    pipe = make_pipeline(Windowizer(), DLinearRegressor(pred_len=24, loss="mae", max_epochs=1, random_state=0))
    search = GridSearchCV(
        pipe, {"windowizer__seq_len": [48, 168]}, cv=TimeSplit(2), scoring=scorer("mase"), n_jobs=n_jobs
    )
    search.fit(df[:-240])
    result = backtest(search.best_estimator_, df, start=-240, refit=3, n_jobs=n_jobs)
    return [*search.cv_results_["mean_test_score"].tolist(), float(result.metrics()["mase"])]


if __name__ == "__main__":
    local = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with Client(*sys.argv[1:2], **({} if sys.argv[1:] else local)), joblib.parallel_config("dask"):
        print(work(n_jobs=-1))
