"""Screen repeated visual-field tests: `python examples/screen_fields.py`.

Thirty simulated eyes are tested six times, with lapses of attention in some tests. Screening
deletes those before averaging. The eye that it helped most is drawn.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
from matplotlib.figure import Figure

from jaxts import datasets, plot, screening

EYES, REPEATS = 30, 6


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("screen_fields.png"))
    output = parser.parse_args(arguments).output
    if not output.parent.is_dir():
        parser.error(f"--output: {output.parent} is not a folder")

    eye_key, lapse_key = jax.random.split(jax.random.key(0))
    cohort = datasets.visual_fields(eye_key, EYES, min_visits=REPEATS, max_visits=REPEATS)
    tests, lapsed = jax.device_get(datasets.inject_lapses(lapse_key, cohort.fields))
    truth = np.mean(np.asarray(cohort.truth), axis=1)

    model = screening.fit_repeats(tests)
    result = jax.device_get(screening.screen_repeats(model, tests))

    plain = np.mean((tests.mean(axis=1) - truth) ** 2, axis=1)
    screened = np.mean((result.average - truth) ** 2, axis=1)
    print(f"RMSE of the average of all tests: {np.sqrt(plain.mean()):.2f} dB")
    print(f"RMSE of the screened average: {np.sqrt(screened.mean()):.2f} dB")
    print(f"Deleted {result.deleted[lapsed].sum()} of {lapsed.sum()} tests with a lapse", end=" ")
    print(f"and {result.deleted[~lapsed].sum()} of {np.sum(~lapsed)} without")

    eye, grid = int(np.argmax(plain - screened)), datasets.field_grid()
    figure = Figure(figsize=(14, 6), layout="constrained")
    axes = figure.subplot_mosaic("012345;mmaass", height_ratios=(2, 3))
    for repeat, label in enumerate(result.label[eye]):
        ax = plot.field_map(tests[eye, repeat], grid, limits=(0, 35), ax=axes[str(repeat)])
        ax.set_title(f"{repeat + 1}: {screening.Label(label).name.lower()}")
    ax = plot.map_path(model.map, result.position[eye], marked=result.deleted[eye], ax=axes["m"])
    ax.set_title("Path on the map")
    for name, title, field in (
        ("a", "Average of all tests", tests[eye].mean(axis=0)),
        ("s", "Screened average", result.average[eye]),
    ):
        plot.field_map(field, grid, limits=(0, 35), ax=axes[name]).set_title(title)
    figure.savefig(output, dpi=110)
    print(f"Wrote {output}")


if __name__ == "__main__":
    main()
