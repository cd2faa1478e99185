"""The links of a dynamic Bayesian network, against their lags."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxts import dbn
from jaxts.plot._axes import new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_VARIABLES = 64
# On an even axis, the arrows from below this share of the longest lag run into each other.
_CROWDED = 0.1


def lagged_graph(
    model: dbn.Network,
    *,
    children: Iterable[Any] | None = None,
    own: bool = False,
    confidence: dbn.Confidence | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each link as an arrow from its parent, so many steps ago, to its child now.

    There is a row for each variable, up to 64. In a larger network, name the `children` whose links
    to draw. `own` adds the links from a variable's own past. With `confidence`, from
    `dbn.bootstrap`, each link shows its share of the resamples, and doubtful ones are faint.
    Links that start together list their shares in the order of their children's rows. Where short
    lags would be crowded, the axis goes by the square root of the lag.
    """
    if not isinstance(model, dbn.Network):
        raise ValueError(f"`model` must be a network from `dbn`, not a {type(model).__name__}.")
    links, names = model.links(own=own), list(model.names)
    if children is not None:
        listed = [children] if isinstance(children, str) else children
        chosen = {names[model.discretiser.columns.index(child)] for child in listed}
        links = [link for link in links if link[1] in chosen]
        names = [name for name in names if name in chosen or any(name == k[0] for k in links)]
    if len(names) > _MOST_VARIABLES:
        raise ValueError(
            f"A graph has room for at most {_MOST_VARIABLES} variables, not {len(names)}. "
            "Choose some `children`."
        )

    ax = new_figure(height=max(3, 1 + 0.3 * len(names))).subplots() if ax is None else ax
    rows = range(len(names))
    ax.scatter([0] * len(names), rows, c=[f"C{row}" for row in rows], s=60, zorder=3)
    shares: dict[tuple[int, int], list[float]] = {}
    for parent, child, lag in links:
        start, end = (lag, names.index(parent)), (0, names.index(child))
        share = 1 if confidence is None else confidence.of(parent, child, lag)
        shares.setdefault(start, []).append(share)
        style = {"color": f"C{end[1]}", "alpha": 0.25 + 0.75 * share}
        arrow = {"arrowstyle": "-|>", "shrinkA": 0, "shrinkB": 5, **style}
        ax.annotate("", end, start, arrowprops=arrow)
        ax.plot(*start, "o", markersize=4, **style)
    for (lag, row), own_shares in shares.items():
        percents = ", ".join(f"{share:.0%}" for share in own_shares)
        text = str(lag) if confidence is None else f"{lag} ({percents})"
        # A parent's labels go above and below in turn, so that neighbouring lags stay legible.
        turn = sum(other < lag for other, its_row in shares if its_row == row) % 2
        offset = (-4, -10) if turn else (-4, 3)
        ax.annotate(text, (lag, row), offset, textcoords="offset points", ha="right", fontsize=8)
    if not links:
        text = "No links." if own else "No links between variables."
        ax.text(0.5, 0.5, text, ha="center", backgroundcolor="white", transform=ax.transAxes)
    _lag_axis(ax, [lag for lag, _ in shares] or [1])
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.set_yticks(rows, [str(name) for name in names], parse_math=False)
    ax.yaxis.tick_right()
    ax.grid(axis="y", color="0.9")
    ax.set_axisbelow(True)
    return ax


def _lag_axis(ax: Axes, lags: list[int]) -> None:
    longest = max(lags)
    if min(lags) >= _CROWDED * longest:
        ax.set(xlim=(1.15 * longest, -0.03 * longest), xlabel="steps ago")
        ax.locator_params(axis="x", integer=True)
        return
    ax.set_xscale("function", functions=(_root, _square))
    ticks = [0, *(digit * 10**power for power in range(len(str(longest))) for digit in (1, 2, 5))]
    # The smallest would touch on a long axis.
    ax.set_xticks([tick for tick in ticks if not 0 < tick < longest / 100])
    ax.set(xlim=(1.3 * longest, -0.001 * longest), xlabel="steps ago (square-root scale)")


def _root(lags: Any) -> np.ndarray:
    return np.sign(lags) * np.sqrt(np.abs(lags))


def _square(roots: Any) -> np.ndarray:
    return roots * np.abs(roots)
