"""Bounded queues that decode and encode frames concurrently with inference."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

_QUEUE_SIZE = 4


def prefetch[T](items: Iterator[T]) -> Generator[T, None, None]:
    """Iterate on a background thread.

    Args:
        items: An iterator that never yields None.

    Returns:
        The same items. An exception is raised at the position where it occurred.
    """
    with ThreadPoolExecutor(1) as executor:
        futures = deque(executor.submit(next, items, None) for _ in range(_QUEUE_SIZE))
        while (item := futures.popleft().result()) is not None:
            futures.append(executor.submit(next, items, None))
            yield item


@contextmanager
def run_in_background[T](process_item: Callable[[T], None]) -> Iterator[Callable[[T], None]]:
    """Process items in order on a background thread, and wait for all of them on exit.

    KeyboardInterrupt is raised only on the main thread, so it never interrupts an item.

    Args:
        process_item: Called with each item.

    Returns:
        A context manager that yields a function that enqueues an item.
    """
    futures: deque[Future[None]] = deque()

    def wait_for_futures(max_pending: int) -> None:
        while len(futures) > max_pending:
            futures[0].result()
            futures.popleft()

    def enqueue(item: T) -> None:
        futures.append(executor.submit(process_item, item))
        wait_for_futures(_QUEUE_SIZE)

    with ThreadPoolExecutor(1) as executor:
        try:
            yield enqueue
        finally:
            wait_for_futures(0)
