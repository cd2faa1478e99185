"""Simulators.

The NumPy peers are lean versions of the same equations, with SciPy's `lfilter` for linear
recursions; they check no input. Drawing the random numbers is most of the work on both sides.
A floor counts 100 operations for each random number.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from benchmarks.calls.case import Case, Floor, Peer
from benchmarks.harness import require
from jaxts import datasets

ROWS = (500, 20_000)
PER_DRAW = 100

Generator = np.random.Generator


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Size:
    """A count that stays static under `jit`."""

    count: int


def simulator(
    name: str, work: str, sizes: tuple[int, int], call: Callable[[Any, int], Any], rival: Any
) -> Case:
    def arguments(size: int, seed: int) -> tuple[Any, Size]:
        return jax.random.key(seed), Size(size)

    def sized(key: Any, size: Size) -> Any:
        return call(key, size.count)

    return Case(f"datasets.{name}", work, sizes, arguments, sized, rival, takes_frames=False)


def series(name: str, rival: Any, sizes: tuple[int, int] = ROWS) -> Case:
    return simulator(name, "{} rows", sizes, getattr(datasets, name), rival)


def spoiler(name: str, work: str, row: tuple[int, ...], call: Any, rival: Peer) -> Case:
    def arguments(rows: int, seed: int) -> tuple[Any, np.ndarray]:
        values = np.random.default_rng(seed).uniform(1, 30, (rows, *row))
        return jax.random.key(seed), values.astype(np.float32)

    sizes = ROWS if len(row) == 1 else (20, 200)
    return Case(f"datasets.{name}", work, sizes, arguments, call, rival, takes_frames=len(row) == 1)


def numpy(simulate: Callable[[Generator, Any], Any]) -> Peer:
    def prepare(_: Any, given: Any) -> Callable[[], Any]:
        argument = given.count if isinstance(given, Size) else given
        return lambda: simulate(np.random.default_rng(0), argument)

    return Peer("NumPy", prepare)


def draws(per_item: int, item: str) -> Floor:
    return Floor(f"{per_item:,} draws {item}", lambda size: PER_DRAW * per_item * size)


def normal(rng: Generator, *shape: int) -> np.ndarray:
    return rng.standard_normal(shape, np.float32)


def filtered(drive: np.ndarray, persistence: float) -> np.ndarray:
    return require("scipy.signal").lfilter([1], [1, -persistence], drive)


def wander(rng: Generator, persistence: float, *shape: int) -> np.ndarray:
    """AR(1) series of unit variance along the last axis."""
    return filtered((1 - persistence**2) ** 0.5 * normal(rng, *shape), persistence)


def reservoirpy(_: Any, size: Size) -> Callable[[], Any]:
    simulate = require("reservoirpy.datasets").mackey_glass
    return lambda: simulate(500 + size.count, seed=0)


def gas_flow(rng: Generator, rows: int) -> np.ndarray:
    rows += 300
    stove, since = np.divmod(np.cumsum(1 + 0.25 * normal(rng, rows), dtype=float) % 120, 40)
    idle = np.where(since < 12, np.array([85.0, 100, 92])[stove.astype(int)], 0)
    released = filtered((1 - np.exp(-0.5)) * idle, np.exp(-0.5))
    return (480 + 15 * wander(rng, np.exp(-1 / 90), rows) + released + 5 * normal(rng, rows))[300:]


def level_dependent_noise(rng: Generator, rows: int) -> np.ndarray:
    level, levels = 0.0, []
    for noise in normal(rng, 200 + rows).tolist():
        levels.append(level := 0.9 * level + 5 ** (math.tanh(level) / 2) * noise)
    return np.array(levels[200:])


def hammerstein(rng: Generator, rows: int) -> np.ndarray:
    poles = np.array([0.98, 0.98, 0.97]) * np.exp(1j * np.array([1.0, 1.6, 0.4]))
    x, errors = 2**0.5 * normal(rng, 200 + rows), normal(rng, 200 + rows)
    drive = np.convolve(x * np.sin(np.pi * x) / np.pi, [1, 0.8, 0.3, 0.4])[: len(x)] + 0.03 * errors
    return require("scipy.signal").lfilter([1], np.poly([*poles, *poles.conj()]), drive)[200:]


def multimode(rng: Generator, rows: int) -> tuple[np.ndarray, ...]:
    chance = 60 * rng.random(rows, np.float32)
    mode = np.cumsum((chance < 1).astype(int) + (chance < 0.5)) % 3
    u, v, w = inputs = 0.4 * wander(rng, 0.7, 3, rows)
    truth = np.choose(mode, [1 + 2 * u - v + w, np.sin(4 * u) + v - 1, 3 * u * v - 2 * w])
    points = np.array([(-1.0, 0, 1), (1, -1, 0), (0, 1, -1)])
    return points[mode] + inputs.T, truth + 0.1 * normal(rng, rows), truth, mode


def drifting(rng: Generator, rows: int) -> tuple[np.ndarray, ...]:
    x, slow = wander(rng, 0.95, 5, 200 + rows), wander(rng, 0.9995, 4, 200 + rows) / 2
    effects = np.stack([np.roll(x[0], 5), -np.tanh(np.roll(x[1], 12)), np.roll(x[2], 2) ** 2 / 3])
    truth = 5 + filtered((slow[3] + ((1 + slow[:3]) * effects).sum(axis=0)) / 4, 0.75)[200:]
    return x.T[200:], truth + 0.1 * normal(rng, rows), truth


def sensor_plant(rng: Generator, rows: int) -> np.ndarray:
    mix = normal(rng, 3, 12)
    mix *= 0.96**0.5 / np.linalg.norm(mix, axis=0)
    return wander(rng, 0.8, 3, rows).T @ mix + 0.2 * normal(rng, rows, 12)


def planted_network(rng: Generator, count: int) -> tuple[np.ndarray, ...]:
    parents = np.argpartition(rng.random((count, count), np.float32) - np.eye(count), 3)[:, :3]
    return parents, rng.integers(1, 61, (count, 3)), rng.dirichlet([0.3] * 3, (count, 27))


def xor_network(rng: Generator, count: int) -> tuple[np.ndarray, ...]:
    parents, lags, tables = (
        np.full((count, 2), -1),
        np.zeros((count, 2)),
        np.full((count, 4, 2), 0.5),
    )
    parents[-1], lags[-1] = rng.choice(count - 1, 2, replace=False), rng.integers(1, 61, 2)
    tables[-1] = 0.9 * np.eye(2)[[0, 1, 1, 0]] + 0.05
    return parents, lags, tables


def hide_scattered(rng: Generator, values: np.ndarray) -> np.ndarray:
    return np.where(rng.random(values.shape, np.float32) < 0.1, np.nan, values)


def hide_blocks(rng: Generator, values: np.ndarray) -> np.ndarray:
    rows, columns = values.shape
    lost = np.repeat(rng.random((columns, rows // 20 + 2)) < 0.1, 20, axis=1)
    shifted = [
        own[start : start + rows]
        for own, start in zip(lost, rng.integers(20, size=columns), strict=True)
    ]
    return np.where(np.transpose(shifted), np.nan, values)


def inject_fault(rng: Generator, values: np.ndarray) -> tuple[np.ndarray, ...]:
    spoilt, faulty = values.copy(), np.zeros(values.shape, bool)
    spoilt[100:200, 1] += normal(rng, 100)
    faulty[100:200, 1] = ~np.isnan(values[100:200, 1])
    return spoilt, faulty


def inject_lapses(rng: Generator, tests: np.ndarray) -> tuple[np.ndarray, ...]:
    place, depth = rng.random((2, *tests.shape), np.float32)
    struck = (rng.random((*tests.shape[:2], 1)) < 0.15) & (place < 0.25) & (tests > 0)
    return np.where(struck, depth * tests, tests), struck.any(axis=2)


@functools.cache
def networks() -> list[Any]:
    with jax.ensure_compile_time_eval():
        return [datasets.planted_network(jax.random.key(seed)) for seed in (0, 1)]


def regime_switches(key: Any, rows: int) -> Any:
    return datasets.regime_switches(key, networks(), [(0, rows // 2), (1, rows - rows // 2)]).values


CASES = [
    series("mackey_glass", Peer("ReservoirPy", reservoirpy), (500, 10_000)),
    series("gas_flow", numpy(gas_flow)),
    series("level_dependent_noise", numpy(level_dependent_noise)),
    series("hammerstein", numpy(hammerstein)),
    series("multimode", numpy(multimode)),
    series("drifting", numpy(drifting)),
    series("sensor_plant", numpy(sensor_plant)),
    series("switching_network", draws(7, "a row")),
    simulator(
        "process_unit",
        "{} rows",
        ROWS,
        lambda key, rows: datasets.process_unit(key, rows).values,
        draws(8, "a row"),
    ),
    simulator(
        "regime_switches", "{} rows of two networks", ROWS, regime_switches, draws(22, "a row")
    ),
    *(
        simulator(name, "{} variables", (11, 50), getattr(datasets, name), numpy(peer))
        for name, peer in (("planted_network", planted_network), ("xor_network", xor_network))
    ),
    simulator(
        "penicillin",
        "{} hours",
        (50, 200),
        lambda key, hours: datasets.penicillin(key, hours=hours),
        Floor("10 steps an hour of 1,000 operations", lambda hours: 1e4 * hours),
    ),
    simulator("visual_fields", "{} eyes", (10, 100), datasets.visual_fields, draws(2376, "an eye")),
    Case(
        "datasets.field_grid",
        "{} grids",
        (1, 10),
        lambda count, _: (count,),
        lambda count: [datasets.field_grid() for _ in range(count)],
        Floor("10 operations for each of 100 points", lambda count: 1e3 * count),
        traceable=False,
        takes_frames=False,
    ),
    spoiler(
        "hide_scattered",
        "{} rows of 5 variables",
        (5,),
        lambda key, values: datasets.hide_scattered(key, values, 0.1),
        numpy(hide_scattered),
    ),
    spoiler(
        "hide_blocks",
        "{} rows of 5 variables",
        (5,),
        lambda key, values: datasets.hide_blocks(key, values, 0.1, 20),
        numpy(hide_blocks),
    ),
    spoiler(
        "inject_fault",
        "100 noisy rows among {} of 5 sensors",
        (5,),
        functools.partial(
            datasets.inject_fault, kind="noisy", channel=1, start=100, length=100, size=1.0
        ),
        numpy(inject_fault),
    ),
    spoiler(
        "inject_lapses",
        "{} subjects with 10 tests of 52 points",
        (10, 52),
        datasets.inject_lapses,
        numpy(inject_lapses),
    ),
]
