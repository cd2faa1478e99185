"""Store a model of each contract row, with a query and its answer, as files that must stay usable.

Run `python -m tests.storage.write_released` before a release. It adds the rows that have no file
of the current format version, and changes no file that exists. An argument, such as `dbn`, keeps
it to the rows whose names start so.
"""

import sys
from pathlib import Path

import numpy as np

import jaxts
from jaxts.storage import FORMAT_VERSION
from tests.contract.row import all_rows
from tests.contract.runs import Runs, predict_from_file

RELEASED = Path(__file__).with_name("released")


def main() -> None:
    folder = RELEASED / f"v{FORMAT_VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    for name, row in all_rows().items():
        path = folder / f"{name}.jaxts"
        if not path.exists() and name.startswith(tuple(sys.argv[1:]) or ""):
            jaxts.save(path, Runs(row).model)
            expected = predict_from_file(name, path, row.query)
            np.savez(path.with_suffix(".npz"), expected=expected, **row.query)
            print(f"Wrote {path}")


if __name__ == "__main__":
    main()
