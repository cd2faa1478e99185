import dataclasses
import io

import numpy as np
import pytest
from matplotlib.figure import Figure

from jaxts import dbn, plot
from tests.dbn.support import KEY

# Matplotlib would fail on the first as mathematics, and leave the second out of a legend.
NAMES = (r"$\feed$", "_heat", "level", "flow")


def renamed(result):
    columns = dataclasses.replace(result.discretiser.columns, names=NAMES)
    discretiser = dataclasses.replace(result.discretiser, columns=columns)
    return dataclasses.replace(result, discretiser=discretiser)


def test_the_graph_has_an_arrow_for_each_link(gaussian):
    figure = Figure()
    ax = plot.lagged_graph(renamed(gaussian), ax=figure.subplots())
    figure.savefig(io.BytesIO())
    arrows = [(text.xyann, text.xy) for text in ax.texts if text.arrow_patch]
    assert arrows == [((5, 0), (0, 1)), ((2, 1), (0, 2))]
    assert tuple(label.get_text() for label in ax.get_yticklabels()) == NAMES


def test_the_graph_of_some_children_shows_their_confidence(gaussian):
    shares = np.full((4, 4, 7), 0.4)
    confidence = dbn.Confidence(shares, shares[..., 0], gaussian.discretiser.columns, np.int32(0))
    ax = plot.lagged_graph(
        gaussian, children=["level"], own=True, confidence=confidence, ax=Figure().subplots()
    )
    assert [label.get_text() for label in ax.get_yticklabels()] == ["heat", "level"]
    assert [text.get_text() for text in ax.texts if not text.arrow_patch] == ["2 (40%)", "1 (40%)"]
    with pytest.raises(ValueError, match="Unknown variable"):
        plot.lagged_graph(gaussian, children=["hat"])


def test_links_that_start_together_share_one_label(gaussian):
    parents, lags = np.full((4, 3), -1), np.ones((4, 3), int)
    parents[1:3, 0], shares = 0, np.zeros((4, 4, 7))
    shares[0, 1], shares[0, 2] = 0.9, 0.4
    confidence = dbn.Confidence(shares, shares[..., 0], gaussian.discretiser.columns, np.int32(0))
    model = dataclasses.replace(gaussian, parents=parents, lags=lags)
    ax = plot.lagged_graph(model, confidence=confidence, ax=Figure().subplots())
    assert [text.get_text() for text in ax.texts if not text.arrow_patch] == ["1 (90%, 40%)"]


def test_a_short_lag_has_room_beside_a_long_one(gaussian):
    model = dataclasses.replace(gaussian, lags=np.where(np.asarray(gaussian.lags) == 5, 60, 1))
    ax = plot.lagged_graph(model, ax=Figure().subplots())
    now, short, long = ax.transData.transform([(0, 0), (1, 0), (60, 0)])[:, 0]
    assert ax.bbox.x0 < long < short < now < ax.bbox.x1
    assert now - short > 0.1 * ax.bbox.width


def test_a_graph_without_links_says_so(gaussian):
    ax = plot.lagged_graph(gaussian, children="feed", ax=Figure().subplots())
    assert [text.get_text() for text in ax.texts] == ["No links between variables."]


def test_the_class_chart_points_a_dbn_result_elsewhere():
    with pytest.raises(ValueError, match="from_rows"):
        plot.class_chart(object.__new__(dbn.Classification))


def test_the_curves_are_those_of_the_causes(gaussian):
    why, figure = renamed(dbn.explain(KEY, gaussian, values={("level", 0): 99.5})), Figure()
    ax = plot.lag_curves(why, ax=figure.subplots())
    figure.savefig(io.BytesIO())
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    feed, heat = np.asarray(gaussian.discretiser.edges)[:2, 1]
    assert labels == [
        f"_heat in state 2 ({heat:.5g} and above)",
        rf"$\feed$ in state 2 ({feed:.5g} and above)",
    ]
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), why.posterior[:, 1, 2])
    ax = plot.lag_curves(why, states=[("flow", 0)], ax=Figure().subplots())
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), why.posterior[:, 3, 0])
    assert ax.get_ylim()[1] > 1
    assert not np.any(ax.get_xticks() % 1)
