"""One network per operating state, and telling from the latest rows which state holds."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any, Unpack

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxts._core import (
    Status,
    StatusError,
    as_number,
    chain_step,
    check_aligned,
    compiled,
    filter_chain,
    flag,
    is_traced,
    narrow,
    number_status,
    pad_back,
    report,
    storable,
    take_rows,
    void_if_failed,
    worst,
)
from jaxts.dbn._columns import Column, are_signs, listed, read_column
from jaxts.dbn._discretiser import padded, standard_length
from jaxts.dbn._network import DiscreteNetwork, Network, check_network, read_rows
from jaxts.dbn._parameters import estimate
from jaxts.dbn._problem import Options, count_rows, learning_problem
from jaxts.dbn._search import search

MAX_NETWORKS = 64

# No single reading counts for more than this many nats against an operating state.
_MOST_SURPRISE = 10.0


@storable("dbn.Library")
class Library(eqx.Module):
    """The networks of the operating states `labels`. `library[label]` is one of them."""

    networks: tuple[Network, ...]
    labels: tuple[Any, ...] = eqx.field(static=True)
    status: Int[Array, ""]

    def __getitem__(self, label: Any) -> Network:
        if label not in self.labels:
            raise KeyError(f"No operating state {label!r}. The states are {listed(self.labels)}.")
        return self.networks[self.labels.index(label)]


@storable("dbn.Classification")
class Classification(eqx.Module):
    """Each row's operating state, given the rows up to it.

    Attributes:
        probabilities: One column for each of the library's `labels`.
        recent: The last rows, and `log_prior` the belief about the next, with which `classify`
            goes on.
    """

    probabilities: Float[Array, "rows networks"]
    recent: Float[Array, "max_lag variables"]
    log_prior: Float[Array, " networks"]
    labels: tuple[Any, ...] = eqx.field(static=True)
    status: Int[Array, ""]

    def most_likely(self) -> np.ndarray:
        """The label of each row's likeliest state."""
        return np.asarray(self.labels)[np.argmax(np.asarray(self.probabilities), axis=-1)]


def fit_library(
    series: Any, labels: Any, *, progress: bool = True, **options: Unpack[Options]
) -> Library:
    """Learn a network for each operating state, from the rows that carry its label.

    The networks share their variables' states. Rows labelled None, NaN or -1 serve only as the
    past of others. `labels` must not be traced. The options are those of `fit`.
    """
    column = _read_labels(labels, series)
    names = tuple(column.distinct())
    if not names:
        raise StatusError(Status.TOO_FEW_ROWS, "No row has one of the `labels`.")
    if len(names) > MAX_NETWORKS:
        raise ValueError(f"`labels` may name at most {MAX_NETWORKS} states, not {len(names)}.")
    problem = learning_problem(series, **options)
    codes, scorer = padded(column.codes(names)), problem.scorer
    networks = []
    for code, name in enumerate(names):
        rows = codes == code
        weights = scorer.weights if is_traced(scorer) else np.asarray(scorer.weights)
        weights = weights * rows[scorer.max_lag :].astype(np.int32)
        if not is_traced(weights) and weights.sum() < 2:
            raise StatusError(Status.TOO_FEW_ROWS, f"The state {name!r} has too few with all lags.")
        networks.append(
            estimate(problem, search(scorer.on(weights), problem.rules, progress), rows)
        )
    return report(_joined(networks, names))


def _read_labels(labels: Any, series: Any) -> Column:
    if is_traced(labels):
        raise ValueError("`labels` fixes the number of networks, so it must not be traced.")
    if np.shape(labels) not in ((count_rows(series),), (count_rows(series), 1)):
        raise ValueError(
            f"`labels` must have one entry for each row, not shape {np.shape(labels)}."
        )
    check_aligned(series, "series", labels, "labels")
    column = read_column(np.ravel(labels) if np.ndim(labels) == 2 else labels, "labels")
    if column.is_text:
        return column
    values = narrow(column.values, "labels", float)
    if are_signs(values):
        raise ValueError(
            "`labels` of -1, 0 and 1 may be three states, or two with -1 for no label. Use NaN or "
            "None for no label. If -1 is a state, add 1 to them all."
        )
    return Column(column.values, integer=np.array_equal(values, np.round(values), equal_nan=True))


