"""Plots of forecasts, backtests, models, imputations and anomalies."""
