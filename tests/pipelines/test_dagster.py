import time

import dagster as dg
import pytest
from arcuate.assets.publish.defs import STEPS
from dagster._core.definitions.data_version import CachingStaleStatusResolver, StaleStatus
from dagster._core.loader import LoadingContextForTest

from arcuate import definitions
from arcuate.assets.core.site import Site
from arcuate.pipelines.runner import run_job
from tests.support import configure, read_csv, scan_row, write_csv


def instance_of(site):
    return dg.DagsterInstance.from_config(str(site / "warehouse/dagster"))


def test_every_asset_shows_its_description_columns_and_rows(trained):
    specs = {spec.key: spec for spec in definitions.build(None).resolve_all_asset_specs()}
    with instance_of(trained) as instance:
        for key in (dg.AssetKey(name) for step in STEPS for name in step.outputs):
            assert specs[key].description and all(
                column.description for column in specs[key].metadata["dagster/column_schema"].columns
            )
            metadata = instance.get_latest_materialization_event(key).asset_materialization.metadata
            assert "dagster/row_count" in metadata
            assert "table" in metadata or "_table_" not in key.path[0]
        assert (
            "data:image/png"
            in instance.get_latest_materialization_event(dg.AssetKey("metrics_history"))
            .asset_materialization.metadata["plot"]
            .value
        )
        (run,) = instance.get_runs()
        assert (run.job_name, run.tags_for_storage()[".dagster/repository"]) == ("main", "__repository__@arcuate")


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
        job = definitions.build(str(trained)).resolve_job_def("main")
        for name in ("field_rnfl", "field_models", "publication"):
            assert not job.execute_in_process(
                instance=instance, asset_selection=[dg.AssetKey(name)], raise_on_error=False
            ).success
    assert state() == before


def test_the_sensor_waits_for_quiet_and_the_ui_shows_what_is_stale(trained):
    configure(trained, more="[automation]\nsettle_seconds = 2")
    defs = definitions.build(str(trained))
    with instance_of(trained) as instance:

        def stale():
            resolver = CachingStaleStatusResolver(instance, defs.resolve_asset_graph(), LoadingContextForTest(instance))
            return {
                name
                for step in STEPS
                for name in step.outputs
                if resolver.get_status(dg.AssetKey(name)) != StaleStatus.FRESH
            }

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


def test_a_bad_schedule_is_named(tmp_path):
    (tmp_path / "arcuate.toml").write_text('[automation]\ncron = "weekly"')
    with pytest.raises(Exception, match="cron or timezone"):
        definitions.build(str(tmp_path))
