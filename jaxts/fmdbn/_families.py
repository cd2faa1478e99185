"""The Gaussian regression of an attribute on its parents, from sums kept for each class.

A family has three variables: the target, its own lag and the other parent. An absent parent is 0.
With its own lag the target is the attribute's change, which gives the same regression without the
cancellation that a slow drift would cause in float32.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxts.fmdbn._block import Inputs
from jaxts.fmdbn._running_scale import Rescaling
from jaxts.fmdbn._structure import Structure

# Axis 0 has the count, three totals, and the products of these pairs of variables.
Sums = Float[Array, "10 classes *families"]
PAIRS = ((0, 0), (0, 1), (1, 1), (0, 2), (1, 2), (2, 2))
TERMS = 4 + len(PAIRS)

# Variances are held above the rounding of float32 sums.
_RELATIVE_FLOOR, _ABSOLUTE_FLOOR = 1e-5, 1e-12
_NEGLIGIBLE_COUNT = 1e-9
# With fewer examples, besides one per class, a family could fit exactly. It then says nothing.
_MIN_SPARE_EXAMPLES = 4


class Families(NamedTuple):
    """Arrays of one rank that broadcast together. `child` and `parent` index `Inputs.cells`."""

    own_lag: Bool[Array, "*families"]
    child: Int[Array, "*families"]
    parent: Int[Array, "*families"]


class Variables(NamedTuple):
    """The families' variables at each row, 0 where they were not observed."""

    target: Float[Array, "*families rows"]
    lag: Float[Array, "*families rows"]
    other: Float[Array, "*families rows"]
    child_observed: Bool[Array, "*families rows"]
    lag_observed: Bool[Array, "*families rows"]
    other_observed: Bool[Array, "*families rows"]

    @property
    def complete(self) -> Bool[Array, "*families rows"]:
        return self.child_observed & self.lag_observed & self.other_observed


class Regression(NamedTuple):
    intercept: Float[Array, "classes *families"]
    lag_slope: Float[Array, "classes *families"]
    other_slope: Float[Array, "classes *families"]
    variance: Float[Array, "classes *families"]

    def residuals(self, variables: Variables) -> Float[Array, "classes *families"]:
        target, lag, other = (variable[None] for variable in variables[:3])
        return target - self.intercept - self.lag_slope * lag - self.other_slope * other


def families_of(structures: Structure) -> Families:
    """The families of a stack of structures, with shape (structures, attributes)."""
    child = jnp.arange(1, 1 + structures.parent.shape[1], dtype=jnp.int32)
    return Families(structures.own_lag, child[None], structures.parent)


def all_families(attributes: int) -> Families:
    """Every family, with shape (own lag or not, child, parent's cell)."""
    cells = jnp.arange(1 + 2 * attributes, dtype=jnp.int32)
    own_lag = jnp.array([False, True])[:, None, None]
    return Families(own_lag, cells[None, 1 : 1 + attributes, None], cells[None, None])


