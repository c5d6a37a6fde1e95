"""The cohort's tables, and the reasons for exclusion in the order that the rules apply them."""

from arcuate.assets.core.schema import (
    DATE,
    EYE,
    FEED,
    FLAG,
    HASH,
    NUMBER,
    PAIR_ID,
    PATIENT_KEY,
    SPLIT,
    STUDY,
    TEXT,
    TEXTS,
    WHOLE,
    Column,
    Schema,
    vector,
)
from arcuate.assets.ingest.parsing.schemas import RAW
from arcuate.ml.geometry import circle, grid

SHARED_REASONS = {
    "unreadable": "Unreadable",
    "withdrawn": "Withdrawn",
    "other_person": "Its own birth date or issuer is not the patient's",
    "outside_period": "Outside the approved period",
    "duplicate": "Duplicate",
    "unknown_patient": "Not in the patients feed",
    "under_two_patients": "The same scan or image under two patients",
    "other_disease": "Other disease or procedure",
    "manual_review": "Excluded on manual review",
    "two_birth_dates": "Two birth dates",
    "age_unknown": "Age unknown",
    "under_age": "Under age",
}
_OWN = {
    "sap": {
        "field_type": "Not a 24-2 SITA field of size III",
        "fixation_losses": "Too many fixation losses",
        "false_positives": "Too many false positives",
        "reliability_unknown": "Reliability unknown",
        "incomplete_field": "A point is missing",
    },
    "rnfl": {
        "other_circle": "Another circle of the exam was kept",
        "scan_type": "Not a circle scan",
        "low_quality": "Low or unknown quality",
        "wide_circle": "Circle too wide",
        "unsegmented": "Too many unsegmented points",
        "implausible": "Implausible global mean",
        "missing_values": "Lacks the values that the study uses",
        "other_layout": "Its sectors have other bounds than the study's",
    },
    "mrw": {
        "low_quality": "Low or unknown quality",
        "implausible": "Implausible global mean",
        "missing_values": "Lacks the values that the study uses",
    },
    "photos": {"photo_type": "Not a single colour photograph of one eye"},
}
REASONS = {
    feed: [*(r for r in SHARED_REASONS if r != "under_two_patients" or feed in ("rnfl", "photos")), *own]
    for feed, own in _OWN.items()
}
REASON_LABELS = (
    SHARED_REASONS
    | {name: label for own in _OWN.values() for name, label in own.items()}
    | {"unpaired": "No partner within the window"}
)
DIAGNOSES = ("normal", "suspect", "glaucoma", "unclassified")


def _of(feed: str, *names: str) -> Schema:
    columns = {column.name: column for column in RAW[feed]}
    return tuple(columns[name] for name in names)


_THICKNESSES = tuple(f"{name}_um" for name in circle.BOUNDS_DEG)
_DIAGNOSIS = Column("diagnosis", TEXT, "normal, suspect, glaucoma or unclassified", required=True, choices=DIAGNOSES)
_GROUP = Column("group", TEXT, "The group of codes")
_PATIENTS = Column("patients", WHOLE, "Number of patients")
_SCREENED = (
    Column("record_id", TEXT, "Identifies the record by its patient and content"),
    Column("exclusion", TEXT, "The first rule that excludes the record; empty if it is usable"),
    *_of("sap", "patient_key", "split", "eye", "date", "time_s", "content", "file", "row"),
    *_of("sap", "birth_date", "issuer", "unknown_words"),
    Column("age_years", WHOLE, "Whole years on the day of the test"),
)
SCREENED_SAP = (
    *_SCREENED,
    *_of("sap", "part", "slot", "md_db", "psd_db", "psd_p_percent", "ght", "sens_29_db", "sens_35_db"),
    *_of("sap", "pattern", "strategy", "stimulus", "fixation_losses_percent", "false_positives_percent"),
    *_of("sap", "td_points", "sens_points"),
    Column("is_abnormal", FLAG, "By PSD's probability or the hemifield test; empty if they do not tell"),
    Column("has_td", FLAG, "Whether the device gave all 52 total deviations"),
    Column("has_sens", FLAG, "Whether it gave all 52 sensitivities"),
)
SCREENED_SCANS = (
    *_SCREENED,
    *_of("rnfl", "part", "slot", "quality_db", "diameter_mm", "unsegmented_fraction", "sector_layout", *_THICKNESSES),
    Column("has_profile", FLAG, "Whether it has a profile, and not only sector means"),
    Column("target_layout", TEXT, "The one layout of sectors that the photo study's targets have"),
    Column("by_sector", FLAG, "Whether the feed's targets are the six sectors, or else quadrants"),
)
SCREENED_PHOTOS = (*_SCREENED, *_of("photos", "views", "stereo", "mean_rgb", "has_burned_in_text"))
CODE_GROUPS = (PATIENT_KEY, _GROUP)
PEOPLE = (
    *_of("patients", "patient_key", "split", "birth_date", "issuer", "sex", "race", "ethnicity"),
    Column("is_tested", FLAG, "Has a field, scan or photograph"),
    Column("is_known", FLAG, "Is in the patients feed, or there is none"),
    Column("has_two_births", FLAG, "The exports disagree on the birth date"),
    Column("has_two_issuers", FLAG, "The tests disagree on who gave out the id"),
    Column("has_other_disease", FLAG, "Has an excluded or unreadable code"),
)
EYE_DIAGNOSES = (PATIENT_KEY, EYE, _DIAGNOSIS, Column("suspect_before", DATE, "A pair before this day is a suspect"))
NORMALS = (
    Column("point", WHOLE, "The point's number, out of 54"),
    Column("intercept_db", NUMBER, "Normal sensitivity at age 0"),
    Column("slope_db_per_year", NUMBER, "Its change with age"),
)

