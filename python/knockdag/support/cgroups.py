"""The limits that Linux control groups put on this process, as in a container or a Slurm job.

psutil knows none of them, and joblib only the quota of the topmost group.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Iterator
from pathlib import Path

_PROCESS = Path("/proc/self")
# The files of a limit and of its use, and the prefix of the counters, in versions 2 and 1.
_MEMORY_FILES = (
    ("memory.max", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)


def memory_left() -> Iterator[int]:
    """The bytes left under each limit. Cached files do not count, since the kernel drops them."""
    for folder in _folders("memory"):
        counters = _words(folder / "memory.stat")
        counts = dict(zip(counters[::2], counters[1::2], strict=True))
        for limit, usage, prefix in _MEMORY_FILES:
            if (cap := "".join(_words(folder / limit))).isdigit():
                cached = (counts.get(f"{prefix}{kind}_file", 0) for kind in ("active", "inactive"))
                yield int(cap) - sum(map(int, _words(folder / usage))) + sum(map(int, cached))


@functools.cache
def processor_quotas() -> tuple[int, ...]:
    """The number of processors that each quota keeps busy."""
    files = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    quotas = ([word for name in files for word in _words(at / name)] for at in _folders("cpu"))
    return tuple(
        math.ceil(int(words[0]) / int(words[1])) for words in quotas if words and words[0].isdigit()
    )


def _folders(controller: str) -> Iterator[Path]:
    """This process's group and those above it, each of which may set a limit."""
    groups: dict[str, Path] = {}
    for line in _text(_PROCESS / "cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        groups |= dict.fromkeys(controllers.split(","), Path(group))
    for line in _text(_PROCESS / "mountinfo").splitlines():
        fields = line.split(" ")
        (root, mount), (kind, _, options) = fields[3:5], fields[-3:]
        key = "" if kind == "cgroup2" else controller
        if kind.startswith("cgroup") and key in groups and key in ["", *options.split(",")]:
            # A container has only its own part of the tree mounted.
            is_inside = groups[key].is_relative_to(root)
            below = groups[key].relative_to(root) if is_inside else Path()
            yield from (mount / part for part in (below, *below.parents))


def _words(path: Path) -> list[str]:
    return _text(path).split()


def _text(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text("utf-8", "surrogateescape")
    return ""
