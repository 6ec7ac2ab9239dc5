"""The JSON form of metrics, in which an undefined value is None."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

Metrics = dict[str, Any]  # docs/metrics.md lists the keys.


def compute_mean(values: ArrayLike) -> float | None:
    """Return the mean of the values that are not NaN, or None if there are none."""
    defined_values = np.extract(~np.isnan(values), values)
    return float(defined_values.mean()) if len(defined_values) else None
