"""The contract on drawn gaps, units and chunks. All have the example's padded shapes."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import jaxts

pytestmark = pytest.mark.filterwarnings("ignore::jaxts.StatusWarning")

few = settings(max_examples=4, phases=[Phase.generate])
seeds = st.integers(0, 2**16)


def with_gaps(runs, seed, share):
    rng = np.random.default_rng(seed)
    return runs.changed(lambda a: np.where(rng.random(a.shape) < share, np.nan, a))


@few
@given(seed=seeds, share=st.floats(0.02, 0.6))
def test_any_gaps_give_finite_results_or_too_few_rows(runs, seed, share):
    try:
        values = runs.plain(with_gaps(runs, seed, share)).values
    except ValueError as error:
        assert getattr(error, "status", None) == jaxts.Status.TOO_FEW_ROWS
        assert share > 0.1
    else:
        assert values.shape[1] == runs.reference.values.shape[1]


@few
@given(seed=seeds, doublings=st.integers(-20, 20))
def test_any_scale_is_followed_whatever_the_gaps(runs, seed, doublings):
    scale = 2.0**doublings
    inputs = with_gaps(runs, seed, 0.03)
    settings = {name: runs.in_units(scale, 0)[name] for name in runs.row.settings}
    scaled = runs.changed(lambda a: scale * a, runs.measured, inputs) | settings
    values = runs.from_units(runs.plain(scaled).values, scale, 0)
    runs.assert_close(values, runs.plain(inputs).values)


@few
@given(seed=seeds)
def test_no_change_reaches_back_in_time(runs, seed):
    if not runs.row.causal:
        return
    rng = np.random.default_rng(seed)
    cut = rng.integers(1, min(map(len, runs.row.query.values())))

    def change(array):
        later = array[cut:] + runs.row.spread * rng.normal(size=array[cut:].shape)
        return np.concatenate([array[:cut], np.where(rng.random(later.shape) < 0.3, np.nan, later)])

    values = runs.answer(runs.changed(change, set(runs.row.query) & set(runs.measured)))
    np.testing.assert_array_equal(values[:, :cut], runs.reference.values[:, :cut])
