import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest

import jaxts
from jaxts import dbn
from jaxts.dbn._columns import wide_table
from tests.dbn.support import LAG, NAMES, ROWS


def test_equal_frequency_cuts_at_the_quantiles_of_the_observed_values(frame):
    gappy = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.2)
    discretiser = dbn.fit_discretiser(gappy)
    states = np.asarray(discretiser.states(gappy))
    np.testing.assert_array_equal(states == -1, gappy.isna())
    for name, column in zip(NAMES, states.T, strict=True):
        assert np.ptp(np.bincount(column[column >= 0])) <= 1
        assert gappy[name][column == 0].max() < gappy[name][column == 1].min()


def test_equal_width_divides_the_range(frame):
    expected = np.linspace(frame.min(), frame.max(), 4)[1:-1].T
    np.testing.assert_allclose(dbn.fit_discretiser(frame, binning="width").edges, expected, 1e-6)


def test_k_means_finds_clusters_of_unequal_size():
    rng = np.random.default_rng(0)
    clusters = rng.choice(3, (ROWS, 4), p=[0.8, 0.15, 0.05])
    values = np.array([0, 10, 25])[clusters] + rng.normal(size=clusters.shape)
    states = dbn.fit_discretiser(values, binning="kmeans").states(values)
    np.testing.assert_array_equal(states, clusters)


def test_given_limits_are_kept_and_a_value_on_one_goes_above(frame):
    discretiser = dbn.fit_discretiser(frame, limits={"heat": [90, 110], "flow": 100})
    np.testing.assert_array_equal(discretiser.num_states, [3, 3, 3, 2])
    states = discretiser.states(frame.assign(heat=np.resize([89.9, 90, 110], ROWS)))
    np.testing.assert_array_equal(states[:3, 1], [0, 1, 2])


def test_ties_merge_bins(frame):
    stuck = np.where(np.arange(ROWS) < 0.9 * ROWS, 0, frame["feed"])
    awkward = frame.assign(feed=stuck, heat=7.0, level=np.nan, flow=np.resize([0.0, 1.0], ROWS))
    np.testing.assert_array_equal(dbn.fit_discretiser(awkward).num_states, [2, 1, 1, 2])


def test_a_sentinel_is_a_gap_with_one_warning(frame, gaussian):
    spoilt = frame.copy()
    spoilt.loc[100:150, "heat"] = -9999
    with pytest.warns(jaxts.StatusWarning, match="sentinel") as caught:
        model = dbn.fit(spoilt, max_lag=LAG, continuous=True)
    assert len(caught) == 1
    assert model.coefficients() == pytest.approx(gaussian.coefficients(), rel=0.03)
    assert dbn.fit_discretiser(spoilt, limits={"heat": [0, 100]}).status == jaxts.Status.OK


@pytest.mark.parametrize("library", [pd, pl])
def test_labels_are_kept_and_new_ones_are_gaps(library):
    table = {"mode": ["on", "off", None, "on"], "code": [9, 1, 5, -1]}
    discretiser = dbn.fit_discretiser(library.DataFrame(table))
    assert discretiser.columns.labels == (("off", "on"), (1, 5, 9))
    later = library.DataFrame({"mode": ["on", "new"] * 2, "extra": [0] * 4, "code": [5, 7, 9, -1]})
    np.testing.assert_array_equal(discretiser.states(later), [[1, 1], [-1, -1], [1, 2], [-1, -1]])


def test_a_polars_time_column_is_the_index(frame, binned):
    times = pd.date_range("2020", periods=ROWS, freq="min", unit="us").to_numpy()
    table = pl.DataFrame({"time": times, **{name: frame[name].to_numpy() for name in NAMES}})
    model = dbn.fit(table, max_lag=LAG)
    assert (model.names, model.links()) == (binned.names, binned.links())
    with pytest.raises(ValueError, match="to_grid"):
        dbn.fit(table.reverse(), max_lag=LAG)


@pytest.mark.parametrize("names", [NAMES, range(4)])
def test_a_reordered_frame_is_matched_unless_the_result_would_be_mislabelled(frame, names):
    frame = frame.set_axis(names, axis=1)
    discretiser, mirrored = dbn.fit_discretiser(frame), frame.iloc[:, ::-1]
    with pytest.raises(ValueError, match="another order"):
        discretiser.states(mirrored)
    np.testing.assert_array_equal(wide_table(discretiser.columns, mirrored, "rows"), frame)


@pytest.mark.parametrize("num_states", [None, 3])
def test_signs_are_refused_until_they_are_told_from_gaps(num_states):
    signs = pd.DataFrame({"valve": [-1, 0, 1, 0]})
    with pytest.raises(ValueError, match=r"'valve' .* `num_states=2`"):
        dbn.fit_discretiser(signs, num_states)
    assert dbn.fit_discretiser(signs, 2).states(signs).T.tolist() == [[-1, 0, 1, 0]]
    assert dbn.fit_discretiser(signs + 1, num_states).states(signs + 1).T.tolist() == [[0, 1, 2, 1]]


def test_traced_integers_get_the_states_of_a_plain_call():
    states = np.array([[0, 2], [1, -1], [0, 1], [1, 0]])
    fit = jax.jit(dbn.fit_discretiser)
    np.testing.assert_array_equal(fit(states).edges, dbn.fit_discretiser(states).edges)
    assert fit(states).labels(0) == (0, 1)
    assert fit(states + 1).status == jaxts.Status.BAD_SETTING


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda f: f, {"binning": "quantile"}, "`binning`"),
        (lambda f: f, {"num_states": 1}, "`num_states`"),
        (lambda f: f, {"limits": {"heat": [2, 1]}}, "increasing"),
        (lambda f: f, {"limits": {"hat": [1]}}, "Unknown variable 'hat'"),
        (lambda f: f.set_axis(list("abca"), axis=1), {}, "several columns named 'a'"),
        (lambda f: f.assign(id=f.index.astype(str)), {}, "'id' .* different texts"),
        (lambda f: f.assign(at=pd.to_datetime(f.index)), {}, "Column 'at' of `series`"),
        (lambda f: f.assign(heat=[*f["heat"][1:], "Bad"]), {}, "Column 'heat' .* 'Bad'"),
        (lambda f: f[[]], {}, "no columns"),
    ],
)
def test_bad_input_is_named(frame, change, options, message):
    with pytest.raises(ValueError, match=message):
        dbn.fit_discretiser(change(frame), **options)


def test_a_sentinel_from_training_is_a_gap_in_later_rows(frame):
    spoilt = frame.copy()
    spoilt.iloc[50:60] = -9999
    with pytest.warns(jaxts.StatusWarning, match="sentinel"):
        discretiser = dbn.fit_discretiser(spoilt)
    states = np.asarray(discretiser.states(spoilt.iloc[49:52]))
    np.testing.assert_array_equal(states < 0, spoilt.iloc[49:52] == -9999)
