import io

import jax
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from jaxts import plot, trends
from tests.trends.support import HOURS, penicillin

DATES = pd.date_range("2024", periods=len(HOURS), freq="h")


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.savefig(io.BytesIO())


def test_episodes_are_shaded_between_the_transitions(ax):
    y = penicillin("feed_ramp")
    fit = trends.fit(HOURS, y, "BCDA")
    plot.episode_chart(HOURS, y, fit, label=r"$\broken$", ax=ax)
    assert [text.get_text() for text in ax.texts] == list("BCDA")
    assert [patch.get_x() for patch in ax.patches] == pytest.approx([1, *fit.transitions])
    np.testing.assert_allclose(ax.lines[0].get_data(), [HOURS, y], atol=1e-3)
    np.testing.assert_allclose(np.interp(HOURS, *ax.lines[1].get_data()), fit.fitted, atol=1e-3)


@pytest.mark.parametrize("t", [HOURS, DATES, DATES - DATES[0]], ids=["hours", "dates", "durations"])
def test_any_kind_of_time_is_drawn(t, ax):
    y = penicillin("normal")
    posterior = trends.posterior(t, y, "BC")
    plot.episode_chart(t, y, posterior.fit, ax=ax)
    limits = ax.get_xlim()
    plot.transition_chart(posterior, ax=ax)
    assert ax.get_xlim() == pytest.approx(limits)
    assert [text.get_text() for text in ax.get_legend().texts] == ["B to C"]


def test_names_stay_text_and_an_alarm_shows(ax):
    diagnosis = trends.diagnose(
        HOURS, penicillin("aeration"), {r"_a $\b$": "BC", "L": "L", "c": "F"}
    )
    plot.diagnosis_chart(diagnosis, top=2, ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == [r"_a $\b$ (BC)", "L"]
    assert [bar.get_width() for bar in ax.patches] == [1, 0]
    assert "no candidate fits" in ax.get_xlabel()


def test_a_batch_is_refused(ax):
    y = penicillin("normal")
    batch = jax.tree.map(lambda leaf: np.stack([leaf, leaf]), trends.fit(HOURS, y, "BC"))
    with pytest.raises(ValueError, match="`fit` is a batch"):
        plot.episode_chart(HOURS, y, batch, ax=ax)
