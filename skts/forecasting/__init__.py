"""The interface of a forecaster, and forecasting through scikit-learn's composite estimators."""
