"""Search, backtest, forecast and plot: on generated data, or on a CSV.

The CSV has a header, times in the first column and the target in the last. Its separator is detected.
"""

import argparse
import csv
from pathlib import Path

import pandas as pd
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from skts import DLinearRegressor, TimeSplit, Windowizer, backtest, datasets, forecast, plot_forecast, scorer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("csv", nargs="?", help="default: a year of generated hourly load")
parser.add_argument("--target", help="default: the last column")
parser.add_argument("--steps", type=int, help="the horizon (default: 24, or a tenth of the rows if that is less)")
parser.add_argument("--decimal", choices=".,", help="the CSV's decimal mark; the other one then separates thousands")
parser.add_argument("--encoding", default="utf-8-sig", help="the CSV's encoding (default: UTF-8)")
parser.add_argument("--skip", type=int, default=0, help="lines above the CSV's header (default: 0)")
parser.add_argument("--plot", default="forecast.png", help="where to save the picture")
args = parser.parse_args()


def numbers(text):
    """A column of text as numbers."""
    if text.isna().all():
        parser.error(f"Column {text.name!r} is empty. Fill it or remove it.")
    grouped = text.dropna().str.fullmatch(r"-?(0|[1-9]\d{0,2}(\.\d{3})*)").all() and text.str.contains(r"\.").any()
    if grouped and args.decimal is None and b"," not in Path(args.csv).read_bytes():  # commas imply decimal points
        parser.error(f"The points in {text.name!r} may mark decimals or thousands. Pass --decimal=. or --decimal=,")
    plain = text
    if args.decimal:
        thousands = "[.\\s\xa0]" if args.decimal == "," else "[,\\s\xa0]"
        plain = text.str.replace(rf"(?<=\d){thousands}(?=\d{{3}}(?!\d))", "", regex=True)
        plain = plain.str.replace(args.decimal, ".")
    values = pd.to_numeric(plain, errors="coerce")
    if len(odd := text[values.isna() & text.notna()]):
        parser.error(
            f"Column {text.name!r} holds {odd.iloc[0]!r}, which is not a number. Only the first column may hold "
            "times or text. For decimal commas or separated thousands, pass --decimal=, or --decimal=."
        )
    return values


def read(path):
    """The CSV without its empty rows and margins. Anything unclear ends the program with the cause."""
    layout = "It needs a header, times and values. If lines come before the header, pass --skip."
    try:
        text = pd.read_csv(path, sep=None, engine="python", dtype=str, encoding=args.encoding, skiprows=args.skip)
    except UnicodeError as error:
        parser.error(f"{path} is not {args.encoding} ({error}). Pass --encoding, such as cp1252 or utf-16.")
    except (OSError, LookupError) as error:
        parser.error(str(error))
    except (ValueError, csv.Error) as error:
        parser.error(f"{path} is no table ({error}). {layout}")
    text = text.dropna(how="all").rename(columns=str.strip)
    text = text.loc[:, text.notna().any() | ~text.columns.str.startswith("Unnamed")]
    nameless = text.columns[1:].str.fullmatch(r"Unnamed: \d+|[-+\d.,]*").any()
    if text.shape[1] < 2 or not len(text) or nameless or text.index.dtype.kind != "i":
        parser.error(f"{path} has {len(text)} rows under the columns {text.columns.tolist()}. {layout}")
    times = text.iloc[:, 0]
    times = times.astype("int64") if times.str.isdigit().eq(True).all() and times.str.len().max() != 8 else times
    return pd.concat([times, text.iloc[:, 1:].apply(numbers)], axis=1)


df = read(args.csv) if args.csv else datasets.make_hourly()[["temperature", "price", "load"]].reset_index()
time, target, steps = df.columns[0], args.target or df.columns[-1], args.steps or min(24, 1 + len(df) // 10)
if target not in df.columns[1:]:
    parser.error(f"--target must be one of {df.columns[1:].tolist()}.")
try:
    window = Windowizer(time_col=time).fit(df).seq_len_
except ValueError as error:  # such as times that are unclear, repeated or irregular
    parser.error(str(error))

# Hold out the latest fifth, by time: the rows may be in any order.
train, test = (df.iloc[rows] for rows in next(TimeSplit(1, time_col=time, test_size=len(df) // 5).split(df)))

pipe = Pipeline([("win", Windowizer(time_col=time)), ("m", DLinearRegressor(pred_len=steps))])
grid = {"win__seq_len": ["auto", max(2, window // 2)], "m__kernel_size": [13, 25]}
search = GridSearchCV(pipe, grid, cv=TimeSplit(2, time_col=time), scoring=scorer("mae"), error_score="raise")
search.fit(train, train[target])
print("Best:", search.best_params_)
print(backtest(search, df, start=-len(test)).metrics().round(3).to_string())

final = search.best_estimator_.fit(df, df[target])
ahead = forecast(final, df, quantiles=[0.1, 0.5, 0.9])
print(ahead.head().round(2))
plot_forecast(df, ahead).figure.savefig(args.plot)
print("Saved", args.plot)
