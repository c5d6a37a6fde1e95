import json
import re
import time
from pathlib import Path

import dagster as dg
import pytest
from dagster._core.definitions.data_version import CachingStaleStatusResolver, StaleStatus
from dagster._core.loader import LoadingContextForTest

from arcuate import definitions
from arcuate.assets.core.site import Site
from arcuate.pipelines import jobs
from arcuate.pipelines.runner import run_job
from tests import lineage
from tests.support import (
    build,
    cli,
    configure,
    key_of,
    published,
    read_csv,
    run_graph,
    scan_row,
    small_site,
    sql,
    write_csv,
)

TABLES = list(lineage.SPECS)
LINEAR = 'models = ["linear"]\n'


def instance_of(site):
    return dg.DagsterInstance.from_config(str(site / "warehouse/dagster"))


def latest(instance, key):
    return instance.get_latest_materialization_event(dg.AssetKey.from_user_string(key)).asset_materialization.metadata


def unsynced(site, instance):
    graph = definitions.for_site(site).resolve_asset_graph()
    resolver = CachingStaleStatusResolver(instance, graph, LoadingContextForTest(instance))
    return {name for name in TABLES if resolver.get_status(dg.AssetKey(name)) != StaleStatus.FRESH}


def test_every_asset_shows_its_description_columns_rows_and_code(trained):
    defs = definitions.for_site(None)
    specs = {spec.key.to_user_string(): spec for spec in defs.resolve_all_asset_specs()}
    with instance_of(trained) as instance:
        for name in TABLES:
            spec, metadata = specs[name], latest(instance, name)
            assert spec.description and not re.search(r"\d+ (calendar )?(days|months)", spec.description)
            assert all(column.description for column in spec.metadata["dagster/column_schema"].columns)
            links = [Path(link.file_path) for link in spec.metadata["dagster/code_references"].code_references]
            assert links[0].name == "assets.py" and all(link.exists() for link in links)
            assert "dagster/row_count" in metadata and ("table" in metadata or "_table_" not in name)
            assert ("dagster/column_lineage" in metadata) == bool(lineage.SPECS[name].queries)
        assert "data:image/png" in latest(instance, "metrics_history")["plot"].value
        ((mae,),) = sql(trained, "SELECT value FROM metrics_history WHERE study = 'field' AND is_champion")
        assert latest(instance, "field_metrics")["champion_mae"] == dg.MetadataValue.float(mae)
        assert latest(instance, "settings/field_pairing")["window_days"] == dg.MetadataValue.int(180)
        (run,) = instance.get_runs()
        assert (run.job_name, run.tags_for_storage()[".dagster/repository"]) == ("main", "__repository__@arcuate")
    checks = [check for asset in jobs.table_assets() for check in asset.check_specs]
    assert len(checks) > 50 and all(check.description for check in checks)


def test_the_column_lineage_is_what_the_sql_says(tmp_path):
    found = lineage.derive(tmp_path)
    assert found == json.loads(lineage.FILE.read_text()), "run: python -m tests.lineage"
    assert found["field_pairs"]["gap_days"] == ["field_rnfl.date", "field_sap.date"]
    assert "raw_sap.false_positives_percent" in found["field_sap"]["exclusion"]
    for asset, columns in found.items():
        assert columns, asset
        for parent, _, column in (name.partition(".") for names in columns.values() for name in names):
            assert column in [own.name for own in lineage.SPECS[parent].schema]


def test_the_main_job_on_an_empty_site_says_what_is_missing(tmp_path):
    cli("init", tmp_path)
    with dg.DagsterInstance.ephemeral() as instance:
        job = definitions.for_site(tmp_path).resolve_job_def("main")
        inherited = {"arcuate/failure": "The reason of a run that this one re-executes."}
        assert not job.execute_in_process(instance=instance, raise_on_error=False, tags=inherited).success
        assert instance.get_runs()[0].tags["arcuate/failure"].startswith("There are no exports")
    assert not (tmp_path / "registry.duckdb").exists()


def test_a_withdrawal_is_published_though_training_fails_however_the_run_began(trained):
    key, paired = (
        key_of(trained),
        {row["patient_key"] for row in published(trained, "field_pairs") if row["split"] == "test"},
    )
    ids = (row["patient_id"] for path in trained.glob("exports/patients/*.csv") for row in read_csv(path))
    leaving = next(name for name in ids if key(name) in paired)
    write_csv(trained / "private/withdrawn.csv", [{"patient_id": leaving}])
    configure(trained, field='models = ["no_such.module:Model"]')
    with dg.DagsterInstance.ephemeral() as instance:  # as the schedule and the UI run it
        job = definitions.for_site(trained).resolve_job_def("field")
        assert not job.execute_in_process(instance=instance, raise_on_error=False).success
        assert "cannot be imported" in instance.get_runs()[0].tags["arcuate/failure"]
    assert sql(trained, f"SELECT count(*) FROM field_pairs WHERE patient_key = '{key(leaving)}'") == [(0,)]
    assert sql(trained, "SELECT count(*) FROM field_predictions ANTI JOIN field_pairs USING (pair_id)") == [(0,)]
    assert published(trained, "field_predictions") and published(trained, "field_metrics")


