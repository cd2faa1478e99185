"""Screen, forecast and explain one plant log: `python examples/plant_log.py`.

The log is a simulated week of a refinery unit, with the faults of a real one: absent rows, a
sentinel, a spike and a stuck sensor. It ends as the tail gas flow peaks. Screening takes out the
false readings, the KDBN says where the flow goes next, and a network of delays says why it rose.
`review` does the same for a pandas log of your own.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from jaxts import datasets, dbn, frames, kdbn, plot, screening

TAG = "Tail Gas Flow"
SENTINEL = -9999
MINUTES, NORMAL_MINUTES, RECENT_ROWS, HORIZON = 10_000, 6000, 1000, 12


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("plant_log.png"))
    output = parser.parse_args(arguments).output
    if not output.parent.is_dir():
        parser.error(f"--output: {output.parent} is not a folder")

    log, what_followed = simulated_log()
    table = frames.to_grid(log, missing=SENTINEL)
    review(table, TAG, NORMAL_MINUTES, what_followed).savefig(output, dpi=90)
    print(f"Wrote {output}")


def review(
    table: pd.DataFrame, tag: str, normal_rows: int, what_followed: pd.Series | None = None
) -> Figure:
    """Screen a gridded log that begins with normal running, then forecast and explain one tag."""
    result = screening.screen(screening.fit(table.iloc[:normal_rows], false_alarm=0.002), table)
    clean = frames.from_rows(screening.as_gaps(result, table), table)
    faults = screening.faults(result)
    print(f"The longest of {len(faults)} sensor faults, with up to 1 false alarm in 500 rows")
    for fault in sorted(faults, key=lambda fault: -fault.cells)[:10]:
        kind, start = fault.kind.name.lower(), table.index[fault.start]
        print(f"  {start}  {fault.channel}: {kind}, {fault.cells} of its rows")

    recent = clean[tag].iloc[-RECENT_ROWS:]
    prediction = kdbn.forecast(kdbn.fit(recent, HORIZON), recent, HORIZON)
    ahead = frames.from_forecast(prediction, recent)
    print("Forecast")
    print(ahead.to_string(float_format="%.4g"))

    network = dbn.fit(clean, max_lag=60, continuous=True)
    past = clean.loc[: clean[tag].last_valid_index()]
    why = dbn.explain(jax.random.key(1), network, values={(tag, 0): past[tag].iloc[-1]})
    print(why)
    for cause in why.causes(3):
        logged = past[cause.variable].iloc[-1 - cause.lag]
        print(
            f"At t-{cause.lag}, {cause.variable} read {logged:.4g}; {cause.mean:.4g} was expected."
        )

    figure = Figure(figsize=(9, 7), layout="constrained")
    top, bottom = figure.subplots(2)
    shown = recent.iloc[-120:]
    times = shown.index.append(ahead.index)
    plot.fan_chart(shown, prediction, actual=what_followed, times=times, label=tag, ax=top)
    plot.lag_curves(why, ax=bottom)
    top.set_title("What comes next, with false readings left out")
    bottom.set_title("What led to the last reading" if why.causes(1) else "No cause stands out")
    return figure


def simulated_log() -> tuple[pd.DataFrame, pd.Series]:
    """The log up to the last day's highest flow, and the flows that followed."""
    unit = datasets.process_unit(jax.random.key(0), MINUTES)
    times = pd.date_range("2024-03-04", periods=MINUTES, freq="min")
    true = pd.DataFrame(np.array(unit.values), index=times, columns=unit.names)
    now = true[TAG][-1440:-HORIZON].idxmax()

    def minutes_ago(first: int, last: int) -> slice:
        return slice(now - pd.Timedelta(minutes=first), now - pd.Timedelta(minutes=last))

    log = true[:now].copy()
    log.loc[minutes_ago(400, 340), "Reflux Flow"] = SENTINEL
    log.loc[minutes_ago(200, 150), "Top Temperature"] = 124.5
    log.loc[minutes_ago(30, 30), TAG] = 40.0
    return log.drop(log[minutes_ago(80, 70)].index), true[TAG][now:][1 : 1 + HORIZON]


if __name__ == "__main__":
    main()
