"""Screen, forecast and explain one plant log: `python examples/plant_log.py`.

The log is a simulated week of a refinery unit, with the faults of a real one: absent rows, a
sentinel, a spike and a stuck sensor. It ends as the tail gas flow peaks. Screening takes out the
false readings, the KDBN says where the flow goes next, and a network of delays says why it rose.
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
MINUTES, NORMAL_MINUTES, RECENT_MINUTES, HORIZON = 10_000, 6000, 1000, 12


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("plant_log.png"))
    output = parser.parse_args(arguments).output
    if not output.parent.is_dir():
        parser.error(f"--output: {output.parent} is not a folder")

    log, what_followed = simulated_log()
    table = frames.to_grid(log, missing=SENTINEL)

    result = screening.screen(screening.fit(table[:NORMAL_MINUTES], false_alarm=0.002), table)
    clean = frames.from_rows(screening.as_gaps(result, table), table)
    print("Sensor faults, with up to 1 false alarm in 500 rows")
    for fault in screening.faults(result):
        kind, start = fault.kind.name.lower(), table.index[fault.start]
        print(f"  {start}  {fault.channel}: {kind}, {fault.cells} min")

    flow = clean[TAG][-RECENT_MINUTES:]
    ahead = kdbn.forecast(kdbn.fit(flow, HORIZON), flow, HORIZON)
    print("Forecast")
    print(frames.from_forecast(ahead, flow).to_string(float_format="%.2f"))

    network = dbn.fit(clean, max_lag=60, continuous=True)
    why = dbn.explain(jax.random.key(1), network, values={(TAG, 0): flow.iloc[-1]})
    print(why)
    print("What the log shows at those times")
    for cause in why.causes(3):
        logged = clean[cause.variable].iloc[-1 - cause.lag]
        print(f"  t-{cause.lag}: {cause.variable} {logged:.1f}, expected {cause.mean:.1f}")

    figure = Figure(figsize=(9, 7), layout="constrained")
    top, bottom = figure.subplots(2)
    plot.fan_chart(flow[-120:], ahead, actual=what_followed, label=TAG, ax=top)
    plot.lag_curves(why, ax=bottom)
    top.set_title("What comes next, with false readings left out")
    bottom.set_title("Why it is high")
    figure.savefig(output, dpi=90)
    print(f"Wrote {output}")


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
