"""Diagnose penicillin batches from their shapes: `python examples/fault_diagnosis.py`.

The picture rebuilds the three figures of Villez and Venkatasubramanian, one in each row: a noisy
batch in each of three conditions, the fit of every sequence to the second, and the posteriors.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
from matplotlib.figure import Figure

from jaxts import datasets, plot, trends

SEQUENCES = {"normal": "BC", "aeration": "BCBC", "feed_ramp": "BCDA"}
HOURS = np.arange(1.0, 401)
NOISE = 0.02


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("fault_diagnosis.png"))
    output = parser.parse_args(arguments).output
    if not output.parent.is_dir():
        parser.error(f"--output: {output.parent} is not a folder")

    rng, batches = np.random.default_rng(0), {}
    for condition in SEQUENCES:
        batch = datasets.penicillin(jax.random.key(0), condition, spread=0, input_noise=0)
        batches[condition] = np.asarray(batch.penicillin) + NOISE * rng.normal(size=len(HOURS))

    figure = Figure(figsize=(12, 8), layout="constrained")
    rows = figure.subfigures(3, height_ratios=(3, 3, 2))
    profiles, fits, posteriors = (row.subplots(1, 3, sharey=True) for row in rows)
    print(f"{'batch':<12}{'diagnosis':<12}{'published rule':<16}transitions (h)")
    for column, (condition, y) in enumerate(batches.items()):
        diagnosis = trends.diagnose(HOURS, y, SEQUENCES)
        published = trends.diagnose_published(HOURS, y, SEQUENCES)
        transitions = ", ".join(f"{hour:.0f}" for hour in diagnosis.fit.transitions)
        print(f"{condition:<12}{diagnosis.name:<12}{published.name:<16}{transitions}")
        plot.episode_chart(HOURS, y, diagnosis.fit, ax=profiles[column])
        profiles[column].set(title=f"The {condition} batch", xlabel="hours")
        plot.diagnosis_chart(diagnosis, ax=posteriors[column])
        posteriors[column].set_title(f"Posterior of the {condition} batch")

    for ax, sequence in zip(fits, SEQUENCES.values(), strict=True):
        fit = trends.fit(HOURS, batches["aeration"], sequence)
        plot.episode_chart(HOURS, batches["aeration"], fit, ax=ax)
        ax.set(title=f"Aeration batch as {sequence}: SSE {fit.sse:.3f}", xlabel="hours")
    for ax in (profiles[0], fits[0]):
        ax.set_ylabel("penicillin (g/L)")
    figure.savefig(output, dpi=80)
    print(f"Wrote {output}")


if __name__ == "__main__":
    main()
