"""Training the versions that a study lacks. A version is named for its data and settings, so none is made twice."""

import importlib.metadata
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from arcuate.assets.core.errors import log
from arcuate.assets.core.files import code_fingerprint, file_fingerprint, fingerprint, keep_only, remove, replacing
from arcuate.assets.core.run import Run
from arcuate.assets.core.schema import SPLITS
from arcuate.assets.core.store import Output, Table, matrix
from arcuate.assets.ingest.identity.resolver import IdentityResolver
from arcuate.assets.models import champions, samples, versions
from arcuate.assets.models.samples import Sample
from arcuate.assets.models.versions import Version
from arcuate.ml.field.plan import FieldPlan, field_plan
from arcuate.ml.geometry import circle
from arcuate.ml.photo.plan import PhotoPlan, photo_plan
from arcuate.ml.stats import intervals, novelty
from arcuate.ml.stats.estimates import headline_errors

if TYPE_CHECKING:
    from arcuate.ml.training.fitted import Fitted

MIN_PATIENTS = {"train": 5, "validation": 2, "test": 2}
MIN_PAIRS_FOR_PROCESSES = 2000  # under this, starting them takes longer than it saves
LIBRARIES = ("arcuate", "torch", "timm", "numpy")
FEEDS_NEEDED = {
    "field": 'sap, and rnfl with profiles or with input = "sectors" under [field]',
    "photo": 'photos, and mrw or else rnfl with target = "rnfl" under [photo]',
}


class CheckpointFolder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, name: str) -> bytes | None:
        return (self._folder / name).read_bytes() if (self._folder / name).exists() else None

    def __setitem__(self, name: str, saved: bytes) -> None:
        with replacing(self._folder / name) as draft:
            draft.write_bytes(saved)


def skip_reason(run: Run, study: str, rows: pa.Table) -> str:
    if not getattr(run.settings, study).models:
        return "its list of models is empty"
    if not len(rows):
        return f"it has no pairs. It needs {FEEDS_NEEDED[study]}. The attrition table shows what became of each record"
    counts = {
        split: pc.count_distinct(rows.filter(pc.field("split") == split)["patient_key"]).as_py() for split in SPLITS
    }
    if any(counts[split] < least for split, least in MIN_PATIENTS.items()):
        return "too few patients. It needs at least {} to train, {} to validate and {} to test".format(
            *MIN_PATIENTS.values()
        )
    return ""


def plan_of(run: Run, study: str) -> FieldPlan | PhotoPlan:
    settings = getattr(run.settings, study).model_dump()
    return (field_plan if study == "field" else photo_plan)(run.settings.profile, settings)


def task_of(run: Run, study: str, rows: pa.Table) -> dict[str, Any]:
    """What a model takes and gives. Only models of one task can be compared."""
    if study == "field":
        return {"input": run.settings.field.input}
    return {
        "target": run.settings.photo.target,
        "targets": [n for n in circle.BOUNDS_DEG if not rows[f"{n}_um"].null_count],
    }


def data_fingerprint(study: str, rows: pa.Table) -> str:
    """Of all that training sees. It holds no test patient and no pseudonym."""
    from arcuate.ml.stats.statistics import numbered

    rows = rows.filter(pc.field("split") != "test")
    names = ["age_years", "md_db"] if study == "field" else ["n_views", *(f"{name}_um" for name in circle.BOUNDS_DEG)]
    arrays = [np.asarray(rows[name]) for name in ("content", *names)]
    arrays += [np.asarray(pc.equal(rows["split"], "train")), numbered(np.asarray(rows["patient_key"]).astype(str))]
    arrays += [np.asarray(pc.equal(rows["sector_layout"], "gmpe"))]
    arrays += [matrix(rows["td_db"])] * (study == "field")
    return fingerprint([xxhash.xxh3_64_hexdigest(values.tobytes()) for values in arrays])


def _weights_folder(run: Run) -> Path | None:
    given = run.settings.photo.weights_folder
    return run.site.root / Path(given).expanduser() if given else None


@contextmanager
def _trainer(run: Run, data: Any, folder: Path, use_processes: bool) -> Iterator[Callable[..., Any]]:
    from arcuate.assets.models.cluster import DaskWorkers
    from arcuate.ml.training import sweep

    cluster = run.settings.cluster
    workers = (
        DaskWorkers(data, cluster, run.site.root) if cluster.scheduler else sweep.LocalWorkers(data, use_processes)
    )
    with closing(workers):
        yield sweep.trainer(workers, CheckpointFolder(folder))


