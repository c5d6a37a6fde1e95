"""Snapshots: a publication and its models, copied under a name. Only a withdrawal ever changes one.

A snapshot's folder is laid out as a site's results are, so that what opens those opens it too.
"""

import shutil
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import BaseModel, Field, ValidationError

from arcuate.assets.core import names
from arcuate.assets.core.errors import ArcuateError, log
from arcuate.assets.core.files import is_draft, remove, replacing, write_json
from arcuate.assets.core.published import Publication
from arcuate.assets.core.schema import TEXT, WHOLE, Column, from_rows
from arcuate.assets.core.site import Site, Versioned
from arcuate.assets.core.snapshot import SiteSnapshot
from arcuate.assets.core.store import read_parquet, write_parquet
from arcuate.assets.core.tidying import remove_folder
from arcuate.assets.ingest.identity.resolver import IdentityResolver
from arcuate.assets.publish.delivery import build_registry
from arcuate.assets.registry import ledger, versions

RECORD = "snapshot.json"
WITHDRAWALS = "snapshot_withdrawals"  # a table of its own, beside the publication's
_WITHDRAWALS = (
    Column("applied_at", TEXT, "When, in UTC"),
    Column("patients", WHOLE, "Patients who left the snapshot"),
    Column("rows_removed", WHOLE, "Their rows, in all its tables"),
)
_OWN_NAMES = (RECORD, "registry.duckdb", "reports", "warehouse", "settings.json")


class Withdrawal(BaseModel):
    applied_at: str
    patients: int
    rows_removed: int


class Record(Versioned):
    taken_at: str
    publication: str
    published_at: str
    simulated: bool
    pairs: dict[str, int]  # by study, when it was taken
    champions: dict[str, str]
    withdrawals: list[Withdrawal] = Field(default_factory=list)
    withdrawal_version: str  # of the list that it has been held against
    purging: str = ""  # the version of a list whose patients are counted above, and are not all gone yet


def read(folder: Path) -> Record:
    try:
        return Record.parse((folder / RECORD).read_bytes(), f"The snapshot {folder.name}")
    except (FileNotFoundError, ValidationError):
        raise _damaged(folder) from None


def _damaged(folder: Path) -> ArcuateError:
    return ArcuateError(
        f"The snapshot {folder.name} is damaged, so no withdrawal can reach it. Restore its folder from your backup, "
        f"or remove it: arcuate snapshot SITE {folder.name} --remove"
    )


def every(site: Site) -> list[Path]:
    return names.folders_in(site.snapshots, "warehouse")


def _tables(folder: Path) -> Path:
    return folder / "warehouse" / "tables"


def take(now: SiteSnapshot, name: str) -> Path:
    """Freeze the last publication."""
    site, publication, folder = now.site, now.last_publication, names.folder_named(now.site.snapshots, name)
    if folder.exists():
        raise ArcuateError(f"There is a snapshot called {name}. Choose another name, or remove it first with --remove.")
    if publication is None:
        raise ArcuateError("Nothing has been published yet. Run: arcuate run SITE")
    if publication.withdrawn != now.lists["withdrawn"]:
        raise ArcuateError("A withdrawal waits. Publish it first: arcuate run SITE --only cohort")
    source = publication.folder(site)
    if not (source / "report").is_dir() or not all(file.is_intact(source) for file in publication.files):
        raise ArcuateError("The last publication is damaged. Make it again first: arcuate run SITE")
    record = Record(
        taken_at=ledger.now(),
        publication=publication.id,
        published_at=publication.published_at,
        simulated=publication.simulated,
        pairs={
            study.name: pq.read_metadata(path).num_rows
            for study in now.studies
            if (path := source / "tables" / f"{study.pairs.name}.parquet").exists()
        },
        champions={study: version for study, version in publication.champions.items() if version},
        withdrawal_version=IdentityResolver.of(now).withdrawal_version,
    )
    with replacing(folder) as draft:
        _tables(draft).mkdir(parents=True)
        for path in _published_tables(source, publication):
            shutil.copyfile(path, _tables(draft) / path.name)
        shutil.copytree(source / "report", draft / "reports", copy_function=shutil.copyfile)
        shutil.copyfile(source / "report" / "settings.json", draft / "settings.json")
        _copy_models(now, Site(draft), record)
        _seal(draft, record)
    return folder


def _published_tables(source: Path, publication: Publication) -> list[Path]:
    """Not what a user has saved among them, which no withdrawal could be sure to reach. Format 1 has no list."""
    listed = [source / file.name for file in publication.files if file.name.startswith("tables/")]
    return listed or sorted(source.glob("tables/*.parquet"))


