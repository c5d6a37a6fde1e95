"""What the registry's tests share."""

from arcuate.assets.core.site import Site
from arcuate.assets.registry import ledger, versions
from arcuate.assets.studies.field.study import FIELD
from tests.support import key_of, published, read_csv, write_csv

LINEAR = 'models = ["linear"]\n'


def held(site, study=FIELD):
    return {version.id: version for version in versions.stored(Site.open(site), study)}


def champion(site, study=FIELD):
    return ledger.champion(Site.open(site), study)


def rewrite(site, feed, change):
    (path,) = (site / "exports" / feed).glob("*.csv")
    write_csv(path, [change(row) for row in read_csv(path)])


def ids_in(site, split):
    key, splits = key_of(site), {row["patient_key"]: row["split"] for row in published(site, "field_pairs")}
    return [
        row["patient_id"]
        for row in read_csv(next(site.glob("exports/patients/*.csv")))
        if splits.get(key(row["patient_id"])) == split
    ]
