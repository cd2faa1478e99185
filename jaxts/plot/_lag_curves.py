"""An explanation's probabilities, against their lags."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from jaxts import dbn
from jaxts.plot._axes import new_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CAUSES = 5


def lag_curves(
    explanation: dbn.Explanation,
    *,
    states: Iterable[tuple[Any, Any]] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the probability of each (variable, state) of `states` against the lag.

    By default those are the five strongest causes, each with a dot at its lag. A band spans two
    standard errors either side, and a dotted line marks the prior.
    """
    if not isinstance(explanation, dbn.Explanation):
        kind = type(explanation).__name__
        raise ValueError(f"`explanation` must come from `dbn.explain`, not be a {kind}.")
    causes = explanation.causes(_CAUSES) if states is None else []
    pairs = [(cause.variable, cause.state) for cause in causes] if states is None else list(states)
    curves = [explanation.curve(*pair) for pair in pairs]

    ax = new_axes() if ax is None else ax
    lines = []
    for index, (lags, probability, error, prior) in enumerate(curves):
        colour = f"C{index}"
        lines += ax.plot(lags, probability, color=colour)
        lower, upper = probability - 2 * error, probability + 2 * error
        ax.fill_between(lags, lower, upper, color=colour, alpha=0.2, linewidth=0)
        ax.axhline(prior, color=colour, linestyle=":", linewidth=1)
    for index, cause in enumerate(causes):
        ax.plot(cause.lag, cause.probability, "o", color=f"C{index}", clip_on=False)
    # The margin keeps a certain cause from hiding under the frame.
    ax.set(xlabel="steps ago", ylabel="probability (dotted: prior)", ylim=(-0.03, 1.03))
    ax.locator_params(axis="x", integer=True)
    ax.set_xlim(max(len(explanation.posterior) - 1, 1), 0)
    if lines:
        # Set afterwards, a name is neither hidden for its underscore nor read as mathematics.
        legend = ax.legend(lines, ["curve"] * len(lines), fontsize="small", frameon=False)
        for text, (variable, state) in zip(legend.get_texts(), pairs, strict=True):
            text.set(text=_title(explanation.discretiser, variable, state), parse_math=False)
    elif states is None:
        ax.text(0.5, 0.5, "No cause stands out.", ha="center", transform=ax.transAxes)
    return ax


def _title(discretiser: dbn.Discretiser, variable: Any, state: Any) -> str:
    """A bin's number says little, so its range follows."""
    index = discretiser.columns.index(variable)
    _, limits = discretiser.describe(index, discretiser.state_number(index, state))
    low, high = limits or (-math.inf, math.inf)
    title = f"{discretiser.columns.title(index)} in state {state}"
    if math.isinf(low):
        return title if math.isinf(high) else f"{title} (below {high:.5g})"
    return f"{title} ({low:.5g} {'and above' if math.isinf(high) else f'to {high:.5g}'})"
