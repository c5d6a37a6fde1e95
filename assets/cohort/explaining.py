"""Why a rule excluded a record: the value that failed, and the limit."""

from typing import Any

from arcuate.assets.cohort.screening import MAX_AGE_YEARS
from arcuate.assets.core.schema import Row
from arcuate.ml.geometry import grid


def why_excluded(record: Row, person: Row, feed: str, limits: dict[str, Any], is_strict: bool) -> str:
    """From a row of a screened table and the [cohort] settings that screened it. Empty if the reason says all."""
    reason = record["exclusion"]
    match reason:
        case "fixation_losses" | "false_positives":
            limit = f"{'under' if is_strict else 'at most'} {limits[f'max_{reason}_percent']:g}%"
            return f"{_shown(record[f'{reason}_percent'])}%, and the limit is {limit}"
        case "reliability_unknown":
            unknown = [name for name in ("fixation_losses", "false_positives") if record[f"{name}_percent"] is None]
            return f"it has no {' and no '.join(unknown)}"
        case "field_type":
            return _unknown_words(record) or ", ".join(
                f"{name} {record[name]}" for name in ("pattern", "strategy", "stimulus") if record[name]
            )
        case "scan_type" | "photo_type":
            return _unknown_words(record)
        case "incomplete_field":
            return f"it has {record['td_points'] or record['sens_points']} of {len(grid.POINTS)} points"
        case "low_quality":
            return f"quality {_shown(record['quality_db'])}, and the limit is at least {limits['min_quality_db']:g}"
        case "wide_circle":
            return f"{_shown(record['diameter_mm'])} mm, and the limit is {limits['max_circle_mm']:g} mm"
        case "other_circle":
            return f"{_shown(record['diameter_mm'])} mm, and another is nearer {limits['circle_mm']:g} mm"
        case "unsegmented":
            share, limit = 100 * record["unsegmented_fraction"], 100 * limits["max_unsegmented_fraction"]
            return f"{_shown(share)}% of its points, and the limit is {limit:g}%"
        case "implausible":
            least, most = limits[f"plausible_{feed}_um"]
            return f"{_shown(record['implausible_um'])} µm, and the limits are {least:g} and {most:g} µm"
        case "other_layout":
            return f"{record['sector_layout']}, and the study's is {record['target_layout']}"
        case "under_age":
            return f"{record['age_years']} years, and the limit is at least {limits['min_age_years']}"
        case "age_unknown" if record["age_years"]:
            return f"{record['age_years']} years, and the limit is {MAX_AGE_YEARS}"
        case "outside_period":
            return f"the period is {limits['first_date']} to {limits['last_date']}"
        case "other_person":
            return "; ".join(
                f"its {name} is {record[name]}, and the patient's {person[name] or 'is not settled'}"
                for name in ("birth_date", "issuer")
                if record[name] and record[name] != person[name]
            )
    return ""


def _shown(value: float | None) -> str:
    return "unknown" if value is None else f"{round(value, 2):g}"


def _unknown_words(record: Row) -> str:
    lines = (line.partition("=") for line in (record["unknown_words"] or "").splitlines())
    return ", ".join(f'the {column} "{word}" is not known' for column, _, word in lines)
