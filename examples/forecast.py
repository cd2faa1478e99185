"""Forecast a series that has gaps, score it beside a linear AR, and draw a fan chart.

Without a file it uses the weekly Mauna Loa CO2 record that statsmodels ships.
"""

import argparse
import sys
import time
import warnings
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import statsmodels.datasets.co2
from jaxtyping import Float, Int
from matplotlib.figure import Figure
from statsmodels.tsa.ar_model import ar_select_order
from statsmodels.tsa.statespace.sarimax import SARIMAX

import jaxts
from jaxts import frames, kdbn, metrics, plot

HISTORY = 512
TRAINING_SHARE = 0.7
ORIGINS = 100
MAX_AR_ORDER = 60


def parse_arguments(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("csv", nargs="?", type=Path, help="a UTF-8 file whose first line names its columns")
    add("--column", help="the column to forecast")
    add("--time", nargs="+", help="the column of time stamps, or a date and a time column")
    add("--evenly-spaced", action="store_true", help="ignore time stamps: each row is one step")
    add("--separator", default=",", help=r"between columns (default: a comma; a tab is '\t')")
    add("--decimal", default=".", help="the decimal mark (default: a point)")
    add("--date-format", help="such as '%%d/%%m/%%Y %%H:%%M' (default: ISO 8601)")
    add("--missing", help="a value that means missing, such as -200")
    add("--step", help="the grid's step, such as 10min or B (default: the commonest)")
    add("--combine", choices=frames.COMBINERS, help="how to merge repeated or off-grid stamps")
    add("--horizon", type=int, default=12, help="steps ahead (default: 12)")
    add("--output", type=Path, default=Path("forecast.png"), help="the chart's file")
    arguments = parser.parse_args(argv)
    if arguments.csv is None and arguments.column is not None:
        parser.error("--column needs a CSV file")
    if arguments.horizon < 1:
        parser.error("--horizon must be at least 1")
    return arguments


def read_series(options: argparse.Namespace) -> pd.Series:
    """The chosen column on a regular grid, from its first value to its last."""
    # pandas only warns when it drops cells that have no header.
    with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
        table = pd.read_csv(
            options.csv,
            sep="\t" if options.separator == r"\t" else options.separator,
            decimal=options.decimal,
            na_values=options.missing,
            index_col=False,
            skipinitialspace=True,
            low_memory=False,
            # In a file of one column, a blank line is a gap.
            skip_blank_lines=False,
        )
    table.index += 2  # Errors name the file's lines.
    for name in [options.column, *(options.time or [])]:
        if name not in table.columns:
            fault = "Give --column" if name is None else f"There is no column {name!r}"
            raise ValueError(f"{fault}. With this --separator the file has {list(table.columns)}.")
    series = as_numbers(table[options.column], options.decimal)
    if series.isna().all():
        raise ValueError(f"Column {options.column!r} has no values.")
    clock = [] if options.evenly_spaced else options.time or time_column(table, options.column)
    if clock:
        stamps = as_stamps(table.dropna(how="all")[clock], options.date_format)
        series = on_grid(series[stamps.index].set_axis(pd.Index(stamps)), options)
    else:
        print("No time column is used, so each row is taken as one step (see --time).")
        series = series.reset_index(drop=True)
    return series.loc[series.first_valid_index() : series.last_valid_index()]


def as_numbers(cells: pd.Series, decimal: str) -> pd.Series:
    numbers = pd.to_numeric(cells.astype(str).str.replace(decimal, "."), errors="coerce")
    unread = cells.notna() & ~np.isfinite(numbers)
    if not pd.api.types.is_numeric_dtype(cells) and decimal != ".":
        # Beside a decimal comma, a point may separate thousands.
        unread |= cells.str.contains(".", regex=False, na=False)
    refuse_first(cells, unread, "a finite number. See --decimal and --missing")
    return numbers.astype(float)


def time_column(table: pd.DataFrame, target: str) -> list[str]:
    """The first column of text, or else a first column that counts upwards, or else none."""
    others = table.drop(columns=target).dropna(how="all").dropna(axis=1, how="all")
    text = others.select_dtypes(exclude=["number", "bool"]).columns
    counters = [name for name in others.columns[:1] if name not in text and counts(others[name])]
    return [*text, *counters][:1]


def counts(column: pd.Series) -> bool:
    return bool((column.diff().dropna() > 0).mean() > 0.9)


def as_stamps(columns: pd.DataFrame, date_format: str | None) -> pd.Series:
    """Dates, or for a column of numbers, that many seconds."""
    first, *others = (columns[name].convert_dtypes() for name in columns)
    if pd.api.types.is_numeric_dtype(first) and not others and date_format is None:
        cells, stamps = first, pd.to_timedelta(first.astype(float), unit="s").dt.round("us")
    else:
        cells = first.astype("string")
        for other in others:
            cells += " " + other.astype("string")
        stamps = pd.to_datetime(
            cells.str.strip(), format=date_format or "ISO8601", errors="coerce", utc=True
        ).dt.tz_localize(None)
    expected = f"a time in the format {date_format or 'YYYY-MM-DD hh:mm:ss'}"
    refuse_first(cells, stamps.isna(), f"{expected}. See --date-format, --time and --evenly-spaced")
    return stamps.rename(first.name)


def refuse_first(cells: pd.Series, wrong: pd.Series, expected: str) -> None:
    if wrong.any():
        line = wrong.idxmax()
        cell = "nothing" if pd.isna(cells[line]) else repr(str(cells[line]))
        raise ValueError(f"Line {line} has {cell} in column {cells.name!r}, not {expected}.")


def on_grid(series: pd.Series, options: argparse.Namespace) -> pd.Series:
    try:
        gridded = frames.to_grid(series, options.step, combine=options.combine)
    except ValueError as error:
        raise ValueError(str(error).replace("`combine`", "--combine")) from error
    if options.step is None and len(gridded) > 4 * len(series):
        raise ValueError(
            f"The {len(series)} stamps in column {series.index.name!r} fill little of a grid of "
            f"{len(gridded)} steps. Check them and --date-format, or give --step."
        )
    step = gridded.index.freq
    if isinstance(gridded.index, pd.TimedeltaIndex):
        step = f"{pd.Timedelta(step).total_seconds():g}"
    print(f"Time is column {series.index.name!r}, in steps of {getattr(step, 'freqstr', step)}.")
    return gridded


def linear_forecasts(
    train: Float[np.ndarray, " rows"], histories: Float[np.ndarray, "origins history"], horizon: int
) -> tuple[int, jaxts.Prediction]:
    """An AR of the order that AIC picks, and its forecasts through gaps by the Kalman filter."""
    centre, scale = np.nanmean(train), np.nanstd(train) or 1.0
    filled = pd.Series((train - centre) / scale).interpolate(limit_direction="both").to_numpy()
    # statsmodels warns of perfect fits and unit roots, neither of which harms the filter.
    with warnings.catch_warnings(action="ignore"):
        fit = ar_select_order(filled, min(MAX_AR_ORDER, len(filled) // 5), ic="aic").model.fit()
        order = len(fit.params) - 1
        forecasts = [
            SARIMAX(
                since_last_run(history, order),
                order=(order, 0, 0),
                trend="c",
                enforce_stationarity=False,
            )
            .filter([*fit.params, fit.sigma2], cov_type="none")
            .get_forecast(horizon)
            for history in (histories - centre) / scale
        ]
    mean, std = np.array([(f.predicted_mean, f.se_mean) for f in forecasts]).swapaxes(0, 1)
    status = np.zeros(len(histories), np.int32)
    return order, jaxts.NormalPrediction(centre + scale * mean, scale * std, status)


def since_last_run(history: Float[np.ndarray, " rows"], order: int) -> Float[np.ndarray, " kept"]:
    """To an AR, all before the last unbroken run of more than `order` values is irrelevant."""
    whole = np.isfinite(np.lib.stride_tricks.sliding_window_view(history, order + 1)).all(axis=1)
    return history[np.flatnonzero(whole).max(initial=0) :]


def windows(
    values: Float[np.ndarray, " rows"], starts: Int[np.ndarray, " origins"], length: int
) -> Float[np.ndarray, "origins length"]:
    """`length` values from each start, NaN before the series begins."""
    rows = starts[:, None] + np.arange(length)
    return np.where(rows >= 0, values[np.maximum(rows, 0)], np.nan)


def print_scores(
    actual: Float[np.ndarray, "origins horizon"], predictions: dict[str, jaxts.Prediction]
) -> None:
    print(f"\n{'':16}{'RMSE':>10}{'95% coverage':>15}{'interval score':>17}")
    for name, prediction in predictions.items():
        rmse, coverage, score = (
            float(metric(actual, prediction))
            for metric in (metrics.rmse, metrics.picp, metrics.interval_score)
        )
        print(f"{name:16}{rmse:10.4g}{coverage:15.1%}{score:17.4g}")
    print("A lower RMSE and a lower interval score are better.\n")


def draw(series: pd.Series, held_out: jaxts.Prediction, future: jaxts.Prediction) -> Figure:
    """The forecast of the series' last steps beside what happened, and of the steps after them."""
    horizon, index = len(future.mean), series.index
    if isinstance(index, pd.DatetimeIndex):
        times = pd.date_range(index[0], periods=len(index) + horizon, freq=index.freq)
    else:
        times = np.arange(len(index) + horizon)
    figure = Figure(figsize=(9, 8), layout="constrained")
    panels = [
        ("The last held-out forecast", held_out, len(series) - horizon, series.iloc[-horizon:]),
        ("Beyond the end of the data", future, len(series), None),
    ]
    for ax, (title, prediction, origin, actual) in zip(figure.subplots(2), panels, strict=True):
        start = max(0, origin - 6 * horizon)
        plot.fan_chart(
            series.iloc[start:origin],
            prediction,
            actual=actual,
            times=times[start : origin + horizon],
            label=str(series.name),
            ax=ax,
        )
        ax.set_title(title)
    return figure


def run(options: argparse.Namespace) -> None:
    if options.csv is None:
        series = statsmodels.datasets.co2.load().data["co2"].rename("CO2 at Mauna Loa (ppm)")
        series = frames.to_grid(series)
    else:
        series = read_series(options)
    values, horizon = series.to_numpy(), options.horizon
    split = int(TRAINING_SHARE * len(values))
    print(f"{series.name}: {len(values)} steps, of which {series.isna().sum()} are missing.")
    if len(values) - split < horizon:
        raise ValueError(f"The held-out {len(values) - split} steps are fewer than --horizon.")
    origins = np.unique(np.linspace(split, len(values) - horizon, ORIGINS).astype(int))
    # One more origin, at the very end, gives the forecast of the unknown future.
    histories = windows(values, np.append(origins, len(values)) - HISTORY, HISTORY)

    start = time.perf_counter()
    model = kdbn.fit(values[:split], horizon=horizon)
    batch = jax.vmap(lambda history: kdbn.forecast(model, history, horizon))(histories)
    # Under `vmap` nothing is raised: each forecast carries its own status.
    status = jaxts.Status(int(batch.status.max()))
    seconds = time.perf_counter() - start
    if status.failed:
        raise jaxts.StatusError(status)
    if status != model.status:
        print(f"Warning: {status.message}", file=sys.stderr)
    print(
        f"Fitted on the first {split} and forecast {horizon} steps from {len(origins)} later "
        f"origins in {seconds:.1f} s, compilation included."
    )

    def select(which: int | slice) -> jaxts.Prediction:
        return jax.tree.map(lambda leaf: leaf[which], batch)

    order, linear = linear_forecasts(values[:split], histories[:-1], horizon)
    predictions = {"KDBN": select(slice(-1)), f"linear AR({order})": linear}
    print_scores(windows(values, origins, horizon), predictions)
    draw(series, select(-2), select(-1)).savefig(options.output, dpi=120)
    print(f"Wrote {options.output}")


def main(argv: list[str] | None = None) -> None:
    options = parse_arguments(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_: print(f"Warning: {text}", file=sys.stderr)
            run(options)
    except UnicodeError:
        sys.exit(f"Error: {options.csv} is not UTF-8 text. Save it as a UTF-8 CSV file.")
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        sys.exit(f"Error: the rows do not match the header; see --separator. {error}".strip())
    except (OSError, EOFError, ValueError) as error:
        sys.exit(f"Error: {' '.join(str(error).split())}")


if __name__ == "__main__":
    main()
