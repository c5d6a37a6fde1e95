"""The feeds that lose most of their records to one rule, which a run's summary must not pass over."""

from collections.abc import Iterable
from typing import Any

from arcuate.assets.cohort.reasons import label_of

_HINTS = {
    "unpaired": "Check that both feeds are there, and that their ids, eyes and dates agree.",
    "other_person": "If the tests' birth dates were replaced, set compare_birth_dates = false under [exports.{feed}]. "
    "If two issuers are one, map them under [exports.{feed}.words].",
    "unknown_patient": "Check that the patients feed uses the devices' ids.",
}


def heavy_losses(attrition: Iterable[dict[str, Any]]) -> list[str]:
    """A line for each such feed and rule, from the rows of the attrition table."""
    lines, read = [], 0
    for step in attrition:
        read = step["records_in"] if step["step"] == 1 else read
        lost, reason = step["records_in"] - step["records_out"], step["reason"]
        if lost > read / 2:
            hint = _HINTS.get(reason, "").format(feed=step["feed"])
            lines.append(
                f"The {step['study']} study loses {lost:,} of {read:,} {step['feed']} records to one rule: "
                f"{label_of(reason)} ({reason}). {hint}".rstrip()
            )
    return lines
