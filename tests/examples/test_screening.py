import re

import pytest

from examples import screen_fields, screen_plant

pytestmark = pytest.mark.xdist_group("screening")


def errors(text):
    return [float(number) for number in re.findall(r"RMSE.*: ([\d.]+)", text)]


def test_the_plants_faults_are_named_and_repaired(tmp_path, capsys):
    screen_plant.main([f"--output={tmp_path / 'plant.png'}"])
    text = capsys.readouterr().out
    for kind, channel, *_ in screen_plant.FAULTS:
        assert re.search(rf"channel {channel} +{kind}", text)
    measured, repaired = errors(text)
    assert repaired < measured / 4
    assert (tmp_path / "plant.png").stat().st_size > 10_000


def test_screening_improves_the_averaged_fields(tmp_path, capsys):
    screen_fields.main([f"--output={tmp_path / 'fields.png'}"])
    plain, screened = errors(capsys.readouterr().out)
    assert screened < 0.85 * plain
    assert (tmp_path / "fields.png").stat().st_size > 10_000
