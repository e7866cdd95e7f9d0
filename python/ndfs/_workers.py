import contextlib
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor


def copy_threads() -> int:
    # A few even on one core, since they may wait for a disk.
    return min(max(len(os.sched_getaffinity(0)), 4), 16)


@contextlib.contextmanager
def copiers() -> Iterator[ThreadPoolExecutor]:
    """Threads for one call. None outlives it, so a later fork is safe."""
    pool = ThreadPoolExecutor(copy_threads(), "ndfs")
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
