"""Training many jobs to the end, wherever their legs run, with a checkpoint after every leg."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from functools import partial
from typing import Any, Protocol

from arcuate.ml.training.hardware import device
from arcuate.ml.training.loop import State, TrainingJob, advance
from arcuate.ml.training.parallel import cores, process_pool

LEG_SECONDS = 20.0
MAX_LOCAL_WORKERS = 16  # each holds a copy of the data

log = logging.getLogger("arcuate")


class Checkpoints(Protocol):
    def get(self, name: str, /) -> bytes | None: ...
    def __setitem__(self, name: str, saved: bytes, /) -> None: ...


class Workers(Protocol):
    @property
    def width(self) -> int: ...
    def submit(self, job: TrainingJob, saved: bytes | None) -> Future[bytes]: ...
    def close(self) -> None: ...


_held: Any = None


def _hold(data: Any) -> None:
    global _held
    _held = data


def _advance_held(job: TrainingJob, saved: bytes | None, seconds: float) -> bytes:
    return advance(job, _held, saved, seconds)


class LocalWorkers:
    """One process a core for small networks on a CPU; otherwise this process, with every core."""

    def __init__(self, data: Any, use_processes: bool = False, leg_seconds: float = LEG_SECONDS) -> None:
        self.width = min(cores(), MAX_LOCAL_WORKERS) if use_processes and device().type == "cpu" else 1
        self._data, self._seconds = data, leg_seconds
        self._pool: Executor | None = process_pool(self.width, _hold, data) if self.width > 1 else None

    def submit(self, job: TrainingJob, saved: bytes | None) -> Future[bytes]:
        if self._pool:
            return self._pool.submit(_advance_held, job, saved, self._seconds)
        future: Future[bytes] = Future()
        future.set_result(advance(job, self._data, saved, self._seconds))
        return future

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown()


def train(jobs: Sequence[TrainingJob], workers: Workers, checkpoints: Checkpoints) -> list[State]:
    """Each job's final state. A job that a checkpoint shows finished is not trained again."""
    finished: dict[str, State] = {}
    waiting = list(reversed(jobs))
    running: dict[Future[bytes], TrainingJob] = {}
    while waiting or running:
        if waiting and len(running) < workers.width:
            job = waiting.pop()
            saved = checkpoints.get(job.name)
            if saved and (state := State.loads(saved)).is_done:
                finished[job.name] = state
            else:
                running[workers.submit(job, saved)] = job
            continue
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            job = running.pop(future)
            checkpoints[job.name] = saved = future.result()
            state = State.loads(saved)
            progress = f"[{len(finished) + 1}/{len(jobs)}] {job.name}: {'done at' if state.is_done else 'at'}"
            log.info("%s epoch %d, validation loss %.4g", progress, state.epochs, state.best_loss)
            waiting.append(job)
    return [finished[job.name] for job in jobs]


def trainer(workers: Workers, checkpoints: Checkpoints) -> Callable[[Sequence[TrainingJob]], list[State]]:
    return partial(train, workers=workers, checkpoints=checkpoints)
