"""How one public function is timed.

Case(
    "regression.fit_lssvr",
    "{} rows of 5 inputs",
    sizes=(50, 300),
    arguments=lambda rows, seed: inputs_and_target(rows, seed),
    call=lambda x, y: regression.fit_lssvr(x, y, width=2.0, ridge=0.1),
    rival=Peer("scikit-learn", lambda x, y: lambda: KernelRidge(0.1, kernel="rbf").fit(x, y)),
)
"""

import contextlib
import dataclasses
import functools
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
import pandas as pd

from benchmarks.harness import Skipped, Timing, measure, measure_peer, speedup
from jaxts import StatusWarning
from jaxts._core import is_key

BATCH = 16
LONGER_INPUTS = 4
_WARM_SECONDS = 0.2
_MOST_REPEATS = 51
# A peer that takes longer than this, and not because it compiles, is run once.
_SLOW_PEER_SECONDS = 1.0


@dataclasses.dataclass(frozen=True)
class Peer:
    """The fastest other tool for the same work."""

    name: str
    prepare: Callable[..., Callable[[], Any]]
    """From the case's arguments to the call that is timed."""
    largest: float = np.inf
    """The size past which it takes too long to run."""


@dataclasses.dataclass(frozen=True)
class Floor:
    """For work that no other tool does: its arithmetic, at the speed of a large matrix product."""

    formula: str
    operations: Callable[[int], float]


@dataclasses.dataclass(frozen=True)
class Case:
    name: str
    work: str
    """What is computed, with `{}` for the size."""
    sizes: tuple[int, int]
    """A small and a usual size. Ten times the usual is timed too."""
    arguments: Callable[[int, int], tuple[Any, ...]]
    """From a size and a seed. NumPy arrays and keys differ within a batch; the rest is shared."""
    call: Callable[..., Any]
    rival: Peer | Floor
    traceable: bool = True
    """False for a function that works on the host, or returns Python objects."""
    takes_frames: bool = True


def time_case(case: Case) -> dict[str, Any]:
    """The case's timings by interface, in a form that JSON can hold."""
    small, usual = case.sizes
    sizes = {"small": small, "usual": usual, "10x": 10 * usual}
    arguments = {label: case.arguments(size, 0) for label, size in sizes.items()}
    longer = [case.arguments(small + extra, 0) for extra in range(1, LONGER_INPUTS + 1)]
    members = [case.arguments(small, seed) for seed in range(BATCH if case.traceable else 0)]

    jax.clear_caches()
    with warnings.catch_warnings(action="ignore", category=StatusWarning):
        ours = {label: _measure(case.call, given) for label, given in arguments.items()}
        recompiled = sum(_compiles(case.call, given) for given in longer)
        if case.takes_frames:
            ours["frame"] = _measure(case.call, tuple(map(_as_frame, arguments["usual"])))
        if case.traceable:
            ours["jit"] = _measure(jax.jit(case.call), jax.device_put(arguments["small"]))
            ours["batch"] = _measure_batch(case.call, members).per(BATCH)

    theirs = {label: _rival(case.rival, size, arguments[label]) for label, size in sizes.items()}
    theirs |= {"frame": theirs["usual"], "jit": theirs["small"], "batch": theirs["small"]}
    is_peer = isinstance(case.rival, Peer)
    return {
        "function": case.name,
        "work": case.work.format(" / ".join(f"{size:,}" for size in case.sizes)),
        "peer" if is_peer else "floor": case.rival.name if is_peer else case.rival.formula,
        "recompiled": recompiled,
        "calls": {label: _summary(timing, theirs[label]) for label, timing in ours.items()},
    }


def _summary(ours: Timing, theirs: Timing | None) -> dict[str, Any]:
    summary = {"first": ours.cold, "warm": ours.seconds, "peak rise (MB)": ours.extra_mb}
    if theirs is not None:
        ratio = speedup(ours, theirs)
        summary |= {"rival's first": theirs.cold, "rival's warm": theirs.seconds}
        summary |= {"speed-up": ratio.median, "lowest": ratio.low, "highest": ratio.high}
    return {name: value and float(f"{value:.3g}") for name, value in summary.items()}


def _repeats(seconds: float) -> int:
    return int(np.clip(_WARM_SECONDS / seconds, 2, _MOST_REPEATS))


def _measure(call: Callable[..., Any], arguments: tuple[Any, ...]) -> Timing:
    bound = functools.partial(call, *arguments)
    first = measure(bound, repeats=1)
    more = measure(bound, _repeats(first.seconds)).warm if first.seconds < 1 else ()
    return dataclasses.replace(first, result=None, warm=first.warm + more)


def _measure_batch(call: Callable[..., Any], members: list[tuple[Any, ...]]) -> Timing:
    axes = [0 if isinstance(first, np.ndarray) or is_key(first) else None for first in members[0]]
    stacked = tuple(
        values[0] if axis is None else jax.numpy.stack(values)
        for values, axis in zip(zip(*members, strict=True), axes, strict=True)
    )
    return _measure(jax.jit(jax.vmap(call, axes)), jax.device_put(stacked))


def _as_frame(argument: Any) -> Any:
    if not isinstance(argument, np.ndarray) or argument.ndim not in (1, 2):
        return argument
    index = pd.date_range("2024", periods=len(argument), freq="min")
    return pd.Series(argument, index) if argument.ndim == 1 else pd.DataFrame(argument, index)


def _compiles(call: Callable[..., Any], arguments: tuple[Any, ...]) -> bool:
    with _compilations() as seen:
        call(*arguments)
    return bool(seen)


@contextlib.contextmanager
def _compilations() -> Iterator[list[float]]:
    seen = []

    def listen(event: str, duration_secs: float, **_: Any) -> None:
        if event.endswith("backend_compile_duration"):
            seen.append(duration_secs)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield seen
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def _rival(rival: Peer | Floor, size: int, arguments: tuple[Any, ...]) -> Timing | None:
    if isinstance(rival, Floor):
        dispatch, per_operation = _machine()
        seconds = dispatch + per_operation * rival.operations(size)
        return Timing(None, seconds, (seconds,), None, None)
    if size > rival.largest:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            call = rival.prepare(*arguments)
            with _compilations() as compiled:
                first = measure(call, repeats=0)
            if first.cold > _SLOW_PEER_SECONDS and not compiled:
                return dataclasses.replace(first, warm=(first.cold,))
            timing = measure_peer(call, max(1, _repeats(first.cold) // 2))
    except Skipped:
        return None
    # BLAS threads spin for a while after a call, which would slow whatever is timed next.
    time.sleep(0.1)
    return dataclasses.replace(timing, cold=first.cold)


@functools.cache
def _machine() -> tuple[float, float]:
    """Seconds for an empty jitted call, and for one operation of a large float32 product."""
    side = 1024
    matrix = jax.numpy.ones((side, side))
    empty = _measure(jax.jit(lambda a: a + 1), (matrix[0, 0],))
    product = _measure(
        jax.jit(functools.partial(jax.numpy.dot, precision="highest")), (matrix,) * 2
    )
    return empty.seconds, product.seconds / (2 * side**3)
