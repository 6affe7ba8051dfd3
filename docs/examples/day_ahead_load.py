"""Tomorrow's load from the weather forecast, with intervals."""

from sklearn.pipeline import make_pipeline

from skts import DLinearRegressor, Windowizer, backtest, datasets, forecast, plot_forecast

df = datasets.make_hourly(days=300)[["load", "temperature"]]
train, history, tomorrow = df[: -24 * 30], df[:-24], df[-24:]

# Temperature is known in advance. In production pass a weather forecast: actual weather flatters a backtest.
model = DLinearRegressor(pred_len=24, max_epochs=5, random_state=0)
pipe = make_pipeline(Windowizer(168, known=["temperature"]), model).fit(train)
blind = make_pipeline(Windowizer(168), DLinearRegressor(pred_len=24)).fit(train[["load"]])

result = backtest(pipe, df, start=len(train), stride="D", quantiles=[0.1, 0.9])
print(f"MAE without weather: {backtest(blind, df[['load']], start=len(train)).metrics()['mae']:.1f}")
print(f"MAE with weather: {result.metrics()['mae']:.1f}")
print(f"80% intervals covered {result.metrics()['coverage']:.0%}")
result.plot().figure.savefig("backtest.png")
result.metrics(by="origin")["mae"].to_csv("error_by_day.csv")

ahead = forecast(pipe, history, future=tomorrow[["temperature"]], quantiles=[0.025, 0.1, 0.5, 0.9, 0.975])
plot_forecast(history, ahead, tomorrow).figure.savefig("tomorrow.png")
