import pytest

from examples import root_cause


def test_the_simulated_delays_are_found_and_a_picture_is_drawn(tmp_path, capsys):
    root_cause.main(["--continuous", f"--output={tmp_path / 'why.png'}"])
    links, explanation = capsys.readouterr().out.split("Given")
    assert links.count("->") == 6
    assert "Reactor Temperature -> Top Temperature at lag 34" in links
    assert "Explanation\n  t-54: Feed Rate in state 2" in explanation
    assert (tmp_path / "why.png").stat().st_size > 10_000


def test_an_unknown_tag_is_named(tmp_path, capsys):
    (tmp_path / "plant.csv").write_text("feed,level\n1.5,2.5\n")
    with pytest.raises(SystemExit):
        root_cause.main([str(tmp_path / "plant.csv"), "--tag=flow"])
    assert "no column 'flow'" in capsys.readouterr().err
