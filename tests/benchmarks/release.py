"""Beside release 0.1, which is unpacked from git and runs in processes of its own."""

import io
import os
import pickle
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from sklearn.pipeline import make_pipeline

import skts

from . import accuracy
from .report import duration, each, memory, verdict

COMMIT, ROOT = "4e01966", Path(__file__).parents[2]
PROGRAM = """
import pickle, sys, warnings
warnings.simplefilter("ignore")
function, arguments = pickle.load(sys.stdin.buffer)
pickle.dump(function(*arguments), sys.stdout.buffer)
"""


def in_release(function, *arguments):
    """What a function of this folder returns when ``skts`` is the release."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", COMMIT, "skts"], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
        options = {"cwd": folder, "env": os.environ | {"PYTHONPATH": str(ROOT)}}  # the working folder comes first
        job = pickle.dumps((function, arguments))
        return pickle.loads(subprocess.check_output([sys.executable, "-c", PROGRAM], input=job, **options))


def warm_up():
    """Imports are nobody's time."""
    make_pipeline(skts.Windowizer(24), skts.PatchTSTRegressor(max_epochs=1)).fit(skts.datasets.make_hourly(days=4))


def time_and_error(family):
    """The seconds of a default fit on ETTh1's training rows, and its test MSE."""
    warm_up()
    start = time.perf_counter()
    pipe = accuracy.fit(family, "ETTh1", 96, accuracy.LOOK_BACK[family])
    return time.perf_counter() - start, accuracy.error(pipe, "ETTh1", "test")


@memory.cache
def released_answer(family):
    return in_release(time_and_error, family)


def answer():
    def both(family):
        return released_answer(family), time_and_error(family)

    def rows():
        families = sorted(accuracy.LOOK_BACK, reverse=True)
        for family, ((before, old), (now, new)) in zip(families, each(both, families)):
            met = verdict(now <= before / 2 and new <= 1.01 * old)
            yield [family, f"{old:.3f}", duration(before), f"{new:.3f}", duration(now), f"{now / before:.2f}", met]

    return ["Model", "0.1: MSE", "Time", "Now: MSE", "Time", "Share", "Half the time, within 1%"], rows()
