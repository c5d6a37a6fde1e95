"""The attrition table: every record of a feed through each rule in turn, and the proof that it adds up."""

from collections.abc import Mapping

import pyarrow as pa

from arcuate.assets.cohort.reasons import LISTED_ONLY_IF_MET, REASONS, USABLE
from arcuate.assets.cohort.screening import ScreeningFacts
from arcuate.assets.cohort.tables import ATTRITION
from arcuate.assets.core import store
from arcuate.assets.core.duck import query
from arcuate.assets.core.schema import conform, from_rows
from arcuate.assets.core.snapshot import SiteSnapshot
from arcuate.assets.core.store import Built, Check, Table
from arcuate.assets.core.study import Flow, Study
from arcuate.assets.ingest.identity import set_aside
from arcuate.assets.ingest.parsing.schemas import EHR_FEEDS
from arcuate.assets.ingest.raw import FeedCounts


def attrition(snapshot: SiteSnapshot, tables: Mapping[str, Table]) -> Built:
    """For each study and feed, how many records each rule takes in and leaves."""
    parts, faults = [], []
    for study in snapshot.studies:
        for flow in study.flows:
            records = tables[flow.table]
            pairs = tables[study.pairs.name]
            steps = _steps(study, flow, records, pairs)
            parts.append(conform(steps, ATTRITION.schema))
            screening = ScreeningFacts.of(records)
            read = steps["records_in"][0].as_py()
            remaining = steps["records_out"][-1].as_py()
            on_disk = store.require(snapshot.site, f"raw_{screening.feed}").rows
            used = pairs.rows if flow.ends_in_pairing else screening.counts.get(USABLE, 0)
            if read != on_disk or remaining != used:
                faults.append(
                    f"The {study.name} study's rules take {read:,} of {on_disk:,} {screening.feed} records "
                    f"and leave {remaining:,}, but {used:,} are in use. Run the whole cohort again."
                )
        parts += [_files_set_aside(study, feed, tables[f"raw_{feed}"]) for feed in EHR_FEEDS]
    message = " ".join(faults) or "Every record is in use or has a reason."
    return Built(pa.concat_tables(parts), checks=[Check("conserved", passed=not faults, message=message)])


def _files_set_aside(study: Study, feed: str, raw: Table) -> pa.Table:
    """The EHR's records pass through no rules, so this is their one step. It is listed only if it takes some."""
    aside = FeedCounts.of(raw).in_files_set_aside
    step = {"study": study.name, "feed": feed, "step": 1, "reason": set_aside.REASON}
    counts = {"records_in": raw.rows, "records_out": raw.rows - aside}
    return from_rows([step | counts] if aside else [], ATTRITION.schema)


def _steps(study: Study, flow: Flow, records: Table, pairs: Table) -> pa.Table:
    screening = ScreeningFacts.of(records)
    feed = screening.feed
    sites_own_reasons = dict.fromkeys(rule.reason for rule in screening.limits.rules if rule.feed == feed)
    built_in = [reason for reason in REASONS[feed] if reason not in LISTED_ONLY_IF_MET or reason in screening.counts]
    reasons = [*built_in, *sites_own_reasons, *screening.studys_own]
    paired = pa.table({"id": pa.array([], pa.string())})
    if flow.ends_in_pairing and flow.id_column:
        reasons.append("unpaired")
        paired = pairs.read([flow.id_column])
    return query("cohort/attrition", records=records, paired=paired, reasons=reasons, study=study.name, feed=feed)
