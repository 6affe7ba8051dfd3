"""Settings that must be in place before the tests and doctests import anything."""

import os

os.environ["SCIPY_ARRAY_API"] = "1"  # or scikit-learn skips its array API check
os.environ["MPLBACKEND"] = "Agg"
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"  # tests are small and run in parallel
if float(os.environ.get("HF_HUB_ETAG_TIMEOUT", 0)) > 86400:  # a wait of many days overflows the hub's HTTP client
    os.environ["HF_HUB_ETAG_TIMEOUT"] = "86400"
