"""Runs one function on many pieces, in threads or on a Dask cluster, and hands the results back in order.

Only a few pieces are under way at once, so memory does not grow with their count.
"""

import logging
import pickle
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import Any

from suffice.errors import SufficeError, SufficeWarning
from suffice.runtime.extras import require

CONNECT_SECONDS, NO_WORKER_SECONDS = 10, 120
_LOOK_SECONDS = 1
_AHEAD = 4  # pieces for each thread
_heard = threading.local()


def in_order[Result](
    work: Callable[[Any, Any], Result], common: Any, pieces: Iterable[Any], threads: int, scheduler: Any = None
) -> Generator[Result]:
    """Yield ``work(common, piece)`` for each piece. `scheduler` is None, an address or a Dask Client."""
    if scheduler is not None:
        yield from _on_cluster(work, common, pieces, scheduler)
    elif threads == 1:
        yield from (work(common, piece) for piece in pieces)
    else:
        pool = ThreadPoolExecutor(threads)
        try:
            started = (pool.submit(work, common, piece) for piece in pieces)
            yield from (future.result() for future in _ahead(started, lambda: _AHEAD * threads))
        finally:
            pool.shutdown(cancel_futures=True)


def _ahead(started: Iterator[Any], room: Callable[[], int]) -> Iterator[Any]:
    waiting: deque[Any] = deque()
    for future in started:
        waiting.append(future)
        while len(waiting) >= room():
            yield waiting.popleft()
    while waiting:
        yield waiting.popleft()


def _on_cluster[Result](
    work: Callable[[Any, Any], Result], common: Any, pieces: Iterable[Any], scheduler: Any
) -> Iterator[Any]:
    distributed = require("distributed", "dask", "Running on a cluster")
    with ExitStack() as stack:
        is_client = isinstance(scheduler, distributed.Client)
        client = scheduler if is_client else stack.enter_context(_connect(distributed, scheduler))
        cluster = _ClusterThreads(client)
        try:
            # A task, unlike scattered data, can be run again when the worker that held its result dies.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                sent = client.submit(pickle.loads, pickle.dumps(common), pure=False)
            started = (client.submit(_noting, work, sent, piece, pure=False) for piece in pieces)
            for future in _ahead(started, lambda: 2 * _AHEAD * max(1, cluster.threads())):
                result, notes = cluster.result(future)
                for note in notes:
                    warnings.warn(note, SufficeWarning, stacklevel=2)
                yield result
        except distributed.KilledWorker as error:
            raise SufficeError(
                "Several workers died on one piece. Give them more memory, or see their logs."
            ) from error
        except ImportError as error:
            raise SufficeError(f"A worker lacks a library ({error}). Install the same suffice on each.") from error
        except (CancelledError, OSError, distributed.client.ClosedClientError) as error:
            raise SufficeError(f"Lost the Dask scheduler ({error}). Start it again, and run this again.") from error


def _connect(distributed: Any, address: str) -> Any:
    try:
        if not str(address).strip():  # Dask would start a cluster of its own
            raise ValueError("it is empty")
        return distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise SufficeError(
            f"Cannot reach a Dask scheduler at {address!r} ({error}). Check the address, or leave out --scheduler."
        ) from error


class _ClusterThreads:
    """The cluster's threads, counted again every second since workers come and go."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._threads = 0
        self._counted = -float("inf")
        self._seen = time.monotonic()
        self._said = False

    def threads(self) -> int:
        if time.monotonic() > self._counted + _LOOK_SECONDS:
            if self._client.status != "running":
                raise OSError(f"the connection is {self._client.status}")
            self._threads = sum(self._client.nthreads().values())
            self._counted = time.monotonic()
            self._seen = self._counted if self._threads else self._seen
        return self._threads

    def result(self, future: Any) -> Any:
        """Dask alone would wait for ever on a cluster with no workers."""
        while True:
            self.require_some()
            with suppress(TimeoutError):
                return future.result(_LOOK_SECONDS)

    def require_some(self) -> None:
        if self.threads():
            return
        if time.monotonic() > self._seen + NO_WORKER_SECONDS:
            raise SufficeError(f"The cluster has had no worker for {NO_WORKER_SECONDS} seconds. Start some.")
        if not self._said:
            self._said = True
            logging.getLogger("suffice").info("Waiting for a worker to join the cluster.")


def _noting[Result](work: Callable[[Any, Any], Result], common: Any, piece: Any) -> tuple[Result, list[str]]:
    """On a worker: also return the warnings, which would otherwise end in its log.

    `catch_warnings` would mix up those of the worker's threads.
    """
    if not isinstance(warnings.showwarning, _Listener):
        warnings.simplefilter("always", SufficeWarning)
        warnings.showwarning = _Listener(warnings.showwarning)
    _heard.notes = notes = list[str]()
    try:
        return work(common, piece), notes
    finally:
        del _heard.notes


class _Listener:
    def __init__(self, show: Callable[..., None]) -> None:
        self._show = show

    def __call__(self, message: Warning | str, *rest: Any, **more: Any) -> None:
        if isinstance(message, SufficeWarning) and hasattr(_heard, "notes"):
            _heard.notes.append(str(message))
        else:
            self._show(message, *rest, **more)
