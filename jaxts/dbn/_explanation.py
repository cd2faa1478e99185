"""The answer to "why?": probabilities by lag, and the likeliest causes in words."""

import dataclasses
import itertools
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float, Int

from jaxts._core import Status, as_count, is_traced, storable
from jaxts.dbn._columns import Label, Name, title_of
from jaxts.dbn._discretiser import Discretiser

Node = tuple[int, int]

# A state is reported if its probability rises by this much, and by this many standard errors.
_LEAST_RISE = 0.01
_LEAST_ERRORS = 4
_STEPS_SHOWN = 3


@dataclasses.dataclass(frozen=True)
class Cause:
    """An earlier state that the evidence makes more likely.

    Attributes:
        state: Its label, or the number of its bin.
        limits: The bin's ends in the data's units, or None for a label.
        mean: The variable's expected value at that lag, in the data's units.
        strength: What causes are ranked by: probability ln(probability / prior), or in a continuous
            network the `Explanation.divergence`, which goes on rising where a probability is 1.
        path: The (variable, lag) along a shortest chain of links from here to the evidence.
    """

    variable: Name
    lag: int
    state: Label
    limits: tuple[float, float] | None
    probability: float
    prior: float
    standard_error: float
    mean: float
    strength: float
    path: tuple[tuple[Name, int], ...]

    def __str__(self) -> str:
        error = f"standard error {self.standard_error:.3f}"
        parts = [f"prior {self.prior:.2f}", error, *_range_of(self.limits)]
        # Of a run through one variable's own past, only the end is named.
        via = [
            f"{title_of(name)} at t-{lag}"
            for (name, lag), (following, _) in itertools.pairwise(self.path)
            if name not in (following, self.variable)
        ]
        if via:
            shown = via if len(via) <= _STEPS_SHOWN else [via[0], "...", via[-1]]
            parts.append(f"via {', '.join(shown)}")
        line = _node_text(self.variable, self.lag, self.state)
        return f"{line}, probability {self.probability:.2f} ({'; '.join(parts)})"


class Curve(NamedTuple):
    """One state's probability against lag."""

    lags: Int[np.ndarray, " lags"]
    probability: Float[np.ndarray, " lags"]
    standard_error: Float[np.ndarray, " lags"]
    prior: float


class _Chain(NamedTuple):
    """Links from `node`, a (lag, variable), to evidence about the variable `end`."""

    node: Node
    rest: "_Chain | None"
    end: int

    def nodes(self) -> Iterator[Node]:
        chain: _Chain | None = self
        while chain is not None:
            yield chain.node
            chain = chain.rest