def _copy_models(now: SiteSnapshot, frozen: Site, record: Record) -> None:
    """Every version that the metrics name, and the champions."""
    for study in now.studies:
        metrics, champion = (
            _tables(frozen.root) / f"{study.table_name('metrics')}.parquet",
            record.champions.get(study.name),
        )
        measured = read_parquet(metrics, ["model_version"])["model_version"].to_pylist() if metrics.exists() else []
        for version_id in sorted(filter(None, {*measured, champion})):
            version, copy = versions.at(now.site, study, version_id), versions.at(frozen, study, version_id)
            if not version.is_whole():
                raise ArcuateError(f"The model {version_id} is missing or damaged. Restore it, or: arcuate run SITE")
            copy.folder.mkdir(parents=True)
            for name in (name for name in versions.FILES if (version.folder / name).exists()):
                shutil.copyfile(version.folder / name, copy.folder / name)
        if champion:
            ledger.write(frozen, study, ledger.Ledger(line=[champion], decisions=[]))


def _seal(folder: Path, record: Record) -> None:
    """The database is made from the tables, and the record is written last."""
    withdrawals = from_rows([one.model_dump() for one in record.withdrawals], _WITHDRAWALS)
    write_parquet(_tables(folder) / f"{WITHDRAWALS}.parquet", [withdrawals], withdrawals.schema)
    remove(folder / "registry.duckdb.wal")  # an analyst's, which would be replayed onto the new file
    build_registry(_tables(folder), folder / "registry.duckdb")
    write_json(folder / RECORD, record.model_dump())


def delete(site: Site, name: str) -> None:
    if not (folder := names.folder_named(site.snapshots, name)).exists():
        raise ArcuateError(f"There is no snapshot called {name}. To list them: arcuate snapshot SITE")
    remove_folder(site, folder, _OWN_NAMES)


def apply_withdrawals(now: SiteSnapshot) -> None:
    """Take withdrawn patients out of every snapshot. If that is cut short, the next publication finishes it."""
    for path in now.site.snapshots.glob(".*"):
        if is_draft(path.name):
            remove(path)
    resolver, problems = IdentityResolver.of(now), []
    for folder in every(now.site):
        try:
            if (record := read(folder)).withdrawal_version != resolver.withdrawal_version or record.purging:
                _purge(now, folder, record, resolver)
        except (ArcuateError, pa.ArrowInvalid):  # the others must not wait for it
            problems.append(str(_damaged(folder)))
    if problems:
        raise ArcuateError("\n".join(problems))


def _purge(now: SiteSnapshot, folder: Path, record: Record, resolver: IdentityResolver) -> None:
    keys, version = pa.array(resolver.withdrawn_keys, TEXT), resolver.withdrawal_version
    theirs = _their_rows(folder, keys)
    if theirs and record.purging != version:
        patients = {key for column, values in theirs.values() if column == "patient_key" for key in values.to_pylist()}
        rows = sum(len(values) for _, values in theirs.values())
        record.withdrawals.append(Withdrawal(applied_at=ledger.now(), patients=len(patients), rows_removed=rows))
        record.purging = version
        write_json(folder / RECORD, record.model_dump())
        log.info("Withdrawn patients' rows are removed from the snapshot %s.", folder.name)
    for path, (column, values) in theirs.items():
        write_parquet(path, _without(path, column, values), pq.read_schema(path))
    for study in now.studies:
        for model in versions.every(Site(folder), study):
            versions.forget_patients(model, keys)
    done = record.model_copy(update={"withdrawal_version": version, "purging": ""})
    if record.purging:
        _seal(folder, done)
    else:
        write_json(folder / RECORD, done.model_dump())


def _their_rows(folder: Path, keys: pa.Array) -> dict[Path, tuple[str, pa.ChunkedArray]]:
    """For each table that has any, the column that marks these patients' rows, and its value in each.

    Predictions name only a pair. They come first, so that they are gone before the pairs that lead to them.
    """
    columns = {path: pq.read_schema(path).names for path in sorted(_tables(folder).glob("*.parquet"))}
    by_patient, pair_ids = {}, list[str]()
    for path in (path for path in columns if "patient_key" in columns[path]):
        rows = read_parquet(path, [name for name in ("patient_key", "pair_id") if name in columns[path]])
        rows = rows.filter(pc.is_in(rows["patient_key"], keys))
        by_patient[path] = ("patient_key", rows["patient_key"])
        pair_ids += rows["pair_id"].to_pylist() if "pair_id" in columns[path] else []
    by_pair = {}
    for path in (path for path in columns if "pair_id" in columns[path] and path not in by_patient):
        ids = read_parquet(path, ["pair_id"])["pair_id"]
        by_pair[path] = ("pair_id", ids.filter(pc.is_in(ids, pa.array(pair_ids, TEXT))))
    return {path: marks for path, marks in (by_pair | by_patient).items() if len(marks[1])}


def _without(path: Path, column: str, values: pa.ChunkedArray) -> Iterator[pa.Table]:
    file = pq.ParquetFile(path)
    for group in map(file.read_row_group, range(file.num_row_groups)):
        yield group.filter(pc.invert(pc.is_in(group[column], values)))
