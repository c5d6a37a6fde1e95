"""The feeds that lose most of their records to one rule, which a run's summary must not pass over."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from arcuate.assets.cohort.reasons import label_of
from arcuate.assets.core.schema import Row
from arcuate.assets.core.study import Study
from arcuate.assets.ingest.parsing.schemas import EHR_FEEDS

_HINTS = {
    "unpaired": "Check that both feeds are there, and that their ids, eyes and dates agree.",
    "other_person": "If the tests' birth dates were replaced, set compare_birth_dates = false under [exports.{feed}]. "
    "If two issuers are one, map them under [exports.{feed}.words].",
    "other_pattern": 'A site studies one. To study these, set pattern = "G" or "24-2" under [field].',
    "low_quality": "Check `device` under [exports.rnfl], and the cut-off under [cohort].",
    "missing_values": 'Scans without profiles need input = "sectors" under [field].',
    "unknown_patient": "Check that the patients feed uses the devices' ids, and that none of it is set aside.",
}


class _Step(NamedTuple):
    """A row of the attrition table: one rule, applied to one feed for one study."""

    study: str
    feed: str
    step: int
    reason: str
    records_in: int
    records_out: int


def heavy_losses(attrition: Iterable[Row], studies: Mapping[str, Study]) -> list[str]:
    """A line for each rule that drops over half of a feed, from the rows of the attrition table in their order."""
    lines = []
    read = 0
    for row in (row for row in attrition if row["feed"] not in EHR_FEEDS):  # those have a note of their own
        rule = _Step(**{name: row[name] for name in _Step._fields})
        if rule.step == 1:
            read = rule.records_in
        lost = rule.records_in - rule.records_out
        study = studies[rule.study]
        is_expected = rule.reason == "unpaired" and not study.pairs_two_feeds  # no ids or dates can have disagreed
        if lost > read / 2 and not is_expected:
            hint = _HINTS.get(rule.reason, "").format(feed=rule.feed)
            lines.append(
                f"The {rule.study} study loses {lost:,} of {read:,} {rule.feed} records to one rule: "
                f"{label_of(rule.reason, study)} ({rule.reason}). {hint}".rstrip()
            )
    return lines
