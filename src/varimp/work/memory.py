"""Refuse a job that plainly can't fit, before it starts."""

from pathlib import Path

import psutil

from varimp.errors import InputError

TRIFLE = 2**27  # Smaller needs aren't worth a look at the system.
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_left() -> int:
    """The bytes that this process could still get if it had the machine, or its container, to itself."""
    process = psutil.Process()
    used = process.memory_info()
    limits = [psutil.virtual_memory().total]
    for file in map(Path, _CONTAINER_LIMITS):
        if file.exists() and (limit := file.read_text().strip()).isdigit():
            limits.append(int(limit))
    left = [limit - used.rss for limit in limits]
    if hasattr(process, "rlimit"):
        caps = (
            (process.rlimit(psutil.RLIMIT_AS)[0], used.vms),
            (process.rlimit(psutil.RLIMIT_DATA)[0], used.data),
        )
        left += [cap - taken for cap, taken in caps if cap != psutil.RLIM_INFINITY]
    return int(min(left))


def require_memory(n_bytes: float, job: str, remedy: str) -> None:
    if n_bytes > TRIFLE and n_bytes > (left := memory_left()):
        needed, free = f"{n_bytes / 2**30:,.1f} GB", f"{max(left, 0) / 2**30:,.1f} GB"
        raise InputError(f"{job} needs about {needed} of memory, and {free} is left. {remedy}")
