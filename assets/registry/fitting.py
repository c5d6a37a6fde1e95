"""Fitting a study's models, and the user's own, on this machine or on a cluster. Importing this loads torch."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from arcuate.assets.core import own_models
from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.core.files import replacing
from arcuate.assets.core.snapshot import SiteSnapshot
from arcuate.assets.core.study import Study
from arcuate.assets.registry.cluster import DaskWorkers
from arcuate.assets.registry.samples import Sample
from arcuate.ml.training import sweep
from arcuate.ml.training.fitted import Fitted
from arcuate.ml.training.loop import weights_of


class CheckpointFolder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, name: str) -> bytes | None:
        return (self._folder / name).read_bytes() if (self._folder / name).exists() else None

    def __setitem__(self, name: str, saved: bytes) -> None:
        with replacing(self._folder / name) as draft:
            draft.write_bytes(saved)


def fit(
    snapshot: SiteSnapshot, study: Study, models: list[str], train: Sample, validation: Sample, checkpoints: Path
) -> dict[str, Fitted]:
    @contextmanager
    def trainer(data: Any, use_processes: bool) -> Iterator[Callable[..., Any]]:
        cluster = snapshot.settings.cluster
        workers = (
            DaskWorkers(data, cluster, snapshot.site.root)
            if cluster.scheduler
            else sweep.LocalWorkers(data, use_processes)
        )
        with closing(workers):
            yield sweep.trainer(workers, CheckpointFolder(checkpoints))

    seed = study.settings(snapshot.settings).seed
    # The user's own come first, so that a mistake in one shows before the long training.
    fitted = {
        model: _fit_own(study, model, train, validation, seed) for model in filter(own_models.is_import_path, models)
    }
    if built_in := [model for model in models if model not in fitted]:
        fitted |= study.fit(snapshot, built_in, train, validation, trainer)
    return fitted


def _fit_own(study: Study, model: str, train: Sample, validation: Sample, seed: int) -> Fitted:
    torch.manual_seed(seed)
    observed, network = validation.observed(), own_models.load(model)
    try:
        net = network(list(observed))
        net.fit(train.arrays(), validation.arrays())
        estimates = study.estimate(net, validation)
    except Exception as error:  # its words may quote data, so they go to the terminal only
        detail = "".join(traceback.format_exception(error)[-2:])
        raise ArcuateError(f'The model "{model}" raised {type(error).__name__}. Correct it.', detail) from None
    if any(
        estimates[name].shape != values.shape or not np.isfinite(estimates[name]).all()
        for name, values in observed.items()
    ):
        raise ArcuateError(
            f'The model "{model}" gave estimates of the wrong shape, or not finite. See docs/extending.md.'
        )
    return Fitted(net, {"kind": own_models.KIND, "import_path": model, "targets": list(observed)}, runs=[])


def serialised(net: torch.nn.Module) -> bytes:
    return safetensors.torch.save(weights_of(net))
