"""Timing, and writing a table into the manual."""

import os
import platform
import re
import statistics
import time
from importlib.metadata import version
from pathlib import Path

import torch
from joblib import Memory, Parallel, delayed

DOCS = Path(__file__).parents[2] / "docs"
PAGES = [DOCS / "benchmarks.md", DOCS / "timings.md"]
DEVICE = os.environ.get("SKTS_DEVICE", "cpu")  # of the sections field and networks
memory = Memory(os.environ.get("SKTS_RESUME"), verbose=0)  # a folder in which finished runs are kept


def each(function, items):
    """The results in order, a process for each core."""
    return Parallel(n_jobs=-1, return_as="generator")(delayed(function)(item) for item in items)


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def race(ours, theirs, rounds=5):
    """Median seconds of each, taking turns so that a noisy machine slows both, after one call to warm up."""
    times = [[seconds(work) for work in (ours, theirs)] for _ in range(rounds + 1)][1:]
    return tuple(map(statistics.median, zip(*times)))


def duration(value):
    return f"{value:.1f} s" if value >= 1 else f"{1000 * value:.3g} ms"


def verdict(met):
    return "met" if met else "**missed**"


def ratio_row(work, ours, theirs, target, peer):
    ratio = theirs / ours
    goal = "" if target is None else f"{target}×, {verdict(ratio >= target)}"
    return [
        work,
        duration(ours),
        f"{peer} {duration(theirs)}",
        f"{ratio:.1f}×" if ratio < 20 else f"{ratio:.0f}×",
        goal,
    ]


RATIO_HEADER = ["Work", "skts", "Peer", "Ratio", "Target"]


def write(section, header, rows, peers=(), device="cpu"):
    """Print each row as it comes, then put the table between the section's markers."""
    lines = ["| " + " | ".join(header) + " |", "|" + "---|" * len(header)]
    for row in rows:
        lines.append("| " + " | ".join(map(str, row)) + " |")
        print(lines[-1], flush=True)
    info = Path("/proc/cpuinfo")
    processor = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    versions = ", ".join(f"{name} {version(name)}" for name in ("torch", *peers))
    hardware = f"{processor[1] if processor else platform.processor()}, {torch.get_num_threads()} thread(s)"
    lines += ["", f"{hardware if device == 'cpu' else torch.cuda.get_device_name(device)}; {versions}."]
    start, end = f"<!-- {section} -->", f"<!-- end {section} -->"
    page = next(page for page in PAGES if start in page.read_text(encoding="utf-8"))
    before, _, rest = page.read_text(encoding="utf-8").partition(start)
    page.write_text(f"{before}{start}\n\n" + "\n".join(lines) + f"\n\n{end}{rest.partition(end)[2]}", encoding="utf-8")
