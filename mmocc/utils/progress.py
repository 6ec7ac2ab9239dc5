"""Progress bars on standard error."""

import sys
from collections.abc import Iterable

from tqdm import tqdm


def show_progress[T](
    items: Iterable[T], description: str, *, unit: str, total: int | None = None
) -> Iterable[T]:
    """Wrap an iterable in a progress bar that appears after two seconds.

    Args:
        items: The iterable.
        description: The bar's prefix.
        unit: The name of one item.
        total: The item count, if `items` has no length.

    Returns:
        The same items. Unless stderr is a terminal, the bar updates only every ten seconds.
    """
    interval = 0.2 if sys.stderr.isatty() else 10
    return tqdm(items, desc=description, total=total, unit=unit, delay=2, mininterval=interval)
