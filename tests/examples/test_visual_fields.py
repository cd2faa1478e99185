from examples import visual_fields


def test_the_models_beat_the_simple_rules_and_a_picture_is_drawn(tmp_path, capsys):
    visual_fields.main([f"--output={tmp_path / 'fields.png'}"])
    lines = capsys.readouterr().out.splitlines()[1:5]
    cohort, alone, *rules = (float(line[16:26]) for line in lines)
    assert cohort < alone < min(rules)
    assert (tmp_path / "fields.png").stat().st_size > 10_000
