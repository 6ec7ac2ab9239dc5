"""Errors, progress bars, atomic writes and optional imports."""
