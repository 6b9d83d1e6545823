"""The --scheduler option."""

from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager

from varimp.errors import InputError

CONNECT_SECONDS = 10


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Run refits and partitions on the Dask cluster at this address, if there is one."""
    if address is None:
        yield
        return
    import joblib

    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise InputError("--scheduler needs Dask. Install varimp with its dask extra.") from error
    try:
        client = Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, CONNECT_SECONDS)
        except TimeoutError as error:
            raise InputError(f"The scheduler at {address} has no workers.") from error
        try:
            with joblib.parallel_config(backend="dask", client=client):
                yield
        except KilledWorker as error:
            raise InputError("The same job killed several workers. They may need more memory.") from error
        except CancelledError as error:
            raise InputError(f"The scheduler at {address} was lost. With --cache, a run resumes.") from error
