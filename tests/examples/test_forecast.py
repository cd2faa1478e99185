import numpy as np
import pytest

from examples import forecast


def read(tmp_path, text, *options):
    path = tmp_path / "data.csv"
    path.write_text(text, "utf-8")
    return forecast.read_series(forecast.parse_arguments([str(path), "--column=y", *options]))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("t,y\n2024-01-04,4\n2024-01-01,1.5\n\n2024-01-02,2\n", []),
        ("\ufeffy,t\r\n1.5,2024-01\r\n2,2024-02\r\n4,2024-04\r\n", []),
        ("minute,y\n10,1.5\n20,2\n40,4\n", []),
        ("y\n1.5\n2\n\n4\n\n", []),
        ("t,y\n1,1\n1,2\n2,2\n4,4\n", ["--time=t", "--combine=mean"]),
        ("t,y\nb,1.5\na,2\na,\nc,4\n", ["--evenly-spaced"]),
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
    np.testing.assert_array_equal(read(tmp_path, text, *options), [1.5, 2, np.nan, 4])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("t;y\n1;2\n", r"no column 'y'.*--separator"),
        ("t,y\n2024-01-01,1\n2024-01-02,bad\n", "Line 3 has 'bad'"),
        ("t,y\n01/02/2024,1\n", r"Line 2 .*--date-format"),
        ("t,y\n2024-01-01,1\n,2\n", "Line 3 has nothing"),
        ("t,y\n2024-01-01,1\n2024-01-01,2\n2024-01-02,2\n", r"repeated.*--combine"),
        ("t,y\n1,1\n2,1\n3,1\n900,1\n", "fill little"),
        ("t,y\n1,\n", "no values"),
    ],
)
def test_a_doubtful_file_is_refused(tmp_path, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(tmp_path, text)


def test_an_error_is_one_line(tmp_path):
    with pytest.raises(SystemExit, match=r"^Error: [^\n]*absent.csv'$"):
        forecast.main([str(tmp_path / "absent.csv"), "--column=y"])


def test_the_demo_scores_both_models_and_draws(tmp_path, capsys):
    forecast.main([f"--output={tmp_path / 'chart.png'}"])
    lines = capsys.readouterr().out.splitlines()
    for model in ("KDBN", "linear AR"):
        rmse, coverage, _ = next(line for line in lines if line.startswith(model)).split()[-3:]
        assert float(rmse) < 1
        assert float(coverage.rstrip("%")) > 80
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")
