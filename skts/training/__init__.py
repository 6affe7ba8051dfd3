"""Batches, losses, the skorch net and the exact solver."""
