"""The one benchmark page, written from the recorded results."""

import json
from pathlib import Path
from typing import Any

from benchmarks.calls.case import BATCH, LONGER_INPUTS
from benchmarks.harness import RESULTS, Spread, Table, cell

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
# Each section has the timed functions of these packages, then the benchmarks named after them.
SECTIONS = {
    "Kernel dynamic Bayesian networks": ("kdbn", "baselines"),
    "Vector autoregressions": ("var", "evolution"),
    "Long-lag Bayesian networks": ("dbn",),
    "Soft sensors": ("softsensor",),
    "Trends": ("trends",),
    "FMDBN": ("fmdbn",),
    "Screening": ("screening",),
    "Regression and selection": ("regression", "kernels", "metrics", "selection", "sweep"),
    "Data and files": ("datasets", "frames", "storage", "plot"),
    "Batches": ("accelerator",),
}
INTERFACES = ("small", "usual", "10x", "frame", "jit", "batch")
# Longer tables start folded.
_MOST_OPEN_ROWS = 10

_INTRODUCTION = f"""\
# Benchmarks

`python -m benchmarks NAME --data DIR` reruns one part of this page, and without a name all of
them. `DIR` holds the public data sets, which are not part of the repository. `benchmarks/results`
has every figure as JSON, with the versions of the peers. Timings on the machine named below vary
by up to 2x between runs. No GPU or TPU has been measured. A part that names an earlier version of
jaxts has not been rerun in full since.

Peers run in the same run, at the better of 1 and 2 BLAS threads. Brackets give the range over
repeats. A first call includes compilation, and so does a rise in peak memory.

Each section starts with every public function, on simulated data:

| Column | Meaning |
|---|---|
| small, usual, 10x | A plain call at the two sizes given, and at ten times the usual one |
| frame | A plain call on pandas objects with a time index, at the usual size |
| jit, batch | `jit`, and a member of a jitted `vmap` over {BATCH} data sets, at the small size |
| first call | Seconds for the first call of each of those in turn, starting with nothing compiled |
| recompiled | How many of the {LONGER_INPUTS} sizes after the small one compiled anything |

A cell gives the warm time and how many times faster that is than the peer's plain call. A peer that
takes over a second runs once. Where no other tool does the work, the cell gives the share of the
arithmetic floor's speed instead: the floor is one empty jitted call, plus the operations counted in
the table at the speed of a large float32 matrix product."""


def page_text() -> str:
    """The page, from all that `benchmarks/results` holds."""
    records = {path.stem: json.loads(path.read_text("utf-8")) for path in RESULTS.glob("*.json")}
    machines = sorted({_machine(record) for record in records.values()})
    parts = [_INTRODUCTION, f"Measured on {' and on '.join(machines)}."]
    for title, packages in SECTIONS.items():
        calls = [records.pop(f"calls_{p}") for p in packages if f"calls_{p}" in records]
        parts += [f"## {title}", *_calls(calls)]
        for package in packages:
            for name in sorted(n for n in records if n.partition("_")[0] == package):
                parts += _benchmark(name, records.pop(name), len(machines) > 1)
    assert not records, f"No section holds {sorted(records)}."
    return "\n\n".join(filter(None, parts)) + "\n"


def _machine(record: dict[str, Any]) -> str:
    versions = record["versions"]
    return f"{record['device']} with Python {versions['Python']} and JAX {versions['jax']}"


def _calls(records: list[dict[str, Any]]) -> list[str]:
    rows = [_call_row(function) for record in records for function in record["functions"]]
    commands = ", ".join(f"`{record['command']}`" for record in records)
    notes = [record["description"].partition("\n")[2].strip() for record in records]
    return [f"Run {commands}.", *notes, Table("", "", rows).grid()] if rows else []


def _call_row(function: dict[str, Any]) -> dict[str, Any]:
    calls, has_peer = function["calls"], "peer" in function

    def timing(call: dict[str, float]) -> str:
        if "speed-up" not in call:
            return _duration(call["warm"])
        ratio = call["speed-up"]
        compared = f"**{_rounded(ratio)}x**" if has_peer else f"{_rounded(100 * ratio)}%"
        return f"{_duration(call['warm'])}, {compared}"

    return {
        "function": f"`{function['function']}`",
        "work": function["work"],
        "against": function["peer"] if has_peer else f"floor: {function['floor']}",
        **{name: timing(calls[name]) if name in calls else "" for name in INTERFACES},
        "first call": " / ".join(f"{calls[n]['first']:.1f}" for n in INTERFACES if n in calls),
        "recompiled": function["recompiled"],
    }


def _rounded(value: float) -> str:
    return cell(float(f"{value:.2g}"))


def _duration(seconds: float) -> str:
    seconds = float(f"{seconds:.2g}")
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{_rounded(seconds / size)} {unit}"


def _benchmark(name: str, record: dict[str, Any], with_machine: bool) -> list[str]:
    title, _, introduction = record["description"].strip().partition("\n")
    version = record["versions"]["jaxts"]
    machine = f" It ran on {_machine(record)}." if with_machine else ""
    parts = [f'<a id="{name}"></a>', f"### {title.rstrip('.')}", introduction.strip()]
    parts.append(f"Measured with jaxts {version} by `{record['command']}`.{machine}")
    for fields in record["tables"]:
        rows = [
            {n: Spread(**value) if isinstance(value, dict) else value for n, value in row.items()}
            for row in fields["rows"]
        ]
        table = Table(**fields | {"rows": rows})
        if len(rows) > _MOST_OPEN_ROWS:
            summary = f"<details markdown><summary>{table.title}</summary>"
            parts += [summary, table.body(), "</details>"]
        else:
            parts += [f"**{table.title}**", table.body()]
    return parts
