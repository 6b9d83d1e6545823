"""Run whole jobs side by side, on the joblib backend that the user chose or on one that suits them."""

import os
import sys
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from functools import cache, partial
from typing import Any, Literal
from weakref import WeakKeyDictionary

import joblib
from threadpoolctl import ThreadpoolController

_in_job = threading.local()
_on_cluster: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


def in_job() -> bool:
    return getattr(_in_job, "busy", False)


def chosen_backend() -> Any:
    """The user's own, or None. A job never spreads itself further."""
    backend, other = (joblib.parallel.get_active_backend(prefer=one)[0] for one in ("threads", "processes"))
    return backend if type(backend) is type(other) and not in_job() else None


def backend_width(n_jobs: int | None) -> int:
    """How many jobs the user's backend runs at once."""
    return int(chosen_backend().effective_n_jobs(n_jobs or joblib.parallel.get_active_backend()[1] or -1))


def side_by_side[Common, Job, Outcome](
    function: Callable[[Common, Job], Outcome],
    common: Common,
    jobs: Sequence[Job],
    n_jobs: int,
    prefer: Literal["threads", "processes"],
) -> Generator[tuple[Job, Outcome]]:
    """Yield each job with its outcome as soon as it is done. `common` goes to each Dask worker once."""
    if client := getattr(chosen_backend(), "client", None):
        finished = _through_dask(client, function, common, jobs)
    else:
        parallel = joblib.Parallel(n_jobs, prefer=prefer, return_as="generator_unordered")
        finished = parallel(joblib.delayed(_run)(function, *numbered, common) for numbered in enumerate(jobs))
    with _one_blas_thread, closing(finished):
        for number, outcome in finished:
            yield jobs[number], outcome


def _through_dask[Common, Job, Outcome](
    client: Any, function: Callable[[Common, Job], Outcome], common: Common, jobs: Sequence[Job]
) -> Generator[tuple[int, Outcome]]:
    """joblib would scatter `common`, which is then lost with a worker. A task's result can be made again."""
    from distributed import as_completed

    if getattr(_on_cluster.get(common), "client", None) is not client:
        with sending_to_cluster:
            _on_cluster[common] = client.submit(partial(_itself, common), pure=False)
    pending = {
        client.submit(partial(_run, function, *numbered), _on_cluster[common], pure=False)
        for numbered in enumerate(jobs)
    }
    try:
        for future in as_completed(pending):
            yield future.result()
            pending.remove(future)
    finally:
        client.cancel(list(pending))


def _itself[Common](value: Common) -> Common:
    return value


def _run[Common, Job, Outcome](
    function: Callable[[Common, Job], Outcome], number: int, job: Job, common: Common
) -> tuple[int, Outcome]:
    """On one thread, so that the outcome never depends on how many there are."""
    was_busy, _in_job.busy = in_job(), True
    try:
        with _one_blas_thread, _thread_pools().limit(limits=1):
            return number, function(common, job)
    finally:
        _in_job.busy = was_busy


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()


class _ProcessWide:
    """A change to a setting of the whole process. Only the last thread to leave may put it back.

    threadpoolctl lets only the thread that set a limit lift it, so one is kept for both.
    """

    def __init__(self, change: Callable[[], AbstractContextManager[Any]]) -> None:
        self._change = change
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock, self._n_users, self._undo = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._n_users:
                self._keeper = ThreadPoolExecutor(1)
                self._keeper.submit(lambda: self._undo.enter_context(self._change())).result()
            self._n_users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._n_users -= 1
            if not self._n_users:
                with self._keeper:
                    self._keeper.submit(self._undo.close).result()


def _allow_large_graphs() -> Any:
    """Dask advises scattering anything large, which wouldn't survive the loss of a worker."""
    if "distributed" not in sys.modules:  # There is no cluster, and its settings aren't loaded yet.
        return nullcontext()
    import dask

    return dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"})


_one_blas_thread = _ProcessWide(lambda: _thread_pools().select(user_api="blas").limit(limits=1))
sending_to_cluster = _ProcessWide(_allow_large_graphs)
