"""The `arcuate` command. The few commands that need Dagster or the simulator import it themselves."""

import gc
import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from arcuate.assets.core.errors import ArcuateError, full_disk_error, make_safe, terminal
from arcuate.assets.core.site import Site
from arcuate.assets.core.snapshot import SiteSnapshot
from arcuate.assets.studies import STUDIES
from arcuate.pipelines import (
    console,
    experiment_command,
    eye_command,
    model_commands,
    predict_command,
    scaffold,
    snapshot_command,
    status_command,
    tracing,
)
from arcuate.pipelines.runner import run_job
from arcuate.pipelines.status_line import status_line

DEMO_PATIENTS = 600
DEMO_FOLLOWED_PATIENTS = 200  # so that the test split alone has enough worsening eyes to show

app = typer.Typer(
    help="From a glaucoma registry's exports to trained, evaluated models. Research software, not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
SitePath = Annotated[Path, typer.Argument(metavar="SITE", help="The registry's folder.")]
PatientId = Annotated[str, typer.Argument(metavar="ID", help="A source id, a patient_key or a pair_id.")]
AcceptShrink = Annotated[bool, typer.Option("--accept-shrink", help="Go on though a feed or a list has shrunk.")]
Name = Annotated[str | None, typer.Argument(metavar="[NAME]", help="Letters, digits and . _ -")]
Remove = Annotated[bool, typer.Option("--remove", help="Delete the one of this name.")]
Only = StrEnum("Only", ["cohort", "refresh", *(study.name for study in STUDIES)])  # type: ignore[misc]
Profile = StrEnum("Profile", ["quick", "standard", "paper"])
Study = StrEnum("Study", [study.name for study in STUDIES])  # type: ignore[misc]
Eye = StrEnum("Eye", {"OD": "OD", "OS": "OS"})

_logs: list[Path] = []  # where an unexpected error's details go, once a site is known


def _open(path: Path, *, for_runs: bool = True) -> Site:
    """A command that only uses a site's results works even on a path where Dagster cannot."""
    site = Site.open(path)
    if for_runs:
        scaffold.runnable_root(site.root)
    _logs.append(site.logs)
    return site


def _run(site: Site, job: str = "main", profile: str | None = None, accept_shrink: bool = False) -> None:
    if not run_job(site, job, profile, accept_shrink):
        raise ArcuateError("The run stopped. The last published metrics are as they were.")


@app.callback()
def _for_every_command(context: typer.Context) -> None:
    if context.invoked_subcommand != "ui":  # it runs until it is stopped
        context.with_resource(status_line())


@app.command()
def demo(site: SitePath = Path("demo-site")) -> None:
    """Simulate a small registry, run everything, and print the headline metrics."""
    from arcuate.pipelines.simulator.exports import simulate as write_exports

    root = scaffold.runnable_root(site)
    console.say(f"Simulating {DEMO_PATIENTS} patients in {site}")
    write_exports(root, DEMO_PATIENTS, followed_patients=DEMO_FOLLOWED_PATIENTS)
    scaffold.init(site, "quick")
    _run(_open(site), profile="quick")
    console.summary(_open(site), "main")
    if key := eye_command.fastest_progressor(_open(site)):
        console.say(f"A worsening eye (arcuate eye {site} {key}): {eye_command.write_page(_open(site), key)}")


@app.command()
def init(site: SitePath) -> None:
    """Make the feed folders, a commented arcuate.toml and the list of excluded codes."""
    made = scaffold.init(site)
    console.say(f"Put the exports in the folders under {made.exports}, then run: arcuate check {site}")


@app.command()
def simulate(
    site: SitePath,
    patients: Annotated[int, typer.Option(min=1, max=1_000_000, help="The papers had 13,284.")] = DEMO_PATIENTS,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    photo_patients: Annotated[int | None, typer.Option(min=0, help="How many also have photographs.")] = None,
    followed_patients: Annotated[int | None, typer.Option(min=0, help="How many have eight visits.")] = None,
) -> None:
    """Write synthetic exports."""
    from arcuate.pipelines.simulator.exports import simulate as write_exports

    write_exports(scaffold.runnable_root(site), patients, seed, photo_patients, followed_patients)
    scaffold.prepare_dagster(_open(site))
    console.say(f"Wrote simulated exports for {patients:,} patients. Next: arcuate run {site}")


@app.command()
def check(site: SitePath, accept_shrink: AcceptShrink = False) -> None:
    """Say what was recognised and what was not, by file and row, and whether a run would stop. It publishes nothing."""
    from arcuate.pipelines import checking

    if not checking.check(_open(site), accept_shrink):
        raise ArcuateError("A run would stop, for the reasons above.")


@app.command()
def run(
    site: SitePath,
    only: Annotated[
        Only | None, typer.Option(help="Stop after the pairs, score what is new, or run one study.")
    ] = None,
    profile: Annotated[Profile | None, typer.Option(help="How hard to train. The default is standard.")] = None,
    accept_shrink: AcceptShrink = False,
) -> None:
    """Build what has changed, and publish."""
    job = only.value if only else "main"
    _run(_open(site), job, profile and profile.value, accept_shrink)
    console.summary(_open(site), job)


@app.command()
def ui(
    site: SitePath,
    port: Annotated[int, typer.Option(min=1, max=65535)] = 3000,
    token: Annotated[bool, typer.Option(help="Without one, anyone on this machine can start and delete runs.")] = True,
) -> None:
    """Start Dagster's web UI and daemon on loopback. The daemon watches for exports and retrains on schedule."""
    from arcuate.pipelines.ui import serve

    serve(_open(site), port, needs_token=token)


@app.command()
def status(site: SitePath, as_json: Annotated[bool, typer.Option("--json", help="For a monitor.")] = False) -> None:
    """The last runs, what is stale, and the champions. It fails while a run has failed or a withdrawal waits."""
    if not status_command.show(_open(site, for_runs=False), as_json):
        raise typer.Exit(1)


@app.command()
def snapshot(site: SitePath, name: Name = None, remove: Remove = False) -> None:
    """Freeze the published tables, settings, models and report under a name. With no name, list the snapshots."""
    opened = _open(site, for_runs=False)
    if name is None:
        _require_name(remove)
        snapshot_command.show_all(opened)
    else:
        (snapshot_command.remove if remove else snapshot_command.take)(opened, name)


@app.command()
def experiment(
    site: SitePath,
    name: Name = None,
    changes: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Such as field.window_days=90. Repeat it.")
    ] = None,
    only: Annotated[Study | None, typer.Option(help="The default is each study that the changes reach.")] = None,
    test: Annotated[bool, typer.Option("--test", help="Also score the test patients. That is recorded.")] = False,
    remove: Remove = False,
) -> None:
    """Train under other settings, and compare with the champions. It publishes nothing. With no name, list them."""
    if name is None:
        _require_name(remove or test or bool(changes))
        experiment_command.show_all(_open(site, for_runs=False))
    elif remove:
        experiment_command.remove(_open(site, for_runs=False), name)
    else:
        experiment_command.run(_open(site), name, changes or [], only and only.value, test)