@storable("dbn.Explanation")
class Explanation(eqx.Module):
    """What the evidence says about the past. `print` it for the ranked causes.

    Attributes:
        posterior: [lag, variable, state], given the evidence.
        prior: The same without the evidence, equal at all lags.
        standard_error: The sampling error of `posterior`.
        mean: Each variable's posterior mean, in the data's units.
        std: Its posterior standard deviation.
        divergence: In a continuous network, the Kullback-Leibler divergence of the Gaussian with
            that mean and deviation from the prior. Otherwise None.
        evidence: The known states, and -1 elsewhere.
        readings: The known values, and NaN elsewhere.
        effective_samples: What the weighted samples are worth; inf if the result is exact.
        num_samples: How many were drawn.
        warm_up: The steps for which the network ran before the oldest lag.
    """

    posterior: Float[Array, "lags variables states"]
    prior: Float[Array, "lags variables states"]
    standard_error: Float[Array, "lags variables states"]
    mean: Float[Array, "lags variables"]
    std: Float[Array, "lags variables"]
    divergence: Float[Array, "lags variables"] | None
    evidence: Int[Array, "lags variables"]
    readings: Float[Array, "lags variables"]
    effective_samples: Float[Array, ""]
    num_samples: Int[Array, ""]
    warm_up: Int[Array, ""]
    parents: Int[Array, "variables slots"]
    lags: Int[Array, "variables slots"]
    discretiser: Discretiser
    status: Int[Array, ""]

    def curve(self, variable: Name, state: Label) -> Curve:
        """The probability that `variable` was in `state`, at each lag."""
        why = self._on_host()
        index = why.discretiser.columns.index(variable)
        cell = slice(None), index, why.discretiser.state_number(index, state)
        posterior, errors, prior = map(np.asarray, (why.posterior, why.standard_error, why.prior))
        return Curve(
            np.arange(len(posterior)), posterior[cell], errors[cell], float(prior[cell][0])
        )

    def causes(self, count: int | None = None, *, own_past: bool = False) -> list[Cause]:
        """Each variable's most telling lag and state, the strongest first.

        Only nodes with a chain of links to the evidence count, and only if their probability rises
        by more than chance. The evidence's own earlier values are left out unless `own_past`.
        These are associations in the network, not proven causes.
        """
        count = None if count is None else as_count(count, "count")
        why = self._on_host()
        chains = _chains(why, own_past)
        eligible = np.zeros(why.evidence.shape, bool)
        for node in chains:
            eligible[node] = True
        gains = _gains(why) * eligible[..., None]
        strength = gains.max(axis=-1)
        if why.divergence is not None:
            strength = np.where(strength > 0, why.divergence, 0)

        found, names = [], why.discretiser.columns.names
        for variable in np.flatnonzero(strength.any(axis=0)).tolist():
            lag = int(strength[:, variable].argmax())
            state, path = int(gains[lag, variable].argmax()), chains[lag, variable].nodes()
            cause = Cause(
                names[variable],
                lag,
                *why.discretiser.describe(variable, state),
                probability=float(why.posterior[lag, variable, state]),
                prior=float(why.prior[lag, variable, state]),
                standard_error=float(why.standard_error[lag, variable, state]),
                mean=float(why.mean[lag, variable]),
                strength=float(strength[lag, variable]),
                path=tuple((names[index], step) for step, index in path),
            )
            found.append(cause)
        return sorted(found, key=lambda cause: -cause.strength)[:count]

    def _on_host(self) -> "Explanation":
        if self.status.ndim:
            raise ValueError("This is a batch of explanations. Pick one with `jax.tree.map`.")
        return jax.device_get(self)

    def __str__(self) -> str:
        if is_traced(self) or self.status.ndim or Status(int(self.status)).failed:
            return repr(self)
        evidence, lines = np.asarray(self.evidence), ["Given"]
        for lag, variable in np.argwhere(evidence >= 0).tolist():
            label, limits = self.discretiser.describe(variable, int(evidence[lag, variable]))
            text = _node_text(self.discretiser.columns.names[variable], lag, label)
            text += "".join(f" ({part})" for part in _range_of(limits))
            reading = np.asarray(self.readings)[lag, variable]
            lines.append(f"  {text}" + ("" if np.isnan(reading) else f", reading {reading:.5g}"))
        found, depth = self.causes(), len(evidence) - 1
        causes = [f"  {cause}" for cause in found]
        if any(cause.lag == depth for cause in found):
            causes.append(f"A cause at t-{depth} may lie further back. Raise `depth` to see.")
        none = ["  No other variable with a chain of links to the evidence stands out."]
        return "\n".join([*lines, "Explanation", *(causes or none)])


def _gains(why: Explanation) -> Float[np.ndarray, "lags variables states"]:
    """posterior ln(posterior / prior), and 0 where the rise is slight or could be chance."""
    posterior, drawn = np.asarray(why.posterior), int(why.num_samples)
    prior = np.maximum(why.prior, 1 / drawn if drawn else 1e-30)
    variance = np.square(why.standard_error) + (prior * (1 - prior) / drawn if drawn else 0)
    clear = posterior - prior > np.maximum(_LEAST_ERRORS * np.sqrt(variance), _LEAST_RISE)
    return np.where(clear, posterior * np.log(np.maximum(posterior, prior) / prior), 0)


def _chains(why: Explanation, own_past: bool) -> dict[Node, _Chain]:
    """Each ancestor's shortest chain to evidence: about another variable, unless `own_past`."""
    evidence, parents, lags = np.asarray(why.evidence), why.parents.tolist(), why.lags.tolist()
    queue = deque(_Chain((lag, v), None, v) for lag, v in np.argwhere(evidence >= 0).tolist())
    ends: dict[Node, list[int]] = defaultdict(list)
    shortest: dict[Node, _Chain] = {}
    while queue:
        chain = queue.popleft()
        lag, child = chain.node
        for parent, step in zip(parents[child], lags[child], strict=True):
            node = lag + step, parent
            if parent < 0 or node[0] >= len(evidence) or evidence[node] >= 0:
                continue
            # Of chains to two variables, one always ends elsewhere than it will start.
            if chain.end not in ends[node] and len(ends[node]) < 2:
                ends[node].append(chain.end)
                queue.append(_Chain(node, chain, chain.end))
                if own_past or parent != chain.end:
                    shortest.setdefault(node, queue[-1])
    return shortest


def _node_text(name: Name, lag: int, state: Label) -> str:
    return f"t-{lag}: {title_of(name)} in state {state}"


def _range_of(limits: tuple[float, float] | None) -> list[str]:
    low, high = limits or (-np.inf, np.inf)
    if np.isinf(low):
        return [] if np.isinf(high) else [f"below {high:.5g}"]
    return [f"{low:.5g} and above" if np.isinf(high) else f"{low:.5g} to {high:.5g}"]
