"""Running NumPy and OpenCV work on every core, in order, with bounded memory."""

import os
import signal
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial
from itertools import islice
from multiprocessing import current_process
from threading import Thread
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

#: A worker process has one thread, and glibc keeps the memory that it frees, which is soon wanted again.
_WORKER = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"),
    **dict.fromkeys(("MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"), str(2**25)),
}


def cores() -> int:
    """The cores that this process may use. `OMP_NUM_THREADS` lowers it."""
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(available, int(limit))) if limit.isdigit() else available


def threaded(function: Callable[[T], R], items: Iterable[T], workers: int | None = None) -> Iterator[R]:
    """`map` on threads. It reads only a few items ahead, so `items` may be a stream of any length."""
    workers = workers or min(cores(), 16)
    with ThreadPoolExecutor(workers) as pool:
        yield from _in_order(pool, function, items, 2 * workers)


def in_processes(function: Callable[[T], R], items: Sequence[T], least: int) -> Iterator[R]:
    """`map` for many quick calls that hold Python's lock. Fewer than `least` are not worth starting processes for."""
    workers = min(cores(), 16, 2 * len(items) // least)
    if workers < 2 or current_process().daemon:  # a daemon may start none
        yield from threaded(function, items)
        return
    from joblib.externals.loky import ProcessPoolExecutor  # unlike the standard one, it needs no guard in a script

    with ProcessPoolExecutor(workers, timeout=20, initializer=partial(_serve, os.getpid()), env=_WORKER) as pool:
        for results in _in_order(pool, partial(_each, function), chunks(items, least // 20 + 1), 2 * workers):
            yield from results


def _serve(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end if it is killed: a worker would wait for ever to hand in its result."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":  # elsewhere an orphan's parent does not change, and the pool's timeout has to serve
        Thread(target=watch, daemon=True).start()


def _each(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    return list(map(function, items))


def _in_order(pool: Executor, function: Callable[[T], R], items: Iterable[T], ahead: int) -> Iterator[R]:
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    stream = iter(items)
    while chunk := list(islice(stream, size)):
        yield chunk


def copies(items: Iterable[T], count: int) -> list[Iterator[T]]:
    """`itertools.tee` for large items: it lets go of each one as soon as every reader has had it, not in blocks."""
    stream, queues = iter(items), [deque[T]() for _ in range(count)]

    def read(own: deque[T]) -> Iterator[T]:
        while True:
            for item in () if own else islice(stream, 1):
                for queue in queues:
                    queue.append(item)
            if not own:
                return
            yield own.popleft()

    return [read(queue) for queue in queues]


def rank() -> int:
    """This process's number under torchrun. Only process 0 writes and speaks."""
    return int(os.environ.get("RANK", 0)) if "WORLD_SIZE" in os.environ else 0
