"""Model files.

Equinox neither waits for the disk nor computes a checksum, and its load is given a skeleton.
"""

import functools
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import equinox as eqx

import jaxts
from benchmarks.calls.case import Case, Peer
from benchmarks.calls.regression import RIDGE, WIDTH, table

_FOLDER = tempfile.TemporaryDirectory()


def saved(rows: int, _seed: int) -> tuple[Path, Any]:
    model = jaxts.regression.fit_lssvr(*table(rows, 0), width=WIDTH, ridge=RIDGE)
    path = Path(_FOLDER.name, f"{rows}.jaxts")
    jaxts.save(path, model)
    return path, model


def equinox_save(path: Path, model: Any) -> Callable[[], Any]:
    return functools.partial(eqx.tree_serialise_leaves, path.with_suffix(".eqx"), model)


def equinox_load(path: Path, model: Any) -> Callable[[], Any]:
    equinox_save(path, model)()
    return functools.partial(eqx.tree_deserialise_leaves, path.with_suffix(".eqx"), model)


def case(name: str, call: Callable[..., Any], theirs: Callable[..., Any]) -> Case:
    work, peer = "an LSSVR of {} rows", Peer("Equinox", theirs)
    return Case(name, work, (50, 200), saved, call, peer, traceable=False, takes_frames=False)


CASES = [
    case("jaxts.save", jaxts.save, equinox_save),
    case("jaxts.load", lambda path, _model: jaxts.load(path), equinox_load),
]
