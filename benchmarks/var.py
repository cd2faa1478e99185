"""The accuracy of VARs.

The real visual fields are the Budapest set of Kucur, Hollo and Sznitman (133 eyes, 38 points, as
deviations from the age norm), the Halifax retest set of Artes, O'Leary, Nicolela, Chauhan and
Crabb (30 eyes, 52 points), and two eyes of one patient from Swanson and Dul at SUNY (52 points).
Errors are in dB. The default model's form was chosen with these three sets in view, so they are
not an untouched test of it; its coefficients always come from earlier visits or other patients.
"""

import warnings

import jaxts
from benchmarks import _var_fields, _var_long
from benchmarks.harness import Report


def run(report: Report) -> None:
    # Overfitting is part of what is measured here, so its warnings are expected.
    with warnings.catch_warnings(action="ignore", category=jaxts.StatusWarning):
        _var_long.agreement_with_statsmodels(report)
        _var_long.default_against_least_squares(report)
        _var_long.held_through_a_change(report)
        _var_fields.slides_table(report)
        _var_fields.rolling_forecasts(report)
