"""Estimate a refinery product's quality between assays: `python examples/refinery_quality.py`.

By default the plant is simulated. It drifts, its assays are irregular and take 4 to 12 rows, one
is mistyped, and an input fails for a while. For your own plant, give `--csv`: one row per time
step, and the `--target` column empty where there is no assay. Columns of text are left out.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from jaxts import datasets, metrics, plot, softsensor

ROWS, SHOWN = 3000, 600


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--csv", type=Path, help="a log; by default one is simulated")
    parser.add_argument("--target", default="y", help="its column of assays")
    parser.add_argument("--delay", type=int, default=8, help="the rows that its assays take")
    parser.add_argument("--drop", nargs="+", default=[], help="columns to ignore")
    parser.add_argument("--output", type=Path, default=Path("refinery_quality.png"))
    add = parser.add_argument_group("the file, as for pandas.read_csv").add_argument
    add("--separator", dest="sep", default=",", help=r"default: a comma; '\s+' is any spaces")
    add("--decimal", default=".", help="the decimal mark (default: a point)")
    add("--skip-lines", dest="skiprows", type=int, help="how many to ignore at the top")
    add("--names", nargs="+", help="the columns' names, if the first line does not give them")
    add("--missing", dest="na_values", nargs="+", help="values that mean missing, such as Bad")
    options = parser.parse_args(arguments)
    if not options.output.parent.is_dir():
        parser.error(f"--output: {options.output.parent} is not a folder")
    try:
        log = read(options) if options.csv else simulated().rename(columns={"y": options.target})
        if unknown := [name for name in options.drop if name not in log]:
            parser.error(f"--drop: {unknown[0]!r} is not one of {list(log)}")
        log = log.drop(columns=options.drop)
        if options.target not in log:
            parser.error(f"--target: {options.target!r} is not one of {list(log)}")
        rng = np.random.default_rng(0)
        delays = np.full(len(log), options.delay) if options.csv else rng.integers(4, 13, len(log))
        x = (
            log.drop(columns=options.target)
            .select_dtypes(["number", "bool"])
            .dropna(axis=1, how="all")
        )
        if left_out := [name for name in log if name not in (*x, options.target)]:
            print(f"Left out, as empty or text (see --missing): {left_out}")
        estimate(x, log[options.target], delays, options.output)
    except (OSError, ValueError) as error:
        parser.error(str(error))


def read(options: argparse.Namespace) -> pd.DataFrame:
    layout = ("sep", "decimal", "skiprows", "names", "na_values")
    log = pd.read_csv(options.csv, **{name: getattr(options, name) for name in layout})
    # Spreadsheets often end in empty rows.
    return log.loc[: log.last_valid_index()]


def simulated() -> pd.DataFrame:
    plant = datasets.drifting(jax.random.key(0), ROWS)
    names = ["feed", "reflux", "tray temperature", "pressure", "level"]
    log = pd.DataFrame(np.array(plant.x), columns=names)
    log["y"] = np.where(np.random.default_rng(1).random(ROWS) < 0.15, plant.y, np.nan)
    log.loc[2550, "y"] = 1.8 * float(plant.y[2550])
    log.loc[2750:2810, "feed"] = np.nan
    return log


def estimate(x: pd.DataFrame, y: pd.Series, delays: np.ndarray, output: Path) -> None:
    """Fit on the first third, run on the rest, score against the assays, and draw the end."""
    train = len(y) // 3
    model = softsensor.fit(x[:train], y[:train], delay=delays[:train])
    relevance = pd.DataFrame(np.asarray(softsensor.lag_relevance(model)), columns=x.columns)
    _, prediction = softsensor.run(model, x[train:], y[train:], delay=delays[train:])

    # An assay that is the logger's sentinel says nothing of either estimate.
    y = y.mask(np.isclose(y.to_numpy(float)[:, None], np.asarray(model.sentinels)[:, -1]).any(1))
    arrived = y.set_axis(np.arange(len(y)) + np.maximum(delays, 1)).dropna().groupby(level=0).last()
    last_assay, later = arrived.reindex(range(len(y))).ffill()[train:], y[train:]
    print(f"{'':<14}{'RMSE':>10}")
    for name, values in (("soft sensor", prediction), ("last assay", last_assay)):
        print(f"{name:<14}{metrics.rmse(later, values):>10.4g}")
    print(f"The 95% intervals hold {metrics.picp(later, prediction):.1%} of the assays.")
    for name, share in relevance.sum().nlargest(3).items():
        print(f"{name!r} has {share:.0%} of the relevance, most at lag {relevance[name].idxmax()}.")

    figure = Figure(figsize=(9, 4), layout="constrained")
    end = jax.tree.map(lambda leaf: leaf[-SHOWN:] if leaf.ndim else leaf, prediction)
    shown, ax = later[-SHOWN:], figure.subplots()
    plot.sensor_chart(end, shown, times=shown.index, label=str(y.name), ax=ax).set_xlabel("row")
    figure.savefig(output, dpi=100)
    print(f"Wrote {output}")


if __name__ == "__main__":
    main()
