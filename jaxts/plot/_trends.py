"""Episodes of a shape-constrained spline, and the posteriors of its sequence and transitions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from jaxts import trends
from jaxts._core import as_count, as_vector, has_failed
from jaxts.plot._axes import new_axes, shorten_dates, time_axis

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# An episode's hue gives its slope, and its depth the curvature.
_SHADES = {
    "A": "#fde3cf",
    "E": "#fbd0b0",
    "L": "#fbd0b0",
    "D": "#f7b98c",
    "B": "#b5d4ee",
    "G": "#cbe1f3",
    "U": "#cbe1f3",
    "C": "#e2eef9",
    "P": "#e3ddf0",
    "N": "#dcefd9",
}
_NEUTRAL, _LINE = "#eeeeee", "#0b3d6b"
_CURVE_POINTS = 512
_CROWDED = 0.03


def episode_chart(
    t: Any, y: Any, fit: trends.Fit, *, label: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the data and the fitted curve, with each episode shaded and lettered.

    `label` names the vertical axis in plain text. Durations are drawn in days. Without `ax`, a new
    pyplot figure is made.
    """
    _check_single(fit, "fit")
    clock, values = fit.clock, np.asarray(as_vector(y, "y"))
    times = clock.restore(np.asarray(clock.since_origin(t, "t")) / np.asarray(clock.span))
    if len(times) != len(values):
        raise ValueError(f"`t` has {len(times)} rows, but `y` has {len(values)}.")
    grid = clock.restore(np.linspace(0, 1, _CURVE_POINTS))

    ax = new_axes() if ax is None else ax
    ax.plot(_drawable(times), values, ".", color="0.45", markersize=3)
    ax.plot(_drawable(grid), trends.evaluate(fit, grid).value, color=_LINE, linewidth=1.5)
    first, last = _drawable(grid[[0, -1]])
    previous, row = -np.inf, 0
    for letter, *edges in fit.episodes:
        start, end = _drawable(np.array(edges))
        ax.axvspan(start, end, facecolor=_SHADES.get(letter, _NEUTRAL), edgecolor="white", zorder=0)
        middle = start + (end - start) / 2
        # The letters of short episodes step down, so that they do not overlap.
        place = (middle - first) / (last - first)
        previous, row = place, row + 1 if place - previous < _CROWDED else 0
        offset = {"xytext": (0, -14 - 12 * row), "textcoords": "offset points"}
        ax.annotate(letter, (middle, 1), xycoords=("data", "axes fraction"), ha="center", **offset)
    shorten_dates(ax, grid)
    ax.margins(x=0, y=0.12)
    if label is not None:
        ax.set_ylabel(label, parse_math=False)
    return ax


def diagnosis_chart(diagnosis: trends.Diagnosis, *, top: int = 8, ax: Axes | None = None) -> Axes:
    """Draw a bar for each of the `top` most probable candidates, in the order they were given.

    If the diagnosis has raised its alarm, the bars are grey and the axis says so.
    """
    _check_single(diagnosis, "diagnosis")
    probabilities = np.asarray(diagnosis.probabilities)
    shown = np.sort(np.argsort(-probabilities, kind="stable")[: as_count(top, "top")])
    pairs = [(diagnosis.names[i], diagnosis.candidates[i]) for i in shown]
    labels = [name if name == letters else f"{name} ({letters})" for name, letters in pairs]

    ax = new_axes() if ax is None else ax
    places = np.arange(len(shown))
    bars = ax.barh(places, probabilities[shown], color="0.6" if diagnosis.alarm else _LINE)
    ax.bar_label(bars, fmt="%.2f", padding=3)
    ax.set_yticks(places, labels, parse_math=False)
    ax.set(xlim=(0, 1.2), xticks=np.linspace(0, 1, 3), ylim=(len(shown) - 0.4, -0.6))
    ax.set_xlabel("probability, but no candidate fits" if diagnosis.alarm else "probability")
    return ax


def transition_chart(
    posterior: trends.Posterior, *, level: float = 0.9, ax: Axes | None = None
) -> Axes:
    """Draw the density of each transition's time, with its credible interval at `level` below."""
    _check_single(posterior, "posterior")
    sequence, knots = posterior.fit.sequence, _drawable(posterior.fit.knots)
    if len(sequence) == 1:
        raise ValueError(f"`posterior` is of {sequence!r}, which has no transitions to draw.")
    widths = np.diff(np.asarray(posterior.fit.spline.knots))[: len(knots) - 1]
    densities = np.asarray(posterior.probabilities)[:, : len(widths)] / widths
    densities /= densities.max()
    intervals = _drawable(np.stack(posterior.interval(level), axis=1))

    ax = new_axes() if ax is None else ax
    for i, (density, interval) in enumerate(zip(densities, intervals, strict=True)):
        name, colour = f"{sequence[i]} to {sequence[i + 1]}", f"C{i}"
        steps = np.pad(density, (0, 1))
        # Hatching shows both of two densities that coincide.
        style = {"facecolor": (colour, 0.3), "hatch": "/\\|-"[i % 4] * 3, "edgecolor": colour}
        ax.fill_between(knots, steps, step="post", lw=0, label=name, **style)
        ax.plot(interval, [-0.05 * (i + 1)] * 2, "|-", color=colour)
    ax.set(yticks=[], ylabel="density", xlim=(knots[0], knots[-1]))
    shorten_dates(ax, knots)
    ax.legend(title=f"{100 * level:g}% intervals below", frameon=False)
    return ax


def _check_single(result: trends.Fit | trends.Diagnosis | trends.Posterior, name: str) -> None:
    if result.status.ndim:
        raise ValueError(f"`{name}` is a batch. Take one member with `jax.tree.map` first.")
    if has_failed(result.status):
        raise ValueError(f"`{name}` has failed, so there is nothing to draw. See its `status`.")


def _drawable(times: np.ndarray) -> np.ndarray:
    return time_axis(times.ravel(), times.size).reshape(times.shape)
