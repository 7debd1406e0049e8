"""Where tasks run: in this process, in local worker processes, or on a Dask cluster. Results do not depend on it."""

from __future__ import annotations

import gc
import logging
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor, as_completed
from contextlib import closing, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import psutil

from nervure.core.errors import InputError
from nervure.core.memory import free_memory
from nervure.core.version import __version__

if TYPE_CHECKING:
    from concurrent.futures import ProcessPoolExecutor

type Task = Callable[[], Any]

WORKER_BYTES = 0.4e9  # an idle worker with its libraries loaded
USABLE_MEMORY = 0.85  # of what is free at the start
CONNECT_SECONDS = 10

logger = logging.getLogger(__name__)


class WorkerDiedError(OSError):
    """A task ended its process."""


class Workers:
    """Runs tasks in this process, one after another. Its subclasses run them elsewhere."""

    def completed(self, tasks: Sequence[Task], memory: Sequence[float] = ()) -> Iterator[tuple[int, Future[Any]]]:
        """The index and the outcome of each picklable task, as it ends. `memory` gives the bytes that each needs."""
        for index, task in enumerate(tasks):
            outcome: Future[Any] = Future()
            try:
                outcome.set_result(_perform(task, None, __version__))
            except Exception as error:
                outcome.set_exception(error)
            yield index, outcome

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item], memory: float = 0
    ) -> list[Result]:
        """The results in the order of the items. The first failure is raised."""
        tasks = [partial(function, item) for item in items]
        results = {index: outcome.result() for index, outcome in self.completed(tasks, [memory] * len(tasks))}
        return [results[index] for index in range(len(tasks))]

    def close(self) -> None:
        """Stop whatever still runs."""


class LocalWorkers(Workers):
    """Processes that start when first needed, talk through pipes, and end with their parent.

    Each has an executor of its own, so that a crash fails one task and not a whole pool.
    """

    def __init__(self, jobs: int, memory: int) -> None:
        self._jobs = max(min(jobs, int(memory / (2 * WORKER_BYTES))), 1)
        self._free = self._budget = max(int(memory - self._jobs * WORKER_BYTES), 1)
        self._room = threading.Condition()
        self._closed = False
        self._idle: list[ProcessPoolExecutor] = []
        self._pids: dict[ProcessPoolExecutor, int] = {}
        self._feeders = ThreadPoolExecutor(self._jobs)

    def completed(self, tasks: Sequence[Task], memory: Sequence[float] = ()) -> Iterator[tuple[int, Future[Any]]]:
        needs = [min(need, self._budget) for need in memory or [0] * len(tasks)]
        together = min(self._jobs, len(tasks), int(self._budget / max(min(needs, default=1), 1)))
        threads = max(cores() // max(together, 1), 1)
        work = (partial(_perform, task, threads, __version__) for task in tasks)
        return _as_they_end([self._feeders.submit(self._run, *pair) for pair in zip(work, needs, strict=True)])

    def _run(self, task: Task, need: float) -> Any:
        try:
            return self._attempt(task, need)
        except BrokenExecutor:
            pass
        try:
            return self._attempt(task, self._budget)  # alone, in case memory ran out
        except BrokenExecutor as error:
            raise WorkerDiedError("its worker process died twice, probably for lack of memory") from error

    def _attempt(self, task: Task, need: float) -> Any:
        share = max(int(need), 1)  # whole bytes add up exactly
        with self._room:
            self._room.wait_for(lambda: self._free >= share or self._closed)
            if self._closed:
                raise WorkerDiedError("the run was stopped")
            self._free -= share
            worker = self._idle.pop() if self._idle else None
        try:
            worker = worker or self._start()
            return worker.submit(task).result()
        except BrokenExecutor:
            self._pids.pop(worker, None)  # type: ignore[arg-type]
            worker = None
            raise
        finally:
            with self._room:
                self._free += share
                self._idle += [worker] if worker else []
                self._room.notify_all()

    def _start(self) -> ProcessPoolExecutor:
        from concurrent.futures import ProcessPoolExecutor
        from multiprocessing import get_context

        worker = ProcessPoolExecutor(1, get_context("spawn"), _follow_parent, (logger.getEffectiveLevel(),))
        pid = worker.submit(os.getpid).result()
        with self._room:
            self._pids[worker] = pid
            if self._closed:
                os.kill(pid, signal.SIGTERM)
        return worker

    def close(self) -> None:
        with self._room:
            self._closed = True
            self._room.notify_all()
            # Results appear whole or not at all, so nothing is lost by not waiting.
            for pid in list(self._pids.values()):
                if psutil.pid_exists(pid):
                    os.kill(pid, signal.SIGTERM)
        self._feeders.shutdown(cancel_futures=True)
        for worker in self._idle:
            worker.shutdown()


class ClusterWorkers(Workers):
    """The workers of a dask.distributed scheduler, which must see the same files under the same paths."""

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError as error:
            raise InputError("--scheduler needs Dask; install it with: pip install 'nervure[cluster]'") from error
        try:
            self._client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"no Dask scheduler answers at {address}; give its address as tcp://HOST:PORT") from error
        if not self._client.nthreads():
            logger.info("The scheduler has no workers yet; waiting for them.")

    def completed(self, tasks: Sequence[Task], memory: Sequence[float] = ()) -> Iterator[tuple[int, Future[Any]]]:
        executor = self._client.get_executor(pure=False)
        return _as_they_end([executor.submit(_perform, task, 1, __version__) for task in tasks])

    def close(self) -> None:
        self._client.close()


