"""Many independent simulations on all cores, with progress."""

import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from safeopt_hil.domain.errors import InputError

Result = TypeVar("Result")


def in_parallel(
    function: Callable[..., Result], tasks: Sequence[tuple[Any, ...]], jobs: int | None = None, label: str | None = None
) -> list[Result]:
    """[function(*task) for task in tasks], with one BLAS thread in each worker.

    Args:
        jobs: The most processes to use; all cores if None. With 1, the work is done in this process.
        label: Shows progress under this name, on standard error.
    """
    from joblib import Parallel, cpu_count, delayed, parallel_config
    from threadpoolctl import threadpool_limits

    if jobs is not None and jobs < 1:
        raise InputError(f"jobs must be 1 or more, not {jobs}. Leave it out to use all cores.")
    workers = max(min(jobs or sys.maxsize, cpu_count(), len(tasks)), 1)
    with parallel_config("loky", inner_max_num_threads=1), threadpool_limits(1):
        parallel = Parallel(workers, return_as="generator", max_nbytes=None)
        with _sigint_ignored():
            results = parallel(delayed(function)(*task) for task in tasks)
        return list(results if label is None else _with_progress(results, len(tasks), label))


@contextmanager
def _sigint_ignored() -> Iterator[None]:
    """Workers that start in this block ignore SIGINT too. Ctrl-C then stops only this process, which ends them."""
    handler = signal.getsignal(signal.SIGINT) if threading.current_thread() is threading.main_thread() else None
    if handler is not None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        if handler is not None:
            signal.signal(signal.SIGINT, handler)


def _with_progress(results: Iterable[Result], total: int, label: str) -> Iterator[Result]:
    """A bar on a terminal; elsewhere a line for each fifth of the work."""
    from rich.console import Console
    from rich.progress import track

    if (console := Console(stderr=True)).is_terminal:
        yield from track(results, label, total, console=console, transient=True)
        return
    for done, result in enumerate(results, 1):
        if 5 * done // total > 5 * (done - 1) // total:
            print(f"{label}: {done} of {total}", file=sys.stderr, flush=True)
        yield result
