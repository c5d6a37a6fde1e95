"""The tables of results that every study has, and the columns from which a study makes its own."""

from collections.abc import Sequence

from arcuate.assets.core.schema import (
    BYTES,
    FLAG,
    MODEL,
    NOTE,
    NUMBER,
    PROFILE,
    TEXT,
    VERSION,
    WHOLE,
    Column,
    Schema,
    TableSpec,
)

_QUALIFIERS = {
    "se": "Its standard error, with points taken as independent, as in the paper",
    "sd": "Its standard deviation",
    "low": "Lower end of its 95% patient-clustered interval",
    "high": "Upper end",
}


def qualified(name: str, about: str, *qualifiers: str) -> Schema:
    """A number `x`, with any of `x_se`, `x_sd`, `x_low` and `x_high`."""
    return (Column(name, NUMBER, about), *(Column(f"{name}_{end}", NUMBER, _QUALIFIERS[end]) for end in qualifiers))


def each_qualified(names: Sequence[str], about: str, *qualifiers: str) -> Schema:
    """The same for several numbers. Each one's name fills the {} in `about`."""
    return tuple(
        column for name in names for column in qualified(name, about.format(name.replace("_", " ")), *qualifiers)
    )


TARGET = Column("target", TEXT, "What is estimated")
PREDICTED_STAGE = Column("predicted_stage", TEXT, "The stage of the estimate, in which its interval was calibrated")
COUNTS = (Column("n_pairs", WHOLE, "Test pairs"), Column("n_patients", WHOLE, "Test patients"))
SUBGROUP = Column("subgroup", TEXT, "all, or a group such as sex=female or stage=advanced")
CHARACTERISTIC = Column("characteristic", TEXT, "What the row describes")
_INTERVAL = (Column("ci_low", NUMBER, _QUALIFIERS["low"]), Column("ci_high", NUMBER, _QUALIFIERS["high"]))

METRICS = (
    MODEL.but(about='The model; "NAME (champion)" is a champion from an earlier training'),
    TARGET,
    SUBGROUP,
    Column("metric", TEXT, "mae, bias, r, coverage or width"),
    Column("value", NUMBER, "On the test split"),
    *_INTERVAL,
    *COUNTS,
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
    SUBGROUP,
    Column("difference", NUMBER, "Its headline MAE less the other's"),
    *_INTERVAL,
    Column("p", NUMBER, "Two-sided p-value, which agrees with the interval"),
    *COUNTS,
    NOTE,
)
FIGURES = (
    Column("name", TEXT, "The figure"),
    Column("caption", TEXT, "What it shows"),
    Column("uri", TEXT, "The PNG, as a data URI"),
    Column("svg", BYTES, "The same as SVG"),
    Column("pdf", BYTES, "The same as PDF"),
    Column("numbers", TEXT, "What it plots, as rows in JSON"),
)
GROUPS = (
    Column("group", TEXT, "A population and some traits, in JSON"),
    Column("patients", WHOLE, "Its exact size, in the one row that names no cell"),
    Column("pairs", WHOLE, "Likewise"),
    Column("table", TEXT, "The table of a cell that tells its size"),
    Column("row", WHOLE, "That cell's row, from 0"),
    Column("column", TEXT, "That cell's column"),
)


def summary(name: str, description: str, *columns: Column) -> TableSpec:
    """A table that holds no patient's row."""
    return TableSpec(name, description, columns, is_summary=True)


def shared_results(study: str) -> tuple[TableSpec, ...]:
    return (
        summary(f"{study}_metrics", "Test metrics by model and subgroup, with patient-clustered intervals.", *METRICS),
        summary(f"{study}_comparisons", "Paired differences in headline MAE between models.", *COMPARISONS),
        TableSpec(f"{study}_figures", "The figures of the report.", FIGURES),
        TableSpec(
            f"{study}_groups", "The groups whose sizes the results show, so that small ones stay hidden.", GROUPS
        ),
    )


def retest(study: str, tests: str, unit: str) -> TableSpec:
    """`tests` is what is repeated, in the plural."""
    return summary(
        f"{study}_retest",
        "The test patients' own test-retest variability.",
        SUBGROUP,
        Column(f"retest_mae_{unit}", NUMBER, f"Mean absolute difference between two {tests} of one eye"),
        *qualified(
            f"floor_{unit}",
            "That over √2: roughly the MAE that one test's noise leaves to a perfect model",
            "low",
            "high",
        ),
        *COUNTS,
        NOTE,
    )
