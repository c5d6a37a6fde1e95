import shutil

from arcuate.assets.core.site import Site
from arcuate.assets.registry import ledger
from arcuate.assets.studies.field.study import FIELD
from tests.support import cli, published, read_csv, small_site


def test_another_sites_champion_is_validated_on_patients_that_it_has_not_seen(trained_once, tmp_path):
    site = small_site(tmp_path / "other", 60, 30, seed=9)
    for path in trained_once.glob("exports/*/*.csv"):
        if path.parent.name not in ("photos", "mrw"):
            shutil.copy(path, site / "exports" / path.parent.name / "shared.csv")
    output = cli("evaluate", site, "--models", trained_once)
    metadata = ledger.champion(Site.open(trained_once), FIELD).metadata
    patients, pairs = (counts.train + counts.validation for counts in (metadata.patients, metadata.pairs))
    assert f"{patients} field patients are left out" in output and "Photo study" in output
    rows = read_csv(next((site / "reports/external").glob("field-*.csv")))
    assert int(rows[0]["n_pairs"]) == len(published(site, "field_pairs")) - pairs
