"""Screen a simulated plant: `python examples/screen_plant.py`.

Five sensors fail in five ways, and then the process itself is disturbed. Screening names each
fault, repairs it, and leaves the real event alone.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
from matplotlib.figure import Figure

from jaxts import datasets, plot, screening

NORMAL_ROWS, WATCHED_ROWS = 1000, 600
EVENT = slice(500, 550)
# The kind, channel, first row, length and size of each fault.
FAULTS = [
    ("spike", 0, 40, 1, 4.0),
    ("bias", 1, 90, 50, 2.0),
    ("drift", 2, 170, 80, -4.0),
    ("stuck", 3, 290, 50, None),
    ("noisy", 4, 380, 50, 2.0),
]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("screen_plant.png"))
    output = parser.parse_args(arguments).output
    if not output.parent.is_dir():
        parser.error(f"--output: {output.parent} is not a folder")

    plant_key, fault_key = jax.random.split(jax.random.key(0))
    push = np.zeros(NORMAL_ROWS + WATCHED_ROWS)
    push[NORMAL_ROWS:][EVENT] = 8
    run = np.asarray(datasets.sensor_plant(plant_key, len(push), disturbance=push))
    normal_rows, truth = run[:NORMAL_ROWS], run[NORMAL_ROWS:]
    series = truth
    for kind, channel, start, length, size in FAULTS:
        series, _ = datasets.inject_fault(
            fault_key, series, kind, channel=channel, start=start, length=length, size=size
        )

    result = screening.screen(screening.fit(normal_rows), series)

    for fault in screening.faults(result):
        rows = f"rows {fault.start} to {fault.stop - 1}"
        print(f"channel {fault.channel:<3}{fault.kind.name.lower():<7}{rows}")
    event = np.asarray(result.verdict)[EVENT] == screening.Verdict.PROCESS
    print(f"Rows of the real event called a process event: {event.mean():.0%}")
    spoilt = np.asarray(series) != truth
    for name, values in (("as measured", series), ("repaired", result.repaired)):
        error = (np.asarray(values) - truth)[spoilt]
        print(f"RMSE of the faulty cells, {name}: {np.sqrt(np.mean(error**2)):.2f}")

    figure = Figure(figsize=(10, 7), layout="constrained")
    plot.screening_chart(series, result, figure=figure).savefig(output, dpi=100)
    print(f"Wrote {output}")


if __name__ == "__main__":
    main()
