"""Nothing that is not Arcuate's is destroyed, and a full disk, an odd path or Windows gets a plain message."""

import errno
import json
import os
import resource
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import dagster as dg
import duckdb
import pytest

import arcuate
from arcuate import definitions
from arcuate.assets.core.errors import KEPT_LOGS, ArcuateError, make_safe, terminal
from arcuate.assets.core.files import replacing
from arcuate.assets.core.site import Site
from arcuate.assets.core.tidying import remove_private_figures
from arcuate.assets.core.wiring import history
from arcuate.assets.core.wiring.resource import SiteResource
from arcuate.assets.registry import ledger, versions
from arcuate.assets.studies.field.study import FIELD
from arcuate.assets.studies.photo.study import PHOTO
from arcuate.pipelines import cli as command_line
from arcuate.pipelines import model_commands, outputs, predict_command, scaffold
from arcuate.pipelines.runner import run_job
from arcuate.pipelines.simulator.exports import simulate
from tests.support import build, cli, picture, read_csv, scan_row, write_csv


def write(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def set_aside(site):
    return sorted(path.name for path in (site / "private/set-aside").rglob("*") if path.is_file())


def require_safe(site, out, inputs=()):
    outputs.require_safe_file(site, out, list(inputs), lambda path: False)


@pytest.fixture
def site(tmp_path):
    return scaffold.init(tmp_path / "site")


@pytest.mark.parametrize("owner", ["site", "another site"])
@pytest.mark.parametrize(
    "name",
    [
        "arcuate.toml",
        "excluded_codes.csv",
        "registry.duckdb",
        "exports/sap/new.csv",
        "EXPORTS/sap/new.csv",
        "warehouse/format.json",
        "reports/index.html",
        "private/pseudonym.key",
        "private/withdrawn.csv",
        "private/cache/new.csv",
        "private/../private/labels.csv",
    ],
)
def test_no_output_takes_a_name_that_runs_use(site, tmp_path, owner, name):
    with pytest.raises(ArcuateError, match="read or replace"):
        require_safe(site, scaffold.init(tmp_path / owner).root / name)


def test_all_that_a_run_writes_is_reserved(trained_once):
    written = {str(path.relative_to(trained_once)) for name in ("*", "private/*") for path in trained_once.glob(name)}
    assert written - {"private"} <= set(outputs.RESERVED)
    assert {path.name for path in trained_once.glob("warehouse/models/*/*/*")} <= set(versions.FILES)
    assert {path.name for path in trained_once.glob("private/figures/*")} <= set(PHOTO.private_figures)


@pytest.mark.parametrize("link", ["exports", "exports/sap", "exports/sap/2020", "private/logs", "warehouse"])
def test_no_output_lands_where_a_linked_folder_leads(site, tmp_path, link):
    shutil.rmtree(site.root / link, ignore_errors=True)
    old = write(tmp_path / "share/old.csv")
    (site.root / link).symlink_to(old.parent)
    for out in (old, old.with_name("new.csv"), site.root / link / "old.csv"):
        with pytest.raises(ArcuateError, match="read or replace"):
            require_safe(site, out)


@pytest.mark.parametrize("make_link", [Path.symlink_to, Path.hardlink_to])
@pytest.mark.parametrize("link", ["site/exports/sap/a.csv", "site/private/withdrawn.csv", "inbox/deep/a.csv"])
def test_no_output_replaces_a_linked_file(site, tmp_path, make_link, link):
    (tmp_path / link).parent.mkdir(parents=True, exist_ok=True)
    make_link(tmp_path / link, write(tmp_path / "share/a.csv"))
    with pytest.raises(ArcuateError):
        require_safe(site, tmp_path / "share/a.csv", [tmp_path / "inbox"])
    require_safe(site, tmp_path / "share/b.csv", [tmp_path / "inbox"])


def test_only_new_files_go_in_a_site_or_an_input_folder(site, tmp_path):
    (tmp_path / "inbox").mkdir()
    (tmp_path / "inbox/loop").symlink_to(tmp_path / "inbox")
    write(site.root / "arcuate.toml", '[photo]\nweights_folder = "../weights"')
    for folder in (site.root, site.private, tmp_path / "inbox", tmp_path / "weights"):
        require_safe(site, folder / "a.csv", [tmp_path / "inbox"])
        with pytest.raises(ArcuateError, match="new file"):
            require_safe(site, write(folder / "a.csv"), [tmp_path / "inbox"])
    require_safe(site, write(tmp_path / "elsewhere.csv"))
    os.mkfifo(tmp_path / "pipe")
    for out in (tmp_path / "inbox", tmp_path / "pipe", tmp_path / "elsewhere.csv/a.csv"):
        with pytest.raises(ArcuateError, match="folder"):
            require_safe(site, out)


def test_predict_runs_twice_into_its_input_folder_without_reading_its_own_output(trained_once, tmp_path):
    write_csv(tmp_path / "scan.csv", [scan_row()])
    for _ in range(2):
        predict_command.predict(Site.open(trained_once), [tmp_path], tmp_path / "out.csv", tmp_path / "fields", None)
        assert [Path(row["file"]).name for row in read_csv(tmp_path / "out.csv")] == ["scan.csv"]


def test_predict_replaces_no_photograph(trained_once, tmp_path):
    site, image = Site.open(trained_once), tmp_path / "0001-OD.png"
    picture(1).save(image)
    before = image.read_bytes()
    listing = write_csv(tmp_path / "photos.csv", [{"eye": "OD", "file": image.name}])
    with pytest.raises(ArcuateError, match="one of the inputs"):
        predict_command.predict(site, [listing], image, None, None)
    scans = write_csv(tmp_path / "scan.csv", [scan_row()])
    for folder in (tmp_path, site.exports / "photos"):
        with pytest.raises(ArcuateError, match=r"in the way|read or replace"):
            predict_command.predict(site, [scans], None, folder, None)
    assert image.read_bytes() == before


@pytest.mark.slow
def test_export_replaces_only_its_own_file_in_a_site(trained):
    for _ in range(2):
        model_commands.export(Site.open(trained), "field", trained / "field.onnx")
    with pytest.raises(ArcuateError, match="did not write"):
        model_commands.export(Site.open(trained), "field", write(trained / "notes.onnx"))


def test_a_users_draft_logs_figures_and_linked_folder_are_left(site, tmp_path):
    kept = [write(tmp_path / ".a.csv.draft"), write(site.logs / "0-cron.log")]
    with replacing(tmp_path / "a.csv") as draft:
        draft.touch()
    for _ in range(KEPT_LOGS + 1):
        make_safe(ValueError(), site.logs, "testing")
    assert all(path.exists() for path in kept) and len(list(site.logs.iterdir())) == KEPT_LOGS + 1

    for name in ("poster.png", *PHOTO.private_figures):
        write(site.private / "figures" / name)
    remove_private_figures(site, PHOTO)
    assert [path.name for path in site.private_figures.iterdir()] == ["poster.png"]

    site.reports.rmdir()
    site.reports.symlink_to(write(tmp_path / "shared/page.html").parent)
    (tmp_path / "shared").chmod(0o755)
    site.close_to_others()
    assert (tmp_path / "shared").stat().st_mode & 0o777 == 0o755


def test_simulating_replaces_only_a_simulation(tmp_path):
    for name in ("sap/simulated_by_hand.csv", "sap/simulated-0000.csv"):
        mine = write(tmp_path / "real/exports" / name)
        with pytest.raises(ArcuateError, match="already holds exports"):
            simulate(tmp_path / "real", 5)
        mine.unlink()
    write(tmp_path / "real/warehouse/publication.json", "{}")
    with pytest.raises(ArcuateError, match="holds results"):
        simulate(tmp_path / "real", 5)

    simulate(tmp_path, 20, photo_patients=2)
    outside_the_feeds = write(tmp_path / "exports/notes/simulated.txt")
    simulate(tmp_path, 10, photo_patients=0)
    assert outside_the_feeds.exists() and not list(tmp_path.rglob("*.jpg"))
    write(tmp_path / "exports/photos/simulated/mine.jpg")
    with pytest.raises(ArcuateError, match="already holds exports"):
        simulate(tmp_path, 20)


def test_publishing_sets_a_users_files_aside(registry):
    site = registry.site
    write(site / "reports/index.html")
    write(site / "reports/tables/attrition.csv")
    registry.paired(["p0"])
    build(site)
    assert set_aside(site) == ["attrition.csv", "index.html"]

    copy = shutil.copytree(site / "reports/tables", site / "reports/copy")  # as a copy that follows links leaves it
    (site / "reports/tables").unlink()
    copy.rename(site / "reports/tables")
    write(site / "reports/tables/mine.csv")
    write(site / "warehouse/tables/mine.parquet")
    registry.paired(["p0", "p1"])
    build(site)
    assert set_aside(site) == ["attrition.csv", "index.html", "mine.csv", "mine.parquet"]


def test_pruning_models_removes_only_versions(trained, tmp_path):
    site = Site.open(trained)
    champion = ledger.champion(site, FIELD)
    annotated, archived, *_ = (version for version in versions.stored(site, FIELD) if version != champion)
    write(annotated.folder / "notes.txt")
    archived.folder.symlink_to(archived.folder.rename(tmp_path / "archive"))
    write(site.models / "field/README.txt")
    shutil.copytree(champion.folder, site.models / "field/for the paper")
    for day, version in enumerate((annotated, archived), 1):
        newer = shutil.copytree(version.folder, site.models / f"field/{version.metadata.model}-{day:010}")
        write(newer / "model.json", json.dumps(version.metadata.model_dump() | {"created_at": "9999"}))
        versions.seal(newer)
    ledger.prune(site, FIELD, [], keep=1)
    names = {path.name for path in (site.models / "field").iterdir()}
    assert {"README.txt", "for the paper", champion.id} <= names and not {annotated.id, archived.id} & names
    assert set_aside(trained) == ["notes.txt"] and (tmp_path / "archive/model.json").exists()


def test_pruning_runs_spares_all_but_this_sites_finished_ones(site, tmp_path, monkeypatch):
    @dg.asset
    def theirs(site: SiteResource) -> None: ...

    @dg.asset
    def unrelated() -> None: ...

    def materialize(root, *names, **options):
        defs = dg.Definitions.merge(definitions.for_site(root), dg.Definitions(assets=[theirs, unrelated]))
        job = defs.resolve_implicit_global_asset_job_def()
        return job.execute_in_process(
            instance=instance, asset_selection=list(map(dg.AssetKey, names)), **options
        ).run_id

    monkeypatch.setattr(history, "KEPT_RUNS", 1)
    own_tags = {history.SITE_TAG: str(site.root)}
    with dg.DagsterInstance.ephemeral() as instance:
        spared = [
            materialize(site.root, "unrelated"),
            materialize(site.root, "raw_sap", "theirs"),
            materialize(site.root, "theirs", tags=own_tags),
            materialize(scaffold.init(tmp_path / "other").root, "raw_sap"),
            instance.add_run(dg.DagsterRun("main", tags=own_tags, status=dg.DagsterRunStatus.STARTED)).run_id,
        ]
        own = [materialize(site.root, "raw_sap") for _ in range(2)]
        assert set(instance.get_run_ids()) == {*spared, own[-1]}


def caused_by(cause):
    error = RuntimeError("wrapped")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    "error",
    [
        OSError(errno.EDQUOT, "Quota"),
        OSError("150528 requested and 4096 written"),
        duckdb.IOException('Could not write file "x": No space left on device'),
        caused_by(sqlite3.OperationalError("database or disk is full")),
        caused_by(sqlite3.OperationalError("disk I/O error")),
    ],
)
def test_a_full_disk_is_known_in_each_librarys_words(tmp_path, error):
    assert "Free some space" in str(make_safe(error, tmp_path, "testing"))


