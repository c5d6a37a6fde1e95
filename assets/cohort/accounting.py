"""The attrition table: every record of a feed through each rule in turn, and the proof that it adds up."""

from dataclasses import dataclass

import pyarrow as pa

from arcuate.assets.cohort.schemas import REASONS
from arcuate.assets.core import store
from arcuate.assets.core.duck import query
from arcuate.assets.core.run import Run
from arcuate.assets.core.store import Check, Output, Table


@dataclass(frozen=True)
class Flow:
    """One feed's way through one study. With `pairs`, its last step is pairing."""

    study: str
    records: Table
    pairs: Table | None = None
    id_column: str = ""  # the pairs' column that names the record


def attrition(run: Run, flows: list[Flow]) -> Output:
    parts, faults = [], []
    for flow in flows:
        feed = flow.records.facts["feed"]
        steps = _steps(flow, feed)
        parts.append(steps)
        read, left = steps["records_in"][0].as_py(), steps["records_out"][-1].as_py()
        on_disk = store.require(run.site, f"raw_{feed}").rows
        used = flow.pairs.rows if flow.pairs else flow.records.facts["counts"].get("usable", 0)
        if (read, left) != (on_disk, used):
            faults.append(
                f"The {flow.study} study's rules take {read:,} of {on_disk:,} {feed} records "
                f"and leave {left:,}, but {used:,} are in use."
            )
    message = (
        " ".join([*faults, "Run the whole cohort again."]) if faults else "Every record is in use or has a reason."
    )
    return Output(pa.concat_tables(parts), [Check("conserved", not faults, message)])


def _steps(flow: Flow, feed: str) -> pa.Table:
    reasons = [*REASONS[feed], "unpaired"] if flow.pairs else REASONS[feed]
    paired = flow.pairs.read([flow.id_column]) if flow.pairs else pa.table({"id": pa.array([], pa.string())})
    return query("attrition", records=flow.records, paired=paired, reasons=reasons, study=flow.study, feed=feed)
