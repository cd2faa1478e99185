import jax
import numpy as np

from jaxts._core import compiled_with_packing


def test_every_kind_of_leaf_makes_the_round_trip_bit_for_bit():
    state = {
        "scalars": (np.float32(np.nan), np.int32(-(2**31)), np.bool_(True), None),
        "strided": np.arange(12, dtype=np.float32).reshape(3, 4).T,
        "on the device": jax.device_put(np.array([[3], [-1]], np.int32)),
        "empty": np.zeros((5, 0), np.float32),
        "long": np.arange(5000, dtype=np.float32),
    }
    count_up = compiled_with_packing(lambda state, count: (state, count + 1))
    after, count = count_up(*count_up(state, np.int32(5)))
    assert count == 7
    jax.tree.map(lambda a, b: np.testing.assert_array_equal(a, b, strict=True), after, state)