def test_nothing_is_unsynced_after_a_good_run_with_one_record_excluded(tmp_path):
    site = small_site(tmp_path / "site", 60, 0, field=LINEAR)
    assert run_job(Site.open(site))
    pairs, key = published(site, "field_pairs"), key_of(site)
    ids = (row["patient_id"] for path in site.glob("exports/patients/*.csv") for row in read_csv(path))
    pair = next(pair for pair in pairs if pair["split"] == "test")
    entry = {"patient_id": next(name for name in ids if key(name) == pair["patient_key"]), "feed": "rnfl"}
    write_csv(site / "private/excluded.csv", [entry | {"eye": pair["eye"], "date": pair["oct_date"], "reason": "blur"}])
    assert run_job(Site.open(site), profile="quick") and len(published(site, "field_pairs")) < len(pairs)
    with instance_of(site) as instance:
        assert unsynced(site, instance) == set()
    assert len(list((site / "reports/history").iterdir())) == 2  # one for each run


def test_a_cohort_run_that_only_excludes_new_records_leaves_the_models_and_results_synced(trained):
    for feed in ("sap", "rnfl", "photos"):
        path = next(trained.glob(f"exports/{feed}/*.csv"))
        first = read_csv(path)[0]
        write_csv(
            path.with_name("more.csv"), [first, first | {"patient_id": "a stranger"}][: 1 if feed != "sap" else 2]
        )
    write_csv(trained / "private/withdrawn.csv", [{"patient_id": "nobody"}])
    assert run_job(Site.open(trained), "cohort") and not published(trained, "cohort_changes")
    with instance_of(trained) as instance:
        assert unsynced(trained, instance) == set()


@pytest.mark.parametrize("table", ["field_models", "field_promotions"])
def test_no_model_is_trained_or_promoted_alone_while_a_withdrawal_waits(trained, table):
    patient_id = read_csv(next(trained.glob("exports/patients/*.csv")))[0]["patient_id"]
    write_csv(trained / "private/withdrawn.csv", [{"patient_id": patient_id}])
    configure(trained, field=f"{LINEAR}seed = 1")
    before = sorted(trained.glob("warehouse/models/field/*"))
    assert "The cohort is out of date" in str(run_graph(trained, "field", [table]))
    assert sorted(trained.glob("warehouse/models/field/*")) == before


def test_a_failed_check_stops_training_in_its_own_run_and_in_later_ones(trained):
    def state():
        return [(trained / name).read_bytes() for name in ("registry.duckdb", "reports/index.html")], sorted(
            trained.glob("warehouse/models/*/*")
        )

    before = state()
    (path,) = trained.glob("exports/rnfl/*.csv")
    write_csv(
        path,
        [
            row | {name: float(v) / 1000 for name, v in row.items() if v and name.startswith("rnfl_")}
            for row in read_csv(path)
        ],
    )
    assert not run_job(Site.open(trained))
    with instance_of(trained) as instance:
        started = {
            event.step_key for event in instance.all_logs(instance.get_runs()[0].run_id, dg.DagsterEventType.STEP_START)
        }
        assert "raw_rnfl" in started and not started & {"field_models", "photo_models", "publication"}
        configure(trained, field="seed = 1")
        job = definitions.for_site(str(trained)).resolve_job_def("main")
        for name in ("field_rnfl", "field_models", "publication"):
            assert not job.execute_in_process(
                instance=instance, asset_selection=[dg.AssetKey(name)], raise_on_error=False
            ).success
    assert state() == before


def test_the_sensor_waits_for_quiet_and_the_ui_shows_what_is_stale(trained):
    configure(trained, more="[automation]\nsettle_seconds = 2")
    defs = definitions.for_site(str(trained))
    with instance_of(trained) as instance:

        def stale():
            return unsynced(trained, instance)

        assert stale() == set()
        assert run_job(Site.open(trained), "cohort")  # the copy's files have new times, and the same content
        context = dg.build_sensor_context(instance=instance)
        tick = defs.resolve_sensor_def("new_exports")
        assert "Nothing is new" in tick(context).skip_message
        write_csv(trained / "exports/rnfl/new.csv", [scan_row("new")])
        assert ["Waiting" in tick(context).skip_message for _ in range(2)] == [True, True]
        assert "raw_rnfl" in stale() and "raw_sap" not in stale()
        time.sleep(2)
        assert isinstance(tick(context), dg.RunRequest) and isinstance(tick(context), dg.SkipReason)


def test_the_sensor_sees_a_return_to_an_earlier_set_of_files(registry):
    registry.paired(["a", "b"])
    registry.settings("[automation]\nsettle_seconds = 0\n[exports]\nmax_shrink_fraction = 1")
    tick = definitions.for_site(registry.site).resolve_sensor_def("new_exports")
    with dg.DagsterInstance.ephemeral() as instance:
        context = dg.build_sensor_context(instance=instance)

        def requests_a_run():
            return any(isinstance(tick(context), dg.RunRequest) for _ in range(2))

        request = [tick(context) for _ in range(2)][-1]
        job = definitions.for_site(registry.site).resolve_job_def(request.job_name)
        assert job.execute_in_process(request.run_config).success  # with no ARCUATE_SITE
        extra = registry.write("rnfl/more.csv", [scan_row("a", "OS")])
        build(registry.site, "refresh")  # by hand, between two ticks
        extra.unlink()
        assert requests_a_run()
        build(registry.site)
        assert requests_a_run()  # the cohort alone leaves the trends behind
        build(registry.site, "refresh")
        assert not requests_a_run()


def test_a_bad_schedule_is_named(tmp_path):
    (tmp_path / "arcuate.toml").write_text('[automation]\ncron = "weekly"')
    with pytest.raises(Exception, match="cron or timezone"):
        definitions.for_site(str(tmp_path))
