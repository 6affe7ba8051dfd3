"""Find a spike, a stuck sensor and a sensor that reads too high, and see which channel is to blame."""

from sklearn.pipeline import make_pipeline

from skts import DLinearDetector, Windowizer, channel_scores, datasets, plot_anomalies

df = datasets.make_hourly(days=400)
normal, live = df[:"2025-01-10"], df["2025-01-11":].copy()
live.loc["2025-01-15 03:00", "load"] += 150
live.loc["2025-01-19", "price"] = live.price["2025-01-19 00:00"]
live.loc["2025-01-24":"2025-01-26", "temperature"] += 45

pipe = make_pipeline(Windowizer(48), DLinearDetector(max_epochs=5, random_state=0)).fit(normal)
flagged = pipe.predict(live) == -1
blame = channel_scores(pipe, live)[flagged].idxmin(axis=1)
print(blame.groupby([blame.index.date, blame]).size().to_string())
plot_anomalies(pipe, live).figure.savefig("anomalies.png")
