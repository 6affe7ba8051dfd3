"""Several processes, on loopback, and a cap on memory."""

import json
import os
import runpy
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import torch
from numpy.testing import assert_allclose

from .registry import pipeline, waves

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "docs" / "examples"


def python(*arguments, cwd=ROOT, env=None):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=env,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def torchrun(script, cwd):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    loopback = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0", "PYTHONPATH": str(ROOT)}
    return python("-m", "torch.distributed.run", *options, script, cwd=cwd, env=os.environ | loopback)


@pytest.mark.slow
def test_two_dask_workers_give_the_results_of_one_process():
    script = EXAMPLES / "dask_search.py"
    assert_allclose(json.loads(python(script)), runpy.run_path(str(script))["work"](n_jobs=None), rtol=1e-5)


def threads(estimator, X, y=None):
    return torch.get_num_threads()


@pytest.mark.slow
def test_n_jobs_does_not_oversubscribe():
    code = """
        from sklearn.model_selection import GridSearchCV
        from tests.test_scale_out import pipeline, threads, waves
        search = GridSearchCV(pipeline(), {"m__kernel_size": [3, 5]}, cv=2, scoring=threads, n_jobs=2)
        print(search.fit(waves()).cv_results_["mean_test_score"].max())
    """
    unset = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    assert float(python("-c", textwrap.dedent(code), env=unset)) <= max(1, os.cpu_count() // 2)


WORKER = """
    import os, torch
    from skorch.callbacks import Callback
    from tests.registry import pipeline, waves

    seen = []

    class Record(Callback):
        def on_batch_begin(self, net, batch, training, **kwargs):
            if training and len(net.history) == 1:
                seen.extend(batch.inputs["x"][:, -1, 0].tolist())

    class Weighted(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.level = torch.nn.Parameter(torch.zeros(()))

        def forward(self, prediction, target):
            return (prediction - target).abs().mean() + 1e-6 * (self.level - target.mean()) ** 2

    options = dict(max_epochs=40, patience=1, lr=3e-2, epoch_size=None, callbacks=[Record()])
    options["loss"] = Weighted
    options["random_state"] = int(os.environ["RANK"])  # they must agree on one all the same
    pipe = pipeline("TimesNet", distributed=True, **options).fit(waves(900)[:700])
    state = dict(seen=seen, epochs=len(pipe["m"].history_), weights=pipe["m"].module_.state_dict())
    state["weights"]["level"] = pipe["m"].net_.criterion_.loss.level.detach()
    torch.save(state | {"score": pipe.score(waves(900)[700:])}, f"{os.environ['RANK']}.pt")
    torch.distributed.destroy_process_group()
"""


def test_two_processes_train_one_model(tmp_path):
    (tmp_path / "worker.py").write_text(textwrap.dedent(WORKER))
    torchrun("worker.py", tmp_path)
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))
    assert len(first["seen"]) == pytest.approx(len(second["seen"]), abs=1)
    assert len(set(first["seen"]) & set(second["seen"])) < 0.2 * len(first["seen"])  # recent windows may be drawn twice
    assert first["epochs"] == second["epochs"] < 40
    torch.testing.assert_close(first["weights"], second["weights"], atol=0, rtol=0)
    alone = pipeline("TimesNet", max_epochs=40, patience=1, lr=3e-2, epoch_size=None).fit(waves(900)[:700])
    assert first["score"] == pytest.approx(alone.score(waves(900)[700:]), abs=0.02)


@pytest.mark.slow
def test_the_data_parallel_example(tmp_path):
    assert "mase" in torchrun(EXAMPLES / "data_parallel.py", tmp_path) and (tmp_path / "parallel.skts").exists()


LEAVING = """
    import atexit, os, pathlib
    import torch.distributed as dist

    def threads():
        return set(pathlib.Path("/proc/self/task").iterdir())

    def report():
        pathlib.Path(os.environ["RANK"]).write_text(f"{len(used) > 0} {len(used & threads())}")

    atexit.register(report)  # the first registered runs last
    dist.init_process_group("gloo")
    earlier = threads()
    from tests.registry import pipeline, waves

    pipeline(distributed=True, max_epochs=1).fit(waves())
    used = {thread for thread in threads() - earlier if "gloo" in (thread / "comm").read_text()}
    if dist.get_rank() == 0:
        dist.destroy_process_group()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.slow
def test_the_threads_that_exchange_tensors_end_before_python_does(tmp_path):
    """Otherwise a finished program aborts now and then. One process destroys the group, and the other does not."""
    (tmp_path / "worker.py").write_text(textwrap.dedent(LEAVING))
    torchrun("worker.py", tmp_path)
    assert [(tmp_path / rank).read_text() for rank in "01"] == ["True 0"] * 2


def test_distributed_needs_a_launcher():
    with pytest.raises(ValueError, match="torchrun"):
        pipeline(distributed=True).fit(waves())


@pytest.mark.slow
def test_under_a_memory_cap_large_requests_are_refused_and_others_run():
    """Where the address space cannot be capped, as on CUDA builds, the machine is made to seem that small."""
    cap = "import resource; resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9, 4 * 10**9))"
    if sys.platform != "linux" or torch.version.cuda is not None:
        cap = "import psutil; small = psutil.virtual_memory()._replace(total=4 * 10**9)"
        cap += "; psutil.virtual_memory = lambda: small"
    code = """
        import numpy as np, pytest, skts
        from tests.registry import pipeline, waves

        long = np.random.default_rng(0).normal(size=(696_800, 7))
        fitted = pipeline(seq_len=96).fit(long)
        for request in (
            lambda: np.asarray(fitted["win"].transform(long)),
            lambda: pipeline(seq_len=6000).fit(long[:20_000]),
            lambda: pipeline(seq_len=720, pred_len=720, individual=True).fit(long.reshape(-1, 700)),
            lambda: pipeline("TimesNet", 720, batch_size=50_000, epoch_size=None).fit(long),
            lambda: skts.forecast(fitted, long, 10**8),
        ):
            with pytest.raises(skts.TooLargeError, match="over the limit of 2.0 GB"):
                request()
        print(fitted.predict(long).shape)
    """
    assert python("-c", cap + textwrap.dedent(code)).strip() == "(696800, 7)"
