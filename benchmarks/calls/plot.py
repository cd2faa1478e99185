"""Charts.

Each is drawn on a new figure and rendered by Agg. The peer is bare Matplotlib, which draws the same
lines, bands and text from arrays that are ready. A chart is made of those calls and cannot beat
them, so its ratio shows what checking, computing and labelling add.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from benchmarks.calls.case import Case, Peer
from jaxts import NormalPrediction, datasets, dbn, fmdbn, plot, screening, trends

ROWS, PIXELS = (100, 1000), (300, 600)
LEVELS, CANDIDATES = {"95%": 1.96, "80%": 1.28, "50%": 0.67}, ["BC", "BCBC", "BCDA"]


def chart(
    name: str,
    work: str,
    sizes: tuple[int, int],
    data: Callable[[int], tuple[Any, ...]],
    bare: Callable[..., Any],
) -> Case:
    """`bare` takes the axes, or the figure of a chart that has several, and then the data."""
    ours, whole = getattr(plot, name), name == "screening_chart"

    def render(draw: Callable[..., Any], size: int, *arguments: Any) -> None:
        figure = Figure((size / 100 if "pixels" in work else 9, 4.5), dpi=100)
        draw(figure if whole else figure.subplots(), *arguments)
        FigureCanvasAgg(figure).draw()

    def draw(target: Any, *arguments: Any) -> None:
        ours(*arguments, **{"figure" if whole else "ax": target})

    return Case(
        f"plot.{name}",
        work,
        sizes,
        lambda size, _: (size, *data(size)),
        functools.partial(render, draw),
        Peer("Matplotlib", lambda *given: functools.partial(render, bare, *given)),
        traceable=False,
        takes_frames=False,
    )


def walk(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=shape).cumsum(axis=0).astype(np.float32)


def predicted(rows: int) -> NormalPrediction:
    return NormalPrediction(walk(rows), np.ones(rows, np.float32), np.int32(0))


def bare_fan(ax: Axes, history: np.ndarray, prediction: NormalPrediction) -> None:
    mean, std, ahead = prediction.mean, prediction.std, np.arange(1, 13)
    ax.plot(np.arange(1 - len(history), 1), history, ".-", lw=1, ms=3, label="history")
    for name, z in LEVELS.items():
        ax.fill_between(ahead, mean - z * std, mean + z * std, label=f"{name} interval")
    ax.plot(ahead, mean, label="median")
    ax.set_xlabel("steps ahead")
    ax.legend(loc="upper center", ncols=5)


def bare_sensor(ax: Axes, prediction: NormalPrediction, assays: np.ndarray) -> None:
    mean, reach = prediction.mean, LEVELS["95%"] * prediction.std
    ax.fill_between(np.arange(len(mean)), mean - reach, mean + reach, label="95% interval")
    ax.plot(mean, label="estimate")
    ax.plot(assays, ".", label="assay")
    ax.set_xlabel("row")
    ax.legend(loc="upper center", ncols=3)


def classified(rows: int) -> tuple[fmdbn.Classification]:
    weights = np.exp(np.sin(walk(rows, 3) / 5))
    probabilities, labels = weights / weights.sum(axis=1, keepdims=True), weights.argmax(axis=1)
    zero = np.zeros((), np.int32)
    return (fmdbn.Classification(probabilities, labels, labels, zero, zero, (0, 1, 2)),)


def bare_classes(ax: Axes, result: fmdbn.Classification) -> None:
    rows = np.arange(len(result.targets))
    ax.stackplot(rows, result.probabilities.T, step="post", labels=list("012"), alpha=0.75, lw=0)
    for label in result.classes:
        ax.fill_between(rows, 1.03, 1.03 + 0.08 * (result.targets == label), step="post", lw=0)
    ax.set(xlabel="row", ylabel="probability")
    ax.legend(loc="upper left")


def field(points: int) -> tuple[np.ndarray, np.ndarray]:
    return 20 + walk(points), 6.0 * np.transpose(np.divmod(np.arange(points), int(points**0.5)))


def bare_field(ax: Axes, values: np.ndarray, points: np.ndarray) -> None:
    corners = 3 * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
    ax.add_collection(PolyCollection(list(points[:, None] + corners), array=values, cmap="gray"))
    for point, value in zip(points, values, strict=True):
        ax.text(*point, f"{value:.0f}", fontsize=7, ha="center", va="center")
    ax.autoscale()
    ax.set_axis_off()


def network(variables: int) -> tuple[dbn.Network]:
    links = {(i, (i + 1) % variables, 1 + 7 * i % 60): 0.5 for i in range(variables)}
    return (dbn.from_coefficients(links, dict.fromkeys(range(variables), 1.0)),)


def bare_graph(ax: Axes, model: dbn.Network) -> None:
    rows = range(len(model.names))
    ax.scatter([0] * len(rows), rows)
    for parent, child, lag in model.links():
        ax.annotate("", (0, child), (lag, parent), arrowprops={"arrowstyle": "-|>"})
        ax.plot(lag, parent, "o")
        ax.text(lag, parent, str(lag), fontsize=8)
    ax.set(yticks=rows, xlabel="steps ago")


@functools.cache
def explanation() -> tuple[dbn.Explanation]:
    return (dbn.explain(jax.random.key(0), *network(6), values={(5, 0): 2.0}),)


def bare_curves(ax: Axes, why: dbn.Explanation) -> None:
    chances, errors = (
        np.asarray(why.posterior)[..., -1].T,
        np.asarray(why.standard_error)[..., -1].T,
    )
    for variable, (chance, error) in enumerate(zip(chances[:5], errors, strict=False)):
        ax.plot(chance, label=f"variable {variable} in state 2")
        ax.fill_between(np.arange(len(chance)), chance - 2 * error, chance + 2 * error, alpha=0.2)
        ax.axhline(1 / 3, linestyle=":")
    ax.set(xlabel="steps ago", ylabel="probability")
    ax.legend(loc="upper left")


def mapped(rows: int) -> tuple[screening.Map, np.ndarray]:
    model = screening.Map(walk(8, 8, 5), np.ones(5, bool), np.int32(0))
    return model, np.random.default_rng(0).integers(8, size=(rows, 2))


def bare_map(ax: Axes, model: screening.Map, position: np.ndarray) -> None:
    ax.imshow(model.weights.mean(axis=2), cmap="gray")
    ax.plot(*position.T)
    for row, point in enumerate(position):
        ax.text(*point, str(row + 1), fontsize=7, bbox={"boxstyle": "circle,pad=0.1"})
    ax.set(xticks=[], yticks=[])


@functools.cache
def plant() -> tuple[np.ndarray, screening.Result]:
    rows = np.array(datasets.sensor_plant(jax.random.key(0), 1000 + 10 * ROWS[1], num_channels=5))
    rows[1050::200, 1] += 5
    return rows[1000:], screening.screen(screening.fit(rows[:1000]), rows[1000:])


def screened(rows: int) -> tuple[np.ndarray, screening.Result]:
    total = len(plant()[0])
    return jax.tree.map(lambda a: np.asarray(a)[:rows] if a.shape[:1] == (total,) else a, plant())


def bare_screening(figure: Figure, series: np.ndarray, result: screening.Result) -> None:
    top, *panels = figure.subplots(6, sharex=True)
    top.plot(result.score, linewidth=0.8)
    top.axhline(1, label="alarm limit")
    top.set_yscale("symlog", linthresh=1)
    for column, ax in enumerate(panels):
        bad = np.flatnonzero(result.sensor_fault[:, column])
        ax.plot(series[:, column], ".-", linewidth=0.8, markersize=1)
        ax.plot(bad, series[bad, column], ".", bad, result.repaired[bad, column], ".")
        ax.set_ylabel(f"channel {column}")
    figure.legend(loc="lower center")


def profile(rows: int) -> tuple[np.ndarray, np.ndarray]:
    t = np.linspace(0, 100, rows)
    return t, np.tanh((t - 40) / 15) + 0.05 * np.random.default_rng(0).normal(size=rows)


@functools.cache
def diagnosis() -> trends.Diagnosis:
    return trends.diagnose(*profile(100), CANDIDATES)


@functools.cache
def posterior() -> trends.Posterior:
    return trends.posterior(*profile(100), "BC")


def bare_episodes(ax: Axes, t: np.ndarray, y: np.ndarray, fit: trends.Fit) -> None:
    ax.plot(t, y, ".", markersize=3)
    ax.plot(np.linspace(0, 100, len(fit.fitted)), np.asarray(fit.fitted))
    for letter, start, end in (("B", 0, 40), ("C", 40, 100)):
        ax.axvspan(start, end, zorder=0)
        ax.text((start + end) / 2, 1, letter)


def bare_diagnosis(ax: Axes, result: trends.Diagnosis) -> None:
    ax.bar_label(ax.barh(CANDIDATES, np.asarray(result.probabilities)), fmt="%.2f")
    ax.set(xlabel="probability", xticks=[0, 0.5, 1])


def bare_transitions(ax: Axes, result: trends.Posterior) -> None:
    density = np.asarray(result.probabilities)[0]
    ax.fill_between(np.arange(len(density)), density, step="post", label="B to C")
    ax.plot([1, 2], [0, 0], "|-")
    ax.set(yticks=[], ylabel="density")
    ax.legend(title="90% intervals below")


WIDE = "one result, {} pixels wide"
CASES = [
    chart(
        "fan_chart", "12 steps after {} rows", ROWS, lambda n: (walk(n), predicted(12)), bare_fan
    ),
    chart("sensor_chart", "{} rows", ROWS, lambda n: (predicted(n), walk(n)), bare_sensor),
    chart("class_chart", "{} rows of 3 classes", ROWS, classified, bare_classes),
    chart("field_map", "{} points", (10, 52), field, bare_field),
    chart("lagged_graph", "{} variables", (3, 6), network, bare_graph),
    chart("lag_curves", WIDE, PIXELS, lambda _: explanation(), bare_curves),
    chart("map_path", "{} rows", (5, 20), mapped, bare_map),
    chart("screening_chart", "{} rows of 5 sensors", ROWS, screened, bare_screening),
    chart(
        "episode_chart", "{} rows", ROWS, lambda n: (*profile(n), posterior().fit), bare_episodes
    ),
    chart("diagnosis_chart", WIDE, PIXELS, lambda _: (diagnosis(),), bare_diagnosis),
    chart("transition_chart", WIDE, PIXELS, lambda _: (posterior(),), bare_transitions),
]
