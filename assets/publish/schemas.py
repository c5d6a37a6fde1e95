"""The tables of results. In the papers' tables, `x_se`, `x_sd`, `x_low` and `x_high` qualify the column `x`."""

from arcuate.assets.core.schema import (
    FEED,
    FLAG,
    MODEL,
    NOTE,
    NUMBER,
    PAIR_ID,
    PROFILE,
    STUDY,
    TEXT,
    VERSION,
    WHOLE,
    Column,
    Schema,
    vector,
)
from arcuate.ml.geometry import grid

_QUALIFIERS = {
    "se": "Its standard error, with points taken as independent, as in the paper",
    "sd": "Its standard deviation",
    "low": "Lower end of its 95% patient-clustered interval",
    "high": "Upper end",
}


def _qualified(name: str, about: str, *qualifiers: str) -> Schema:
    return (Column(name, NUMBER, about), *(Column(f"{name}_{q}", NUMBER, _QUALIFIERS[q]) for q in qualifiers))


def _across(names: list[str], about: str, *qualifiers: str) -> Schema:
    return tuple(c for name in names for c in _qualified(name, about.format(name.replace("_", " ")), *qualifiers))


_TD = vector(len(grid.POINTS))
_TARGET = Column("target", TEXT, "What is estimated")
_STAGE = Column("predicted_stage", TEXT, "The stage of the estimate, in which its interval was calibrated")
_INTERVAL = (Column("ci_low", NUMBER, _QUALIFIERS["low"]), Column("ci_high", NUMBER, _QUALIFIERS["high"]))
_COUNTS = (Column("n_pairs", WHOLE, "Test pairs"), Column("n_patients", WHOLE, "Test patients"))
_SUBGROUP = Column("subgroup", TEXT, "all, or a group such as sex=female or stage=advanced")
_CHARACTERISTIC = Column("characteristic", TEXT, "What the row describes")

FIELD_PREDICTIONS = (
    MODEL,
    PAIR_ID,
    Column("td_db", _TD, "The 52 estimated total deviations"),
    Column("md_db", NUMBER, "The estimated mean deviation"),
    Column("td_low_db", _TD, "Lower ends of the 90% prediction intervals"),
    Column("td_high_db", _TD, "Upper ends"),
    Column("md_low_db", NUMBER, "Lower end of MD's 90% prediction interval"),
    Column("md_high_db", NUMBER, "Upper end"),
    _STAGE,
    VERSION,
)
_PREDICTED = Column("predicted_um", NUMBER, "The estimate")
PHOTO_PREDICTIONS = (
    MODEL,
    PAIR_ID,
    _TARGET.but(about="global, or a sector"),
    _PREDICTED.but(about="The estimate; for a stereo photograph, the mean of its views'"),
    Column("observed_um", NUMBER, "What the OCT measured"),
    Column("low_um", NUMBER, "Lower end of the 90% prediction interval"),
    Column("high_um", NUMBER, "Upper end"),
    _STAGE,
    VERSION,
)
PHOTO_VIEW_PREDICTIONS = (
    MODEL,
    PAIR_ID,
    Column("view", WHOLE, "1, or 2 for a stereo photograph's right view"),
    _TARGET,
    _PREDICTED,
)
METRICS = (
    MODEL.but(about='The model; "NAME (champion)" is a champion from an earlier training'),
    _TARGET,
    _SUBGROUP,
    Column("metric", TEXT, "mae, bias, r, coverage or width"),
    Column("value", NUMBER, "On the test split"),
    *_INTERVAL,
    *_COUNTS,
    VERSION,
    PROFILE,
    Column("is_champion", FLAG, "Whether this version was the champion"),
    Column("cohort_fingerprint", TEXT, "The version of the pairs that it was measured on"),
    Column("simulated", FLAG, "Whether the exports were simulated"),
    NOTE,
)
COMPARISONS = (
    MODEL,
    Column("other", TEXT, "The model that it is compared with, on the same pairs"),
    _SUBGROUP,
    Column("difference", NUMBER, "Its headline MAE less the other's"),
    *_INTERVAL,
    Column("p", NUMBER, "Two-sided p-value, from the bootstrap"),
    *_COUNTS,
    NOTE,
)
RETEST = (
    _SUBGROUP,
    Column("retest_mae_db", NUMBER, "Mean pointwise difference between two fields of one eye"),
    *_qualified(
        "floor_db", "That over √2: roughly the MAE that one field's noise leaves to a perfect model", "low", "high"
    ),
    *_COUNTS,
    NOTE,
)
FIGURES = (
    Column("name", TEXT, "The figure"),
    Column("caption", TEXT, "What it shows"),
    Column("uri", TEXT, "The PNG, as a data URI"),
)

