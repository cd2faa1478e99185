"""Estimate biomass across simulated penicillin batches: `python examples/penicillin_biomass.py`.

Biomass is assayed every 12 hours, and the result takes 4. A sensor is fitted to five batches, and
then estimates every hour of three more from the supplies, oxygen, volume and CO2.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
from matplotlib.figure import Figure

from jaxts import datasets, metrics, plot, softsensor

BATCHES, TRAINING_BATCHES, HOURS = 8, 5, 400
EVERY, DELAY, ASSAY_NOISE = 12, 4, 0.07


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("penicillin_biomass.png"))
    output = parser.parse_args(arguments).output
    if not output.parent.is_dir():
        parser.error(f"--output: {output.parent} is not a folder")

    batches = [datasets.penicillin(jax.random.key(seed)) for seed in range(BATCHES)]
    x = np.concatenate([batch.online for batch in batches])
    biomass = np.concatenate([batch.biomass for batch in batches])
    batch, hour = divmod(np.arange(len(x)), HOURS)
    noise = ASSAY_NOISE * np.random.default_rng(0).normal(size=len(x))
    assays = np.where(hour % EVERY == 0, biomass + noise, np.nan)

    early = batch < TRAINING_BATCHES
    model = softsensor.fit(x[early], assays[early], delay=DELAY, sequence_id=batch[early])
    _, estimate = softsensor.run(model, x[~early], assays[~early], sequence_id=batch[~early])

    truth = biomass[~early]
    last_assay = assays[HOURS * batch + np.maximum(hour - DELAY, 0) // EVERY * EVERY][~early]
    usual = np.tile(biomass[early].reshape(-1, HOURS).mean(axis=0), BATCHES - TRAINING_BATCHES)
    print(f"{'':<14}{'RMSE (g/L)':>10}")
    for name, values in (
        ("soft sensor", estimate),
        ("last assay", last_assay),
        ("mean batch", usual),
    ):
        print(f"{name:<14}{metrics.rmse(truth, values):>10.3f}")

    figure = Figure(figsize=(9, 4), layout="constrained")
    ax = figure.subplots()
    plot.sensor_chart(estimate, assays[~early], truth=truth, label="biomass (g/L)", ax=ax)
    ax.set_xlabel("hours, three batches end to end")
    figure.savefig(output, dpi=110)
    print(f"Wrote {output}")


if __name__ == "__main__":
    main()
