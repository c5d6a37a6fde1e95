"""The pairing SQL against the rules written out as loops."""

import calendar
from datetime import date, timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from arcuate.assets.cohort import tables
from arcuate.assets.core.duck import query
from arcuate.assets.core.schema import from_rows

# Days that fall on and beside both windows' ends, including those of months of unequal length.
DAYS = st.sampled_from([-184, -183, -182, -181, -180, -30, 0, 0, 30, 180, 181, 182, 183, 365])
RECORDS = st.lists(
    st.fixed_dictionaries(
        {
            "patient_key": st.sampled_from("aab"),
            "eye": st.sampled_from(["OD", "OD", "OS"]),
            "date": DAYS.map(lambda days: date(2020, 8, 31) + timedelta(days)),
            "time_s": st.sampled_from([None, 30_000, 50_000]),
            "quality_db": st.sampled_from([20.0, 30.0]),
            "exclusion": st.sampled_from([None, None, None, "low_quality"]),
        }
    ),
    min_size=3,
    max_size=14,
).map(lambda rows: [row | {"record_id": str(n), "content": n * 7 % 17} for n, row in enumerate(rows)])
NO_DIAGNOSES = from_rows([], tables.EYE_DIAGNOSES.schema)


def without_quality(rows):
    """Only scans have one."""
    return [{name: value for name, value in row.items() if name != "quality_db"} for row in rows]


def nearest(records, partners, is_inside, tie):
    found = {}
    for record in records:
        candidates = [
            other
            for other in partners
            if not (record["exclusion"] or other["exclusion"])
            and (record["patient_key"], record["eye"]) == (other["patient_key"], other["eye"])
            and is_inside(record["date"], other["date"])
        ]
        candidates.sort(key=lambda o, r=record: (abs(o["date"] - r["date"]), o["date"], -(o[tie] or 0), o["content"]))
        if candidates:
            found[record["record_id"]] = candidates[0]["record_id"]
    return sorted(found.items())


def months_on(day, months):
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    return date(year, month + 1, min(day.day, calendar.monthrange(year, month + 1)[1]))


@settings(max_examples=60)
@given(RECORDS, RECORDS)
def test_field_pairs_match_brute_force(scans, fields):
    screened = {
        "field_rnfl": from_rows(scans, tables.SCREENED_SCANS),
        "field_sap": from_rows(without_quality(fields), tables.SCREENED_SAP),
    }
    pairs = query("field/pairs", eye_diagnoses=NO_DIAGNOSES, window_days=180, **screened).to_pylist()
    assert sorted((p["oct_id"], p["sap_id"]) for p in pairs) == nearest(
        scans, fields, lambda a, b: abs(a - b).days <= 180, "time_s"
    )


@settings(max_examples=60)
@given(RECORDS, RECORDS)
def test_photo_pairs_match_brute_force(photos, scans):
    screened = {
        "photo_images": from_rows(without_quality(photos), tables.SCREENED_PHOTOS),
        "photo_scans": from_rows(scans, tables.SCREENED_SCANS),
    }
    pairs = query(
        "photo/pairs",
        photo_sap=from_rows([], tables.SCREENED_SAP),
        eye_diagnoses=NO_DIAGNOSES,
        window_months=6,
        **screened,
    ).to_pylist()
    expected = nearest(photos, scans, lambda a, b: months_on(a, -6) <= b <= months_on(a, 6), "quality_db")
    assert sorted((p["photo_id"], p["oct_id"]) for p in pairs) == expected
