import jax
import numpy as np
import pytest

from jaxts import datasets, dbn
from tests.dbn.support import KEY, LAG, ROWS, SHAPE, VARIABLES


def test_a_planted_child_has_its_own_past_and_two_other_parents(planted):
    for child in range(VARIABLES):
        (own, *others) = [(parent, lag) for parent, c, lag in planted.links() if c == child]
        assert own == (child, 1)
        assert len({parent for parent, _ in others} - {child}) == 2


def test_stickiness_keeps_the_state():
    network = datasets.planted_network(KEY, VARIABLES, max_lag=LAG, stickiness=0.95)
    assert np.mean(np.diff(dbn.simulate(KEY, network, ROWS).states, axis=0) == 0) > 0.94


def test_an_xor_child_is_the_sum_of_its_parents():
    network = datasets.xor_network(KEY, VARIABLES, num_states=3, max_lag=LAG, noise=0.3)
    states = np.asarray(dbn.simulate(KEY, network, ROWS).states)
    total = sum(states[LAG - lag : -lag, parent] for parent, _, lag in network.links())
    assert np.mean(total % 3 == states[LAG:, -1]) == pytest.approx(0.8, abs=0.03)


def test_each_regime_follows_its_network(planted):
    networks = [planted, datasets.planted_network(jax.random.key(1), VARIABLES, max_lag=LAG)]
    series = datasets.regime_switches(KEY, networks, [(1, ROWS), (0, ROWS)])
    for number, network in enumerate(networks):
        rows = np.asarray(series.states)[series.regime == number]
        assert set(dbn.fit(rows, **SHAPE).links()) == set(network.links())


@pytest.mark.exhaustive
def test_a_process_unit_comes_out_of_a_transform_with_its_names():
    unit = jax.eval_shape(lambda key: datasets.process_unit(key, 50), KEY)
    assert unit.values.shape == (50, len(unit.names))
