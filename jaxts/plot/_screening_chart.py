"""What screening found in a process."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from jaxts import screening
from jaxts.plot._axes import new_figure, shorten_dates, time_axis
from jaxts.screening._inputs import column_indices, matched_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SENSOR, _PROCESS, _REPAIRED = "#d1541f", "#8e6bbf", "#1f77b4"
_DEFAULT_PANELS, _MAX_PANELS = 5, 40
# As a share of the rows.
_LABEL_WIDTH = 0.07


def screening_chart(
    series: Any,
    result: screening.Result,
    *,
    channels: Any = None,
    times: Any = None,
    figure: Figure | None = None,
) -> Figure:
    """Draw the alarm score, and below it some channels with their faults and repairs.

    Process events are shaded. `channels` holds names or positions; by default, the five with the
    most faulty cells and then the largest scores in alarms. `times` has one entry for each row.
    Without an empty `figure` to draw in, a new pyplot figure is made.
    """
    faults = screening.faults(result)
    faulty, repaired = np.asarray(result.sensor_fault), np.asarray(result.repaired)
    like = np.empty(faulty.shape[1], repaired.dtype)
    values = matched_table(series, "series", result.names, like).values
    if len(values) != len(faulty):
        raise ValueError(f"`series` must have {len(faulty)} rows, but has {len(values)}.")
    axis = time_axis(times, len(faulty))
    if channels is None:
        largest = np.nansum(np.asarray(result.cell_score)[np.asarray(result.alarm)] ** 2, axis=0)
        columns = sorted(np.lexsort((-largest, -faulty.sum(axis=0)))[:_DEFAULT_PANELS].tolist())
    else:
        columns = column_indices(channels, result.names, len(like), "channels")
    if len(columns) > _MAX_PANELS:
        raise ValueError(f"`channels` may list at most {_MAX_PANELS}, but has {len(columns)}.")

    figure = new_figure(10, 2.2 + 1.2 * len(columns)) if figure is None else figure
    top, *panels = figure.subplots(1 + len(columns), sharex=True, squeeze=False)[:, 0]
    verdict = np.asarray(result.verdict)
    score = np.where(verdict == screening.Verdict.UNOBSERVED, np.nan, np.asarray(result.score))
    top.plot(axis, score, color="0.2", linewidth=0.8)
    top.axhline(1, color="0.5", linestyle="--", linewidth=1, label="alarm limit")
    top.set_yscale("symlog", linthresh=1)
    top.set(ylabel="score", ylim=(0, None))
    event = verdict == screening.Verdict.PROCESS
    for ax in (top, *panels):
        _shade(ax, axis, event)
    for ax, column in zip(panels, columns, strict=True):
        bad, new = faulty[:, column], np.asarray(result.replaced)[:, column]
        # Markers show a value that stands alone between two gaps.
        ax.plot(axis, values[:, column], ".-", color="0.2", linewidth=0.8, markersize=1)
        ax.plot(axis[bad], values[bad, column], ".", color=_SENSOR, ms=4, label="sensor fault")
        ax.plot(axis[new], repaired[new, column], ".", color=_REPAIRED, ms=3, label="repaired")
        name = result.names[column] if result.names else f"channel {column}"
        ax.set_ylabel(str(name), parse_math=False, rotation=0, ha="right", va="center")
        _name_faults(ax, axis, [fault for fault in faults if fault.column == column])
    shorten_dates(top, axis)
    if times is None:
        figure.axes[-1].set_xlabel("row")
    handles = [h for ax in (top, *panels[:1]) for h in ax.get_legend_handles_labels()[0]]
    unique = {handle.get_label(): handle for handle in handles}
    figure.legend(handles=list(unique.values()), loc="outside lower center", ncols=4, frameon=False)
    return figure


def _shade(ax: Axes, axis: np.ndarray, event: np.ndarray) -> None:
    # The edge keeps an event of a single row visible.
    style: dict[str, Any] = {"color": _PROCESS, "alpha": 0.25, "linewidth": 1}
    span = ax.get_xaxis_transform()
    ax.fill_between(
        axis, 0, 1, where=event.tolist(), transform=span, label="process event", **style
    )


def _name_faults(ax: Axes, axis: np.ndarray, faults: list[screening.Fault]) -> None:
    """Label the longest faults, as far as there is room."""
    starts: list[int] = []
    for fault in sorted(faults, key=lambda fault: -fault.cells):
        if any(abs(fault.start - start) < _LABEL_WIDTH * len(axis) for start in starts):
            continue
        starts.append(fault.start)
        text = fault.kind.name.lower() + "?" * fault.ambiguous
        place = (axis[fault.start], 1.02)
        ax.annotate(text, place, xycoords=("data", "axes fraction"), color=_SENSOR, fontsize=9)