def from_networks(networks: Mapping[Any, Network]) -> Library:
    """A library from {label: network}. Discrete networks must share a discretiser."""
    if not networks:
        raise ValueError("`networks` is empty.")
    first = next(iter(networks.values()))
    for label, network in networks.items():
        check_network(network)
        ours, theirs = network.discretiser, first.discretiser
        alike = type(network) is type(first) and ours.columns == theirs.columns
        if (
            alike
            and isinstance(network, DiscreteNetwork)
            and not is_traced(ours.edges, theirs.edges)
        ):
            alike = np.array_equal(ours.edges, theirs.edges)
        if not alike:
            raise ValueError(
                f"The network {label!r} has other variables or states than the first, so their "
                "likelihoods cannot be compared. Fit them with one `discretiser`."
            )
    labels = tuple(label.item() if isinstance(label, np.generic) else label for label in networks)
    return _joined(networks.values(), labels)


def classify(
    library: Library, rows: Any, *, stay: Any = 0.999, after: Classification | None = None
) -> Classification:
    """Follow the operating state online, with a hidden Markov filter on the networks' likelihoods.

    A value counts only if its family has no gap in any of the networks, so that all are judged on
    the same data. The cost is O(rows variables networks).

    Args:
        library: From `fit_library` or `from_networks`.
        rows: The next rows.
        stay: The probability that a state lasts another row. Lower it to follow switches sooner.
        after: The result for the rows just before. A stream in pieces then equals one pass.
    """
    if not isinstance(library, Library):
        raise ValueError(f"`library` must come from `dbn.fit_library`, not be a {type(library)}.")
    values = read_rows(library.networks[0], rows, "rows")
    stay = as_number(stay, "stay", values.dtype, 0, 1)
    lag, count = max(network.max_lag for network in library.networks), len(library.networks)
    recent = np.full((lag, values.shape[1]), np.nan, values.dtype)
    start = recent, np.zeros(count, values.dtype), np.int32(0)
    if after is not None:
        fits = isinstance(after, Classification) and after.recent.shape == recent.shape
        if not fits or after.labels != library.labels:
            raise ValueError("`after` must be what `classify` returned for the same library.")
        start = after.recent, after.log_prior, after.status
    # A live stream brings one row at a time, which needs no padding.
    lengthened = pad_back(values, 1 if len(values) == 1 else standard_length(len(values)))
    result = _classify(library, lengthened, np.int32(len(values)), stay, *start)
    kept = take_rows(result.probabilities, slice(len(values)))
    return report(
        Classification(kept, result.recent, result.log_prior, library.labels, result.status)
    )


def _joined(networks: Iterable[Network], labels: tuple[Any, ...]) -> Library:
    networks = tuple(networks)
    statuses = [network.status for network in networks]
    status = worst(*statuses) if is_traced(statuses) else jax.device_put(np.max(statuses))
    return Library(networks, labels, status)


@compiled
def _classify(
    library: Library,
    rows: Array,
    length: Array,
    stay: Array,
    recent: Array,
    log_prior: Array,
    status: Array,
) -> Classification:
    values = jnp.concatenate([recent, rows])
    position = jnp.arange(len(values), dtype=jnp.int32)
    terms = [network.log_terms(values, position)[len(recent) :].T for network in library.networks]
    best = functools.reduce(jnp.fmax, terms)
    # An impossible value under every network is no evidence either.
    usable = jnp.isfinite(best) & ~jnp.isnan(sum(terms))
    relative = [jnp.maximum(jnp.where(usable, own - best, 0), -_MOST_SURPRISE) for own in terms]
    evidence = jnp.stack([jnp.sum(own, axis=0) for own in relative], axis=1)

    count = len(library.networks)
    moves = jnp.where(jnp.eye(count, dtype=bool), stay, (1 - stay) / max(count - 1, 1))
    log_moves = jnp.log(moves) if count > 1 else jnp.zeros_like(moves)
    _, log_posteriors = filter_chain(log_prior, evidence, log_moves)
    following, _ = chain_step(log_posteriors[length - 1], jnp.zeros_like(log_prior), log_moves)
    status = worst(
        status,
        library.status,
        flag(jnp.isinf(rows), Status.INFINITE_INPUT),
        number_status(stay, 0, 1),
    )
    result = Classification(
        probabilities=jnp.exp(log_posteriors),
        recent=jax.lax.dynamic_slice_in_dim(values, length, len(recent)),
        log_prior=jnp.where(length > 0, following, log_prior),
        labels=library.labels,
        status=status,
    )
    return void_if_failed(result)
