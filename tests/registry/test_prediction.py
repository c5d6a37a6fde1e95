import numpy as np
import onnxruntime
import pytest
from PIL import Image, ImageDraw

from arcuate import ArcuateError, Predictor
from arcuate.assets.core.site import Site
from arcuate.assets.registry import ledger, onnx_export, versions
from arcuate.assets.studies.field.study import FIELD
from arcuate.assets.studies.photo.study import PHOTO
from arcuate.ml.field import models as field_models
from arcuate.ml.photo import models as photo_models
from tests import formats
from tests.support import DATA, cli, key_of, needs_data, published, read_csv, read_views, sql, write_csv

SCANS, PHOTOS = "exports/rnfl/simulated-0000.csv", "exports/photos/simulated-0000.csv"


@pytest.mark.parametrize("model", ["tuned", "retinervenet"])
def test_a_scan_is_scored_as_evaluation_scored_it(trained, model):
    site, key = Site.open(trained), key_of(trained)
    ledger.promote_by_hand(site, next(v for v in versions.stored(site, FIELD) if v.metadata.model == model))
    found = {
        (key(p.patient_id), p.eye, p.date): p for p in Predictor(trained).predict([trained / SCANS]) if not p.flags
    }
    rows = sql(
        trained,
        f"SELECT patient_key, eye, oct_date, p.td_db, td_low_db, md_high_db FROM field_predictions p "
        f"JOIN field_pairs USING (pair_id) WHERE model = '{model}'",
    )
    rows = [row for row in rows if row[:3] in found]
    assert len(rows) > 50
    for *identity, td_db, td_low_db, md_high_db in rows:
        one = found[tuple(identity)]
        assert pytest.approx(np.array([td_db, td_low_db]), abs=1e-3) == np.array(one.td_db)[:, :2].T
        assert one.md_db.high == pytest.approx(md_high_db, abs=1e-3)


def test_a_photograph_is_scored_as_evaluation_scored_it(trained_once):
    key, version = key_of(trained_once), ledger.champion(Site.open(trained_once), PHOTO)
    found = {
        (key(p.patient_id), p.eye, p.date): p
        for p in Predictor(trained_once).predict([trained_once / "exports/photos"])
    }
    rows = sql(
        trained_once,
        f"SELECT patient_key, eye, photo_date, target, predicted_um FROM photo_predictions "
        f"JOIN photo_pairs USING (pair_id) WHERE model_version = '{version.id}'",
    )
    assert len(rows) > 100 and len(found) <= len(read_csv(trained_once / PHOTOS))
    assert [found[row[:3]].thickness_um[row[3]].value for row in rows] == pytest.approx(
        [row[4] for row in rows], abs=0.05
    )


def test_poor_and_strange_inputs_are_flagged(trained_once, tmp_path):
    scan = read_csv(trained_once / SCANS)[0]
    turned = {f"rnfl_{n}": scan[f"rnfl_{(n + 191) % 768 + 1}"] for n in range(1, 769)}
    write_csv(tmp_path / "scans.csv", [scan, scan | {"quality": 9}, scan | turned, scan | {"eye": "?"}])
    found = Predictor(trained_once).predict([tmp_path / "scans.csv"])
    assert [one.flags for one in found] == [[], ["low_quality"], ["unlike_training_data"], []]
    assert found[3].md_db is None and "eye is not" in found[3].problem

    disc = Image.fromarray(read_views(next(trained_once.glob("exports/photos/simulated/*.jpg")), True)[0])
    whole = Image.new("RGB", (1200, 1200))
    ImageDraw.Draw(whole).ellipse((20, 20, 1180, 1180), disc.getpixel((40, 128)))
    whole.paste(disc, (750, 470))
    whole.save(tmp_path / "whole.png")
    disc.save(tmp_path / "disc.png")
    formats.save_dicom(formats.photograph(disc, "a", "R", "20200615"), tmp_path / "IM1")
    found = Predictor(trained_once).predict([tmp_path / name for name in ("IM1", "disc.png", "whole.png")])
    assert [one.flags for one in found] == [[], ["eye_unknown"], ["eye_unknown", "unlike_training_data"]]
    assert Predictor(trained_once).predict([tmp_path / "disc.png"], "OD")[0].thickness_um == found[0].thickness_um
    with pytest.raises(ArcuateError, match="does not exist"):
        Predictor(trained_once).predict([tmp_path / "none.png"])


