import numpy as np
import pandas as pd
import pytest

from examples import forecast


def arguments(tmp_path, text, *options):
    path = tmp_path / "data.csv"
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return [str(path), "--column=y", *options]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("t,y\n2024-01-04,4\n2024-01-01,1.5\n\n2024-01-02,2\n", []),
        ("\ufeffy,t\r\n1.5,2024-01\r\n2,2024-02\r\n4,2024-04\r\n", []),
        ("t, y, note\r2024-01-01, 1.5, a,\r2024-01-02, 2, b,\r2024-01-04, 4, c,\r", []),
        ("minute,y\n10,1.5\n20,2\n40,4\n", ["--time=minute"]),
        ("y\n1.5\n2\n\n4\n\n", []),
        ("t,y\n1,1\n1,2\n2,2\n4,4\n", ["--time=t", "--combine=mean"]),
        ("t,y\nb,1.5\na,2\na,Bad\nc,4\n", ["--evenly-spaced", "--missing=Bad"]),
        (
            "Title\n\n  0  1.5e+000\n  1  2\n  3  4\n",
            [r"--separator=\s+", "--skip-lines=2", "--time=t", "--names", "t", "y"],
        ),
        (
            "°\ty\n0.1\t1.5\n0.2\t2\n0.4\t4\n".encode("utf-16"),
            [r"--separator=\t", "--encoding=utf-16", "--time=°"],
        ),
        (
            "d;h;y\n31/01/24;22;1,5\n31/01/24;23;2\n01/02/24;00;-200,0\n01/02/24;01;4\n;;\n",
            [
                *("--separator=;", "--decimal=,", "--missing=-200"),
                *("--date-format=%d/%m/%y %H", "--time", "d", "h"),
            ],
        ),
    ],
)
def test_absent_rows_become_gaps(tmp_path, text, options):
    series = forecast.read_series(forecast.parse_arguments(arguments(tmp_path, text, *options)))
    np.testing.assert_array_equal(series, [1.5, 2, np.nan, 4])


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("t;y\n1;2\n", [], r"be in \['t;y'\].*--separator"),
        ("t,y\n2024-01-01,1\n2024-01-02,bad\n", [], "'bad' is not a number"),
        ("t;y\n1;1,5\n2;1.234\n", ["--separator=;", "--decimal=,"], r"'1.234'.*--thousands"),
        ("t,y\n2024-01-01,1,5\n2024-01-02,2,5\n", [], "do not match the header"),
        ("minute,y\n10,1\n20,2\n", [], "--time, or give --evenly-spaced"),
        ("t,y\n01/02/2024,1\n", ["--time=t"], r"'01/02/2024'.*--date-format"),
        ("t,y\n2024-01-01,1\n,2\n", [], "row 1 is missing"),
        ("t,y\n2024-01-01,1\n2024-01-01,2\n2024-01-02,2\n", [], r"repeated.*--combine"),
        ("t,y\n1,1\n2,1\n3,1\n900,1\n", ["--time=t"], "fill little"),
        ("t,y\n1,\n", [], "no values"),
        ("y,°C\n1,2\n".encode("cp1252"), [], "--encoding"),
    ],
)
def test_a_doubtful_file_is_refused_in_one_line(tmp_path, text, options, cause):
    with pytest.raises(SystemExit, match=rf"^Error: .*{cause}.*$"):
        forecast.main(arguments(tmp_path, text, *options))


def assert_scores_and_chart(tmp_path, capsys, options, most_error):
    forecast.main([*options, f"--output={tmp_path / 'chart.png'}"])
    lines = capsys.readouterr().out.splitlines()
    for model in ("KDBN", "linear AR"):
        rmse, coverage, _ = next(line for line in lines if line.startswith(model)).split()[-3:]
        assert float(rmse) < most_error
        assert float(coverage.rstrip("%")) > 80
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")


# At this length, the manual makes the same large compilation of `kdbn.fit`.
@pytest.mark.xdist_group("manual-kdbn")
def test_a_file_is_scored_and_drawn(tmp_path, capsys):
    rng = np.random.default_rng(0)
    wave = np.sin(np.arange(900) / 3) + 0.1 * rng.normal(size=900)
    log = pd.DataFrame({"at": pd.date_range("2024", periods=900, freq="h"), "y": wave})
    text = log[rng.random(900) > 0.05].to_csv(index=False)
    assert_scores_and_chart(tmp_path, capsys, arguments(tmp_path, text), most_error=0.2)


def test_the_default_series_is_weekly_with_gaps():
    series = forecast.mauna_loa()
    assert (len(series), series.isna().sum()) == (2284, 59)


@pytest.mark.exhaustive
def test_the_default_series_is_scored_and_drawn(tmp_path, capsys):
    assert_scores_and_chart(tmp_path, capsys, [], most_error=1)
