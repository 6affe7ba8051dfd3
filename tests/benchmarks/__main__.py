"""Regenerate the named sections of docs/benchmarks.md and docs/timings.md, or all of them."""

import argparse
import importlib
import warnings

import torch

from .data import ROOT
from .report import write

SECTIONS = {
    "field": ["field", "field_tasks"],
    "speed": ["dlinear", "steps", "inference", "panel", "pypots", "cuda"],
    "accuracy": ["linear", "networks"],
    "work": ["m4", "covariates", "intervals", "small"],
    "surface": ["calls", "memory"],
    "release": ["answer"],
    "large": ["dask"],
} | {name: [name] for name in ("lanes", "options", "ensemble", "retail", "imputation", "classification", "detection")}
MODULES = {section: module for module, sections in SECTIONS.items() for section in sections}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(MODULES))
    chosen = parser.parse_args().sections or list(MODULES)
    if unknown := set(chosen) - set(MODULES):
        parser.error(f"unknown sections {sorted(unknown)}")
    if not ROOT.exists():
        parser.exit(message=f"Skipped: there is no data at {ROOT}. Set SKTS_DATA.\n")
    warnings.simplefilter("ignore")
    for name in chosen:
        if name == "cuda" and not torch.cuda.is_available():
            print("Skipped cuda: there is no such device.")
            continue
        write(name, *getattr(importlib.import_module(f".{MODULES[name]}", __package__), name)())