def test_an_implausible_scan_is_a_problem_whatever_else_is_said_of_it(trained_once, tmp_path):
    scan = read_csv(trained_once / SCANS)[0]
    zeros, huge = (scan | {f"rnfl_{n}": value for n in range(1, 769)} for value in (0, 900))
    write_csv(tmp_path / "scans.csv", [zeros, huge, zeros | {"quality": 5}, zeros | {"rnfl_global": 95}])
    found = Predictor(trained_once).predict([tmp_path / "scans.csv"])
    assert [("implausible" in one.problem, one.md_db, one.td_db) for one in found] == [(True, None, [])] * 4


def test_no_estimate_or_interval_leaves_the_perimeters_range(trained, tmp_path):
    site = Site.open(trained)
    linear = next(v for v in versions.stored(site, FIELD) if v.metadata.model == "linear")
    ledger.promote_by_hand(site, linear)
    scans = np.float32([[480] * 384 + [0] * 384, [245] * 768, [0] * 384 + [480] * 384, [21] * 768])
    ages = np.float32([60] * 4)
    unbounded = field_models.predict(linear.net(), scans, ages)
    assert unbounded["md"].max() > 5 and unbounded["pointwise"].max() > 10
    usual = read_csv(trained / SCANS)[0]
    write_csv(
        tmp_path / "scans.csv", [usual | {f"rnfl_{n}": value for n, value in enumerate(scan, 1)} for scan in scans]
    )
    found = Predictor(trained).predict([tmp_path / "scans.csv"])
    assert all("beyond_range" in one.flags for one in found[:3])
    for one in found:
        assert -35 <= one.md_db.low <= one.md_db.value <= one.md_db.high <= 5
        assert all(-37 <= low <= value <= high <= 10 for value, low, high in one.td_db)

    onnx_export.export(linear, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx", providers=["CPUExecutionProvider"])
    td_db, md_db = session.run(None, {"rnfl_um": scans, "age_years": ages})
    assert md_db == pytest.approx([one.md_db.value for one in found], abs=0.01)
    assert td_db == pytest.approx(np.array([one.td_db for one in found])[..., 0], abs=0.01)


@needs_data
def test_real_circle_scans_are_scored(trained_once):
    found = Predictor(trained_once).predict(sorted((DATA / "spectralis_vol").glob("*.vol")))
    assert [len(one.td_db) for one in found] == [52, 52] and found[1].flags


def test_the_command_writes_a_table_and_draws_the_field(trained_once, tmp_path):
    write_csv(tmp_path / "scan.csv", [read_csv(trained_once / SCANS)[0] | {"patient_id": "=1+1"}])
    output = cli(
        "predict", trained_once, tmp_path / "scan.csv", "--out", tmp_path / "out.csv", "--draw", tmp_path / "fields"
    )
    (row,) = read_csv(tmp_path / "out.csv")
    assert row["patient_id"] == "'=1+1" and float(row["td_54_low"]) <= float(row["td_54"]) <= float(row["td_54_high"])
    assert "simulated" in output and Image.open(next((tmp_path / "fields").iterdir())).width > 1000


@pytest.mark.parametrize(
    ("study", "name"),
    [(FIELD, "retinervenet_ensemble"), (FIELD, "tuned"), (PHOTO, "resnet34"), (PHOTO, "tuned")],
    ids=lambda value: getattr(value, "name", value),
)
def test_onnx_agrees_with_pytorch(trained_once, tmp_path, study, name):
    version = next(v for v in versions.stored(Site.open(trained_once), study) if v.metadata.model == name)
    onnx_export.export(version, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx", providers=["CPUExecutionProvider"])
    for count in (1, 5):
        if study is FIELD:
            scans = np.float32([pair["rnfl_um"] for pair in published(trained_once, "field_pairs")[:count]])
            inputs = {"rnfl_um": scans, "age_years": np.float32([70, np.nan, 50, 60, 40][:count])}
            expected = field_models.predict(version.net(), *inputs.values())["pointwise"]
        else:
            views = np.array(
                [read_views(path, True)[0] for path in sorted(trained_once.glob("exports/photos/*/*.jpg"))[:count]]
            )
            inputs = {"views": views, "is_left": np.arange(count) % 2 == 0}
            expected = photo_models.predict(version.net(), *inputs.values())
        assert session.run(None, inputs)[0] == pytest.approx(expected, abs=0.02)
