"""The answer to "why?": probabilities by lag, and the likeliest causes in words."""

import dataclasses
from collections import deque
from typing import NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float, Int

from jaxts._core import Status, as_count, is_traced
from jaxts.dbn._columns import Label, Name
from jaxts.dbn._discretiser import Discretiser

Node = tuple[int, int]

# A state is reported if its probability rises by this much, and by this many standard errors.
_LEAST_RISE = 0.01
_LEAST_ERRORS = 4


@dataclasses.dataclass(frozen=True)
class Cause:
    """An earlier state that the evidence makes more likely.

    Attributes:
        state: Its label, or the number of its bin.
        limits: The bin's ends in the data's units, or None for a label.
        strength: probability ln(probability / prior), by which causes are ranked.
        path: The (variable, lag) along a shortest chain of links from here to the evidence.
    """

    variable: Name
    lag: int
    state: Label
    limits: tuple[float, float] | None
    probability: float
    prior: float
    standard_error: float
    strength: float
    path: tuple[tuple[Name, int], ...]

    def __str__(self) -> str:
        error = f"standard error {self.standard_error:.3f}"
        parts = [f"prior {self.prior:.2f}", error, *_range_of(self.limits)]
        line = _node_text(self.variable, self.lag, self.state)
        # Long runs through one variable's own past are left out.
        steps = dict(self.path[-2:0:-1])
        via = [
            f"{name} at t-{lag}" for name, lag in reversed(steps.items()) if name != self.variable
        ]
        parts += [f"via {', '.join(via)}"] if via else []
        return f"{line}, probability {self.probability:.2f} ({'; '.join(parts)})"


class Curve(NamedTuple):
    """One state's probability against lag."""

    lags: Int[np.ndarray, " lags"]
    probability: Float[np.ndarray, " lags"]
    standard_error: Float[np.ndarray, " lags"]
    prior: float


class Explanation(eqx.Module):
    """What the evidence says about the past. `print` it for the ranked causes.

    Attributes:
        posterior: [lag, variable, state], given the evidence.
        prior: The same without the evidence, equal at all lags.
        standard_error: The sampling error of `posterior`.
        mean: Each variable's posterior mean, in the data's units.
        std: Its posterior standard deviation.
        evidence: The known states, and -1 elsewhere.
        effective_samples: What the weighted samples are worth; inf if the result is exact.
        num_samples: How many were drawn.
        warm_up: The steps for which the network ran before the oldest lag.
    """

    posterior: Float[Array, "lags variables states"]
    prior: Float[Array, "lags variables states"]
    standard_error: Float[Array, "lags variables states"]
    mean: Float[Array, "lags variables"]
    std: Float[Array, "lags variables"]
    evidence: Int[Array, "lags variables"]
    effective_samples: Float[Array, ""]
    num_samples: Int[Array, ""]
    warm_up: Int[Array, ""]
    parents: Int[Array, "variables slots"]
    lags: Int[Array, "variables slots"]
    discretiser: Discretiser
    status: Int[Array, ""]

    def curve(self, variable: Name, state: Label) -> Curve:
        """The probability that `variable` was in `state`, at each lag."""
        index = self.discretiser.columns.index(variable)
        cell = slice(None), index, self.discretiser.state_number(index, state)
        posterior, errors, prior = map(
            np.asarray, (self.posterior, self.standard_error, self.prior)
        )
        return Curve(
            np.arange(len(posterior)), posterior[cell], errors[cell], float(prior[cell][0])
        )

    def causes(self, count: int | None = None, *, own_past: bool = False) -> list[Cause]:
        """Each variable's most telling lag and state, the strongest first.

        Only nodes with a chain of links to the evidence count, and only if their probability rises
        by more than chance. The evidence's own earlier values are left out unless `own_past`.
        These are associations in the network, not proven causes.
        """
        if self.status.ndim:
            raise ValueError("This is a batch of explanations. Pick one with `jax.tree.map`.")
        count = None if count is None else as_count(count, "count")
        why = jax.device_get(self)
        rise = why.posterior - why.prior
        prior = np.maximum(why.prior, 1 / why.num_samples if why.num_samples else 1e-30)
        prior_variance = prior * (1 - prior) / why.num_samples if why.num_samples else 0
        noise = _LEAST_ERRORS * np.sqrt(why.standard_error**2 + prior_variance)
        strength = why.posterior * np.log(np.maximum(why.posterior, prior) / prior)
        toward, crosses = _chains(why)
        eligible = np.zeros(why.evidence.shape, bool)
        for node in toward:
            eligible[node] = own_past or node in crosses
        strength = np.where(
            eligible[..., None] & (rise > np.maximum(noise, _LEAST_RISE)), strength, 0
        )

        found, names = [], self.discretiser.columns.names
        for variable in np.flatnonzero(strength.any(axis=(0, 2))).tolist():
            lag, state = divmod(int(strength[:, variable].argmax()), strength.shape[2])
            path, cell = [(lag, variable)], (lag, variable, state)
            while path[-1] in toward:
                path.append(toward[path[-1]])
            numbers = (
                float(a[cell]) for a in (why.posterior, why.prior, why.standard_error, strength)
            )
            label, limits = why.discretiser.describe(variable, state)
            steps = tuple((names[v], step) for step, v in path)
            found.append(Cause(names[variable], lag, label, limits, *numbers, path=steps))  # pyright: ignore
        return sorted(found, key=lambda cause: -cause.strength)[:count]

    def __str__(self) -> str:
        if is_traced(self) or self.status.ndim or Status(int(self.status)).failed:
            return repr(self)
        evidence, lines = np.asarray(self.evidence), ["Given"]
        for lag, variable in np.argwhere(evidence >= 0).tolist():
            label, limits = self.discretiser.describe(variable, int(evidence[lag, variable]))
            text = _node_text(self.discretiser.columns.names[variable], lag, label)
            lines.append(f"  {text}" + "".join(f" ({part})" for part in _range_of(limits)))
        causes = [f"  {cause}" for cause in self.causes()]
        none = ["  No other variable with a chain of links to the evidence stands out."]
        return "\n".join([*lines, "Explanation", *(causes or none)])


def _chains(why: Explanation) -> tuple[dict[Node, Node], set[Node]]:
    """Each ancestor's next (lag, variable) toward the evidence, and those that pass another one."""
    known = [(lag, variable) for lag, variable in np.argwhere(why.evidence >= 0).tolist()]
    parents, lags = why.parents.tolist(), why.lags.tolist()
    toward: dict[Node, Node] = {}
    crosses: set[Node] = set()
    queue = deque(known)
    while queue:
        node = queue.popleft()
        for parent, lag in zip(parents[node[1]], lags[node[1]], strict=True):
            earlier = node[0] + lag, parent
            if parent < 0 or earlier[0] >= len(why.evidence) or why.evidence[earlier] >= 0:
                continue
            if earlier not in toward:
                toward[earlier] = node
                queue.append(earlier)
                if parent != node[1] or node in crosses:
                    crosses.add(earlier)
    return toward, crosses


def _node_text(name: Name, lag: int, state: Label) -> str:
    return f"t-{lag}: {name if isinstance(name, str) else f'variable {name}'} in state {state}"


def _range_of(limits: tuple[float, float] | None) -> list[str]:
    low, high = limits or (-np.inf, np.inf)
    if np.isinf(low):
        return [] if np.isinf(high) else [f"below {high:.5g}"]
    return [f"{low:.5g} and above" if np.isinf(high) else f"{low:.5g} to {high:.5g}"]
