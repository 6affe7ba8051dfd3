"""Forecasts, backtests, metrics, intervals, splits and plots."""
