"""Fill scattered gaps and a lost day."""

import numpy as np

from skts import DLinearImputer, datasets, plot_imputation

whole = datasets.make_hourly(days=120)
gappy = whole.mask(np.random.default_rng(0).random(whole.shape) < 0.15)
gappy.loc["2024-04-24"] = np.nan

filled = DLinearImputer(max_epochs=10, random_state=0).fit_transform(gappy)
for name, guess in {"imputer": filled, "interpolation": gappy.interpolate()}.items():
    print(f"{name}: load MAE {(guess - whole).load[gappy.load.isna()].abs().mean():.1f}")
plot_imputation(gappy[-240:], filled[-240:], target="load").figure.savefig("imputed.png")
