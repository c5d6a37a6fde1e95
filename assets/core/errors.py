"""Errors that a user can act on, and the two channels that messages travel by."""

import errno
import logging
import traceback
from datetime import datetime
from pathlib import Path

from ml.errors import TrainingError

# `log` reaches Dagster's event log, so it never holds an id or a file name. `terminal` may hold both.
log = logging.getLogger("arcuate")
log.setLevel(logging.INFO)
terminal = logging.getLogger("arcuate_terminal")
terminal.propagate = False
terminal.addHandler(logging.NullHandler())

KEPT_LOGS = 50


class ArcuateError(Exception):
    """A mistake with its cause and cure. `detail` may name files, so only a terminal shows it."""

    def __init__(self, message: str, detail: str = "") -> None:
        super().__init__(message)
        self.detail = detail


def make_safe(error: Exception, logs: Path, doing: str) -> ArcuateError:
    """An error that is fit for a shared log. Libraries quote whole rows, so theirs go to `logs`."""
    if isinstance(error, ArcuateError):
        return ArcuateError(str(error), error.detail)
    if isinstance(error, TrainingError):
        return ArcuateError(str(error))
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) or "No space left" in str(error):
        return ArcuateError(f"The disk filled up while {doing}. Free some space and run again.")
    logs.mkdir(parents=True, exist_ok=True, mode=0o700)
    name = f"{datetime.now():%Y%m%d-%H%M%S-%f}.log"
    (logs / name).write_text("".join(traceback.format_exception(error)), errors="replace")
    for old in sorted(logs.glob("*.log"))[:-KEPT_LOGS]:
        old.unlink()
    return ArcuateError(
        f"An unexpected {type(error).__name__} stopped {doing}. "
        f"The details may hold patient data and are in private/logs/{name}."
    )
