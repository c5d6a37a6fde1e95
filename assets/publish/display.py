"""Tables as a person reads them: plain headings, few digits, and each value with its interval."""

from dataclasses import dataclass, field
from typing import Any

from arcuate.assets.cohort.schemas import REASON_LABELS
from arcuate.assets.publish.metrics import Row

_WORDS = REASON_LABELS | {
    "retinervenet": "RetiNerveNet",
    "retinervenet_ensemble": "RetiNerveNet ensemble",
    "resnet34": "ResNet34",
    "t": "Temporal",
    "ts": "Temporal superior",
    "ns": "Nasal superior",
    "n": "Nasal",
    "ni": "Nasal inferior",
    "ti": "Temporal inferior",
    "s": "Superior",
    "i": "Inferior",
    "md": "MD",
    "characteristic": "",
    "predicted_um": "Estimated, µm",
    "observed_um": "Measured, µm",
    "mae_um": "MAE, µm",
    "p": "p",
    "p_difference": "p, means",
    "p_correlation": "p, correlation",
    "r": "r",
    "r²": "r²",
    "r2": "R²",
    "r_predicted": "r, estimated",
    "r_observed": "r, measured",
    "auc_predicted": "AUC, estimated",
    "auc_observed": "AUC, measured",
    "sensitivity_predicted": "Sensitivity, estimated",
    "sensitivity_observed": "Sensitivity, measured",
    "mae": "MAE",
    "n_patients": "Patients",
    "retest_mae_db": "Between two fields, dB",
    "floor_db": "Floor, dB",
    "subgroup": "Group",
    "other": "Less",
}
_LABEL_COLUMNS = ("model", "other", "target", "measure", "sample", "study", "change", "reason")
_QUALIFIERS = ("_se", "_sd", "_low", "_high")


def words(name: str) -> str:
    model, mark, rest = name.partition(" (")
    text = _WORDS.get(model, model[:1].upper() + model[1:].replace("_", " "))
    return text + mark + rest


def group_words(subgroup: str) -> str:
    kind, _, value = subgroup.partition("=")
    return f"{words(kind)}: {value}" if value else "All"


@dataclass
class Cell:
    text: str
    small: str = ""
    is_label: bool = False


@dataclass
class Shown:
    header: list[str]
    rows: list[list[Cell]]
    notes: list[str] = field(default_factory=list)


def _cell(row: Row, name: str, digits: int) -> Cell:
    value = row.get(name)
    if value is None:
        return Cell("–")
    if isinstance(value, str):
        text = words(value) if name in _LABEL_COLUMNS else group_words(value) if name == "subgroup" else value
        return Cell(
            text, is_label=name in (*_LABEL_COLUMNS, "subgroup", "characteristic", "field_measure", "feed", "category")
        )
    if isinstance(value, int):
        return Cell(f"{value:,}")
    if name == "p" or name.startswith("p_"):
        return Cell("<0.001" if value < 0.001 else f"{value:.3f}")
    digits = 1 if name.endswith("_um") else 3 if name.startswith("auc") else digits
    text = f"{value:.{digits}f}"
    if row.get(f"{name}_sd") is not None:
        text += f" ± {row[f'{name}_sd']:.{digits}f}"
    if row.get(f"{name}_se") is not None:
        text += f" ({row[f'{name}_se']:.2f})"
    low, high = row.get(f"{name}_low"), row.get(f"{name}_high")
    return Cell(text, "" if low is None else f"{low:.{digits}f} to {high:.{digits}f}")


def shown(rows: list[Row], names: list[str] | None = None, digits: int = 2) -> Shown:
    names = names or [name for name in (rows[0] if rows else ()) if name != "note" and not name.endswith(_QUALIFIERS)]
    cells = [[_cell(row, name, digits) for name in names] for row in rows]
    if names and names[0] in ("model", "sample", "study", "characteristic"):  # said once for a run of rows
        for above, row, below in zip(rows, rows[1:], cells[1:], strict=False):
            below[0] = Cell("", is_label=True) if above[names[0]] == row[names[0]] else below[0]
    return Shown(list(map(words, names)), cells, list(dict.fromkeys(row["note"] for row in rows if row.get("note"))))


def with_interval(row: Row, source: str, name: str) -> dict[str, Any]:
    return {name: row[source], f"{name}_low": row["ci_low"], f"{name}_high": row["ci_high"]}
