from examples import fault_diagnosis


def test_each_batch_is_named_and_a_picture_is_drawn(tmp_path, capsys):
    fault_diagnosis.main([f"--output={tmp_path / 'figures.png'}"])
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[1:4]]
    assert [row[1] for row in rows] == ["normal", "aeration", "feed_ramp"]
    assert (tmp_path / "figures.png").stat().st_size > 10_000
