"""Tell weekends from working days by stretches of load of unequal length. Or pass two .ts files."""

import sys

import numpy as np

from skts import TCNClassifier, datasets

if len(sys.argv) == 3:
    (X_train, y_train), (X_test, y_test) = map(datasets.load_ts, sys.argv[1:])
else:
    days = datasets.make_hourly(days=280)[["load", "temperature"]].to_numpy().reshape(280, 24, 2)
    X = [day[:hours] for day, hours in zip(days, np.random.default_rng(0).integers(14, 25, 280))]
    y = np.where(np.arange(280) % 7 < 5, "working day", "weekend")
    X_train, y_train, X_test, y_test = X[:210], y[:210], X[210:], y[210:]

model = TCNClassifier(class_weight="balanced", random_state=0).fit(X_train, y_train)
print(f"Accuracy: {model.score(X_test, y_test):.0%}")
print(dict(zip(model.classes_.tolist(), model.predict_proba(X_test[:1])[0].round(2).tolist())))
