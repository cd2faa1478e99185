"""Forecast a simulated glaucoma cohort: `python examples/visual_fields.py`.

One model is fitted to 60 eyes. It forecasts the last four visits of 22 others from their earlier
visits, beside a fit to each eye alone and two simple rules. The eye that worsened most is drawn.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
from jaxtyping import Array, Float
from matplotlib.figure import Figure

from jaxts import Prediction, datasets, metrics, plot, var

EYES, TRAINING_EYES, MAX_VISITS, HORIZON = 82, 60, 24, 4


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("visual_fields.png"))
    output = parser.parse_args(arguments).output
    if not output.parent.is_dir():
        parser.error(f"--output: {output.parent} is not a folder")

    grid = datasets.field_grid("24-2")
    neighbours = var.neighbourhood(grid, groups=grid[:, 1] > 0)
    cohort = datasets.visual_fields(jax.random.key(0), EYES, max_visits=MAX_VISITS)
    fields, _, years = jax.device_get(cohort)
    model = var.fit_cohort(
        fields[:TRAINING_EYES], times=years[:TRAINING_EYES], neighbours=neighbours
    )

    def forecast(model: var.Model, eye: Array, times: Array) -> Prediction:
        past, future = times[:-HORIZON], times[-HORIZON:]
        return var.forecast(model, eye[:-HORIZON], HORIZON, times=past, future_times=future)

    def forecast_alone(eye: Array, times: Array) -> Prediction:
        own = var.fit(eye[:-HORIZON], times=times[:-HORIZON], neighbours=neighbours)
        return forecast(own, eye, times)

    fields, years = fields[TRAINING_EYES:], years[TRAINING_EYES:]
    history, actual = fields[:, :-HORIZON], fields[:, -HORIZON:]
    pooled = jax.vmap(forecast, (None, 0, 0))(model, fields, years)
    alone = jax.vmap(forecast_alone)(fields, years)

    print(f"{'':<16}{'RMSE (dB)':>10}{'in 95% interval':>17}")
    for name, p in (("cohort model", pooled), ("each eye alone", alone)):
        print(f"{name:<16}{metrics.rmse(actual, p):>10.2f}{metrics.picp(actual, p):>17.1%}")
    for name, rule in (
        ("last value", history[:, -1]),
        ("mean so far", np.nanmean(history, axis=1)),
    ):
        print(f"{name:<16}{metrics.rmse(actual, np.repeat(rule[:, None], HORIZON, axis=1)):>10.2f}")

    worst = int(np.argmax(np.nanmean(history, axis=(1, 2)) - actual.mean(axis=(1, 2))))
    prediction = jax.tree.map(lambda leaf: leaf[worst], pooled)
    draw(fields[worst], years[worst], prediction, grid).savefig(output, dpi=130)
    print(f"Wrote {output}")


def draw(
    eye: Float[np.ndarray, "visits points"],
    years: Float[np.ndarray, " visits"],
    prediction: Prediction,
    grid: Float[np.ndarray, "points 2"],
) -> Figure:
    """Four fields of one eye, and the course of the point that fell furthest."""
    visited = ~np.isnan(years)
    eye, years = eye[visited], years[visited]
    figure = Figure(figsize=(12, 7), layout="constrained")
    axes = figure.subplot_mosaic("abcd;eeee")
    maps = {
        "First visit": eye[0],
        f"Latest, year {years[-HORIZON - 1]:.1f}": eye[-HORIZON - 1],
        f"Forecast for year {years[-1]:.1f}": prediction.mean[-1],
        f"Measured in year {years[-1]:.1f}": eye[-1],
    }
    for name, (title, field) in zip("abcd", maps.items(), strict=True):
        plot.field_map(field, grid, limits=(0, 35), ax=axes[name]).set_title(title)

    point = int(np.argmax(eye[:HORIZON].mean(axis=0) - eye[-HORIZON:].mean(axis=0)))
    at_point = jax.tree.map(lambda leaf: leaf[:, point] if leaf.ndim else leaf, prediction)
    history, actual = eye[:-HORIZON, point], eye[-HORIZON:, point]
    ax = plot.fan_chart(history, at_point, actual=actual, times=years, label="dB", ax=axes["e"])
    ax.set(title=f"The point at ({grid[point, 0]:g}°, {grid[point, 1]:g}°)", xlabel="years")
    return figure


if __name__ == "__main__":
    main()
