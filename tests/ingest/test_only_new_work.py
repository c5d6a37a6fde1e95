import json
import os

import numpy as np
import pytest

from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.core.site import WAREHOUSE_FORMAT, Site
from arcuate.assets.ingest.parsing import files
from arcuate.assets.ingest.readers import pixels
from tests import formats
from tests.ingest.test_formats import FIELDS
from tests.support import build, comparable, everything_in, field_row, key_of, picture, published, raw, scan_row


@pytest.fixture
def opened(monkeypatch):
    """The files that have been parsed or decoded."""
    names = []
    for module, name, paths in (
        (files, "parse_table", lambda a: [a[1]]),
        (files, "parse_device_files", lambda a: a[1]),
        (pixels, "read_image", lambda a: [a[0].name]),
    ):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, real=real, paths=paths: names.extend(paths(a)) or real(*a))
    return names


def test_only_new_or_changed_files_are_parsed(registry, opened):
    first = registry.write("sap/1.csv", [field_row("a")])
    for number in range(3):
        formats.save_dicom(formats.opv(FIELDS[number]), registry.path(f"sap/{number}.dcm"))
    version = raw(registry.site, "sap").version
    opened.clear()
    os.utime(first, (1, 1))
    assert raw(registry.site, "sap").version == version and not opened
    registry.write("sap/2.csv", [field_row("b")])
    first.write_text(first.read_text().replace("a,OD", "c,OD"))
    os.utime(first, (1, 1))  # the same size and time, and other content
    registry.path("sap/0.dcm").unlink()
    assert raw(registry.site, "sap").rows == 4 and sorted(opened) == ["sap/1.csv", "sap/2.csv"]


def test_a_longer_manifest_decodes_only_the_new_photograph(registry, opened):
    for count in (2, 3):
        picture(count).save(registry.path(f"photos/{count}.png"))
        opened.clear()
        registry.write(
            "photos",
            [{"patient_id": "a", "eye": "OD", "date": "2020-06-15", "file": f"{n}.png"} for n in range(2, count + 1)],
        )
        raw(registry.site, "photos")
    assert opened == ["3.png"]


def test_a_withdrawn_patient_leaves_every_table_and_cache_and_can_return(edge):
    build(edge)
    before, key = published(edge, "field_pairs"), key_of(edge)
    gone = ["004100009", "004100041"]
    profile = next(pair for pair in before if pair["patient_key"] == key(gone[0]))["rnfl_um"]
    (edge / "private/withdrawn.csv").write_text("patient_id\n4100009\n004100041\n")  # one has lost its zeros
    build(edge)
    marks = [text.encode() for name in gone for text in (name, key(name))] + [np.float32(profile).tobytes()]
    for path in edge.rglob("*"):
        if path.is_file() and "exports" not in path.parts and path.name != "withdrawn.csv":
            assert not any(mark in everything_in(path) for mark in marks), path
    assert len(list((edge / "private/cache/views").glob("*.npy"))) == 23
    assert published(edge, "field_pairs") == [pair for pair in before if pair["patient_key"] != key(gone[0])]
    assert [
        (r["study"], r["change"], r["reason"], r["pairs"], r["patients"]) for r in published(edge, "cohort_changes")
    ] == [("field", "left", "withdrawn", 2, 1), ("photo", "left", "withdrawn", 1, 1)]
    steps = {
        (r["study"], r["feed"]): r["records_in"] - r["records_out"]
        for r in published(edge, "attrition")
        if r["reason"] == "withdrawn"
    }
    assert (steps["field", "rnfl"], steps["photo", "photos"]) == (2, 1)
    (edge / "private/withdrawn.csv").unlink()
    build(edge, accept_shrink=True)
    assert comparable(published(edge, "field_pairs")) == comparable(before)


def test_a_shrunken_feed_stops_the_run_until_accepted(registry):
    ids = [f"p{n}" for n in range(10)]
    registry.paired(ids)
    build(registry.site)
    registry.write("rnfl", [scan_row(name) for name in ids[:8]])
    registry.write("diagnoses", [{"patient_id": "p0", "code": "H46.9"}])
    for _ in range(2):
        with pytest.raises(ArcuateError, match="--accept-shrink"):
            build(registry.site)
    assert len(published(registry.site, "field_pairs")) == 10
    build(registry.site, accept_shrink=True)
    assert {row["reason"]: row["pairs"] for row in published(registry.site, "cohort_changes")} == {
        "removed from the exports, or changed": 2,
        "other_disease": 1,
    }
    build(registry.site)
    assert len(list((registry.site / "reports/history").iterdir())) == 2


def test_old_exports_and_sudden_growth_give_warnings(registry):
    registry.paired(["a"])
    build(registry.site)
    os.utime(registry.write("sap", [field_row(name) for name in "abc"]), (1, 1))
    assert [check.name for check in raw(registry.site, "sap").checks if not check.passed] == ["steady_count", "fresh"]


def test_a_lost_or_wrong_key_and_a_newer_warehouse_are_refused(registry):
    registry.paired(["a"])
    build(registry.site)
    key = registry.site / "private/pseudonym.key"
    key.unlink()
    with pytest.raises(ArcuateError, match=r"pseudonym\.key is missing"):
        build(registry.site)
    assert not key.exists()
    key.write_text("0" * 64)
    with pytest.raises(ArcuateError, match="not the key"):
        build(registry.site)
    (registry.site / "warehouse/format.json").write_text(json.dumps({"format": WAREHOUSE_FORMAT + 1}))
    with pytest.raises(ArcuateError, match="Upgrade Arcuate"):
        Site.open(registry.site)
