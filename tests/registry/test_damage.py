"""A damaged model or ledger is never used. What can be made again is, and the rest is named with its cure."""

import json
import shutil

import pytest
import safetensors.numpy

from arcuate import ArcuateError, Predictor
from arcuate.assets.core.site import Site
from arcuate.assets.registry import ledger
from arcuate.assets.registry.versions import METADATA, WEIGHTS
from arcuate.assets.studies.field.study import FIELD
from arcuate.pipelines import model_commands
from arcuate.pipelines.runner import run_job
from tests.registry.support import LINEAR, champion, held, ids_in
from tests.support import build, cli, configure, key_of, published, scan_row, small_site, sql, write_csv


@pytest.fixture(scope="module")
def linear_once(tmp_path_factory):
    site = small_site(tmp_path_factory.mktemp("linear"), 100, 0, field=LINEAR)
    build(site, "field")
    return site


@pytest.fixture
def site(linear_once, tmp_path):
    return shutil.copytree(linear_once, tmp_path / "site", symlinks=True)


@pytest.fixture
def scan(tmp_path):
    return write_csv(tmp_path / "scan.csv", [scan_row()])


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def replace_weights(path):
    """With others that load as well as the true ones."""
    safetensors.numpy.save_file({name: values * 2 for name, values in safetensors.numpy.load_file(path).items()}, path)


def edit_metadata(path):
    path.write_text(json.dumps(json.loads(path.read_text()) | {"validation_mae": 0.1}))


def edit_ledger(path):
    path.write_text(json.dumps(json.loads(path.read_text()) | {"line": []}))


@pytest.mark.parametrize(
    ("name", "damage"), [(WEIGHTS, replace_weights), (WEIGHTS, cut), (METADATA, edit_metadata), (METADATA, cut)]
)
def test_a_damaged_model_is_named_and_a_run_trains_it_again(site, scan, name, damage):
    version, (before,) = champion(site), Predictor(site).predict([scan])
    damage(version.folder / name)
    with pytest.raises(ArcuateError, match=f"{version.id} has a missing or damaged {name}. Restore .* `arcuate run"):
        Predictor(site).predict([scan])
    assert run_job(Site.open(site), "field")
    assert champion(site).id == version.id and Predictor(site).predict([scan]) == [before]


def test_the_commands_name_damaged_weights(site, scan):
    version = champion(site)
    replace_weights(version.folder / WEIGHTS)
    assert f"{version.id} has a missing or damaged {WEIGHTS}. Restore" in cli("predict", site, scan, ok=False)
    assert f"{version.id} is damaged. A run trains" in cli("models", site)


def test_a_damaged_champion_that_cannot_be_trained_again_stops_the_run_until_another_is_named(site):
    first = champion(site)
    replace_weights(first.folder / WEIGHTS)
    configure(site, field=f"{LINEAR}seed = 5")
    with pytest.raises(ArcuateError, match=f"{first.id} is missing or damaged.*--promote VERSION"):
        build(site, "field")
    with pytest.raises(ArcuateError, match="damaged"):
        model_commands.manage(Site.open(site), promote=first.id, rollback=None)
    (second,) = held(site).keys() - {first.id}
    model_commands.manage(Site.open(site), promote=second, rollback=None)
    build(site, "field")
    assert sql(site, "SELECT DISTINCT model_version FROM field_metrics") == [(second,)]


@pytest.mark.parametrize("damage", [cut, edit_ledger])
def test_a_damaged_ledger_is_named_with_a_cure_that_works_and_holds_up_no_withdrawal(site, scan, damage):
    version, gone, path = champion(site), ids_in(site, "test")[0], ledger.file_of(Site.open(site), FIELD)
    message = "field/champions.json is damaged. Restore it .* delete it .* --promote VERSION"
    damage(path)
    with pytest.raises(ArcuateError, match=message):
        Predictor(site).predict([scan])
    assert not run_job(Site.open(site), "field")

    assert (key_of(site)(gone),) in sql(site, "SELECT patient_key FROM splits")
    write_csv(site / "private/withdrawn.csv", [{"patient_id": gone}])
    with pytest.raises(ArcuateError, match=message):
        build(site, "field")
    assert (key_of(site)(gone),) not in sql(site, "SELECT patient_key FROM splits")
    assert published(site, "field_metrics") and published(site, "promotions")[-1]["challenger"] == version.id

    path.unlink()
    model_commands.manage(Site.open(site), promote=version.id, rollback=None)
    assert Predictor(site).predict([scan])[0].model_version == version.id
    build(site, "field")
