import pytest

from examples import plant_log


# The manual makes the same large compilation of `kdbn.fit`.
@pytest.mark.xdist_group("manual-kdbn")
def test_the_planted_faults_and_cause_are_found(tmp_path, capsys):
    plant_log.main([f"--output={tmp_path / 'log.png'}"])
    faults, rest = capsys.readouterr().out.split("Forecast")
    assert "Top Temperature: stuck" in faults
    assert "Tail Gas Flow: spike, 1 of its rows" in faults
    assert "Explanation\n  t-54: Feed Rate in state 2" in rest
    assert (tmp_path / "log.png").stat().st_size > 10_000
