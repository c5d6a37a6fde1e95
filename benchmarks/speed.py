"""Each kind of work beside its baseline. Run on an idle machine: python -m benchmarks.speed [PART...]"""

import csv
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from arcuate.assets.core import store
from arcuate.assets.core.files import remove
from arcuate.assets.core.site import Site
from arcuate.assets.core.study import Study
from arcuate.assets.registry import samples
from arcuate.assets.studies.field.study import FIELD
from arcuate.assets.studies.photo.study import PHOTO
from arcuate.ml.photo.plan import PHOTO_PLANS
from arcuate.pipelines.simulator.exports import PAPER_PATIENTS
from benchmarks.common import arcuate, main, simulated, table, timed

HERE = Path(__file__).parent
FEW_PATIENTS = 8


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _ratio(what: str, baseline: float, ours: float, goal: str, unit: str = "s") -> None:
    print(
        f"{what}: baseline {baseline:.2f} {unit}, ours {ours:.2f} {unit}: {baseline / ours:.2f}× (goal: {goal})",
        flush=True,
    )


def _fresh(site: Path) -> Path:
    for name in ("private", "warehouse", "reports", "registry.duckdb"):
        remove(site / name)
    return site


def _paper_size(work: Path) -> Path:
    return simulated(work / "paper-size", PAPER_PATIENTS, seed=7, photo_patients=490)


def _arrays(site: Path, study: Study) -> tuple[Any, Any]:
    """What the study trains on, and what it validates on."""
    arcuate("run", site, "--only", "cohort")
    opened = Site.open(site)
    tables = {name: store.require(opened, name) for name in study.sample_tables}
    train, validation = (
        study.load_sample(opened, tables, samples.in_split(split)) for split in ("train", "validation")
    )
    return train.arrays(), validation.arrays()