def test_a_log_that_cannot_be_written_is_no_second_error(tmp_path, monkeypatch):
    def full(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    assert "could not be saved" in str(make_safe(ValueError(), write(tmp_path / "logs"), "testing"))
    monkeypatch.setattr(Path, "write_text", full)
    assert "Free some space" in str(make_safe(ValueError(), tmp_path, "testing"))


@pytest.mark.parametrize(
    ("command", "limit_kb"),
    [
        ("init", 0),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [("simulate", 20), ("check", 0), ("run", 0), ("run", 40), ("run", 160), ("run", 400)]
        ),
    ],
)
def test_a_command_on_a_full_disk_says_so_and_works_once_there_is_room(edge, command, limit_kb):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit_kb << 10,) * 2)

    arguments = {"run": [edge, "--only", "cohort"], "simulate": [edge.with_name("new"), "--patients", 20]}
    output = cli(command, *arguments.get(command, [edge]), ok=False, preexec_fn=limit)
    assert "Free some space" in output and "sqlite" not in output
    cli(command, *arguments.get(command, [edge]))


@pytest.mark.slow
def test_a_disk_that_is_full_only_while_dagster_records_one_event_is_named(edge, monkeypatch, caplog):
    record = dg.DagsterInstance.handle_new_event

    def record_or_fail(instance, event, **options):
        if event.step_key == "raw_sap" and event.dagster_event_type == dg.DagsterEventType.ASSET_MATERIALIZATION:
            raise sqlite3.OperationalError("database or disk is full")
        record(instance, event, **options)

    monkeypatch.setattr(dg.DagsterInstance, "handle_new_event", record_or_fail)
    monkeypatch.setattr(terminal, "handlers", [caplog.handler])
    assert not run_job(Site.open(edge), "cohort") and "Free some space" in caplog.text


