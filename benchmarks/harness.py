"""What every benchmark shares: options, timing, peak memory and Markdown tables."""

from __future__ import annotations

import argparse
import ctypes
import multiprocessing
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

Result = TypeVar("Result")


def option_parser(description: str | None) -> argparse.ArgumentParser:
    """A parser with `--quick` and `--seed`; add a script's own options to it."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="small inputs, a few seconds")
    parser.add_argument("--seed", type=int, default=0, help="the seed of the inputs")
    return parser


def timed(
    call: Callable[[], Result],
    *,
    repeats: int = 5,
    budget: float = 1.0,
    clock: Callable[[], float] = time.perf_counter,
) -> tuple[float, Result]:
    """The least seconds of up to `repeats` calls, and a result. Repeats stop after `budget` s."""
    times: list[float] = []
    while True:
        start = clock()
        result = call()
        times.append(clock() - start)
        if len(times) >= repeats or sum(times) >= budget:
            return min(times), result
        del result


def peak_memory(prepare: Callable[..., Callable[[], object]], *arguments: Any) -> int:
    """The most bytes that a call adds to a fresh process (Linux with glibc only).

    `prepare(*arguments)` runs in that process, builds the input and returns the call to measure.
    It must be a module-level function. What it holds when it returns is not counted.
    """
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_added_memory, prepare, arguments).result()


def _added_memory(prepare: Callable[..., Callable[[], object]], arguments: Sequence[Any]) -> int:
    return added_memory(prepare(*arguments))[0]


def added_memory(call: Callable[[], Result]) -> tuple[int, Result]:
    """The most bytes that a call adds to this process, and its result."""
    ctypes.CDLL(None).malloc_trim(0)  # Or the call could reuse freed pages unseen.
    Path("/proc/self/clear_refs").write_text("5")  # Lowers the recorded peak to the present size.
    before = _peak_resident()
    result = call()
    return _peak_resident() - before, result


def _peak_resident() -> int:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


def figure(value: float) -> str:
    """Three significant digits, or every digit before the point."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size:
            return f"{figure(seconds / size)} {unit}"
    return f"{figure(seconds * 1e9)} ns"


def megabytes(nbytes: float) -> str:
    return f"{figure(nbytes / 1e6)} MB"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is known."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        cells = (figure(cell) if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
