"""Dynamic Bayesian networks: the online monitor.

The series are those of the [offline benchmark](#dbn_changes). The monitor's evidence was scaled
with other runs of the binned process unit in view.
"""

from typing import Any

import numpy as np

from benchmarks.dbn_changes import MOVED_LINK, ROWS, SEARCH, key, moved_link_row, network, unchanged
from benchmarks.harness import Report
from jaxts import dbn


def run(report: Report) -> None:
    note = (
        f"Each of 2 monitors learns from {ROWS:,} rows and then checks separate windows of 500, at "
        "a stated rate of 0.01."
    )
    with report.table("False alarms on unchanged series", note) as rows:
        for name, (simulate, options, _) in unchanged().items():
            alarms = []
            for seed in range(2):
                normal, later = np.split(np.asarray(simulate(seed)), [ROWS])
                monitor = dbn.fit_monitor(normal, every=500, false_alarm_rate=0.01, **options)
                alarms.extend(dbn.watch(monitor, later, progress=False)[1].alarm.any(axis=1))
            rows.append({"series": name, "checks with an alarm": f"{sum(alarms)} of {len(alarms)}"})

    def find(seed: int, series: Any) -> list[dbn.Change]:
        monitor = dbn.fit_monitor(
            dbn.simulate(key(900 + seed), network(seed), ROWS).states, **SEARCH
        )
        return dbn.watch(monitor, series, progress=False)[1].changes()

    note = f"{MOVED_LINK} Checks fall every 125 rows, so the first after the change is 74 rows on."
    with report.table("Finding a change", note) as rows:
        rows.append(moved_link_row("`watch`", 5, find))
