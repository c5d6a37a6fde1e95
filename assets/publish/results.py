"""A study's metrics, tables and figures, from its stored predictions."""

from collections.abc import Iterable

import pyarrow.compute as pc

from arcuate.assets.core.run import Run
from arcuate.assets.core.store import Output, Table
from arcuate.assets.core.tidying import remove_private_figures
from arcuate.assets.models import samples
from arcuate.assets.models.samples import PhotoSample
from arcuate.assets.publish import cards, predictions
from arcuate.assets.publish.metrics import Judge, Row, comparisons, metrics, with_demographics
from arcuate.ml.stats.estimates import Estimates

TABLES = {
    "field": ("metrics", "comparisons", "retest", "table_1", "table_2", "table_3", "table_4", "figures"),
    "photo": ("metrics", "comparisons", "table_1", "table_2", "table_3", "table_4", "figures"),
}


class _Study:
    def __init__(self, run: Run, stored: Table, models: Table, promotions: Table, pairs: Table, people: Table) -> None:
        self.run, self.name, self.pairs, self.notes = (run, pairs.name.removesuffix("_pairs"), pairs, models.notes)
        self.champion_id = promotions.facts.get("champion", "")
        rows = with_demographics(samples.narrow(pairs), people)
        self.everyone = Judge(rows, run.settings.evaluation)
        self.test = Judge(rows.filter(pc.field("split") == "test"), run.settings.evaluation)
        self.models = predictions.read_back(predictions.contenders(run, models, promotions), stored, self.test.pairs)

    def measured(self, observed: Estimates) -> dict[str, Iterable[Row]]:
        rows = metrics(
            self.test,
            self.models,
            observed,
            cohort_fingerprint=self.pairs.version,
            simulated=self.run.site.is_simulated,
        )
        for model in self.models:
            cards.write(self.run, model.version, self.everyone, [row for row in rows if row["model"] == model.label])
        return {"metrics": rows, "comparisons": comparisons(self.test, self.models, observed)}

    def outputs(self, tables: dict[str, Iterable[Row]], **facts: object) -> dict[str, Output]:
        outputs = {name: Output(list(tables.get(name, ()))) for name in TABLES[self.name]}
        outputs["figures"].facts = {row["name"]: row["uri"] for row in outputs["figures"].data}
        outputs["metrics"].facts = {
            "cohort_fingerprint": self.pairs.version,
            "skipped": " ".join(self.notes),
            "champion": self.champion_id,
            "evaluation": self.run.settings.evaluation.model_dump(),
            **{name: model.version.about[name] for model in self.models[:1] for name in ("plan", "task", "settings")},
            **facts,
        }
        return {f"{self.name}_{name}": output for name, output in outputs.items()}


def field_results(
    run: Run, stored: Table, models: Table, promotions: Table, pairs: Table, people: Table, sap: Table, normals: Table
) -> dict[str, Output]:
    study = _Study(run, stored, models, promotions, pairs, people)
    if not study.models:
        return study.outputs({})
    from arcuate.assets.publish import field_tables, figures

    observed = samples.field_observed(study.test.pairs)
    given = study.test, study.models, observed
    tables = {
        "retest": field_tables.retest(run, sap, normals),
        "table_1": field_tables.table_1(study.everyone),
        "table_2": field_tables.table_2(*given),
        "table_3": field_tables.table_3(*given),
        "table_4": field_tables.table_4(*given),
        "figures": figures.field_figures(study.everyone, *given, run.site.is_simulated),
    }
    return study.outputs(study.measured(observed) | tables)


def photo_results(
    run: Run, stored: Table, models: Table, promotions: Table, pairs: Table, people: Table, views: Table, images: Table
) -> dict[str, Output]:
    study = _Study(run, stored, models, promotions, pairs, people)
    if not study.models:
        remove_private_figures(run.site)
        return study.outputs({})
    from arcuate.assets.publish import figures, photo_tables, private_figures

    sample = samples.load(run.site, pairs, "test", images)
    assert isinstance(sample, PhotoSample)
    judge, series = photo_tables.by_view(study.test.pairs, views, run.settings.evaluation)
    leading = [model.label for model in sorted(study.models, key=lambda model: not model.is_champion)]
    drawn = sorted((one for one in series if one.target == "global"), key=lambda one: leading.index(one.model))
    tables = {
        "table_1": photo_tables.table_1(study.everyone),
        "table_2": photo_tables.table_2(judge, series),
        "table_3": photo_tables.table_3(judge, series),
        "table_4": photo_tables.table_4(judge, series),
        "figures": figures.photo_figures(judge, drawn[0], run.site.is_simulated) if drawn else (),
    }
    facts = private_figures.draw(run.site, study.everyone, sample, study.models)
    return study.outputs(study.measured(sample.observed()) | tables, **facts)
