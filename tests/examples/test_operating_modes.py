import pytest

from examples import operating_modes

pytestmark = pytest.mark.xdist_group("fmdbn")


def test_the_classifier_beats_persistence_and_a_picture_is_drawn(tmp_path, capsys):
    operating_modes.main([f"--output={tmp_path / 'modes.png'}"])
    lines = capsys.readouterr().out.splitlines()[:4]
    ours, persistence, _, filtered = (float(line[36:-1]) for line in lines)
    assert ours > persistence
    assert filtered > 80
    assert (tmp_path / "modes.png").stat().st_size > 10_000
