import re
import shutil

import duckdb
import numpy as np
import pandas as pd
import pytest
from arcuate.assets.core.step import materialize
from arcuate.assets.publish.defs import STEPS
from arcuate.assets.publish.describing import hide_small
from sklearn.metrics import r2_score, roc_auc_score

from arcuate.assets.core import files
from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.core.site import Site
from arcuate.assets.publish import delivery
from arcuate.ml.geometry import grid
from tests.support import begin, build, published, read_csv, small_site, sql, write_csv


def joined(site, table, study, model):
    predictions, pairs = (pd.DataFrame(published(site, name)) for name in (table, f"{study}_pairs"))
    return predictions[predictions.model == model].merge(pairs, on="pair_id", suffixes=("_predicted", ""))


def row_of(site, table, **where):
    (row,) = [row for row in published(site, table) if all(row[name] == value for name, value in where.items())]
    return row


def test_every_table_is_in_the_database_in_parquet_and_as_csv(trained):
    for study, count in (("field", 6), ("photo", 2)):
        for name in (f"{study}_table_{number}" for number in (1, 2, 3, 4)):
            assert (
                sql(trained, f"SELECT count(*) FROM {name}")[0][0]
                == len(published(trained, name))
                == len(read_csv(trained / f"reports/tables/{name}.csv"))
                > 0
            )
        assert len({row["model"] for row in published(trained, f"{study}_table_2")}) == count
    assert "rnfl_um" not in [row[0] for row in sql(trained, "DESCRIBE field_pairs")]
    assert {path.name for path in (trained / "private/figures").iterdir()} == {"examples.png", "grad_cam.png"}
    assert len(list(trained.glob("warehouse/models/*/*/card.md"))) == 8


def test_the_field_tables_follow_from_the_published_predictions(trained_once):
    rows = joined(trained_once, "field_predictions", "field", "retinervenet")
    predicted, observed = np.stack(rows.td_db_predicted), np.stack(rows.td_db)
    errors, where = np.abs(predicted - observed), {"model": "retinervenet"}
    assert set(rows.split) == {"test"}
    headline = row_of(trained_once, "field_metrics", **where, target="pointwise", subgroup="all", metric="mae")
    assert (
        headline["ci_low"] < headline["value"] == pytest.approx(errors.mean())
        and headline["n_patients"] == rows.patient_key.nunique()
    )
    inside = (np.stack(rows.td_low_db) <= observed) & (observed <= np.stack(rows.td_high_db))
    assert row_of(trained_once, "field_metrics", **where, target="pointwise", subgroup="all", metric="coverage")[
        "value"
    ] == pytest.approx(inside.mean(), abs=1e-3)
    assert row_of(trained_once, "field_table_2", **where)["early"] == pytest.approx(errors[rows.md_db > -6].mean())

    central = np.isin(grid.POINTS, (23, 24, 25, 32, 33, 34))
    assert row_of(trained_once, "field_table_3", **where, measure="pointwise")["central"] == pytest.approx(
        errors[:, central].mean()
    )
    assert row_of(trained_once, "field_table_3", **where, measure="sector mean")["central"] == pytest.approx(
        np.abs((predicted - observed)[:, central].mean(1)).mean()
    )
    truth, estimate = ((values - np.sort(values)[:, [-7]])[:, central].mean(1) for values in (observed, predicted))
    assert row_of(trained_once, "field_table_4", **where, measure="1 - SSE/SST")["central"] == pytest.approx(
        r2_score(truth, estimate), abs=1e-4
    )

    other = row_of(trained_once, "field_metrics", model="linear", target="pointwise", subgroup="all", metric="mae")
    assert row_of(trained_once, "field_comparisons", **where, other="linear", subgroup="all")[
        "difference"
    ] == pytest.approx(headline["value"] - other["value"])
    (moderate,) = sql(
        trained_once, "SELECT count(DISTINCT patient_key) FROM field_pairs WHERE md_db <= -6 AND md_db > -12"
    )
    assert row_of(trained_once, "field_table_1", characteristic="Patients")["moderate"] == str(moderate[0])


def test_the_photo_tables_score_each_view_and_the_metrics_their_mean(trained_once, trained):
    views, where = (
        joined(trained_once, "photo_view_predictions", "photo", "tuned").query("target == 'ti'"),
        {"model": "tuned", "target": "ti"},
    )
    assert row_of(trained_once, "photo_table_2", **where)["mae_um"] == pytest.approx(
        (views.predicted_um - views.ti_um).abs().mean()
    )
    means = views.groupby("pair_id")[["predicted_um", "ti_um"]].mean()
    assert row_of(trained_once, "photo_metrics", **where, metric="mae")["value"] == pytest.approx(
        (means.predicted_um - means.ti_um).abs().mean()
    )
    tested = views.dropna(subset="md_db")
    superior_nasal = np.stack(tested.sens_db)[:, np.equal(grid.DISC_SECTOR, "ti")].mean(1)
    assert row_of(trained_once, "photo_table_3", **where)["r_observed"] == pytest.approx(
        np.corrcoef(tested.ti_um, superior_nasal)[0, 1]
    )
    known = views[views.diagnosis.isin(["normal", "glaucoma"])]
    assert "too few patients" in row_of(trained_once, "photo_table_4", **where)["note"]
    (trained / "arcuate.toml").write_text((trained / "arcuate.toml").read_text() + "min_group_patients = 3")
    build(trained, "photo")
    assert row_of(trained, "photo_table_4", **where)["auc_predicted"] == pytest.approx(
        roc_auc_score(known.diagnosis == "glaucoma", -known.predicted_um)
    )


