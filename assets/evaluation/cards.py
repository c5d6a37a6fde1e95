"""A version's model card and first test metrics, added to its folder once."""

import numpy as np

from arcuate.assets.core.files import replacing, write_json
from arcuate.assets.core.schema import SPLITS, Row
from arcuate.assets.core.templates import render
from arcuate.assets.evaluation.metrics import EvaluationSet
from arcuate.assets.evaluation.table_one import Describer
from arcuate.assets.registry.versions import Version


def write(version: Version, everyone: EvaluationSet, metrics: list[Row]) -> None:
    if (version.folder / "card.md").exists():
        return
    known = [{name: None if value != value else value for name, value in row.items()} for row in metrics]
    write_json(version.folder / "metrics.json", known)
    of, split = Describer(everyone), everyone.column("split")
    characteristics = {
        "Patients": of.distinct("patient_key"),
        "Pairs": of.distinct("pair_id"),
        "Age in years, mean (SD)": of.mean("age_years"),
        **of.shares("sex"),
        **of.shares("race"),
        **of.shares("diagnosis"),
        "MD in dB, median (IQR)": of.median("md_db"),
        "Global thickness in µm, mean (SD)": of.mean("global_um"),
    }
    years = everyone.column("oct_date").astype("datetime64[Y]")
    about = version.metadata
    card = render(
        f"studies/{version.study.name}/card.md.jinja",
        id=version.id,
        about=about,
        rules=about.settings["cohort"],
        own=about.settings[about.study],
        unit=version.study.unit,
        participants=of.table({name: split == name for name in SPLITS}, characteristics),
        years=(np.min(years), np.max(years)),
        metrics=[row for row in known if row["metric"] != "r"],
        draws=everyone.settings.bootstrap_draws,
    )
    with replacing(version.folder / "card.md") as draft:
        draft.write_text(card, encoding="utf-8")
