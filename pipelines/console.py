"""What the commands print."""

import io
import logging
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from arcuate.assets.core.errors import log, terminal
from arcuate.assets.core.files import read_json
from arcuate.assets.core.site import STUDIES, Site
from arcuate.assets.publish.headline import UNITS, headlines


def say(text: str, file: Any = None) -> None:
    """File names and ids are users' text, so they must not carry escape codes to the terminal."""
    print("".join(letter if letter.isprintable() or letter == "\n" else "?" for letter in text), file=file, flush=True)


class _Printer(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        text = {logging.WARNING: "Warning: ", logging.ERROR: "Error: "}.get(record.levelno, "") + record.getMessage()
        if text not in self.said:  # several steps may meet the same mistake
            self.said.add(text)
            say(text, sys.stderr if record.levelno >= logging.WARNING else None)


def listen() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # µ, in a locale that lacks it
    printer = _Printer()
    for logger in (log, terminal):
        logger.handlers, logger.propagate = [printer], False


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        say("  " + "  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def headline(study: str, metrics: list[dict[str, Any]]) -> None:
    rows = headlines(study, metrics)
    if rows:
        say(f"\n{study.capitalize()} study: {UNITS[study]}{' (simulated data)' * rows[0]['simulated']}")

    def cells(row: dict[str, Any]) -> list[object]:
        if row.get("ci_low") is None or row["ci_low"] != row["ci_low"]:
            return [row["model"], "", row["note"], "", ""]
        return [
            row["model"],
            f"{row['value']:.2f}",
            f"{row['ci_low']:.2f} to {row['ci_high']:.2f}",
            row["n_patients"],
            "champion" * row["is_champion"],
        ]

    if rows:
        table(["model", "MAE", "95% interval", "patients", ""], map(cells, rows))


def summary(site: Site, only: str | None) -> None:
    import pyarrow.parquet as pq

    from arcuate.assets.cohort.losses import heavy_losses

    publication, tables = read_json(site.publication_file), site.warehouse / "tables"
    counts = [f"{pq.read_metadata(tables / f'{study}_pairs.parquet').num_rows:,} {study} pairs" for study in STUDIES]
    say(f"\nCohort{' (simulated data)' * publication['simulated']}: {' and '.join(counts)}.")
    for loss in heavy_losses(pq.ParquetFile(tables / "attrition.parquet").read().to_pylist()):
        say(loss)
    for study in STUDIES:
        if only in (None, study):
            headline(study, pq.ParquetFile(tables / f"{study}_metrics.parquet").read().to_pylist())
            if skipped := publication["studies"][study].get("skipped"):
                log.info("%s", skipped)
    say(f"\nReport: {site.reports / 'index.html'}")
