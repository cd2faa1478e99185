"""Screening: accuracy.

The Tennessee Eastman runs are the simulated ones of the Braatz group (University of Illinois). SKAB
is by Katser and Kozitsin, the metal etch data by Wise, Gallagher, Butler, White and Barna, and the
Halifax retest fields by Artes, O'Leary, Nicolela, Chauhan and Crabb. The cracker is from ML-PSE.
The rules and defaults were chosen with the Tennessee Eastman test runs, SKAB, the etch data, the
cracker, Halifax and the slow simulated plants in view, so those are not an untouched test of them.
Every model and limit is fitted to the training rows alone, except where it is called matched. Rates
are in per cent.
"""

import warnings

import jaxts
from benchmarks import _screening_fields, _screening_plants, _screening_tep
from benchmarks.harness import Report


def run(report: Report) -> None:
    # Some training runs are too short for their limits. The tables say which.
    with warnings.catch_warnings(action="ignore", category=jaxts.StatusWarning):
        _screening_tep.detection(report)
        _screening_tep.verdicts(report)
        _screening_tep.sensor_faults(report)
        _screening_plants.skab(report)
        _screening_plants.metal_etch(report)
        _screening_plants.cracker(report)
        _screening_plants.slow_channels(report)
        _screening_plants.awkward_records(report)
        _screening_fields.lapses(report)
        _screening_fields.real_changes(report)