@pytest.mark.parametrize("name", ["what?", "a%20b", "site [2]", "a\\b", os.fsdecode(b"caf\xe9")])
@pytest.mark.parametrize("command", ["init", "simulate", "demo", "check", "run", "ui"])
def test_a_path_that_dagster_misreads_is_refused_before_anything_is_written(tmp_path, name, command):
    root = tmp_path / name / "site"
    if command in ("check", "run", "ui"):
        (root / "exports").mkdir(parents=True)
    before = list(tmp_path.rglob("*"))
    with pytest.raises(ArcuateError, match="Rename"):
        getattr(command_line, command)(root)
    assert list(tmp_path.rglob("*")) == before


def test_a_star_is_refused_only_where_it_matches_another_site(tmp_path):
    scaffold.init(tmp_path / "site*")
    scaffold.init(tmp_path / "site2")
    with pytest.raises(ArcuateError, match="Rename"):
        scaffold.init(tmp_path / "site*")


def test_a_run_works_on_other_odd_paths_and_writes_only_there(edge):
    root = edge.rename(edge.with_name('100% #1 *o\'er "x" {a,b} $HOME a=b;c:d@e&f+ ] é眼'))
    assert run_job(Site.open(root), "cohort")
    assert list(root.parent.iterdir()) == [root] and (root / "warehouse/dagster/history/runs.db").stat().st_size


def test_predictions_work_on_a_path_that_dagster_misreads(trained, tmp_path):
    root = trained.rename(tmp_path / "what? [2] a%20b")
    command_line.predict(root, [write_csv(tmp_path / "scan.csv", [scan_row()])], root / "estimates.csv")
    assert read_csv(root / "estimates.csv")[0]["md_db"]


def test_windows_is_sent_to_wsl(tmp_path, monkeypatch):
    code = "import sys; sys.platform = 'win32'; from arcuate.pipelines.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "init", tmp_path], capture_output=True, text=True)
    assert done.returncode and "WSL" in done.stderr and "Traceback" not in done.stderr
    with monkeypatch.context() as patch, pytest.raises(ArcuateError, match="WSL"):
        patch.setattr(sys, "platform", "win32")
        arcuate.Predictor(tmp_path)


def test_importing_arcuate_needs_no_module_that_windows_lacks():
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['fcntl', 'grp', 'pwd', 'resource', 'termios'])); import arcuate"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
