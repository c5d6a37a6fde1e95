"""Worker processes that never outlive the run that started them."""

import multiprocessing
import os
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _start_worker(prepare: Callable[..., None] | None, *arguments: Any) -> None:
    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
    if prepare:
        prepare(*arguments)


def process_pool(
    workers: int | None = None, prepare: Callable[..., None] | None = None, *arguments: Any
) -> ProcessPoolExecutor:
    # Forking would copy the threads' locks, and the site's lock with them.
    context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(workers or cores(), context, partial(_start_worker, prepare, *arguments))
