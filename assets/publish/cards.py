"""A version's model card and first test metrics, added to its folder once."""

import re
from functools import cache

import jinja2
import numpy as np

from arcuate.assets.core.files import replacing, write_json
from arcuate.assets.core.run import Run
from arcuate.assets.models.versions import Version
from arcuate.assets.publish.describing import Describer
from arcuate.assets.publish.metrics import Judge, Row


def markdown_text(value: object) -> str:
    """Users' text must not become a link, an image or a column."""
    return re.sub(r"([\\`*\[\]<>|!&~])", r"\\\1", " ".join(str(value).split()))


@cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("arcuate.assets.publish", "."),
        autoescape=jinja2.select_autoescape(["html.jinja"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["text"] = markdown_text
    return environment


def write(run: Run, version: Version, everyone: Judge, metrics: list[Row]) -> None:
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
    card = (
        templates()
        .get_template("card.md.jinja")
        .render(
            id=version.id,
            about=version.about,
            participants=of.table({name: split == name for name in ("train", "validation", "test")}, characteristics),
            years=(np.min(years), np.max(years)),
            metrics=[row for row in known if row["metric"] != "r"],
            draws=run.settings.evaluation.bootstrap_draws,
        )
    )
    with replacing(version.folder / "card.md") as draft:
        draft.write_text(card, encoding="utf-8")
