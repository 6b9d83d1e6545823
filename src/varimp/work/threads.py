"""Spread jobs over threads, in a fixed order, with a progress bar."""

import multiprocessing
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from numbers import Integral

import joblib
import numpy as np
from rich.console import Console
from rich.progress import Progress

from varimp.errors import InputError, whole_number
from varimp.work.backends import backend_width, chosen_backend, in_job
from varimp.work.cache import Cache

type Seed = int | np.random.RandomState | np.random.Generator | None

QUIET_SECONDS = 0.5
_FIRST_PROCESS = os.getpid()


def seed_from(random_state: Seed) -> int:
    """One whole number to seed a run. None means 0, so that runs repeat by default."""
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int(random_state.random() * 2**31)
    return 0 if random_state is None else whole_number("random_state", random_state, 0)


def clear_of_fork[Outcome](function: Callable[[], Outcome]) -> Outcome:
    """Call a library that uses OpenMP.

    After a fork, GNU OpenMP waits forever for the forking thread's helpers. A new thread gets its own.
    """
    # One that imports varimp only after its fork still has a parent. So has a spawned worker, in a job.
    is_child = os.getpid() != _FIRST_PROCESS or (
        multiprocessing.parent_process() is not None and not in_job()
    )
    if not is_child or threading.current_thread() is not threading.main_thread():
        return function()
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def blocks(length: int, size: int) -> list[slice]:
    """Cut range(length) into slices. Their borders never depend on the number of threads."""
    size = max(size, 1)
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def _on_threads[Job, Outcome](
    function: Callable[[Job], Outcome], jobs: Sequence[Job], threads: int
) -> Generator[Outcome]:
    """In order, holding only a few outcomes at a time."""
    pool = ThreadPoolExecutor(threads, thread_name_prefix="varimp")
    try:
        yield from pool.map(function, jobs, buffersize=2 * threads)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@dataclass(frozen=True)
class Workers:
    """How work is run: `n_jobs` threads (None or -1 for all cores), with or without a bar or a cache."""

    n_jobs: int | None = None
    progress: bool = False
    cache: Cache = Cache()  # noqa: RUF009  It is frozen.

    def __post_init__(self) -> None:
        if self.n_jobs is not None and (not isinstance(self.n_jobs, Integral) or self.n_jobs == 0):
            raise InputError(f"n_jobs must be a number of threads, or -1 for all cores, not {self.n_jobs!r}.")

    @property
    def threads(self) -> int:
        wanted = -1 if self.n_jobs is None else int(self.n_jobs)
        return wanted if wanted > 0 else max(1, int(joblib.cpu_count()) + 1 + wanted)

    @property
    def width(self) -> int:
        """How many whole jobs run at once, on the user's joblib backend if there is one."""
        return backend_width(self.n_jobs) if chosen_backend() else self.threads

    @property
    def leaves_the_process(self) -> bool:
        """Whether the user's joblib backend runs jobs in other processes."""
        backend = chosen_backend()
        return self.n_jobs != 1 and backend is not None and not getattr(backend, "uses_threads", False)

    def map[Job, Outcome](
        self, function: Callable[[Job], Outcome], jobs: Sequence[Job], label: str, long: bool = False
    ) -> Iterator[Outcome]:
        """Yield outcomes in the order of the jobs.

        A `long` job may take seconds in one kernel, so it never runs on the thread that must see Ctrl-C.
        """
        threads = self.threads if len(jobs) > 1 else 1
        outcomes = (
            _on_threads(function, jobs, threads) if long or threads > 1 else (function(job) for job in jobs)
        )
        with self.bar(label, len(jobs)) as advance, closing(outcomes):
            for outcome in outcomes:
                yield outcome
                advance()

    def run[Job](self, function: Callable[[Job], None], jobs: Sequence[Job], label: str) -> None:
        """Do jobs that write their own outcomes."""
        deque(self.map(function, jobs, label), maxlen=0)

    @contextmanager
    def bar(self, label: str, total: int) -> Iterator[Callable[[], None]]:
        """Give a function to call after each step. The bar appears once the work proves long."""
        started = time.monotonic()
        done = 0
        shown: Progress | None = None

        def advance() -> None:
            nonlocal done, shown
            done += 1
            if shown is None and self.progress and time.monotonic() - started > QUIET_SECONDS:
                console = Console(stderr=True)
                shown = Progress(console=console, transient=True, redirect_stdout=False)
                shown.add_task(label, total=total)
                if console.is_terminal or console.is_jupyter:
                    stack.enter_context(shown)
            if shown is not None:
                shown.update(shown.task_ids[0], completed=done)

        with ExitStack() as stack:
            yield advance
