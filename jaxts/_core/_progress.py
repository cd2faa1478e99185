"""The one progress bar."""

from typing import Any

_QUIET_SECONDS = 2


def progress_bar(total: int, unit: str, shown: bool = True) -> Any:
    """A tqdm bar on standard error, which appears only once the work has lasted a while."""
    from tqdm import tqdm

    return tqdm(total=total, unit=unit, delay=_QUIET_SECONDS, disable=not shown)
