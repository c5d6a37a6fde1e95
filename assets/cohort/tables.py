"""The tables that the cohort builds for every study, and the columns that the studies' own tables share."""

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
    VALIDATION_PART,
    WHOLE,
    CheckSpec,
    Column,
    TableSpec,
    pick,
    vector,
)
from arcuate.assets.ingest.parsing.schemas import RAW
from arcuate.ml.geometry import circle
from arcuate.ml.geometry.grid import HUMPHREY_24_2

DIAGNOSES = ("normal", "suspect", "glaucoma", "unclassified")


_THICKNESSES = tuple(f"{name}_um" for name in circle.BOUNDS_DEG)
DIAGNOSIS = Column("diagnosis", TEXT, "normal, suspect, glaucoma or unclassified", required=True, choices=DIAGNOSES)
_GROUP = Column("group", TEXT, "The group of codes")
_PATIENTS = Column("patients", WHOLE, "Number of patients")
_SCREENED = (
    Column("record_id", TEXT, "Identifies the record by its patient and content"),
    Column("exclusion", TEXT, "The first rule that excludes the record; empty if it is usable"),
    *pick(RAW["sap"], "patient_key", "split", "validation_part", "eye", "date", "time_s", "content", "file", "row"),
    *pick(RAW["sap"], "birth_date", "issuer", "unknown_words", "carried"),
    Column("age_years", WHOLE, "Whole years on the day of the test"),
)
SCREENED_SAP = (
    *_SCREENED,
    *pick(RAW["sap"], "part", "slot", "md_db", "psd_db", "psd_p_percent", "ght", "sens_29_db", "sens_35_db"),
    *pick(RAW["sap"], "pattern", "strategy", "stimulus", "fixation_losses_percent", "false_positives_percent"),
    *pick(RAW["sap"], "td_points", "sens_points"),
    Column("is_abnormal", FLAG, "By PSD's probability or the hemifield test; empty if they do not tell"),
    Column("has_td", FLAG, "Whether the device gave every point's total deviation"),
    Column("has_sens", FLAG, "Whether it gave every point's sensitivity"),
)
SCREENED_SCANS = (
    *_SCREENED,
    *pick(
        RAW["rnfl"], "part", "slot", "quality_db", "diameter_mm", "unsegmented_fraction", "sector_layout", *_THICKNESSES
    ),
    *pick(RAW["rnfl"], "device", "clock_hours"),
    Column("min_quality", NUMBER, "The cut-off for its device"),
    Column("implausible_um", NUMBER, "The mean thickness that is implausible, if one is"),
    Column("has_profile", FLAG, "Whether it has a profile, and not only sector means"),
    Column("target_layout", TEXT, "The one layout of sectors that the feed has as a model's targets"),
    Column("by_sector", FLAG, "Whether the feed's targets are the six sectors, or else quadrants"),
)
PHOTO_FLAGS = Column(
    "flags", TEXTS, "blurred, too_dark, washed_out, no_disc; other_eye, if it shows another than it says"
)
_CROP = pick(RAW["photos"], "is_whole", "crop_px")
SCREENED_PHOTOS = (
    *_SCREENED,
    *pick(RAW["photos"], "views", "stereo", "mean_rgb", "has_burned_in_text"),
    *_CROP,
    PHOTO_FLAGS,
)
PROFILE_DIRECTION = CheckSpec("profile_direction", "Left eyes' profiles are not turned round against the right eyes'.")
SCREENING_SCANS = ("cohort/scan_rules", "cohort/screened")

