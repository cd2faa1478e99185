from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np

from jaxts import screening
from tests.contract.row import Row, Setting


def sensors(length, seed=0):
    """Three sensors of one quantity, with gaps."""
    rng = np.random.default_rng(seed)
    rows = 2 + rng.normal(size=(length, 1)) * [1, -0.8, 0.6] + 0.4 * rng.normal(size=(length, 3))
    rows[3::11, 0] = rows[5::17, 2] = np.nan
    return rows


WATCHED = sensors(20, seed=1)
WATCHED[8, 1] += 6
DATA = {"train": {"normal_rows": sensors(56)}, "query": {"series": WATCHED}}
SCORES = {"unitless": True, "causal": True}


def scores(result):
    verdict = result.verdict.astype(result.score.dtype)
    # A missing cell has no score. Adding the row's keeps a failure NaN.
    cells = jnp.where(jnp.isnan(result.cell_score), 0, result.cell_score).T + result.score[None]
    return jnp.vstack([cells / 10, jnp.log1p(result.distance), verdict + result.score / 10])


def nearest_units(key, model, rows_new):
    """Each row's unit plus its distance, which together follow the data's units."""
    found = screening.project(model, rows_new)
    units = model.weights[found.position[:, 0], found.position[:, 1]]
    return SimpleNamespace(values=units.T + found.error[None], status=found.status)


def repeats(subjects, seed=0):
    """Four tests of five locations each, with gaps."""
    rng = np.random.default_rng(seed)
    tests = 2 + rng.normal(size=(subjects, 1, 5)) + 0.2 * rng.normal(size=(subjects, 4, 5))
    tests[3::7, 1] = tests[2::5, 2, 0] = np.nan
    return tests


RETESTED = repeats(10, seed=1)
RETESTED[4, 2, :3] -= 3

ROWS = [
    Row(
        "screening.fit",
        fit=lambda key, normal_rows, false_alarm, window: screening.fit(
            normal_rows, false_alarm=false_alarm, window=window
        ),
        predict=lambda key, model, series: screening.screen(model, series),
        **DATA,
        settings={"false_alarm": Setting(0.05), "window": Setting(10.0)},
        values_of=scores,
        **SCORES,
        oversized=lambda: screening.fit(np.ones((10, 2000))),
    ),
    Row(
        "screening.fit_pca",
        fit=lambda key, normal_rows: screening.fit_pca(
            normal_rows, num_components=1, false_alarm=0.05
        ),
        predict=lambda key, model, series: screening.screen_pca(model, series),
        **DATA,
        values_of=lambda result: jnp.log1p(jnp.stack([result.t2, result.spe])),
        **SCORES,
        variant=True,
    ),
    Row(
        "screening.calibrate",
        fit=lambda key, normal_rows, false_alarm: screening.calibrate(
            screening.fit(normal_rows, false_alarm=0.1), normal_rows, false_alarm=false_alarm
        ),
        predict=lambda key, model, series: screening.screen(model, series),
        **DATA,
        settings={"false_alarm": Setting(0.05)},
        values_of=scores,
        **SCORES,
        variant=True,
    ),
    Row(
        "screening.fit_map",
        fit=lambda key, rows, end_width: screening.fit_map(rows, shape=(3, 2), end_width=end_width),
        predict=nearest_units,
        train={"rows": sensors(56)},
        query={"rows_new": WATCHED},
        settings={"end_width": Setting(0.5)},
        values_of=lambda result: result.values,
        time_series=False,
        causal=True,
        oversized=lambda: screening.fit_map(WATCHED, shape=(1000, 1000)),
        variant=True,
    ),
    Row(
        "screening.fit_repeats",
        fit=lambda key, tests, false_alarm: screening.fit_repeats(tests, false_alarm=false_alarm),
        predict=lambda key, model, tests_new: screening.screen_repeats(model, tests_new),
        train={"tests": repeats(26)},
        query={"tests_new": RETESTED},
        settings={"false_alarm": Setting(0.05)},
        values_of=lambda result: (result.score / 10 + result.label.astype(result.score.dtype)).T,
        time_series=False,
        **SCORES,
        oversized=lambda: screening.fit_repeats(np.ones((2, 1000, 2))),
        variant=True,
        waived={
            "test_any_container_gives_the_same_bits": "A frame cannot hold three axes.",
            "test_bad_arguments_are_named": "Three axes are right here; see `test_repeats.py`.",
        },
    ),
]
