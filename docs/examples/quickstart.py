"""Search, backtest, forecast and plot: on generated data, or on a CSV.

The CSV is comma-separated, with a header, times in the first column and the target in the last.
"""

import argparse

import pandas as pd
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from skts import DLinearRegressor, TimeSplit, Windowizer, backtest, datasets, forecast, plot_forecast, scorer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("csv", nargs="?", help="default: a year of generated hourly load")
parser.add_argument("--target", help="default: the last column")
parser.add_argument("--steps", type=int, default=24, help="the horizon (default: 24)")
parser.add_argument("--plot", default="forecast.png", help="where to save the picture")
args = parser.parse_args()

if args.csv:
    df = pd.read_csv(args.csv)
    if df.shape[1] < 2:
        parser.error(
            f"{args.csv} has one column, {df.columns[0]!r}. It needs a header first, and commas between fields."
        )
else:
    df = datasets.make_hourly()[["temperature", "price", "load"]].reset_index()
time, target = df.columns[0], args.target or df.columns[-1]

# Hold out the latest fifth, by time: the rows may be in any order.
train, test = (df.iloc[rows] for rows in next(TimeSplit(1, time_col=time, test_size=len(df) // 5).split(df)))

pipe = Pipeline([("win", Windowizer(time_col=time)), ("m", DLinearRegressor(pred_len=args.steps))])
grid = {"win__seq_len": [args.steps * times for times in (2, 4, 14)], "m__kernel_size": [13, 25]}
search = GridSearchCV(pipe, grid, cv=TimeSplit(2, time_col=time), scoring=scorer("mae"), error_score="raise")
search.fit(train, train[target])
print("Best:", search.best_params_)
print(backtest(search, df, start=-len(test)).metrics().round(3).to_string())

final = search.best_estimator_.fit(df, df[target])
ahead = forecast(final, df, quantiles=[0.1, 0.5, 0.9])
print(ahead.head().round(2))
plot_forecast(df, ahead).figure.savefig(args.plot)
print("Saved", args.plot)
