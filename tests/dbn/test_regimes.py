"""Operating states, and changes of structure."""

import itertools

import numpy as np
import pytest

import jaxts
from jaxts import dbn
from tests.dbn.support import KEY, LAG, ROWS, SHAPE, WEIGHTS, draw, linear

BEFORE, AFTER = {1: [(0, 2)], 3: [(2, 6)]}, {1: [(2, 4)], 3: [(2, 6)]}


def switching(seed, row=1200):
    return np.concatenate([draw(BEFORE, row, seed), draw(AFTER, ROWS - row, seed + 1)])


@pytest.fixture(scope="module")
def library():
    return dbn.fit_library(switching(0), ["run"] * 1200 + ["purge"] * 800, **SHAPE)


def test_each_operating_state_gets_its_own_network(library):
    assert library["run"].links() == [(0, 1, 2), (2, 3, 6)]
    assert library["purge"].links() == [(2, 1, 4), (2, 3, 6)]


def test_the_users_labels_are_kept(library):
    labels = np.where(np.arange(ROWS) < 1200, 9.0, 5.0)
    labels[:3] = np.nan
    numbered = dbn.fit_library(switching(0), labels, **SHAPE)
    assert numbered.labels == (5, 9)
    assert numbered[9].links() == library["run"].links()


def test_the_operating_state_is_followed(library):
    found = dbn.classify(library, switching(5, 700)).most_likely()
    assert np.mean(found == np.where(np.arange(ROWS) < 700, "run", "purge")) > 0.99


def test_the_filter_equals_a_sum_over_all_paths(library):
    rows, stay = switching(5)[1193:1203], 0.8
    terms = np.array([dbn.log_likelihood(network, rows).terms for network in library.networks])
    likelihood = np.exp(np.where(np.isnan(terms).any(axis=0), 0, terms).sum(axis=2))
    totals = np.zeros(2)
    for path in map(np.array, itertools.product(range(2), repeat=len(rows))):
        moves = np.where(path[1:] == path[:-1], stay, 1 - stay)
        totals[path[-1]] += moves.prod() * likelihood[path, np.arange(len(rows))].prod()
    found = dbn.classify(library, rows, stay=stay).probabilities[-1]
    np.testing.assert_allclose(found, totals / totals.sum(), atol=1e-5)


def test_a_stream_in_pieces_and_through_a_file_equals_one_pass(library, tmp_path):
    rows, result, pieces = switching(5)[1190:1206], None, []
    rows[8, 0] = -1
    for piece in np.split(rows, [1, 1, 9]):
        jaxts.save(tmp_path / "file", (library, dbn.classify(library, piece, after=result)))
        library, result = jaxts.load(tmp_path / "file")
        pieces.append(result.probabilities)
    whole = dbn.classify(library, rows).probabilities
    np.testing.assert_allclose(np.concatenate(pieces), whole, atol=1e-5)


def test_bad_libraries_are_refused(library, binned, frame):
    with pytest.raises(ValueError, match="one entry for each row"):
        dbn.fit_library(switching(0), [0, 1], **SHAPE)
    with pytest.raises(jaxts.StatusError, match="'start' has too few"):
        dbn.fit_library(switching(0), ["start"] * LAG + ["x"] * (ROWS - LAG), **SHAPE)
    with pytest.raises(ValueError, match="different indexes"):
        dbn.fit_library(frame, (frame["feed"] > 100)[::-1])
    with pytest.raises(ValueError, match="add 1 to them all"):
        dbn.fit_library(frame, np.resize([-1, 0, 1], ROWS))
    with pytest.raises(ValueError, match="one `discretiser`"):
        dbn.from_networks({"a": binned, "b": dbn.fit(frame + 1, max_lag=LAG)})
    with pytest.raises(KeyError, match="'purge', 'run'"):
        library["stop"]
    shared = dbn.fit(frame + 1, max_lag=LAG, discretiser=binned.discretiser)
    assert dbn.from_networks({"a": binned, "b": shared}).labels == ("a", "b")


