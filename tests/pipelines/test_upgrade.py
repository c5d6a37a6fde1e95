"""A site made by the released commit's own code, opened by this one."""

import io
import os
import shutil
import subprocess
import sys
import tarfile

import pytest

from tests import formats
from tests.ingest.test_formats import full_field
from tests.support import ROOT, cli, picture, published, scan_row, write_csv

pytestmark = pytest.mark.slow
RELEASE = "eb64904"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The released `arcuate` command."""
    folder = tmp_path_factory.mktemp("released")
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("the released commit is not in this checkout")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    (folder / "sql").rename(folder / "assets/sql")

    def run(*arguments):
        command = [sys.executable, "-c", "from pipelines.cli import main; main()", *map(str, arguments)]
        subprocess.run(
            command, cwd=folder, env=os.environ | {"PYTHONPATH": str(folder)}, check=True, capture_output=True
        )

    return run


def ids(site, study):
    return [
        {name: row[name] for name in row if name.endswith(("_id", "_key", "split"))}
        for row in published(site, f"{study}_pairs")
    ]


def test_ids_stay_as_released(released, edge):
    patient = "004100005"
    field = full_field(patient, "OD") | {"date": "2021-06-15"}
    formats.save_dicom(formats.opv(field), edge / "exports/sap/a.dcm")
    (edge / "exports/sap/b.xml").write_text(formats.hfa_xml([field | {"eye": "OS"}]))
    write_csv(edge / "exports/rnfl/more.csv", [scan_row(patient, eye, "2021-06-15") for eye in ("OD", "OS")])
    photograph = formats.photograph(picture(0), "004100041", "R", "20200615", ContentTime="101500")
    formats.save_dicom(photograph, edge / "exports/photos/a.dcm")
    released("run", edge, "--only", "cohort")
    before = ids(edge, "field"), ids(edge, "photo")
    assert list(map(len, before)) == [24, 22]
    cli("run", edge, "--only", "cohort")
    assert (ids(edge, "field"), ids(edge, "photo")) == before and not published(edge, "cohort_changes")


@pytest.mark.parametrize(
    ("name", "study", "pairs"), [("xlsx-percent", "field", (6, 4)), ("content-date", "photo", (0, 6))]
)
def test_a_cached_misreading_is_read_again(released, tmp_path, name, study, pairs):
    site = shutil.copytree(ROOT / "tests/cohort/reported-sites" / name, tmp_path / name)
    released("run", site, "--only", "cohort")
    misread = len(published(site, f"{study}_pairs"))
    cli("run", site, "--only", "cohort")
    assert (misread, len(published(site, f"{study}_pairs"))) == pairs


@pytest.mark.parametrize("name", ["withdrawn", "excluded"])
def test_a_list_cut_at_the_upgrade_is_noticed(released, edge, name):
    entries = [{"patient_id": patient, "reason": "asked"} for patient in ("004100001", "004100002")]
    write_csv(edge / f"private/{name}.csv", entries)
    released("run", edge, "--only", "cohort")
    write_csv(edge / f"private/{name}.csv", entries[:1])
    assert "--accept-shrink" in cli("run", edge, "--only", "cohort", ok=False)