def _require_name(is_needed: bool) -> None:
    if is_needed:
        raise ArcuateError("Give its NAME, after the site.")


@app.command()
def trace(site: SitePath, patient_id: PatientId) -> None:
    """Say what became of each of one patient's records, and why."""
    console.say("\n".join(tracing.trace(SiteSnapshot.take(_open(site, for_runs=False), STUDIES), patient_id)))


@app.command()
def eye(
    site: SitePath,
    patient_id: PatientId,
    out: Annotated[Path | None, typer.Option(metavar="HTML", help="The default is under private/eyes.")] = None,
) -> None:
    """Write one patient's page: fields, scans, photographs, estimates and trends. For research only."""
    console.say(f"Wrote {eye_command.write_page(_open(site, for_runs=False), patient_id, out)}")


@app.command()
def models(
    site: SitePath,
    promote: Annotated[str | None, typer.Option(metavar="VERSION", help="Make this version the champion.")] = None,
    rollback: Annotated[Study | None, typer.Option(help="Go back to this study's previous champion.")] = None,
) -> None:
    """List the model versions; promote one, or roll back."""
    model_commands.manage(_open(site, for_runs=False), promote, rollback and rollback.value)


@app.command()
def predict(
    site: SitePath,
    files: Annotated[list[Path], typer.Argument(help="Scans, photographs, tables of either, or folders.")],
    out: Annotated[Path | None, typer.Option(metavar="CSV", help="Write every estimate and interval here.")] = None,
    draw: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Draw each field, or crop, here.")] = None,
    eye: Annotated[Eye | None, typer.Option(help="For images that do not say which eye they show.")] = None,
) -> None:
    """Score new scans or photographs with the champions."""
    predict_command.predict(_open(site, for_runs=False), files, out, draw, eye and eye.value)


@app.command()
def evaluate(
    site: SitePath, models: Annotated[Path, typer.Option(metavar="OTHER_SITE", help="Whose champions.")]
) -> None:
    """Validate another site's champions on this site's patients."""
    other, opened = Site.open(models), _open(site)
    _run(opened, "cohort")
    model_commands.evaluate(opened, other)


@app.command()
def export(
    site: SitePath,
    model: Annotated[str, typer.Argument(help="A study's name for its champion, or a version.")],
    out: Path,
) -> None:
    """Write a model as ONNX, with its scaling inside the graph."""
    model_commands.export(_open(site, for_runs=False), model, out)


def _explain(error: Exception) -> ArcuateError:
    if isinstance(error, ArcuateError):
        return error
    if full_disk := full_disk_error(error, "running the command"):
        return full_disk
    if isinstance(error, OSError) and error.filename and error.strerror:
        return ArcuateError(f"{error.filename}: {error.strerror}. Mend that, and run again.")
    if not _logs:  # no site is open, so there is no patient data to hide and nowhere to keep the details
        raise error
    return make_safe(error, _logs[-1], "running the command")


def main() -> None:
    os.umask(0o077)
    gc.set_threshold(100_000)  # the default spends a fifth of the libraries' import time collecting nothing
    console.listen()
    try:
        app()
    except Exception as error:
        safe = _explain(error)
        terminal.error("\n".join(filter(None, (str(safe), safe.detail))))
        sys.exit(1)
    finally:
        gc.freeze()  # or Python spends most of a second on collecting what the exit frees anyway
