import contextlib
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any


def copy_threads() -> int:
    # A few even on one core, since they may wait for a disk.
    return min(max(len(os.sched_getaffinity(0)), 4), 16)


class _Pool(ThreadPoolExecutor):
    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        try:
            return super().submit(fn, *args, **kwargs)
        except RuntimeError as error:
            if "new futures after interpreter shutdown" not in str(error):
                raise
        # Pools take no work once the main thread has returned, although other threads may go on for long.
        done: Future[Any] = Future()
        done.set_result(fn(*args, **kwargs))
        return done


@contextlib.contextmanager
def copiers() -> Iterator[ThreadPoolExecutor]:
    """Threads for one call. None outlives it, so a later fork is safe."""
    pool = _Pool(copy_threads(), "ndfs")
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
