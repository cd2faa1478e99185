"""Name a simulated plant's operating mode: `python examples/operating_modes.py`.

An FMDBN learns three modes from four sensors with gaps, and is scored on the way. It then follows
later rows for which nobody logs the mode. Both stretches are drawn.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
from matplotlib.figure import Figure

from jaxts import datasets, fmdbn, plot

MODES = np.array(["idle", "ramping", "full load"])
LOGGED, LATER = 1800, 240


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("operating_modes.png"))
    output = parser.parse_args(arguments).output
    if not output.parent.is_dir():
        parser.error(f"--output: {output.parent} is not a folder")

    plant = datasets.switching_network(
        jax.random.key(0), LOGGED + LATER, 4, len(MODES), stay=0.92, separation=0.7
    )
    x, modes = np.array(plant.x), MODES[np.asarray(plant.labels)]
    x[np.random.default_rng(0).random(x.shape) < 0.03] = np.nan

    logged = fmdbn.progressive(x[:LOGGED], modes[:LOGGED], classes=MODES)
    model = fmdbn.fit(x[:LOGGED], modes[:LOGGED], classes=MODES)
    later = fmdbn.predict(model, x[LOGGED:]).against(modes[LOGGED:])

    print(f"{'FMDBN, told the previous mode':<36}{logged.accuracy:.1%}")
    print(f"{'repeating the previous mode':<36}{logged.persistence:.1%}")
    print(f"{'FMDBN, where the mode changes':<36}{logged.accuracy_at_changes:.1%}")
    print(f"{'FMDBN, from the sensors alone':<36}{later.accuracy:.1%}")
    print("Links found (parent, child, lag):", sorted(model.links()))
    print("Links planted:                   ", list(map(tuple, np.argwhere(plant.arcs).tolist())))

    figure = Figure(figsize=(10, 5.5), layout="constrained")
    upper, lower = figure.subplots(2)
    plot.class_chart(logged, rows=slice(-LATER, None), ax=upper).set_title("While modes are logged")
    plot.class_chart(later, ax=lower).set_title("From the sensors alone")
    figure.savefig(output, dpi=110)
    print(f"Wrote {output}")


if __name__ == "__main__":
    main()
