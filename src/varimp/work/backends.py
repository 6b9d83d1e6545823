"""Run whole jobs side by side, on the joblib backend that the user chose or on one that suits them."""

import os
import threading
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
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
    with _one_blas_thread(), closing(finished):
        for number, outcome in finished:
            yield jobs[number], outcome


def _through_dask[Common, Job, Outcome](
    client: Any, function: Callable[[Common, Job], Outcome], common: Common, jobs: Sequence[Job]
) -> Generator[tuple[int, Outcome]]:
    """joblib would scatter `common`, which is then lost with a worker. A task's result can be made again."""
    from distributed import as_completed

    if getattr(_on_cluster.get(common), "client", None) is not client:
        with sending_to_cluster():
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


@contextmanager
def sending_to_cluster() -> Iterator[None]:
    """Dask advises scattering anything large, which wouldn't survive the loss of a worker."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield


def _itself[Common](value: Common) -> Common:
    return value


def _run[Common, Job, Outcome](
    function: Callable[[Common, Job], Outcome], number: int, job: Job, common: Common
) -> tuple[int, Outcome]:
    """On one thread, so that the outcome never depends on how many there are."""
    was_busy, _in_job.busy = in_job(), True
    try:
        with _one_blas_thread(), _thread_pools().select(user_api="openmp").limit(limits=1):
            return number, function(common, job)
    finally:
        _in_job.busy = was_busy


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()


class _BlasLimit:
    """BLAS has one setting for the whole process, so only the last thread to leave may put it back."""

    def __init__(self) -> None:
        self.lock, self.n_users = threading.Lock(), 0
        self.limiter: Any = None


_blas = _BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=partial(_BlasLimit.__init__, _blas))


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    with _blas.lock:
        if not _blas.n_users:
            _blas.limiter = _thread_pools().select(user_api="blas").limit(limits=1)
        _blas.n_users += 1
    try:
        yield
    finally:
        with _blas.lock:
            _blas.n_users -= 1
            if not _blas.n_users:
                _blas.limiter.restore_original_limits()
