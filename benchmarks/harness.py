'''Timing, comparing and reporting, shared by every benchmark.

"""Title of its part of the page."""

def run(report):
    with report.table("Fitting", "What was measured, and how.") as rows:
        peer = require("some_library")  # If it is missing, the table is marked as skipped.
        ours, theirs = measure(lambda: fit(x)), measure_peer(lambda: peer.fit(x))
        rows.append({"rows": len(x), **ours.columns(), "speed-up": speedup(ours, theirs)})
'''

import contextlib
import dataclasses
import importlib
import importlib.metadata
import json
import os
import platform
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import jax
import numpy as np

RESULTS = Path(__file__).with_name("results")
# The distributions whose versions are recorded if a benchmark has loaded them, by module.
_PACKAGES = {name: name for name in ("jaxts", "jax", "jaxlib", "numpy", "scipy")}


class Skipped(Exception):
    """A peer or a data set is missing. Raised inside `Report.table`, it skips that table's rest."""


def require(module: str) -> ModuleType:
    """Import a peer and record its version, or skip the table."""
    try:
        imported = importlib.import_module(module)
    except ImportError as error:
        raise Skipped(f"`{module}` is not installed") from error
    top = module.partition(".")[0]
    if top not in _PACKAGES:
        _PACKAGES[top] = importlib.metadata.packages_distributions().get(top, [top])[0]
    return imported


@dataclasses.dataclass(frozen=True)
class Spread:
    """The median of repeated measurements, and their range."""

    median: float
    low: float
    high: float
    unit: str

    def __str__(self) -> str:
        return f"{cell(self.median)}{self.unit} ({cell(self.low)} to {cell(self.high)})"


@dataclasses.dataclass(frozen=True)
class Timing:
    """Seconds for the first call, which compiles, and for the warm calls after it.

    `peak_mb` is the most memory in use during the calls, and `extra_mb` its rise over the start.
    That is the process's resident memory on Linux, and the device's own on an accelerator.
    """

    result: Any
    cold: float
    warm: tuple[float, ...]
    peak_mb: float | None
    extra_mb: float | None
    threads: int | None = None

    @property
    def seconds(self) -> float:
        """The median warm time."""
        return statistics.median(self.warm)

    def per(self, items: int) -> "Timing":
        """The warm times shared among the `items` that each call handled."""
        return dataclasses.replace(self, warm=tuple(t / items for t in self.warm))

    def columns(self) -> dict[str, Any]:
        """The standard columns of a table row."""
        warm = Spread(1e3 * self.seconds, 1e3 * min(self.warm), 1e3 * max(self.warm), "")
        return {"first call (s)": self.cold, "warm (ms)": warm, "peak rise (MB)": self.extra_mb}


def measure(call: Callable[[], Any], repeats: int = 7) -> Timing:
    """Time `call` once cold and `repeats` times warm, waiting for its result each time."""
    before = _peak_mb(reset=True)
    result, cold = _timed(call)
    warm = tuple(_timed(call)[1] for _ in range(repeats))
    peak = _peak_mb()
    extra = None if peak is None or before is None else peak - before
    return Timing(result, cold, warm, peak, extra)


def measure_peer(call: Callable[[], Any], repeats: int = 5) -> Timing:
    """`measure` at the better of 1 and 2 BLAS threads."""
    timings = []
    for threads in (1, 2):
        with require("threadpoolctl").threadpool_limits(threads):
            timings.append(dataclasses.replace(measure(call, repeats), threads=threads))
    best = min(timings, key=lambda timing: timing.seconds)
    # Only the very first call was cold.
    return dataclasses.replace(timings[0], warm=best.warm, threads=best.threads)


def speedup(ours: Timing, peer: Timing) -> Spread:
    """How many times faster we are: the ratio of medians, and of the worst and best pairings."""
    low, high = min(peer.warm) / max(ours.warm), max(peer.warm) / min(ours.warm)
    return Spread(peer.seconds / ours.seconds, low, high, "x")


def _timed(call: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    result = jax.block_until_ready(call())
    return result, time.perf_counter() - start


def _peak_mb(reset: bool = False) -> float | None:
    if stats := jax.local_devices()[0].memory_stats():
        # A device's peak cannot be reset, so there it is an upper bound.
        return stats["bytes_in_use" if reset else "peak_bytes_in_use"] / 1e6
    try:
        if reset:
            Path("/proc/self/clear_refs").write_text("5")
        found = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    except OSError:
        return None
    return int(found[1]) * 1024 / 1e6 if found else None


@dataclasses.dataclass
class Table:
    """Rows of named cells. `skipped` says why it is empty or cut short."""

    title: str
    note: str
    rows: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    skipped: str | None = None

    def grid(self) -> str:
        """The rows in Markdown."""
        names = list(dict.fromkeys(name for row in self.rows for name in row))
        cells = [[cell(row.get(name)) for name in names] for row in self.rows]
        lines = [names, ["---"] * len(names), *cells] if cells else []
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)

    def body(self) -> str:
        """All but the title, in Markdown."""
        skipped = f"Skipped: {self.skipped}." if self.skipped else ""
        return "\n\n".join(filter(None, [self.note, self.grid(), skipped]))


@dataclasses.dataclass
class Report:
    """The tables of one family."""

    name: str
    description: str
    data: Path | None = None
    tables: list[Table] = dataclasses.field(default_factory=list)

    @contextlib.contextmanager
    def table(self, title: str, note: str = "") -> Iterator[list[dict[str, Any]]]:
        """Collect a table's rows, one dict each, and print it."""
        table = Table(title, note)
        try:
            yield table.rows
        except Skipped as reason:
            table.skipped = str(reason)
        self.tables.append(table)
        print(title, table.body(), sep="\n\n", end="\n\n", flush=True)

    def data_file(self, name: str) -> Path:
        """The file of that name at any depth under `--data`, or skip the table."""
        if self.data is None:
            raise Skipped(f"it needs `--data DIR` with `{name}`")
        if found := sorted(self.data.rglob(name)):
            return found[0]
        raise Skipped(f"`{name}` is not in the data folder")

    def write(self) -> None:
        """Record the tables."""
        tables = [dataclasses.asdict(table) for table in self.tables]
        write_record(self.name, self.description, " --data DIR" if self.data else "", tables=tables)


def write_record(name: str, description: str, options: str = "", **figures: Any) -> None:
    """Write `results/<name>.json`, with the command, the device and the versions."""
    record = {"command": f"python -m benchmarks {name}{options}", "description": description}
    record |= {"device": _device(), "versions": _versions(), **figures}
    text = json.dumps(record, indent=1, default=_plain)
    (RESULTS / f"{name}.json").write_text(text + "\n", "utf-8")


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic | np.ndarray | jax.Array) else value


def cell(value: Any) -> str:
    value = _plain(value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.3g}"
    return "" if value is None else str(value)


def _device() -> str:
    device = jax.devices()[0]
    if device.platform != "cpu":
        return f"{jax.device_count()} x {device.device_kind}"
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return f"{cores} CPU cores ({model[1] if model else platform.machine()})"


def _versions() -> dict[str, str]:
    versions = {"Python": platform.python_version()}
    for module, distribution in _PACKAGES.items():
        if module in sys.modules:
            with contextlib.suppress(importlib.metadata.PackageNotFoundError):
                versions[distribution] = importlib.metadata.version(distribution)
    return versions
