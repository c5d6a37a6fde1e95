"""`arcuate experiment`: run one, list them, or remove one."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from arcuate.assets.core import names
from arcuate.assets.core.errors import ArcuateError, log
from arcuate.assets.core.reuse import why_stale
from arcuate.assets.core.schema import Row
from arcuate.assets.core.site import ExperimentSite, Site
from arcuate.assets.core.snapshot import SiteSnapshot, settings_of
from arcuate.assets.core.study import Study
from arcuate.assets.experiments import changes, records
from arcuate.assets.ingest.raw import require_exports
from arcuate.assets.publish import access, tables
from arcuate.assets.registry import ledger, standing
from arcuate.assets.studies import BY_NAME, STUDIES
from arcuate.pipelines import console, upgrade


def run(site: Site, name: str, assignments: Sequence[str], only: str | None, on_test: bool) -> None:
    folder, live = names.folder_named(site.experiments, name), settings_of(site, STUDIES)
    record = _record(name, records.read(folder), changes.parse(assignments, STUDIES))
    studies = [BY_NAME[only]] if only else changes.studies_changed(record.changes, STUDIES)
    tried = ExperimentSite(site.root, name, json.dumps(_champions_profile(site, studies) | record.changes))
    changes.require_approved_period(settings_of(tried, STUDIES), live)
    with site.lock():
        snapshot = SiteSnapshot.take(site, STUDIES)
        require_exports(snapshot)
        upgrade.make_ready(site)
        is_stale = why_stale(snapshot, tables.cohort_names(STUDIES))
    from arcuate.pipelines import execution

    # The champion's pairs and the experiment's must come from the same exports.
    if is_stale and not execution.try_cohort(site):
        raise ArcuateError("The experiment stopped, as a run would.")
    with site.lock():
        records.write(site, folder, _record(name, records.read(folder), record.changes))
    has_finished = execution.try_experiment(tried, studies, on_test)
    with site.lock():
        access.share(site, live.access.group)
    if not has_finished:
        raise ArcuateError("The experiment stopped. Run it again to go on, or remove it with --remove.")
    _show(records.rows_of(name, records.read(folder) or record))
    for warning in filter(None, (standing.champion_warning(snapshot, study) for study in studies)):
        log.warning("%s", warning)


def _record(name: str, stored: records.Record | None, given: dict[str, Any]) -> records.Record:
    """One name stands for one set of changes. One that gave no result may be corrected."""
    if stored and (not given or given == stored.changes):
        return stored
    if stored and (stored.results or stored.test_scored_at):
        raise ArcuateError(
            f"The experiment {name} has other settings: {stored.changes_in_words}. "
            "Choose another name, or remove it first with --remove."
        )
    if not given:
        raise ArcuateError(f"There is no experiment called {name}. Say what it changes: --set field.window_days=90")
    return records.Record(changes=given)


def _champions_profile(site: Site, studies: Sequence[Study]) -> dict[str, str]:
    """Or a difference could come from how hard each was trained."""
    with suppress(ArcuateError):  # a damaged champion is named when it is measured
        for champion in filter(None, (ledger.champion(site, study) for study in studies)):
            return {"profile": champion.metadata.profile}
    return {}


def remove(site: Site, name: str) -> None:
    with site.lock():
        records.delete(site, name)
        access.share(site, settings_of(site, STUDIES).access.group)
    console.say(f"Removed the experiment {name}.")


def show_all(site: Site) -> None:
    if not (rows := records.side_by_side(site).to_pylist()):
        return console.say("There are no experiments. Try: arcuate experiment SITE NAME --set field.window_days=90")
    _show(rows)
    console.say(f"\nIn DuckDB: {site.experiments_database}")


def _show(rows: list[Row]) -> None:
    for name, row in {row["experiment"]: row for row in rows}.items():
        champions = sorted({one["champion"] for one in rows if one["experiment"] == name and one.get("champion")})
        against = f", against {' and '.join(champions)}" if champions else ""
        console.say(f"{name}: {row['settings']}{against}{' (scored on test patients)' if row['test_scored'] else ''}")
    header = ["experiment", "model", "split", "MAE", "champion", "difference", "95% interval", "patients", ""]
    for study in STUDIES:
        if own := [row for row in rows if row.get("study") == study.name]:
            console.say(f"\n{study.name.capitalize()} study: {study.headline}{console.mark(own[0]['simulated'])}")
            console.table(header, map(_cells, own))
    for row in (row for row in rows if not row.get("study")):
        console.say(f"{row['experiment']}: {row['note']}.")


def _cells(row: Row) -> list[object]:
    def number(name: str, style: str = ".2f") -> str:
        return "" if row.get(name) is None else format(row[name], style)

    interval = f"{number('ci_low', '+.2f')} to {number('ci_high', '+.2f')}" if number("ci_low") else ""
    measured = [
        number("mae"),
        number("champion_mae"),
        number("difference", "+.2f"),
        interval,
        number("n_patients", ","),
    ]
    return [row["experiment"], row.get("model") or "", row["split"], *measured, row.get("note") or ""]