STAGE_COLUMNS = [*grid.STAGES, "overall"]
SECTOR_COLUMNS = list(grid.FIELD_SECTORS)
FIELD_TABLE_1 = (_CHARACTERISTIC, *(Column(name, TEXT, f"Among pairs: {name}") for name in STAGE_COLUMNS), NOTE)
FIELD_TABLE_2 = (MODEL, *_across(STAGE_COLUMNS, "Pointwise MAE in dB: {}", "se", "low", "high"), NOTE)
FIELD_TABLE_3 = (
    MODEL,
    Column("measure", TEXT, "pointwise, as in the paper; or sector mean, the error of the sector's mean"),
    *_across([*SECTOR_COLUMNS, "md"], "MAE in dB: {}", "se", "low", "high"),
    NOTE,
)
FIELD_TABLE_4 = (
    MODEL,
    Column("measure", TEXT, "r², or 1 - SSE/SST"),
    *_across(SECTOR_COLUMNS, "For mean pattern deviation: {}", "low", "high"),
    NOTE,
)
PHOTO_TABLE_1 = (
    Column("sample", TEXT, "training (with validation) or test"),
    _CHARACTERISTIC,
    *(Column(name, TEXT, f"Among pairs: {name}") for name in ("normal", "suspect", "glaucoma", "unclassified")),
    NOTE,
)
PHOTO_TABLE_2 = (
    MODEL,
    _TARGET,
    *_qualified("predicted_um", "Mean estimate", "sd"),
    *_qualified("observed_um", "Mean measurement", "sd"),
    Column("p_difference", NUMBER, "For the difference of the means, by GEE"),
    Column("r", NUMBER, "Pearson's correlation"),
    Column("r2", NUMBER, "Its square"),
    Column("p_correlation", NUMBER, "For the correlation, by GEE"),
    *_qualified("mae_um", "Mean absolute error, each view scored alone", "low", "high"),
    NOTE,
)
PHOTO_TABLE_3 = (
    MODEL,
    _TARGET,
    Column("field_measure", TEXT, "MD, or the matching field sector's mean sensitivity or TD"),
    *_across(["r_predicted", "r_observed"], "Correlation with the field: {}", "low", "high"),
    NOTE,
)
PHOTO_TABLE_4 = (
    MODEL,
    _TARGET,
    *_across(["auc_predicted", "auc_observed"], "Glaucoma against normal: {}", "low", "high"),
    Column("p", NUMBER, "For the difference of the areas, by bootstrap"),
    *_across(["sensitivity_predicted", "sensitivity_observed"], "At 95% specificity: {}", "low", "high"),
    NOTE,
)

FEEDS = (
    FEED,
    Column("files", WHOLE, "Files in the folder"),
    Column("records", WHOLE, "Records read, whatever became of them"),
    Column("kept", WHOLE, "Records that went on to the rules"),
    Column("unreadable", WHOLE, "Records set aside"),
    Column("withdrawn", WHOLE, "Records of withdrawn patients"),
    Column("not_of_the_feed", WHOLE, "Rows without a code, and images that are not colour photographs"),
    Column("with_unknown_words", WHOLE, "Records with a word that is not known, whatever became of them"),
    Column("rows_passed_over", WHOLE, "Titles, headers and blank rows, which are not records"),
    Column("files_of_another_kind", WHOLE, "Recognised files that are not this feed's kind"),
    Column("hidden_files", WHOLE, "Hidden and system files or folders, which are not among `files`"),
    Column("fingerprint", TEXT, "Of what the files hold"),
)
COHORT_CHANGES = (
    STUDY,
    Column("change", TEXT, "entered or left, since the publication before"),
    Column("reason", TEXT, "Why"),
    Column("pairs", WHOLE, "Pairs"),
    Column("patients", WHOLE, "Patients who entered or left the study altogether"),
)
_HISTORY = (
    "model",
    "value",
    "ci_low",
    "ci_high",
    "n_patients",
    "model_version",
    "profile",
    "is_champion",
    "cohort_fingerprint",
)
METRICS_HISTORY = (Column("published_at", TEXT, "When, in UTC"), STUDY, *(c for c in METRICS if c.name in _HISTORY))
PUBLICATION = (
    Column("table", TEXT, "A table in registry.duckdb and warehouse/tables"),
    Column("rows", WHOLE, "Its rows"),
)
