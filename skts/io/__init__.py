"""Saving, loading and ONNX export."""
