"""Synthetic images and videos with exact labels, generated with NumPy and OpenCV."""
