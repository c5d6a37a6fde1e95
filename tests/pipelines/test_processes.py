"""Real daemons, clusters, kills, browsers and installs."""

import json
import re
import resource
import shutil
import signal
import site as python_site
import subprocess
import sys
import urllib.request
from contextlib import contextmanager, suppress
from itertools import pairwise

import dagster as dg
import numpy as np
import pytest
import requests
from playwright.sync_api import expect, sync_playwright
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from arcuate.assets.evaluation import pictures
from arcuate.pipelines import jobs
from tests.pipelines.test_dagster import instance_of
from tests.support import (
    BIN,
    DATA,
    ROOT,
    cli,
    configure,
    dagster_environment,
    free_port,
    needs_data,
    published,
    running,
    small_site,
    sql,
    until,
)

pytestmark = pytest.mark.slow
TOKEN = "0123456789abcdef" * 3
LINEAR = 'models = ["linear"]\n'


def ask(port, query, token=TOKEN):
    headers = {"Content-Type": "application/json", "Authorization": f"token {token}"}
    request = urllib.request.Request(f"http://127.0.0.1:{port}/graphql", json.dumps({"query": query}).encode(), headers)
    with suppress(OSError), urllib.request.urlopen(request) as reply:
        return json.load(reply).get("data")


def serves_assets(port):
    return len((ask(port, "{assetNodes {id}}") or {}).get("assetNodes", ())) > 50


def weights(site):
    return {path.parent.name: path.read_bytes() for path in site.glob("warehouse/models/*/*/weights.safetensors")}


@contextmanager
def browser_page():
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags).new_page(
            viewport={"width": 2600, "height": 1500}
        )
        outside = []
        page.route(
            lambda url: not url.startswith(("http://127.0.0.1", "file:", "data:", "blob:")),
            lambda route: (outside.append(route.request.url), route.abort()),
        )
        yield page
        assert not outside


# What is cut off, by the page or by a box that scrolls, and the smallest text; both in CSS pixels.
LAYOUT = """() => {
    const shown = [...document.querySelectorAll("td, figure, p, .flow")].filter(one => one.checkVisibility());
    const width = document.documentElement.clientWidth;
    const isCut = one => one.getBoundingClientRect().right > width + 1 || one.scrollWidth > one.clientWidth + 1;
    const small = [...document.querySelectorAll("td span, td small")];
    return {
        cells: shown.length,
        cut: [...shown, ...document.querySelectorAll(".table")].filter(isCut).map(one => one.innerText.slice(0, 40)),
        text: Math.min(...small.map(one => parseFloat(getComputedStyle(one).fontSize))),
        figures: Math.min(...[...document.images].map(image => image.width / image.naturalWidth)),
    };
}"""
A4_TEXT_PX = 680


