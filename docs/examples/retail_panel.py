"""Two weeks of sales for many items with promotions, from an extract that omits days without sales."""

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline

from skts import DLinearRegressor, Windowizer, backtest, forecast, plot_forecast

random = np.random.default_rng(0)
days = pd.date_range("2025-01-01", periods=214)
plan = pd.MultiIndex.from_product([[f"item{i:02}" for i in range(40)], days], names=["item", "day"]).to_frame(False)
plan["promotion"] = random.random(len(plan)) < 0.1
demand = (
    random.lognormal(3, 1, 40).repeat(len(days)) * (1 + 0.5 * (plan.day.dt.day_of_week >= 5)) * (1 + plan.promotion)
)
everything = plan.assign(sold=random.poisson(demand))
sales = everything[(everything.day < days[200]) & (everything.sold > 0)]

pipe = make_pipeline(
    Windowizer(28, id_col="item", time_col="day", known=["promotion"], fill_absent=0),
    DLinearRegressor(pred_len=14, clip=(0, None), max_epochs=5, random_state=0),
).fit(sales[sales.day < days[172]])
print(backtest(pipe, sales, start=days[172]).metrics(by="id").head().round(2))

ahead = forecast(pipe, sales, future=plan[plan.day >= days[200]], quantiles=[0.1, 0.5, 0.9])
print(ahead.loc["item00"].round(1))
plot_forecast(sales, ahead, everything, id="item00").figure.savefig("item00.png")
