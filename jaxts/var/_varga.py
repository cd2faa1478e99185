"""VARGA: a genetic algorithm that searches for a VAR's coefficients and order together."""

from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jaxts import evolution
from jaxts._core import (
    Status,
    as_count,
    as_number,
    column_names,
    compiled,
    flag,
    number_status,
    position_in_sequence,
    report,
    setting_status,
    with_names,
    worst,
)
from jaxts.var import _chromosome
from jaxts.var._chromosome import ZERO, Chromosome, GenesThenOrder, decode, encode, truncated
from jaxts.var._data import (
    MAX_CELLS,
    NEED_ROWS,
    Panel,
    Table,
    as_max_order,
    as_table,
    standardise,
)
from jaxts.var._fitness import Problem, pose
from jaxts.var._linear import OVERFITTED, LinearModel, assemble, scatter_of
from jaxts.var._search import Norm, as_norm, as_population, loss
from jaxts.var._seeds import seeds

_CROSSOVERS = {"one_point": _chromosome.one_point, "rows": _chromosome.best_rows}
# Fitness is evaluated for about this many numbers at a time, which bounds a cohort's memory.
_BATCH_CELLS = 2**18


class _Variant(NamedTuple):
    max_order: int
    population: int
    generations: int
    crossover: str
    seeded: bool
    norm: Norm


