import numpy as np
import pytest

from examples import penicillin_biomass, refinery_quality

pytestmark = pytest.mark.xdist_group("softsensor")


@pytest.mark.parametrize(("example", "rules"), [(penicillin_biomass, 2), (refinery_quality, 1)])
def test_the_sensor_beats_the_simple_rules_and_is_drawn(example, rules, tmp_path, capsys):
    example.main([f"--output={tmp_path / 'chart.png'}"])
    lines = capsys.readouterr().out.splitlines()[1 : 2 + rules]
    sensor, *others = (float(line[14:]) for line in lines)
    assert sensor < 0.7 * np.min(others)
    assert (tmp_path / "chart.png").stat().st_size > 10_000


@pytest.mark.parametrize(
    ("text", "message"),
    [("a,b\n1,2\n", "--target"), ("a,y\n" + "2,n/a?\n" * 9, "must hold numbers")],
)
def test_a_bad_log_is_explained(text, message, tmp_path, capsys):
    (tmp_path / "log.csv").write_text(text)
    with pytest.raises(SystemExit):
        refinery_quality.main([f"--csv={tmp_path / 'log.csv'}"])
    assert message in capsys.readouterr().err
