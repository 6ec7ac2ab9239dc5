"""Trackers over NumPy arrays. Importing this package loads no torch, MMDetection or PyAV."""