CODE_GROUPS = TableSpec(
    "code_groups",
    "Each patient with an excluded disease or procedure, by group of codes.",
    (PATIENT_KEY, _GROUP),
    checks=(CheckSpec("systems_covered", "The list of excluded codes has entries for the systems in use."),),
    queries=("cohort/code_groups",),
)
PEOPLE = TableSpec(
    "people",
    "Everyone in the exports, with their split, demographics and patient-wide exclusions.",
    (
        *pick(
            RAW["patients"],
            "patient_key",
            "split",
            "validation_part",
            "birth_date",
            "issuer",
            "sex",
            "race",
            "ethnicity",
            "carried",
        ),
        Column("is_tested", FLAG, "Has a field, scan or photograph"),
        Column("is_known", FLAG, "Is in the patients feed, or there is none"),
        Column("has_two_births", FLAG, "The exports disagree on the birth date"),
        Column("has_two_issuers", FLAG, "The tests disagree on who gave out the id"),
        Column("has_other_disease", FLAG, "Has an excluded or unreadable code"),
    ),
    checks=(
        CheckSpec("one_id_each", "No two patients' ids differ only as a spreadsheet would make them."),
        CheckSpec("code_ids_match", "No code stands under a spoiled form of a tested patient's id."),
        CheckSpec("list_ids_match", "No entry of the user's lists looks like a spoiled id."),
        CheckSpec("diagnoses_cover_patients", "The diagnoses name enough of the tested patients."),
    ),
    queries=("cohort/people",),
)
FIELD_SAP = TableSpec(
    "field_sap",
    "Every visual field, with the reason if a rule excludes it. A rate at its limit passes.",
    SCREENED_SAP,
    checks=(
        CheckSpec("blind_spot_side", "The sensitivities have their blind spot on the right side of the grid."),
        CheckSpec("field_direction", "Left eyes' fields do not fit the right eyes' better when mirrored."),
    ),
    queries=("cohort/sap_rules", "cohort/screened"),
)
PHOTO_SAP = TableSpec(
    "photo_sap",
    "Every visual field, with the reason if a rule excludes it. A rate at its limit fails.",
    SCREENED_SAP,
    queries=FIELD_SAP.queries,
)
PHOTO_IMAGES = TableSpec(
    "photo_images",
    "Every photograph, with the reason if a rule excludes it.",
    SCREENED_PHOTOS,
    queries=("cohort/photo_rules", "cohort/screened"),
)
EYE_DIAGNOSES = TableSpec(
    "eye_diagnoses",
    "Each eye's diagnosis: a proxy from codes and fields, unless private/labels.csv gives it.",
    (PATIENT_KEY, EYE, DIAGNOSIS, Column("suspect_before", DATE, "A pair before this day is a suspect")),
    queries=("cohort/eye_diagnoses",),
)
NORMALS = TableSpec(
    "normals",
    "The grid's points in the order of `td_db`, and the age normals that give total deviations if the device did not.",
    (
        Column("point", WHOLE, "The point's number: out of 54 on the 24-2, whose blind spot's two are left out"),
        Column("x_deg", WHOLE, "Its place in a right eye's field: right is positive"),
        Column("y_deg", WHOLE, "Up is positive"),
        Column("intercept_db", NUMBER, "Normal sensitivity at age 0"),
        Column("slope_db_per_year", NUMBER, "Its change with age"),
    ),
)

PAIR = (PAIR_ID, PATIENT_KEY, EYE, SPLIT, VALIDATION_PART)
OCT_DATE = Column("oct_date", DATE, "The day of the OCT scan", required=True)
ABOUT_PAIR = (
    Column("gap_days", WHOLE, "The OCT date less the other date", required=True),
    Column("age_years", WHOLE, "Whole years on the day of the scan; 90 means 90 or over", required=True),
    DIAGNOSIS,
)
MD = Column("md_db", NUMBER, "Mean deviation of the field", median_between=(-35, 6))
PSD = Column("psd_db", NUMBER, "The device's pattern standard deviation")
TD = Column(
    "td_db",
    vector(len(HUMPHREY_24_2)),
    "Total deviations, 52 on the 24-2 and 59 on the G: right-eye format, top row first",
    has_own_length=True,
)
DERIVED = (
    Column("td_derived", FLAG, "TD is sensitivity less the age normal, not the device's"),
    Column("md_derived", FLAG, "MD is the weighted mean of TD, not the device's"),
)
OCT_ID = Column("oct_id", TEXT, "Identifies the scan")
DEVICE = Column("device", TEXT, "The scanner: spectralis, cirrus, topcon or optovue")
LAYOUT = Column("sector_layout", TEXT, "The sectors' bounds: classic or gmpe")
SECTOR_MEANS = tuple(Column(name, NUMBER, f"The scan's mean: {name.removesuffix('_um')}") for name in _THICKNESSES)
CONTENT = Column("content", HASH, "Hash of the model's input, with its eye and date")

