"""The public plots."""

from .forecasts import plot_forecast
from .models import plot_decomposition, plot_history, plot_weights
from .tasks import plot_anomalies, plot_imputation

__all__ = ["plot_anomalies", "plot_decomposition", "plot_forecast", "plot_history", "plot_imputation", "plot_weights"]