def test_the_report_can_be_read_on_a_desk_a_phone_and_paper(trained_once):
    with browser_page() as page:
        page.goto((trained_once / "reports/index.html").as_uri())
        assert page.locator("h3", has_text="Table ").count() == 8 and "Simulated data" in page.inner_text(".banner")
        for media, width_px, least_text_px in (
            ("screen", 1200, 12),
            ("screen", 900, 12),
            ("screen", 390, 12),
            ("print", A4_TEXT_PX, 9),
        ):
            page.emulate_media(media=media)
            page.set_viewport_size({"width": width_px, "height": 800})
            layout = page.evaluate(LAYOUT)
            assert layout["cells"] > 500 and not layout["cut"] and layout["text"] >= least_text_px
            figure_text_px = 9 / 72 * pictures.DPI * layout["figures"]  # the smallest in a figure is 9 points
            assert figure_text_px >= 9
        assert page.locator("details:not([open]) td").first.is_visible()  # paper has nothing to click
        page.emulate_media(media="screen")
        page.set_viewport_size({"width": 390, "height": 800})
        page.goto((trained_once / "reports/tables/manuscript.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 390  # a wide table scrolls by itself


def test_a_patients_page_can_be_read_on_a_phone_and_paper(trained):
    key = published(trained, "photo_pairs")[0]["patient_key"]
    cli("eye", trained, key)
    with browser_page() as page:
        page.goto((trained / f"private/eyes/{key}.html").as_uri())
        for media, width_px in (("screen", 1200), ("screen", 390), ("print", A4_TEXT_PX)):
            page.emulate_media(media=media)
            page.set_viewport_size({"width": width_px, "height": 800})
            layout = page.evaluate(LAYOUT)
            assert layout["cells"] > 10 and not layout["cut"] and page.get_by_text("For research only.").is_visible()
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


def test_the_ui_shows_the_lineage_and_the_command_lines_run_and_can_materialize(trained):
    port = free_port()
    configure(trained, more="[automation]\nsettle_seconds = 3600")
    (trained / "private/ui.token").write_text(TOKEN)  # as an earlier start left it
    with running(BIN / "arcuate", "ui", trained, "--port", port) as ui, browser_page() as page:
        until(lambda: serves_assets(port))
        page.goto(f"http://127.0.0.1:{port}/?token={TOKEN}")
        with instance_of(trained) as instance:
            (run,) = instance.get_runs()
            page.goto(f"http://127.0.0.1:{port}/locations/arcuate/jobs/main/runs")
            page.get_by_text(run.run_id[:8]).first.wait_for()
            groups = {
                "exports",
                "settings",
                *(spec.group_name for asset in jobs.table_assets() for spec in asset.specs),
            }
            page.goto(f"http://127.0.0.1:{port}/asset-groups")
            for group in groups:
                page.locator("foreignObject", has_text=group).first.wait_for(state="attached")
            nodes = ask(port, "{assetNodes {assetKey {path} dependencyKeys {path}}}")["assetNodes"]
            parents = {tuple(n["assetKey"]["path"]): [tuple(k["path"]) for k in n["dependencyKeys"]] for n in nodes}
            reached = {("publication",)}
            while new := {parent for key in reached for parent in parents[key]} - reached:
                reached |= new
            assert {("field_table_2",), ("photo_table_4",), ("exports", "photos"), ("exports", "sap")} <= reached

            selector = 'repositoryLocationName: "arcuate", repositoryName: "__repository__", jobName: "cohort"'
            ask(port, f"mutation {{launchRun(executionParams: {{selector: {{{selector}}}}}) {{__typename}}}}")
            until(lambda: [run.status for run in instance.get_runs()] == [dg.DagsterRunStatus.SUCCESS] * 2)

            page.goto(f"http://127.0.0.1:{port}/overview/activity/timeline")
            page.get_by_role("link", name="main").first.wait_for()
            again = f'reexecutionParams: {{parentRunId: "{run.run_id}", strategy: ALL_STEPS}}'
            reply = ask(port, f"mutation {{launchRunReexecution({again}) {{__typename}}}}")
            assert reply == {"launchRunReexecution": {"__typename": "LaunchRunSuccess"}}
            until(lambda: [run.status for run in instance.get_runs()] == [dg.DagsterRunStatus.SUCCESS] * 3)

            (trained / "exports/rnfl/more.csv").write_text("patient_id,eye,date\n" + "A77001,OX,2020-01-01\n" * 20)
            cli("run", trained, ok=False)
            page.goto(f"http://127.0.0.1:{port}/runs/{instance.get_runs()[0].run_id}")
            expect(page.get_by_text(re.compile("Failure: Check readable of raw_rnfl failed")).last).to_be_in_viewport(
                timeout=30_000
            )
            banner = page.locator("#arcuate-failure")
            expect(banner).to_contain_text("This run failed. Check readable of raw_rnfl failed", timeout=30_000)
            assert banner.bounding_box()["y"] == 0 and "A77001" not in page.content()
            page.get_by_role("link", name="Runs").first.click()
            expect(banner).to_be_hidden(timeout=30_000)
            assert {run.tags["arcuate/site"] for run in instance.get_runs()[:3]} == {str(trained)}
        ui.terminate()
        assert ui.wait(60) == 0 and not ask(port, "{version}")


def test_the_ui_refuses_every_request_without_its_token(edge):
    port = free_port()
    (edge / "arcuate.toml").write_text("[automation]\nsettle_seconds = 3600")
    with running(BIN / "arcuate", "ui", edge, "--port", port, stdout=subprocess.PIPE, text=True) as ui:
        link = next(line.strip() for line in ui.stdout if line.startswith("http"))
        token, home = link.partition("token=")[2], f"http://127.0.0.1:{port}"
        assert token == (edge / "private/ui.token").read_text()
        until(lambda: ask(port, "{version}", token))
        assert not ask(port, "{version}") and not ask(port, "{version}", token="")
        for path in ("/", "/server_info", "/graphql?query={version}", "/favicon.ico", "/?token="):
            assert requests.get(home + path).status_code == 403
        with requests.Session() as browser:
            assert "token" not in browser.get(link, headers={"Accept": "text/html"}).url
            assert browser.get(f"{home}/server_info").ok
            assert browser.get(f"{home}/server_info", headers={"Origin": "http://127.0.0.1:1"}).status_code == 403
        socket = f"ws://127.0.0.1:{port}/graphql"
        with pytest.raises(InvalidStatus), connect(socket, subprotocols=["graphql-ws"]):
            pass
        with connect(f"{socket}?token={token}", subprotocols=["graphql-ws"]) as opened:
            assert opened.subprotocol == "graphql-ws"


def test_dagsters_own_commands_use_the_same_definitions(edge):
    cli("init", edge)
    command = [BIN / "dagster", "asset", "materialize", "-m", "arcuate.definitions", "--select", "*splits"]
    subprocess.run(command, env=dagster_environment(edge), cwd=ROOT, check=True, capture_output=True)
    assert (edge / "private/steps/splits/manifest.json").exists()
    port = free_port()
    with running(
        BIN / "dagster", "dev", "--host", "127.0.0.1", "--port", port, env=dagster_environment(edge), cwd=ROOT
    ) as dev:
        until(lambda: serves_assets(port))
        assert ask(port, "{runsOrError {... on Runs {results {status}}}}")["runsOrError"]["results"][-1] == {
            "status": "SUCCESS"
        }
        dev.send_signal(signal.SIGINT)


def test_a_plain_daemon_picks_up_an_export_and_its_retrainings_promote_one_challenger_and_refuse_another(tmp_path):
    automation = '[automation]\ncron = "* * * * *"\ntimezone = "Europe/London"\npoll_seconds = 1\nsettle_seconds = 1'
    site = small_site(tmp_path / "site", 220, 0, field=LINEAR, more=automation)
    cli("run", site)
    pairs = len(published(site, "field_pairs"))
    for path in small_site(tmp_path / "more", 30, 0, seed=5).glob("exports/*/*.csv"):
        shutil.copy(path, site / "exports" / path.parent.name / "new.csv")
    configure(site, field='models = ["tuned"]', more=automation)
    daemon = (BIN / "dagster-daemon", "run", "-w", site / "warehouse/dagster/workspace.yaml")
    with running(*daemon, env=dagster_environment(site), cwd=tmp_path), instance_of(site) as instance:

        def runs(tag, name):
            return instance.get_runs(
                dg.RunsFilter(tags={f"dagster/{tag}_name": name}, statuses=[dg.DagsterRunStatus.SUCCESS])
            )

        def decisions():
            return [row for row in published(site, "promotions") if row["study"] == "field"]

        until(lambda: runs("schedule", "retrain"), 300)
        configure(site, field=LINEAR, more=automation)
        until(lambda: len(runs("schedule", "retrain")) > 1 and len(decisions()) > 2, 300)
        assert runs("sensor", "new_exports")
    assert len(published(site, "field_pairs")) > pairs
    _, better, worse = decisions()
    assert better["promoted"] and better["challenger"].startswith("tuned") and better["ci_high"] < better["margin"]
    assert not worse["promoted"] and worse["champion"] == better["challenger"] and worse["difference"] > 0


def test_two_runs_at_once_queue(edge):
    with (
        running(BIN / "arcuate", "run", edge, "--only", "cohort") as first,
        running(BIN / "arcuate", "run", edge, "--only", "cohort") as second,
    ):
        assert (first.wait(120), second.wait(120)) == (0, 0)
    with instance_of(edge) as instance:
        spans = [
            [
                event.timestamp
                for event in instance.all_logs(run.run_id)
                if event.step_key and "STEP_S" in str(event.dagster_event_type)
            ]
            for run in instance.get_runs()
        ]
    spans.sort()
    assert all(max(earlier) < min(later) for earlier, later in pairwise(spans))
    assert len(list((edge / "reports/history").iterdir())) == 1


SWEEP = 'models = ["retinervenet_ensemble"]\n'


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """The standard sweep and a photo network, trained locally without interruption."""
    site = small_site(
        tmp_path_factory.mktemp("swept"), 200, 40, profile="standard", field=SWEEP, photo='models = ["resnet34"]'
    )
    cli("run", site)
    return site


def like(swept, site, more=""):
    shutil.copytree(swept / "exports", site / "exports")
    configure(site, profile="standard", field=SWEEP, photo='models = ["resnet34"]', more=more)
    return site


def finished_variants(site):
    return list(site.glob("private/checkpoints/field/*/retinervenet_ensemble-*"))


def test_after_kill_9_the_results_are_whole_and_the_next_run_finishes(swept, tmp_path):
    site = like(swept, tmp_path)
    cli("run", site, "--only", "cohort")
    moments = [
        lambda: len(finished_variants(site)) >= 5,
        lambda: (site / "private/steps/field_predictions").exists(),
        lambda: list(site.glob("warehouse/publications/.*.draft")),
    ]
    outputs = []
    for number, moment in enumerate(moments):
        with (tmp_path / "log").open("w") as log, running(BIN / "arcuate", "run", site, stdout=log) as run:
            until(moment)
            run.kill()
            run.wait()
        outputs.append((tmp_path / "log").read_text())
        assert sql(site, "SELECT count(*) FROM field_pairs") == [(len(published(swept, "field_pairs")),)], number
    assert "a0.01-b0.01" in outputs[0] and "a0.01-b0.01" not in outputs[1] and "a0.99-b0.99" in outputs[1]
    assert "training" not in cli("run", site)
    assert weights(site) == weights(swept) and published(site, "field_metrics")
    with instance_of(site) as instance:
        assert all(run.is_finished for run in instance.get_runs())
    assert not list(site.rglob("*.draft"))


def test_when_writing_fails_the_results_stay_and_the_next_run_finishes(tmp_path):
    site = small_site(tmp_path / "site", 30, 0)
    cli("run", site, "--only", "cohort")
    before = (site / "registry.duckdb").read_bytes()
    small_site(site, 1500, 0)
    output = cli(
        "run",
        site,
        "--only",
        "cohort",
        ok=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (12 << 20,) * 2),
    )
    assert "disk filled up" in output and (site / "registry.duckdb").read_bytes() == before
    cli("run", site, "--only", "cohort")
    assert sql(site, "SELECT count(*) > 3000 FROM field_pairs") == [(True,)]


def certificate(folder):
    command = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=localhost",
        "-keyout",
        folder / "key.pem",
        "-out",
        folder / "cert.pem",
    ]
    subprocess.run(command, check=True, capture_output=True)
    return ["--tls-ca-file", folder / "cert.pem", "--tls-cert", folder / "cert.pem", "--tls-key", folder / "key.pem"]


