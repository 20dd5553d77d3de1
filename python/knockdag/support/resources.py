"""Threads, memory and the progress bar."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from knockdag.support.checks import whole_number

if TYPE_CHECKING:
    from tqdm import tqdm

_MOST_THREADS = 1024
_ALWAYS_FITS = 64 << 20


class TooLargeError(MemoryError):
    """A job that was refused before it began, because it would not fit in memory."""


def thread_count(threads: int | None = None) -> int:
    """The number of threads asked for, or by default one for each usable processor."""
    if threads is not None:
        return min(whole_number("threads", threads, 1), _MOST_THREADS)
    if hasattr(os, "sched_getaffinity"):
        return min(len(os.sched_getaffinity(0)), _MOST_THREADS)
    return os.cpu_count() or 1


def available_memory() -> int:
    """Bytes that this process can still take, within its own and its container's limits."""
    import psutil

    process = psutil.Process()
    usage = process.memory_info()
    room = [psutil.virtual_memory().available]
    if hasattr(process, "rlimit") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        room.append(cap - usage.vms)
    try:
        with open("/sys/fs/cgroup/memory.max") as limit:
            room.append(int(limit.read()) - usage.rss)
    except (OSError, ValueError):
        pass  # No container, or one without a limit.
    return max(min(room), 0)


def require_memory(nbytes: float, job: str, remedy: str) -> None:
    """Refuse a job that needs more memory than there is."""
    if nbytes > _ALWAYS_FITS and nbytes > (free := available_memory()):
        raise TooLargeError(
            f"{job} needs about {nbytes / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB "
            f"is free; {remedy}"
        )


def progress_bar(label: str, unit: str, total: int | None, show: bool | None) -> tqdm:
    """A bar on standard error. By default it appears once the work has taken two seconds."""
    from tqdm.auto import tqdm

    return tqdm(
        desc=label,
        unit=f" {unit}",
        total=total,
        disable=show is False,
        delay=0 if show else 2,
        mininterval=0.5,
        leave=False,
    )
