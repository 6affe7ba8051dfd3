import os
from pathlib import Path

import pandas as pd
import pytest
import torch
from hypothesis import settings

from skts.training.devices import faithful

settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

DEVICES = ["cpu"] + ["cuda"] * torch.cuda.is_available() + ["mps"] * torch.backends.mps.is_available()


@pytest.fixture(params=DEVICES)
def device(request):
    return request.param


@pytest.fixture
def bare_device(device):
    """For networks that run without an estimator."""
    with faithful(torch.device(device)):
        yield device


@pytest.fixture(scope="session")
def real():
    """Read a CSV of the public data, or skip the test."""
    root = Path(os.environ.get("SKTS_DATA", Path(__file__).parents[2] / "shared" / "data"))

    def read(name, reader=pd.read_csv, **options):
        if not (root / name).exists():
            pytest.skip(f"{name} is not under SKTS_DATA")
        return reader(root / name, **options)

    return read