def test_a_cluster_that_loses_a_worker_gives_the_local_weights(swept, tmp_path):
    port, tls = free_port(), certificate(tmp_path)
    address, local = (
        f"tls://127.0.0.1:{port}",
        ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard", *tls],
    )
    files = 'tls_ca_file = "cert.pem"\ntls_cert_file = "cert.pem"\ntls_key_file = "key.pem"'
    site = like(swept, tmp_path, f'[cluster]\nscheduler = "{address}"\n{files}')
    worker = [BIN / "dask", "worker", address, "--nthreads", "1", "--no-nanny", "--local-directory", tmp_path, *local]
    with (
        running(BIN / "dask", "scheduler", "--port", port, *local),
        running(*worker) as doomed,
        running(*worker),
        running(BIN / "arcuate", "run", site) as run,
    ):
        until(lambda: len(finished_variants(site)) >= 3)
        doomed.kill()
        assert not list(site.glob("warehouse/models/field/*/weights.safetensors"))
        assert run.wait(300) == 0
        assert list(tmp_path.glob("**/arcuate")) and not list(tmp_path.glob("**/arcuate/*/*.npy"))
    assert weights(site) == weights(swept)


def test_the_paper_profile_runs_end_to_end(tmp_path):
    site = small_site(tmp_path, 70, 40)
    (site / "arcuate.toml").write_text("[field]\nmax_epochs = 1\n[photo]\nmax_epochs = 2\nimage_px = 64")
    cli("run", site, "--profile", "paper")
    counts = dict(sql(site, "SELECT model, count(*) FROM training_runs GROUP BY model"))
    assert (counts["retinervenet"], counts["retinervenet_ensemble"], counts["resnet34"]) == (5, 125, 7)


