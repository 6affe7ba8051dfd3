"""The one place that imports scikit-learn's private names."""

from sklearn.externals.array_api_compat import numpy as numpy_namespace
from sklearn.utils._param_validation import Interval, Options, StrOptions
from sklearn.utils.validation import _check_feature_names_in as check_feature_names_in

__all__ = ["Interval", "Options", "StrOptions", "check_feature_names_in", "numpy_namespace"]