def _fit(
    run: Run, names: Sequence[str], plan: FieldPlan | PhotoPlan, train: Sample, validation: Sample, folder: Path
) -> dict[str, "Fitted"]:
    arrays = [sample.arrays(in_memory=bool(run.settings.cluster.scheduler)) for sample in (train, validation)]
    if isinstance(plan, FieldPlan):
        from arcuate.ml.field import recipes
        from arcuate.ml.field.models import FieldData

        data = FieldData(arrays[0], arrays[1], len(set(train.patients)))
        is_long = len(train) * plan.runs * plan.max_epochs >= MIN_PAIRS_FOR_PROCESSES * 30
        with _trainer(run, data, folder, use_processes=is_long) as trained:
            return recipes.fit(names, data, plan, trained)

    from arcuate.ml.photo import recipes as photo_recipes
    from arcuate.ml.photo.models import PhotoData

    architectures = {name: photo_recipes.architecture_of(name, list(train.observed()), plan) for name in names}
    weights = {
        name: photo_recipes.pretrained(architecture, _weights_folder(run))
        for name, architecture in architectures.items()
    }
    with _trainer(run, PhotoData(arrays[0], arrays[1], weights), folder, use_processes=False) as trained:
        return photo_recipes.fit(architectures, plan, len(arrays[0].views), trained)


def _fitted_on(run: Run, rows: pa.Table) -> pa.Table:
    """The pairs' patients under every key that they have, so that undoing a merge hides none of them."""
    rows = rows.filter(pc.field("split") != "test").select(["patient_key", "split", "content"])
    splits = dict(zip(rows["patient_key"].to_pylist(), rows["split"].to_pylist(), strict=True))
    others = [
        {"patient_key": key, "split": splits[one]}
        for key, one in IdentityResolver.of(run).merged_keys().items()
        if one in splits
    ]
    return pa.concat_tables([rows, pa.Table.from_pylist(others, rows.schema)])


def _train(
    run: Run, study: str, missing: dict[str, Version], pairs: Table, images: Table | None, shared: dict[str, Any]
) -> None:
    train, validation = (samples.load(run.site, pairs, split, images) for split in ("train", "validation"))
    log.info("%s: training %s on %d pairs", study, ", ".join(missing), len(train))
    checkpoints = run.site.private / "checkpoints" / study
    keep_only(checkpoints, [fingerprint(shared)])
    fitted = _fit(run, list(missing), plan_of(run, study), train, validation, checkpoints / fingerprint(shared))
    fitted_on = _fitted_on(run, pa.concat_tables([train.rows, validation.rows]))
    about = shared | {
        "study": study,
        "simulated": run.site.is_simulated,
        "settings": run.settings.model_dump(mode="json", include={"cohort", "split", study}),
        "libraries": {name: importlib.metadata.version(name) for name in LIBRARIES},
        "pairs": {"train": len(train), "validation": len(validation)},
        "patients": {"train": len(set(train.patients)), "validation": len(set(validation.patients))},
        "novelty": novelty.fit(train.described(), validation.described()),
    }
    for name, model in fitted.items():
        predicted, observed = validation.estimate(model.net), validation.observed()
        own = {
            "model": name,
            "created_at": champions.now(),
            "architecture": model.architecture,
            "parameters": sum(values.numel() for values in model.net.parameters() if values.requires_grad),
            "validation_mae": float(headline_errors(predicted, observed).mean()),
            "choices": model.choices,
            "runs": [
                {
                    "variant": unit.variant,
                    "run": unit.run,
                    "epochs": state.epochs,
                    "seconds": state.seconds,
                    "validation_loss": state.best_loss,
                }
                for unit, state in model.runs
            ],
            "intervals": intervals.calibrate(predicted, observed, validation.patients),
        }
        versions.save(missing[name], model.net, own | about, fitted_on)


def models_of(run: Run, pairs: Table, splits: Table, images: Table | None = None) -> dict[str, Output]:
    """`splits` is an input so that its check stands before training."""
    study = pairs.name.removesuffix("_pairs")
    rows, current = samples.narrow(pairs), {}
    if not (reason := skip_reason(run, study, rows)):
        shared: dict[str, Any] = {
            "profile": run.settings.profile,
            "task": task_of(run, study, rows),
            "plan": asdict(plan_of(run, study)),
            "data_fingerprint": data_fingerprint(study, rows),
            "code_fingerprint": code_fingerprint("arcuate.ml.training", f"arcuate.ml.{study}"),
        }
        if study == "photo" and (folder := _weights_folder(run)):
            shared["pretrained"] = [file_fingerprint(path) for path in sorted(folder.rglob("*.safetensors"))]
        names = getattr(run.settings, study).models
        current = {name: versions.at(run.site, study, f"{name}-{fingerprint(shared)[:10]}") for name in names}
        if missing := {
            name: version for name, version in current.items() if not (version.folder / "model.json").exists()
        }:
            for version in missing.values():
                versions.delete(run.site, version)
            _train(run, study, missing, pairs, images, shared)
    remove(run.site.private / "checkpoints" / study)
    listed: list[dict[str, Any]] = [
        version.about
        | {
            "model_version": version.id,
            "train_patients": version.about["patients"]["train"],
            "train_pairs": version.about["pairs"]["train"],
        }
        for version in current.values()
    ]
    identity = fingerprint([version.id for version in current.values()], reason)
    notes = [f"The {study} study is skipped: {reason}."] * bool(reason)
    return {
        f"{study}_models": Output(listed, notes=notes, version=identity),
        f"{study}_training_runs": Output([about | one for about in listed for one in about["runs"]], version=identity),
    }
