"""A job that loads yesterday's model, learns from the new rows, saves it and writes tomorrow's forecast."""

from pathlib import Path

from sklearn.pipeline import make_pipeline

from skts import PatchTSTRegressor, Windowizer, datasets, forecast, load, save

MODEL = Path("nightly.skts")


def run(history):
    if MODEL.exists():
        pipe = load(MODEL)
        pipe[-1].set_params(warm_start=True, max_epochs=1, lr=3e-4)
        pipe.fit(history[-24 * 21 :])
    else:
        pipe = make_pipeline(Windowizer(96), PatchTSTRegressor(pred_len=24, max_epochs=3, random_state=0))
        pipe.fit(history)
    save(pipe, MODEL)  # atomic: a crash here leaves yesterday's file whole
    ahead = forecast(pipe, history)
    ahead.to_csv(f"forecast-{ahead.index[0]:%Y-%m-%d}.csv")
    print(f"{ahead.index[0]:%Y-%m-%d}: peak load {ahead.load.max():.0f}")


df = datasets.make_hourly(days=60)
for night in (58, 59, 60):
    run(df[: 24 * night])
