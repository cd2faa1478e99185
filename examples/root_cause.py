"""Ask why a plant's tag is high: `python examples/root_cause.py`.

It learns a network from a simulated refinery unit, or from a CSV file of evenly spaced readings,
and explains the tag's highest reading. For the normal run of the Tennessee Eastman test set:

    python examples/root_cause.py tep_test.csv.gz --tag xmeas7 --rows 960 --max-lag 20 \\
        --drop fault sample fault_active
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import jax
import pandas as pd
from matplotlib.figure import Figure

from jaxts import datasets, dbn, plot

SIMULATED_ROWS = 10_000


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("csv", nargs="?", type=Path, help="UTF-8, with any separator and a line of names")
    add("--tag", default="Tail Gas Flow", help="the column to explain")
    add("--rows", type=int, help="read only so many rows")
    add("--drop", nargs="+", default=[], help="columns that are not readings, such as times")
    add("--max-lag", type=int, default=60, help="the longest delay, in rows (default: 60)")
    add("--continuous", action="store_true", help="fit linear weights instead of tables")
    add("--output", type=Path, default=Path("root_cause.png"))
    options = parser.parse_args(arguments)
    if not options.output.parent.is_dir():
        parser.error(f"--output: {options.output.parent} is not a folder")
    try:
        run(options)
    except (OSError, ValueError) as error:
        parser.error(str(error))


def run(options: argparse.Namespace) -> None:
    if options.csv is None:
        unit = datasets.process_unit(jax.random.key(0), SIMULATED_ROWS)
        frame = pd.DataFrame(unit.values, columns=unit.names)[: options.rows]
    else:
        frame = pd.read_csv(options.csv, sep=None, engine="python", nrows=options.rows)
    if unknown := [name for name in (options.tag, *options.drop) if name not in frame]:
        raise ValueError(f"There is no column {unknown[0]!r}. The columns are {list(frame)}.")
    frame, tag = frame.drop(columns=options.drop), options.tag

    model = dbn.fit(frame, max_lag=options.max_lag, continuous=options.continuous)
    print("Links")
    for parent, child, lag in model.links(own=False):
        print(f"  {parent} -> {child} at lag {lag}")
    why = dbn.explain(jax.random.key(1), model, values={(tag, 0): frame[tag].max()})
    print(why)
    if not why.causes() and not options.continuous:
        print("Tables need many rows. Try --continuous.")

    figure = Figure(figsize=(12, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    behind = [tag, *(cause.variable for cause in why.causes(5))]
    plot.lagged_graph(model, children=behind, ax=left).set_title("The links behind it")
    plot.lag_curves(why, ax=right).set_title(f"Why is {tag} high?", parse_math=False)
    figure.savefig(options.output, dpi=90)
    print(f"Wrote {options.output}")


if __name__ == "__main__":
    main()
