"""Vectorized group-by and join operations. A run is a sequence of adjacent equal keys."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from mmocc.structures import BoolArray, FloatArray, IntArray

JOIN_CHUNK_SIZE = 1 << 16  # pairs


def mark_run_starts(keys: IntArray | FloatArray | BoolArray) -> BoolArray:
    """Return an (N,) mask of the (N,) `keys` that differ from the previous key."""
    is_start = np.ones(len(keys), bool)
    is_start[1:] = keys[1:] != keys[:-1]
    return is_start


def get_run_start_indices(is_start: BoolArray) -> IntArray:
    """Find the first row of each row's run.

    Args:
        is_start: (N,) mask of the rows that start a run.

    Returns:
        Row indices of shape (N,).
    """
    return np.maximum.accumulate(np.where(is_start, np.arange(len(is_start)), 0))


def compute_group_ranks(keys: IntArray) -> IntArray:
    """Return for each of the (N,) `keys` the number of earlier keys that equal it."""
    order = np.argsort(keys, kind="stable")
    ranks = np.empty(len(keys), np.int64)
    ranks[order] = np.arange(len(keys)) - get_run_start_indices(mark_run_starts(keys[order]))
    return ranks


def argsort_descending(values: FloatArray) -> IntArray:
    """Return the indices that sort the (N,) `values` stably in descending order."""
    # Two unstable sorts are faster than a stable one, because NumPy vectorizes them.
    order = np.argsort(-values)
    return np.sort(np.cumsum(mark_run_starts(values[order])) << 32 | order) & 0xFFFFFFFF


def join_keys(left: IntArray, right: IntArray) -> Iterator[tuple[IntArray, IntArray]]:
    """Compute the inner join of two key arrays.

    Args:
        left: (N,) keys.
        right: (M,) keys.

    Returns:
        The (left indices, right indices) of all pairs with equal keys, sorted by both, in one or
        more chunks of about JOIN_CHUNK_SIZE pairs.
    """
    order = np.argsort(right, kind="stable")
    sorted_keys = right[order]
    first_indices = np.searchsorted(sorted_keys, left)
    counts = np.searchsorted(sorted_keys, left, "right") - first_indices
    chunk_ends = np.arange(JOIN_CHUNK_SIZE, counts.sum(), JOIN_CHUNK_SIZE)
    split_indices = np.searchsorted(np.cumsum(counts), chunk_ends)
    for start, stop in pairwise([0, *split_indices.tolist(), len(left)]):
        rows = np.repeat(np.arange(start, stop), counts[start:stop])
        offsets = np.arange(len(rows)) - get_run_start_indices(mark_run_starts(rows))
        yield rows, order[first_indices[rows] + offsets]
