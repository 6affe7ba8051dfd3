"""A chain's next two weeks: promotions, stock-outs, a delisted item, new items, and the total to order."""

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline

from skts import DLinearRegressor, Windowizer, backtest, forecast, plot_forecast

# Made-up sales of twelve items in five stores. The last 14 days are what the forecast should find.
random = np.random.default_rng(0)
stores, items, days = list("ABCDE"), [f"item{i:02}" for i in range(12)], pd.date_range("2025-01-01", periods=214)
shop = pd.MultiIndex.from_product([stores, items, days], names=["store", "item", "day"]).to_frame(index=False)
shop["promotion"] = random.random(len(shop)) < 0.08
level = np.outer(random.uniform(0.5, 2, len(stores)), random.lognormal(3, 0.8, len(items))).repeat(len(days))
shop["in_stock"] = 1.0 * (random.random(len(shop)) > 0.03)
shop["sold"] = shop.in_stock * random.poisson(level * (1 + 0.5 * (shop.day.dt.day_of_week >= 5)) * (1 + shop.promotion))
today = days[200]
shop = shop[(shop.item != "item11") | (shop.day < days[150])]  # delisted
shop = shop[(shop.item != "item00") | (shop.store != "E") | (shop.day >= today)]  # new to store E
sales, plan = shop[shop.day < today], shop.loc[shop.day >= today, ["store", "item", "day", "promotion"]]

# Days out of stock have weight 0, so that they neither teach the model nor count against it.
pipe = make_pipeline(
    Windowizer(28, id_col=["store", "item"], time_col="day", known=["promotion"], weight_col="in_stock"),
    DLinearRegressor(pred_len=14, max_epochs=5, random_state=0),
).fit(sales[sales.day < days[158]])

result = backtest(pipe, sales, start=days[158], quantiles=[0.1, 0.3, 0.5, 0.7, 0.9])
print(result.metrics(season=7)[["wape", "bias", "mase", "sql", "coverage"]].round(2))
result.plot().figure.savefig("retail_worst.png")
result.plot_calibration().figure.savefig("retail_calibration.png")

# The plan says what to forecast. It lacks the delisted item, and has the new one.
ahead = forecast(pipe, sales, future=plan, quantiles=[0.1, 0.5, 0.9])
plot_forecast(sales, ahead, shop, target="sold", id=("A", "item00")).figure.savefig("retail_forecast.png")
print(ahead.loc["E", "item00"].round())

# Stock that covers the two weeks nine times in ten.
totals = forecast(pipe, sales, future=plan, quantiles=[0.9], cumulative=True)
order = totals["sold", 0.9].groupby(["store", "item"]).last()
print(order.round().head())
