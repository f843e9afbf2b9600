"""Runs kernels side by side. The pool lives for one call, so a fork never inherits threads that are gone."""

from collections.abc import Callable, Sequence
from numbers import Integral

from numba import config

from suffice.errors import SufficeError
from suffice.runtime.workers import in_order


def thread_count(n_jobs: int | None) -> int:
    """None and -1 mean every core, -2 all but one, and so on."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise SufficeError(f"n_jobs is {n_jobs!r}. Give a count of threads, or -1 for one on each core.")
    n_jobs = n_jobs or -1
    return n_jobs if n_jobs > 0 else max(1, config.NUMBA_NUM_THREADS + 1 + n_jobs)


def in_threads[Job, Result](work: Callable[[Job], Result], jobs: Sequence[Job], threads: int) -> list[Result]:
    return list(in_order(lambda _, job: work(job), None, jobs, max(1, min(threads, len(jobs)))))
