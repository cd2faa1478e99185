"""Run benchmarks, writing JSON to benchmarks/results and all tables to docs/benchmarks.md."""

import argparse
import importlib
import json
import os
from pathlib import Path

HERE = Path(__file__).parent
CALLS = "calls_"


def main() -> None:
    names = [p.stem for p in HERE.glob("[!_]*.py") if "\ndef run(" in p.read_text("utf-8")]
    names += [CALLS + p.stem for p in HERE.glob("calls/[!_]*.py") if p.stem != "case"]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("name", nargs="?", choices=[*sorted(names), "page"], help="by default all")
    parser.add_argument("--data", type=Path, metavar="DIR", help="the folder of real data sets")
    parser.add_argument(
        "--only", nargs="+", metavar="FUNCTION", help="retime these, and keep the other figures"
    )
    arguments = parser.parse_args()
    if arguments.data is not None and not arguments.data.is_dir():
        parser.error(f"--data: {arguments.data} is not a folder")
    if arguments.only and not (arguments.name or "").startswith(CALLS):
        parser.error(f"--only needs a name that starts with {CALLS}")

    # These can hold the peers' BLAS to a slow kernel, and NumPy reads them when it is imported.
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(variable, None)
    from benchmarks.page import PAGE, page_text

    for name in [arguments.name] if arguments.name else sorted(names):
        if name.startswith(CALLS):
            time_calls(name, arguments.only)
        elif name != "page":
            run_benchmark(name, arguments.data)
        PAGE.write_text(page_text(), "utf-8")


def run_benchmark(name: str, data: Path | None) -> None:
    from benchmarks.harness import Report

    module = importlib.import_module(f"benchmarks.{name}")
    report = Report(name, module.__doc__ or name, data)
    module.run(report)
    report.write()


def time_calls(name: str, only: list[str] | None) -> None:
    from benchmarks.calls.case import time_case
    from benchmarks.harness import RESULTS, write_record

    module = importlib.import_module(f"benchmarks.calls.{name.removeprefix(CALLS)}")
    cases = {case.name: case for case in module.CASES}
    if unknown := set(only or ()) - set(cases):
        raise SystemExit(f"--only: {name} times {', '.join(cases)}; not {', '.join(unknown)}")
    path = RESULTS / f"{name}.json"
    recorded = json.loads(path.read_text("utf-8"))["functions"] if only and path.exists() else []
    timed = {function["function"]: function for function in recorded}
    for function in only or cases:
        timed[function] = result = time_case(cases[function])
        print(f"{function}: {result['work']}; {result['recompiled']} sizes recompiled", flush=True)
        for interface, figures in result["calls"].items():
            print(f"  {interface}: {', '.join(f'{n} {v}' for n, v in figures.items())}", flush=True)
        functions = [timed[function] for function in cases if function in timed]
        write_record(name, module.__doc__ or name, functions=functions)


if __name__ == "__main__":
    main()
