"""Compiled loops, and the threads that run them.

Kernels release the GIL and run on ordinary threads. Numba's own ``parallel`` takes several times longer to
compile, and its default pool aborts when two Dask or napari threads enter it at once.
"""

import logging
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import pairwise
from typing import Any, cast

import numba
from numba.core import event

_threads: ContextVar[int] = ContextVar("threads", default=numba.config.NUMBA_NUM_THREADS)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function of arrays on first use, and keep the machine code on disk."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `kernel`, for a small function in another kernel's inner loop."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))


def thread_count() -> int:
    """The threads that the caller may use: one per core, or ``NUMBA_NUM_THREADS``, or `threads`' limit."""
    return _threads.get()


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Limit the threads of the work started inside."""
    token = _threads.set(count)
    try:
        yield
    finally:
        _threads.reset(token)


def in_threads[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map a function that releases the GIL over items, in order. Nested calls stay on their thread."""
    work = list(items)
    count = min(thread_count(), len(work))
    if count <= 1:
        return [function(item) for item in work]
    with ThreadPoolExecutor(count, initializer=_threads.set, initargs=(1,)) as pool:
        return list(pool.map(function, work))


def spans(size: int, parts: int) -> list[tuple[int, int]]:
    """Cut ``range(size)`` into at most `parts` (start, stop) pieces of nearly equal length."""
    count = max(min(parts, size), 1)
    return list(pairwise(size * part // count for part in range(count + 1)))


@cache
def _announce_compiling() -> None:
    logging.getLogger("nervure").info("Compiling for this machine. This happens once, and is then cached.")


class _CompileListener(event.Listener):  # type: ignore[misc]
    def on_start(self, started: Any) -> None:
        if str(started.data["dispatcher"].py_func.__module__).startswith("nervure."):
            _announce_compiling()

    def on_end(self, ended: Any) -> None:
        """Numba requires this method; the end of compiling needs no notice."""


event.register("numba:compile", _CompileListener())
