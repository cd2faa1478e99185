"""An explanation's probabilities, against their lags."""

from __future__ import annotations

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
    ax.set(xlabel="steps ago", ylabel="probability", ylim=(0, 1))
    ax.set_xlim(max(len(explanation.posterior) - 1, 1), 0)
    if lines:
        # Set afterwards, a name is neither hidden for its underscore nor read as mathematics.
        legend = ax.legend(lines, ["curve"] * len(lines), fontsize="small", frameon=False)
        columns = explanation.discretiser.columns
        for text, (variable, state) in zip(legend.get_texts(), pairs, strict=True):
            title = columns.title(columns.index(variable))
            text.set(text=f"{title} in state {state}", parse_math=False)
    elif states is None:
        ax.text(0.5, 0.5, "No cause stands out.", ha="center", transform=ax.transAxes)
    return ax
