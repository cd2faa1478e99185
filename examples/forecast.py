"""Forecast a series that has gaps, score it beside a linear AR, and draw a fan chart.

Without a file it uses the weekly Mauna Loa CO2 record that statsmodels ships.
"""

import argparse
import math
import re
import sys
import warnings
from functools import partial
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from jaxts import frames, kdbn, metrics, plot, selection, var

TRAINING_SHARE, ORIGINS, MAX_AR_ORDER = 0.7, 100, 60


def forecast(series: pd.Series, horizon: int) -> Figure:
    """Fit on the start of an evenly spaced series, score on the rest, and look beyond its end."""
    split = int(TRAINING_SHARE * len(series))
    if len(series) - split < horizon:
        raise ValueError(f"The {len(series) - split} held-out steps are fewer than `horizon`.")
    train = series.iloc[:split]
    print(f"Fitting on the first {split} steps. Compiling takes about half a minute.", flush=True)
    model = kdbn.fit(train, horizon)
    linear = var.fit_least_squares(train.interpolate(), max_order=min(MAX_AR_ORDER, split // 5))

    print(f"\n{'Held out':16}{'RMSE':>10}{'95% coverage':>15}{'interval score':>17}")
    backtest = partial(
        selection.backtest, start=split, step=math.ceil((len(series) - split) / ORIGINS)
    )
    results = {
        "KDBN": backtest(lambda _: model, kdbn.forecast, series, horizon),
        f"linear AR({linear.order})": backtest(
            lambda _: linear, var.forecast, series, horizon, context=4 * MAX_AR_ORDER
        ),
    }
    for name, result in results.items():
        rmse, coverage, score = (
            metric(result.actual, result.prediction)
            for metric in (metrics.rmse, metrics.picp, metrics.interval_score)
        )
        print(f"{name:16}{rmse:10.4g}{coverage:15.1%}{score:17.4g}")
    print("A lower RMSE and a lower interval score are better.\n")

    figure = Figure(figsize=(9, 8), layout="constrained")
    panels = {
        "The last held-out forecast": (series.iloc[:-horizon], series.iloc[-horizon:]),
        "Beyond the end of the data": (series, None),
    }
    for ax, (title, (history, actual)) in zip(figure.subplots(2), panels.items(), strict=True):
        prediction = kdbn.forecast(model, history, horizon)
        table, shown = frames.from_forecast(prediction, history), history.iloc[-6 * horizon :]
        times = shown.index.append(table.index)
        plot.fan_chart(shown, prediction, actual=actual, times=times, label=str(series.name), ax=ax)
        ax.set_title(title)
    print(table.to_string())
    return figure


def read_series(options: argparse.Namespace) -> pd.Series:
    """The chosen column on a regular grid, from its first value to its last."""
    table = pd.read_csv(
        options.csv,
        sep=options.separator.replace(r"\t", "\t"),
        decimal=options.decimal,
        thousands=options.thousands,
        encoding=options.encoding,
        skiprows=options.skip_lines,
        names=options.names,
        na_values=options.missing,
        index_col=False,
        skipinitialspace=True,
        low_memory=False,
        skip_blank_lines=False,  # In a file of one column, a blank line is a gap.
    )
    if options.column not in table:
        raise ValueError(
            f"`column` must be in {list(table)!r:.999}. See `separator` and `skip_lines`."
        )
    cells = table[options.column].dropna()
    if cells.empty:
        raise ValueError(f"Column {options.column!r} has no values.")
    if cells.dtype.kind not in "biuf":
        # One word turns the whole column into text, and that word is the one to name.
        numeral = cells.astype(str).str.fullmatch(rf"[-+]?\d*{re.escape(options.decimal)}?\d*")
        word = cells.iloc[numeral.argmin()]
        raise ValueError(f"{word!r} is not a number. See `missing`, `decimal` and `thousands`.")
    if not options.evenly_spaced and table.shape[1] > 1:
        names = "time", "date_format", "timezone", "step", "combine", "tolerance"
        grid = {name: getattr(options, name) for name in names}
        rows, table = len(table), frames.to_grid(table, value=options.column, **grid)
        if options.step is None and len(table) > 4 * rows:
            raise ValueError(
                f"The {rows} stamps fill little of the grid from {table.index[0]} to "
                f"{table.index[-1]}. Look for a stray one, check `date_format`, or give `step`."
            )
    series = table[options.column].astype(float)
    return series.loc[series.first_valid_index() : series.last_valid_index()]


def mauna_loa() -> pd.Series:
    from statsmodels.datasets import co2

    return frames.to_grid(co2.load().data["co2"].rename("CO2 at Mauna Loa (ppm)"))


def parse_arguments(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("csv", nargs="?", type=Path, help="a text file of columns")
    add("--column", help="the column to forecast")
    add("--horizon", type=int, default=12, help="steps ahead (default: 12)")
    add("--output", type=Path, default=Path("forecast.png"), help="the chart's file")
    add = parser.add_argument_group("the file, as for pandas.read_csv").add_argument
    add("--separator", default=",", help=r"default: a comma; '\t' is a tab and '\s+' any spaces")
    add("--decimal", default=".", help="the decimal mark (default: a point)")
    add("--thousands", help="the mark between thousands")
    add("--encoding", help="such as cp1252 or utf-16 (default: UTF-8)")
    add("--skip-lines", type=int, help="how many to ignore at the top")
    add("--names", nargs="+", help="the columns' names, if the first line does not give them")
    add("--missing", nargs="+", help="values that mean missing, such as -200 or Bad")
    add = parser.add_argument_group("its times, as for jaxts.frames.to_grid").add_argument
    add("--time", nargs="+", help="the column of stamps, or a date and a time column")
    add("--evenly-spaced", action="store_true", help="use no stamps: each row is one step")
    add("--date-format", help="such as '%%d/%%m/%%Y %%H:%%M' (default: ISO 8601)")
    add("--timezone", help="of local clock times, such as Europe/Paris")
    add("--step", help="such as 10min or B (default: the commonest)")
    add("--combine", choices=frames.COMBINERS, help="how to merge repeated or off-grid stamps")
    add("--tolerance", help="how far a stamp may jitter, such as 2s")
    options = parser.parse_args(argv)
    if options.csv is None and options.column is not None:
        parser.error("--column needs a CSV file")
    if not options.output.parent.is_dir():
        parser.error(f"--output: {options.output.parent} is not a folder")
    return options


def main(argv: list[str] | None = None) -> None:
    options = parse_arguments(argv)

    def in_our_terms(message: object) -> str:
        text = " ".join(str(message).split())
        for name in vars(options):
            text = text.replace(f"`{name}`", f"--{name.replace('_', '-')}")
        text = text.replace("give `variable` and `value`", "keep the rows of one series")
        return text.replace("with --time;", "with --time, or give --evenly-spaced;")

    try:
        # pandas only warns when it drops cells that have no name.
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            warnings.showwarning = lambda text, *_: print(f"Warning: {in_our_terms(text)}")
            series = mauna_loa() if options.csv is None else read_series(options)
            span = f"{len(series)} steps from {series.index[0]} to {series.index[-1]}"
            print(f"{series.name}: {span}, of which {series.isna().sum()} are missing.")
            forecast(series, options.horizon).savefig(options.output, dpi=120)
    except UnicodeError:
        sys.exit("Error: The file is not UTF-8 text. Give --encoding, or save it as a CSV file.")
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        hint = "The rows do not match the header; see --separator, --skip-lines and --names."
        sys.exit(f"Error: {hint} {in_our_terms(error)}")
    except (OSError, EOFError, LookupError, ValueError) as error:
        sys.exit(f"Error: {in_our_terms(error)}")
    print(f"\nWrote {options.output}")


if __name__ == "__main__":
    main()