def fit_varga(
    key: PRNGKeyArray,
    series: Any,
    *,
    max_order: int = 3,
    population: int = 64,
    generations: int = 1000,
    seeded: bool = False,
    crossover: Literal["one_point", "rows"] = "one_point",
    sparsity: Any = None,
    survival: evolution.Selection | None = None,
    norm: Norm = "absolute",
    bound: Any = 1.25,
    mutation_rate: Any = None,
    order_rate: Any = 0.05,
    sequence_id: Any = None,
) -> LinearModel:
    """Minimise Σ |x[t] - Σ A[i] x[t - i]| over centred data, as Liu, Swift and Tucker did.

    The genes are the entries of A[1], A[2], ... as bounded natural numbers. In each generation all
    members pair off and cross; parents and children mutate, first their genes and then their
    order; and a roulette wheel picks the survivors. It fits any number of rows, but it minimises
    the training error, so on short series it overfits and `fit` forecasts better. The cost is
    O(generations population rows lags variables²).

        model = var.fit_varga(key, series, seeded=True, crossover="rows")

    Args:
        key: The source of the search's random choices.
        series: Evenly spaced rows, (rows, variables). A missing value is not scored, and stands at
            the mean when it is a lag.
        max_order: The most lags.
        population: The number of chromosomes, which must be even.
        generations: The number of generations.
        seeded: Start from the mean, the last value, ridge fits, Yule-Walker and a short convex
            descent on the error, not at random. The result is never worse than the best of these.
        crossover: "one_point", or "rows" to take each output's coefficients from the parent that
            forecasts it better.
        sparsity: If given, start from no links and charge for each nonzero coefficient this many
            times the error that the mean makes in one row. About 1 is a fair price.
        survival: An operator from `evolution` to use instead of the roulette wheel.
        norm: Whether errors are summed as "absolute" values or "squared".
        bound: The largest coefficient, between variables scaled to unit variance.
        mutation_rate: The chance that a gene mutates. By default, one gene in each chromosome, or
            with "rows", one in every other row.
        order_rate: The chance that an order moves by one.
        sequence_id: A label per row, if the rows are several sequences end to end.
    """
    table = as_table(series, sequence_id)
    variables, dtype = table.values.shape[1], table.values.dtype
    max_order = as_max_order(max_order, table)
    if crossover not in _CROSSOVERS:
        raise ValueError(f'`crossover` must be "one_point" or "rows", but is {crossover!r}.')
    variant = _Variant(
        max_order,
        as_population(population, MAX_CELLS // (max_order * variables**2)),
        as_count(generations, "generations"),
        crossover,
        bool(seeded),
        as_norm(norm),
    )
    if mutation_rate is None:
        mutation_rate = 1 / (max_order * variables * (2 if crossover == "rows" else variables))
    rate = as_number(mutation_rate, "mutation_rate", low=0, high=1)
    if sparsity is not None:
        sparsity = as_number(sparsity, "sparsity", dtype)
    # Seeds need only fine changes, and a new link must be large enough to pay for itself at once.
    jumps = (1 if seeded else ZERO // 100, ZERO // 5 if sparsity is None else ZERO)
    mutation = GenesThenOrder(
        evolution.IntegerMutation(rate, 0, 2 * ZERO, jumps=jumps),
        None if sparsity is None else evolution.IntegerMutation(rate, ZERO, ZERO),
        as_number(order_rate, "order_rate", low=0, high=1),
    )
    bound = as_number(bound, "bound", dtype)
    survival = evolution.Roulette() if survival is None else survival
    model = _fit(key, table, mutation, bound, sparsity, survival=survival, variant=variant)
    model = with_names(model, column_names(series, "series"))
    return report(model, TOO_FEW_ROWS=NEED_ROWS, FEW_CALIBRATION_POINTS=OVERFITTED)


@compiled
def _fit(
    key: PRNGKeyArray,
    table: Table,
    mutation: GenesThenOrder,
    bound: Array,
    sparsity: Array | None,
    *,
    survival: evolution.Selection,
    variant: _Variant,
) -> LinearModel:
    panel = standardise(table)
    settings = worst(
        setting_status(bound, *([] if sparsity is None else [sparsity])),
        number_status(jnp.stack([mutation.genes.rate.value, mutation.order_rate]), 0, 1),
    )
    scored = panel.observed & (position_in_sequence(panel.weight > 0, panel.sequence) > 0)[:, None]
    # Weighting by the variables' scales gives the error in the data's units, over `unit`.
    unit = jnp.max(panel.scaling.scale)
    importance = jnp.where(panel.varies, loss(panel.scaling.scale / unit, variant.norm), 0)
    problem = pose(panel, scored, importance, bound, sparsity, variant.max_order, variant.norm)

    start_key, search_key = jax.random.split(key)
    batch = max(_BATCH_CELLS // (len(panel.varies) * max(problem.lags.shape)), 1)
    search = evolution.evolve(
        search_key,
        lambda chromosome, problem: problem.scores(chromosome, variant.norm),
        _first_generation(start_key, panel, problem, variant),
        evolution.Operators(
            mutation,
            crossover=_CROSSOVERS[variant.crossover],
            parents=evolution.shuffle,
            survival=survival,
            mutate_parents=True,
        ),
        data=problem,
        generations=variant.generations,
        # A power of two usually divides the population, which spares compiling a remainder.
        batch_size=None if batch >= 2 * variant.population else 1 << batch.bit_length() - 1,
    )

    best = search.best
    scatter, rows = scatter_of(jnp.where(scored, problem.errors(best).T, jnp.nan))
    linked = (best.genes != ZERO) & panel.varies[None, None]
    links = jnp.max(
        jnp.sum(linked, axis=(1, 2), dtype=rows.dtype) * panel.varies.astype(rows.dtype)
    )
    return assemble(
        panel,
        jnp.swapaxes(decode(best.genes, bound), 0, 1),
        best.order,
        scatter,
        rows - 1 - links,
        settings,
        flag(rows < 1, Status.TOO_FEW_ROWS),
        search_errors=-search.history * loss(unit, variant.norm),
    )


def _first_generation(
    key: PRNGKeyArray, panel: Panel, problem: Problem, variant: _Variant
) -> Chromosome:
    size, variables = variant.population, len(panel.varies)
    if variant.seeded:
        starts = seeds(panel, problem, variant.max_order, variant.norm)
        scores = jax.vmap(lambda seed: jnp.sum(problem.scores(seed, variant.norm)))(starts)
        ranked = evolution.truncation(key, scores, len(scores))
        return jax.tree.map(lambda leaf: leaf[ranked[jnp.arange(size) % len(ranked)]], starts)
    shape = (size, variables, variant.max_order, variables)
    order = 1 + jnp.arange(size, dtype=jnp.int32) % variant.max_order
    if problem.link_cost is not None:
        return Chromosome(jnp.full(shape, ZERO, jnp.int16), order)
    # Genes from the whole range would forecast sqrt(variables) standard deviations astray.
    shares = jax.random.uniform(key, shape, jnp.float32, -1, 1) / variables
    return Chromosome(truncated(encode(shares), order), order)
