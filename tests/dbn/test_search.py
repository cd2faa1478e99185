import functools

import numpy as np
import pytest
from scipy.signal import lfilter

import jaxts
from jaxts import dbn
from tests.dbn.support import KEY, LAG, NAMES, ROWS, SHAPE, VARIABLES, WEIGHTS, draw, linear

EITHER_KIND = pytest.mark.parametrize("continuous", [False, True])


def test_a_planted_network_is_recovered(planted, learnt):
    assert set(learnt.links()) == set(planted.links())


def test_it_is_recovered_through_gaps(planted, states):
    gappy = np.where(np.random.default_rng(0).random(states.shape) < 0.1, -1, states)
    gappy[500:600] = gappy[-1] = -1
    assert set(dbn.fit(gappy, **SHAPE).links()) == set(planted.links())


def test_linear_links_are_recovered_by_name(gaussian, binned):
    links = {(NAMES[parent], NAMES[child], lag) for parent, child, lag in WEIGHTS}
    assert set(gaussian.links()) == links
    assert set(binned.links()) >= links


def test_two_variables_may_drive_each_other():
    states = draw({0: [(1, 2)], 1: [(0, 3)]}, fidelity=0.5)
    assert dbn.fit(states, **SHAPE).links() == [(1, 0, 2), (0, 1, 3)]


def test_parents_that_act_only_jointly_are_found():
    states = draw({3: [(0, 2), (1, 6)]})
    assert dbn.fit(states, **SHAPE).links() == [(0, 3, 2), (1, 3, 6)]
    assert dbn.fit(states, **SHAPE, forbidden=[(1, 3)]).links() == []


@EITHER_KIND
@pytest.mark.parametrize("memory", [0, 0.95, 1])
def test_independent_series_get_no_cross_links(continuous, memory):
    noise = np.random.default_rng(0).normal(size=(ROWS, VARIABLES))
    series = lfilter([1], [1, -memory], noise, axis=0)
    assert dbn.fit(series, max_lag=LAG, continuous=continuous).links(own=False) == []


@EITHER_KIND
def test_a_shared_trend_is_no_link(continuous):
    series = np.linspace(0, 8, ROWS)[:, None] + linear({})
    assert dbn.fit(series, max_lag=LAG, continuous=continuous).links(own=False) == []


@EITHER_KIND
@pytest.mark.parametrize("dead", [5.0, np.nan])
def test_a_dead_sensor_gets_no_links(frame, continuous, dead):
    model = dbn.fit(frame.assign(level=dead), max_lag=LAG, continuous=continuous)
    assert ("feed", "heat", 5) in model.links()
    assert not [link for link in model.links() if "level" in link]


@EITHER_KIND
def test_a_copied_column_is_used_once(frame, continuous):
    model = dbn.fit(frame.assign(flow=frame["feed"]), max_lag=LAG, continuous=continuous)
    assert len([p for p, child, lag in model.links() if (child, lag) == ("heat", 5)]) == 1


def test_required_and_forbidden_links_are_obeyed(frame):
    required, forbidden = [("flow", "heat", 3)], [("feed", "heat", 5), (None, "level")]
    model = dbn.fit(frame, max_lag=LAG, continuous=True, required=required, forbidden=forbidden)
    links = model.links()
    assert {required[0], ("feed", "heat", 4)} <= set(links)
    assert forbidden[0] not in links
    assert not [link for link in links if link[1] == "level"]


def test_no_lag_reaches_into_another_sequence():
    # Each sequence starts with copies of the last one's end, which only a careless count sees.
    states, sequence = draw({}), np.arange(ROWS) // 10
    starts = np.flatnonzero(np.arange(ROWS) % 10 < 6)[6:]
    states[starts, 1] = states[starts - 6, 0]
    assert dbn.fit(states, **SHAPE).links() == [(0, 1, 6)]
    assert dbn.fit(states, **SHAPE, sequence_id=sequence).links() == []


@pytest.mark.parametrize("method", ["seeded_ga", pytest.param("ep", marks=pytest.mark.exhaustive)])
def test_evolution_alone_finds_the_planted_network(planted, states, method):
    model = dbn.fit_evolved(
        KEY, states, method=method, population=16, generations=60, polish=False, **SHAPE
    )
    assert set(model.links()) == set(planted.links())


def test_evolution_obeys_the_rules_and_is_polished(planted, states):
    rules = {"required": [(3, 0, 6)], "forbidden": [(1, 1)]}
    fit = functools.partial(dbn.fit_evolved, KEY, states, population=16, generations=60, **SHAPE)
    for links in (fit(polish=False, **rules).links(), fit(**rules).links()):
        assert (3, 0, 6) in links
        assert not [link for link in links if link[:2] == (1, 1)]
        assert {k for k in links if k[1] > 1} == {k for k in planted.links() if k[1] > 1}


def test_the_bootstrap_is_sure_only_of_strong_links(tmp_path):
    strong, weak = draw({1: [(0, 4)]}), draw({3: [(2, 5)]}, seed=1, fidelity=0.08)
    states = np.column_stack([strong[:, :2], weak[:, 2:]])
    jaxts.save(tmp_path / "file", dbn.bootstrap(KEY, states, num_resamples=20, **SHAPE))
    confidence = jaxts.load(tmp_path / "file")
    assert confidence.links(0.95) == {(0, 1, 4): 1}
    assert 0 < confidence.of(2, 3, 5) <= confidence.of(2, 3) < 0.95
    assert confidence.of(1, 0) < 0.3


def test_progress_is_shown_on_request(states, capsys, monkeypatch):
    monkeypatch.setattr("jaxts._core._progress._QUIET_SECONDS", 0)
    dbn.fit(states, **SHAPE, progress=False)
    assert not capsys.readouterr().err
    dbn.fit(states, **SHAPE)
    assert "4/4" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_lag": 0}, "`max_lag`"),
        ({"max_lag": ROWS}, f"at least {ROWS + 2} rows"),
        ({"max_parents": 9}, "`max_parents`"),
        ({"max_parents": 8, "max_lag": 1000}, "limit"),
        ({"score": "bic"}, "`score`"),
        ({"score": "k2", "continuous": True}, "`score`"),
        ({"link_cost": -1}, "`link_cost`"),
        ({"required": [("feed", "hat", 1)]}, "Unknown variable 'hat'"),
        ({"required": [("feed", "heat", 11)]}, "`lag` in `required`"),
        ({"required": ("feed", "heat", 1)}, "list of"),
        ({"required": [("feed", "heat", lag) for lag in (1, 2, 3, 4)]}, "more parents"),
        ({"required": [("feed", "heat", 1)], "forbidden": [("feed", "heat", 1)]}, "both"),
        ({"pairs": True, "max_lag": 600}, "`pairs`"),
        ({"discretiser": [1, 2]}, "`discretiser`"),
    ],
)
def test_bad_options_are_named(frame, options, message):
    with pytest.raises(ValueError, match=message):
        dbn.fit(frame, **options)


@pytest.mark.parametrize("rows", [0, 1, 2])
def test_a_tiny_table_is_told_the_length_needed(frame, rows):
    with pytest.raises(jaxts.StatusError, match="at least 12 rows"):
        dbn.fit(frame[:rows])


@pytest.mark.exhaustive
def test_more_variables_than_rows_give_no_confident_links():
    wide = np.random.default_rng(0).normal(size=(12, 20))
    model = dbn.fit(wide, max_lag=2, continuous=True)
    assert len(model.links(own=False)) <= 4
    assert np.min(model.noise) > 0.1
