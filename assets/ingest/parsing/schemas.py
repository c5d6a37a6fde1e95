"""The raw table of each feed. These stay under private/: they hold birth dates and file names."""

from arcuate.assets.core.devices import DEVICES
from arcuate.assets.core.schema import (
    DATE,
    EYE,
    FLAG,
    HASH,
    NUMBER,
    NUMBERS,
    PATIENT_KEY,
    SPLIT,
    TEXT,
    TEXT_BY_NAME,
    TEXTS,
    VALIDATION_PART,
    WHOLE,
    Column,
    Schema,
)
from arcuate.ml.geometry.circle import BOUNDS_DEG, LAYOUTS, SECTORS

TEST_FEEDS = ("sap", "rnfl", "mrw", "photos")
CODE_FEEDS = ("diagnoses", "procedures")
EHR_FEEDS = ("patients", *CODE_FEEDS)

_SOURCE = (
    Column("file", TEXT, "The export, relative to exports/"),
    Column("row", WHOLE, "Its row, counting from the top of the file"),
    Column(
        "set_aside",
        TEXT,
        "unreadable, withdrawn, file_set_aside, no_code, field_type or photo_type; empty if it is kept",
    ),
    Column("problem", TEXT, "Why the record is unreadable"),
    Column("failed_value", TEXT, "The cell that could not be read"),
    Column("unknown_words", TEXT, "A line of column=word for each word that is not known"),
)
_PERSON = (
    Column("birth_date", DATE, "Birth date; the last day of the year if only the year is known"),
    Column("issuer", TEXT, "Who gave out the patient's id"),
    Column("carried", TEXT_BY_NAME, "The site's own columns, by the names that `carry` gives them"),
)
_TEST = (
    EYE,
    Column("date", DATE, "The day of the test", required=True),
    Column("time_s", WHOLE, "Seconds after midnight; empty if the export has no real time of day"),
    *_PERSON,
    Column("age_years", NUMBER, "Age as exported", between=(0, 9999)),
    Column("content", HASH, "Hash of the eye, the date and the values"),
)
_STORED = (
    Column("part", TEXT, "The cache file that holds the record's vectors"),
    Column("slot", WHOLE, "Their place in that file"),
)
_CODE = (
    Column("system", TEXT, "The code's system, by its shape"),
    Column("code", TEXT, "The code without its dot, marks or modifier"),
    EYE.but(required=False, about="The eye that the row names, or OU", choices=("OD", "OS", "OU")),
)
_QUALITY = Column("quality_db", NUMBER, "Signal quality", between=(-10, 100), median_between=(5, 60))


def _thickness(name: str, max_um: float, typical_um: tuple[float, float]) -> Column:
    median = typical_um if name == "global" else None
    return Column(f"{name}_um", NUMBER, f"Mean thickness: {name}", between=(0, max_um), median_between=median)


_VALUES: dict[str, Schema] = {
    "patients": (
        *_PERSON,
        Column("sex", TEXT, "female, male or other", choices=("female", "male", "other")),
        Column("race", TEXT, "Race"),
        Column("ethnicity", TEXT, "Ethnicity"),
    ),
    "diagnoses": _CODE,
    "procedures": _CODE,
    "sap": (
        *_TEST,
        *_STORED,
        Column("pattern", TEXT, "24-2, 24-2C, 30-2, G, other or unrecognised"),
        Column("strategy", TEXT, "SITA standard, fast or faster; normal, dynamic, top or gate; other; unrecognised"),
        Column("stimulus", TEXT, "III, other or unrecognised"),
        Column("fixation_losses_percent", NUMBER, "Fixation losses", between=(0, 100)),
        Column("false_positives_percent", NUMBER, "False positives", between=(0, 100)),
        Column("md_db", NUMBER, "The device's mean deviation", between=(-40, 15)),
        Column("psd_db", NUMBER, "The device's pattern standard deviation", between=(0, 25)),
        Column("psd_p_percent", NUMBER, "PSD's probability; 0 is not significant"),
        Column("ght", TEXT, "within, outside, borderline or other"),
        Column("td_points", WHOLE, "How many of its grid's total deviations are present"),
        Column("sens_points", WHOLE, "How many of its grid's sensitivities are present"),
        Column("mean_td_db", NUMBER, "Mean total deviation", median_between=(-35, 6)),
        Column("mean_sens_db", NUMBER, "Mean sensitivity"),
        Column("peak_sens_db", NUMBER, "The highest sensitivity", median_between=(15, 50)),
        Column("sens_29_db", NUMBER, "Sensitivity where an unmirrored left eye has its blind spot"),
        Column("sens_35_db", NUMBER, "Sensitivity at the blind spot"),
    ),
    "rnfl": (
        *_TEST,
        *_STORED,
        Column("device", TEXT, "The scanner", choices=tuple(DEVICES)),
        Column("quality_db", NUMBER, "Signal quality on its device's scale, which is dB on a Spectralis"),
        Column("diameter_mm", NUMBER, "The circle's diameter", between=(1, 10)),
        Column("is_circle", FLAG, "False if the export names another kind of scan, or one that is not known"),
        Column("profile", HASH, "Hash of the profile; empty if the export has none"),
        Column("profile_um_mean", NUMBER, "The profile's own mean, whatever global mean the export states"),
        Column("unsegmented_fraction", NUMBER, "The share of the profile that was missing"),
        Column("sector_layout", TEXT, "The sectors' bounds: classic or gmpe", choices=tuple(LAYOUTS)),
        Column("clock_hours", NUMBERS, "Twelve mean thicknesses in µm, in TSNIT order for both eyes, if exported"),
        *(_thickness(name, max_um=1000, typical_um=(30, 180)) for name in BOUNDS_DEG),
    ),
    "mrw": (*_TEST, _QUALITY, *(_thickness(name, max_um=1500, typical_um=(50, 600)) for name in ("global", *SECTORS))),
    "photos": (
        *(column.but(choices=("OD", "OS", "OU")) if column is EYE else column for column in _TEST),
        Column("image", TEXT, "The image file, relative to exports/"),
        Column("stereo", FLAG, "Whether the image holds two views side by side"),
        Column("is_colour", FLAG, "False for any image but a single colour fundus photograph"),
        Column("has_burned_in_text", FLAG, "Whether its DICOM tags say that the pixels hold writing"),
        Column("pixels", HASH, "Hash of the pixels"),
        Column("mean_rgb", NUMBERS, "Mean red, green and blue over the whole image, of 0-255"),
        Column("is_whole", FLAG, "Whether it shows the whole fundus, and so was cropped to the disc"),
        Column("crop_px", NUMBERS, "The left, top, right and bottom of each view in the upright image"),
        Column("spoiled_by", TEXTS, "blurred, too_dark, washed_out or no_disc"),
        Column("eye_shown", TEXT, "The eye that a whole photograph clearly shows"),
        Column("views", TEXT, "The cache file that holds the decoded views"),
    ),
}

# Parsing leaves a record with its source id. Identity gives it a pseudonym in its place.
PARSED = {feed: (Column("patient_id", TEXT, "Source id"), *_SOURCE, *own) for feed, own in _VALUES.items()}
RAW = {feed: (PATIENT_KEY, SPLIT, VALIDATION_PART, *_SOURCE, *own) for feed, own in _VALUES.items()}
