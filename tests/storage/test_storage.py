import os
import pickle
import struct

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxts
from jaxts._core import Scaling, fit_scaling, storable
from tests.storage.support import rewrite


@storable("tests.Nest")
class Nest(eqx.Module):
    parts: tuple
    absent: None
    label: str = eqx.field(static=True)
    lags: tuple = eqx.field(static=True)


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "model.jaxts"
    jaxts.save(path, Scaling(jnp.arange(3.0), jnp.ones(3)))
    return path


def test_any_nesting_comes_back_exactly(path):
    batch = jax.vmap(fit_scaling)(jnp.arange(24.0).reshape(2, 4, 3))
    arrays = (jnp.array([True, False]), jnp.int32(7), jnp.zeros((0, 2)), jnp.array([-jnp.inf]))
    model = Nest((batch, arrays, 0.1, 3), None, "débit", (1, (2, 12)))
    jaxts.save(path, model)
    assert eqx.tree_equal(jaxts.load(path), model, typematch=True)


def test_keys_come_back(path):
    keys = jax.random.split(jax.random.key(3))
    jaxts.save(path, keys)
    assert (jaxts.load(path) == keys).all()


def test_float64_is_never_narrowed(path):
    with jax.enable_x64(True):
        jaxts.save(path, jnp.array(0.1))
        assert jaxts.load(path).item() == 0.1
    with pytest.raises(jaxts.ModelFileError, match="enable_x64"):
        jaxts.load(path)


def test_every_truncation_and_every_changed_byte_is_noticed(path):
    content = path.read_bytes()
    for end in range(len(content)):
        path.write_bytes(content[:end])
        with pytest.raises(jaxts.ModelFileError, match="truncated"):
            jaxts.load(path)
        path.write_bytes(content[:end] + bytes([content[end] ^ 1]) + content[end + 1 :])
        with pytest.raises(jaxts.ModelFileError):
            jaxts.load(path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda _: pickle.dumps([1.0]), "not a jaxts model"),
        (lambda c: c[:8] + struct.pack("<I", 99) + c[12:], "version 99.*Upgrade"),
        (lambda c: c[:20] + struct.pack("<Q", 2**60) + c[28:], "declares"),
        (lambda c: c + b"more", "corrupt"),
        (lambda c: c[:-1] + b"\x01", "corrupt"),
    ],
)
def test_a_bad_file_names_the_cause(path, change, cause):
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(jaxts.ModelFileError, match=cause):
        jaxts.load(path)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda d: d["fields"].pop("scale"), r"missing: \['scale'\]"),
        (lambda d: d["fields"].update(shift=None), r"unknown: \['shift'\]"),
        (lambda d: d.update({"class": "Future"}), "Future, which this jaxts does not know"),
        (lambda d: d["fields"]["scale"].update(shape=[10**9, 10**9]), "larger than its data"),
        (lambda d: d["fields"]["scale"].update(shape=[-1]), "corrupt"),
        (lambda d: d["fields"]["scale"].update(dtype="object"), "corrupt"),
        (lambda d: d.update(kind="function"), "unknown entry"),
    ],
)
def test_a_bad_description_names_the_cause(path, edit, cause):
    rewrite(path, edit)
    with pytest.raises(jaxts.ModelFileError, match=cause):
        jaxts.load(path)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    with pytest.raises(ValueError, match=r"model.parts\[0\]` is a dict"):
        jaxts.save(path, Nest(({},), None, "", ()))
    with pytest.raises(ValueError, match="traced"):
        jax.jit(lambda x: jaxts.save(path, x))(1.0)
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*model.jaxts"):
        jaxts.save(path, np.ones(3, np.float32))
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_permissions_are_those_of_any_file(path):
    ordinary = path.with_name("ordinary")
    ordinary.touch()
    assert path.stat().st_mode == ordinary.stat().st_mode
    path.chmod(0o640)
    jaxts.save(path, None)
    assert path.stat().st_mode & 0o777 == 0o640