def cohort(work: Path) -> None:
    """`run --only cohort` as a whole process, against a pandas script"""
    goals = {FEW_PATIENTS: "4 s", PAPER_PATIENTS: "0.67×", 10 * PAPER_PATIENTS: "2×"}
    for patients, goal in goals.items():
        site = simulated(work / f"cohort-{patients}", patients, seed=11)
        for path in site.glob("exports/*/more.csv"):
            path.unlink()
        plain = timed(sys.executable, HERE / "pandas_cohort.py", site, work / "pandas.parquet")
        ours = arcuate("run", _fresh(site), "--only", "cohort")
        pairs = store.require(Site.open(site), "field_pairs").rows
        _ratio(f"{patients:,} patients, {pairs:,} pairs", plain.seconds, ours.seconds, goal)
        _ratio("  peak memory", plain.peak_gb, ours.peak_gb, "3× at the largest", "GB")
    print(f"with nothing changed: {arcuate('run', site, '--only', 'cohort').seconds:.2f} s (goal: 4 s)")
    for path in simulated(work / "one-percent", PAPER_PATIENTS // 10, seed=12).glob("exports/*/*.csv"):
        shutil.copy(path, site / "exports" / path.parent.name / "more.csv")
    _ratio("after 1% more data", ours.seconds, arcuate("run", site, "--only", "cohort").seconds, "2.5×")


def dicom(work: Path) -> None:
    """10,000 DICOM fields: `check` as a whole process, against a pydicom loop on as many cores"""
    from tests import formats

    with next(_paper_size(work).glob("exports/sap/*.csv")).open() as file:
        rows = [row | {name: float(row[name]) for name in ("md", "psd", "psd_p")} for row in csv.DictReader(file)]
    for undefined_lengths in (False, True):
        folder = work / f"dicom-{undefined_lengths}/exports/sap"
        if not folder.exists():
            folder.mkdir(parents=True)
            for number, row in enumerate(rows[:200]):
                formats.save_dicom(
                    formats.opv(row | {"patient_id": "#####"}), folder / "0", undefined_lengths=undefined_lengths
                )
                template = (folder / "0").read_bytes()
                for copy in range(50 * number, 50 * number + 50):
                    (folder / f"IM{copy}").write_bytes(template.replace(b"#####", b"%05d" % copy))
            (folder / "0").unlink()
        plain, ours = (
            timed(sys.executable, HERE / "pydicom_loop.py", folder),
            arcuate("check", _fresh(folder.parents[1])),
        )
        lengths = "undefined" if undefined_lengths else "defined"
        _ratio(f"sequences of {lengths} length", plain.seconds, ours.seconds, "2×")


def retinervenet_epoch(work: Path) -> None:
    """a RetiNerveNet epoch at the papers' size, against nn.Conv1d in float32 on every core"""
    import torch

    from arcuate.ml.field.data import FieldData
    from arcuate.ml.field.jobs import PaperJob
    from arcuate.ml.field.networks import FieldNet
    from arcuate.ml.training import sweep
    from benchmarks import baselines

    data = FieldData(*_arrays(_paper_size(work), FIELD), train_patients=0)
    scans, td_db, fast = torch.tensor(data.train.rnfl_um), torch.tensor(data.train.td_db), FieldNet("retinervenet")
    fast.scale_to(scans, td_db)
    net = baselines.PlainRetiNerveNet(fast)
    plain = min(_seconds(lambda: baselines.retinervenet_epoch(net, scans, td_db)) for _ in range(3))
    data.validation = replace(data.validation, **{name: values[:8] for name, values in vars(data.validation).items()})
    with closing(sweep.LocalWorkers(data, use_processes=True)) as workers:
        jobs = [
            PaperJob(model="retinervenet", variant="", run=run, seed=0, max_epochs=4, patience=4, is_fast=True)
            for run in range(workers.width)
        ]
        sweep.train([replace(job, max_epochs=1) for job in jobs], workers, {})
        together = _seconds(lambda: sweep.train(jobs, workers, {})) / 4
        alone = _seconds(lambda: sweep.train([replace(jobs[0], is_alone=True)], workers, {})) / 4
    _ratio("a lone network's epoch", plain, alone, "3×")
    _ratio(f"an epoch in a sweep, {len(jobs)} networks at a time", plain, together / len(jobs), "3×")


def resnet_epoch(work: Path) -> None:
    """a ResNet34 epoch with decoding and augmentation, against a DataLoader that is given each of our gains in turn"""
    from arcuate.ml.photo import recipes
    from arcuate.ml.photo.data import PhotoData
    from arcuate.ml.training.hardware import has_bfloat16
    from arcuate.ml.training.loop import State
    from benchmarks import baselines

    site, plan = simulated(work / "photos", 150, seed=13, photo_patients=150), PHOTO_PLANS["standard"]
    architecture = recipes.architecture_of("resnet34", list("abcdefg"), plan)
    data = PhotoData(*_arrays(site, PHOTO), {"resnet34": recipes.pretrained(architecture, None)})
    views = len(data.train.views)
    (job,) = recipes.jobs_of(architecture, plan, views)
    trainer, paths = job.trainer(data), sorted(site.glob("exports/photos/*/*.jpg"))[: views // 2]
    trainer.net.train()
    ours = min(_seconds(lambda: trainer.epoch(State(epochs=1, memo={"rate": 0.01}))) for _ in range(2))
    gains: dict[str, bool] = {}
    for gain in ("", "is_decoded", "channels_last", *(["bfloat16"] if has_bfloat16() else [])):
        gains |= {gain: True} if gain else {}
        epoch = baselines.resnet34_epoch(paths, job.batch, **gains)
        plain = min(_seconds(epoch) for _ in range(2))
        _ratio(f"{views} views, with {', '.join(gains) or 'JPEGs in float32'}", plain, ours, "none")


def _profiles(site: Path, study: str, settings: str, goal: str) -> None:
    (site / "arcuate.toml").write_text(settings)
    arcuate("run", _fresh(site), "--only", "cohort")
    found = {}
    for profile in ("standard", "paper"):
        seconds = arcuate("run", site, "--only", study, "--profile", profile).seconds
        found[profile] = seconds, table(site, f"{study}_models").validation_mae[0]
        epochs, training = table(site, "training_runs")[["epochs", "seconds"]].sum()
        print(
            f"{profile}: {epochs:,.0f} epochs in {training:.0f} s, validation MAE {found[profile][1]:.3f}", flush=True
        )
    _ratio(
        f"{len(table(site, f'{study}_pairs')):,} pairs, whole process", found["paper"][0], found["standard"][0], goal
    )
    print(f"standard's validation MAE is {found['standard'][1] / found['paper'][1] - 1:+.1%} against paper's")


def ensemble(work: Path) -> None:
    """the whole ensemble, `standard` against `paper`, on a small site: at the papers' size `paper` takes hours"""
    site = simulated(work / "ensemble", 120, seed=14)
    _profiles(site, "field", '[field]\nmodels = ["retinervenet_ensemble"]', "10×, validation MAE within 1%")


def rim_widths(work: Path) -> None:
    """all seven rim widths, `standard` against `paper`, on a small site and at 64 pixels for both"""
    site = simulated(work / "rims", 70, seed=15, photo_patients=70)
    _profiles(site, "photo", '[photo]\nmodels = ["resnet34"]\nimage_px = 64', "15×, MAE no worse")


def photo_memory(work: Path) -> None:
    """peak memory of reading, training and evaluating, as the photographs grow (at 64 pixels, for one epoch)"""
    for source in (simulated(work / "photos", 150, seed=13, photo_patients=150), _paper_size(work)):
        site = work / f"memory-{source.name}"
        remove(site)
        for feed in ("patients", "mrw", "photos"):
            (site / "exports").mkdir(parents=True, exist_ok=True)
            (site / "exports" / feed).symlink_to(source / "exports" / feed)
        (site / "arcuate.toml").write_text('[photo]\nmodels = ["resnet34"]\nimage_px = 64\nmax_epochs = 1')
        print(f"{arcuate('run', site).peak_gb:.2f} GB for {len(table(site, 'photo_pairs')):,} photographs", flush=True)


def commands(work: Path) -> None:
    """evaluation and the other commands at the papers' size, as whole processes"""
    site = work / "commands"
    if not site.exists():
        site.mkdir()
        (site / "exports").symlink_to(_paper_size(work) / "exports")
    # Evaluation costs the same however long the models trained.
    settings = "[field]\nmax_epochs = 1\n[photo]\nmax_epochs = 1\n[evaluation]\nbootstrap_draws = {}"
    for draws in (1999, 2000):
        (site / "arcuate.toml").write_text(settings.format(draws))
        seconds = arcuate("run", site, "--profile", "quick").seconds
    print(f"metrics, tables, figures and report from stored predictions: {seconds:.1f} s (goal: 30 s)")
    for study in ("field", "photo"):
        remove(site / "private/steps" / f"{study}_predictions")
        remove(site / "private/steps" / f"{study}_metrics")
    print(f"the same with every model's test predictions: {arcuate('run', site, '--profile', 'quick').seconds:.1f} s")

    with next(site.glob("exports/rnfl/*.csv")).open() as file:
        (work / "scan.csv").write_text(file.readline() + file.readline())
    load = "from arcuate.definitions import defs; defs().get_repository_def().load_all_definitions()"
    photograph = next(site.glob("exports/photos/*/*.jpg"))
    (work / "photo.csv").write_text(f"patient_id,eye,date,file,stereo\na,OD,2020-01-01,{photograph},true")
    cases = {
        "loading the definitions (goal: 2 s)": lambda: timed(sys.executable, "-c", load),
        "predict, one scan (goal: 3 s)": lambda: arcuate("predict", site, work / "scan.csv"),
        "predict, one photograph": lambda: arcuate("predict", site, work / "photo.csv"),
        "predict, 5,700 scans": lambda: arcuate(
            "predict", site, next(site.glob("exports/rnfl/*0.csv")), "--out", work / "out.csv"
        ),
        "check": lambda: arcuate("check", site),
        "trace": lambda: arcuate("trace", site, "0070000001"),
        "models": lambda: arcuate("models", site),
    }
    for name, case in cases.items():
        print(f"{name}: {np.median([case().seconds for _ in range(3)]):.2f} s", flush=True)


if __name__ == "__main__":
    main(
        {
            part.__name__: part
            for part in (cohort, dicom, retinervenet_epoch, resnet_epoch, ensemble, rim_widths, photo_memory, commands)
        }
    )