def variables_of(families: Families, inputs: Inputs) -> Variables:
    cells, observed, _ = inputs
    lag = jnp.where(families.own_lag, families.child + len(cells) // 2, 0)
    return Variables(
        cells[families.child] - cells[lag],
        cells[lag],
        cells[families.parent],
        observed[families.child],
        observed[lag],
        observed[families.parent],
    )


def terms_of(variables: Variables) -> Float[Array, "10 *families rows"]:
    """What each row adds to the sums: nothing, unless the whole family was observed."""
    values = [jnp.where(variables.complete, variable, 0) for variable in variables[:3]]
    count = variables.complete.astype(values[0].dtype)
    return jnp.stack([count, *values, *(values[i] * values[j] for i, j in PAIRS)])


def sums_of_all(inputs: Inputs, weights: Float[Array, "classes rows"]) -> Sums:
    """The weighted total of `terms_of` for `all_families`, as three matrix products."""
    attributes = len(inputs.cells) // 2
    parentless = all_families(attributes)._replace(parent=jnp.zeros((1, 1, 1), jnp.int32))
    terms = terms_of(variables_of(parentless, inputs))[:7, None, :, :, 0]
    terms *= weights[None, :, None, None]
    by_mask = jnp.inner(terms, inputs.observed.astype(weights.dtype))
    by_value = jnp.inner(terms[:3], inputs.cells)
    by_square = jnp.inner(terms[:1], inputs.cells**2)
    return jnp.concatenate([by_mask[:3], by_value[:1], by_mask[4:], by_value[1:], by_square])


def rescaled(sums: Sums, families: Families, rescaling: Rescaling) -> Sums:
    """The same sums in the new standardised units, or none where an attribute is void."""
    shift = jnp.pad(jnp.tile(rescaling.shift, 2), (1, 0))
    ratio = jnp.pad(jnp.tile(rescaling.ratio, 2), (1, 0), constant_values=1)
    own_lag, child, parent = (array[None] for array in families)
    shifts = jnp.where(own_lag, 0, shift[child]), jnp.where(own_lag, shift[child], 0), shift[parent]
    ratios = ratio[child], ratio[child], ratio[parent]
    count, totals = sums[0], sums[1:4]
    moved = [totals[i] - count * shifts[i] for i in range(3)]
    products = [
        (product - shifts[i] * moved[j] - shifts[j] * totals[i]) / (ratios[i] * ratios[j])
        for product, (i, j) in zip(sums[4:], PAIRS, strict=True)
    ]
    sums = jnp.stack([count, *(moved[i] / ratios[i] for i in range(3)), *products])
    void = jnp.pad(jnp.tile(rescaling.void, 2), (1, 0))
    return jnp.where((void[child] | void[parent])[None], 0, sums)


def regress(
    sums: Sums,
    shrinkage: Float[Array, ""],
    with_lag: Bool[Array, "*families"] | bool = True,
    with_other: Bool[Array, "*families"] | bool = True,
) -> Regression:
    """Each class's regression. A parent that is switched off is marginalised out of the family.

    A class's covariance is (scatter + shrinkage pooled) / (count + shrinkage). An unseen class has
    the overall mean and the pooled covariance.
    """
    count, overall = sums[0], jnp.sum(sums, axis=1, keepdims=True)
    total = jnp.maximum(overall[0], _NEGLIGIBLE_COUNT)
    spare = total - jnp.sum(jnp.minimum(count, 1), axis=0, keepdims=True)
    seen = count > _NEGLIGIBLE_COUNT
    means = jnp.where(seen[None], sums[1:4], overall[1:4]) / jnp.where(seen, count, total)[None]
    scatter = sums[4:] - jnp.stack([sums[1 + i] * means[j] for i, j in PAIRS])
    pooled = jnp.sum(scatter, axis=1, keepdims=True) / jnp.maximum(spare, 1)[None]
    weight = jnp.where(seen, shrinkage, 1)[None]
    tt, tl, ll, to, lo, oo = (scatter + weight * pooled) / (count[None] + weight)

    # Without its lag, the target is the attribute itself again: change + lag.
    has_lag, has_other = (
        jnp.broadcast_to(on, count.shape[1:])[None] for on in (with_lag, with_other)
    )
    size = jnp.where(has_lag, overall[4], overall[4] + overall[6]) / total
    mean = jnp.where(has_lag, means[0], means[0] + means[1])
    tt, to = jnp.where(has_lag, tt, tt + 2 * tl + ll), jnp.where(has_lag, to, to + lo)

    trained: Array = spare >= _MIN_SPARE_EXAMPLES - 0.5
    lag_precision = jnp.where(has_lag & trained, 1 / jnp.maximum(ll, _RELATIVE_FLOOR), 0)
    on_lag, other_on_lag = tl * lag_precision, lo * lag_precision
    tt, to, oo = tt - on_lag * tl, to - on_lag * lo, oo - other_on_lag * lo
    other_slope = jnp.where(
        has_other & trained, jnp.divide(to, jnp.maximum(oo, _RELATIVE_FLOOR)), 0
    )
    lag_slope = on_lag - other_slope * other_on_lag
    variance = jnp.maximum(tt - other_slope * to, _RELATIVE_FLOOR * size + _ABSOLUTE_FLOOR)
    intercept: Array = mean - lag_slope * means[1] - other_slope * means[2]
    return Regression(
        jnp.where(trained, intercept, 0), lag_slope, other_slope, jnp.where(trained, variance, 1)
    )
