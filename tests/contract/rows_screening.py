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
        fit=lambda key, normal_rows: screening.fit_pca(normal_rows, 1, false_alarm=0.05),
        predict=lambda key, model, series: screening.screen_pca(model, series),
        **DATA,
        values_of=lambda result: jnp.log1p(jnp.stack([result.t2, result.spe])),
        **SCORES,
        waived={
            "test_awkward_columns_give_finite_results": "`tests/screening` has these columns.",
        },
    ),
]
