import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxts import evolution

KEY = jax.random.key(0)
FITNESS = jnp.array([1.0, 2.0, 4.0, jnp.nan, 3.0])


def draws(selection, count, fitness=FITNESS):
    keys = jax.random.split(KEY, 8000)
    return np.asarray(jax.jit(jax.vmap(lambda key: selection(key, fitness, count)))(keys))


def shares(indices):
    return np.bincount(indices.ravel(), minlength=5) / indices.size


def test_roulette_draws_in_proportion_to_the_lead_over_the_worst():
    odds = np.array([0, 1, 3, 0, 2]) / 6
    np.testing.assert_allclose(shares(draws(evolution.Roulette(replace=True), 2)), odds, atol=0.02)
    chosen = draws(evolution.Roulette(), 5)
    second = [sum(odds[i] * odds[j] / (1 - odds[i]) for i in range(5) if i != j) for j in range(5)]
    np.testing.assert_allclose(shares(chosen[:, 0]), odds, atol=0.02)
    np.testing.assert_allclose(shares(chosen[:, 1]), second, atol=0.02)
    assert (chosen[:, 3:] == [0, 3]).all()


def test_truncation_ranks_nan_last():
    assert evolution.truncation(KEY, FITNESS, 5).tolist() == [2, 4, 1, 0, 3]


def test_tournament_matches_enumeration():
    winners = [
        max(pair, key=lambda i: np.nan_to_num(FITNESS)[i])
        for pair in itertools.product(*[range(5)] * 2)
    ]
    expected = shares(np.array(winners))
    np.testing.assert_allclose(shares(draws(evolution.Tournament(2), 2)), expected, atol=0.02)


@pytest.mark.parametrize("crossover", [evolution.one_point, evolution.uniform])
def test_children_share_out_whole_genes(crossover):
    mothers, fathers = (
        evolution.Population(np.full((200, 6, 2), v), np.zeros(200)) for v in (0, 1)
    )
    first, second = jax.device_get(crossover(KEY, mothers, fathers))
    assert (first + second == 1).all()
    assert (first[..., 0] == first[..., 1]).all()
    if crossover is evolution.one_point:
        assert (np.diff(first, axis=1) >= 0).all()
        assert set(first[..., 0].sum(axis=1)) == {1, 2, 3, 4, 5}


def test_best_parts_takes_the_better_gene_and_never_a_nan():
    mothers = evolution.Population(np.array([[1, 2, 3]]), np.array([[0, 5, np.nan]]))
    fathers = evolution.Population(np.array([[7, 8, 9]]), np.array([[1, np.nan, -9]]))
    assert evolution.best_parts(KEY, mothers, fathers)[0].tolist() == [[7, 2, 9]]


@pytest.mark.parametrize("rate", [0.0, 0.01, 0.1, 0.6, 1.0])
def test_every_position_mutates_at_the_rate(rate):
    flipped = np.asarray(evolution.BitMutation(rate)(KEY, np.zeros((4000, 100), bool)))
    assert flipped.mean() == pytest.approx(rate, rel=0.05)
    np.testing.assert_allclose(flipped.mean(axis=0), rate, atol=4.5 * np.sqrt(rate / 4000))


def test_integers_cover_each_genes_own_range_within_their_type():
    mutation = evolution.IntegerMutation(0.1, [0, 1], [2, 300])
    genes = np.asarray(mutation(KEY, np.ones((2000, 30, 2), np.int8)))
    assert genes.dtype == np.int8
    assert (set(genes[..., 0].flat), set(genes[..., 1].flat)) == ({0, 1, 2}, set(range(1, 128)))


def test_jumps_are_symmetric_and_of_every_size():
    mutation = evolution.IntegerMutation(1.0, -(10**5), 10**5, jumps=(10, 99_999))
    steps = np.asarray(mutation(KEY, np.zeros((20000, 1), np.int32)))
    assert np.mean(steps > 0) == pytest.approx(0.5, abs=0.02)
    decades = np.histogram(np.abs(steps), 10 ** np.arange(1, 6))[0] / steps.size
    np.testing.assert_allclose(decades, 0.25, atol=0.02)


def test_gaussian_steps_have_their_scale_and_bounds():
    mutation = evolution.GaussianMutation(1.0, [2.0, 1.0], low=[-np.inf, 0])
    genes = np.asarray(mutation(KEY, np.zeros((20000, 2), np.float32)))
    assert genes[:, 0].std() == pytest.approx(2, rel=0.03)
    assert genes[:, 1].min() == 0


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: evolution.BitMutation(2), "rate"),
        (lambda: evolution.IntegerMutation(0.1, 3, 2), "low"),
        (lambda: evolution.IntegerMutation(0.1, 0, 2.5), "whole"),
        (lambda: evolution.IntegerMutation(0.1, 0, 9, jumps=(3, 2)), "jumps"),
        (lambda: evolution.GaussianMutation(0.1, -1), "scale"),
        (lambda: evolution.Tournament(0), "size"),
        (lambda: evolution.Operators(evolution.BitMutation), "mutation"),
    ],
)
def test_bad_settings_are_named(make, name):
    with pytest.raises(ValueError, match=name):
        make()
