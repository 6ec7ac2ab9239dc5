"""Latency timers, worker processes and random-weight models for `mmocc.benchmark`."""