def test_a_change_is_dated_and_its_links_are_named():
    (change,) = dbn.find_changes(KEY, switching(0), **SHAPE)
    assert abs(change.row - 1200) <= 10
    assert (change.variables, change.gained, change.lost) == ((1,), ((2, 1, 4),), ((0, 1, 2),))
    assert "gained 2 -> 1 at lag 4" in str(change)


def test_a_change_and_its_undoing_are_both_found():
    series = np.concatenate([draw(BEFORE, 600), draw(AFTER, 600, 1), draw(BEFORE, 800, 2)])
    changes = dbn.find_changes(KEY, series, **SHAPE)
    np.testing.assert_allclose([change.row for change in changes], [600, 1200], atol=15)


def test_a_continuous_link_that_weakens_is_a_change():
    series = np.concatenate([linear(WEIGHTS, 900), linear(WEIGHTS | {(0, 1, 5): 0.3}, 1100, 1)])
    (change,) = dbn.find_changes(KEY, series, max_lag=LAG, continuous=True)
    assert abs(change.row - 900) <= 30
    assert (change.variables, change.gained, change.lost) == ((1,), (), ())


def test_unchanged_records_seldom_show_a_change():
    records = (draw(BEFORE, seed=seed) for seed in range(10))
    assert sum(bool(dbn.find_changes(KEY, record, **SHAPE)) for record in records) <= 2


@pytest.fixture(scope="module")
def monitor():
    return dbn.fit_monitor(draw(BEFORE, seed=9), window=200, **SHAPE)


def test_the_monitor_is_quiet_until_a_change_and_then_names_it(monitor):
    _, checks = dbn.watch(monitor, switching(0))
    (change,) = checks.changes()
    assert change.row == 1249
    assert (change.variables, change.gained, change.lost) == ((1,), ((2, 1, 4),), ((0, 1, 2),))


def test_watching_in_pieces_and_through_a_file_equals_one_pass(monitor, tmp_path):
    series = switching(0)[1000:1500]
    series[100:140, 0] = -1
    _, whole = dbn.watch(monitor, series)
    evidence, rows = [], []
    for piece in np.split(series, [7, 7, 250]):
        jaxts.save(tmp_path / "file", monitor)
        monitor, checks = dbn.watch(jaxts.load(tmp_path / "file"), piece)
        evidence.append(checks.evidence)
        rows.append(checks.rows)
    np.testing.assert_array_equal(np.concatenate(evidence), whole.evidence)
    np.testing.assert_array_equal(np.concatenate(rows), np.arange(49, 500, 50))


def test_a_single_row_as_a_vector_is_refused_with_the_remedy(monitor):
    with pytest.raises(ValueError, match="single row"):
        dbn.watch(monitor, np.zeros(4, int))


def test_a_lasting_alarm_is_one_change_however_the_stream_is_cut(monitor):
    series, reports = switching(0)[1000:], []
    (whole,) = dbn.watch(monitor, series)[1].changes()
    for piece in np.split(series, 10):
        monitor, checks = dbn.watch(monitor, piece)
        reports += checks.changes()
    assert checks.alarm[:, 1].all()
    assert not checks.changes()
    assert {change.row for change in reports} == {whole.row}
    assert reports[-1] == whole


@pytest.mark.exhaustive
def test_a_continuous_monitor_sees_a_lost_link():
    monitor = dbn.fit_monitor(linear(WEIGHTS), window=200, max_lag=LAG, continuous=True)
    series = np.concatenate([linear(WEIGHTS, 900, 1), linear(WEIGHTS | {(0, 1, 5): 0}, 400, 2)])
    (change,) = dbn.watch(monitor, series)[1].changes()
    assert 900 < change.row < 1050
    assert change.lost == ((0, 1, 5),)


def test_short_records_and_bad_rates_are_refused():
    with pytest.raises(ValueError, match="shorter `window`"):
        dbn.fit_monitor(switching(0), **SHAPE)
    with pytest.raises(ValueError, match="`min_rows`"):
        dbn.find_changes(KEY, switching(0), min_rows=1000, **SHAPE)
    with pytest.raises(ValueError, match="`false_alarm`"):
        dbn.find_changes(KEY, switching(0), false_alarm=5, **SHAPE)
