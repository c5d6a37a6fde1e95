"""Putting a study's tables into a publication: its new results, or the last ones if it has not been run since."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from arcuate.assets.core import store
from arcuate.assets.core.files import fingerprint, remove
from arcuate.assets.core.run import Run
from arcuate.assets.core.schema import arrow_schema
from arcuate.assets.core.site import Site
from arcuate.assets.core.step import Spec
from arcuate.assets.core.store import Table, write_parquet
from arcuate.assets.core.tidying import remove_private_figures
from arcuate.assets.publish import delivery

MERGED = ("training_runs", "promotions")  # one table for both studies
Specs = Mapping[str, Spec]


def is_current(site: Site, table: Table | None, known: dict[str, bool]) -> bool:
    """Whether it and all that it stands on passed their checks, and were made from the tables now stored."""
    if table is None:
        return False
    if table.name not in known:
        inputs = {name: store.load(site, name) for name in table.inputs}
        known[table.name] = all(check.passed or not check.blocking for check in table.checks) and all(
            found and found.version == table.inputs[name] and is_current(site, found, known)
            for name, found in inputs.items()
        )
    return known[table.name]


def place(name: str) -> str:
    """Where a table lies in a publication. A study's part of a merged table, and its figures, are kept apart."""
    is_part = name.endswith(tuple(f"_{ending}" for ending in (*MERGED, "figures")))
    return f"{'parts' if is_part else 'tables'}/{name}.parquet"


def read(folder: Path, name: str) -> pa.Table:
    return pq.ParquetFile(folder / place(name)).read()


def write(folder: Path, name: str, table: pa.Table) -> None:
    write_parquet(folder / place(name), [table], table.schema)


def _test_pair_ids(site: Site, study: str) -> pa.ChunkedArray:
    pairs = store.require(site, f"{study}_pairs").read(["pair_id", "split"])
    return pairs.filter(pc.field("split") == "test")["pair_id"]


def _hides_enough(run: Run, about: dict[str, Any]) -> bool:
    return about.get("evaluation", {}).get("min_group_patients", 0) >= run.settings.evaluation.min_group_patients


def _carry_over(run: Run, study: str, specs: Specs, draft: Path, before: Path | None) -> None:
    """The tables of the publication before, less the pairs that have since left; empty ones if there is none."""
    dropped = set()
    if study == "photo" and run.last_publication.get("withdrawn") != run.lists["withdrawn"]:
        dropped.add("photo_figures")  # they show single patients
        remove_private_figures(run.site)
    pair_ids = _test_pair_ids(run.site, study)
    for name, spec in specs.items():
        table = read(before, name) if before and name not in dropped else arrow_schema(spec.schema).empty_table()
        if "pair_id" in table.column_names:
            table = table.filter(pc.is_in(table["pair_id"], pair_ids))
        write(draft, name, table)


def gather(run: Run, study: str, specs: Specs, draft: Path, before: Path | None, at: str) -> dict[str, Any]:
    """Write the study's tables, and say what they were made from."""
    known: dict[str, bool] = {}
    last = run.last_publication.get("studies", {}).get(study, {})
    tables = {
        name: table for name in specs if (table := store.load(run.site, name)) and is_current(run.site, table, known)
    }
    if len(tables) < len(specs) or not _hides_enough(run, tables[f"{study}_metrics"].facts):
        before = before if _hides_enough(run, last) else None
        _carry_over(run, study, specs, draft, before)
        return last if before else {}
    for name, table in tables.items():
        delivery.link_or_copy(table.path, draft / place(name))
    version = fingerprint([table.version for table in tables.values()])
    evaluated_at = last["evaluated_at"] if last.get("version") == version else at
    return tables[f"{study}_metrics"].facts | {"version": version, "evaluated_at": evaluated_at}


def forget_departed(site: Site, study: str, specs: Specs) -> None:
    """Remove working files that hold a pair which has left, as a withdrawn patient's must."""
    pair_ids = _test_pair_ids(site, study)
    for name in (name for name in specs if name.endswith("predictions")):
        table = store.load(site, name)
        if table and pc.all(pc.is_in(table.read(["pair_id"])["pair_id"], pair_ids)).as_py() is False:
            remove(table.path.parent)
