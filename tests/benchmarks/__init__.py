"""Accuracy, speed and memory beside the peers and the papers. Run ``python -m tests.benchmarks``."""