_PAIR = (PAIR_ID, PATIENT_KEY, EYE, SPLIT)
_OCT_DATE = Column("oct_date", DATE, "The day of the OCT scan", required=True)
_ABOUT_PAIR = (
    Column("gap_days", WHOLE, "The OCT date less the other date", required=True),
    Column("age_years", WHOLE, "Whole years on the day of the scan; 90 means 90 or over", required=True),
    _DIAGNOSIS,
)
_MD = Column("md_db", NUMBER, "Mean deviation of the field", median_between=(-35, 6))
_PSD = Column("psd_db", NUMBER, "The device's pattern standard deviation")
_OCT_ID = Column("oct_id", TEXT, "Identifies the scan")
_TD = Column("td_db", vector(len(grid.POINTS)), "52 total deviations: right-eye format, top row first")
_LAYOUT = Column("sector_layout", TEXT, "The sectors' bounds: classic or gmpe")
_SECTOR_MEANS = tuple(Column(name, NUMBER, f"The scan's mean: {name.removesuffix('_um')}") for name in _THICKNESSES)
_CONTENT = Column("content", HASH, "Hash of the model's input, with its eye and date")
FIELD_PAIRS = (
    *_PAIR,
    _OCT_DATE,
    Column("sap_date", DATE, "The day of the field", required=True),
    *_ABOUT_PAIR,
    _MD.but(required=True),
    _PSD,
    Column("td_derived", FLAG, "TD is sensitivity less the age normal, not the device's"),
    Column("md_derived", FLAG, "MD is the weighted mean of TD, not the device's"),
    Column("global_um", NUMBER, "Mean RNFL thickness", median_between=(30, 180)),
    _LAYOUT,
    _OCT_ID,
    Column("sap_id", TEXT, "Identifies the field, which may serve several scans"),
    _CONTENT,
    _TD,
    Column("rnfl_um", vector(circle.POINTS), "768 thicknesses, TSNIT for both eyes; in the Parquet file only"),
)
PHOTO_PAIRS = (
    *_PAIR,
    Column("photo_date", DATE, "The day of the photograph", required=True),
    _OCT_DATE,
    *_ABOUT_PAIR,
    Column("n_views", WHOLE, "2 for a stereo photograph, else 1"),
    *(column.but(required=column.name == "global_um") for column in _SECTOR_MEANS),
    _LAYOUT.but(about="The sectors' bounds, classic or gmpe: the same for every pair"),
    _MD.but(about="Mean deviation of the nearest reliable field in the window, if there is one"),
    _PSD,
    _OCT_ID,
    Column("photo_id", TEXT, "Identifies the photograph"),
    _CONTENT,
    _TD.but(about="That field's total deviations; NaN without one"),
    _TD.but(name="sens_db", about="Its sensitivities; NaN without them"),
)
_TEST = (PATIENT_KEY, EYE, SPLIT, Column("date", DATE, "The day of the test", required=True))
FIELDS = (
    Column("sap_id", TEXT, "Identifies the field"),
    *_TEST,
    Column("age_years", WHOLE, "Whole years on that day; 90 means 90 or over"),
    Column("pattern", TEXT, "24-2; or 24-2C or 30-2, of which only the 24-2's points are kept"),
    _MD,
    _PSD,
    *(column for column in FIELD_PAIRS if column.name.endswith("_derived")),
    _TD,
)
SCANS = (
    _OCT_ID,
    *_TEST,
    Column("kind", TEXT, "rnfl or mrw"),
    Column("device", TEXT, "spectralis, the only one that is read"),
    *_SECTOR_MEANS,
    _LAYOUT.but(about="The scan's own sector bounds, classic or gmpe. Compare sectors within one layout only"),
)
PHOTOGRAPHS = (
    Column("photo_id", TEXT, "Identifies the photograph"),
    *_TEST,
    Column("mean_rgb", vector(3), "Mean red, green and blue over the whole image, of 0-255"),
    Column("flags", TEXTS, "burned_in_text, if its DICOM tags say that the pixels hold writing"),
)
SPLITS = (PATIENT_KEY, SPLIT)
ATTRITION = (
    STUDY,
    FEED,
    Column("step", WHOLE, "The rule's place in the order, from 1"),
    Column("reason", TEXT, "The rule"),
    Column("records_in", WHOLE, "Records that reached the rule"),
    Column("records_out", WHOLE, "Records that it left"),
    Column("eyes", WHOLE, "Eyes among those left; the withdrawn are not known"),
    _PATIENTS.but(about="Patients among those left"),
)
DISEASE_EXCLUSIONS = (_GROUP, _PATIENTS.but(about="Tested patients that it removes; one may count in several"))
ENROLMENT = (
    STUDY,
    Column("characteristic", TEXT, "sex, race or ethnicity"),
    Column("category", TEXT, "unknown if the export does not say or its word is not known; rare ones are pooled"),
    _PATIENTS,
)