@contextmanager
def start_workers(jobs: int | None = 1, scheduler: str | None = None) -> Iterator[Workers]:
    """A scheduler's workers, or else up to `jobs` local ones; None means one for each core.

    A script that asks for local workers must keep its own code under ``if __name__ == "__main__":``.
    """
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs takes a number from 1, not {jobs}")
    if scheduler is not None and jobs not in (None, 1):
        raise InputError("give --jobs or --scheduler, not both: a scheduler has its own workers")
    count = min(jobs or cores(), cores())
    if scheduler is not None:
        workers: Workers = ClusterWorkers(scheduler)
    else:
        workers = LocalWorkers(count, int(USABLE_MEMORY * free_memory())) if count > 1 else Workers()
    with closing(workers):
        yield workers


def cores() -> int:
    """Those that this process may use, which a batch system may have limited."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _as_they_end(futures: list[Future[Any]]) -> Iterator[tuple[int, Future[Any]]]:
    indices = {future: index for index, future in enumerate(futures)}
    try:
        for future in as_completed(futures):
            yield indices[future], future
    finally:
        for future in futures:
            future.cancel()


def _perform(task: Task, threads: int | None, version: str) -> Any:
    import scipy.linalg  # noqa: F401 (it brings a BLAS of its own, which can be limited only once loaded)
    from threadpoolctl import threadpool_limits

    from nervure.core import kernels

    if version != __version__:
        raise InputError(f"a worker has nervure {__version__}, not {version}; install the same version everywhere")
    # BLAS stays on one thread everywhere, since its sums may round differently on several.
    with threadpool_limits(1), kernels.threads(min(threads or cores(), kernels.thread_count())):
        return task()


def _follow_parent(level: int) -> None:
    gc.set_threshold(100_000)  # as in the command itself, which saves 0.2 s of importing
    from multiprocessing import parent_process

    def watch() -> None:
        parent = parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C too, and ends its workers
    top, printer = logging.getLogger("nervure"), logging.StreamHandler()
    printer.addFilter(lambda record: record.name == top.name)  # only that Numba is compiling; tasks return the rest
    top.addHandler(printer)
    top.setLevel(level)
    threading.Thread(target=watch, daemon=True).start()
