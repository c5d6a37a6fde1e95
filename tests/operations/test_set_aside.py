"""Files that the user sets aside in a list."""

import pandas as pd
import pytest

from arcuate.assets.core.errors import ArcuateError
from tests.support import build, cli, lost_to, picture, published


def test_any_feeds_file_can_be_set_aside_and_is_counted_until_it_is_taken_off_the_list(registry):
    registry.paired(["a", "b"])
    registry.path("diagnoses/broken.csv").write_text("x,y\n" + "1,2\n" * 4)
    for name in ("one", "two"):
        picture(name).save(registry.path(f"photos/{name}.png"))
    registry.path("photos/stray.dcm").write_bytes(b"not DICOM")
    registry.write(
        "photos",
        [{"patient_id": "a", "eye": "OD", "date": "2020-01-01", "file": f"{name}.png"} for name in ("one", "two")],
    )
    names = ["diagnoses\\broken.csv", "photos/two.png", str(registry.path("photos/stray.dcm")), "sap/typo.csv"]
    registry.private("set_aside", [{"file": name, "reason": "damaged"} for name in names])
    build(registry.site)
    counts = {
        row["feed"]: row["in_files_set_aside"] for row in published(registry.site, "feeds") if row["in_files_set_aside"]
    }
    assert counts == {"diagnoses": 4, "photos": 2} and len(published(registry.site, "field_pairs")) == 2
    assert lost_to(registry.site, "photo", "photos") == {"file_set_aside": 2, "unpaired": 1}
    for study in ("field", "photo", "change"):
        assert lost_to(registry.site, study, "diagnoses") == {"file_set_aside": 4}
    assert not lost_to(registry.site, "field", "patients")
    assert "sap/typo.csv, which is not among the exports" in cli("check", registry.site)
    (registry.site / "private/set_aside.csv").unlink()
    with pytest.raises(ArcuateError, match="diagnoses"):
        build(registry.site)


@pytest.mark.parametrize(("records", "shown"), [(3, False), (40, True)])
def test_the_report_counts_the_ehrs_records_that_are_set_aside_unless_they_are_few(registry, records, shown):
    registry.paired([f"p{number}" for number in range(30)])
    registry.path("patients/broken.csv").write_text("x,y\n" + "1,2\n" * records)
    registry.private("set_aside", [{"file": "patients/broken.csv", "reason": "damaged"}])
    build(registry.site)
    steps = pd.read_csv(registry.site / "reports/tables/attrition.csv").query("feed == 'patients'")
    assert len(steps) == 3
    assert set(steps.records_in - steps.records_out) == {records} if shown else steps.records_out.isna().all()
    assert (f"In a file that was set aside: {records}<" in (registry.site / "reports/index.html").read_text()) == shown


def test_a_query_cannot_be_set_aside(registry):
    registry.paired(["a"])
    registry.private("set_aside", [{"file": "diagnoses/(query).parquet", "reason": "slow"}])
    with pytest.raises(ArcuateError, match="only files can be set aside"):
        build(registry.site)


def test_an_entry_needs_a_reason(registry):
    registry.paired(["a"])
    registry.private("set_aside", [{"file": "sap/sap.csv", "reason": ""}])
    with pytest.raises(ArcuateError, match=r"set_aside\.csv, row 2: reason is empty"):
        build(registry.site)
