"""Throughput against batch size.

This needs no peer and no data, and the same command runs on a CPU, a GPU or a TPU. It shows
only the device named below: no other has been measured.
"""

import functools
import importlib.util
from pathlib import Path

import jax

from benchmarks._workloads import WORKLOADS, Workload
from benchmarks.harness import Report, measure

PICTURE = Path(__file__).parents[1] / "docs" / "accelerator.png"
GROWTH = 16
# A batch grows until one call takes this long, or until the next would pass the workload's limit.
LONGEST_SECONDS = 0.1


def run(report: Report) -> None:
    curves = {}
    note = (
        f"Each call is jitted. The batch grows {GROWTH} times over until a call takes "
        f"{LONGEST_SECONDS} s.\n\n![Throughput against batch size]({PICTURE.name})"
    )
    with report.table("Throughput", note) as rows:
        for workload in WORKLOADS:
            curves[workload] = curve = {}
            size = workload.smallest
            while size <= workload.largest:
                function, *arguments = workload.prepare(size)
                call = functools.partial(jax.jit(function), *jax.device_put(arguments))
                timing = measure(call, repeats=3)
                curve[size] = size * workload.each / timing.seconds
                rows.append(
                    {"workload": workload.title, "batch": f"{size:,}", **timing.columns()}
                    | {"throughput": curve[size], "in": f"{workload.unit} a second"}
                )
                if timing.seconds > LONGEST_SECONDS:
                    break
                size *= GROWTH
    if importlib.util.find_spec("matplotlib"):
        draw(curves)


def draw(curves: dict[Workload, dict[int, float]]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 6), layout="constrained")
    figure.suptitle(f"{jax.devices()[0].device_kind}, JAX {jax.__version__}")
    axes = figure.subplots(2, len(curves) // 2).ravel()
    for ax, (workload, curve) in zip(axes, curves.items(), strict=True):
        ax.semilogx(list(curve), list(curve.values()), "o-")
        ax.set(xlabel="batch size", ylabel=f"{workload.unit} a second", ylim=(0, None))
        ax.set_title(workload.title.partition(":")[0], fontsize=10)
    figure.savefig(PICTURE, dpi=80)
