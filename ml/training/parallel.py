"""Worker processes that never outlive the run that started them.

They are joblib's. Each is a fresh interpreter that inherits no open file, so none can hold the site's lock.
joblib is imported on first use, because every command imports this module and few start a pool.
"""

import os
import threading
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

PARENT_POLL_SECONDS = 0.2


def cores() -> int:
    """How many cores this process may use, within its CPU affinity and its container's quota."""
    import joblib

    return joblib.cpu_count()


def process_pool(workers: int | None = None, prepare: Callable[..., None] | None = None, *arguments: Any) -> Executor:
    """A pool of `workers` processes, by default one a core. Each calls `prepare(*arguments)` as it starts."""
    from joblib.externals.loky import ProcessPoolExecutor

    _silence_housekeeping()
    return ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(os.getpid(), prepare, *arguments))


def _silence_housekeeping() -> None:
    """joblib warns of two things that it has already put right, and that a user can do nothing about."""
    # It replaces a worker whose memory has grown, and loses no work in doing so.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs were given to the executor")
    # A helper process frees a killed run's semaphores. Only the environment reaches that process.
    ignore_tracker = "ignore:resource_tracker"
    filters = os.environ.get("PYTHONWARNINGS", "")
    if ignore_tracker not in filters:
        os.environ["PYTHONWARNINGS"] = f"{filters},{ignore_tracker}".lstrip(",")


def _start_worker(parent_pid: int, prepare: Callable[..., None] | None, *arguments: Any) -> None:
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()
    if prepare:
        prepare(*arguments)


def _exit_with_parent(parent_pid: int) -> None:
    """Left to itself, a worker whose parent was killed waits for work for ever."""
    while os.getppid() == parent_pid:
        time.sleep(PARENT_POLL_SECONDS)
    os._exit(1)
