import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxts
from jaxts import evolution

KEY = jax.random.key(0)
RNG = np.random.default_rng(0)
VALUES, WEIGHTS = RNG.uniform(1, 5, (2, 12)).astype(np.float32)
EMPTY = np.zeros((32, 12), bool)
FLIPS = evolution.Operators(evolution.BitMutation(0.15))


def knapsack(bits, capacity):
    return jnp.where(bits @ WEIGHTS <= capacity, bits @ VALUES, jnp.nan)


def test_it_finds_the_enumerated_optimum_among_nan_fitnesses():
    subsets = np.array(list(itertools.product([0, 1], repeat=12)))
    result = evolution.evolve(KEY, knapsack, EMPTY, FLIPS, data=15.0)
    assert result.fitness == pytest.approx((subsets @ VALUES)[subsets @ WEIGHTS <= 15].max())
    assert result.fitness == pytest.approx(np.asarray(result.best) @ VALUES)
    assert result.history.shape == (100,)
    assert (np.diff(result.history) >= 0).all()


def test_a_search_with_no_usable_member_raises_without_recompiling():
    evolution.evolve(KEY, knapsack, EMPTY, FLIPS, data=15.0)
    other = evolution.Operators(evolution.BitMutation(0.2))
    with jax.no_tracing(True), pytest.raises(jaxts.StatusError, match="usable fitness"):
        evolution.evolve(KEY, knapsack, EMPTY, other, data=-1.0)


def test_a_batch_over_rates_and_data_isolates_its_failure():
    def search(rate, target):
        operators = evolution.Operators(
            evolution.GaussianMutation(rate, 0.2),
            crossover=evolution.best_parts,
            survival=evolution.Roulette(),
            mutate_parents=True,
        )
        return evolution.evolve(
            KEY,
            lambda x, t: -((x - t) ** 2),
            np.zeros((16, 3)),
            operators,
            data=target,
            batch_size=8,
        )

    targets = np.array([[1, -2, 0.5], [np.nan] * 3, [0, 1, 2], [np.nan] * 3])
    results = jax.device_get(jax.jit(jax.vmap(search))(np.array([0.3, 0.3, 0.6, 2]), targets))
    np.testing.assert_allclose(results.best, targets, atol=0.05)
    assert results.status.tolist() == [0, jaxts.Status.SOLVE_FAILED, 0, jaxts.Status.BAD_SETTING]
    assert (np.diff(results.history[::2]) >= 0).all()


def test_a_pytree_of_integers_evolves_in_a_loop_of_ones_own():
    wanted = {"parent": np.array([2, 0, 1]), "lag": np.array([17, 3, 40])}
    mutations = {
        "parent": evolution.IntegerMutation(0.2, 0, 2),
        "lag": evolution.IntegerMutation(0.3, 1, 50, jumps=(1, 49)),
    }

    def fitness(links, wanted):
        return -sum(jnp.abs(links[name] - wanted[name]).sum() for name in wanted)

    def mutation(key, members):
        keys = dict(zip(members, jax.random.split(key), strict=True))
        return {name: mutations[name](keys[name], genes) for name, genes in members.items()}

    operators = evolution.Operators(mutation, crossover=evolution.uniform, num_elites=2)
    members = {name: np.ones((16, 3), np.int32) for name in wanted}
    population = evolution.evaluate(fitness, members, data=wanted)
    for key in jax.random.split(KEY, 60):
        population = evolution.step(key, fitness, population, operators, data=wanted)
    jax.tree.map(np.testing.assert_array_equal, population.take(0).members, wanted)


@pytest.mark.parametrize(
    ("members", "operators", "cause"),
    [
        (EMPTY[:5], FLIPS, "even number"),
        ((EMPTY, EMPTY[:4]), FLIPS, "one member per entry"),
        (EMPTY, FLIPS.mutation, "`operators`"),
        (EMPTY, evolution.Operators(FLIPS.mutation, evolution.best_parts), "one score per gene"),
        (EMPTY, evolution.Operators(evolution.GaussianMutation(0.1, 1)), "needs floats"),
    ],
)
def test_a_mismatch_is_explained(members, operators, cause):
    with pytest.raises(ValueError, match=cause):
        evolution.evolve(KEY, knapsack, members, operators, data=15)