TEST = (PATIENT_KEY, EYE, SPLIT, Column("date", DATE, "The day of the test", required=True))
AGE = Column("age_years", WHOLE, "Whole years on that day; 90 means 90 or over")
VIEWS = Column("views", TEXT, "Names its decoded views in private/cache, by a hash of their pixels")
FIELDS = TableSpec(
    "fields",
    "Every usable visual field, paired or not.",
    (
        Column("sap_id", TEXT, "Identifies the field"),
        *TEST,
        AGE,
        Column("pattern", TEXT, "24-2 or G; or 24-2C or 30-2, of which only the 24-2's points are kept"),
        MD,
        PSD,
        *DERIVED,
        Column("stands_for_day", FLAG, "Whether series use it: of the eye's fields that day, the last"),
        TD,
    ),
    queries=("cohort/fields",),
)
SCANS = TableSpec(
    "scans",
    "Every usable RNFL and rim-width scan, paired or not.",
    (
        OCT_ID,
        *TEST,
        AGE,
        Column("kind", TEXT, "rnfl or mrw"),
        DEVICE,
        *SECTOR_MEANS,
        LAYOUT.but(about="The scan's own sector bounds, classic or gmpe. Compare sectors within one layout only"),
        Column("stands_for_day", FLAG, "Whether series use it: the eye's best of its kind and device that day"),
    ),
    queries=("cohort/scans",),
)
PHOTOGRAPHS = TableSpec(
    "photographs",
    "Every usable photograph, paired or not.",
    (
        Column("photo_id", TEXT, "Identifies the photograph"),
        *TEST,
        Column("mean_rgb", vector(3), "Mean red, green and blue over the whole image, of 0-255"),
        PHOTO_FLAGS.but(about=f"{PHOTO_FLAGS.about}; burned_in_text, if its DICOM tags say that it holds writing"),
        *_CROP,
        VIEWS,
        CONTENT,
    ),
    queries=("cohort/photographs",),
)
SPLITS = TableSpec(
    "splits",
    "Each patient with a pair, and their split: one assignment for every study.",
    (PATIENT_KEY, SPLIT),
    checks=(CheckSpec("one_split_each", "No patient is in two splits."),),
    queries=("cohort/splits",),
)
ATTRITION = TableSpec(
    "attrition",
    "Every test read, through each rule in turn, for each study and feed; and the EHR's records that are set aside.",
    (
        STUDY,
        FEED,
        Column("step", WHOLE, "The rule's place in the order, from 1"),
        Column("reason", TEXT, "The rule"),
        Column("records_in", WHOLE, "Records that reached the rule"),
        Column("records_out", WHOLE, "Records that it left"),
        Column("eyes", WHOLE, "Eyes among those left; the withdrawn are not known"),
        _PATIENTS.but(about="Patients among those left"),
    ),
    checks=(CheckSpec("conserved", "Every record read is in use, or has left at one step."),),
    queries=("cohort/attrition",),
    is_summary=True,
)
DISEASE_EXCLUSIONS = TableSpec(
    "disease_exclusions",
    "How many tested patients each group of codes removes.",
    (_GROUP, _PATIENTS.but(about="Tested patients that it removes; one may count in several")),
    queries=("cohort/disease_exclusions",),
    is_summary=True,
)
ENROLMENT = TableSpec(
    "enrolment",
    "Each study's patients by sex, race and ethnicity.",
    (
        STUDY,
        Column("characteristic", TEXT, "sex, race or ethnicity"),
        Column("category", TEXT, "unknown if the export does not say or its word is not known; rare ones are pooled"),
        _PATIENTS,
    ),
    queries=("cohort/enrolment",),
    is_summary=True,
)


def demographics(study: str) -> TableSpec:
    """Apart from `people`, so that a study's results do not go stale over someone who is not in it."""
    about = "The sex and race of each of the study's patients, for its subgroups."
    columns = pick(PEOPLE.schema, "patient_key", "sex", "race")
    return TableSpec(f"{study}_demographics", about, columns, queries=("cohort/demographics",))


TESTS_BY_ID = {"sap_id": FIELDS, "oct_id": SCANS, "photo_id": PHOTOGRAPHS}
PUBLISHED = (SPLITS, FIELDS, SCANS, PHOTOGRAPHS, ATTRITION, DISEASE_EXCLUSIONS, ENROLMENT, NORMALS)
