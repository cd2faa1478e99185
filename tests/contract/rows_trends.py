import numpy as np

from jaxts import trends
from tests.contract.row import Row
from tests.trends.support import wave

T, Y, _ = wave()

ROWS = [
    Row(
        "trends.fit",
        # The data falls where this must rise, so that slopes bind between the knots.
        fit=lambda key, t, y: trends.fit(t, y, "CBCB"),
        predict=lambda key, model, times: trends.evaluate(model, times),
        train={"t": T, "y": Y},
        query={"times": np.linspace(1, 9, 7)},
        values_of=lambda curve: curve.value[None],
        time_series=False,
        causal=True,
        oversized=lambda: trends.fit(T, Y, "BC", knots=257),
        waived={
            "test_a_constant_is_predicted": "Its times are constant too; see test_diagnosis.py."
        },
    )
]
