"""Snapshots: what they hold, that it stays, and that a withdrawal reaches it."""

import json
import shutil

import pytest

from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.publish import snapshots
from arcuate.assets.registry import ledger, standing
from arcuate.assets.studies import BY_NAME
from tests.support import begin, build, cli, configure, everything_in, key_of, read_csv, sql, write_csv


def rows_by_table(site):
    return {name: sql(site, f"FROM {name}") for (name,) in sql(site, "SHOW TABLES")}


def holding(folder, text):
    return [path.name for path in folder.rglob("*") if path.is_file() and text.encode() in everything_in(path)]


def ids_by_split(site):
    key, splits = key_of(site), dict(sql(site, "SELECT patient_key, split FROM field_pairs"))
    ids = (row["patient_id"] for path in site.glob("exports/patients/*.csv") for row in read_csv(path))
    return {splits.get(key(name)): name for name in ids}


def test_it_keeps_the_tables_settings_models_and_report_whatever_the_site_does_next(trained, tmp_path):
    then, report = rows_by_table(trained), (trained / "reports/index.html").read_bytes()
    champion = ledger.champion(begin(trained).site, BY_NAME["field"])
    configure(trained, field="window_days = 30")
    assert "A run would bring up to date" in cli("snapshot", trained, "paper-1.0")
    build(trained)
    shutil.rmtree(trained / "warehouse/models")
    site = trained.rename(tmp_path / "moved again")

    frozen = site / "warehouse/snapshots/paper-1.0"
    assert len(sql(site, "FROM field_pairs")) < len(then["field_pairs"])
    assert repr(rows_by_table(frozen)) == repr(dict(sorted((then | {"snapshot_withdrawals": []}).items())))
    assert (frozen / "reports/index.html").read_bytes() == report
    assert json.loads((frozen / "settings.json").read_text())["field"]["window_days"] == 180
    scans = next(site.glob("exports/rnfl/*"))
    cli("predict", frozen, scans, "--out", tmp_path / "scored.csv")
    assert {row["model_version"] for row in read_csv(tmp_path / "scored.csv")} >= {champion.id}

    assert f"{len(then['field_pairs'])} field" in cli("snapshot", site)
    assert "There is a snapshot called" in cli("snapshot", site, "paper-1.0", ok=False)
    cli("snapshot", site, "paper-1.0", "--remove")
    assert not frozen.exists() and "no snapshots" in cli("snapshot", site)


def test_a_withdrawal_takes_their_rows_and_no_others_and_is_recorded(trained):
    frozen = snapshots.take(begin(trained), "paper")
    ids, before = ids_by_split(trained), rows_by_table(frozen)
    keys = [key_of(trained)(ids[split]) for split in ("train", "test")]
    pair_ids = [
        pair_id
        for table in ("field_pairs", "photo_pairs", "change_follow_ups")
        for pair_id, key in sql(frozen, f"SELECT pair_id, patient_key FROM {table}")
        if key in keys
    ]
    assert "patients.parquet" in holding(frozen, keys[0])
    write_csv(trained / "private/withdrawn.csv", [{"patient_id": ids["train"]}, {"patient_id": ids["test"]}])
    with pytest.raises(ArcuateError, match="A withdrawal waits"):
        snapshots.take(begin(trained), "later")
    build(trained)

    after, theirs = rows_by_table(frozen), {*keys, *pair_ids}
    ((_, patients, rows),) = after.pop("snapshot_withdrawals")
    others = {name: [row for row in before[name] if not theirs & set(map(str, row))] for name in after}
    assert repr(after) == repr(others) and len(after["field_predictions"]) < len(before["field_predictions"])
    assert (patients, rows) == (2, sum(len(before[name]) - len(after[name]) for name in after))
    assert not holding(frozen, keys[0]) and not holding(frozen, keys[1])
    champion = ledger.champion(begin(frozen).site, BY_NAME["field"])
    assert champion.is_whole() and standing.bars(begin(frozen), champion) == [standing.WITHDRAWN]


def test_it_reaches_a_patient_who_has_left_the_exports_under_an_id_in_other_capitals(registry):
    registry.paired(["McD-12", "b"])
    frozen = snapshots.take(build(registry.site), "paper")
    key = key_of(registry.site)("McD-12")
    registry.paired(["b", "c"])
    build(registry.site)
    assert holding(frozen, key)
    registry.private("withdrawn", [{"patient_id": "MCD-12"}])
    build(registry.site)
    assert not holding(frozen, key) and len(sql(frozen, "FROM field_pairs")) == 1


def test_a_purge_that_is_cut_short_is_finished_and_counted_once(registry, monkeypatch):
    registry.paired(["a", "b"])
    frozen = snapshots.take(build(registry.site), "paper")
    registry.private("withdrawn", [{"patient_id": "a"}])
    with monkeypatch.context() as broken, pytest.raises(ArcuateError):
        broken.setattr(snapshots, "build_registry", lambda *_: 1 / 0)
        build(registry.site)
    build(registry.site)
    assert not holding(frozen, key_of(registry.site)("a"))
    assert sql(frozen, "SELECT patients FROM snapshot_withdrawals") == [(1,)]


def test_a_damaged_one_is_named_and_holds_up_no_other_withdrawal(registry):
    registry.paired(["a", "b"])
    now = build(registry.site)
    damaged, sound = snapshots.take(now, "1"), snapshots.take(now, "2")
    (damaged / "warehouse/tables/fields.parquet").write_bytes(b"cut")
    registry.private("withdrawn", [{"patient_id": "a"}])
    with pytest.raises(ArcuateError, match="The snapshot 1 is damaged"):
        build(registry.site)
    assert len(sql(sound, "FROM field_pairs")) == len(sql(registry.site, "FROM field_pairs")) == 1
    snapshots.delete(now.site, "1")
    build(registry.site)


def test_one_from_a_later_arcuate_is_not_called_damaged(registry):
    registry.paired(["a"])
    folder = snapshots.take(build(registry.site), "later")
    (folder / snapshots.RECORD).write_text('{"format": 2}')
    with pytest.raises(ArcuateError, match=r"The snapshot later has format 2.*Upgrade Arcuate"):
        snapshots.read(folder)


@pytest.mark.parametrize("name", ["..", "../models", "", ".hidden", "a b", "x" * 65])
def test_a_name_is_no_path(registry, name):
    now = begin(registry.site)
    for act in (lambda: snapshots.take(now, name), lambda: snapshots.delete(now.site, name)):
        with pytest.raises(ArcuateError, match="cannot be a name"):
            act()
