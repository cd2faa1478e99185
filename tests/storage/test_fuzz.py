"""Whatever a file holds, `load` gives something that can be saved again, or says what is wrong."""

import jax
import jax.numpy as jnp
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxts
from tests.storage.support import rewrite
from tests.storage.write_released import RELEASED

WORDS = ["kind", "array", "tuple", "module", "key", "float32", "uint32", "bool", "Scaling", "rbg"]
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-2, 5)
    | st.sampled_from([2**31, 2**64, 10**30, *WORDS])
    | st.floats()
    | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS), inner),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz") / "model.jaxts"


@pytest.fixture(scope="module")
def contents(path):
    jaxts.save(path, (jax.random.key(0), jnp.arange(3), ("text", None)))
    return [path.read_bytes()] * 10 + [f.read_bytes() for f in sorted(RELEASED.glob("v*/*.jaxts"))]


def slots(node):
    """Every (container, key) of a description."""
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from slots(node[key])


def assert_loads_or_is_refused(path):
    try:
        model = jaxts.load(path)
    except jaxts.ModelFileError as error:
        assert path.name in str(error)
    else:
        jaxts.save(path, model)
        hash(jax.tree.structure(model))  # As `jit` does.


@settings(max_examples=300)
@given(st.data())
def test_any_edit_of_a_description(path, contents, data):
    def edit(description):
        places = list(slots(description))
        node, key = places[data.draw(st.integers(0, len(places) - 1))]
        other, its_key = places[data.draw(st.integers(0, len(places) - 1))]
        match data.draw(st.sampled_from(["replace", "delete", "copy"])):
            case "replace":
                node[key] = data.draw(VALUES)
            case "delete":
                del node[key]
            case "copy":
                node[key] = jax.tree.map(lambda leaf: leaf, other[its_key])

    path.write_bytes(contents[data.draw(st.integers(0, len(contents) - 1))])
    rewrite(path, edit)
    assert_loads_or_is_refused(path)


@given(st.integers(0, 80), st.binary(max_size=100))
def test_any_bytes_after_a_sound_start(path, contents, kept, rest):
    path.write_bytes(contents[0][:kept] + rest)
    with pytest.raises(jaxts.ModelFileError):
        jaxts.load(path)


def test_a_small_file_cannot_fill_the_memory(path):
    jaxts.save(path, (jnp.zeros(1000),))
    rewrite(path, lambda description: description.update(items=description["items"] * 1000))
    with pytest.raises(jaxts.ModelFileError, match="larger than its data"):
        jaxts.load(path)