def test_small_groups_are_hidden_and_cannot_be_worked_out(trained_once):
    rows = [row for study in ("field", "photo") for row in published(trained_once, f"{study}_metrics")]
    assert all(row["n_patients"] >= 11 if row["value"] is not None else row["note"] for row in rows)
    assert any(row["value"] is None for row in rows)
    assert hide_small([100, 40, 3, 0], 11) == [False, True, True, False]
    page = re.sub(r'src="[^"]*"', "", (trained_once / "reports/index.html").read_text())
    assert not re.search(r"(?<![\d,.;])([1-9]|10) patients", page)
    assert not any(
        str(value) in page
        for pair in published(trained_once, "field_pairs")
        for value in (pair["oct_date"], pair["patient_key"])
    )


def test_no_healthy_eyes_and_no_advanced_disease_give_reasons_and_text_stays_text(tmp_path):
    site = small_site(tmp_path, 110, 70, field='models = ["retinervenet_ensemble"]', photo='models = ["resnet34"]')
    shutil.rmtree(site / "exports/diagnoses")
    (fields,), (patients,) = site.glob("exports/sap/*.csv"), site.glob("exports/patients/*.csv")
    write_csv(fields, [row for row in read_csv(fields) if float(row["md"]) > -12])
    write_csv(patients, [row | {"race": "1", "ethnicity": "2"} for row in read_csv(patients)])
    with (site / "arcuate.toml").open("a") as settings:
        settings.write('[exports.patients.words]\nrace.1 = "<script>alert(1)</script>"\nethnicity.2 = "=HYPERLINK(1)"')
    build(site, None)
    (row,) = published(site, "field_table_2")
    assert row["advanced"] is None and "advanced: no patients" in row["note"] and row["overall"] > 0
    assert all(row["auc_predicted"] is None and "normal" in row["note"] for row in published(site, "photo_table_4"))
    page = (site / "reports/index.html").read_text()
    assert "&lt;script&gt;" in page and "<script>" not in page and "There are no diagnoses" in page
    assert "'=HYPERLINK(1)" in [row["category"] for row in read_csv(site / "reports/tables/enrolment.csv")]
    assert "<script>" not in next(site.glob("warehouse/models/field/*/card.md")).read_text()


@pytest.mark.parametrize(("patients", "is_trained"), [(4, False), (22, True)])
def test_a_handful_of_patients_gives_too_few_patients(tmp_path, patients, is_trained):
    site = small_site(tmp_path, patients, patients)
    build(site, None)
    assert "too few patients" in (site / "reports/index.html").read_text()
    assert bool(published(site, "field_metrics")) == is_trained


def test_an_analysts_open_database_stops_nothing(edge):
    build(edge)
    with duckdb.connect() as analyst:
        analyst.execute(f"ATTACH '{edge / 'registry.duckdb'}' AS old; CREATE TABLE old.notes AS SELECT 1")
        assert (edge / "registry.duckdb.wal").exists()
        (edge / "private/withdrawn.csv").write_text("patient_id\n004100009\n")
        build(edge)
        assert analyst.sql("SELECT count(*) FROM old.field_pairs").fetchall() == [(22,)]
    assert sql(edge, "SELECT count(*) FROM field_pairs") == [(20,)]


def test_a_publication_that_fails_at_any_write_leaves_whole_results_and_is_finished_next_time(registry, monkeypatch):
    registry.paired(["p0"])
    build(registry.site)
    flush, writes = files._flush, []

    def full(path):
        if path.name.endswith(".draft") and path.parent.name not in ("tables", "parts", "report"):
            writes.append(path)
            if len(writes) == failing:
                raise OSError(28, "No space left on device")
        flush(path)

    for failing in range(1, 9):
        registry.paired([f"p{n}" for n in range(failing + 1)])
        build(registry.site, until="photo_drift")
        writes.clear()
        with monkeypatch.context() as patch, pytest.raises(ArcuateError, match="disk filled up"):
            patch.setattr(files, "_flush", full)
            materialize(begin(registry.site), STEPS[-1])
        ((pairs, splits),) = sql(
            registry.site, "SELECT (SELECT count(*) FROM field_pairs), (SELECT count(*) FROM splits)"
        )
        assert pairs == splits >= failing
        assert len(published(registry.site, "field_pairs")) == len(published(registry.site, "splits")) >= failing
        materialize(begin(registry.site), STEPS[-1])
        assert sql(registry.site, "SELECT count(*) FROM splits") == [(failing + 1,)]
    assert len(list((registry.site / "warehouse/publications").iterdir())) == 1


def test_a_deleted_database_or_report_is_put_back(trained):
    (trained / "registry.duckdb").unlink()
    shutil.rmtree(trained / "reports")
    delivery.deliver(Site.open(trained))
    assert (
        sql(trained, "SELECT count(*) FROM splits")[0][0] > 100 and (trained / "reports/tables/attrition.csv").exists()
    )


def test_a_rare_wording_is_not_shown_and_a_higher_threshold_hides_the_last_results(tmp_path):
    site = small_site(tmp_path, 100, 0, field='models = ["linear"]')
    (path,) = site.glob("exports/patients/*.csv")
    write_csv(path, [row | {"race": f"ZQ{row['patient_id']}"} for row in read_csv(path)])
    build(site, "field")
    assert not [
        path
        for path in site.glob("[rw]*/**/*.*")
        if path.suffix in (".html", ".csv", ".md") and "ZQ0" in path.read_text()
    ]
    (site / "arcuate.toml").write_text("[evaluation]\nmin_group_patients = 50")
    build(site)
    assert not published(site, "field_table_1")