@needs_data
@pytest.mark.parametrize(("name", "study", "column"), [("grape", "photo", "global_um"), ("lei", "field", "td_db")])
def test_each_network_beats_the_training_mean_on_public_data(tmp_path, name, study, column):
    subprocess.run([sys.executable, DATA / "as_exports.py", name, tmp_path], check=True)
    cli("run", tmp_path, "--profile", "quick")
    train, test = (
        np.array([row[column] for row in published(tmp_path, f"{study}_pairs") if row["split"] == s])
        for s in ("train", "test")
    )
    errors = dict(
        sql(
            tmp_path,
            f"SELECT model, value FROM {study}_metrics WHERE (subgroup, metric) = ('all', 'mae') "
            "AND target IN ('global', 'pointwise')",
        )
    )
    print(name, errors, "training mean", np.abs(test - train.mean(0)).mean())
    assert len(errors) >= 2 and max(errors.values()) < np.abs(test - train.mean(0)).mean()


@needs_data
def test_lei_runs_through_the_change_study(tmp_path):
    subprocess.run([sys.executable, DATA / "as_exports.py", "lei", tmp_path], check=True)
    with (tmp_path / "arcuate.toml").open("a") as settings:
        settings.write("[evaluation]\nmin_group_patients = 1")  # few of its 14 test patients worsen
    cli("run", tmp_path, "--only", "change", "--profile", "quick")
    found = dict(sql(tmp_path, "SELECT method, count(*) FILTER (p_value < 0.05) FROM progression GROUP BY method"))
    assert found["combined"] >= 1.3 * max(found["md_trend"], found["poplr"]) > 100
    errors = {
        (row["model"], row["subgroup"]): row["value"]
        for row in published(tmp_path, "change_metrics")
        if (row["target"], row["metric"]) == ("pointwise", "mae")
    }
    assert errors["tuned", "all"] < 0.94 * errors["mean", "all"]
    assert errors["tuned", "course=worsening"] < errors["last", "course=worsening"]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout(tmp_path, source):
    subprocess.run(["git", "clone", "--quiet", ROOT, tmp_path / "clone"], check=True)
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    # The libraries are borrowed, to save gigabytes. A .pth file does not bring the editable install with it.
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(python_site.getsitepackages()[0])
    target = f"git+file://{tmp_path / 'clone'}"
    if source == "wheel":
        subprocess.run(
            [sys.executable, "-m", "build", "--wheel", "-o", tmp_path, tmp_path / "clone"],
            check=True,
            capture_output=True,
        )
        (target,) = tmp_path.glob("*.whl")
    subprocess.run(
        [tmp_path / "venv/bin/pip", "install", "--quiet", "--no-deps", "--ignore-installed", target], check=True
    )
    shutil.rmtree(tmp_path / "clone")
    ours = {path.name.partition("-")[0] for path in packages.iterdir()}
    assert "arcuate" in ours and not ours & {"assets", "ml", "pipelines", "sql", "tests", "benchmarks"}
    (tmp_path / "site").mkdir()
    configure(tmp_path / "site", field=LINEAR)
    done = subprocess.run([tmp_path / "venv/bin/arcuate", "demo", "site"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "Field study" in done.stdout and "Photo study" in done.stdout, done.stderr
    port = free_port()
    (tmp_path / "site/private/ui.token").write_text(TOKEN)
    with running(tmp_path / "venv/bin/arcuate", "ui", "site", "--port", port, cwd=tmp_path):
        until(lambda: serves_assets(port))
