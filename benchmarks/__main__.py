"""Run benchmarks, writing JSON to benchmarks/results and tables to docs/benchmarks."""

import argparse
import importlib
import os
from pathlib import Path

HERE = Path(__file__).parent


def main() -> None:
    families = sorted(p.stem for p in HERE.glob("[!_]*.py") if "\ndef run(" in p.read_text("utf-8"))
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("name", nargs="?", choices=families, help="one family; by default all")
    parser.add_argument("--data", type=Path, metavar="DIR", help="the folder of real data sets")
    arguments = parser.parse_args()
    if arguments.data is not None and not arguments.data.is_dir():
        parser.error(f"--data: {arguments.data} is not a folder")

    # These can hold the peers' BLAS to a slow kernel, and NumPy reads them when it is imported.
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(variable, None)
    from benchmarks.harness import Report

    for name in [arguments.name] if arguments.name else families:
        family = importlib.import_module(f"benchmarks.{name}")
        report = Report(name, family.__doc__ or name, arguments.data)
        family.run(report)
        report.write(HERE / "results", HERE.parent / "docs" / "benchmarks")


if __name__ == "__main__":
    main()
